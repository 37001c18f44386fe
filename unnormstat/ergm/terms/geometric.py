"""Geometric weights on counts of degrees or shared partners (Hunter 2007)."""

from typing import Any

import numpy as np

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.arguments import flag, number


def geometric_weights(decay: float, n: int) -> Array:
    """e^α (1 − (1 − e^−α)^k) for k from 0 to n, summed as a series so that any α is accurate."""
    return np.r_[0.0, np.cumsum((-np.expm1(-decay)) ** np.arange(n))]


def fixed_decay(decay: Any, fixed: Any) -> float:
    if not flag("fixed", fixed) or decay is None:
        raise FormulaError("the decay cannot be estimated. Give its value, and fixed=TRUE.")
    return number("decay", decay, least=0)
