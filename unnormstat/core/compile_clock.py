"""The time that this process has spent compiling, which does not count towards ``max_time``."""

import time
from typing import Any

from numba.core import event


class _CompileClock(event.Listener):
    """numba compiles under one lock, so compilations nest but never overlap."""

    def __init__(self) -> None:
        self._depth = 0
        # The seconds so far, and when the present compilation began. Other threads read the pair.
        self._state: tuple[float, float | None] = (0.0, None)

    def on_start(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._state = self.seconds(), time.perf_counter()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._state = self.seconds(), None

    def seconds(self) -> float:
        finished, since = self._state
        return finished if since is None else finished + time.perf_counter() - since


_CLOCK = _CompileClock()
event.register("numba:compile", _CLOCK)
seconds_compiling = _CLOCK.seconds
