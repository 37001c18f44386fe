"""The base of every discrete model: all that follows from its primitives."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.family import Chain, Exact, Family, Noise, States, Unsupported
from unnormstat.core.objectives import (
    Logistic,
    LogSumExp,
    Multinomial,
    Normalizer,
    SumOverObservations,
    TruncatedMultinomial,
)
from unnormstat.mcmc.discrete import kernels
from unnormstat.mcmc.discrete.primitives import UNBOUNDED, System, sites_in
from unnormstat.mcmc.noise import BernoulliNoise, CategoricalNoise, CountNoise

#: Enumeration takes as many states as this many binary sites have.
MAX_ENUMERATED_SITES = 24
#: Sites × values × statistics, which is what a pseudo-likelihood stores.
MAX_CHOICE_CELLS = 2**28
NO_SITES = np.empty(0, np.int64)
SWEEPS = {"gibbs": kernels.gibbs_sweeps, "metropolis": kernels.metropolis_sweeps}


def starts_of(parts: Iterable[Any]) -> Array:
    """Where each part begins, and the last ends, once they are concatenated."""
    return np.cumsum([0, *map(len, parts)])


def strata_by(codes: Array, sites: Array) -> tuple[Array, Array]:
    """One of these sites for each distinct code, and how many of them have that code."""
    stratum, distinct = pd.factorize(codes)
    examples = np.empty(len(distinct), np.int64)
    examples[stratum] = sites
    return examples, np.bincount(stratum).astype(float)


class DiscreteFamily(Family):
    """A family on sites with the values 0, 1, 2, ... By default a state is an array of them."""

    #: The number of sites that are free to change.
    n_sites: int
    #: The most values that a site has, or ``UNBOUNDED`` for counts.
    n_levels: int
    #: Whether its system has the binary primitives, which are faster than the many-valued ones.
    is_binary = False
    noise = "independent"
    summary_type: ClassVar[type] = np.float64

    @abstractmethod
    def system(self, eta: Array, free: Array = NO_SITES) -> System:
        """A new system at η with every site off. Scans visit the sites ``free``."""

    @abstractmethod
    def empty_summary(self) -> Array:
        """The summary of the state with every site off."""

    def all_sites(self) -> Array:
        return np.arange(self.n_sites)

    def levels_at(self, sites: Array) -> Array:
        """The number of values of each of these sites."""
        return np.full(len(sites), self.n_levels)

    @property
    def value_type(self) -> type:
        return np.uint8 if UNBOUNDED < self.n_levels <= 256 else np.int64

    def on_sites(self, states: States) -> tuple[Array, Array]:
        """A (site, value) row for each site that is on, state after state, and their ``starts``.

        A binary family lists the sites alone.
        """
        values = np.asarray(states)
        if self.is_binary:
            on = np.flatnonzero(values) % values.shape[1]
        else:
            owners, sites = np.nonzero(values)
            on = np.column_stack([sites, values[owners, sites]])
        return on, np.r_[0, np.cumsum(np.count_nonzero(values, axis=1))]

    @cached_property
    def share_on(self) -> float:
        """The share of the data's free sites that are on."""
        return len(self.on_sites(self.data)[0]) / (len(self.data) * self.n_sites)

    @property
    def windows(self) -> Array | None:
        """Natural blocks of sites, a row each, if the model has any."""
        return None

    def vectors(self, states: States) -> Array:
        sites, (on, starts) = self.all_sites(), self.on_sites(states)
        places = np.searchsorted(sites, sites_in(on)).clip(max=len(sites) - 1)
        owners = np.repeat(np.arange(len(states)), np.diff(starts))
        is_listed = sites[places] == sites_in(on)
        vectors: Array = np.zeros((len(states), len(sites)), self.value_type)
        vectors[owners[is_listed], places[is_listed]] = 1 if on.ndim == 1 else on[is_listed, 1]
        return vectors

    def from_vectors(self, vectors: Array) -> States:
        if self.is_binary:
            return np.ascontiguousarray(vectors, np.uint8)
        # Clipped, so that a caller who compares the states with the vectors sees a bad value.
        top = None if self.n_levels == UNBOUNDED else self.levels_at(self.all_sites()) - 1
        return np.ascontiguousarray(np.clip(vectors, 0, top), self.value_type)

    def simple_noise(self) -> Noise:
        """Independent sites, with values like the data's: site by site if there are many rows."""
        self.require_single_flips()
        if self.n_levels == UNBOUNDED:
            return CountNoise(self)
        if not self.is_binary:
            return CategoricalNoise(self, self.levels_at(self.all_sites()))
        n, counts = self.n_obs, self.weights @ self.vectors(self.data)
        share = (counts.sum() + 0.5) / (n * self.n_sites + 1)
        ones = counts if n >= 100 else np.full(self.n_sites, n * share)
        return BernoulliNoise(self, (ones + share) / (n + 1))

    def shifted(self, states: States, shifts: Array) -> Array:
        """Summaries, from ``origins``, of each state under its (state, set, site) shifts."""
        places = np.flatnonzero(shifts)
        sites, sizes = self.all_sites()[places % shifts.shape[2]], shifts.ravel()[places]
        listed = sites, sizes.astype(np.int64), np.r_[0, np.cumsum(np.count_nonzero(shifts, 2))]
        start = (*self.on_sites(states), self.origins(states))
        out = self.new_summaries(*shifts.shape[:2])
        self.run(self.no_parameters, lambda s: kernels.summarize_shifted(s, *start, *listed, out))
        return out

    def require_single_flips(self) -> None:
        """Each can, unless a subclass constrains them."""

    def is_independent(self) -> bool:
        try:
            self.require_single_flips()
        except Unsupported:
            return False
        return not self.dependent.any()

    def origins(self, states: States) -> Array:
        """Summaries to count from when only differences in T matter."""
        return np.zeros((len(states), len(self.dependent)))

    def strata(self, state: Array, unobserved: Array) -> tuple[Array, Array]:
        """The *strata*: a few weighted sites that stand exactly for all the observed ones.

        Sites that are alike in value and in δ add the same term to the pseudo-likelihood, so one
        of them can be listed, with their number as its weight. By default each stands for itself.
        """
        sites = self.all_sites()
        sites = np.setdiff1d(sites, unobserved) if len(unobserved) else sites
        return sites, np.ones(len(sites))

    def run(self, eta: Array, task: Callable[[System], None]) -> None:
        """Give ``task`` a new system.

        If that system proves too small the task runs again, and must then draw the same random
        numbers: so it should work on a copy of its stream.
        """
        task(self.system(eta))

    @cached_property
    def no_parameters(self) -> Array:
        return np.zeros(len(self.dependent))

    def new_summaries(self, *shape: int) -> Array:
        return np.empty((*shape, len(self.empty_summary())), self.summary_type)

    def summarize(self, states: States) -> Array:
        out, on = self.new_summaries(len(states)), self.on_sites(states)
        self.run(self.no_parameters, lambda s: kernels.summarize(s, *on, self.empty_summary(), out))
        return out

    def loaded_system(self, eta: Array, state: Array, free: Array) -> System:
        system = self.system(eta, free)
        on = self.on_sites([state])
        kernels.summarize(system, *on, self.empty_summary(), self.new_summaries(1))
        return system

    def screen(self, eta: Array) -> None:
        """As much of ``require_normalizable`` as is cheap enough to do for every chain."""
        self.require_normalizable(eta)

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
        system = self.loaded_system(eta, state, self.all_sites() if sites is None else sites)
        return SystemChain(system, SWEEPS["gibbs" if sampler == "auto" else sampler], stream)

    def restarted_chains(
        self, eta: Array, states: States, sweeps: float, count: int, stream: Array
    ) -> tuple[Array, Array]:
        half_steps = max(1, round(sweeps * self.sweep_size / 2))
        out = self.new_summaries(2, len(states), count)
        start = (*self.on_sites(states), self.summarize(states))
        self.run(eta, lambda s: kernels.restarted_chains(s, *start, half_steps, stream.copy(), out))
        halfway, end = out.reshape(2, len(states) * count, -1)
        return halfway, end

    def changes(self, states: States, sites: Sequence[Array]) -> tuple[Array, Array]:
        """For a binary family: δ at each state's listed sites, and the values of those sites."""
        listed = (np.concatenate(sites), starts_of(sites))
        changes, values = self.new_summaries(len(listed[0])), np.empty(len(listed[0]))
        start = (*self.on_sites(states), self.no_parameters)
        self.run(
            self.no_parameters,
            lambda s: kernels.change_statistics(s, *start, *listed, changes, values),
        )
        return changes, values

    def value_changes(self, states: States, sites: Sequence[Array], sizes: Array) -> Design:
        """The change in T from giving each state's listed sites each value below ``sizes``."""
        if (cells := int(sizes.sum()) * len(self.dependent)) > MAX_CHOICE_CELLS:
            raise Unsupported(
                f"sites × values × statistics is {cells:,}, and the pseudo-likelihood is limited "
                f"to {MAX_CHOICE_CELLS:,}"
            )
        listed = np.concatenate(sites), starts_of(sites), np.r_[0, np.cumsum(sizes)]
        start, out = (*self.on_sites(states), self.no_parameters), self.new_summaries(sizes.sum())
        self.run(self.no_parameters, lambda s: kernels.value_changes(s, *start, *listed, out))
        return Design(out)

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        self.require_single_flips()
        strata = [self.strata(x, (unobserved or {}).get(k, NO_SITES)) for k, x in enumerate(states)]
        sites, weights = zip(*strata, strict=True)
        return self._regression(states, sites, np.concatenate(weights))

    def _regression(
        self, states: States, sites: Sequence[Array], weights: Array
    ) -> SumOverObservations:
        """The regression of each state's listed sites on the rest."""
        if self.is_binary:
            changes, values = self.changes(states, sites)
            return Logistic(Design(changes), values, weights, starts_of(sites))
        if self.n_levels == UNBOUNDED:

            def rows_below(reach: int) -> Design:
                return self.value_changes(states, sites, np.full(len(weights), reach))

            reach = 2 * int(self.on_sites(states)[0][:, 1].max(initial=0)) + 24
            return TruncatedMultinomial(
                rows_below, reach, weights, starts_of(sites), self.least_reach
            )
        sizes = self.levels_at(np.concatenate(sites))
        rows, starts = self.value_changes(states, sites, sizes), np.r_[0, np.cumsum(sizes)]
        return Multinomial(LogSumExp(rows, starts=starts, weights=weights), starts_of(sites))

    def least_reach(self, eta: Array) -> int:
        """How far a sum over a count must run, if its terms may die away and then rise again."""
        return 0

    def independent_log_partition(self, eta: Array, observation: int | None = None) -> float:
        # log Z = η·T(x) − log p(x) for any x, and here p(x) is the pseudo-likelihood.
        self.require_normalizable(eta)
        k = observation or 0
        state = self.data[k : k + 1]
        log_probability = self.pseudo_likelihood(state).covering(eta).evaluate(eta)[0]
        if observation is not None:
            seen = self.pseudo_likelihood(state, {0: self.unobserved[k]})
            log_probability -= seen.covering(eta).evaluate(eta)[0]
        return float(self.rows(self.observed[k : k + 1]).dot(eta)[0]) - log_probability

    def n_settings(self, sites: Array) -> int:
        """In how many ways these sites can be set."""
        return math.prod(self.levels_at(sites).tolist())

    def can_enumerate(self, sites: Array, most: int) -> bool:
        """Whether every setting of these sites is allowed, and they are at most so many."""
        try:
            self.require_single_flips()
        except Unsupported:
            return False
        return 0 < self.n_settings(sites) <= most

    def enumerated(self, state: Array, sites: Array) -> Array:
        """The summaries of ``state`` under every setting of these sites."""
        out = self.new_summaries(self.n_settings(sites))
        system = self.loaded_system(self.no_parameters, state, NO_SITES)
        kernels.enumerate_states(system, sites, out)
        return out

    def exact(self) -> Exact:
        self.require_single_flips()
        if self.n_levels == UNBOUNDED:
            raise Unsupported("counts have too many values to enumerate")
        most = int(MAX_ENUMERATED_SITES / math.log2(self.n_levels))
        if self.n_sites > most:
            raise Unsupported(
                f"enumeration is limited to {most} sites, and there are {self.n_sites}"
            )
        cost = float(self.n_settings(self.all_sites())) * 50 * len(self.dependent)
        return Exact(self._enumeration, cost, self.enumerated_completions)

    @cached_property
    def _enumeration(self) -> Normalizer:
        def build() -> Normalizer:
            table = pd.DataFrame(self.enumerated(self.data[0], self.all_sites()))
            merged = table.groupby([table[k].round(9) for k in table], sort=False)
            counts = merged.size().to_numpy()
            return LogSumExp(self.rows(merged.first().to_numpy()), offsets=np.log(counts))

        return Deferred(build)

    @cached_property
    def enumerated_completions(self) -> Normalizer:
        def build() -> Normalizer:
            parts = [self.enumerated(self.data[k], sites) for k, sites in self.unobserved.items()]
            rows = self.rows(np.concatenate(parts))
            return LogSumExp(rows, starts=starts_of(parts), weights=self.incomplete_weights)

        return Deferred(build)


class Deferred(Normalizer):
    """A normaliser that is built on first use, so that asking for its cost is free."""

    def __init__(self, build: Callable[[], Normalizer]) -> None:
        self._build = build

    @cached_property
    def _built(self) -> Normalizer:
        return self._build()

    def evaluate(self, eta: Array) -> tuple[float, Array]:
        return self._built.evaluate(eta)

    def covariance(self, eta: Array) -> Array:
        return self._built.covariance(eta)


class SystemChain(Chain):
    """Runs a sweep kernel on a system that keeps its sites in ``x``."""

    def __init__(self, system: System, sweeps: Callable[..., None], stream: Array) -> None:
        self.system, self.sweeps, self.stream = system, sweeps, stream

    def run(self, out: Array, thin: int) -> None:
        self.sweeps(self.system, self.stream, out, thin)

    def state(self) -> Array:
        return self.system.x.copy()


class BinaryFamily(DiscreteFamily):
    """A family on 0/1 sites."""

    n_levels = 2
    is_binary = True
    noise = "bernoulli"
