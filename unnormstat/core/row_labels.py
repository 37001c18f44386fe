"""The user's rows, to which weights and groups are matched."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted


@dataclass(frozen=True)
class RowLabels:
    """The rows or replicates that a model was given, of which it fits those in ``is_kept``."""

    index: pd.Index
    is_kept: Array
    #: False for an array or a list, whose rows have positions only.
    is_labelled: bool = True

    @classmethod
    def numbered(cls, n: int) -> "RowLabels":
        return cls(pd.RangeIndex(n), np.ones(n, bool), is_labelled=False)

    @property
    def kept(self) -> pd.Index:
        return self.index[self.is_kept]

    def aligned(self, given: Any, name: str) -> pd.Series:
        """``matched``, with no value missing."""
        values = self.matched(given, name)
        if (is_missing := values.isna().to_numpy()).any():
            raise DataError(f"{name} has no value for the rows {quoted(self.kept[is_missing], 5)}.")
        return values

    def matched(self, given: Any, name: str) -> pd.Series:
        """A value for each kept row. Unlabelled values may cover all rows, or the kept ones."""
        if isinstance(given, Mapping):
            given = pd.Series(given)
        if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
            given = given.iloc[:, 0]
        if np.ndim(given) != 1:
            raise DataError(
                f"{name} must have one value for each row, but it has shape {np.shape(given)}."
            )
        if isinstance(given, pd.Series) and not given.index.equals(self.index):
            values = self._by_label(given, name)
        else:
            # A Categorical keeps the order of its levels.
            is_categorical = isinstance(getattr(given, "dtype", None), pd.CategoricalDtype)
            column = pd.Categorical(given) if is_categorical else np.asarray(given)
            values = self._by_position(pd.Series(column), name)
        return values.set_axis(self.kept)

    def _by_position(self, values: pd.Series, name: str) -> pd.Series:
        if len(values) == len(self.index):
            return values[self.is_kept]
        if len(values) != len(self.kept):
            raise DataError(f"{name} has {len(values)} values, for {len(self.index)} rows.")
        return values

    def _by_label(self, values: pd.Series, name: str) -> pd.Series:
        if values.index.equals(self.kept):
            return values
        advice = f"If it is in the order of the rows, pass {name} as an array, with .to_numpy()."
        if not self.is_labelled:
            raise DataError(f"{name} has row labels, but the data have none to match. {advice}")
        for index in (self.index, values.index):
            if index.has_duplicates:
                repeated = quoted(index[index.duplicated()].unique(), 5)
                raise DataError(f"{name} cannot be matched by label: {repeated} repeat. {advice}")
        places = values.index.get_indexer(self.kept)
        if (places < 0).any():
            raise DataError(f"{name} lacks the rows {quoted(self.kept[places < 0], 5)}. {advice}")
        return values.iloc[places]
