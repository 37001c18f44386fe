"""The *initial estimate*: a cheap one, from which the other estimators start.

For discrete data it maximises the pseudo-likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import NoEstimateError, RunawayError, listing
from unnormstat.core.family import Unsupported
from unnormstat.core.objectives import Objective
from unnormstat.core.problem import Problem
from unnormstat.core.solver import Diverged, Target, maximize
from unnormstat.inference.existence import FlatDirection, factor, separation
from unnormstat.mcmc.chains import Chains

_LEVEL = 1e-10
# Modes move with θ, so they are found and weighed again from each new initial estimate.
_WEIGHINGS = 3


@dataclass(frozen=True)
class InitialEstimate:
    theta: Array
    #: The curvature of the initial estimate's objective: a rough scale for steps and errors.
    curvature: Array
    #: Why that objective had no maximum, if so. ``theta`` is then a shrunken stand-in.
    separated: FlatDirection | None = None
    #: Whether there was such an objective, and it had a maximum.
    is_maximum: bool = False
    #: Whether the model is known to have several modes here.
    has_modes: bool = False


def solve(
    problem: Problem,
    objective: Objective,
    theta: Array,
    what: str,
    stage: str | None = None,
    *,
    rough: bool = False,
) -> Array:
    """Maximise the objective, or raise ``NoEstimateError`` naming the terms at fault."""
    target = problem.target(objective)
    try:
        return problem.maximize(objective, theta, stage, rough=rough)
    except Diverged as diverged:
        if stage and not rough:  # an initial estimate may lie anywhere
            _refuse_edge(problem, diverged)
        information, direction = target.information(theta), diverged.direction
        curvature = np.abs(np.diag(information))
        # Along a direction this level from the start, the climb was lost in rounding.
        if (
            not rough
            and 0 < direction @ information @ direction < _LEVEL * curvature @ direction**2
        ):
            factor(information - _LEVEL * np.diag(curvature), problem.parameters)
        raise separation(problem, direction, np.sqrt(curvature), what) from None


def _refuse_edge(problem: Problem, diverged: Diverged) -> None:
    """A climb that heads for an infinite Z shows no separation, and a penalty would not stop it."""
    family = problem.family
    try:
        for theta in (diverged.theta, diverged.theta + diverged.direction):
            family.require_normalizable(problem.parameters.natural(theta))
    except RunawayError:
        raise RunawayError(
            "No estimate was found: the fit goes on improving up to parameters that give no "
            f"finite normalising constant. {family.remedy}"
        ) from None


def solve_from_zero(problem: Problem, objective: Objective, what: str, stage: str | None) -> Array:
    """Check the rank, then maximise. Shapes are set free last, as they mean nothing at zero."""
    parameters = problem.parameters
    is_natural = parameters.free.all() and parameters.is_identity
    if is_natural and (found := objective.shortcut(problem.penalty)) is not None:
        if stage:
            problem.record(stage, found)
        return found
    held = _holding(problem, parameters.is_shape)
    start = held.parameters.start
    factor(held.target(objective).information(start), held.parameters)
    theta = held.parameters.full(solve(held, objective, start, what, stage))[
        problem.parameters.free
    ]
    if problem.parameters.is_shape[problem.parameters.free].any():
        theta = solve(problem, objective, theta, what, stage)
    return theta


def _holding(problem: Problem, which: Array) -> Problem:
    return problem.holding(which, problem.parameters.values)


def _shrinkage(problem: Problem) -> Array:
    """A mild penalty under which every objective has a maximum."""
    parameters = problem.parameters
    strength = np.where(parameters.penalized[parameters.free], 1.0, 0.01)
    return problem.penalty + strength * parameters.free_units**2


def _shrunken(problem: Problem, objective: Objective) -> Array:
    target = Target(objective, problem.parameters, _shrinkage(problem))
    try:
        return maximize(target, problem.parameters.start, lambda _: problem.run.check())
    except Diverged as stalled:  # there is a maximum, and this is near enough to start from
        return stalled.theta


def initial_estimate(problem: Problem) -> InitialEstimate:
    """The user's start, or else the maximum of the family's initial estimate objective."""
    parameters, given = problem.parameters, problem.start
    try:
        objective = problem.family.initial_objective()
    except Unsupported:
        theta = parameters.start if given is None else given
        return InitialEstimate(theta, np.diag(problem.n_obs * parameters.free_units**2))

    held, separated = _holding(problem, parameters.is_shape), None
    try:
        theta = solve_from_zero(held, objective, "likelihood", None)
    except FlatDirection as flat:
        _refuse_certain_data(problem, objective)
        is_dependent = parameters.touching(problem.family.dependent)
        # An infinite dependent term can bar every single flip that would tell otherwise.
        has_walls = np.isinf(parameters.values[is_dependent]).any()
        # And through dependence, the unobserved values may undo a separation.
        has_gaps = bool(problem.family.unobserved) and is_dependent.any() and not flat.is_constant
        if not (has_walls or has_gaps or flat.involved[is_dependent[held.parameters.free]].any()):
            raise  # for these terms the pseudo-likelihood tells the whole truth
        direction = np.zeros(len(parameters.names))
        direction[held.parameters.free] = flat.direction
        flat.direction = direction[parameters.free]
        involved = np.zeros(len(direction), bool)
        involved[held.parameters.free] = flat.involved
        flat.involved = involved[parameters.free]
        theta, separated = _shrunken(held, objective), flat
    theta = held.parameters.full(theta)[parameters.free]
    curvature = problem.target(objective).information(theta)
    if separated or parameters.is_curved:
        curvature += np.diag(_shrinkage(problem))
    initial = InitialEstimate(
        theta if given is None else given, curvature, separated, separated is None
    )
    problem.remember(curvature)
    problem.record("pilot", initial.theta)
    return initial


def across_modes(problem: Problem, initial: InitialEstimate) -> InitialEstimate:
    """The initial estimate for a method that simulates the model.

    A pseudo-likelihood is blind to the weights of modes, and from a start that leaves one mode all
    the mass, simulations are blind to them too.
    """
    natural, start = problem.parameters.natural, initial.theta
    for _ in range(_WEIGHINGS):
        objective = problem.family.likelihood_across_modes(natural(start), problem.run)
        if objective is None:
            break
        try:
            found = problem.maximize(objective, start, rough=True)
            problem.family.require_normalizable(natural(found))
        except (Diverged, RunawayError):
            break
        start, curvature = found, problem.target(objective).information(found)
        initial = replace(initial, theta=found, curvature=curvature, has_modes=True)
    return initial


def _refuse_certain_data(problem: Problem, objective: Objective) -> None:
    """Infinite coefficients of independent terms may settle every observed site."""
    parameters = problem.parameters
    is_infinite = np.isinf(parameters.values) & ~parameters.touching(problem.family.dependent)
    eta = parameters.natural_from_full(np.where(is_infinite, parameters.values, 0.0))
    if is_infinite.any() and objective.evaluate(eta)[0] == 0.0:
        raise NoEstimateError(
            f"With {listing(np.array(parameters.names)[is_infinite])} infinite, the data are "
            "certain, and nothing is left to estimate. Check that they are not empty or constant."
        )


def checked_initial_estimate(problem: Problem) -> InitialEstimate:
    """For a Monte Carlo method, which cannot itself tell that no estimate exists.

    Where the initial estimate objective has no maximum, no single flip beats the data in some
    direction. If no simulation beats them either, the likelihood has no maximum.
    """
    initial, family, parameters = initial_estimate(problem), problem.family, problem.parameters
    if initial.separated is None or family.unobserved:
        return initial
    direction = parameters.natural(initial.theta + initial.separated.direction)
    direction -= parameters.natural(initial.theta)
    observed = family.rows(family.observed).dot(direction)
    tolerance = 1e-3 * np.min(np.abs(direction * parameters.units)[direction != 0])
    chains = Chains(family, problem.run, stop_on_runaway=True)
    try:
        draws = chains.draw(parameters.natural(initial.theta), 500, thin=2)
    except RunawayError:
        return initial
    excess = family.rows(np.concatenate(list(draws))).dot(direction) - observed.min()
    departures = np.abs(excess) if initial.separated.is_constant else excess
    if np.ptp(observed) <= tolerance and departures.max() <= tolerance:
        raise initial.separated
    return initial


def independent_fit(problem: Problem) -> Array:
    """θ for the best model with no dependence: one that always mixes and never degenerates."""
    parameters = problem.parameters
    held = _holding(problem, parameters.touching(problem.family.dependent))
    if not held.parameters.free.any():
        return parameters.start
    try:
        theta = _shrunken(held, problem.family.initial_objective())
    except Unsupported:
        return parameters.start
    return held.parameters.full(theta)[parameters.free]
