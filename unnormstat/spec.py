"""A model is a ``Family``, which is its mathematics, and a ``Coding``, which is the user's form."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from typing_extensions import TypeVar

from unnormstat._jit.decorators import dumps
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, printable
from unnormstat.core.family import Family, LogPartition, Sample, States
from unnormstat.core.parameters import Parameters
from unnormstat.core.problem import Problem
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.run import Run
from unnormstat.estimators import Estimator
from unnormstat.inference.partition import log_densities, log_likelihood, log_partition

F = TypeVar("F", bound=Family, default=Family, covariant=True)
C = TypeVar("C", bound="Coding", default="Coding", covariant=True)


class Feature(NamedTuple):
    """What ``gof`` compares, for one data set. A label that a data set lacks counts there as 0."""

    values: Array
    labels: Array | list[str]
    #: What the labels are, such as "degree".
    name: str | None = None

    @classmethod
    def of_counts(cls, counts: Array, name: str) -> "Feature":
        """How often each of 0, 1, 2, ... occurs."""
        return cls(counts, np.arange(len(counts)), name)


class Coding(ABC, Generic[F]):
    """Translates between the user's form of the data and the family's states, and describes them.

    It holds labels and levels, and no observations: each method is handed the ``Spec``.
    """

    #: The name of the public class that builds such models.
    kind: str
    #: The methods that only this kind of data has.
    estimators: ClassVar[tuple[type[Estimator], ...]] = ()
    #: What the replicates are called.
    replicates: ClassVar[str] = "rows"
    #: Whether users may give a coefficient as infinite.
    takes_infinite: ClassVar[bool] = True

    @abstractmethod
    def encode(self, spec: "Spec[F]", data: Any) -> Sample:
        """Further data in the user's form."""

    @abstractmethod
    def decode(self, spec: "Spec[F]", states: States) -> Any:
        """Draws, as a collection in the user's form."""

    @abstractmethod
    def nobs(self, spec: "Spec[F]") -> int:
        """The observed free dyads, sites or rows."""

    @abstractmethod
    def describe(self, spec: "Spec[F]") -> dict[str, Any]:
        """Facts about the data, for the head of a summary."""

    @abstractmethod
    def arguments(self, spec: "Spec[F]") -> dict[str, Any]:
        """Keywords from which the public class builds this same model, the data first."""

    def endog(self, spec: "Spec[F]") -> Any:
        """The family's data, in the form that the public class takes."""
        return next(iter(self.arguments(spec).values()))

    def endog_name(self) -> str:
        return self.kind

    def notes(self, spec: "Spec[F]") -> list[str]:
        """Sentences for the foot of a summary."""
        return []

    def dialect_notes(self) -> list[str] | None:
        """If the model was read as in the first release: what would be read differently today."""
        return None

    def statistic_names(self, spec: "Spec[F]") -> list[str]:
        """One for each statistic of the family, a log base measure included."""
        return list(spec.parameters.names)

    def statistics(self, spec: "Spec[F]", data: Any) -> pd.Series:
        """T of the model's own data, or of data that need not lie in its sample space."""
        return (spec if data is None else spec.with_sample(self.encode(spec, data))).statistics

    def bind(self, spec: "Spec[F]", data: Any) -> "Spec[F]":
        """The same model on further data in the user's form."""
        return spec.with_sample(self.encode(spec, data))

    def given(self, spec: "Spec[F]", data: Any) -> tuple[Array, Array]:
        """For a conditional simulation: a state to start from, and the sites to draw."""
        sample = self.encode(spec, data)
        if len(sample.states) != 1 or not sample.unobserved:
            raise DataError("given must be one observation, with NaN where values are to be drawn.")
        return sample.states[0], sample.unobserved[0]

    def resampled(self, spec: "Spec[F]", counts: Array) -> "Spec[F]":
        """The same model on so many copies of each replicate."""
        family = spec.family
        if family.n_replicates != len(family.data) or not isinstance(family.data, np.ndarray):
            raise ValueError("This model's replicates cannot be resampled. Use kind='parametric'.")
        rows, weights = np.flatnonzero(counts), None
        if family.given_weights is not None and not family.has_sampling_weights:
            weights = counts[rows].astype(float)
        else:
            rows = np.repeat(rows, counts[rows])
            weights = None if family.given_weights is None else family.given_weights[rows]
        incomplete = np.flatnonzero(np.isin(rows, list(family.unobserved)))
        unobserved = {int(k): family.unobserved[rows[k]] for k in incomplete}
        other = spec.with_sample(Sample(family.data[rows], unobserved))
        return replace(other, family=other.family.weighted(weights, family.has_sampling_weights))

    def has_same_data(self, spec: "Spec[F]", other: "Spec") -> bool:
        """Whether the two models' likelihoods are probabilities of the same event."""
        ours, theirs = spec.family, other.family
        return (
            self.kind == other.coding.kind
            and (len(ours.data), ours.unobserved.keys())
            == (len(theirs.data), theirs.unobserved.keys())
            and all(map(np.array_equal, ours.data, theirs.data))
            and all(map(np.array_equal, ours.unobserved.values(), theirs.unobserved.values()))
            and np.array_equal(ours.weights, theirs.weights)
            and ours.sample_space() == theirs.sample_space()
        )

    def check(self, spec: "Spec[F]") -> None:
        """Before any fit, raise for what the user's terms can word better than a solver."""

    def features(self, spec: "Spec[F]", states: States) -> dict[str, Feature]:
        """What ``gof`` compares besides T, by title. ``states`` is one complete data set."""
        return {}

    def monitor(self, spec: "Spec[F]", formula: Any) -> "Spec":
        """A model on the same sites whose statistics are these terms. Only its T is used."""
        raise ValueError(
            f"Further statistics are a formula of network terms, so {self.kind} has none. Compute "
            "them from the draws of simulate()."
        )

    def gof_monitor(self, spec: "Spec[F]", formula: Any) -> "Spec | None":
        """``monitor``, or None if the terms add nothing to the features."""
        return self.monitor(spec, formula)

    def predict(self, spec: "Spec[F]", params: Array, data: Any, seed: Seed) -> Any:
        """Conditional probabilities at ``params``, for the model's own data if ``data`` is None."""
        raise NotImplementedError(
            f"{self.kind} has no predict(). To draw some values given the others, use "
            "simulate(n, given=row), with NaN in the row where values are to be drawn."
        )

    def log_densities(
        self, spec: "Spec[F]", other: "Spec[F]", params: Array, llf: Callable[[], float], seed: int
    ) -> pd.Series:
        """The log-likelihood of each observation of ``other``, which is from ``bind``."""
        with Run(seed, progress=None) as run:
            values = log_densities(spec.problem(run), other.problem(run), params, llf())
        is_by_replicate = len(values) == other.family.n_replicates
        return pd.Series(values, other.rows.kept if is_by_replicate else None)

    def draw_bytes(self, spec: "Spec[F]") -> int:
        """Roughly the memory that it takes to simulate one observation in the user's form."""
        return 3 * spec.family.data[0].nbytes


