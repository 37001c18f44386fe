"""log Z and the log-likelihood: exact where that is cheap, otherwise by bridge sampling.

The bridges run along a straight path from a model with independent sites, whose log Z is known
(Gelman and Meng 1998).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import ParamSpec

import numpy as np
from scipy.special import logsumexp

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DegeneracyError, RunawayError, listing, warn
from unnormstat.core.family import AFFORDABLE, CHEAP, LogPartition, Taper, Unmixed
from unnormstat.core.parameters import Parameters
from unnormstat.core.problem import Estimate, Problem
from unnormstat.inference.initial import independent_fit
from unnormstat.mcmc.chains import Chains
from unnormstat.mcmc.diagnostics import autocorrelation_times
from unnormstat.mcmc.discrete.family import DiscreteFamily

P = ParamSpec("P")

_LLF_TOLERANCE = 0.1
# The log-likelihood settles for a larger error once it has this many effective draws.
_LLF_DRAWS = 10_000
# The bridges' share of the Monte Carlo variance, where their reference is simulated too.
_BRIDGE_SHARE = 0.96**2
_FIRST_DRAWS = 32
_LONGEST_THIN = 512
_SHORTEST_BRIDGE = 1e-7
# Modes that hold a chain back lie farther apart in U than this.
_MIN_LEAP = 12.0
_PROBED = 0.2, 0.35, 0.55, 0.8
_ABRUPT = (
    "Between these parameters and independence, the model jumps abruptly from one mode to another."
)


def require_distribution(problem: Problem, estimate: Estimate) -> None:
    """Refuse an estimate whose Z is infinite. No method can tell that from the data's region."""
    parameters = estimate.parameters or problem.parameters
    try:
        problem.family.require_normalizable(parameters.natural(estimate.theta))
    except RunawayError as error:
        values = zip(parameters.free_names, estimate.theta, strict=True)
        raise DegeneracyError(
            f"The estimate, {listing(f'{name} = {value:.4g}' for name, value in values)}, is not a "
            f"distribution. {error} {problem.family.remedy}"
        ) from None


def unknown_if_unmixed(find: Callable[P, LogPartition]) -> Callable[P, LogPartition]:
    """Where the chains fail, give NaN and a warning, so that a summary can still be printed."""

    @wraps(find)
    def guarded(*arguments: P.args, **options: P.kwargs) -> LogPartition:
        try:
            return find(*arguments, **options)
        except Unmixed as reason:
            warn(f"log Z, and so the log-likelihood, AIC and BIC, cannot be estimated. {reason}")
            return LogPartition(np.nan, np.nan)

    return guarded


def log_partition(problem: Problem, params: Array, tol: float) -> LogPartition:
    """At these values of all the parameters, to a Monte Carlo error of about ``tol``."""
    countable, eta = _countable(problem, params, tol)
    if (found := countable.family.log_partition(eta, tol, problem.run)) is None:
        is_same = countable.family is problem.family
        found = _bridged(countable, eta, tol if is_same else np.sqrt(_BRIDGE_SHARE) * tol)
    return LogPartition(found.value, float(np.hypot(found.mcse, countable.family.reference_mcse)))


def log_likelihood(problem: Problem, params: Array) -> LogPartition:
    """Of the data, at these values of all the parameters."""
    if problem.family.has_targets:
        return LogPartition(np.nan, 0.0)
    countable, eta = _countable(problem, params, _LLF_TOLERANCE)
    found = countable_log_likelihood(countable, eta)
    return LogPartition(found.value, float(np.hypot(found.mcse, countable.family.reference_mcse)))


def _countable(problem: Problem, params: Array, tol: float) -> tuple[Problem, Array]:
    tol *= np.sqrt(1 - _BRIDGE_SHARE)
    family, parameters = problem.family.countable(problem.parameters, tol, problem.run.seed)
    return replace(problem, family=family, parameters=parameters), parameters.natural_from_full(
        params
    )


