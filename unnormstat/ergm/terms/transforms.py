"""Functions of one count, and the reference measures that are made of them.

A dyad-independent statistic is the sum over dyads of a covariate times a *transform* of the count.
"""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from unnormstat._jit.decorators import subroutine
from unnormstat.core.errors import FormulaError
from unnormstat.mcmc.discrete.primitives import UNBOUNDED

POWER, BETWEEN, LOG_FACTORIAL, LOG_CHOOSE = range(4)
MAX_LEVELS = 10_000
# y log y outgrows y, but no higher power.
_JUST_ABOVE_LINEAR = 1 + 1e-9
_CHOICES = "'Poisson', 'Geometric', 'Binomial(n)' or 'DiscUnif(a,b)'"


@subroutine
def transformed(shape: float, a: float, b: float, count: float) -> float:
    if shape == POWER:
        return float(count**a)
    if shape == BETWEEN:
        return 1.0 if a <= count <= b else 0.0
    if shape == LOG_FACTORIAL:
        return math.lgamma(count + 1)
    return math.lgamma(a + 1) - math.lgamma(count + 1) - math.lgamma(a - count + 1)


class Transform(NamedTuple):
    """y to the power a; whether y is from a to b; log y!; or the log of a choose y."""

    shape: int
    a: float = 0.0
    b: float = 0.0

    def of(self, counts: Any) -> Any:
        distinct, places = np.unique(counts, return_inverse=True)
        return np.array([transformed(*self, float(count)) for count in distinct])[places]

    @property
    def order(self) -> float:
        """The power of y that it grows like; 0 if it is bounded."""
        return {POWER: self.a, LOG_FACTORIAL: _JUST_ABOVE_LINEAR}.get(self.shape, 0.0)


SUM = Transform(POWER, 1.0)
NONZERO = Transform(BETWEEN, 1.0, np.inf)


@dataclass(frozen=True)
class ReferenceMeasure:
    """The counts that a dyad can have, and their weights when θ is zero."""

    name: str
    lowest: int = 0
    highest: float = np.inf
    #: The log weight is ``sign`` times this transform.
    log_weight: Transform | None = None
    sign: float = 1.0

    @property
    def n_levels(self) -> int:
        return UNBOUNDED if self.highest == np.inf else int(self.highest) - self.lowest + 1

    def range_of(self, transform: Transform) -> tuple[float, float]:
        """The least and the most that a transform can be."""
        if self.n_levels != UNBOUNDED:
            values = transform.of(self.lowest + np.arange(self.n_levels))
        elif transform.order > 0:
            return 0.0, np.inf
        else:
            edges = np.array([0.0, transform.a, transform.b + 1])
            values = transform.of(edges[np.isfinite(edges)].clip(0))
        return values.min(), values.max()


def read_reference(text: Any) -> ReferenceMeasure:
    if text is None:
        raise FormulaError(
            f"With response=, choose how counts are distributed at θ = 0: reference={_CHOICES}."
        )
    compact = re.sub(r"\s+", "", text).removeprefix("~") if isinstance(text, str) else ""
    if re.fullmatch(r"Poisson(\(\))?", compact):
        return ReferenceMeasure("Poisson", log_weight=Transform(LOG_FACTORIAL), sign=-1.0)
    if re.fullmatch(r"Geometric(\(\))?", compact):
        return ReferenceMeasure("Geometric")
    if found := re.fullmatch(r"Binomial\((?:trials=)?(\d{1,9})\)", compact):
        trials = int(found[1])
        reference = ReferenceMeasure(
            f"Binomial({trials})", 0, trials, Transform(LOG_CHOOSE, trials)
        )
    elif found := re.fullmatch(r"DiscUnif\((?:a=)?(\d{1,9}),(?:b=)?(\d{1,9})\)", compact):
        low, high = int(found[1]), int(found[2])
        reference = ReferenceMeasure(f"DiscUnif({low},{high})", low, high)
    else:
        raise FormulaError(
            f"reference must be {_CHOICES}, with whole numbers of at least 0; not {text!r}."
        )
    if not 2 <= reference.n_levels <= MAX_LEVELS:
        raise FormulaError(f"The reference {text!r} must allow from 2 to {MAX_LEVELS:,} values.")
    return reference