@dataclass(frozen=True, eq=False)
class Spec(Generic[F, C]):
    """All that there is to a model. Estimators see its family, and users its coding."""

    family: F
    parameters: Parameters
    coding: C
    #: The labels of the user's rows, if the replicates have any.
    given_rows: RowLabels | None = None
    #: What a reader or the constructor said of the data. Every fit repeats it.
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __getstate__(self) -> bytes:
        # Terms and users' statistics are closures, which plain pickle cannot store.
        return dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    @property
    def nobs(self) -> int:
        return self.coding.nobs(self)

    @property
    def rows(self) -> RowLabels:
        """The replicates as the user knows them."""
        return self.given_rows or RowLabels.numbered(self.family.n_replicates)

    @property
    def statistic_names(self) -> list[str]:
        return self.coding.statistic_names(self)

    @property
    def statistics(self) -> pd.Series:
        """The observed T, with any part that has no parameter, such as a log base measure."""
        return pd.Series(self.family.observed_total(), self.statistic_names)

    @property
    def tapered_statistics(self) -> dict[str, float]:
        """The strength of the taper on each. Likelihoods compare only where these are equal."""
        if (taper := self.family.taper) is None:
            return {}
        return {k: x for k, x in zip(self.statistic_names, taper.strengths, strict=True) if x}

    def describe(self) -> str:
        facts = "; ".join(
            f"{label}: {value}" for label, value in self.coding.describe(self).items()
        )
        return printable(
            f"<{self.coding.kind} with {len(self.parameters.names)} parameters. {facts}>"
        )

    def natural(self, params: Any) -> Array:
        """η, from a value for each parameter in any form that users give."""
        return self.parameters.natural_from_full(self.aligned(params))

    def aligned(self, params: Any) -> Array:
        values = self.parameters.aligned(params, "params")
        if np.isinf(values).any() and not self.coding.takes_infinite:
            raise ValueError(f"params must be finite for an {self.coding.kind}.")
        return values

    def with_sample(self, sample: Sample) -> Self:
        """The same model on other data, whose rows have no labels."""
        family: Any = self.family.with_data(sample.states, sample.unobserved)
        # Replicates that are parts of the one observation are the same parts as before.
        has_parts = self.family.n_replicates != len(self.family.data)
        return replace(self, family=family, given_rows=self.given_rows if has_parts else None)

    def problem(self, run: Run) -> Problem:
        return Problem(self.family.merged()[0], self.parameters, run, as_model=self.as_model)

    def log_partition(self, params: Any, tol: float, seed: Seed) -> LogPartition:
        with Run(seed, progress=None) as run:
            return log_partition(self.problem(run), self.aligned(params), tol)

    def log_likelihood(self, params: Any, seed: Seed) -> LogPartition:
        with Run(seed, progress=None) as run:
            return log_likelihood(self.problem(run), self.aligned(params))

    def as_model(self) -> "PublicModel":
        model: PublicModel = object.__new__(public_class(self.coding.kind))
        model.spec = self
        return model


class PublicModel(Protocol):
    """What results know of the model that users see, which lies in a layer above them."""

    spec: Spec

    @property
    def simulate(self) -> Callable[..., Any]: ...


def public_class(kind: str) -> Any:
    """The model of this name, or None. Looked up when needed, as models lie above this layer."""
    found = getattr(import_module("unnormstat"), kind, None)
    return found if isinstance(found, type) and hasattr(found, "fit") else None
