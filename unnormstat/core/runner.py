"""Runs a job's tasks on threads, and watches its clock, its progress bar and Ctrl-C."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from unnormstat.core.errors import OutOfTime, check_count, check_flag, check_positive

T = TypeVar("T")
R = TypeVar("R")

_QUIET_SECONDS = 2.0
# Below this many elementary updates, starting threads costs more than it saves.
_WORTH_THREADS = 50_000
# A task this long gets a thread even when alone, so that this one can answer Ctrl-C.
_LONG_TASK = 2_000_000
_PATIENCE_SECONDS = 0.5


@cache
def _available_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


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


class Runner:
    """Shared by everything that one call to ``fit`` or ``simulate`` sets going."""

    def __init__(
        self,
        n_jobs: int | None = None,
        max_time: float | None = None,
        progress: bool | None = False,
    ) -> None:
        if n_jobs is None or n_jobs == -1:
            n_jobs = _available_cores()
        check_count("n_jobs", n_jobs)
        if max_time is not None:
            check_positive("max_time", max_time)
        if progress is not None:
            check_flag("progress", progress)
        self.n_jobs = n_jobs
        self._started = time.perf_counter()
        self._max_time = max_time
        self._cancelled = threading.Event()
        self._show = _is_interactive() if progress is None else progress
        self._show_after = _QUIET_SECONDS if progress is None else 0.0
        self._bar: Any = None
        self._status = ("starting", 0.0)
        self._owner = threading.current_thread()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    def check(self) -> None:
        """Called between bounded pieces of work; raises if the job should stop."""
        if self._cancelled.is_set():
            raise CancelledError
        if self._max_time is not None and self.seconds > self._max_time:
            raise OutOfTime
        if self._show and threading.current_thread() is self._owner:
            self._draw()

    def report(self, stage: str, done: float = 0.0) -> None:
        """Say what the job is doing, and what share of that is done."""
        self._status = (stage, min(done, 1.0))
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
                futures.append(pool.submit(task, item))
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

    def _draw(self) -> None:
        if self.seconds < self._show_after:
            return
        if self._bar is None:
            self._bar = _new_bar(self._status[0], self.seconds)
        self._bar.set_description_str(self._status[0], refresh=False)
        self._bar.n = self._status[1]
        self._bar.update(0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
