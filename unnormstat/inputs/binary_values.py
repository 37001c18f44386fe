"""Binary data in any usual coding, as 0, 1 and NaN."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, listing, quoted


@dataclass(frozen=True)
class Levels:
    """The values that the user wrote for off and on."""

    off: Any = 0
    on: Any = 1

    def decode(self, states: Array) -> Array:
        return np.where(states == 1, self.on, self.off)


def as_numbers(values: Any, where: str) -> Array:
    """Numbers or booleans as floats, with every kind of missing value as NaN."""
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, as_numbers(values.data, where))
    array = np.asarray(values)
    if array.dtype.kind in "biuf":
        return array.astype(float)
    cells = array.astype(object)
    is_missing = pd.isna(cells)
    odd = [cell for cell in cells[~is_missing] if not isinstance(cell, Real | np.bool_)]
    if odd:
        raise DataError(
            f"{where} has values that are not numbers: {quoted(dict.fromkeys(map(str, odd)))}. "
            "Recode them as 0 and 1, with NaN for what is unobserved."
        )
    return np.where(is_missing, np.nan, cells).astype(float)


def check_binary(numbers: Array, where: str) -> set[float]:
    """The distinct values, which must be 0/1 or -1/+1."""
    found = set(pd.unique(numbers[~np.isnan(numbers)]).tolist())
    if not (found <= {0.0, 1.0} or found <= {-1.0, 1.0}):
        message = (
            f"{where} is not binary: it holds {listing(f'{v:g}' for v in sorted(found))}. Use 0/1, "
            "-1/+1 or booleans, with NaN for what is unobserved."
        )
        if len(found) > 2:
            message += " For more levels, items have PairwisePotts and fields have Potts."
        raise DataError(message)
    return found


def levels_of(found: set[float], is_boolean: bool) -> Levels:
    return Levels(False, True) if is_boolean else Levels(-1 if -1.0 in found else 0, 1)


def split_unobserved(numbers: Array) -> tuple[Array, dict[int, Array]]:
    """0/1 states from rows of binary numbers, and each incomplete row's unobserved sites."""
    states, is_unobserved = np.ascontiguousarray(numbers == 1, np.uint8), np.isnan(numbers)
    if is_unobserved.any():
        # Only pilots and the starts of chains ever see these stand-in values.
        share = states.sum() / max(1, (~is_unobserved).sum())
        chance = (states.sum(axis=0) + share) / ((~is_unobserved).sum(axis=0) + 1)
        states[is_unobserved] = (np.random.default_rng(0).random(states.shape) < chance)[
            is_unobserved
        ]
    incomplete = np.flatnonzero(is_unobserved.any(axis=1))
    return states, {int(k): np.flatnonzero(is_unobserved[k]) for k in incomplete}


def with_gaps(values: Array, unobserved: dict[int, Array]) -> Array:
    """Rows of values with NaN at the unobserved sites."""
    return (
        np.where(observed_mask(values.shape, unobserved), values, np.nan) if unobserved else values
    )


def observed_mask(shape: tuple[int, ...], unobserved: dict[int, Array]) -> Array:
    is_observed = np.ones(shape, bool)
    for k, sites in unobserved.items():
        is_observed[k, sites] = False
    return is_observed
