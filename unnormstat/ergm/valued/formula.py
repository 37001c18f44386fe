"""The terms of valued models that are sums over dyads, or binary terms on some of the counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.arguments import (
    Expression,
    as_list,
    call,
    check_width,
    flag,
    number,
    one_of,
    shown,
    value_of,
)
from unnormstat.ergm.language.syntax import Node, parse, r_text, right_side
from unnormstat.ergm.terms.base import Block, Dyadic
from unnormstat.ergm.terms.bound import BoundTerm, Inner, Operation, enter
from unnormstat.ergm.terms.registry import REGISTERED, REGISTERED_FOR_COUNTS, for_counts
from unnormstat.ergm.terms.objects import as_formula
from unnormstat.ergm.terms.operators import held
from unnormstat.ergm.valued.transforms import BETWEEN, LOG_FACTORIAL, NONZERO, POWER, SUM, Transform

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
