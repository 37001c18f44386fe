"""The covariates of a table's rows, as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import as_pandas
from unnormstat.core.row_labels import RowLabels
from unnormstat.inputs.levels import check_levels

MAX_COLUMNS = 50


def split_covariates(table: pd.DataFrame, exog: Any) -> tuple[pd.DataFrame, dict[Any, Any]]:
    """The table without any columns that ``exog`` names, and each covariate's values."""
    exog = as_pandas([exog] if isinstance(exog, str) else exog)
    if isinstance(exog, pd.Series):
        exog = {"x1" if exog.name is None else exog.name: exog}
    elif isinstance(exog, list | tuple) and all(isinstance(name, str) for name in exog):
        if absent := [name for name in exog if name not in table.columns]:
            raise DataError(f"exog names {quoted(absent)}, but the data have no such columns.")
        table, exog = table.drop(columns=list(exog)), table[list(exog)]
    elif not isinstance(exog, Mapping | pd.DataFrame):
        if np.ndim(exog) not in (1, 2):
            raise DataError(
                "exog must be a table, a mapping from names to values, or column names."
            )
        columns = np.reshape(exog, (len(exog), -1)).T
        exog = {f"x{k + 1}": column for k, column in enumerate(columns)}
    names = [str(name) for name, _ in exog.items()]
    if not names or table.empty or len(set(names)) < len(names):
        raise DataError(
            f"There must be items, and covariates with distinct names: {quoted(names)}."
        )
    if both := [name for name in names if name in map(str, table.columns)]:
        raise DataError(
            f"{quoted(both)} would be both an item and a covariate. To take covariates out of the "
            f"table, name them: exog={both!r}."
        )
    return table, dict(exog.items())


def lacks_covariates(values: Mapping[Any, Any], rows: RowLabels) -> Array:
    """Marks the rows, among all of them, where a covariate is NaN or blank."""
    is_lacking = np.zeros(len(rows.index), bool)
    for name, given in values.items():
        column = rows.matched(given, f"Covariate {name!r}")
        is_lacking[rows.is_kept] |= column.isna().to_numpy()
        if column.dtype.kind not in "biuf":
            is_blank = column.astype(object).map(lambda x: isinstance(x, str) and not x.strip())
            is_lacking[rows.is_kept] |= is_blank.to_numpy(bool)
    return is_lacking


def aligned_covariates(values: Mapping[Any, Any], rows: RowLabels) -> pd.DataFrame:
    """A row for each kept row. Text becomes categories, and those that no row has are left out."""
    columns = {}
    for name, given in values.items():
        column = rows.aligned(given, f"Covariate {name!r}").infer_objects()
        if column.dtype.kind in "mMc":
            raise DataError(f"Covariate {name!r} holds {column.dtype}. Convert it to real numbers.")
        if column.dtype.kind not in "biuf":
            if column.dtype != "category" and pd.to_numeric(column, errors="coerce").notna().any():
                raise DataError(
                    f"Covariate {name!r} holds numbers as text: {quoted(column.unique(), 4)}. "
                    "Convert it with pandas.to_numeric, or to a Categorical."
                )
            is_stated = column.dtype == "category"
            column = column.astype("category").cat.remove_unused_categories()
            check_levels(column.cat.categories, f"Covariate {name!r}", is_stated=is_stated)
            if not 2 <= (count := len(column.cat.categories)) <= MAX_COLUMNS:
                raise DataError(
                    f"Covariate {name!r} has {count} categories, not 2 to {MAX_COLUMNS}."
                )
        columns[name] = column.array
    return pd.DataFrame(columns, index=rows.kept)


def covariate_matrix(table: pd.DataFrame, like: pd.DataFrame) -> tuple[Array, list[str]]:
    """Numbers and their names. The categories are those of ``like``, less the first of each."""
    columns: dict[str, Array] = {}
    for name, kind in like.dtypes.items():
        if isinstance(kind, pd.CategoricalDtype):
            codes = kind.categories.get_indexer(table[name].astype(object))
            if (codes < 0).any():
                unknown = quoted(table[name][codes < 0].unique())
                raise DataError(
                    f"Covariate {name!r} holds {unknown}, not {quoted(kind.categories)}."
                )
            columns |= {
                f"{name}={level}": codes == k for k, level in enumerate(kind.categories) if k
            }
        else:
            columns[str(name)] = pd.to_numeric(table[name], errors="coerce").to_numpy(
                float, na_value=np.nan
            )
            if not np.isfinite(columns[str(name)]).all():
                raise DataError(f"Covariate {name!r} must hold finite numbers.")
    if len(columns) > MAX_COLUMNS:
        raise DataError(f"The covariates make {len(columns)} columns; the limit is {MAX_COLUMNS}.")
    return np.column_stack([np.empty((len(table), 0)), *columns.values()]).astype(
        float, order="C"
    ), list(columns)


def covariate_table(matrix: Array, like: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """The reverse of ``covariate_matrix``."""
    columns: dict[Any, Any] = {}
    for name, kind in like.dtypes.items():
        if isinstance(kind, pd.CategoricalDtype):
            indicators, matrix = np.hsplit(matrix, [len(kind.categories) - 1])
            codes = indicators.astype(int) @ np.arange(1, len(kind.categories))
            columns[name] = pd.Categorical.from_codes(codes, dtype=kind)
        else:
            columns[name], matrix = matrix[:, 0], matrix[:, 1:]
    return pd.DataFrame(columns, index=index)
