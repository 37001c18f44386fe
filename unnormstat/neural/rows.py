"""The user's rows as checked arrays, and arrays back in the user's form."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_pandas, is_unlabelled
from unnormstat.core.linalg import Cholesky, Singular, covariance_of


@dataclass(frozen=True)
class RowLayout:
    """How the fitted data were written. Inside the package, binary rows hold 0 and 1."""

    support: str
    columns: list[Any]
    is_table: bool
    #: The binary value that is not 1.
    off: int = 0

    @classmethod
    def of(cls, data: Any, support: str) -> tuple[Self, Array]:
        """The layout of some training data, and their rows."""
        table = _as_table(data, [])
        if len(table) < 2 or not len(table.columns):
            raise DataError(f"Training needs two rows and a column, not the shape {table.shape}.")
        is_signed = support == "binary" and (table == -1).any(axis=None)
        is_signed = is_signed and not (table == 0).any(axis=None)
        layout = cls(support, table.columns.tolist(), _is_table(data), -1 if is_signed else 0)
        rows = layout.read(table)
        if support == "real":
            layout._check_has_density(rows)
        return layout, rows

    def read(self, data: Any) -> Array:
        """A checked copy, with the columns in the fitted order."""
        table = _as_table(data, self.columns)
        is_labelled = self.is_table and _is_table(data)
        if is_labelled and set(table.columns) == set(self.columns):
            table = table[self.columns]
        elif is_labelled and not is_unlabelled(table.columns):
            lacking = [name for name in self.columns if name not in table.columns]
            unknown = [name for name in table.columns if name not in self.columns]
            fault = f"lacks {quoted(lacking)}" if lacking else f"also has {quoted(unknown)}"
            raise DataError(f"The table must have the fitted columns, but it {fault}.")
        elif len(table.columns) != len(self.columns):
            raise DataError(
                f"Expected rows of shape (n, {len(self.columns)}), not {np.shape(data)}."
            )
        rows = np.empty(table.shape, np.uint8 if self.support == "binary" else float)
        for k, (name, column) in enumerate(table.items()):
            rows[:, k] = self._checked(name, column)
        return rows

    def write(self, rows: Array) -> Array | pd.DataFrame:
        values = np.where(rows == 1, 1, self.off) if self.support == "binary" else rows
        return pd.DataFrame(values, columns=pd.Index(self.columns)) if self.is_table else values

    def _checked(self, name: Any, column: pd.Series) -> Array:
        if (n_missing := column.isna().sum()) > 0:
            raise DataError(
                f"Column {name!r} has {n_missing:,} missing values, and a neural energy needs "
                "complete rows. Drop or fill them first."
            )
        values = column.astype(object).infer_objects() if column.dtype.kind == "O" else column
        if len(values) and values.dtype.kind not in "biuf":
            raise DataError(f"Column {name!r} must hold numbers, not {quoted(column.unique(), 3)}.")
        numbers = values.to_numpy(float)
        if self.support == "real":
            if np.isinf(numbers).any():
                raise DataError(f"Column {name!r} has infinite values.")
            return numbers
        if (is_other := (numbers != 1) & (numbers != self.off)).any():
            raise DataError(
                f"Binary data must hold {self.off} and 1, but column {name!r} has "
                f"{quoted(column[is_other].unique(), 3)}. Recode it, or use support='real'."
            )
        return numbers == 1

    def _check_has_density(self, rows: Array) -> None:
        if (is_constant := np.ptp(rows, axis=0) == 0).any():
            raise DataError(
                f"Real data with a constant column have no density: drop {self.named(is_constant)}."
            )
        if len(rows) <= rows.shape[1]:
            raise DataError(f"Real data need more rows than columns, not the shape {rows.shape}.")
        try:
            Cholesky(covariance_of(rows))
        except Singular as singular:
            raise DataError(
                f"The columns {self.named(singular.involved)} are collinear, so the data have no "
                "density. Drop one, or add a little noise."
            ) from None

    def named(self, is_marked: Array) -> str:
        return quoted(self.columns[k] for k in np.flatnonzero(is_marked))


def _is_table(data: Any) -> bool:
    return isinstance(as_pandas(data), pd.DataFrame | pd.Series)


def _as_table(data: Any, labels: list[Any]) -> pd.DataFrame:
    """A vector stands for one column."""
    data = data.numpy(force=True) if isinstance(data, torch.Tensor) else as_pandas(data, labels)
    if not isinstance(data, pd.DataFrame | pd.Series | np.ndarray):
        try:
            data = np.asarray(data)
        except ValueError:
            raise DataError("The rows must all have the same length.") from None
    if data.ndim not in (1, 2):
        advice = " Flatten each one, as by x.reshape(len(x), -1)." if data.ndim else ""
        raise DataError(f"Expected a table of rows, of shape (n, d), not {data.shape}.{advice}")
    table = pd.DataFrame(data, copy=False)
    if table.columns.has_duplicates:
        raise DataError(f"Columns repeat: {quoted(table.columns[table.columns.duplicated()])}.")
    return table
