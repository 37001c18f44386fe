"""Processor instructions for use in kernels."""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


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
