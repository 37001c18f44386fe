"""Many independent jobs on joblib, where one that fails is counted and the rest go on."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import EstimationError, listing, silenced
from unnormstat.core.family import Family, States
from unnormstat.core.limits import check_amount
from unnormstat.core.run import Run
from unnormstat.spec import FittedModel
from unnormstat.mcmc.chains import Chains

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.inference.sandwich import check_enough_replicates, replicate_weights
from unnormstat.spec import FittedModel
from unnormstat.fitting import Record

MAX_SIMULATED_ROWS = 10_000_000
_MOST_LOST = 0.2


@dataclass(frozen=True)
class Failure:
    """What a replicate returns in place of its result."""

    #: The name of the error's class, and its message.
    kind: str
    message: str


def attempt(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        with silenced(), np.errstate(all="ignore"):
            return function(*arguments)
    except Exception as error:
        return Failure(type(error).__name__, str(error))


def run_replicates(
    function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> list[Any]:
    """``function(*job)``, or a ``Failure``, for each job. The active joblib backend runs them."""
    from joblib import Parallel, delayed

    if n_jobs not in (None, -1):
        check_amount("n_jobs", n_jobs)
    return list(Parallel(n_jobs=n_jobs or -1)(delayed(attempt)(function, job) for job in jobs))


def describe_failures(outcomes: list[Any]) -> str:
    """How many failed and why, with an example of each kind; empty if none did."""
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    examples = {failure.kind: failure.message for failure in reversed(failures)}
    counts = Counter(failure.kind for failure in failures).most_common()
    causes = " ".join(f"{count} × {kind}, such as: {examples[kind]}" for kind, count in counts)
    return f"{len(failures)} of {len(outcomes)} replicates failed. {causes}" if failures else ""


def has_lost_too_many(outcomes: list[Any]) -> bool:
    """Those that fail are the most extreme, so the rest show too little spread."""
    return sum(isinstance(outcome, Failure) for outcome in outcomes) > _MOST_LOST * len(outcomes)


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
    """Draws independent data sets of the model's own size, with a row for each counted one."""

    def __init__(self, model: FittedModel, params: Array, run: Run) -> None:
        check_simulable(model._family, "Simulating data sets")
        self.model, self.eta, self.size = model, model._natural(params), model._family.n_obs
        chains = Chains(model._family, run)
        self.spacing = chains.settle(self.eta)
        self.modes = chains.modes
        self.starts = chains.states[: self.size]

    def draw(self, run: Run) -> States:
        chains = Chains(self.model._family, run, starts=self.starts)
        chains.modes = self.modes
        each = math.ceil(self.size / len(chains))
        states = chains.draw_states(self.eta, each, self.spacing, burnin=3 * self.spacing)
        return states[: self.size]

    def new_model(self, seed: int) -> Any:
        """The model on fresh data, with the same sites unobserved."""
        family = self.model._family
        ends = np.cumsum(family.copies)
        unobserved = {
            row: sites
            for k, sites in family.unobserved.items()
            for row in range(ends[k] - family.copies[k], ends[k])
        }
        return self.model._with_states(self.draw(Run(seed, n_jobs=1)), unobserved)


def refit(model: FittedModel, options: dict[str, Any], seed: int, wanted: Array) -> Any:
    """Fit a replicate. It fails unless it converges, with the ``wanted`` parameters finite."""
    result = model.fit(**{**options, "seed": seed, "n_jobs": 1, "progress": False})
    if not result.converged:
        return Failure("not converged", " ".join(result._record.cautions))
    if (is_infinite := wanted & np.isinf(result._record.params)).any():
        names = listing(np.array(model.param_names)[is_infinite])
        return Failure("infinite estimate", f"The statistic of {names} is at its extreme.")
    return result


def refitted_params(model: FittedModel, options: dict[str, Any], seed: int) -> Array:
    """The estimates of ``refit``, all of them finite, or else an error."""
    result = refit(model, options, seed, model._parameters.free)
    if isinstance(result, Failure):
        raise EstimationError(f"{result.kind.capitalize()}. {result.message}")
    return np.asarray(result._record.params)


def seeds_for(run: Run, replicates: int) -> list[list[int]]:
    """For each replicate, a seed for its data and one for its fits."""
    return run.generator().integers(2**62, size=(replicates, 2)).tolist()


# Other samples from the data's own rows or replicates.


class Resampler:
    """Takes whole clusters if the fit has them, and each copy of a counted row by itself."""

    def __init__(self, model: FittedModel, record: Record) -> None:
        if record.settings.get("cov_type") == "hac":
            raise ValueError(
                "The bootstrap draws independent rows, so it cannot stand in for 'hac'."
            )
        check_enough_replicates(model._family, "Resampling", "bootstrap(kind='parametric')")
        self.model, self._copies = model, replicate_weights(model._family)[1]
        self._groups = record.settings.get("cov_kwds", {}).get("groups")
        #: How many of each unit there are.
        self._units = self._copies if self._groups is None else np.ones(self._groups.max() + 1, int)
        self.size = int(self._units.sum())
        self.what = "rows" if self._groups is None else "clusters"
        model._resampled(self._copies)  # a model that cannot says so now

    def with_replacement(self, seed: int) -> FittedModel:
        rng = np.random.default_rng(seed)
        return self._model_of(rng.multinomial(self.size, self._units / self.size))

    def subsample(self, size: int, seed: int) -> FittedModel:
        rng = np.random.default_rng(seed)
        return self._model_of(rng.multivariate_hypergeometric(self._units, size))

    def _model_of(self, counts: Array) -> FittedModel:
        if self._groups is not None:
            counts = counts[self._groups] * self._copies
        return self.model._resampled(counts)
