"""The progress bar of a long job."""

import multiprocessing
import sys
import threading
from typing import Any

from unnormstat.core.errors import check_flag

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
