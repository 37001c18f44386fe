"""What ``PairwiseIsing`` and ``PairwisePotts`` build when they are given ``exog``."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NoReturn, Self, cast

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.family import States, Unsupported
from unnormstat.core.frames import as_pandas
from unnormstat.core.parameters import Parameters
from unnormstat.core.row_labels import RowLabels
from unnormstat.inputs.row_covariates import (
    aligned_covariates,
    covariate_matrix,
    lacks_covariates,
    split_covariates,
)
from unnormstat.inputs.tables import as_table
from unnormstat.inputs.weights import has_labels
from unnormstat.items.base_model import TableModel
from unnormstat.items.exog_family import ExogFamily, RowsFamily
from unnormstat.items.model import PairwiseIsing
from unnormstat.items.potts.covariates import LevelExogFamily
from unnormstat.items.potts.model import PairwisePotts
from unnormstat.model import keeps_remarks
from unnormstat.spec import Feature


class WithCovariates(TableModel):
    """Each row's fields are h + Σ_k z_k·b_k, so one observation is a whole table of these rows."""

    _plain_type: ClassVar[Any]
    _family_type: ClassVar[type[RowsFamily]]

    @keeps_remarks
    def __init__(self, data: Any, *, exog: Any, **options: Any) -> None:
        if options.get("weights") is not None:
            raise ValueError("exog and weights cannot be combined. Repeat counted rows instead.")
        table, values = split_covariates(as_table(data), exog)
        plain = self._plain_type(table, **options)
        rows = replace(plain._rows, is_labelled=has_labels(data))
        if (is_lacking := lacks_covariates(values, rows)).any():
            if not plain._drops_incomplete:
                raise DataError(
                    f"A covariate has no value for the rows {quoted(table.index[is_lacking], 5)}. "
                    "Fill them in, or pass missing='drop' to use complete rows only."
                )
            values = {
                k: rows.matched(x, k)[~is_lacking[rows.is_kept]].array for k, x in values.items()
            }
            plain = self._plain_type(_emptied(table, is_lacking), **options)
        vars(self).update(vars(plain))
        self._given_rows = replace(plain._rows, is_labelled=has_labels(data))
        #: The covariates as they were given, with a row for each fitted row.
        self._exog = aligned_covariates(values, self._rows)
        matrix, labels = covariate_matrix(self._exog, like=self._exog)
        self._family = self._family_type.of(plain._family, matrix)
        features = plain._feature_names
        names = plain.param_names + [f"{z}[{feature}]" for z in labels for feature in features]
        if len(set(names)) < len(names):
            raise DataError(f"The covariates {quoted(labels)} give two parameters one name.")
        sizes = np.repeat(np.abs(matrix).mean(axis=0), len(features))
        units = np.r_[plain._parameters.units, np.where(sizes > 0, sizes, 1.0)]
        self._parameters = replace(Parameters.plain(names, self._family.dependent), units=units)

    @property
    def _plain(self) -> TableModel:
        """The model of the same rows without covariates, as far as it describes the data."""
        plain = object.__new__(self._plain_type)
        vars(plain).update(vars(self), _family=self._family.plain)
        return plain

    def fit_regularized(self, **_: Any) -> NoReturn:
        """Not available with covariates."""
        raise ValueError("The eLasso takes no covariates. Use fit(ridge=1), or leave exog out.")

    def _with_answers(self, answers: Array) -> NoReturn:
        raise ValueError(
            "Rows with covariates cannot be shuffled between groups. Compare unpenalised fits of "
            "independent groups, by the Wald test."
        )

    @property
    def _nobs(self) -> int:
        return self._family.n_replicates

    @property
    def _observation_labels(self) -> pd.Index:
        return self._rows.kept

    def _answers(self) -> Array:
        return self._plain._answers()

    def _with_rows(self, answers: Array, covariates: pd.DataFrame) -> Self:
        model, plain = copy.copy(self), self._family.plain.with_data(*self._split(answers))
        model._family = self._family_type.of(
            plain, covariate_matrix(covariates, like=self._exog)[0]
        )
        model._given_rows = RowLabels(covariates.index, np.ones(len(answers), bool))
        model._exog = covariates.astype(self._exog.select_dtypes("category").dtypes.to_dict())
        return model

    def _with_states(self, states: States, unobserved: dict[int, Array]) -> Self:
        model = super()._with_states(states, unobserved)
        model._given_rows = self._given_rows
        return model

    def _resampled(self, counts: Array) -> Self:
        rows = np.repeat(np.arange(len(counts)), counts)
        return self._with_rows(self._answers()[rows], self._exog.iloc[rows])

    def _on_table(self, data: Any) -> Self:
        """Rows bring their covariates as further columns, unless they are the model's own rows."""
        table, names = self._coding.aligned(data), list(self._exog.columns)
        whole = _as_rows(data) if has_labels(as_pandas(data)) else table
        if all(name in whole.columns for name in names):
            given = {name: whole[name] for name in names}
            rows = RowLabels(table.index, np.ones(len(table), bool))
            covariates = pd.DataFrame(
                {k: rows.aligned(v, f"Covariate {k!r}") for k, v in given.items()}
            )
            return self._with_rows(self._coding.encode(table), covariates)
        if table.index.equals(self._rows.index):
            table = table[self._rows.is_kept]
        if table.index.equals(self._rows.kept):
            return self._with_rows(self._coding.encode(table), self._exog)
        raise DataError(f"New rows need their covariates, as the columns {quoted(names)}.")

    def _with_data(self, data: Any) -> Self:
        names = list(self._exog.columns)
        if self._drops_incomplete and isinstance(data, pd.DataFrame) and set(names) <= set(data):
            data = data[
                ~lacks_covariates(data[names], RowLabels(data.index, np.ones(len(data), bool)))
            ]
        model = self._on_table(data)
        is_kept = self._usable(model._answers())
        return model._with_rows(model._answers()[is_kept], model._exog[is_kept])

    def _encode(self, data: Any) -> tuple[States, dict[int, Array]]:
        family = self._on_table(data)._family
        if not np.array_equal(family.design.covariates, self._family.design.covariates):
            raise DataError("With covariates, one observation is a table of the model's own rows.")
        return family.data, family.unobserved

    def _decode(self, states: States) -> list[pd.DataFrame]:
        tables = np.reshape(states, (-1, *self._family.shape))
        return [self._coding.decode(table).set_axis(self._rows.kept) for table in tables]

    def statistics(self, data: Any = None) -> pd.Series:
        family = self._family if data is None else self._on_table(data)._family
        return pd.Series(family.observed_total(), index=self.param_names)

    def _predict(self, params: Array, data: Any, seed: Seed) -> pd.DataFrame:
        model = self if data is None else self._on_table(data)
        return self._chances(model._family, self._natural(params), seed).set_axis(model._rows.kept)

    def _log_densities(
        self, other: Any, params: Array, llf: Callable[[], float], seed: int
    ) -> Array:
        try:
            return np.asarray(other._family.log_densities(self._natural(params)))
        except Unsupported as reason:
            raise ValueError(f"logpdf cannot be found: {reason}.") from None

    def _features(self, states: States) -> dict[str, Feature]:
        return self._plain._features(np.reshape(states, self._family.shape))

    def _arguments(self) -> dict[str, Any]:
        return self._plain._arguments() | {"exog": self._exog}

    def _describe(self) -> dict[str, Any]:
        return self._plain._describe() | {"Covariates": self._exog.shape[1]}

    def _notes(self) -> list[str]:
        kinds = self._exog.select_dtypes("category").dtypes.items()
        references = [
            f"The reference level of {name} is {kind.categories[0]!r}." for name, kind in kinds
        ]
        return super()._notes() + references


class PairwiseIsingWithCovariates(WithCovariates, PairwiseIsing):
    _plain_type, _family_type = PairwiseIsing, ExogFamily

    def _with_coding(self, coding: str) -> Self:
        model: Any = copy.copy(self)
        plain = cast(PairwiseIsing, self._plain)._with_coding(coding)._family
        model._family = ExogFamily.of(plain, model._family.design.covariates)
        return model


class PairwisePottsWithCovariates(WithCovariates, PairwisePotts):
    _plain_type, _family_type = PairwisePotts, LevelExogFamily


def _emptied(table: pd.DataFrame, rows: Array) -> pd.DataFrame:
    """Without the answers in the marked rows, and with every column's kind of value as it was."""
    nullable = table.astype(dict.fromkeys(table.select_dtypes(bool), "boolean"))
    return nullable.mask(np.broadcast_to(rows[:, None], table.shape))


def _as_rows(data: Any) -> pd.DataFrame:
    """A labelled table, which may be one row given as a Series or a dict."""
    if isinstance(data, dict) and not any(np.ndim(value) for value in data.values()):
        data = pd.Series(data, dtype=object)
    return data.to_frame().T if isinstance(data, pd.Series) else as_table(data)
