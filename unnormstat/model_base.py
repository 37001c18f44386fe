"""What each model supplies, and the defaults that it may keep. ``Distribution`` builds on these."""

import copy
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ClassVar, Self, TypeVar, cast

import networkx as nx
import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import printable
from unnormstat.core.errors import heard
from unnormstat.core.family import Family, States
from unnormstat._jit.decorators import dumps
from unnormstat.core.parameters import Parameters
from unnormstat.core.problem import Problem
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.run import Run
from unnormstat.inference.partition import log_densities
from unnormstat.inference.partition import (
    LogPartition,
    log_completions,
)
from unnormstat.spec import Feature, FittedModel
from unnormstat.results import Results

Builder = TypeVar("Builder", bound=Callable[..., Any])


def keeps_remarks(build: Builder) -> Builder:
    """For a constructor: its warnings, and what a reader said of the data, stay with the model."""

    @wraps(build)
    def remarked(owner: Any, *arguments: Any, **options: Any) -> Any:
        tables = [x.attrs for x in (*arguments, *options.values()) if isinstance(x, pd.DataFrame)]
        given = [
            *tables,
            *([graph.graph] if isinstance(graph := options.get("graph"), nx.Graph) else []),
        ]
        with heard() as warnings:
            built = build(owner, *arguments, **options)
        model = owner if built is None else built
        model._warnings = (*_remarks(given, "reading_warnings"), *warnings)
        model._data_notes = _remarks(given, "reading_notes")
        return built

    return cast(Builder, remarked)


def _remarks(stores: list[dict[Any, Any]], key: str) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(remark for store in stores for remark in store.get(key, "").splitlines())
    )


