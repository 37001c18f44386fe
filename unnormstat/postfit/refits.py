"""Many fits of one model to other data: simulated, resampled or shuffled.

A *scheme* makes a replicate's data, and a *statistic* fits them. joblib runs the replicates, and
one that fails is counted while the rest go on.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, listing, silenced
from unnormstat.core.family import Family, Sample, States
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.fitting import Plan, Record, fit
from unnormstat.inference.sandwich import check_enough_replicates, replicate_weights
from unnormstat.mcmc.chains import Chains
from unnormstat.spec import Spec

D = TypeVar("D")
T = TypeVar("T")

MAX_SIMULATED_ROWS = 10_000_000
_MAX_LOST = 0.2
# Monte Carlo error at this level widens a bootstrap's spread by half a per cent.
REFIT_MC_TOL = 0.1


@dataclass(frozen=True)
class Failure:
    """What a replicate returns in place of its result."""

    #: The name of the error's class, or another short cause; and the message.
    kind: str
    message: str


class Unusable(EstimationError):
    """A replicate's fit ended, but not with an estimate that can be counted."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.failure = Failure(kind, message)


def attempt(function: Callable[..., T], *arguments: Any) -> T | Failure:
    try:
        with silenced(), np.errstate(all="ignore"):
            return function(*arguments)
    except Unusable as error:
        return error.failure
    except Exception as error:
        return Failure(type(error).__name__, str(error))


def seeds_for(run: Run, replicates: int) -> list[list[int]]:
    """For each replicate, a seed for its data and one for its fits."""
    return run.generator().integers(2**62, size=(replicates, 2)).tolist()


def refit_many(
    scheme: Callable[[int, int], D],
    statistic: Callable[[D, int], T],
    seeds: list[list[int]],
    n_jobs: int | None,
    *,
    draws_here: bool = False,
) -> list[T | Failure]:
    """``statistic(scheme(k, seed), other_seed)`` for each replicate k, on joblib's active backend.

    With ``draws_here`` the scheme runs in this process and in turn, as one with a state must.
    """
    from joblib import Parallel, delayed, parallel

    if n_jobs not in (None, -1):
        check_amount("n_jobs", n_jobs)

    def job(k: int, data_seed: int, fit_seed: int) -> Any:
        if draws_here:
            return delayed(attempt)(_measure, statistic, attempt(scheme, k, data_seed), fit_seed)
        return delayed(attempt)(
            _draw_and_measure, partial(scheme, k, data_seed), statistic, fit_seed
        )

    is_lazy = getattr(parallel.get_active_backend()[0], "supports_return_generator", False)
    pool = Parallel(n_jobs=n_jobs or -1, return_as="generator" if is_lazy else "list")
    outcomes: list[T | Failure] = []
    with Run(0, progress=None) as run:
        for outcome in pool(job(k, *pair) for k, pair in enumerate(seeds)):
            outcomes.append(outcome)
            run.report("replicates", len(outcomes) / len(seeds))
    return outcomes


def _measure(statistic: Callable[[D, int], T], data: D | Failure, seed: int) -> T | Failure:
    return data if isinstance(data, Failure) else statistic(data, seed)


def _draw_and_measure(draw: Callable[[], D], statistic: Callable[[D, int], T], seed: int) -> T:
    return statistic(draw(), seed)


def refit(plan: Plan, wanted: Array, spec: Spec, seed: int) -> Record:
    """Fit a replicate. It fails unless it converges, with the ``wanted`` parameters finite."""
    record = fit(spec, replace(plan, seed=seed, n_jobs=1, progress=False))
    if not record.converged:
        raise Unusable("not converged", " ".join(record.warnings))
    if (is_infinite := wanted & np.isinf(record.params)).any():
        names = listing(np.array(spec.parameters.names)[is_infinite])
        raise Unusable("infinite estimate", f"The statistic of {names} is at its extreme.")
    return record


def refitted_params(plan: Plan, wanted: Array, spec: Spec, seed: int) -> Array:
    return refit(plan, wanted, spec, seed).params


