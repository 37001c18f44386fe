"""The terms that make one dyad's count depend on others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.adjacency import IN, OUT, Adjacency, partners
from unnormstat.ergm.language.arguments import (
    Expression,
    as_list,
    check_width,
    flag,
    number,
    one_of,
    shown,
    value_of,
)
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import Node, r_text
from unnormstat.ergm.terms.base import Block, Dependent, Dyadic, require_directed
from unnormstat.ergm.terms.bound import BoundTerm, Inner, Operation, enter
from unnormstat.ergm.terms.registry import REGISTERED, REGISTERED_FOR_COUNTS, for_counts
from unnormstat.ergm.terms.transforms import BETWEEN, LOG_FACTORIAL, NONZERO, POWER, SUM, Transform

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


# The terms of valued models that are sums over dyads, or binary terms on some of the counts.


_FORMS = {"sum": SUM, "nonzero": NONZERO}
_HIGHEST_POWER = 10
_NO_THRESHOLD = (
    "form must be 'sum', 'nonzero', or one threshold term that a count of 0 does not pass, such "
    "as ~atleast(2)."
)


def _term(block: Block, *transforms: Transform) -> BoundTerm:
    return replace(BoundTerm.free(block), transforms=transforms)


def over_dyads(by_name: dict[str, Transform], covariate: float = 1.0) -> BoundTerm:
    """The sum of each transform over all the dyads."""
    if not by_name:
        raise FormulaError("it needs at least one value.")
    check_width(width := len(by_name))
    block = Dyadic(list(by_name), lambda tails, _: np.full((len(tails), width), covariate))
    return _term(block, *by_name.values())


def _between(low: float, high: float, is_low_open: bool, is_high_open: bool) -> Transform:
    first = np.floor(low) + 1 if is_low_open else np.ceil(low)
    last = np.ceil(high) - 1 if is_high_open else np.floor(high)
    return Transform(BETWEEN, float(first), float(last))


@for_counts("sum")
def _sum(scope: Scope, pow: Any = 1) -> BoundTerm:
    """The sum of the counts, to each power in ``pow``."""
    powers = [number("pow", power) for power in as_list(pow)]
    if not all(0 < power <= _HIGHEST_POWER for power in powers):
        raise FormulaError(f"pow must be above 0, and at most {_HIGHEST_POWER}.")
    return over_dyads({f"sum{'' if p == 1 else r_text(p)}": Transform(POWER, p) for p in powers})


@for_counts("nonzero", "edges")
def _nonzero(name: str, scope: Scope) -> BoundTerm:
    """The number of dyads whose count is not zero."""
    return over_dyads({name: NONZERO})


@for_counts("CMP")
def _dispersion(scope: Scope) -> BoundTerm:
    """The sum of the log factorials of the counts, which makes them Conway-Maxwell-Poisson."""
    return over_dyads({"CMP": Transform(LOG_FACTORIAL)})


@for_counts("atleast", "atmost", "greaterthan", "smallerthan")
def _threshold(stem: str, scope: Scope, threshold: Any = 0) -> BoundTerm:
    """For each threshold, the number of dyads whose count compares so with it."""
    is_open, by_name = stem in ("greaterthan", "smallerthan"), {}
    for given in as_list(threshold):
        value = number("threshold", given)
        ends = (value, np.inf) if stem in ("atleast", "greaterthan") else (-np.inf, value)
        by_name[f"{stem}.{r_text(value)}"] = _between(*ends, is_open, is_open)
    return over_dyads(by_name)


@for_counts("equalto")
def _equalto(scope: Scope, value: Any = 0, tolerance: Any = 0) -> BoundTerm:
    """The number of dyads whose count is within ``tolerance`` of ``value``."""
    centre, margin = number("value", value), number("tolerance", tolerance, least=0)
    name = f"equalto.{r_text(centre)}.pm.{r_text(margin)}"
    return over_dyads({name: _between(centre - margin, centre + margin, False, False)})


@for_counts("ininterval")
def _ininterval(
    scope: Scope, lower: Any = -np.inf, upper: Any = np.inf, open: Any = "()"
) -> BoundTerm:
    """The number of dyads whose count lies between ``lower`` and ``upper``."""
    ends = [
        float(end) if isinstance(end, Real) and np.isinf(float(end)) else number(name, end)
        for name, end in (("lower", lower), ("upper", upper))
    ]
    if isinstance(open, str):
        left, right = list(one_of("open", open, ("()", "(]", "[)", "[]")))
    elif len(flags := [flag("open", x) for x in as_list(open)]) == 2:
        left, right = "(" if flags[0] else "[", ")" if flags[1] else "]"
    else:
        raise FormulaError(f"open must be two flags, as in c(TRUE, FALSE), not {shown(open)}.")
    low, high = map(r_text, ends)
    transform = _between(ends[0], ends[1], left == "(", right == ")")
    return over_dyads({f"ininterval{left}{low},{high}{right}": transform})


@for_counts("transitiveties", "cyclicalties")
def _ties_above(stem: str, scope: Scope, threshold: Any = 0) -> BoundTerm:
    """The binary term, on the dyads whose count is above ``threshold``."""
    is_tie = _between(number("threshold", threshold, least=0), np.inf, True, True)
    return _term(REGISTERED[stem](scope), is_tie)


def with_form(scope: Scope, node: Node) -> Operation:
    """A dyad-independent term of binary models, weighted by the counts as its ``form=`` says."""
    form, binary = "sum", node
    if "form" in node.keywords:
        k = node.keywords.index("form")
        if (form := value_of(node.parts[k])) not in list(_FORMS):
            raise node.parts[k].error("form must be 'sum' or 'nonzero'.")
        parts, keywords = ((*x[:k], *x[k + 1 :]) for x in (node.parts, node.keywords))
        binary = replace(node, parts=parts, keywords=keywords)
    stem = REGISTERED[node.value].name if node.value in REGISTERED else node.value
    stem = stem.removesuffix("cat")

    def wrap(terms: list[BoundTerm]) -> list[BoundTerm]:
        if not _is_plain(block := terms[0].block) or not isinstance(block, Dyadic):
            raise node.error(
                f"{node.value} is a term of binary models. In a valued one, say which counts are "
                f"ties, as in B(~{node.value}, form='nonzero')."
            )
        names = [
            f"{stem}.{form}{name.removeprefix(stem)}" if name.startswith(stem) else name
            for name in block.names
        ]
        return [_term(replace(block, names=names), *[_FORMS[form]] * len(names))]

    return Operation([Inner(binary, replace(scope, has_counts=False))], wrap)


@for_counts("B")
def binarized(scope: Scope, formula: Any, form: Any) -> Operation:
    """Terms of binary models, on the graph of the dyads whose counts pass ``form``: ``'nonzero'``,
    or a threshold such as ``~atleast(2)``. With ``'sum'``, each tie is weighted by its count."""
    is_term = isinstance(form, Expression)
    label = form.tree.compact if is_term else one_of("form", form, _FORMS)
    if is_term and (form.tree.value not in REGISTERED_FOR_COUNTS or form.tree.value[0].isupper()):
        raise FormulaError(_NO_THRESHOLD)

    def wrap(terms: list[BoundTerm], tests: list[BoundTerm] | None = None) -> list[BoundTerm]:
        transform = _FORMS[label] if tests is None else _threshold_of(tests)
        return [_on_counts(term, transform).renamed(lambda x: f"B({label})~{x}") for term in terms]

    inner = [enter(replace(scope, has_counts=False), formula)]
    return Operation([*inner, enter(scope, form)] if is_term else inner, wrap)


def _threshold_of(tests: list[BoundTerm]) -> Transform:
    if len(tests) == 1 and isinstance(tests[0].block, Dyadic) and len(tests[0].transforms) == 1:
        (transform,) = tests[0].transforms
        if transform.shape == BETWEEN and transform.a >= 1:
            return transform
    raise FormulaError(_NO_THRESHOLD)


def _on_counts(term: BoundTerm, transform: Transform) -> BoundTerm:
    if not _is_plain(block := term.block):
        raise FormulaError(f"{block.names[0]} cannot be used inside B().")
    if isinstance(block, Dyadic):
        return replace(term, transforms=[transform] * len(block.names))
    if transform == SUM:
        raise FormulaError(f"{block.names[0]} is dependent, so form cannot be 'sum'.")
    return replace(term, transforms=[transform])


def _is_plain(block: Block) -> bool:
    """Whether it is a sum over ties, or one change statistic on the graph itself."""
    return not np.any(block.empty) if isinstance(block, Dyadic) else block.recipe is None
