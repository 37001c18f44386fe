"""Tables of other libraries, such as polars, arrow and xarray, as those of pandas."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.errors import DataError, quoted


def as_pandas(value: Any, labels: Iterable[Any] = ()) -> Any:
    """Another library's table or series with its labels. Anything else comes back as it is.

    Such a table's columns can be named only by text, so the text of any of ``labels`` stands for
    that label. A series without labels becomes an array, so that its positions cannot pass for any.
    """
    if not is_foreign(value):
        return value
    converted = value.to_pandas()
    if isinstance(converted, pd.DataFrame):
        for k in np.flatnonzero(converted.dtypes == "category"):
            converted.isetitem(k, _in_own_order(converted.iloc[:, k]))
        return converted.rename(columns={str(label): label for label in labels})
    if isinstance(converted, pd.Series) and is_unlabelled(converted.index):
        is_ordered = converted.dtype == "category" and converted.cat.ordered
        return converted.array if is_ordered else converted.to_numpy()
    return converted


def _in_own_order(column: pd.Series) -> pd.Series:
    """A dictionary of arrow or polars lists its values as they appear, which is no order."""
    if column.cat.ordered:
        return column
    return column.cat.set_categories(sorted(column.dropna().unique()))


def is_foreign(value: Any) -> bool:
    # Asked of the class, because a DataFrame takes any column's name for an attribute.
    return hasattr(type(value), "to_pandas") and getattr(value, "ndim", 2) <= 2


def is_unlabelled(axis: pd.Index) -> bool:
    """Whether an axis only counts from 0, as pandas makes one that was given no labels."""
    return axis.equals(pd.RangeIndex(len(axis)))


def with_row_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The table indexed by its first column, where polars and arrow keep the labels of rows."""
    return table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0].tolist(), tupleize_cols=False))


def as_node_matrix(value: Any, nodes: Collection[Any], what: str) -> Any:
    """``as_pandas`` for a matrix on ``nodes``, whose rows follow its columns unless labelled."""
    table = as_pandas(value, nodes)
    if not (is_foreign(value) and isinstance(table, pd.DataFrame) and is_unlabelled(table.index)):
        return table
    is_node = table.columns.isin(list(nodes))
    if is_node.any() and not is_node[0]:
        return with_row_labels(table)
    if is_node.any() and len(table) == len(is_node):
        return table.set_axis(table.columns)
    raise DataError(
        f"{what} must name its columns by node, after a first column with the node of each row."
    )


def named_values(values: Any, option: str) -> dict[Any, Any] | None:
    """By name, the values of a mapping, a Series or a table of one row. None for anything else."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame) and len(values) == 1:
        values = values.iloc[0]
    if isinstance(values, pd.Series) and values.index.has_duplicates:
        repeated = values.index[values.index.duplicated()].unique()
        raise ValueError(f"{option} has more than one value for {quoted(repeated)}.")
    return dict(values.items()) if isinstance(values, pd.Series | Mapping) else None


def in_order_of(labels: list[Any], values: Any, option: str) -> Any:
    """A Series or square table as an array that follows ``labels``; anything else as it is."""
    values = as_pandas(values, labels)
    if not isinstance(values, pd.Series | pd.DataFrame):
        return values
    for k, axis in enumerate(values.axes):
        if axis.is_unique and set(axis) == set(labels):
            values = values.reindex(labels, axis=k)
        elif not is_unlabelled(axis):
            raise DataError(f"{option} must be labelled {quoted(labels)}, not {quoted(axis)}.")
    return values.to_numpy()
