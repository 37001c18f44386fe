"""Constraints that hold some dyads as they are."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, FormulaError, quoted, warn
from unnormstat.ergm.constraints.base import Constraint
from unnormstat.ergm.formula import bind
from unnormstat.ergm.graph.sites import nodes_of
from unnormstat.ergm.language.arguments import Expression, shown
from unnormstat.ergm.language.attributes import categorical
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.base import Dyadic
from unnormstat.ergm.terms.catalogue import TERMS
from unnormstat.ergm.terms.covariates import marked_dyads


def blocks(
    scope: Scope,
    attr: Any,
    b1levels: Any = None,
    b2levels: Any = None,
    levels: Any = None,
    levels2: Any = False,
) -> Constraint:
    """Hold as observed the dyads that ``nodemix`` would count with the same arguments."""
    if levels2 is False:
        categorical(scope, attr)
        warn("blocks() fixes no dyad unless levels2= says which.")
        return Constraint()
    choices = {"levels": levels, "b1levels": b1levels, "b2levels": b2levels}
    chosen = {name: choice for name, choice in choices.items() if choice is not None}
    cells = TERMS["nodemix"](scope, attr=attr, levels2=levels2, **chosen)
    assert isinstance(cells, Dyadic)
    if scope.basis.as_fitted("blocks", cells.names) != cells.names:
        raise DataError("the new networks have a level that the fitted ones lack.")
    return Constraint([cells])


def blockdiag(scope: Scope, attr: Any) -> Constraint:
    """Allow ties only between nodes with the same value of an attribute."""
    codes = categorical(scope, attr).codes
    tails, heads = nodes_of(scope.root.ties)
    if len(across := scope.root.ties[codes[tails] != codes[heads]]):
        raise DataError(
            f"{len(across)} observed ties join different blocks, such as "
            f"{quoted(scope.pairs(across), 3)}. Remove them, or hold them fixed with blocks()."
        )
    return Constraint([Dyadic(["across"], lambda i, j: codes[i] != codes[j], [codes])])


def _holding(scope: Scope, is_fixed: Callable[[Array, Array], Array]) -> Dyadic:
    return Dyadic(["fixed"], is_fixed, [np.arange(scope.n)])


def structural(scope: Scope) -> Constraint:
    """Hold the dyads that the graphs mark as structural zeros or ones."""
    if not len(sites := scope.root.structural):
        return Constraint()
    # The nodes in none of these dyads are interchangeable.
    nodes = np.arange(scope.n)
    classes = np.where(np.isin(nodes, nodes_of(sites)), nodes, -1)
    rule = Dyadic(["structural"], lambda i, j: np.isin(scope.sites_at(i, j), sites), [classes])
    return Constraint([rule])


def fixedas(
    scope: Scope, fixed_dyads: Any = None, present: Any = None, absent: Any = None
) -> Constraint:
    """Hold the dyads that a covariate marks: as they are, as ties, or as non-ties."""
    rules = []
    for given, state in ((fixed_dyads, None), (present, True), (absent, False)):
        if given is None:
            continue
        name, marked = marked_dyads(scope, given)
        sites = np.unique(scope.sites_at(*nodes_of(marked.sites)))
        if state is not None and len(wrong := sites[np.isin(sites, scope.root.ties) != state]):
            raise DataError(
                f"{name} marks {len(wrong)} dyads as {'present' if state else 'absent'} that are "
                f"not so in the network, such as {quoted(scope.pairs(wrong), 3)}."
            )
        rules.append(_holding(scope, marked))
    if not rules:
        raise FormulaError("name a covariate in fixed.dyads, present or absent.")
    return Constraint(rules)


def fixallbut(scope: Scope, free_dyads: Any) -> Constraint:
    """Hold every dyad but those that a covariate marks."""
    _, marked = marked_dyads(scope, free_dyads)
    return Constraint([_holding(scope, lambda i, j: marked(i, j) == 0)])


def observed(scope: Scope) -> Constraint:
    """Hold every dyad that was observed, so that simulations fill in the others."""
    if not len(scope.root.unobserved):
        raise DataError("every dyad was observed, so none would be left to vary.")
    rule = _holding(scope, lambda i, j: ~np.isin(scope.sites_at(i, j), scope.root.unobserved))
    return Constraint([rule], imputes=True)


def _dyadic_terms(scope: Scope, formula: Any) -> list[Dyadic]:
    if formula is None:
        return []
    if not isinstance(formula, Expression):
        raise FormulaError(f"Write terms after a tilde, as in ~edges; not {shown(formula)}.")
    # These terms have no coefficients, and so no reference levels to note.
    unnoted = replace(scope, log=replace(scope.log, notes=[]), has_counts=False)
    blocks = [term.block for term in bind(formula.tree, unnoted)]
    dyadic = [block for block in blocks if isinstance(block, Dyadic)]
    if len(dyadic) < len(blocks):
        raise FormulaError("only dyad-independent terms can pick out dyads.")
    return dyadic


def by_terms(scope: Scope, fix: Any = None, vary: Any = None) -> Constraint:
    """Hold the dyads that count in ``fix``, or that do not in ``vary``; with both, only those of
    which both are true."""
    fixing, varying = _dyadic_terms(scope, fix), _dyadic_terms(scope, vary)
    if not (fixing or varying):
        raise FormulaError("give terms in fix, in vary or in both.")

    def counts_in(blocks: list[Dyadic], i: Array, j: Array) -> Array:
        return np.any([block.rows(i, j).any(axis=1) for block in blocks], axis=0)

    def is_fixed(i: Array, j: Array) -> Array:
        return (counts_in(fixing, i, j) if fixing else True) & ~counts_in(varying, i, j)

    attributes = [x for block in fixing + varying for x in block.attributes]
    return Constraint([Dyadic(["fixed"], is_fixed, attributes)])
