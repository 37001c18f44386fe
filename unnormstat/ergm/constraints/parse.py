"""statnet's constraints on the sample space, read from their text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from unnormstat.core.errors import FormulaError, suggestion
from unnormstat.ergm.constraints import degrees, fixed_dyads
from unnormstat.ergm.constraints.base import Constraint
from unnormstat.ergm.language.arguments import call, read_formula
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.samplers.moves import Space, open_space
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.bound import BoundTerm

CONSTRAINTS: dict[str, Callable[..., Constraint]] = {
    "b1degrees": degrees.b1degrees,
    "b2degrees": degrees.b2degrees,
    "bd": degrees.bd,
    "blockdiag": fixed_dyads.blockdiag,
    "blocks": fixed_dyads.blocks,
    "degrees": degrees.degrees,
    "Dyads": fixed_dyads.by_terms,
    "edges": degrees.edges,
    "fixallbut": fixed_dyads.fixallbut,
    "fixedas": fixed_dyads.fixedas,
    "idegrees": degrees.idegrees,
    "nodedegrees": degrees.degrees,
    "observed": fixed_dyads.observed,
    "odegrees": degrees.odegrees,
}
# These only advise statnet's sampler, and leave the model as it is.
_HINTS = (".", "sparse", "strat", "triadic")


@dataclass(frozen=True)
class Allowed:
    """What all the constraints leave. The last three are as in ``Constraint``."""

    space: Space
    fixing: list[Dyadic]
    terms: list[BoundTerm]
    imputes: bool


def _each_constraint(text: Any, scope: Scope) -> Iterator[Constraint]:
    if not isinstance(text, str):
        raise FormulaError(f"constraints must be text, such as 'bd(maxout=4)', not {text!r}.")
    tree = read_formula(text, scope.variables)
    for node in tree.parts if tree.is_a("binary", "+") else [tree]:
        name = node.value if node.kind in ("name", "call") else node.text
        if name in CONSTRAINTS:
            yield call(CONSTRAINTS[name], scope.dialect.constraint(node), scope)
        elif name not in _HINTS:
            raise node.error(f"Unknown constraint {name!r}. {suggestion(name, CONSTRAINTS)}")


def read_constraints(text: Any, scope: Scope) -> Allowed:
    constraints = [] if text is None else list(_each_constraint(text, scope))
    constraints.append(fixed_dyads.structural(scope))
    space = open_space(scope.root)
    for constraint in constraints:
        space = space._replace(
            lower=np.maximum(space.lower, constraint.lower),
            upper=np.minimum(space.upper, constraint.upper),
            keeps_count=space.keeps_count or constraint.keeps_count,
        )
    return Allowed(
        space=space,
        fixing=[rule for constraint in constraints for rule in constraint.fixing],
        terms=[term for constraint in constraints for term in constraint.terms],
        imputes=any(constraint.imputes for constraint in constraints),
    )
