"""Earlier networks and time."""

# The terms of btergm: Leifeld, Cranmer and Desmarais (2018), J. Statistical Software 83(6).

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.graph.dyad_values import DyadValues
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import (
    RFunction,
    arguments_of,
    flag,
    number,
    one_of,
    read_formula,
    read_variables,
    shown,
    value_of,
    whole_numbers,
)
from unnormstat.ergm.language.designs import numbers_for_networks
from unnormstat.ergm.language.expressions import evaluate
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import Node, parse
from unnormstat.ergm.terms.base import Dyadic, constant, with_exceptions
from unnormstat.ergm.terms.covariates import as_seen, edgecov
from unnormstat.ergm.terms.derived import by_network, product
from unnormstat.ergm.terms.objects import as_formula
from unnormstat.ergm.terms.registry import On, term

#: The covariate of a dyad that was not tied then, and of one that was.
_MEMORIES = {
    "stability": (-1.0, 1.0),
    "autoregression": (0.0, 1.0),
    "innovation": (1.0, 0.0),
    "loss": (0.0, -1.0),
}
_SINCE_PREVIOUS = ("Form", "Persist", "Diss", "Change")


def _lag(lag: Any) -> int:
    return whole_numbers("lag", [lag], least=1)[0]


def _lagged(
    scope: Scope, name: str, lag: int, values: tuple[float, float], is_reversed: bool
) -> Dyadic:
    """One of two ``values`` at each dyad, by whether it or its reverse was tied ``lag`` before."""
    if not scope.root.earlier:
        raise FormulaError("this is for a series of networks, in a TERGM.")
    if lag not in scope.root.earlier:
        raise FormulaError(
            f"the model's own formula has no lag of {lag}, so that network is not at hand."
        )
    ends = nodes_of(scope.root.earlier[lag])
    ties = DyadValues(*(ends[::-1] if is_reversed else ends), np.ones(len(ends[0])))
    listed = as_seen(
        scope, "The earlier network", ties if scope.root.is_directed else ties.both_ways()
    )
    (if_not, if_tied), name = values, name if lag == 1 else f"{name}.lag{lag}"

    def covariate(i: Array, j: Array) -> Array:
        return np.where(listed(i, j), if_tied, if_not)

    return with_exceptions(constant(name, if_not), covariate, listed.sites, scope.n)


@term()
def memory(scope: Scope, type: str = "stability", lag: Any = 1) -> Dyadic:
    """In a ``TERGM``, the sum over ties of a value for whether the dyad was tied ``lag`` networks
    before, or was not: 1 or −1 for ``'stability'``, 1 or 0 for ``'autoregression'``, 0 or 1 for
    ``'innovation'``, and −1 or 0 for ``'loss'``."""
    kind = one_of("type", type, _MEMORIES)
    return _lagged(scope, f"memory.{kind}", _lag(lag), _MEMORIES[kind], is_reversed=False)


@term(on=On.DIRECTED, instead="memory")
def delrecip(scope: Scope, mutuality: bool = False, lag: Any = 1) -> Dyadic:
    """In a ``TERGM``, the number of ties whose reverse was there ``lag`` networks before; with
    ``mutuality``, minus the number of the other ties."""
    name, if_not = (
        ("delrecip.mutuality", -1.0) if flag("mutuality", mutuality) else ("delrecip", 0.0)
    )
    return _lagged(scope, name, _lag(lag), (if_not, 1.0), is_reversed=True)


@term()
def timecov(
    scope: Scope, x: Any = None, minimum: Any = 1, maximum: Any = None, transform: Any = None
) -> Dyadic:
    """In a series or a list, the sum over ties of the time t, which is 1 for the first network; or
    of a ``transform`` such as ``function(t) t^2``. It is 0 before ``minimum`` and after
    ``maximum``, and is multiplied by the covariate ``x`` if that is given."""
    if not scope.root.is_list:
        raise FormulaError("this is for a series of networks, or a list of them.")
    first, last = (
        number("minimum", minimum),
        np.inf if maximum is None else number("maximum", maximum),
    )
    clock = parse(".Wave" if scope.root.earlier else ".NetworkID")
    times = numbers_for_networks(scope, clock, np.arange(len(scope.numbers)))
    at = partial(_value_at, _function_of_time(transform, scope.variables))
    weights = by_network(scope, np.array([[at(t) if first <= t <= last else 0.0] for t in times]))
    if x is None:
        return Dyadic(["timecov"], weights.values, weights.attributes)
    covariate = edgecov(scope, x)
    return product(weights, covariate, [covariate.names[0].replace("edgecov", "timecov", 1)])


def _function_of_time(transform: Any, variables: Mapping[str, Any]) -> RFunction:
    """Text may be the whole function, or an expression in t."""
    if isinstance(transform, str | None):
        text = transform or "t"
        is_whole = parse(text).kind == "function"
        transform = value_of(read_formula(text if is_whole else f"function(t) {text}", variables))
    if not isinstance(transform, RFunction):
        raise FormulaError(f"transform must be such as function(t) t^2, not {shown(transform)}.")
    return transform


def _value_at(function: RFunction, time: float) -> float:
    def look_up(name: str) -> Array:
        if name != function.argument:
            raise FormulaError(
                f"{name} has no value here. Write the value, or pass it in variables=."
            )
        return np.array(time)

    found = np.ravel(evaluate(function.body, look_up)).tolist()
    if len(found) != 1 or not isinstance(found[0], Real) or not np.isfinite(float(found[0])):
        raise FormulaError(
            f"transform must give one finite number at time {time:g}, not {shown(found)}."
        )
    return float(found[0])


def lags_of(formula: Any, variables: Any) -> frozenset[int]:
    """How many networks back a formula looks. That decides which networks are modelled, and on
    which nodes, so it has to be known before the terms are bound.
    """
    variables = read_variables(variables)
    return frozenset(_lags_in(read_formula(str(as_formula(formula)), variables), variables))


def _lags_in(tree: Node, variables: Mapping[str, Any] | None) -> set[int]:
    if tree.kind in ("name", "call") and tree.value in _LAGGED and not tree.text.startswith("`"):
        try:
            return {_lag(arguments_of(_LAGGED[tree.value], tree).get("lag", 1))}
        except FormulaError as error:
            raise tree.blamed(error, f"In {tree.value}: ") from None
    if tree.kind == "call" and not (
        tree.value[0].isupper() or tree.value in ("offset", "list", "c")
    ):
        return set()  # here memory could only be an attribute or a covariate
    parts = list(tree.parts)
    if tree.kind == "call" and tree.value[0].isupper() and parts:
        text = parts[0].value if parts[0].kind == "text" else parts[0].given
        parts[0] = read_formula(text, variables) if isinstance(text, str) else parts[0]
    own = {1} if tree.is_a("call", *_SINCE_PREVIOUS) else set()
    return own.union(*(_lags_in(part, variables) for part in parts))


_LAGGED: dict[str, Any] = {"memory": memory, "delrecip": delrecip}
