"""What kernels need of numba's internals: a way back to Python, the stack, single instructions."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import wraps
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from unnormstat._jit.decorators import njit
from unnormstat._jit.references import as_reference

#: The length of a ``stack_array``.
STACK_LENGTH = 16
#: What ``checkpoint`` calls: the check of the job that is running.
ON_CHECKPOINT: ContextVar[Callable[[], None] | None] = ContextVar("check", default=None)


@intrinsic
def _call_check(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        function = python.unserialize(python.serialize_object(checkpoint))
        result = python.call_function_objargs(function, [])
        python.decref(function)
        python.decref(result)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return numba.none(), generate


def checkpoint() -> None:
    """Let Ctrl-C or ``max_time`` end the job here. A kernel takes the GIL, so call it seldom."""
    if (check := ON_CHECKPOINT.get()) is not None:
        check()


@overload(checkpoint, jit_options={"_nrt": False}, strict=False)
def _compiled_checkpoint() -> Callable[[], None]:
    return lambda: _call_check()


@intrinsic
def _stack_array(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_value_type(numba.int64), STACK_LENGTH)

    return numba.types.CPointer(numba.int64)(), generate


#: Whole numbers on the calling function's stack, for code that cannot allocate.
stack_array = cast(Callable[[], NDArray[Any]], _stack_array)


def expose_methods(owner: type, methods: Mapping[str, Callable[..., Any]]) -> None:
    """Let compiled code call these methods of a named-tuple class."""

    def expose(name: str, method: Callable[..., Any]) -> None:
        # Only with reference counting on may a function return part of an array.
        options = {"forceinline": True, "_nrt": method.__annotations__["return"] == NDArray[Any]}

        @wraps(method)
        def choose(instance: Any, *arguments: Any) -> Callable[..., Any]:
            return method

        # ``overload_method`` would hide the field of this name in every other named tuple.
        template = make_overload_method_template(numba.types.BaseNamedTuple, name, choose, "never")

        def resolve(self: Any, kind: Any, attribute: str) -> Any:
            is_own = kind.instance_class is owner
            return template._resolve(self, kind, attribute) if is_own else None

        infer_getattr(type(template.__name__, (template,), {"_resolve": resolve}))
        overload(choose, jit_options=options, strict=False)(choose)

    for name, method in methods.items():
        expose(name, method)


def compile_step(function: Callable[..., Any], *examples: Any) -> tuple[Callable[..., Any], Any]:
    """A user's function as an inlined step for arguments like these, and its result's type.

    The first is a named tuple that its caller builds, from arguments that came by ``call_at``.
    """
    step = njit(function, _nrt=False, forceinline=True, error_model="numpy")
    first, *others = map(numba.typeof, examples)
    members = [as_reference(member) for member in first]
    arguments = numba.types.BaseTuple.from_types(members, first.instance_class), *others
    step.compile(arguments)
    return step, step.overloads[arguments].signature.return_type


# Processor instructions for use in kernels.


@intrinsic
def _ones_in(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return numba.int64(numba.uint64), generate


@intrinsic
def _lowest_one(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.uint64), generate


@intrinsic
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        arguments = [address, *map(cgutils.int32_t, (0, 3, 1))]  # to read, keep near, as data
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, arguments)
        return context.get_dummy_value()

    return numba.none(array, numba.int64), generate


#: Start to load an entry of a flattened array. It is only a hint, so any index is safe.
prefetch = cast(Callable[[Any, int], None], _prefetch)
#: How many bits of a word are set, and the position of the lowest of them.
ones_in = cast(Callable[[Any], int], _ones_in)
lowest_one = cast(Callable[[Any], int], _lowest_one)
