"""A user's function of one observation, in a form that cached kernels can call.

Kernels reach it by address, so a new function recompiles none of them. The address is that of
its compiled version or, where numba cannot compile it, of a step back into Python.
"""

import inspect
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numba
import numpy as np
from numba.extending import overload

from unnormstat._jit.compiler import address_in
from unnormstat._jit.decorators import call_at, inlined, kernel, njit
from unnormstat.core.arrays import Array
from unnormstat.core.errors import DataError, listing, warn

# The function's number in _IN_PYTHON, a site, the observation, and where to write the values.
_ARGUMENTS = (numba.int64, numba.int64, numba.float64[::1], numba.float64[::1])
_IN_PYTHON: "WeakValueDictionary[int, UserFunction]" = WeakValueDictionary()


class UserFunction:
    """``function(x)``, or ``function(x, site)``, whose values have the same shape for every x.

    ``examples`` are observations on which it is checked at once.
    """

    def __init__(
        self, function: Any, name: str, examples: Array, *, takes_site: bool = False
    ) -> None:
        if not callable(function):
            raise TypeError(f"{name} must be a function of one observation, not {function!r}.")
        self.function, self.name, self.takes_site = function, name, takes_site
        self._examples = np.array(examples, float, order="C")
        self.shape = self._returned(self._examples[0]).shape
        self.size = int(np.prod(self.shape))
        for x in self._examples:
            self.require_finite(self.in_python(x)[None], x[None])
        self._handle: tuple[int, int] | None = self._link()

    def __getstate__(self) -> dict[str, Any]:
        """An address means nothing to another process."""
        return {**vars(self), "_handle": None, "_compiled": None}

    def _returned(self, x: Array, site: int = 0) -> Array:
        argument = x.copy()
        with np.errstate(all="ignore"):
            values = self.function(argument, site) if self.takes_site else self.function(argument)
        if not np.array_equal(argument, x, equal_nan=True):
            raise DataError(f"{self.name} changes its argument. Let it work on x.copy().")
        try:
            return np.asarray(values).astype(float, casting="same_kind")
        except (TypeError, ValueError):
            raise DataError(
                f"{self.name} must return numbers, but for x = {shown(x)} it returned {values!r}. "
                "Note that x is a 1-D array even for one column, whose value is x[0]."
            ) from None

    def in_python(self, x: Array, site: int = 0) -> Array:
        """The values at ``x``, flattened."""
        try:
            values = self._returned(x, site)
        except (OverflowError, ZeroDivisionError):  # where compiled code gives inf or NaN
            return np.full(self.size, np.nan)
        if values.shape != self.shape:
            raise DataError(
                f"{self.name} returned shape {values.shape} for x = {shown(x)}, but {self.shape} "
                "for the first observation. It must always return the same number of values."
            )
        return values.ravel()

    def require_finite(self, values: Array, states: Array) -> Array:
        if not np.isfinite(values).all():
            row = int(np.argmin(np.isfinite(values).all(axis=1)))
            raise DataError(
                f"{self.name} is not finite at x = {shown(states[row])}: it returned "
                f"{shown(values[row])}. It must be finite on the whole support; for logarithms "
                "and roots, pass support='positive'."
            )
        return values

    def unchecked(self, states: Array) -> Array:
        """A row of values for each state, finite or not."""
        out = np.empty((len(states), self.size))
        _map(self.handle, np.require(states, float, ["C", "W"]), out)
        return out

    def __call__(self, states: Array) -> Array:
        """A row of finite values for each state."""
        return self.require_finite(self.unchecked(states), states)

    @property
    def handle(self) -> tuple[int, int]:
        """What a kernel passes to ``evaluate``. It is valid while this object lives."""
        if self._handle is None:
            self._handle = self._link()
        return self._handle

    def _link(self) -> tuple[int, int]:
        try:
            function = getattr(self.function, "py_func", self.function)
            compiled = _compile(function, self.name, self.takes_site, _frozen_values(function))
            values = np.empty((len(self._examples), self.size))
            _map((_address(compiled), 0), self._examples, values)
            wanted = np.array([self.in_python(x) for x in self._examples])
            if (np.abs(values - wanted) <= 1e-9 * np.abs(wanted).max(axis=0) + 1e-300).all():
                self._compiled = compiled
                return _address(compiled), 0
            reason = "its compiled version gives other values"
        except Exception as error:  # numba fails in many ways, and Python can run them all
            lines = [line for line in str(error).splitlines() if line and "pipeline" not in line]
            reason = lines[0][:120] if lines else type(error).__name__
        warn(
            f"numba cannot compile {self.name} ({reason}), so it runs in Python, where sampling "
            "is far slower. For speed, use only loops, arithmetic and numpy, and "
            "decorate any function that it calls with numba.njit."
        )
        _IN_PYTHON[id(self)] = self
        return _address(_python_step()), id(self)


