"""Binds the terms of a valued formula. Those that a binary model has too are bound as there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.formula import bind_tree
from unnormstat.ergm.graph.network import Network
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
from unnormstat.ergm.terms.bound import BoundTerm, Scope
from unnormstat.ergm.terms.catalogue import OPERATORS, TERMS
from unnormstat.ergm.terms.objects import as_formula
from unnormstat.ergm.terms.operators import held
from unnormstat.ergm.valued import dependence
from unnormstat.ergm.valued.transforms import BETWEEN, LOG_FACTORIAL, NONZERO, POWER, SUM, Transform

_FORMS = {"sum": SUM, "nonzero": NONZERO}
_HIGHEST_POWER = 10


@dataclass(frozen=True)
class ValuedTerm:
    bound: BoundTerm
    #: For a dyadic block, the transform of each statistic. For a binary dependent block, the one
    #: that says which counts are ties. A ``Valued`` block has none.
    transforms: Sequence[Transform] = ()


def _term(block: Block, *transforms: Transform) -> ValuedTerm:
    return ValuedTerm(BoundTerm.free(block), transforms)


def over_dyads(by_name: dict[str, Transform], covariate: float = 1.0) -> ValuedTerm:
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


def _sum(network: Network, pow: Any = 1) -> ValuedTerm:
    powers = [number("pow", power) for power in as_list(pow)]
    if not all(0 < power <= _HIGHEST_POWER for power in powers):
        raise FormulaError(f"pow must be above 0, and at most {_HIGHEST_POWER}.")
    return over_dyads({f"sum{'' if p == 1 else r_text(p)}": Transform(POWER, p) for p in powers})


def _plain(name: str, transform: Transform, network: Network) -> ValuedTerm:
    return over_dyads({name: transform})


def _threshold(stem: str, network: Network, threshold: Any = 0) -> ValuedTerm:
    is_open, by_name = stem in ("greaterthan", "smallerthan"), {}
    for given in as_list(threshold):
        value = number("threshold", given)
        ends = (value, np.inf) if stem in ("atleast", "greaterthan") else (-np.inf, value)
        by_name[f"{stem}.{r_text(value)}"] = _between(*ends, is_open, is_open)
    return over_dyads(by_name)


def _equalto(network: Network, value: Any = 0, tolerance: Any = 0) -> ValuedTerm:
    centre, margin = number("value", value), number("tolerance", tolerance, least=0)
    name = f"equalto.{r_text(centre)}.pm.{r_text(margin)}"
    return over_dyads({name: _between(centre - margin, centre + margin, False, False)})


def _ininterval(
    network: Network, lower: Any = -np.inf, upper: Any = np.inf, open: Any = "()"
) -> ValuedTerm:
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


def _ties_above(stem: str, network: Network, threshold: Any = 0) -> ValuedTerm:
    is_tie = _between(number("threshold", threshold, least=0), np.inf, True, True)
    return _term(TERMS[stem](network), is_tie)


def _named(build: Callable[..., Any], *stems: str) -> dict[str, Callable[..., Any]]:
    return {stem: partial(build, stem) for stem in stems}


VALUED_TERMS: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "nonzero": partial(_plain, "nonzero", NONZERO),
    "edges": partial(_plain, "edges", NONZERO),
    "CMP": partial(_plain, "CMP", Transform(LOG_FACTORIAL)),
    **_named(_threshold, "atleast", "atmost", "greaterthan", "smallerthan"),
    "equalto": _equalto,
    "ininterval": _ininterval,
    "mutual": dependence.mutual,
    **_named(dependence.triad_weights, "transitiveweights", "cyclicalweights"),
    **_named(_ties_above, "transitiveties", "cyclicalties"),
    **_named(dependence.node_covariance, "nodecovar", "nodeocovar", "nodeicovar"),
}


def bind_valued(formula: Any, network: Network) -> list[ValuedTerm]:
    formula = as_formula(formula)
    terms = _Binder(network, formula._own).bind(right_side(parse(str(formula))))
    check_width(sum(len(term.bound.block.names) for term in terms))
    return terms


@dataclass(frozen=True)
class _Binder:
    network: Network
    #: The user's own terms, by name.
    own: Mapping[str, Any]

    def bind(self, node: Node) -> list[ValuedTerm]:
        if node.is_a("binary", "+"):
            return [term for part in node.parts for term in self.bind(part)]
        if node.is_a("call", "offset") and len(node.parts) == 1:
            terms = self.bind(node.parts[0])
            return [replace(term, bound=held([term.bound], True)[0]) for term in terms]
        if node.is_a("binary", ":", "*") or (node.kind == "call" and node.value in OPERATORS):
            raise node.error(
                "A valued model takes this only around dyad-independent terms of binary models, "
                "and inside B(), as in B(~nodematch('a'):nodecov('b'), form='sum')."
            )
        return [
            replace(term, bound=replace(term.bound, source=node.compact + term.bound.source))
            for term in self._called(node)
        ]

    def _called(self, node: Node) -> list[ValuedTerm]:
        if node.is_a("call", "B"):
            return call(self._binarized, node, self.network)
        is_own = node.text.startswith("`") and node.value in self.own
        if node.kind in ("name", "call") and not is_own:
            if node.value in VALUED_TERMS:
                built = call(VALUED_TERMS[node.value], node, self.network)
                return [built if isinstance(built, ValuedTerm) else _term(built)]
            if node.value not in TERMS:
                hint = suggestion(node.value, [*VALUED_TERMS, "B", *TERMS])
                raise node.error(f"{node.value!r} is not a term of valued models. {hint}")
        return [self._with_form(node)]

    def _with_form(self, node: Node) -> ValuedTerm:
        """A dyad-independent term of binary models, weighted by the counts as ``form=`` says."""
        form, binary = "sum", node
        if "form" in node.keywords:
            k = node.keywords.index("form")
            if (form := value_of(node.parts[k])) not in list(_FORMS):
                raise node.parts[k].error("form must be 'sum' or 'nonzero'.")
            parts, keywords = ((*x[:k], *x[k + 1 :]) for x in (node.parts, node.keywords))
            binary = replace(node, parts=parts, keywords=keywords)
        (bound,) = bind_tree(binary, self.network, self.own)
        if not _is_plain(block := bound.block) or not isinstance(block, Dyadic):
            raise node.error(
                f"{node.value} is a term of binary models. In a valued one, say which counts are "
                f"ties, as in B(~{node.value}, form='nonzero')."
            )
        stem = (TERMS[node.value].name if node.value in TERMS else node.value).removesuffix("cat")
        names = [
            f"{stem}.{form}{name.removeprefix(stem)}" if name.startswith(stem) else name
            for name in block.names
        ]
        return _term(replace(block, names=names), *[_FORMS[form]] * len(names))

    def _binarized(self, network: Network, formula: Any, form: Any) -> list[ValuedTerm]:
        """``B()``: binary terms, on the graph of the dyads whose counts pass ``form``."""
        (label, transform), terms = self._form_of(form), []
        for bound in Scope(network, partial(bind_tree, own=self.own)).bind(formula):
            block, transforms = bound.block, [transform]
            if not _is_plain(block):
                raise FormulaError(f"{block.names[0]} cannot be used inside B().")
            if isinstance(block, Dyadic):
                transforms *= len(block.names)
            elif transform == SUM:
                raise FormulaError(f"{block.names[0]} is dependent, so form cannot be 'sum'.")
            terms.append(ValuedTerm(bound.renamed(lambda x: f"B({label})~{x}"), transforms))
        return terms

    def _form_of(self, form: Any) -> tuple[str, Transform]:
        if not isinstance(form, Expression):
            name = one_of("form", form, _FORMS)
            return name, _FORMS[name]
        is_plain = form.tree.kind in ("name", "call") and form.tree.value in VALUED_TERMS
        term = self.bind(form.tree)[0] if is_plain else None
        if term is not None and isinstance(term.bound.block, Dyadic) and len(term.transforms) == 1:
            (transform,) = term.transforms
            if transform.shape == BETWEEN and transform.a >= 1:
                return form.tree.compact, transform
        raise FormulaError(
            "form must be 'sum', 'nonzero', or one threshold term that a count of 0 does not "
            "pass, such as ~atleast(2)."
        )


def _is_plain(block: Block) -> bool:
    """Whether it is a sum over ties, or one change statistic on the graph itself."""
    return not np.any(block.empty) if isinstance(block, Dyadic) else block.recipe is None
