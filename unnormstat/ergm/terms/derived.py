"""Blocks made from other blocks: on a view, in a weighted sum, or through a function.

Where the result is still a sum over ties, it stays dyad-independent. Otherwise it gets a recipe.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import Adjacency
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.graph.views import (
    BETWEEN,
    DIFFERENCE,
    FILTER,
    SUBGRAPH,
    UNION,
    View,
    cell_of,
)
from unnormstat.ergm.language.arguments import check_width
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import MAX_TABLE_CELLS, Block, Dependent, Dyadic, Settings, add_row
from unnormstat.ergm.terms.forms import ByClass, ByNode, DyadForm, Part, placing, row_products
from unnormstat.ergm.terms.plan import Combination, Function, OnView

# A count with smaller weights could be mistaken for zero.
_CLEAR_WEIGHT = 0.1


def _classes(n: int, attributes: Sequence[Array]) -> Array:
    """Number the combinations of attributes, in the order of the first."""
    codes = [np.zeros(n, np.int64), *(pd.factorize(x, sort=True)[0] for x in attributes)]
    return np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()


def tabulated(scope: Scope, block: Dyadic) -> tuple[Array, Array]:
    """Each node's place, for ``cell_of``, and the block's values in each cell."""
    classes = _classes(scope.n, [scope.network_of, scope.is_second, *block.attributes])
    _, leaders, sizes = np.unique(classes, return_index=True, return_counts=True)
    owners = scope.network_of[leaders]
    # Each class has a run of cells: one for every class of its own network.
    firsts, lengths = np.searchsorted(owners, owners), np.bincount(owners)[owners]
    if lengths.sum() * (len(block.names) + 4) > MAX_TABLE_CELLS:
        raise FormulaError(
            f"This tells {len(leaders):,} classes of nodes apart, which makes too large a table "
            "of dyads. Round or group the continuous attributes."
        )
    starts = np.cumsum(lengths) - lengths
    rows = np.repeat(np.arange(len(leaders)), lengths)
    columns = np.arange(len(rows)) - starts[rows] + firsts[rows]
    tails, heads = nodes_of(scope.sites_at(leaders[rows], leaders[columns]))
    is_dyad = (rows != columns) | (sizes[rows] > 1)
    if scope.n_first:
        is_dyad &= scope.is_second[tails] != scope.is_second[heads]
    table = np.zeros((len(rows), len(block.names)))
    table[is_dyad] = block.rows(tails[is_dyad], heads[is_dyad])
    return site_of(starts[classes], classes - firsts[classes]), table


def _from_table(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    add_row(settings.table, cell_of(settings.labels, tail, head), 1, out)


def _by_recipe(net: Adjacency, tail: int, head: int, settings: Settings, out: Array) -> None:
    """Nothing, as the operators fill in these changes themselves."""


def _as_dependent(scope: Scope, block: Block) -> Dependent:
    if isinstance(block, Dependent):
        return block
    places, table = tabulated(scope, block)
    sizes = np.r_[table.ravel(), np.ravel(block.empty)]
    return Dependent(
        block.names,
        _from_table,
        labels=places,
        table=table,
        empty=block.empty,
        reach=0,
        uses_degrees=False,
        is_count=_are_clear(sizes),
        never_falls=_are_clear(sizes),
        is_reciprocal=True,
    )


def _are_clear(weights: Array) -> bool:
    return bool(((weights == 0) | (weights >= _CLEAR_WEIGHT)).all())


@dataclass(frozen=True)
class Lens:
    """A view, with all that is needed to put a block on it."""

    view: View
    #: What the terms on the view see.
    scope: Scope
    #: For dyads of the parent, their signs as in ``Views.toggles``; None if other ties matter.
    signs: Dyadic | None
    #: All that the view's rule reads about a node of the parent, beyond what ``signs`` does.
    attributes: Sequence[Array] = ()

    def inside(self, nodes: Array) -> Array:
        """The view's numbers for these nodes of the parent."""
        return self.view.nodes[nodes] if self.view.rule in (SUBGRAPH, BETWEEN) else nodes

    @cached_property
    def kernel_view(self) -> View:
        """With a filter's table, which may be large, and which only dependent terms need."""
        if self.view.rule != FILTER or self.signs is None:
            return self.view
        places, table = tabulated(self.scope, self.signs)
        return replace(self.view, nodes=places, keeps=table[:, 0] > 0)


