"""TEMPORARY: runs the models that are not yet a Spec. To be deleted with its last user."""
# mypy: ignore-errors

import copy
import pickle
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd

from unnormstat._jit.decorators import dumps
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.family import Family, Sample, States
from unnormstat.core.parameters import Parameters
from unnormstat.core.row_labels import RowLabels
from unnormstat.core.run import Run
from unnormstat.fitting import Plan
from unnormstat.inference.partition import log_densities
from unnormstat.model import Model as NewModel
from unnormstat.postfit import refits
from unnormstat.spec import Coding, Feature, Spec

FittedModel = Any
_PUBLIC = ["TERGM", "ERGM", "Ising", "Potts", "PairwiseIsing", "PairwisePotts", "ExponentialFamily"]


class Legacy(Coding):
    def __init__(self, model):
        self.model = model
        names = [c.__name__.removeprefix("Valued") for c in type(model).__mro__]
        self.kind = next(name for name in names if name in _PUBLIC)
        self.takes_infinite = self.kind != "ExponentialFamily"

    def on(self, spec):
        if spec.family is self.model._family:
            return self.model
        model = copy.copy(self.model)
        model._family, model._parameters, model._given_rows = (
            spec.family,
            spec.parameters,
            spec.given_rows,
        )
        return model

    def encode(self, spec, data):
        return Sample(*self.on(spec)._encode(data))

    def decode(self, spec, states):
        return self.on(spec)._decode(states)

    def nobs(self, spec):
        return self.on(spec)._nobs

    def describe(self, spec):
        return self.on(spec)._describe()

    def arguments(self, spec):
        return self.on(spec)._arguments()

    def notes(self, spec):
        return self.on(spec)._notes()

    def dialect_notes(self):
        return self.model._reading_notes() if self.model._has_first_reading else None

    def statistic_names(self, spec):
        return self.on(spec)._statistic_names

    def bind(self, spec, data):
        return self.on(spec)._with_data(data).spec

    def given(self, spec, data):
        return tuple(part[0] for part in self.on(spec)._conditioning(data))

    def resampled(self, spec, counts):
        return self.on(spec)._resampled(counts).spec

    def has_same_data(self, spec, other):
        return isinstance(other.coding, Legacy) and self.on(spec)._has_same_data(
            other.coding.on(other)
        )

    def check(self, spec):
        self.on(spec)._check()

    def features(self, spec, states):
        return self.on(spec)._features(states)

    def monitor(self, spec, formula):
        return self.on(spec)._monitor(formula).spec

    def gof_monitor(self, spec, formula):
        beyond_defaults = __import__("unnormstat.ergm.monitors", fromlist="x").beyond_defaults

        formula = beyond_defaults(formula) if "ERGM" in self.kind else formula
        return None if formula is None else self.monitor(spec, formula)

    def predict(self, spec, params, data, seed):
        return self.on(spec)._predict(params, data, seed)

    def draw_bytes(self, spec):
        return self.on(spec)._draw_bytes

    def log_densities(self, spec, other, params, llf, seed):
        other = other.coding.on(other)
        return pd.Series(
            self.on(spec)._log_densities(other, params, llf, seed), other._observation_labels
        )


class Model(NewModel, ABC):
    _given_rows: Any = None
    _warnings = ()
    _data_notes = ()

    @property
    def spec(self):
        if "_spec" in vars(self):
            return self._spec
        return Spec(
            self._family,
            self._parameters,
            Legacy(self),
            self._given_rows,
            self._warnings,
            self._data_notes,
        )

    @spec.setter
    def spec(self, spec):
        if "_family" not in vars(self):
            model = spec.coding.on(spec)
            self.__class__ = type(model)
            vars(self).update(vars(model))
        self._warnings, self._data_notes = spec.warnings, spec.notes

    @classmethod
    def _restored(cls, arguments, is_first_reading):
        if "table" in arguments:
            return cls.from_formula(**arguments)
        return (cls._as_first_read if is_first_reading else cls)(**arguments)

    def _check(self):
        pass

    def _conditioning(self, given):
        return tuple([part] for part in Coding.given(Legacy(self), self.spec, given))

    def _log_densities(self, other, params, llf, seed):
        with Run(seed, progress=None) as run:
            return log_densities(self.spec.problem(run), other.spec.problem(run), params, llf())

    def _log_likelihood(self, params, seed):
        return self.spec.log_likelihood(params, seed)

    def _natural(self, params):
        return self.spec.natural(params)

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
        return Coding.predict(Legacy(self), self.spec, params, data, seed)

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


ModelBase = Model


class Resampler(refits.Resampler):
    def __init__(self, model, record):
        super().__init__(model.spec, record)

    def with_replacement(self, seed):
        return self(0, seed).as_model()

    def subsample(self, size, seed):
        return super().subsample(size, seed).as_model()


def run_replicates(function, jobs, n_jobs):
    from joblib import Parallel, delayed

    return list(
        Parallel(n_jobs=n_jobs or -1)(delayed(refits.attempt)(function, *job) for job in jobs)
    )


def estimator_options(record):
    left_out = ("seed", "cov_kwds", "use_t")
    options = {name: value for name, value in record.settings.items() if name not in left_out}
    return options | {"method": record.method, "cov_type": "none"}


def refit_options(record):
    return estimator_options(record) | {"mc_tol": max(record.settings.get("mc_tol", 0.0), 0.1)}


def refitted_params(model, options, seed):
    spec = model.spec
    return refits.refitted_params(Plan.of(spec, **options), spec.parameters.free, spec, seed)
