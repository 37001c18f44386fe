"""Ties and node attributes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError, warn
from unnormstat.ergm.language.arguments import check_width, flag, number, one_of
from unnormstat.ergm.language.attributes import (
    ALL_BUT_FIRST,
    categorical,
    chosen_levels,
    numeric,
    numeric_columns,
    unless_older,
)
from unnormstat.ergm.language.scope import Scope, reference_note
from unnormstat.ergm.language.syntax import r_text
from unnormstat.ergm.terms.base import Dyadic, network_sizes
from unnormstat.ergm.terms.forms import AtEnds, Difference
from unnormstat.ergm.terms.registry import (
    BOTH,
    EITHER,
    FIRST,
    HEADS,
    SECOND,
    TAILS,
    Ends,
    On,
    term,
    variants,
)

_DIRECTIONS = {"t-h": 1, "tail-head": 1, "b1-b2": 1, "h-t": -1, "head-tail": -1, "b2-b1": -1}
#: The sign that each action gives to a positive difference, and to a negative one.
_SIGN_ACTIONS = {"identity": (1, -1), "abs": (1, 1), "posonly": (1, 0), "negonly": (0, -1)}


@term()
def edges(scope: Scope) -> Dyadic:
    """The number of ties."""
    return Dyadic(["edges"], lambda i, j: np.ones(len(i)))


def _sizes(scope: Scope, among: Array | None = None) -> Array:
    """For each node, how many nodes (``among`` these) its network has. As in statnet, a bare term
    takes the networks of a list for one.
    """
    # A model of one network gives any other its own size.
    if scope.is_each_apart or not scope.basis.as_fitted("is list", scope.root.is_list):
        return network_sizes(scope, among)
    if len(scope.numbers) > 1:
        scope.notes.append(
            "As in statnet, density and meandeg take all the networks for one, unless they are "
            "inside N() or Cross()."
        )
    total = scope.n if among is None else int(among.sum())
    return np.full(scope.n, scope.basis.as_fitted("size", total))


@term()
def density(scope: Scope) -> Dyadic:
    """The share of dyads that are tied."""
    n = _sizes(scope)
    dyads = n * (n - 1) / (1 if scope.is_directed else 2)
    if scope.n_first:
        second = _sizes(scope, scope.is_second)
        dyads = second * (n - second)
    return Dyadic(["density"], lambda i, j: 1 / dyads[i], [dyads])


@term()
def meandeg(scope: Scope) -> Dyadic:
    """The mean degree; if directed, the mean out-degree."""
    n, ends = _sizes(scope), 1 if scope.is_directed else 2
    return Dyadic(["meandeg"], lambda i, j: ends / n[i], [n])


def _at_ends(ends: Ends, names: list[str], codes: Array) -> Dyadic:
    """Statistic k counts the tie ends whose node has code k."""
    check_width(len(names))
    nodes = np.flatnonzero(codes >= 0)
    marks = sparse.csr_array((np.ones(len(nodes)), (nodes, codes[nodes])), (len(codes), len(names)))
    return Dyadic(names, _summed(ends, marks), [codes])


def _summed(ends: Ends, by_node: sparse.csr_array) -> AtEnds:
    nothing = sparse.csr_array(by_node.shape)
    return AtEnds(by_node if ends.tail else nothing, by_node if ends.head else nothing)


def _chosen(scope: Scope, levels: Any, base: Any) -> Any:
    """Where the first is left out by default, statnet's ``base=NULL`` keeps it."""
    levels = scope.dialect.levels_beside_base(levels, base)
    return levels if base == 1 else unless_older(levels, base=base or 0)


@variants("node{}cov", EITHER, HEADS, TAILS, b1cov=FIRST, b2cov=SECOND)
def nodecov(ends: Ends, scope: Scope, attr: Any) -> Dyadic:
    """The sum over ties of a numeric attribute at each {end}."""
    columns, x = numeric_columns(scope, attr, ends.nodes(scope))
    names = [f"{ends.stem}cov.{name}" for name in columns]
    return Dyadic(names, _summed(ends, sparse.csr_array(x)), list(x.T))


@variants("node{}factor", EITHER, HEADS, TAILS, b1factor=FIRST, b2factor=SECOND)
def nodefactor(
    ends: Ends, scope: Scope, attr: Any, base: Any = 1, levels: Any = ALL_BUT_FIRST
) -> Dyadic:
    """For each level of an attribute but the first, the number of {end}s of ties at that level."""
    factor = categorical(scope, attr, _chosen(scope, levels, base), ends.nodes(scope))
    scope.notes.append(reference_note(factor.name, f"{ends.stem}factor", list(factor.left_out)))
    return _at_ends(ends, factor.names(f"{ends.stem}factor"), factor.codes)


def _per_node(ends: Ends, scope: Scope, stem: str, nodes: Any) -> Dyadic:
    """Inside an operator over networks, the nodes that share a label share a statistic."""
    if scope.basis.is_for_new_data and not scope.is_each_apart:
        raise FormulaError(
            "each node of each fitted transition has its own coefficient, so there is none for "
            f"another time. To give each node one for all times, fit Cross(~{stem})."
        )
    every = scope.own_labels if scope.is_each_apart else scope.labels
    among = np.flatnonzero(ends.nodes(scope))
    found = list(dict.fromkeys(every[node] for node in among))
    labels, kept = chosen_levels(scope, found, nodes, "nodes")
    place, codes = {label: k for k, label in enumerate(kept)}, np.full(scope.n, -1)
    codes[among] = [place.get(every[node], -1) for node in among]
    if len(kept) == len(labels) - 1:
        (left_out,) = set(labels) - set(kept)
        scope.notes.append(f"Reference node of {stem}: {left_out}.")
    return _at_ends(ends, [f"{stem}{label}" for label in kept], codes)