def describe_failures(outcomes: list[Any]) -> str:
    """How many failed and why, with an example of each kind; empty if none did."""
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    examples = {failure.kind: failure.message for failure in reversed(failures)}
    counts = Counter(failure.kind for failure in failures).most_common()
    causes = " ".join(f"{count} × {kind}, such as: {examples[kind]}" for kind, count in counts)
    return f"{len(failures)} of {len(outcomes)} replicates failed. {causes}" if failures else ""


def has_lost_too_many(outcomes: list[Any]) -> bool:
    """Those that fail are the most extreme, so the rest show too little spread."""
    return sum(isinstance(outcome, Failure) for outcome in outcomes) > _MAX_LOST * len(outcomes)


def check_simulable(family: Family, what: str) -> None:
    """Refuse data that no simulated data set can stand beside."""
    if family.has_sampling_weights:
        raise ValueError(
            f"{what} needs data that are a simple sample from the model, and rows with sampling "
            "weights are not. For errors, use the fit's own or bootstrap(kind='rows')."
        )
    if family.given_weights is not None and family.n_obs > MAX_SIMULATED_ROWS:
        raise ValueError(
            f"{what} simulates every row that the weights count. There are {family.n_obs:,}, and "
            f"the limit is {MAX_SIMULATED_ROWS:,}."
        )


class DataSets:
    """The scheme of independent data sets from the model, with a row for each counted one."""

    def __init__(self, spec: Spec, params: Array, run: Run) -> None:
        check_simulable(spec.family, "Simulating data sets")
        self.spec, self.eta, self.size = spec, spec.natural(params), spec.family.n_obs
        chains = Chains(spec.family, run)
        self.spacing = chains.warm_up(self.eta)
        self.modes = chains.modes
        self.starts = chains.states[: self.size]

    def draw(self, run: Run) -> States:
        chains = Chains(self.spec.family, run, starts=self.starts)
        chains.modes = self.modes
        each = math.ceil(self.size / len(chains))
        states = chains.draw_states(self.eta, each, self.spacing, burnin=3 * self.spacing)
        return states[: self.size]

    def __call__(self, _: int, seed: int) -> Spec:
        """The model on fresh data, with the same sites unobserved."""
        family = self.spec.family
        ends = np.cumsum(family.freq_weights)
        unobserved = {
            row: sites
            for k, sites in family.unobserved.items()
            for row in range(ends[k] - family.freq_weights[k], ends[k])
        }
        return self.spec.with_sample(Sample(self.draw(Run(seed, n_jobs=1)), unobserved))


class Resampler:
    """The scheme of the data's own replicates: whole clusters if the fit has them, and each copy
    of a counted row by itself.
    """

    def __init__(self, spec: Spec, record: Record) -> None:
        if record.settings.get("cov_type") == "hac":
            raise ValueError(
                "The bootstrap draws independent rows, so it cannot stand in for 'hac'."
            )
        check_enough_replicates(spec.family, "Resampling", "bootstrap(kind='parametric')")
        self.spec, self._counts = spec, replicate_weights(spec.family)[1]
        self._groups = record.settings.get("cov_kwds", {}).get("groups")
        #: How many of each unit there are.
        self._units = self._counts if self._groups is None else np.ones(self._groups.max() + 1, int)
        self.size = int(self._units.sum())
        self.what = spec.coding.replicates if self._groups is None else "clusters"

    def check(self) -> None:
        """A model that cannot be resampled says so now, and not once for each replicate."""
        self.spec.coding.resampled(self.spec, self._counts)

    def __call__(self, _: int, seed: int) -> Spec:
        return self.spec.coding.resampled(self.spec, self.counts(0, seed))

    def counts(self, _: int, seed: int) -> Array:
        """How often each replicate is drawn, of as many as there are, with replacement."""
        rng = np.random.default_rng(seed)
        return self._by_replicate(rng.multinomial(self.size, self._units / self.size))

    def subsample(self, size: int, seed: int) -> Spec:
        rng = np.random.default_rng(seed)
        counts = self._by_replicate(rng.multivariate_hypergeometric(self._units, size))
        return self.spec.coding.resampled(self.spec, counts)

    def _by_replicate(self, counts: Array) -> Array:
        return counts if self._groups is None else counts[self._groups] * self._counts
