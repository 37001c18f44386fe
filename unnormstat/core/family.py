"""What an estimator may know about a model."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.design import Design
from unnormstat.core.errors import DegeneracyError
from unnormstat.core.objectives import (
    ChangeStatistics,
    Likelihood,
    Logistic,
    Normalizer,
    Objective,
    SumOverObservations,
)
from unnormstat.core.parameters import Parameters
from unnormstat.core.run import Run

#: Independent observations, each in the form that its family chooses.
States: TypeAlias = Sequence[Array] | Array
#: The ``Exact.cost`` of about a second, for what is evaluated many times or was not asked for; and
#: the most that is spent on one value that was.
CHEAP, AFFORDABLE = 1e9, 2e10


@dataclass(frozen=True)
class Sample:
    """Independent observations: the data, or a data set that was simulated in their place."""

    states: States
    #: For each incomplete observation, by position, its unobserved sites.
    unobserved: dict[int, Array] = field(default_factory=dict)
    #: Each observation's multiplier in an objective, if they differ.
    weights: Array | None = None


@dataclass(frozen=True)
class LogPartition:
    """log Z, as a model's ``log_partition`` returns it.

    Attributes
    ----------
    value : float
        The logarithm of the normalising constant.
    mcse : float
        Its Monte Carlo standard error, which is 0 when it is exact.
    """

    value: float
    mcse: float = 0.0


@dataclass(frozen=True)
class Taper:
    """A penalty Σ τ (T − centre)² on the log weight of a state (Fellows and Handcock 2017)."""

    #: τ, with zero for a statistic that is left free.
    strengths: Array
    centre: Array
    #: If given, the penalty is on these combinations of the statistics, a row for each.
    axes: Array | None = None

    @classmethod
    def around(cls, centre: Array, r: float, which: Array) -> "Taper":
        """On the marked statistics, with τ = 1 / (r² max(1, |centre|))."""
        return cls(which / r**2, np.ones(len(centre))).moved_to(centre)

    def moved_to(self, centre: Array) -> "Taper":
        """The taper with the same r and another centre."""
        sizes = np.maximum(1.0, np.abs([self.centre, centre]))
        return Taper(self.strengths * sizes[0] / sizes[1], centre)

    def penalty(self, summaries: Array) -> Array:
        values = summaries if self.axes is None else summaries @ self.axes.T
        return (values - self.centre) ** 2 @ self.strengths


class Chain(ABC):
    """A Markov chain at fixed parameters. Only one thread uses it at a time."""

    @abstractmethod
    def run(self, out: Array, thin: int) -> None:
        """For each row of ``out``, make ``thin`` sweeps and write the summary there."""

    @abstractmethod
    def state(self) -> Array:
        """A copy of the current observation."""

    def run_scored(self, out: Array, thin: int, scores: Array) -> None:
        """``run``, and beside each summary a matrix; see ``Family.score_cost``."""
        raise Unsupported("this model's chains give no scores")

    def recentre(self, centre: Array) -> None:
        """Move the centre of the family's taper, for this chain alone."""
        raise Unsupported("this model cannot be tapered")


@dataclass(frozen=True)
class Exact:
    """A way to compute without sampling, at roughly ``cost`` operations an evaluation."""

    log_partition: Normalizer
    cost: float
    #: The weighted sum, over the incomplete observations, of log Σ exp(η·T) over their completions.
    completions: Normalizer | None = None


class Noise(ABC):
    """A distribution that is easy to sample, for noise-contrastive estimation."""

    @abstractmethod
    def sample(self, n: int, rng: np.random.Generator) -> States:
        """Independent draws, all within the family's support."""

    @abstractmethod
    def log_density(self, states: States) -> Array:
        """The log density of each state, up to a constant."""


class Unsupported(ValueError):
    """The model cannot do what a method needs. The message says why."""


class Unmixed(DegeneracyError):
    """The chains do not reach all of the distribution, so their draws are no sample from it."""