@variants("{}sociality", FIRST, SECOND)
def mode_sociality(ends: Ends, scope: Scope, nodes: Any = ALL_BUT_FIRST) -> Dyadic:
    """The degree of each {node} but the first."""
    return _per_node(ends, scope, f"{ends.prefix}sociality", nodes)


@term(on=On.UNDIRECTED, instead="sender or receiver")
def sociality(
    scope: Scope,
    attr: Any = None,
    base: Any = 1,
    levels: Any = None,
    nodes: Any = ALL_BUT_FIRST,
) -> Dyadic:
    """The degree of each node but the first; with ``attr``, within its own level."""
    block = _per_node(BOTH, scope, "sociality", _chosen(scope, nodes, base))
    if attr is None:
        if levels is not None:
            raise FormulaError("levels needs an attribute to go with it.")
        return block
    factor = categorical(scope, attr, levels)
    x = factor.matching_codes
    return Dyadic(
        [f"{name}.{factor.name}" for name in block.names],
        lambda i, j: block.values(i, j) * (x[i] == x[j])[:, None],
        [*block.attributes, x],
    )


@variants("", sender=TAILS, receiver=HEADS)
def sender(ends: Ends, scope: Scope, base: Any = 1, nodes: Any = ALL_BUT_FIRST) -> Dyadic:
    """The {degree} of each node but the first."""
    stem = "sender" if ends.tail else "receiver"
    return _per_node(ends, scope, stem, _chosen(scope, nodes, base))


@term()
def absdiff(scope: Scope, attr: Any, pow: float = 1) -> Dyadic:
    """The sum over ties of the absolute difference in a numeric attribute, to a power."""
    (name, x), power = numeric(scope, attr), number("pow", pow, least=0)
    label = f"absdiff{'' if power == 1 else r_text(power)}.{name}"
    if power == 0:
        return replace(edges(scope), names=[label])
    return Dyadic([label], Difference(x, power), [x])


@term()
def smalldiff(scope: Scope, attr: Any, cutoff: Any) -> Dyadic:
    """The number of ties whose ends differ in a numeric attribute by at most ``cutoff``."""
    (name, x), most = numeric(scope, attr), number("cutoff", cutoff, least=0)
    return Dyadic([f"smalldiff.{name}{r_text(most)}"], lambda i, j: abs(x[i] - x[j]) <= most, [x])


@term()
def absdiffcat(scope: Scope, attr: Any, base: Any = None, levels: Any = None) -> Dyadic:
    """For each nonzero absolute difference in a numeric attribute, the number of ties."""
    name, x = numeric(scope, attr)
    distinct = np.unique(x)
    check_width(len(distinct) - 1)
    # Rounding keeps 0.3 − 0.2 and 0.2 − 0.1 together.
    digits = min(13 - int(np.log10(np.abs(x).max() or 1.0)), 300)

    def gap(a: Array, b: Array) -> Array:
        return np.abs(a - b).round(digits)

    gaps = np.unique(gap(distinct[:, None], distinct))[1:].tolist()
    choice = unless_older(levels, base=base)
    _, kept = chosen_levels(scope, gaps, choice, f"differences in {name!r}")
    check_width(len(kept))
    names = [f"absdiff.{name}.{r_text(size)}" for size in kept]
    return Dyadic(names, lambda i, j: gap(x[i], x[j])[:, None] == kept, [x])


@term()
def diff(
    scope: Scope, attr: Any, pow: float = 1, dir: str = "t-h", sign_action: str = "identity"
) -> Dyadic:
    """The sum over ties of tail minus head (or ``'h-t'``) in a numeric attribute, to a power,
    where 0 takes the sign. ``sign.action`` may be ``'abs'``, ``'posonly'`` or ``'negonly'``."""
    (name, x), power = numeric(scope, attr), number("pow", pow, least=0)
    way, action = one_of("dir", dir, _DIRECTIONS), one_of("sign.action", sign_action, _SIGN_ACTIONS)
    if power % 1 and action in ("identity", "negonly"):
        raise FormulaError("pow must be a whole number, as differences can be negative.")
    is_symmetric = action == "abs" or (action == "identity" and power > 0 and power % 2 == 0)
    attributes = [x]
    if not (scope.is_directed or scope.n_first or is_symmetric):
        warn(
            f"diff({name!r}) depends on the order of the nodes in an undirected network: the "
            "earlier node of a tie is its tail. absdiff does not."
        )
        attributes = [np.arange(scope.n)]

    above, below = (float(sign**power if power else sign) for sign in _SIGN_ACTIONS[action])
    values = Difference(_DIRECTIONS[way] * x, power, above, below)
    stem = "diff" if power == 1 else f"diff{r_text(power)}"
    variant = {"identity": way, "abs": action}.get(action, f"{action}.{way}")
    return Dyadic([f"{stem}.{variant}.{name}"], values, attributes)


@term("match")
def nodematch(
    scope: Scope, attr: Any, diff: bool = False, keep: Any = None, levels: Any = None
) -> Dyadic:
    """The number of ties within a level of an attribute; with ``diff``, for each level."""
    factor = categorical(scope, attr, unless_older(levels, keep=keep))
    names, x = factor.names("nodematch", flag("diff", diff)), factor.codes
    if diff:
        return Dyadic(names, lambda i, j: factor.indicators(i) & factor.indicators(j), [x])
    return Dyadic(names, lambda i, j: (x[i] == x[j]) & (x[i] >= 0), [x])
