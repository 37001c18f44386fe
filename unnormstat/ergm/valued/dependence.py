"""The terms that make one dyad's count depend on others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, partners
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.arguments import flag, one_of
from unnormstat.ergm.terms.registry import for_counts
from unnormstat.ergm.terms.base import Dependent, require_directed

_MUTUAL_NAMES = {
    "min": "min",
    "nabsdiff": "nabsdiff",
    "product": "product",
    "geometric": "geom.mean",
}
_MIN, _NABSDIFF, _PRODUCT, _GEOMETRIC = range(4)


class Counts(NamedTuple):
    """The graph as these terms see it."""

    #: The dyads whose count is not zero.
    net: Adjacency
    #: A row for each tail, and a column for each head's ``place`` in its own network.
    values: Array
    place: Array
    network_of: Array
    #: For each network: its number of nodes, and the sums of its counts and of their square roots.
    sizes: Array
    totals: Array


@dataclass(frozen=True, kw_only=True)
class Valued(Dependent):
    """One statistic of the counts.

    ``change(counts, tail, head, new, options, out)`` adds to ``out[0]`` what it gains if that
    dyad, which still has its old count, gets the new one.
    """

    change: Callable[..., None]
    #: Multiplying every count by c multiplies the statistic by c to this power.
    order: float
    #: The statistic of one network whose counts are this matrix of zeros and ones.
    on_pattern: Callable[[Array], float]


@inlined
def count_at(counts: Counts, tail: int, head: int) -> float:
    return counts.values[np.uint64(tail), np.uint64(counts.place[np.uint64(head)])]


@inlined
def _joined(form: int, one: float, other: float) -> float:
    if form == _MIN:
        return min(one, other)
    if form == _NABSDIFF:
        return -abs(one - other)
    return one * other if form == _PRODUCT else np.sqrt(one * other)


def _mutual(counts: Counts, tail: int, head: int, new: float, options: Array, out: Array) -> None:
    old, back = count_at(counts, tail, head), count_at(counts, head, tail)
    out[0] += _joined(options[0], new, back) - _joined(options[0], old, back)


@for_counts("mutual")
def mutual(scope: Scope, form: str = "min") -> Valued:
    """The sum over pairs of the lesser of their two counts; or by ``form``, of minus the absolute
    difference (``'nabsdiff'``), the ``'product'`` or the ``'geometric'`` mean."""
    require_directed(scope)
    form = one_of("form", form, _MUTUAL_NAMES)

    def on_pattern(y: Array) -> float:
        return (-np.abs(y - y.T) if form == "nabsdiff" else y * y.T).sum() / 2

    return Valued(
        names=[f"mutual.{_MUTUAL_NAMES[form]}"],
        change=_mutual,
        options=[list(_MUTUAL_NAMES).index(form)],
        is_count=form != "nabsdiff",
        is_reciprocal=True,
        order=2.0 if form == "product" else 1.0,
        on_pattern=on_pattern,
    )


@inlined
def _other_paths(counts: Counts, start: int, end: int, skipped: int, options: Array) -> float:
    """The combined strength of the two-paths from start to end that avoid the node ``skipped``."""
    total = 0.0
    for middle in partners(counts.net, start, OUT):
        if middle != skipped:
            legs = count_at(counts, start, middle), count_at(counts, middle, end)
            total = _combined(options, total, _joined(options[0], legs[0], legs[1]))
    return total


@inlined
def _combined(options: Array, one: float, other: float) -> float:
    return one + other if options[1] else max(one, other)


def _triad_weights(
    counts: Counts, tail: int, head: int, new: float, options: Array, out: Array
) -> None:
    """A tie scores by its own count and the strength of the two-paths that it closes.

    So the dyad changes its own score, and that of each tie that closes a two-path of which it is
    the first leg (side ``OUT`` of the head) or the second (side ``IN`` of the tail).
    """
    twopath, affect, is_cyclic = options[0], options[2], options[3]
    old = count_at(counts, tail, head)
    paths = _other_paths(
        counts, head if is_cyclic else tail, tail if is_cyclic else head, -1, options
    )
    out[0] += _joined(affect, new, paths) - _joined(affect, old, paths)
    for side in range(2):
        middle = head if side == OUT else tail
        for third in partners(counts.net, middle, side):
            start, end = (tail, third) if side == OUT else (third, head)
            closing = count_at(counts, end, start) if is_cyclic else count_at(counts, start, end)
            if closing:
                leg = count_at(counts, head, end) if side == OUT else count_at(counts, start, tail)
                rest = _other_paths(counts, start, end, middle, options)
                after = _combined(options, rest, _joined(twopath, new, leg))
                before = _combined(options, rest, _joined(twopath, old, leg))
                out[0] += _joined(affect, closing, after) - _joined(affect, closing, before)


def _require_one_mode(scope: Scope) -> None:
    if scope.n_first:
        raise FormulaError("this is for one-mode networks.")


@for_counts("transitiveweights", "cyclicalweights")
def triad_weights(
    stem: str, scope: Scope, twopath: str = "min", combine: str = "max", affect: str = "min"
) -> Valued:
    """The sum over dyads of the lesser of the count and the strongest two-path that closes it, as
    strong as its weaker tie. The arguments put geometric means and a sum in their places."""
    _require_one_mode(scope)
    means = {"min": _MIN, "geomean": _GEOMETRIC}
    twopath, affect = one_of("twopath", twopath, means), one_of("affect", affect, means)
    combine, is_cyclic = one_of("combine", combine, ("max", "sum")), stem == "cyclicalweights"
    copies = 1 if scope.is_directed else 2

    def on_pattern(y: Array) -> float:
        paths = (y @ y).T if is_cyclic else y @ y
        is_summed = combine == "sum" and affect == "geomean"
        return (y * (np.sqrt(paths) if is_summed else paths > 0)).sum() / copies

    return Valued(
        names=[f"{stem}.{twopath}.{combine}.{affect}"],
        change=_triad_weights,
        options=[means[twopath], combine == "sum", means[affect], is_cyclic],
        order=1.0,
        on_pattern=on_pattern,
    )


def _covariance(
    counts: Counts, tail: int, head: int, new: float, options: Array, out: Array
) -> None:
    """Centring takes from the sum of products the square of the total, over the dyads' number."""
    at_tail, at_head, is_centred, is_root = options[0], options[1], options[2], options[3]
    own = counts.network_of[tail]
    n, old, others = counts.sizes[own], count_at(counts, tail, head), 0.0
    if n < 3:
        return
    for third in partners(counts.net, tail, OUT):
        if at_tail and third != head:
            count = count_at(counts, tail, third)
            others += np.sqrt(count) if is_root else count
    for third in partners(counts.net, head, IN):
        if at_head and third != tail:
            count = count_at(counts, third, head)
            others += np.sqrt(count) if is_root else count
    step, orders = np.sqrt(new) - np.sqrt(old) if is_root else new - old, 2 - at_tail * at_head
    out[0] += orders * step * others / (n - 2)
    if is_centred:
        out[0] -= step * (2 * counts.totals[own, is_root] + step) * (3 - orders) / (n * (n - 1))


@for_counts("nodecovar", "nodeocovar", "nodeicovar")
def node_covariance(
    stem: str, scope: Scope, center: Any = False, transform: str = "identity"
) -> Valued:
    """The covariance of the counts of dyads that share a node, a sender or a receiver."""
    _require_one_mode(scope)
    is_both = stem == "nodecovar"
    require_directed(scope, not is_both, "nodeocovar or nodeicovar" if is_both else "nodecovar")
    is_centred = flag("center", center)
    is_root = one_of("transform", transform, ("identity", "sqrt")) == "sqrt"

    def on_pattern(y: Array) -> float:
        n, degrees = len(y), y.sum(axis=0 if stem == "nodeicovar" else 1)
        if n < 3:
            return 0.0
        centre = y.sum() ** 2 / (n * (n - 1)) if is_centred else 0.0
        return (degrees @ (degrees - 1) / (n - 2) - centre) / (2 if is_both else 1)

    return Valued(
        names=[stem],
        change=_covariance,
        options=[stem != "nodeicovar", stem != "nodeocovar", is_centred, is_root],
        is_count=not is_centred,
        order=1.0 if is_root else 2.0,
        on_pattern=on_pattern,
    )