@unknown_if_unmixed
def _bridged(problem: Problem, eta: Array, tol: float, most_draws: float = np.inf) -> LogPartition:
    family = problem.family
    if family.taper is None and not eta[family.bridged].any():
        return LogPartition(family.independent_log_partition(eta))
    if family.is_cheap_exactly(AFFORDABLE):
        return LogPartition(family.exact().log_partition.evaluate(eta)[0])
    chains = Chains(family, problem.run)
    chains.warm_up(eta, apart=0.5)
    if chains.warnings:
        raise Unmixed(chains.warnings[0])
    origin = _origin(problem, eta, chains)
    known = LogPartition(family.independent_log_partition(origin))
    if family.taper is not None:
        origin, known = _tapered_origin(problem, family.taper, origin, known.value, tol / 3)
        tol *= np.sqrt(8 / 9)
    chains.states, path = chains.starts, _Path(chains, origin, eta, is_pooled=True)
    ratio = path.integrate(tol, most_draws)
    if not path.ends_among(chains.warm_up_draws):
        raise Unmixed("Chains at these parameters stay in whichever mode they began in.")
    return LogPartition(known.value + ratio.value, float(np.hypot(known.mcse, ratio.mcse)))


def _tapered_origin(
    problem: Problem, taper: Taper, origin: Array, known: float, tol: float
) -> tuple[Array, LogPartition]:
    """From an independent model and its log Z, to the tapered one that is most like it.

    The taper is brought in around that model's own mean, where it changes little. To move its
    centre is then only to change η, so the rest of the path has the whole taper to steady it.
    """
    chains = Chains(problem.family.with_taper(None), problem.run)
    mean = chains.draw(origin, _FIRST_DRAWS, 1, burnin=_FIRST_DRAWS).mean(axis=(0, 1))
    ratio = _Tapering(chains, origin, replace(taper, centre=mean)).integrate(tol, np.inf)
    slopes = taper.strengths * (mean - taper.centre)
    value = known + ratio.value + float(slopes @ (mean + taper.centre))
    return origin + 2 * slopes, LogPartition(value, ratio.mcse)


def countable_log_likelihood(problem: Problem, eta: Array) -> LogPartition:
    family, n = problem.family, problem.n_obs
    if (whole := family.log_partition(eta, _LLF_TOLERANCE / n, problem.run)) is None:
        if family.is_independent():
            return LogPartition(family.observed_pseudo_likelihood().covering(eta).evaluate(eta)[0])
        if eta[family.dependent].any() and family.is_cheap_exactly(AFFORDABLE):
            return LogPartition(family.exact_likelihood().evaluate(eta)[0])
        whole = _bridged(problem, eta, _LLF_TOLERANCE / n, _LLF_DRAWS * min(n, 100))
    unobserved = log_completions(problem, eta)
    value = float(eta @ family.complete_total) + unobserved.value - n * whole.value
    if family.taper is not None:
        value -= float(family.taper.penalty(family.observed).sum())
    return LogPartition(value, float(np.hypot(n * whole.mcse, unobserved.mcse)))


@unknown_if_unmixed
def log_completions(problem: Problem, eta: Array) -> LogPartition:
    """Over the incomplete observations, the sum of log Σ exp(η·T) over their completions."""
    family = problem.family
    if not family.unobserved:
        return LogPartition(0.0)
    if (own := family.log_completions(eta, _LLF_TOLERANCE, problem.run)) is not None:
        return own
    is_independent = not eta[family.dependent].any()
    origin = eta if is_independent else _origin(problem, eta)
    each = [family.independent_log_partition(origin, k) for k in family.unobserved]
    known = float(family.incomplete_weights @ each)
    if is_independent:
        return LogPartition(known)
    chains = Chains.completing(family, list(family.unobserved), problem.run)
    ratio = _Path(chains, origin, eta, is_pooled=False).integrate(_LLF_TOLERANCE, _LLF_DRAWS)
    return LogPartition(known + ratio.value, ratio.mcse)


def _origin(problem: Problem, eta: Array, settled: Chains | None = None) -> Array:
    """An independent model from which the path to η crosses no abrupt change.

    It resembles the draws of chains ``warm_up_draws`` at η or, for a network, the data. Where there
    are several modes it is uniform, so that the path only cools the model.
    """
    units, bridged = problem.parameters.units, problem.family.bridged
    is_certain = ~bridged & ((np.abs(eta * units) > 500) | problem.parameters.is_known)
    natural = Parameters.plain([""] * len(eta), np.zeros(len(eta)))
    natural = replace(natural, units=units).fixing(
        is_certain | bridged, np.where(bridged, 0.0, eta)
    )
    family = problem.family
    if settled is not None and settled.is_jumping:
        return natural.values
    if settled is not None and family.can_jump:
        states = family.states_from(np.concatenate(list(settled.warm_up_draws)))
        family = family.with_data(settled.states if states is None else states, {})
    origin = natural.full(independent_fit(Problem(family, natural, problem.run)))
    try:
        family.require_normalizable(origin)
    except RunawayError:  # counts may vary more than any independent model allows
        return np.where(bridged, 0.0, eta)
    return origin


