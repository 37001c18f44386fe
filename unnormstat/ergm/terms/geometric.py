"""Geometric weights on counts of degrees or shared partners (Hunter 2007).

With the decay α estimated, the model's statistics are how often each count k occurs, and α sets
their weights. There is no cutoff. Counts up to 30 have a statistic each. Past that the weight is
a smooth function of log k, so it is interpolated from a few anchors, to about nine digits: a
larger count is shared out among the anchors' statistics.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from unnormstat.core.arrays import Array
from unnormstat.core.errors import FormulaError
from unnormstat.ergm.language.arguments import flag, number
from unnormstat.ergm.language.scope import Scope
from unnormstat.ergm.language.syntax import r_text
from unnormstat.ergm.terms.base import Decay, counts

_OWN_STATISTICS = 30
_USUAL_DECAY, _USUAL_SCALE = 0.5, 2.0


@dataclass(frozen=True)
class Weighting:
    """The statistics of a geometrically weighted term, and their row for each count."""

    names: list[str]
    table: Array
    decay: Decay | None = None


def geometric_weights(ratio: float, n: int) -> Array:
    """1 + r + … + r^(k−1) for k from 0 to n − 1. With r = 1 − e^−α, that is e^α (1 − r^k)."""
    return np.r_[0.0, np.cumsum(ratio ** np.arange(n - 1))]


def _weights_and_slopes(anchors: Array, decay: float) -> tuple[Array, Array]:
    if decay < 0:
        # A search may stray below the bound, where the true weights would oscillate and explode.
        weights, slopes = _weights_and_slopes(anchors, 0.0)
        return weights + decay * slopes, slopes
    ratio = -np.expm1(-decay)
    exponents = np.arange(anchors[-1] - 1)
    powers = ratio**exponents
    weights = np.r_[1.0, 1.0 + ratio * np.cumsum(powers)]
    slopes = np.r_[0.0, np.cumsum((exponents + 1) * powers)] * np.exp(-decay)
    return weights[anchors - 1], slopes[anchors - 1]


def _anchored(scope: Scope) -> tuple[Array, Array]:
    """The counts that have a statistic, and the table that shares every count among them."""
    most = max(len(counts(scope)) - 1, 1)
    low, high = np.log(_OWN_STATISTICS + 1), np.log(most)
    size = int(8 + 6 * max(high - low, 0.0))
    if most <= _OWN_STATISTICS + 2 * size:
        anchors = np.arange(1, most + 1)
        return anchors, 1.0 * (counts(scope, most) == anchors)
    spread = np.exp(low + (high - low) * (chebyshev.chebpts2(size) + 1) / 2).round()
    far = np.unique(np.maximum(spread, spread[0] + np.arange(size))).astype(np.int64)
    anchors = np.r_[np.arange(1, _OWN_STATISTICS + 1), far]
    table = 1.0 * (counts(scope, len(anchors)) == anchors)

    def basis(k: Array) -> Array:
        return chebyshev.chebvander(2 * (np.log(k) - low) / (high - low) - 1, len(far) - 1)

    beyond = np.arange(_OWN_STATISTICS + 1, most + 1)
    table[beyond, _OWN_STATISTICS:] = basis(beyond) @ np.linalg.inv(basis(far))
    return anchors, table


def weighting(
    scope: Scope, decay: Any, fixed: Any, cutoff: Any, name: str, *, short: str, each: str
) -> Weighting:
    """Read statnet's arguments. ``short`` names the fixed term, and ``each`` the counts."""
    number("cutoff", cutoff, least=0)
    if fixed is not None and flag("fixed", fixed):
        if decay is None:
            raise FormulaError("fixed=TRUE needs the value of the decay, such as 0.5.")
        alpha = number("decay", decay, least=0)
        weights = geometric_weights(-np.expm1(-alpha), len(counts(scope)))
        return Weighting([f"{short}.fixed.{r_text(alpha)}"], weights[:, None])

    start = _USUAL_DECAY if decay is None else number("decay", decay, least=0)
    anchors, table = _anchored(scope)
    is_shared = len(anchors) < anchors[-1]
    names = [
        f"{each}#~{k}" if is_shared and k > _OWN_STATISTICS else f"{each}#{k}" for k in anchors
    ]
    curve = Decay(
        names=[name, f"{name}.decay"],
        start=start,
        weights=partial(_weights_and_slopes, anchors),
        seems_fixed=fixed is None and decay is not None,
    )
    return Weighting(names, table, curve)


def _star_weights_and_slopes(most: int, scale: float) -> tuple[Array, Array]:
    """For degrees from 1. One more tie gains the geometric weight with decay log λ."""
    degrees = np.arange(1, most + 1)
    gains, slopes = _weights_and_slopes(degrees, np.log(max(scale, 1.0)))
    weights, slopes = np.cumsum(gains) - gains, (np.cumsum(slopes) - slopes) / max(scale, 1.0)
    return weights + min(scale - 1.0, 0.0) * slopes, slopes


def star_weighting(scope: Scope, scale: Any, fixed: Any) -> Weighting:
    """Read the arguments of ``altkstar``."""
    most = len(counts(scope)) - 1
    if flag("fixed", fixed):
        if (scale := number("lambda", scale)) <= 0:
            raise FormulaError("lambda must be positive.")
        weights = np.r_[0.0, np.cumsum(geometric_weights(1 - 1 / scale, most))]
        return Weighting([f"altkstar.{r_text(scale)}"], weights[:, None])
    scope.notes.append(
        "altkstar's lambda was estimated, with the weights that fixed=TRUE has. statnet's curved "
        "form has others."
    )
    curve = Decay(
        names=["altkstar", "altkstar.lambda"],
        start=_USUAL_SCALE if scale is None else number("lambda", scale, least=1),
        weights=partial(_star_weights_and_slopes, most),
        least=1.0,
    )
    degrees = np.arange(1, most + 1)
    names = [f"altkstar#{k}" for k in degrees]
    return Weighting(names, 1.0 * (counts(scope, most) == degrees), curve)