def shown(values: Array) -> str:
    return f"[{listing(f'{value:.6g}' for value in np.ravel(values))}]"


@inlined
def evaluate(handle: tuple[int, int], x: Array, site: int, out: Array) -> None:
    """In a kernel, write the values of the function that has this handle."""
    call_at(handle[0], (handle[1], np.int64(site), x, out))


@kernel
def _map(handle: tuple[int, int], states: Array, out: Array) -> None:
    for k in range(len(states)):
        evaluate(handle, states[k], 0, out[k])


def _address(dispatcher: Any) -> int:
    return address_in(dispatcher.overloads[_ARGUMENTS])


def _frozen_values(function: Any) -> str:
    """A digest of the outside values that numba would freeze into the function."""
    from joblib import hash as digest

    names, codes = set(), [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes.extend(filter(inspect.iscode, code.co_consts))
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__.get(name) for name in sorted(names)]
    return digest([id(v) if callable(v) or inspect.ismodule(v) else v for v in values])


@lru_cache(maxsize=64)
def _compile(function: Callable[..., Any], name: str, takes_site: bool, _frozen: str) -> Any:
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    inner = njit(function, boundscheck=True, **options)
    message = f"{name} must always return the same number of values, but for some x it does not."

    def without_site(_number: int, _site: int, x: Array, out: Array) -> None:
        if not _store(inner(x), out):
            raise DataError(message)

    def with_site(_number: int, site: int, x: Array, out: Array) -> None:
        if not _store(inner(x, site), out):
            raise DataError(message)

    return njit(with_site if takes_site else without_site, numba.none(*_ARGUMENTS), **options)


def _store(values: Any, out: Array) -> bool:
    """In compiled code, copy a number, list, tuple or array; False if it is the wrong size."""
    raise NotImplementedError


@overload(_store)
def _store_for(values, out):  # type: ignore[no-untyped-def]
    def number(values, out):  # type: ignore[no-untyped-def]
        out[0] = values
        return len(out) == 1

    def sequence(values, out):  # type: ignore[no-untyped-def]
        if len(values) != len(out):
            return False
        for k in range(len(out)):
            out[k] = values[k]
        return True

    def flattened(values, out):  # type: ignore[no-untyped-def]
        return _store(np.asarray(values).ravel(), out)

    if isinstance(values, numba.types.Number | numba.types.Boolean):
        return number
    is_flat = getattr(values, "ndim", 1) == 1 and isinstance(
        getattr(values, "dtype", None), numba.types.Number | numba.types.Boolean
    )
    return sequence if is_flat else flattened


def _write_in_python(number: int, site: int, x: Array, out: Array) -> None:
    out[:] = _IN_PYTHON[number].in_python(x, site)


@cache
def _python_step() -> Any:
    def step(number: int, site: int, x: Array, out: Array) -> None:
        with numba.objmode():
            _write_in_python(number, site, x, out)

    return njit(step, numba.none(*_ARGUMENTS))
