"""A valued ERGM as an exponential family. A state has the value of each free dyad."""

import copy
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from unnormstat._jit.intrinsics import checkpoint
from unnormstat.core.arrays import Array
from unnormstat.core.design import Design, equal_groups
from unnormstat.core.errors import RunawayError
from unnormstat.core.family import Chain, Exact, Modes, States, Taper
from unnormstat.core.objectives import (
    LogSumExp,
    Multinomial,
    Normalizer,
    Objective,
    SumOverObservations,
)
from unnormstat.core.run import Run
from unnormstat.ergm.by_network import ByNetwork, grouped
from unnormstat.ergm.graph.sites import nodes_of, site_of
from unnormstat.ergm.samplers.system import penalty_of
from unnormstat.ergm.sums import InParts
from unnormstat.ergm.terms.forms import places_in
from unnormstat.ergm.valued.design import CountDesign
from unnormstat.ergm.valued.modes import BlockSearch, DyadPeaks
from unnormstat.ergm.valued.system import ValuedSystem, metropolis_hastings
from unnormstat.ergm.valued.tails import has_finite_sum, has_rising_pattern
from unnormstat.mcmc.discrete import kernels
from unnormstat.mcmc.discrete.family import (
    NO_SITES,
    SWEEPS,
    Deferred,
    DiscreteFamily,
    SystemChain,
    strata_by,
)
from unnormstat.mcmc.discrete.jumps import weighed_sweep
from unnormstat.mcmc.discrete.primitives import UNBOUNDED

# Sites × values × statistics, for what is worked out at once.
_CELLS_AT_ONCE = 20_000_000
_MIN_FOR_A_GROUP = 4
_ROUNDING = 1e-8