def on_view(scope: Scope, block: Block, lens: Lens) -> Block:
    """A block of the view's network, as a block of its parent's."""
    nodes, view, rule = lens.inside(np.arange(scope.n)), lens.view, lens.view.rule
    if isinstance(block, Dyadic) and lens.signs is not None:
        if rule in (SUBGRAPH, BETWEEN):
            block = _renumbered(scope, block, lens, lens.signs)
        empty = block.empty
        if rule in (UNION, DIFFERENCE):
            owners = placing(scope.network_of[nodes_of(view.previous)[0]], len(scope.numbers))
            empty = empty + (owners.T @ block.sparse_rows(view.previous)).toarray()
        return replace(product(lens.signs, block, block.names), empty=empty)
    block = _as_dependent(lens.scope, block)
    attributes = [*lens.attributes, *(lens.signs.attributes if lens.signs else ())]
    # Nodes that are far apart stay so in a part of the graph, but their degrees do not stay.
    is_local = block.reach is not None and not block.uses_degrees and rule < UNION
    labels = [] if block.labels is None else [block.labels[nodes]]
    return Dependent(
        block.names,
        _by_recipe,
        labels=_classes(scope.n, [*attributes, *labels]),
        recipe=OnView(block, lens.kernel_view),
        reach=max(block.reach or 0, 1) if is_local else None,
        uses_degrees=False,
        is_count=block.is_count,
        most=block.most,
        never_falls=block.never_falls and rule != DIFFERENCE,
        decay=block.decay,
        is_reciprocal=block.is_reciprocal,
    )


def _renumbered(scope: Scope, block: Dyadic, lens: Lens, is_shown: Dyadic) -> Dyadic:
    """A block of a subgraph, on the nodes of its parent. It holds only where ``is_shown``."""
    numbers, form = lens.view.nodes, block.form

    def by_class(part: Part) -> ByClass:
        def values(i: Array, j: Array) -> Array:
            found, shown = np.zeros((len(i), part.width)), np.flatnonzero(is_shown.values(i, j))
            sites = lens.scope.sites_at(numbers[i[shown]], numbers[j[shown]])
            found[shown] = part(*nodes_of(sites))
            return found

        attributes = [*is_shown.attributes, *(x[numbers] for x in part.attributes)]
        return ByClass(values, attributes, part.width)

    members = np.argsort(numbers)[np.sum(numbers < 0) :]
    # Otherwise a dyad's tail here may be its head there.
    keeps_ends = scope.is_directed or (np.diff(members) > 0).all()

    def renumbered(part: Part) -> Part:
        if not (isinstance(part, ByNode) and keeps_ends):
            return by_class(part)
        shape, reads = part.shape.at_nodes(numbers), [x[numbers] for x in part.reads]
        return ByNode(shape, reads, part.weights, part.scale and by_class(part.scale))

    listed = scope.sites_at(*members[np.array(nodes_of(form.listed))])
    form = DyadForm(form.width, list(map(renumbered, form.parts)), np.unique(listed))
    whole = by_class(ByClass(block.values, block.attributes, form.width))
    return Dyadic(block.names, whole, whole.attributes, block.empty, form)


def product(a: Dyadic, b: Dyadic, names: list[str]) -> Dyadic:
    """Each statistic of one times each of the other, tie by tie. Those of ``b`` vary faster."""
    return Dyadic(
        names,
        lambda i, j: row_products(a.rows(i, j), b.rows(i, j)),
        [*a.attributes, *b.attributes],
        compact=a.form * b.form,
    )


