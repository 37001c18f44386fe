"""Data with several levels, as the position of each value among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, quoted

MAX_LEVELS = 64


@dataclass(frozen=True)
class Scale:
    """The levels that a variable takes, in order."""

    levels: pd.Index
    #: The user's Categorical type, which may have further categories that never occur.
    categorical: pd.CategoricalDtype | None = None

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def unused(self) -> list[Any]:
        if self.categorical is None:
            return []
        return [level for level in self.categorical.categories if level not in self.levels]

    def codes(self, cells: Array, what: str) -> Array:
        """Each cell's position among the levels, or NaN if it is missing."""
        found, distinct = pd.factorize(cells.ravel())
        places = {level: k for k, level in enumerate(self.levels)}
        if unknown := [value for value in distinct if value not in places]:
            raise DataError(
                f"{what} holds {quoted(unknown)}, but the model's levels are "
                f"{quoted(self.levels, 12)}. Use those, or NaN for what is unobserved."
            )
        # A missing cell was found as -1.
        return np.array([*(places[value] for value in distinct), np.nan])[found].reshape(
            cells.shape
        )

    def decode(self, codes: Array) -> Array:
        """The levels at these positions. NaN stays NaN."""
        is_missing = np.isnan(codes)
        values = self.levels.to_numpy()[np.where(is_missing, 0, codes).astype(np.intp)]
        if is_missing.any():
            values = values.astype(float if values.dtype.kind in "iuf" else object)
            values[is_missing] = np.nan
        return values


def read_scale(cells: Array, kinds: list[Any], what: str) -> Scale:
    """The values that occur: in the order of a Categorical among ``kinds``, or else sorted."""
    distinct = [_plain(value) for value in pd.factorize(cells.ravel())[1][: MAX_LEVELS + 1]]
    if len(distinct) > MAX_LEVELS:
        raise DataError(
            f"{what} has more than {MAX_LEVELS} different values, such as {quoted(distinct, 4)}. "
            "If it is a measurement, cut it into a few levels with pandas.cut or pandas.qcut; if "
            "it is an identifier, leave it out."
        )
    # Each column of a lattice's table may have its own categories; the fullest set the order.
    stated = [kind for kind in kinds if isinstance(kind, pd.CategoricalDtype)]
    fullest = max(stated, key=lambda kind: len(kind.categories), default=None)
    is_stated = fullest is not None and set(distinct) <= set(fullest.categories)
    check_levels(distinct, what, is_stated=is_stated)
    if fullest is not None and is_stated:
        return Scale(_index([level for level in fullest.categories if level in distinct]), fullest)
    return Scale(_index(_sorted(distinct, what)))


def _plain(value: Any) -> Any:
    """A value as Python's own type. A missing cell turns whole numbers into floats; undo that."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _index(levels: list[Any]) -> pd.Index:
    return pd.Index([_plain(level) for level in levels], tupleize_cols=False)


def check_levels(levels: Iterable[Any], what: str, *, is_stated: bool) -> None:
    """Refuse a blank level and, unless a Categorical states both, two that may be one mistyped."""
    distinct = list(levels)
    if odd := [value for value in distinct if str(value).strip() in ("", "inf", "-inf")]:
        raise DataError(
            f"{what} holds {quoted(odd)}, which is blank or missing, and no level. Use NaN for "
            "what is unobserved."
        )
    keys = pd.Index([" ".join(str(value).split()).casefold() for value in distinct])
    alike = [
        value for value, repeats in zip(distinct, keys.duplicated(False), strict=True) if repeats
    ]
    if len(set(map(str, distinct))) < len(distinct):
        raise DataError(f"{what} has levels that are written alike: {quoted(alike)}. Use one type.")
    if alike and not is_stated:
        raise DataError(
            f"{what} has levels that differ only by case or spaces: {quoted(alike)}. Spell them "
            "alike or, if they are really different, make it a Categorical that holds both."
        )


def refuse_codes(scale: Scale, what: str, least: int) -> None:
    """Refuse a value such as 99 or -9 that is far from the others, and negative or this large."""
    if scale.categorical is not None or scale.levels.dtype.kind not in "if":
        return
    levels = scale.levels.to_numpy(float)
    is_nines = np.array([set(f"{abs(level):g}") == {"9"} for level in levels])
    others = levels[~is_nines]
    if len(others) > 1:
        reach = 2 * np.diff(others).min()
        is_apart = (levels > others.max() + reach) & (levels >= least)
        is_apart |= (levels < others.min() - reach) & (levels < 0)
        if (is_code := is_nines & is_apart).any():
            raise DataError(
                f"{what} holds {quoted(scale.levels[is_code])}, which looks like a code for a "
                "missing value. Replace it with NaN. If it is a level, renumber it, or state the "
                "levels with a Categorical."
            )


def _sorted(distinct: list[Any], what: str) -> list[Any]:
    if all(isinstance(value, str) for value in distinct):
        numbers = pd.to_numeric(pd.Series(distinct, dtype=object), errors="coerce")
        if numbers.notna().all():  # so that "10" comes after "9"
            return [distinct[k] for k in np.argsort(numbers.to_numpy(), kind="stable")]
    try:
        return sorted(distinct)
    except TypeError:
        raise DataError(
            f"{what} mixes values that cannot be put in order: {quoted(distinct)}. Use NaN for "
            "what is unobserved, or a Categorical to state the levels."
        ) from None


def seen_once(codes: Array, scale: Scale, weights: Array | None = None) -> list[Any]:
    """The levels that only one observation has."""
    is_seen = ~np.isnan(codes)
    copies = None if weights is None else weights[is_seen]
    return list(scale.levels[np.bincount(codes[is_seen].astype(int), copies, len(scale)) == 1])


def split_codes(codes: Array) -> tuple[Array, dict[int, Array]]:
    """States from rows of positions and NaN, and each incomplete row's unobserved sites."""
    is_unobserved = np.isnan(codes)
    states = np.ascontiguousarray(np.where(is_unobserved, 0, codes), np.uint8)
    # Only pilots and the starts of chains ever see these stand-ins, taken from other rows.
    rows, sites = np.nonzero(is_unobserved)
    if len(rows):
        seen, seen_at = states.T[~is_unobserved.T], (~is_unobserved).sum(axis=0)
        # A site that was never observed, as in a single field, borrows from all the others.
        first = np.where(seen_at > 0, np.cumsum(seen_at) - seen_at, 0)[sites]
        count = np.where(seen_at > 0, seen_at, len(seen))[sites]
        if len(seen):
            states[rows, sites] = seen[first + np.random.default_rng(0).integers(count)]
    return states, {int(k): np.flatnonzero(is_unobserved[k]) for k in np.unique(rows)}
