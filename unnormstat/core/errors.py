"""Errors and warnings, and helpers that word them."""

import difflib
import inspect
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

_PACKAGE = str(Path(__file__).parents[1])
# warnings.catch_warnings would change the filters of every thread, and may never restore them.
_IS_SILENCED = ContextVar("is_silenced", default=False)
_HEARD: ContextVar[list[str] | None] = ContextVar("heard", default=None)


_SPELT_OUT = {"→": "->", "−": "-", "×": "x", "±": "+/-", "≤": "<=", "≥": ">=", "θ": "theta"}


def printable(text: str) -> str:
    """The text, with whatever standard output cannot encode spelt out or escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for sign, spelt in _SPELT_OUT.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, spelt)
    return text.encode(encoding, "backslashreplace").decode(encoding)


class _Printable(Exception):
    def __str__(self) -> str:
        return printable(super().__str__())


class DataError(_Printable, ValueError):
    """The data cannot be used as given. The message names the value and the remedy.

    It is a ``ValueError``.

    Examples
    --------
    >>> import unnormstat as us
    >>> try:
    ...     us.Ising([[0, 1], [2, 1]])
    ... except us.DataError:
    ...     print("not binary")
    not binary
    """


class FormulaError(_Printable, ValueError):
    """A formula or constraint cannot be read, or does not suit the data.

    It is a ``ValueError``.

    Examples
    --------
    >>> import unnormstat as us
    >>> try:
    ...     us.ERGM(us.datasets.karate(), "edges + mutual")
    ... except us.FormulaError:
    ...     print("mutual needs a directed network")
    mutual needs a directed network
    """


class EstimationError(_Printable, RuntimeError):
    """A fit has no trustworthy answer.

    It is a ``RuntimeError``, and the parent of ``NoEstimateError`` and ``DegeneracyError``.

    Attributes
    ----------
    history : pandas.DataFrame or None
        The iterates that ``fit`` tried, a row for each step.

    Examples
    --------
    >>> import unnormstat as us
    >>> try:
    ...     us.ERGM(us.datasets.karate(), "edges + density").fit()
    ... except us.EstimationError as error:
    ...     print(type(error).__name__)
    NoEstimateError
    """

    history: Any = None


class NoEstimateError(EstimationError):
    """No finite, unique estimate exists for these data.

    Some statistics are collinear, or are at an extreme together, and the message names them.
    Remove or merge them, or fit with a ``ridge``.

    Examples
    --------
    Nobody here has a rash without an itch, so the two would have an infinite coupling.

    >>> import pandas as pd
    >>> import unnormstat as us
    >>> model = us.PairwiseIsing(pd.DataFrame({"itch": [0, 1, 1, 0], "rash": [0, 1, 0, 0]}))
    >>> try:
    ...     result = model.fit()
    ... except us.NoEstimateError:
    ...     result = model.fit(ridge=1)
    >>> result.converged
    True
    """


class DegeneracyError(EstimationError):
    """The model's simulations cannot be made to resemble the data, or Z is infinite.

    In a network, the usual cause is ``triangle`` or ``kstar``, and the remedy ``gwesp`` or
    ``gwdegree``. For counts and continuous data, it is a density that does not fall off.

    Examples
    --------
    >>> import unnormstat as us
    >>> model = us.ERGM(us.datasets.zach(), "sum", response="contexts", reference="Geometric")
    >>> try:
    ...     model.simulate([0.5], seed=1)
    ... except us.DegeneracyError:
    ...     print("ever higher counts are ever more likely")
    ever higher counts are ever more likely
    """


class BoundaryWarning(UserWarning):
    """A statistic is at its extreme, so its coefficient is infinite.

    The other parameters are still estimated. For a finite value, merge levels or use a ``ridge``.

    Examples
    --------
    No tie joins two families of the same wealth.

    >>> import warnings
    >>> import unnormstat as us
    >>> model = us.ERGM(us.datasets.florentine(), "edges + nodematch('wealth')")
    >>> with warnings.catch_warnings(action="ignore", category=us.BoundaryWarning):
    ...     print(model.fit().params["nodematch.wealth"])
    -inf
    """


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


@contextmanager
def heard() -> Iterator[list[str]]:
    """A list of the package's own warnings in this block, silenced or not."""
    outer = _HEARD.get()
    messages = [] if outer is None else outer
    token = _HEARD.set(messages)
    try:
        yield messages
    finally:
        _HEARD.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause lies."""
    if (messages := _HEARD.get()) is not None:
        if message in messages:
            return
        messages.append(message)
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