class ValuedFamily(DiscreteFamily):
    remedy = (
        "Use transform='sqrt' in nodecovar and form='min' in mutual, and add nonzero for extra "
        "zeros. A positive coefficient of CMP or sum(pow=2) needs a bounded reference."
    )
    may_keep_to_mode, can_taper = False, True

    def __init__(self, design: CountDesign, data: States, unobserved: dict[int, Array]) -> None:
        self.design, self.data, self.unobserved = design, np.array(data, np.int64), unobserved
        self.dependent, self.n_sites = design.dependent, len(design.dyads)
        self.n_levels, on = design.reference.n_levels, self.data[self.data > 0]
        self.sweep_size = min(self.n_sites, 4 * len(on) // len(self.data) + len(design.place))
        #: A typical value other than zero.
        self.scale = float(on.mean()) if len(on) else 1.0
        self._screened: bytes | None = None
        self._normalizable: bytes | None = None

    def with_data(self, data: States, unobserved: dict[int, Array]) -> "ValuedFamily":
        return ValuedFamily(self.design, data, unobserved)

    def with_taper(self, taper: Taper | None) -> "ValuedFamily":
        """For a restraint only: nothing heeds it but the default sampler of the whole network."""
        family = copy.copy(self)
        family.taper = taper
        return family

    def sample_space(self) -> Hashable:
        design = self.design
        return design.every.tobytes(), design.is_free.tobytes(), design.background.tobytes()

    def empty_summary(self) -> Array:
        return self.design.empty_summary()

    def system(self, eta: Array, free: Array = NO_SITES) -> ValuedSystem:
        return self.design.system(eta, free, self.scale)

    def screen(self, eta: Array) -> None:
        if self.n_levels == UNBOUNDED and self._screened != eta.tobytes():
            if not has_finite_sum(self.design, eta):
                raise self._runaway()
            self._screened = eta.tobytes()

    def require_normalizable(self, eta: Array) -> None:
        self.screen(eta)
        if self.n_levels == UNBOUNDED and self._normalizable != eta.tobytes():
            if has_rising_pattern(self.design, eta):
                raise self._runaway()
            self._normalizable = eta.tobytes()

    def _runaway(self) -> RunawayError:
        return RunawayError(
            "The model has no finite normalising constant at these parameters: with the "
            f"{self.design.reference.name} reference, ever higher counts get ever more weight."
        )

    @cached_property
    def _peaks(self) -> DyadPeaks:
        return DyadPeaks(self.design, self.scale, int(np.max(self.data)))

    def least_reach(self, eta: Array) -> int:
        return self._peaks.reach(eta)

    def chain(
        self,
        eta: Array,
        state: Array,
        stream: Array,
        *,
        sampler: str = "auto",
        sites: Array | None = None,
        stop_on_runaway: bool = False,
    ) -> Chain:
        self.screen(eta)
        sweeps: Callable[..., None] = SWEEPS["gibbs" if sampler == "auto" else sampler]
        if sampler != "gibbs" and sites is None:
            sweeps = partial(_sweeps, self.sweep_size)
        if self.taper is None and (reach := self.least_reach(eta)):
            if reach * self.n_sites > _CELLS_AT_ONCE:
                raise RunawayError(
                    f"A dyad's count has a second mode, near {reach:,}, which is too far out to "
                    "sample. Check the terms that favour high counts."
                )
            sweeps = partial(_with_gibbs, sweeps, self.n_levels or reach)
        system = self.loaded_system(eta, state, self.all_sites() if sites is None else sites)
        system = system._replace(penalty=penalty_of(self.taper))
        seen = max(1 - len(self.unobserved.get(0, NO_SITES)) / self.n_sites, 1e-9)
        most = (20 * self.data[0].sum() + 1000) / seen if stop_on_runaway else np.inf
        return _WatchedChain(system, sweeps, stream, most)

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        if sites is not None or not eta[self.dependent].any():
            return Modes()
        seen = np.concatenate(list(seen))
        return BlockSearch(
            self, self.design, self.scale, self.conditionals, eta, states[0], seen, run
        ).modes()

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array]:
        sites, weights = super().strata(state, unobserved)
        design = self.design
        is_reciprocal = all(block.is_reciprocal for block in design.valued.values())
        # Even a reciprocal binary term may look at attributes that the groups ignore.
        if design.binary or not is_reciprocal or not design.are_groups_exact:
            return sites, weights
        keys = design.groups[sites] * (int(np.max(state)) + 1) + state[sites]
        if design.valued:
            reverse = design.counts(state)[design.reverses[sites]].astype(np.int64)
            keys = pd.factorize(keys)[0] * (reverse.max(initial=0) + 1) + reverse
        return strata_by(keys, sites)

    @cached_property
    def _sites_at_once(self) -> int:
        n_values = self.n_levels or 2 * int(np.max(self.data)) + 24
        return max(1, _CELLS_AT_ONCE // (n_values * len(self.dependent)))

    @cached_property
    def _observed_strata(self) -> tuple[Array, Array]:
        return self.strata(self.data[0], self.unobserved.get(0, NO_SITES))

    def is_independent(self) -> bool:
        # If the sum over all the counts would not fit in memory, even this model is sampled.
        return super().is_independent() and len(self._observed_strata[0]) <= 3 * self._sites_at_once

    def initial_objective(self) -> Objective:
        """The pseudo-likelihood; if that is large, of a sample of the zeros and of the rest."""
        sites, weights = self._observed_strata
        if len(sites) > self._sites_at_once:
            order = np.random.default_rng(0).permutation(len(sites))
            sites, weights = sites[order], weights[order]
            groups = 2 * self.design.groups[sites] + (self.data[0][sites] > 0)
            groups = pd.factorize(groups)[0]
            sizes = np.bincount(groups)
            least = min(_MIN_FOR_A_GROUP, self._sites_at_once / len(sizes))
            rng, share = np.random.default_rng(1), self._sites_at_once / len(sites)
            wanted = np.minimum(np.maximum(share * sizes, least), sizes)
            drawn = np.floor(wanted + rng.random(len(sizes)))
            is_kept = pd.Series(groups).groupby(groups).cumcount().to_numpy() < drawn[groups]
            sites, weights = sites[is_kept], (weights * (sizes / wanted)[groups])[is_kept]
        return self._regression(self.data[:1], [sites], weights)

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        if len(states) == 1:
            return super().pseudo_likelihood(states, unobserved)

        def parts(k: int) -> Iterator[SumOverObservations]:
            sites, weights = self.strata(states[k], (unobserved or {}).get(k, NO_SITES))
            yield self._regression([states[k]], [sites], weights)

        return InParts(parts, np.ones(len(states)))

    @property
    def n_replicates(self) -> int:
        return len(self.design.sizes)

    def by_network(self, sampled: "ValuedFamily") -> ByNetwork:
        """Each network's statistics, less those that it has when every site is off."""
        empty = np.zeros((self.n_replicates, len(self.dependent)))
        return _CountsByNetwork(self, sampled, self.design.network_of, empty)

    def observed_pseudo_likelihood(self) -> SumOverObservations:
        """For a list, with a score for each network."""
        if self.n_replicates == 1:
            return super().observed_pseudo_likelihood()
        sites, weights = self._observed_strata
        order, starts = grouped(self.design.dyads[sites], self.design.network_of)
        regression = self._regression(self.data, [sites[order]], weights[order])
        assert isinstance(regression, Multinomial)
        regression.starts = starts
        return regression

    def replicate_scores(self, eta: Array, run: Run) -> Array:
        if self.is_independent():
            return self.observed_pseudo_likelihood().covering(eta).scores(eta)
        return self.by_network(self).scores(eta, run)

    def replicate_variances(self, eta: Array, directions: Array, run: Run) -> Array:
        return self.by_network(self).variances(eta, directions, run)

    def conditionals(self, eta: Array, state: Array, sites: Array) -> tuple[Array, Array]:
        """Given all the other sites: each site's mean, and the log chance of its own value."""
        means, log_chances = np.empty((2, len(sites)))
        for start in range(0, len(sites), self._sites_at_once):
            some = slice(start, start + self._sites_at_once)
            regression = self._regression([state], [sites[some]], np.ones(len(sites[some])))
            assert isinstance(regression, Multinomial)
            gains = regression.covering(eta).choices.rows.dot(eta).reshape(len(sites[some]), -1)
            log_chances[some] = -logsumexp(gains, axis=1)
            means[some] = softmax(gains, axis=1) @ np.arange(gains.shape[1])
        return means, log_chances

    def independent_log_partition(self, eta: Array, observation: int | None = None) -> float:
        # log Z = η·T(x) − log p(x) for any x, and the sites that are summed over are independent.
        self.require_normalizable(eta)
        k = observation or 0
        sites, weights = self.strata(self.data[k], NO_SITES)
        if observation is not None:
            sites, weights = self.unobserved[k], np.ones(len(self.unobserved[k]))
        return float(
            self.observed[k] @ eta - weights @ self.conditionals(eta, self.data[k], sites)[1]
        )

    def exact(self) -> Exact:
        design, cells = self.design, self.n_sites * self.n_levels**2 * len(self.dependent) / 2
        has_pairs = design.is_directed and design.is_free.all() and not self.unobserved
        is_reciprocal = all(block.is_reciprocal for block in design.dependents.values())
        if has_pairs and is_reciprocal and 0 < cells <= _CELLS_AT_ONCE:
            return Exact(self._over_pairs, cost=20 * cells)
        return super().exact()

    @cached_property
    def _over_pairs(self) -> Normalizer:
        """log Z where a count depends only on its reverse, so pairs of nodes are independent."""

        def build() -> Normalizer:
            dyads, size = self.design.dyads, self.n_levels
            tails, heads = nodes_of(dyads)
            there = np.flatnonzero(tails < heads)
            back = places_in(dyads, site_of(heads[there], tails[there]))
            states = np.outer(np.arange(size), tails < heads)
            first = self.value_changes(states[:1], [there], np.full(len(there), size))
            second = self.value_changes(states, [back] * size, np.full(size * len(back), size))
            # By pair, then the first dyad's value, then the second's.
            rows = second.dense().reshape(size, len(back), size, -1).swapaxes(0, 1).copy()
            rows += first.dense().reshape(len(there), size, 1, -1)
            rows[0] += self.empty_summary()
            joint = Design(rows.reshape(-1, len(self.dependent)))
            return LogSumExp(joint, starts=equal_groups(len(joint), size**2))

        return Deferred(build)

    def bounds_reached(self) -> tuple[Array, Array]:
        """Marks the statistics that are surely as low as they can be, and as high."""
        design, (is_lowest, is_highest) = self.design, np.zeros((2, len(self.dependent)), bool)
        sites = np.setdiff1d(self.all_sites(), self.unobserved.get(0, NO_SITES))
        counts, covariates = design.reference.lowest + self.data[0][sites], design.covariates[sites]
        positive, negative = covariates > 0, covariates < 0
        for k, transform in enumerate(design.transforms):
            values, (least, most) = transform.of(counts), design.reference.range_of(transform)
            above, below, is_own = (
                1.0 * (values > least),
                1.0 * (values < most),
                design.transform_of == k,
            )
            is_lowest |= is_own & (above @ positive + below @ negative == 0)
            is_highest |= is_own & (below @ positive + above @ negative == 0)
        for start, block in design.dependents.items():
            own = slice(start, start + len(block.names))
            if block.is_count and not self.unobserved:
                is_lowest[own] = np.abs(self.observed[0, own]) < _ROUNDING
        return is_lowest, is_highest

    def extremes(self) -> Array:
        is_lowest, is_highest = self.bounds_reached()
        return is_highest.astype(float) - is_lowest


class _CountsByNetwork(ByNetwork):
    measured: ValuedFamily

    def of_state(self, state: Array) -> Array:
        family, sites = self.measured, np.flatnonzero(state)
        order, starts = grouped(family.design.dyads[sites], self.network_of)
        on = np.column_stack([sites, state[sites]])[order]
        alone, none = family.new_summaries(len(self.empty)), family.no_parameters
        kernels.summarize(family.system(none), on, starts, none, alone)
        return alone + self.empty


def _sweeps(size: int, system: ValuedSystem, stream: Array, out: Array, thin: int) -> None:
    metropolis_hastings(system, stream, out, thin, size)


def _with_gibbs(
    sweeps: Callable[..., None],
    reach: int,
    system: ValuedSystem,
    stream: Array,
    out: Array,
    thin: int,
) -> None:
    """Before each sweep, redraw every value below ``reach`` from among all of those."""
    for draw in range(len(out)):
        for _ in range(thin):
            checkpoint()
            below = system.free[system.x[system.free] < reach]
            weighed_sweep(system._replace(free=below), np.empty(reach), stream)
            sweeps(system, stream, out[draw : draw + 1], 1)


class _WatchedChain(SystemChain):
    """Stops once the values add up to more than ``most``."""

    def __init__(
        self, system: ValuedSystem, sweeps: Callable[..., None], stream: Array, most: float
    ) -> None:
        super().__init__(system, sweeps, stream)
        self._most = most

    def recentre(self, centre: Array) -> None:
        self.system.penalty.centre[:] = centre

    def run(self, out: Array, thin: int) -> None:
        super().run(out, thin)
        if (total := self.system.x.sum()) > self._most:
            raise RunawayError(f"A chain ran away to high counts: {total:,} in all, and rising.")
