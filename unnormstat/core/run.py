"""The context of one job: its random streams, threads, clock, progress bar and Ctrl-C."""

import copy
import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache
from typing import Any, Self, TypeVar

import numpy as np

from unnormstat._jit.compiler import seconds_compiling
from unnormstat._jit.intrinsics import ON_CHECKPOINT
from unnormstat.core.arrays import Array, Seed
from unnormstat.core.errors import OutOfTime, check_flag, check_positive
from unnormstat.core.limits import check_amount
from unnormstat.core.random import Streams

T = TypeVar("T")
R = TypeVar("R")

# Below this many elementary updates, starting threads costs more than it saves.
_WORTH_THREADS = 50_000
# A task this long gets a thread even when alone, so that this one can answer Ctrl-C.
_LONG_TASK = 2_000_000
_PATIENCE_SECONDS = 0.5


@cache
def _available_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


_QUIET_SECONDS = 2.0


def _is_interactive() -> bool:
    if multiprocessing.parent_process() is not None:  # many workers' bars would garble each other
        return False
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _new_bar(stage: str, elapsed: float) -> Any:
    """A text bar, which notebooks show too, with or without widgets."""
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # or a thread would outlive the fit

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    bar = Bar(total=1.0, desc=stage, bar_format=layout, leave=False, miniters=0, disable=False)
    bar.start_t -= elapsed
    return bar


class Progress:
    """With ``show=None``, a terminal or notebook shows the bar once the job has proved long."""

    def __init__(self, show: bool | None) -> None:
        if show is not None:
            check_flag("progress", show)
        self.stage, self.done = "starting", 0.0
        self.is_shown = _is_interactive() if show is None else show
        self._show_after = _QUIET_SECONDS if show is None else 0.0
        self._bar: Any = None
        self._owner = threading.current_thread()

    def draw(self, seconds: float) -> None:
        if seconds < self._show_after or threading.current_thread() is not self._owner:
            return
        if self._bar is None:
            self._bar = _new_bar(self.stage, seconds)
        self._bar.set_description_str(self.stage, refresh=False)
        self._bar.n = self.done
        self._bar.update(0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class Run:
    """Shared by everything that one call to ``fit`` or ``simulate`` sets going.

    Use it in a ``with`` block, which takes the progress bar down at the end.
    """

    def __init__(
        self,
        seed: Seed = None,
        n_jobs: int | None = None,
        max_time: float | None = None,
        progress: bool | None = False,
    ) -> None:
        self._streams = Streams(seed)
        if n_jobs is None or n_jobs == -1:
            n_jobs = _available_cores()
        check_amount("n_jobs", n_jobs)
        if max_time is not None:
            check_positive("max_time", max_time)
        self.n_jobs = n_jobs
        self._started, self._compiled_before = time.perf_counter(), seconds_compiling()
        self._max_time = max_time
        self._cancelled = threading.Event()
        self._progress = Progress(progress)

    def __enter__(self) -> Self:
        self._token = ON_CHECKPOINT.set(self.check)
        return self

    def __exit__(self, *_: object) -> None:
        ON_CHECKPOINT.reset(self._token)
        self._progress.close()

    @property
    def seed(self) -> int:
        return self._streams.seed

    def stream(self) -> Array:
        """The state of a fresh random stream, for one chain or task."""
        return self._streams.new()

    def generator(self) -> np.random.Generator:
        """A fresh random stream for use in numpy."""
        return self._streams.generator()

    def branch(self) -> Self:
        """The same job with random streams of its own, for a task that may run on a thread."""
        branch = copy.copy(self)
        branch._streams = Streams(self.generator())
        return branch

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def _working_seconds(self) -> float:
        """Without compiling, or a short limit would stop every first fit before it began."""
        return self.seconds - (seconds_compiling() - self._compiled_before)

    def check(self) -> None:
        """Called between bounded pieces of work; raises if the job should stop."""
        if self._cancelled.is_set():
            raise CancelledError
        if self._max_time is not None and self._working_seconds > self._max_time:
            raise OutOfTime
        if self._progress.is_shown:
            self._progress.draw(self.seconds)

    def report(self, stage: str, done: float = 0.0) -> None:
        """Say what the job is doing, and what share of that is done."""
        self._progress.stage, self._progress.done = stage, min(done, 1.0)
        self.check()

    def map(self, function: Callable[[T], R], items: Sequence[T], updates: float) -> list[R]:
        """Apply ``function`` to the items, whose work comes to about ``updates`` in all."""

        def task(item: T) -> R:
            self.check()
            return function(item)

        is_shared = min(self.n_jobs, len(items)) > 1 and updates >= _WORTH_THREADS
        if not is_shared and updates < _LONG_TASK * len(items):
            return [task(item) for item in items]
        # A pool for each call, so that no thread is alive when the user forks.
        pool, futures, patience = ThreadPoolExecutor(self.n_jobs), [], None
        try:
            for item in items:
                futures.append(pool.submit(copy_context().run, task, item))
            while True:
                done, pending = wait(futures, timeout=0.1, return_when=FIRST_EXCEPTION)
                for future in done:
                    future.result()
                if not pending:
                    return [future.result() for future in futures]
                self.check()
        except (KeyboardInterrupt, OutOfTime):
            # The whole job is over, so a long kernel call may be left to finish by itself.
            patience = _PATIENCE_SECONDS
            raise
        finally:
            self._cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)
            if not wait([f for f in futures if not f.cancelled()], patience).not_done:
                pool.shutdown()
                self._cancelled.clear()
