"""The taper that a user asks for (Fellows and Handcock 2017; Blackburn and Handcock 2023)."""

from typing import Any

import numpy as np

from unnormstat.core.errors import FormulaError, check_positive, listing, quoted
from unnormstat.core.family import Taper
from unnormstat.core.parameters import Parameters
from unnormstat.ergm.family import GraphFamily
from unnormstat.ergm.formula import bind_formula, statnet_names
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.terms.bound import BoundTerm


def check_request(r: float | None, chosen: Any, is_valued: bool) -> None:
    if r is None:
        if chosen is not None:
            raise ValueError("taper_terms needs taper=, such as taper=2.")
        return
    check_positive("taper", r)
    if is_valued:
        raise ValueError("taper is for binary ties, and does not go with response.")


def tapered(
    family: GraphFamily,
    terms: list[BoundTerm],
    parameters: Parameters,
    scope: Scope,
    r: float,
    chosen: Any,
) -> GraphFamily:
    """The family with the ``chosen`` statistics held near their observed values."""
    if family.unobserved:
        raise ValueError(
            "A taper is centred on the observed statistics, which unobserved dyads leave unknown. "
            "Fit without taper, or leave out the nodes that did not answer."
        )
    # Offsets, and what a constraint adds or holds, are no part of what is being matched.
    is_estimated = (
        np.isin(np.arange(len(family.dependent)), parameters.statistic[parameters.free])
        & ~family.held_constant
    )
    if chosen is None or chosen == "all":
        which = is_estimated
    elif chosen == "dependent":
        which = is_estimated & family.dependent
    else:
        names, asked = statnet_names(terms), statnet_names(bind_formula(chosen, scope))
        if absent := [name for name in asked if name not in names]:
            raise FormulaError(f"taper_terms has {quoted(absent)}, which the formula lacks.")
        which = is_estimated & np.isin(names, asked)
    if curved := [term.parameter_names[0] for term in terms if term.decay]:
        raise FormulaError(
            f"A taper needs a fixed decay in {listing(curved)}. Give one, with fixed=TRUE."
        )
    if not which.any():
        raise FormulaError(f"With taper_terms={chosen or 'all'!r} there is nothing to taper.")
    return family.with_taper(Taper.around(family.observed[0], r, which))


def carried_over(fitted: GraphFamily, other: GraphFamily, changes: bool) -> GraphFamily:
    """``other`` with the fitted taper, whose centre is scaled to its number of nodes.

    Centred on their own statistics, held-out networks would give away what is to be predicted.
    """
    if fitted.taper is None:
        return other
    if changes and fitted.taper.strengths[~fitted.dependent].any():
        raise ValueError(
            "The taper is centred on covariates that differ between networks, so it does not "
            "carry over to others. Fit with taper_terms='dependent'."
        )
    return other.with_taper(
        fitted.taper.moved_to(fitted.taper.centre * other.dyads.n / fitted.dyads.n)
    )


def taper_note(taper: Taper, names: list[str], r: float | None) -> str:
    held = "every estimated statistic"
    if not taper.strengths.all():
        held = listing(np.array(names)[taper.strengths > 0])
    return (
        f"This is a tapered model (taper={r:g}), which holds {held} near the observed value. That "
        "raises the likelihood, so compare its AIC only with fits that taper the same statistics "
        "by the same amount. The standard errors are conservative."
    )