class ModelBase(ABC):
    """A family and its parameters, with the data in the user's form.

    A model checks the user's data, builds its family, and translates between the user's form
    of an observation and the family's.
    """

    #: A model whose results have methods of their own names a subclass here.
    _results_type: ClassVar[type[Results]] = Results
    #: A model of a table keeps the labels of its rows here.
    _given_rows: RowLabels | None = None
    #: Sentences about the data, for every fit; see ``keeps_remarks``.
    _warnings: tuple[str, ...] = ()
    _data_notes: tuple[str, ...] = ()

    def __init__(self, family: Family, parameters: Parameters) -> None:
        self._family, self._parameters = family, parameters

    def __getstate__(self) -> bytes:
        # Terms and users' statistics are closures, which plain pickle cannot store.
        return dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    def __copy__(self) -> Self:
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    @property
    @abstractmethod
    def _nobs(self) -> int:
        """The observed free dyads, sites or rows."""

    @abstractmethod
    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        """Further data in the user's form, as states and their unobserved sites."""

    @abstractmethod
    def _decode(self, states: States) -> Any:
        """States as a collection in the user's form."""

    @abstractmethod
    def _describe(self) -> dict[str, Any]:
        """Facts about the data, for the head of a summary."""

    @abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """Keyword arguments from which the constructor builds this same model, for saving."""

    @classmethod
    def _as_first_read(cls, **arguments: Any) -> Any:
        """The model that these saved arguments meant in the first release."""
        return cls(**arguments)

    @property
    def _has_first_reading(self) -> bool:
        """Whether ``_arguments`` must go to ``_as_first_read`` to give this model again."""
        return False

    def _reading_notes(self) -> list[str]:
        """What the constructor would read differently today, if anything."""
        return []

    def _features(self, states: States) -> dict[str, Feature]:
        """What ``gof`` compares besides T, by title. ``states`` is one complete data set."""
        return {}

    def _predict(self, params: Array, data: Any, seed: Seed) -> Any:
        """Conditional probabilities at ``params``, for the model's own data if ``data`` is None."""
        raise NotImplementedError(f"{type(self).__name__} has no predictions; use simulate().")

    def _monitor(self, formula: Any) -> FittedModel:
        """A model on the same sites whose statistics are these terms. Only its T is used."""
        raise ValueError(
            f"Further statistics are a formula of network terms, so {type(self).__name__} has "
            "none. Compute them from the draws of simulate()."
        )

    def _notes(self) -> list[str]:
        """Sentences for the foot of a summary."""
        return []

    @property
    def _draw_bytes(self) -> int:
        """Roughly the memory that it takes to simulate one observation in the user's form."""
        return 3 * self._family.data[0].nbytes

    @property
    def _statistic_names(self) -> list[str]:
        return self.param_names

    def _with_states(self, states: States, unobserved: dict[int, Array]) -> Self:
        """The same model on other data."""
        model = copy.copy(self)
        model._family, model._given_rows = self._family.with_data(states, unobserved), None
        return model

    def _allowed(self, data: Any) -> tuple[States, dict[int, Array]]:
        """``_encode``, for data that have to lie in the model's sample space."""
        return self._encode(data)

    def _with_data(self, data: Any) -> Self:
        """The same model on other data in the user's form."""
        model = self._with_states(*self._allowed(data))
        is_table = self._given_rows is not None and isinstance(data, pd.DataFrame | pd.Series)
        if is_table and len(data) == len(model._family.data):
            model._given_rows = RowLabels(data.index, np.ones(len(data), bool))
        return model

    @property
    def _observation_labels(self) -> pd.Index:
        """A label for each of the values that ``_log_densities`` gives."""
        n = len(self._family.data)
        return self._rows.kept if n == self._family.n_replicates else pd.RangeIndex(n)

    def _log_densities(
        self, other: Any, params: Array, llf: Callable[[], float], seed: int
    ) -> Array:
        """The log-likelihood of each observation of ``other``, which is this model on some data."""
        with Run(seed, progress=None) as run:
            fitted = Problem(self._family, self._parameters, run)
            asked = replace(fitted, family=other._family)
            return log_densities(fitted, asked, params, llf(), self._log_completions)

    def _log_completions(self, problem: Problem, eta: Array) -> LogPartition:
        return log_completions(problem, eta)

    @property
    def _rows(self) -> RowLabels:
        """The replicates as the user knows them."""
        return self._given_rows or RowLabels.numbered(self._family.n_replicates)

    def _resampled(self, counts: Array) -> Self:
        """The same model on ``counts`` copies of each replicate."""
        family = self._family
        if family.n_replicates != len(family.data):
            raise ValueError("This model's replicates cannot be resampled. Use kind='parametric'.")
        rows, weights = np.flatnonzero(counts), None
        if family.given_weights is not None and not family.has_sampling_weights:
            weights = counts[rows].astype(float)
        else:
            rows = np.repeat(rows, counts[rows])
            weights = None if family.given_weights is None else family.given_weights[rows]
        incomplete = np.flatnonzero(np.isin(rows, list(family.unobserved)))
        unobserved = {int(k): family.unobserved[rows[k]] for k in incomplete}
        model = self._with_states(np.asarray(family.data)[rows], unobserved)
        model._family = model._family.weighted(weights, family.has_sampling_weights)
        return model

    def _has_same_data(self, other: "ModelBase") -> bool:
        """Whether the two models' likelihoods are probabilities of the same event."""
        ours, theirs = self._family, other._family
        return (
            type(self) is type(other)
            and (len(ours.data), ours.unobserved.keys())
            == (len(theirs.data), theirs.unobserved.keys())
            and all(map(np.array_equal, ours.data, theirs.data))
            and all(map(np.array_equal, ours.unobserved.values(), theirs.unobserved.values()))
            and np.array_equal(ours.weights, theirs.weights)
            and ours.sample_space() == theirs.sample_space()
        )

    @property
    def param_names(self) -> list[str]:
        """The names of the parameters, in order."""
        return list(self._parameters.names)

    @property
    def exog_names(self) -> list[str]:
        """``param_names``, under the name that statsmodels' tables look for."""
        return self.param_names

    @property
    def endog_names(self) -> str:
        """The model's kind, which statsmodels' tables use as a column heading."""
        return type(self).__name__

    @property
    def _kind(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        facts = "; ".join(f"{label}: {value}" for label, value in self._describe().items())
        count = len(self.param_names)
        return printable(f"<{self._kind} with {count} parameters. {facts}>")

    def _natural(self, params: Any) -> Array:
        return self._parameters.natural_from_full(self._parameters.aligned(params, "params"))
