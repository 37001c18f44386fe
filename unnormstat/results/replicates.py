"""Many independent jobs on joblib, where one that fails is counted and the rest go on."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from unnormstat.core.errors import check_count


@dataclass(frozen=True)
class Failure:
    """What a replicate returns in place of its result."""

    #: The name of the error's class, and its message.
    kind: str
    message: str


def _attempt(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*arguments)
    except Exception as error:
        return Failure(type(error).__name__, str(error))


def run_replicates(
    function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> list[Any]:
    """``function(*job)``, or a ``Failure``, for each job. The active joblib backend runs them."""
    from joblib import Parallel, delayed

    if n_jobs not in (None, -1):
        check_count("n_jobs", n_jobs)
    return list(Parallel(n_jobs=n_jobs or -1)(delayed(_attempt)(function, job) for job in jobs))
