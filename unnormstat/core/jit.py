"""The decorators that compile code. Nothing is compiled until it is first called.

Hot code runs without numba's reference counting, which otherwise costs more than the work
when a tuple of arrays is passed around. Such code cannot allocate or return arrays.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload, register_jitable

from unnormstat.core.cache import attach_cache

F = TypeVar("F", bound=Callable[..., Any])

_BARE = {"_nrt": False, "error_model": "numpy"}
_INLINED = {**_BARE, "forceinline": True}

#: numba's copy of cloudpickle, which can store closures.
dumps: Callable[[Any], bytes] = serialize.dumps


@contextmanager
def _jit_enabled() -> Iterator[None]:
    with global_compiler_lock:
        was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = was_disabled


def njit(function: Callable[..., Any], signature: Any = None, **options: Any) -> Any:
    """``numba.njit``, which compiles even under ``NUMBA_DISABLE_JIT``.

    Kernels call one another by address and count on integers that wrap, so Python cannot run them.
    """
    with _jit_enabled():
        dispatcher = numba.njit(signature, **options)(function)
        dispatcher.compile = _jit_enabled()(dispatcher.compile)
    return dispatcher


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = njit(function, nogil=True, no_cfunc_wrapper=True, **options)
    attach_cache(dispatcher)
    return dispatcher


def kernel(function: F) -> F:
    """A loop that Python calls. It releases the GIL and is cached on disk."""
    return cast(F, _compiled(function, **_BARE))


def allocating_kernel(function: F) -> F:
    """A kernel that may create and return arrays."""
    return cast(F, _compiled(function, error_model="numpy"))


def inlined(function: F) -> F:
    """A small step that kernels call."""
    return cast(F, register_jitable(**_INLINED)(function))


def view(function: F) -> F:
    """A small step that returns part of an array, which numba allows only with counting on.

    Arrays that come through a ``kernel`` have no counter, so this costs nothing.
    """
    return cast(F, register_jitable(**{**_INLINED, "_nrt": True})(function))


def subroutine(function: F) -> F:
    """A step that kernels call, too long or too rare to be worth inlining."""
    return cast(F, register_jitable(**_BARE)(function))


_VERSIONS: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}


def primitive(default: F) -> F:
    """A step whose version is chosen, when compiling, by the class of its first argument."""
    versions = _VERSIONS[default] = {}

    def choose(*arguments: Any) -> Callable[..., Any]:
        return versions.get(arguments[0].instance_class, default)

    overload(default, jit_options=_INLINED, strict=False)(choose)
    return default


def implements(step: Callable[..., Any], system: type) -> Callable[[F], F]:
    """Give a named-tuple class its own version of a primitive."""

    def register(version: F) -> F:
        _VERSIONS[step][system] = version
        return version

    return register


@cache
def _compile_for_table(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    dispatcher = _compiled(function, no_cpython_wrapper=True, **_BARE)
    dispatcher.compile(numba.none(*argument_types))
    return dispatcher.overloads[argument_types]


def address_of(function: Callable[..., None], *examples: Any) -> int:
    """Compile a function for arguments like these, and return its address for ``call_at``."""
    result = _compile_for_table(function, tuple(numba.typeof(example) for example in examples))
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


@intrinsic
def _call_at(typing_context: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, types = context.call_conv, tuple(arguments)
        pointer_type = convention.get_function_type(numba.none, types).as_pointer()
        function = builder.inttoptr(values[0], pointer_type)
        unpacked = cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, function, numba.none, types, unpacked)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return numba.none(address, arguments), generate


#: In a kernel, ``call_at(address, (a, b))`` calls a function from ``address_of``. The arguments
#: must have exactly the types of the examples given there.
call_at = cast(Callable[[int, tuple[Any, ...]], None], _call_at)