@dataclass(frozen=True)
class Modes:
    """What lies beyond the *mode* of a chain, the region that it does not leave."""

    count: int = 1
    #: What another mode holds, if one has at least about as much probability.
    rival: str | None = None
    #: Moves between the modes, for ``Family.jumping_chain``, if the family has any.
    jumps: Any = None
    #: A state in each mode that may be the heaviest.
    starts: list[Array] = field(default_factory=list)
    #: Whether the jumps also serve a chain that moves only some of the sites.
    suit_any_sites: bool = False


class Family(ABC):
    """An exponential family log p(x) = η·T(x) − log Z(η), with its observed data.

    Kernels describe a state by a *summary*: T itself, or anything from which ``rows`` finds T.
    """

    #: The observations. Unobserved sites hold some plausible value.
    data: States
    #: For each incomplete observation, by position, its unobserved sites.
    unobserved: dict[int, Array]
    #: Marks the statistics that make sites depend on each other.
    dependent: Array
    #: The number of elementary updates in a sweep.
    sweep_size: int
    #: What each observation counts for, if they differ. Only the families of tables take weights.
    given_weights: Array | None = None
    #: Whether those are sampling weights, rather than counts of equal observations.
    has_sampling_weights: bool = False
    #: Whether the statistics to match were stated, so that ``data`` is only a place to start.
    has_targets: bool = False
    #: If the model is tapered, what comes off η·T. It stays as it is when the data change.
    taper: Taper | None = None
    #: Whether there is a ``with_taper``.
    can_taper: ClassVar[bool] = False

    samplers: ClassVar[tuple[str, ...]] = ("gibbs", "metropolis")
    #: The default perturbation of energy discrepancy, and the name of ``simple_noise``.
    perturbation: ClassVar[str] = "bernoulli"
    noise: str = "bernoulli"
    #: Whether ``other_modes`` also finds jumps between them.
    can_jump: ClassVar[bool] = False
    #: Whether a fit and its checks may describe the data's own mode, beside one out of reach.
    may_keep_to_mode: ClassVar[bool] = True
    #: Whether a chain keeps its summary up to date, so that recording it costs next to nothing.
    has_free_summaries: ClassVar[bool] = False
    #: What to try when the model is degenerate.
    remedy: str = "Remove or replace those terms."

    @abstractmethod
    def summarize(self, states: States) -> Array:
        """One summary for each state."""

    @abstractmethod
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
        """A chain started at ``state`` that moves ``sites``, or all of them.

        With ``stop_on_runaway`` it may raise ``RunawayError`` once it is nothing like the data.
        """

    def score_cost(self) -> float:
        """The cost, in sweeps, of the matrix that ``Chain.run_scored`` gives for a draw, if any.

        Its first row is the pseudo-likelihood score U, and the rest has the same mean as UT'.
        """
        return np.inf

    def other_modes(
        self, eta: Array, states: list[Array], seen: Array, sites: Array | None, run: Run
    ) -> Modes:
        """Search beyond the mode of chains that are at ``states`` and move ``sites``.

        ``seen`` has their latest summaries, as a (chain, draw, column) array.
        """
        return Modes()

    def merged_modes(
        self, eta: Array, known: Modes, found: Modes, sites: Array | None, run: Run
    ) -> Modes:
        """What chains that jump between ``known`` modes should use; ``known`` if it will do."""
        return found if found.count > known.count else known

    def jumping_chain(
        self, eta: Array, state: Array, stream: Array, sites: Array | None, jumps: Any, bias: Array
    ) -> Chain:
        """A chain that also takes the ``jumps`` of some ``Modes``, under ``Chains.bias``."""
        raise Unsupported("this model's chains cannot jump between modes")

    @abstractmethod
    def with_data(self, data: States, unobserved: dict[int, Array]) -> "Family":
        """The same family with other observations, and no weights."""

    def with_taper(self, taper: Taper | None) -> "Family":
        """The same family and data, under another taper or none."""
        raise Unsupported("this model cannot be tapered")

    @cached_property
    def sample(self) -> Sample:
        """The data."""
        weights = None if self.given_weights is None else self.weights
        return Sample(self.data, self.unobserved, weights)

    def weighted(self, weights: Array | None, are_sampling: bool = False) -> Self:
        """The same family and data, with a positive weight for each observation."""
        # A fresh family has cached nothing that depends on the weights.
        family = cast(Self, self.with_data(self.data, self.unobserved))
        family.given_weights = weights
        family.has_sampling_weights = are_sampling and weights is not None
        return family

    def merged(self, groups: Array | None = None) -> tuple[Self, Array | None]:
        """The data for a fit, and their groups. Equal rows of a group may become one, counted."""
        return self, groups

    @cached_property
    def weights(self) -> Array:
        """Each observation's multiplier in an objective. They add up to ``n_obs``."""
        if self.given_weights is None:
            return np.ones(len(self.data))
        if self.has_sampling_weights:
            relative = self.given_weights / self.given_weights.max()
            return relative / relative.mean()
        return self.given_weights

    @property
    def incomplete_weights(self) -> Array:
        """The ``weights`` of the observations in ``unobserved``."""
        return self.weights[list(self.unobserved)]

    @cached_property
    def freq_weights(self) -> Array:
        """How many independent observations each entry of ``data`` stands for."""
        if self.has_sampling_weights:
            return np.ones(len(self.data), np.int64)
        return self.weights.astype(np.int64)

    @cached_property
    def n_obs(self) -> int:
        """The number of independent observations."""
        return int(self.freq_weights.sum())

    @property
    def n_replicates(self) -> int:
        """How many scores there are for a sandwich; see ``replicate_scores``."""
        return len(self.data)

    @property
    def replicate_weights(self) -> tuple[Array, Array]:
        """Each replicate's weight, and how many copies it stands for."""
        if self.n_replicates == len(self.data):
            return self.weights, self.freq_weights
        return np.ones(self.n_replicates), np.ones(self.n_replicates, int)

    def replicate_scores(self, eta: Array, run: Run) -> Array | None:
        """For one observation made of independent parts, such as a list of networks.

        A row for each of its ``n_replicates`` parts: T, or its mean given what was observed, less
        the mean of that part's T at η. None means that the observations are the replicates.
        """
        return None

    def replicate_variances(self, eta: Array, directions: Array, run: Run) -> Array:
        """Roughly each such part's variance of T, a row each, along each column of directions."""
        raise Unsupported("this model's observations have no parts")

    def sample_space(self) -> Hashable:
        """Equal for two families on the same data unless one of them is constrained otherwise."""
        return None

    def observed_total(self) -> Array:
        """T summed over the data, leaving out whatever involves an unobserved site."""
        return self.rows(self.observed).total(self.weights)

    def rows(self, summaries: Array) -> Design:
        return Design(summaries)

    def states_from(self, summaries: Array) -> States | None:
        """The states themselves, if their summaries reveal them."""
        return None

    def vectors(self, states: States) -> Array:
        """States as a user's own noise or perturbation sees them: a row of values for each."""
        return np.asarray(states)

    def from_vectors(self, vectors: Array) -> States:
        return np.ascontiguousarray(vectors, float)

    def pseudo_likelihood(
        self, states: States, unobserved: dict[int, Array] | None = None
    ) -> SumOverObservations:
        """The product of each observed site's probability given the rest."""
        raise Unsupported("this model has no pseudo-likelihood")

    def observed_pseudo_likelihood(self) -> SumOverObservations:
        """That of the data, with their weights."""
        objective = self.pseudo_likelihood(self.data, self.unobserved)
        return objective if self.given_weights is None else objective.weighted(self.weights)

    def pseudo_likelihood_of(self, sample: Sample) -> SumOverObservations:
        if sample is self.sample:
            return self.observed_pseudo_likelihood()
        objective = self.pseudo_likelihood(sample.states, sample.unobserved)
        return objective if sample.weights is None else objective.weighted(sample.weights)

    def change_statistics(self, sample: Sample) -> ChangeStatistics:
        """For binary data: by how much each site, in turning on, changes T."""
        if not isinstance(regression := self.pseudo_likelihood_of(sample), Logistic):
            raise Unsupported("change statistics are for binary data")
        return ChangeStatistics.of(regression)

    def require_single_flips(self) -> None:
        """Raise ``Unsupported`` unless the data are sites, each of which can change on its own."""
        raise Unsupported("this model has no pseudo-likelihood")

    def initial_objective(self) -> Objective:
        """An objective, free of Z, whose maximum is a fair first guess."""
        return self.observed_pseudo_likelihood()

    def likelihood_across_modes(self, eta: Array, run: Run) -> Objective | None:
        """A rough likelihood that weighs the modes at η, if there are several and it knows how."""
        return None

    def restarted_chains(
        self, eta: Array, states: States, sweeps: float, count: int, stream: Array
    ) -> tuple[Array, Array]:
        """Run ``count`` short reversible chains from each state.

        Returns their summaries halfway and at the end, ordered by state.
        """
        raise Unsupported("this model has no reversible sampler")

    def simple_noise(self) -> Noise:
        """A plain distribution that roughly matches the data."""
        raise Unsupported("this model has no simple noise distribution")

    def exact(self) -> Exact:
        raise Unsupported("this model has no exact likelihood")

    @property
    def bridged(self) -> Array:
        """Marks the statistics whose part in log Z has to be found by sampling."""
        return self.dependent

    def independent_log_partition(self, eta: Array, observation: int | None = None) -> float:
        """log Z where every ``bridged`` statistic's η is zero.

        For an incomplete ``observation``, the sum runs over its completions only.
        """
        raise Unsupported("this model has no reference with a known normalising constant")

    def countable(
        self, parameters: Parameters, tol: float, seed: int
    ) -> tuple["Family", Parameters]:
        """The same distribution, in a form that has an ``independent_log_partition``.

        If that has to be simulated, it aims for the error ``tol`` and reports ``reference_mcse``.
        """
        return self, parameters

    @property
    def reference_mcse(self) -> float:
        return 0.0

    def log_partition(self, eta: Array, tol: float, run: Run) -> LogPartition | None:
        """log Z, if the family has a way of its own. By default it is found by bridge sampling."""
        return None

    def log_completions(self, eta: Array, tol: float, run: Run) -> LogPartition | None:
        """Likewise the sum, over incomplete observations, of log Σ exp(η·T) over completions."""
        return None

    def extremes(self) -> Array:
        """-1 or +1 for each statistic known to be as low or as high as it can be, else 0.

        A dependent statistic must be so whatever is unobserved; another, among the observed sites.
        """
        return np.zeros(len(self.dependent))

    @property
    def intercepts(self) -> Array:
        """Marks any statistics that act as intercepts, though the model does not name them so."""
        return np.zeros(len(self.dependent), bool)

    def require_normalizable(self, eta: Array) -> None:  # noqa: B027
        """Raise ``RunawayError`` if Z is infinite, as it can be unless values are bounded."""

    def check_estimable(self, penalized: bool) -> None:  # noqa: B027
        """Raise ``NoEstimateError`` for causes that the model can name better than a solver."""

    @cached_property
    def observed(self) -> Array:
        """The summaries of the data."""
        return self.summarize(self.data)

    @cached_property
    def complete_total(self) -> Array:
        """T summed over the fully observed observations."""
        weights = self.weights.copy()
        weights[list(self.unobserved)] = 0.0
        return self.rows(self.observed).total(weights)

    def exact_likelihood(self) -> Likelihood:
        exact = self.exact()
        parts = [(float(self.n_obs), exact.log_partition)]
        if self.unobserved:
            assert exact.completions is not None
            parts.append((-1.0, exact.completions))
        return Likelihood(self.complete_total, parts)

    def is_independent(self) -> bool:
        """Whether sites are independent, so that the pseudo-likelihood is the likelihood."""
        return False

    def is_cheap_exactly(self, budget: float) -> bool:
        try:
            return self.exact().cost <= budget
        except Unsupported:
            return False
