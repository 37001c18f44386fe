"""A user's T(x), with their log base measure as a last statistic whose coefficient is 1."""

from dataclasses import dataclass

import numpy as np

from unnormstat._jit.decorators import inlined
from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError
from unnormstat.core.user_function import UserFunction, evaluate

_NOT_FINITE = (
    "statistics or log_base is not finite at a point that the sampler visited. Both must be "
    "finite on the whole support; for logarithms and roots, pass support='positive'."
)


@dataclass(frozen=True)
class Statistics:
    main: UserFunction
    log_base: UserFunction | None = None

    @property
    def parts(self) -> list[UserFunction]:
        return [self.main] if self.log_base is None else [self.main, self.log_base]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def handles(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """What a kernel passes to ``write_statistics``."""
        return self.main.handle, (0, 0) if self.log_base is None else self.log_base.handle

    def __call__(self, states: Array) -> Array:
        return np.hstack([part(states) for part in self.parts])

    def unchecked(self, states: Array) -> Array:
        return np.hstack([part.unchecked(states) for part in self.parts])


@inlined
def write_statistics(handles: tuple[tuple[int, int], ...], x: Array, out: Array) -> None:
    n_main = len(out) - (handles[1][0] != 0)
    evaluate(handles[0], x, 0, out[:n_main])
    if n_main < len(out):
        evaluate(handles[1], x, 0, out[n_main:])


@inlined
def require_finite(value: float) -> None:
    if not np.isfinite(value):
        raise DataError(_NOT_FINITE)
