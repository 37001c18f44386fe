"""The decorators that compile code. Nothing is compiled until it is first called.

Hot code runs without numba's reference counting, which otherwise costs more than the work
when a tuple of arrays is passed around. Such code cannot allocate or define inner functions, and
only a step can return part of an array.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from unnormstat._jit.cache import SUBROUTINE_LOADERS, attach_cache
from unnormstat._jit.compiler import (
    Callee,
    KernelCompiler,
    address_in,
    by_name,
    register_step,
    to_inline,
)
from unnormstat._jit.references import as_reference, refer_to

F = TypeVar("F", bound=Callable[..., Any])

_BARE = {"_nrt": False, "error_model": "numpy", "pipeline_class": KernelCompiler}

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
    register_step(function, partial(to_inline, function))
    return function


def subroutine(function: F) -> F:
    """A step too long or too rare to be worth inlining. One compiled copy serves every kernel."""
    register_step(function, partial(_compile_subroutine, function))
    return function


@cache
def _compile_alone(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    dispatcher = _compiled(function, no_cpython_wrapper=True, **_BARE)
    dispatcher.compile(arguments)
    return dispatcher.overloads[arguments]


@cache
def _compile_subroutine(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callee:
    digest = hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]
    name = f"{function.__module__}.{function.__qualname__}.{digest}"
    SUBROUTINE_LOADERS[name] = partial(_compile_subroutine, function, arguments)
    return by_name(_compile_alone(function, arguments), name)


_VERSIONS: dict[Callable[..., Any], dict[type, Callable[..., Any]]] = {}


def primitive(default: F) -> F:
    """A step whose version is chosen, when compiling, by the class of its first argument."""
    versions = _VERSIONS[default] = {}

    def choose(arguments: tuple[Any, ...]) -> Callee:
        return to_inline(versions.get(arguments[0].instance_class, default), arguments)

    register_step(default, choose)
    return default


def implements(step: Callable[..., Any], system: type) -> Callable[[F], F]:
    """Give a named-tuple class its own version of a primitive."""

    def register(version: F) -> F:
        _VERSIONS[step][system] = version
        return version

    return register


def address_of(function: Callable[..., None], *examples: Any) -> int:
    """Compile a function for arguments like these, and return its address for ``call_at``."""
    types = tuple(as_reference(numba.typeof(example)) for example in examples)
    return address_in(_compile_alone(function, types))


@intrinsic
def _call_at(typing_context: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, types = context.call_conv, tuple(map(as_reference, arguments))
        pointer_type = convention.get_function_type(numba.none, types).as_pointer()
        function = builder.inttoptr(values[0], pointer_type)
        given = zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        passed = [refer_to(context, builder, kind, value) for kind, value in given]
        status, _ = convention.call_function(builder, function, numba.none, types, passed)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return numba.none(address, arguments), generate


#: In a kernel, ``call_at(address, (a, b))`` calls a function from ``address_of``. The arguments
#: must have exactly the types of the examples given there.
call_at = cast(Callable[[int, tuple[Any, ...]], None], _call_at)
