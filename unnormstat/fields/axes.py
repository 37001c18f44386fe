"""The labels of a lattice's rows and columns, and the matching of other tables to them."""

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted
from unnormstat.core.frames import is_unlabelled

_SIDES = ("rows", "columns")
_BY_POSITION = "To match by position instead, pass its to_numpy()."


def matched(table: pd.DataFrame, axes: list[pd.Index], what: str) -> pd.DataFrame:
    """The table with its rows and columns in the order of the field's ``axes``."""
    if _is_transposed(table, axes):
        table = table.T
    if table.shape != tuple(map(len, axes)):
        return table  # which the lattice refuses, by its shape
    rows, columns = (
        _positions(given, own, f"{what}: its {side}")
        for given, own, side in zip(table.axes, axes, _SIDES, strict=True)
    )
    return table.iloc[rows, columns]


def is_in_order(table: pd.DataFrame, axes: list[pd.Index]) -> bool:
    """Whether the table's labels, where it has any, are ``axes`` as they stand."""
    return all(
        _texts(given).equals(_texts(own)) or _goes_by_position(given, own)
        for given, own in zip(table.axes, axes, strict=True)
    )


def _goes_by_position(given: pd.Index, own: pd.Index) -> bool:
    return is_unlabelled(given) and not _has_same_labels(given, own)


def _texts(axis: pd.Index) -> pd.Index:
    """Labels as text, since a file's header or a polars table turns 7 into '7'."""
    return pd.Index([str(label).removesuffix(".0") for label in axis])


def _has_same_labels(one: pd.Index, other: pd.Index) -> bool:
    return set(_texts(one)) == set(_texts(other))


def _is_transposed(table: pd.DataFrame, axes: list[pd.Index]) -> bool:
    def matches(axes_given: list[pd.Index]) -> int:
        pairs = zip(axes_given, axes, strict=True)
        return sum(not is_unlabelled(own) and _has_same_labels(given, own) for given, own in pairs)

    return matches(table.axes[::-1]) > matches(table.axes)


def _positions(given: pd.Index, own: pd.Index, whose: str) -> Array:
    theirs, ours = _texts(given), _texts(own)
    if theirs.equals(ours) or _goes_by_position(given, own):
        return np.arange(len(own))
    if theirs.has_duplicates or ours.has_duplicates:
        repeated = dict.fromkeys([*given[theirs.duplicated()], *own[ours.duplicated()]])
        raise DataError(
            f"{whose} cannot be matched to the field's, because the labels {quoted(repeated, 3)} "
            f"repeat. {_BY_POSITION}"
        )
    positions = theirs.get_indexer(ours)
    if (positions < 0).any():
        raise DataError(
            f"{whose} lack the field's labels {quoted(own[positions < 0], 3)}, and have "
            f"{quoted(given[~theirs.isin(ours)], 3)}. {_BY_POSITION}"
        )
    return positions


def check_one_order(labels: dict[str, list[pd.Index]]) -> None:
    """Beside a field without labels, refuse tables whose labels leave their order in doubt."""
    for k, side in enumerate(_SIDES):
        orders: dict[frozenset[str], pd.Index] = {}
        for what, axes in labels.items():
            axis = axes[k]
            counting = _texts(pd.RangeIndex(len(axis)))
            orders.setdefault(frozenset(counting), counting)
            texts = _texts(axis)
            if not orders.setdefault(frozenset(texts), texts).equals(texts):
                raise DataError(
                    f"{what} has its {side} in another order ({quoted(axis, 3)}), and the field "
                    f"has no labels to match them to. Give the field as a DataFrame. {_BY_POSITION}"
                )
