"""Where continuous data live. Samplers move a *point* z, which is free to take any real value."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError

TURN = 2 * np.pi
# Beyond this, exp(z) nears the limits of floating point.
_LARGEST_LOG = 600.0
_IDENTITY, _EXPONENTIAL, _LOGISTIC = range(3)


class Chart(NamedTuple):
    """A support as kernels see it."""

    kind: int
    #: The least and the most z whose x can be told from the edge.
    limits: tuple[float, float]
    #: For a logistic chart, each column's low and high end.
    ends: Array


@inlined
def place(chart: Chart, column: int, z: float) -> tuple[float, float]:
    """x, and log dx/dz up to a constant."""
    if chart.kind == _IDENTITY:
        return z, 0.0
    if chart.kind == _EXPONENTIAL:
        return np.exp(z), z
    low, high, small = chart.ends[column, 0], chart.ends[column, 1], np.exp(-abs(z))
    gap = (high - low) * small / (1.0 + small)
    return low + gap if z < 0 else high - gap, -abs(z) - 2.0 * np.log1p(small)


class Support:
    """The real line, where z is x. The methods take rows of all the columns."""

    name = "real"
    is_periodic: ClassVar[bool] = False
    #: The finite edges, and score matching's default b(x), which vanishes there.
    edges: tuple[float, ...] = ()
    diffusion_label = "none"
    limits = -np.inf, np.inf

    def around(self, data: Array) -> "Support":
        """The support, charted to suit these data."""
        return self

    def select(self, columns: Array) -> "Support":
        """The support of rows of just these columns."""
        return self

    def chart(self, dimension: int) -> Chart:
        return Chart(_IDENTITY, self.limits, np.empty((0, 2)))

    def points(self, states: Array) -> Array:
        return states

    def states_at(self, points: Array) -> Array:
        return points

    def log_jacobian(self, points: Array) -> Array:
        """log |dx/dz| for each row."""
        return np.zeros(points.shape[:-1])

    def can_place(self, points: Array) -> Array:
        """Marks the rows that lie within the ``limits``."""
        return np.asarray(((points >= self.limits[0]) & (points <= self.limits[1])).all(axis=-1))

    def room(self, states: Array) -> Array:
        """How far each value lies inside the nearest edge."""
        return np.where(np.isfinite(states), np.inf, -np.inf)

    def diffusion(self, states: Array) -> Array:
        """The default b(x) of score matching. Where there are edges, it is dx/dz."""
        return np.ones(states.shape)

    def unwrapped(self, states: Array) -> Array:
        """The states, written so that near ones have near values."""
        return states

    def require_periodic(self, function: Callable[[Array], Array], name: str, at: Array) -> None:
        """On the circle, refuse a function that tells x from x + 2π."""
        if not self.is_periodic:
            return
        values = function(at)
        for column, turn in enumerate(TURN * np.eye(at.shape[1])):
            if not np.allclose(function(at + turn), values, atol=1e-8 * np.abs(values).max()):
                raise DataError(
                    f"On the circle, {name} must not change when 2π is added to x[{column}]. Build "
                    "it from sines and cosines of whole multiples of the angles."
                )


class Positive(Support):
    """z is log x."""

    name, edges, diffusion_label = "positive", (0.0,), "b(x) = x"
    limits = -_LARGEST_LOG, _LARGEST_LOG

    def chart(self, dimension: int) -> Chart:
        return Chart(_EXPONENTIAL, self.limits, np.empty((0, 2)))

    def points(self, states: Array) -> Array:
        return np.log(states)

    def states_at(self, points: Array) -> Array:
        return np.exp(np.clip(points, *self.limits))

    def log_jacobian(self, points: Array) -> Array:
        return points.sum(axis=-1)

    def room(self, states: Array) -> Array:
        return states

    def diffusion(self, states: Array) -> Array:
        return np.asarray(states)


@dataclass
class _Logistic(Support):
    """z is the logit of x's place between two ends."""

    low: Array | float
    high: Array | float

    def chart(self, dimension: int) -> Chart:
        ends = [np.broadcast_to(end, dimension) for end in (self.low, self.high)]
        return Chart(_LOGISTIC, self.limits, np.column_stack(ends))

    def points(self, states: Array) -> Array:
        states = self.unwrapped(states)
        with np.errstate(divide="ignore"):
            logits = np.log(np.abs(states - self.low)) - np.log(np.abs(self.high - states))
        return np.clip(logits, *self.limits)

    def states_at(self, points: Array) -> Array:
        gaps = (self.high - self.low) * expit(-np.abs(np.clip(points, *self.limits)))
        return np.where(points < 0, self.low + gaps, self.high - gaps)

    def log_jacobian(self, points: Array) -> Array:
        return (np.log(self.high - self.low) + log_expit(points) + log_expit(-points)).sum(axis=-1)


class Interval(_Logistic):
    diffusion_label = "b(x) = (x − low)(high − x) / (high − low)"

    def __init__(self, low: float, high: float) -> None:
        super().__init__(low, high)
        self.name, self.edges = f"({low:g}, {high:g})", (low, high)
        reach = np.log(high - low) - np.log(2 * np.spacing(np.abs(self.edges)))
        self.limits = -float(min(reach[0], _LARGEST_LOG)), float(min(reach[1], _LARGEST_LOG))

    def room(self, states: Array) -> Array:
        return np.minimum(states - self.low, self.high - states)

    def diffusion(self, states: Array) -> Array:
        return (states - self.low) * (self.high - states) / (self.high - self.low)


class Circle(_Logistic):
    """Angles, charted by cutting each column's circle open at ``cuts``.

    Every function on it is periodic, so a state may be written with any number of whole turns.
    """

    name, is_periodic, limits = "circular", True, (-35.0, 35.0)

    def __init__(self, cuts: Array | float = 0.0) -> None:
        super().__init__(cuts, cuts + TURN)

    def around(self, data: Array) -> "Circle":
        """Cut in the middle of the widest gap, so that no cluster of the data is split."""
        angles = np.sort(data % TURN, axis=0)
        gaps = np.diff(angles, axis=0, append=angles[:1] + TURN)
        widest = gaps.argmax(axis=0), np.arange(data.shape[1])
        return Circle(angles[widest] + gaps[widest] / 2 - TURN)

    def select(self, columns: Array) -> "Circle":
        return Circle(np.asarray(self.low)[columns])

    def unwrapped(self, states: Array) -> Array:
        return self.low + (states - self.low) % TURN