@dataclass
class _Node:
    """Draws of U = (end − origin)·T at a point on the path, as a (chain, draw) array."""

    position: float
    thin: int
    energies: Array


class _Path:
    """Estimates log Z(end) − log Z(origin).

    Pooled chains sample one distribution. Otherwise each has its own, and the results add.
    """

    def __init__(self, chains: Chains, origin: Array, end: Array, is_pooled: bool) -> None:
        self.chains, self.origin, self.direction = chains, origin, end - origin
        self.axis = None if is_pooled else 1
        self.weights = np.ones((1, 1)) if is_pooled else chains.family.incomplete_weights[:, None]
        self.nodes: list[_Node] = []

    def integrate(self, tol: float, most_draws: float) -> LogPartition:
        self._lay_nodes()
        while True:
            values, variances = np.array([self._part(k) for k in range(len(self.nodes))]).T
            sizes = np.array([node.energies.shape[1] for node in self.nodes])
            spreads = np.sqrt(variances * sizes)
            chains_per_target = len(self.chains) if self.axis is None else 1
            affordable = spreads.sum() / np.sqrt(3 * most_draws / chains_per_target)
            goal = max(tol, affordable)
            if variances.sum() <= goal**2:
                return LogPartition(float(values.sum()), float(np.sqrt(variances.sum())))
            # Draws in proportion to each node's spread give the least variance for their number.
            wanted = np.minimum(1.15 * spreads * spreads.sum() / goal**2, 30 * sizes)
            self.chains.states = self.chains.starts
            for node, extra in zip(self.nodes, np.ceil(wanted - sizes), strict=True):
                self.chains.run.report("log-likelihood", node.position)
                more = self._draw(node.position, max(int(extra), 2), node.thin)
                node.energies = np.hstack([node.energies, more])

    def ends_among(self, summaries: Array) -> bool:
        """Whether the path has led to the mode of these draws."""
        theirs = self.chains.family.rows(np.concatenate(list(summaries))).dot(self.direction)
        ours = self.nodes[-1].energies
        return bool(abs(ours.mean() - theirs.mean()) < 3 * (ours.std() + theirs.std()) + 1.0)

    def _draw(self, position: float, n: int, thin: int) -> Array:
        eta = self.origin + position * self.direction
        draws = self.chains.draw(eta, n, thin, burnin=12 * thin)
        return np.array([self.chains.family.rows(chain).dot(self.direction) for chain in draws])

    def _node_at(self, position: float, thin: int) -> _Node:
        """Draw at a new node, thinning until the chains mix."""
        self.chains.run.report("log-likelihood", position)
        while True:
            energies = self._draw(position, _FIRST_DRAWS, thin)
            time = self._time(energies)
            if time < 5.0:
                return _Node(position, max(1, thin // 2) if time < 1.5 else thin, energies)
            if thin >= _LONGEST_THIN:
                raise Unmixed("The chains did not mix on the way there from independence.")
            thin *= 2

    def _time(self, draws: Array) -> float:
        if self.axis is not None:
            draws = draws - draws.mean(axis=1, keepdims=True)
        return float(autocorrelation_times(draws[:, :, None])[0])

    def _lay_nodes(self) -> None:
        """Space the nodes about one standard deviation of U apart."""
        self.nodes = [self._node_at(0.0, 1)]
        while (last := self.nodes[-1]).position < 1.0:
            width = 1.0 / max(float(np.max(last.energies.std(axis=self.axis))), 4.0)
            states = self.chains.states
            while True:
                node = self._node_at(min(last.position + width, 1.0), last.thin)
                jump = np.max(node.energies.mean(self.axis) - last.energies.mean(self.axis))
                if jump * (node.position - last.position) < 4.0:
                    break
                width, self.chains.states = width / 2, states
                if width < _SHORTEST_BRIDGE:
                    raise Unmixed(_ABRUPT)
            if self.axis is None:
                self._require_equilibrium(last, node)
            self.nodes.append(node)

    def _require_equilibrium(self, last: _Node, node: _Node) -> None:
        """Refuse a path on which the chains stay in one mode after another has become heavier.

        They change over late and all at once, so U's mean leaps by more than its variance, which
        is its slope, explains. Where noise could hide such a leap, the other mode is probed for.
        """
        chains, spread = self.chains, max(last.energies.std(), node.energies.std())
        explained = 2 * spread * (1 + spread * (node.position - last.position))
        if node.energies.mean() - last.energies.mean() > explained + _MIN_LEAP:
            raise Unmixed(_ABRUPT)
        is_due = any(last.position < position <= node.position for position in _PROBED)
        if is_due and spread > _MIN_LEAP and not chains.family.can_jump:
            chains.find_modes(self.origin + node.position * self.direction)
            if chains.warnings:
                raise Unmixed(_ABRUPT)

    def _part(self, k: int) -> tuple[float, float]:
        """Node k's halves of the geometric bridges on either side, and their variance."""
        node, value, influence = self.nodes[k], 0.0, np.zeros_like(self.nodes[k].energies)
        n = influence.size if self.axis is None else influence.shape[1]
        for sign in (-1, 1):
            if 0 <= k + sign < len(self.nodes):
                exponents = (self.nodes[k + sign].position - node.position) / 2 * node.energies
                log_means = logsumexp(exponents, axis=self.axis, keepdims=True) - np.log(n)
                value += sign * float((self.weights * log_means).sum())
                influence += sign * self.weights * (np.exp(exponents - log_means) - 1.0)
        return value, float((influence**2).sum()) / n**2 * self._time(influence)


class _Tapering(_Path):
    """The path along which a taper comes in, with η held."""

    def __init__(self, chains: Chains, eta: Array, taper: Taper) -> None:
        super().__init__(chains, eta, eta, is_pooled=True)
        self.taper = taper

    def _draw(self, position: float, n: int, thin: int) -> Array:
        chains, taper = self.chains, self.taper
        chains.family = chains.family.with_taper(Taper(position * taper.strengths, taper.centre))
        return -taper.penalty(chains.draw(self.origin, n, thin, burnin=12 * thin))


# The log-likelihood of each observation: the log of its weight, less log Z.


_MAX_ENUMERATED = 2**14
# Half of what stands in for one step of a statistic whose coefficient is infinite.
_IMPOSSIBLE = 500.0


def log_densities(fitted: Problem, other: Problem, params: Array, llf: float) -> Array:
    """Of the data of ``other``. log Z comes from ``llf``, so the fitted data's add up to it."""
    parameters, family = fitted.parameters, fitted.family
    eta = parameters.natural_from_full(params)
    own = _log_weights(fitted, eta)
    log_partition = (family.weights @ own - llf) / family.n_obs
    found = (own if other.family is family else _log_weights(other, eta)) - log_partition
    if np.isinf(params).any():
        forcing = eta - parameters.natural_from_full(np.where(np.isinf(params), 0.0, params))
        allowed = family.rows(family.observed).dot(forcing).max()
        is_ruled_out = family.rows(other.family.observed).dot(forcing) < allowed - _IMPOSSIBLE
        is_ruled_out[list(other.family.unobserved)] = False
        found[is_ruled_out] = -np.inf
    return found


def _log_weights(problem: Problem, eta: Array) -> Array:
    """η·T or, for an incomplete observation, log Σ exp(η·T) over its completions."""
    family = problem.family
    values = np.array(family.rows(family.observed).dot(eta), float)
    if family.taper is not None:
        values -= family.taper.penalty(family.observed)
    for k, sites in family.unobserved.items():
        problem.run.check()
        alone = family.with_data(family.data[k : k + 1], {0: sites})
        if isinstance(alone, DiscreteFamily) and alone.can_enumerate(sites, _MAX_ENUMERATED):
            values[k] = logsumexp(family.rows(alone.enumerated(family.data[k], sites)).dot(eta))
        elif alone.is_cheap_exactly(CHEAP) and (exact := alone.exact().completions):
            values[k] = exact.evaluate(eta)[0]
        else:
            values[k] = log_completions(replace(problem, family=alone), eta).value
    return values