def side_by_side(blocks: Sequence[Dyadic]) -> Dyadic:
    names = [name for block in blocks for name in block.names]
    form, start = DyadForm(len(names)), 0
    for block in blocks:
        form += block.form @ placing(
            np.arange(start, start := start + len(block.names)), len(names)
        )
    attributes = {id(x): x for block in blocks for x in block.attributes}
    return Dyadic(
        names,
        lambda i, j: np.hstack([block.rows(i, j) for block in blocks]),
        list(attributes.values()),
        compact=form,
    )


def by_network(scope: Scope, design: Array) -> Dyadic:
    """At each dyad, its network's row of the design."""
    owners, names = scope.network_of, [""] * design.shape[1]
    return Dyadic(names, lambda i, j: design[owners[i]], [owners])


def interaction(left: Sequence[Dyadic], right: Sequence[Dyadic]) -> Dyadic:
    """The product of each statistic on the left with each on the right; the left varies faster."""
    if any(np.any(block.empty) for block in [*left, *right]):
        raise FormulaError("Put the product inside the operator, or write this term as an edgecov.")
    a, b = side_by_side(left), side_by_side(right)
    check_width(len(a.names) * len(b.names))
    return product(b, a, [f"{first}:{second}" for second in b.names for first in a.names])


def combined(
    scope: Scope, blocks: Sequence[Block], weights: Array, design: Array, names: list[str]
) -> Block:
    """As ``Combination``. Only a single block may be curved, and it stays so."""
    is_uniform = len(blocks) == 1 and np.array_equal(design, np.ones((len(design), 1)))
    if is_uniform and np.array_equal(weights, np.eye(len(blocks[0].names))):
        return replace(blocks[0], names=names)
    dyadic = [block for block in blocks if isinstance(block, Dyadic)]
    if len(dyadic) == len(blocks):
        return _combined_dyadic(scope, dyadic, weights, design, names)
    parts = [_as_dependent(scope, block) for block in blocks]
    products = np.outer(np.unique(weights), np.unique(design))
    are_counts = all(part.is_count for part in parts)
    return replace(
        _reading(scope, parts, names),
        recipe=Combination(parts, weights, design),
        is_count=are_counts and _are_clear(products),
        most=0.0 if are_counts and _are_clear(-products) else np.inf,
        never_falls=all(part.never_falls for part in parts) and _are_clear(products),
        decay=parts[0].decay,
        is_reciprocal=all(part.is_reciprocal for part in parts),
    )


def _combined_dyadic(
    scope: Scope, blocks: Sequence[Dyadic], weights: Array, design: Array, names: list[str]
) -> Dyadic:
    matrix, every = sparse.csr_array(weights.T), side_by_side(blocks)
    sums = Dyadic(
        names[: len(weights)],
        lambda i, j: every.values(i, j) @ matrix,
        every.attributes,
        compact=every.form @ matrix,
    )
    empties = np.hstack([np.broadcast_to(b.empty, (len(design), len(b.names))) for b in blocks])
    spread = product(sums, by_network(scope, design), names)
    return replace(spread, empty=row_products(empties @ matrix, design))


def through_function(scope: Scope, block: Block, action: int, at_zero: float) -> Dependent:
    block = _as_dependent(scope, block)
    return replace(_reading(scope, [block], block.names), recipe=Function(block, action, at_zero))


def _reading(scope: Scope, parts: Sequence[Dependent], names: list[str]) -> Dependent:
    """A block whose change depends on whatever its parts' do, and on which network it is in."""
    reaches = [part.reach for part in parts]
    labels = [part.labels for part in parts if part.labels is not None]
    return Dependent(
        names,
        _by_recipe,
        labels=_classes(scope.n, [scope.network_of, *labels]),
        reach=None if None in reaches else max(reach or 0 for reach in reaches),
        uses_degrees=any(part.uses_degrees for part in parts),
        is_count=False,
    )
