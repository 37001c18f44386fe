"""Errors and warnings, and helpers that word them."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from unnormstat.core.console import printable

_PACKAGE = str(Path(__file__).parents[1])
# warnings.catch_warnings would change the filters of every thread, and may never restore them.
_IS_SILENCED = ContextVar("is_silenced", default=False)


class _Printable(Exception):
    def __str__(self) -> str:
        return printable(super().__str__())


class DataError(_Printable, ValueError):
    """The data cannot be used as given."""


class FormulaError(_Printable, ValueError):
    """A formula or constraint cannot be read, or does not suit the network."""


class EstimationError(_Printable, RuntimeError):
    """A fit has no trustworthy answer. ``history`` holds the iterates tried."""

    history: Any = None


class NoEstimateError(EstimationError):
    """No finite, unique estimate exists for these data."""


class DegeneracyError(EstimationError):
    """The model's simulations cannot be made to resemble the data."""


class BoundaryWarning(UserWarning):
    """A statistic is at its extreme, so its coefficient is infinite."""


class RunawayError(DegeneracyError):
    """A chain went so far from the data that it was stopped."""


class OutOfTime(Exception):
    """The fit's ``max_time`` has passed."""


def is_silenced() -> bool:
    return _IS_SILENCED.get()


@contextmanager
def silenced() -> Iterator[None]:
    """Drop the package's own warnings in this block, and leave other threads' alone."""
    token = _IS_SILENCED.set(True)
    try:
        yield
    finally:
        _IS_SILENCED.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    if _IS_SILENCED.get():
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[Any], most: int = 8) -> str:
    """Join items for a message, cutting a long list short."""
    shown = [str(item) for item in items]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def quoted(items: Iterable[Any], most: int = 8) -> str:
    """Like ``listing``, but ``1`` and ``'1'`` look different."""
    return listing((repr(x.item() if isinstance(x, np.generic) else x) for x in items), most)


def suggestion(name: Any, valid: Iterable[Any]) -> str:
    """A sentence that offers the nearest valid name, or else all of them."""
    by_lower = {str(option).lower(): option for option in valid}
    typed = str(name).lower()
    if close := difflib.get_close_matches(typed, by_lower, n=10):
        # Swapped letters are the commonest slip, but difflib counts them as two.
        swapped = [option for option in close if sorted(option) == sorted(typed)]
        return f"Did you mean {by_lower[(swapped or close)[0]]!r}?"
    return f"Choose from {quoted(by_lower.values(), 12)}." if by_lower else "There are none."


def check_choice(option: str, value: Any, valid: Iterable[Any]) -> None:
    choices = list(valid)
    if not isinstance(value, str | Real) or value not in choices:
        raise ValueError(f"Unknown {option} {value!r}. {suggestion(value, choices)}")


def check_count(option: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{option} must be a whole number of at least {least}, not {value!r}.")


def check_positive(option: str, value: Any, *, or_zero: bool = False) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and np.isfinite(value) and (value > 0 or (or_zero and value == 0))):
        kind = "zero or a positive number" if or_zero else "a positive number"
        raise ValueError(f"{option} must be {kind}, not {value!r}.")


def check_flag(option: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{option} must be True or False, not {value!r}.")
