"""Processor instructions on 64-bit words, for use in kernels."""

from collections.abc import Callable
from typing import Any, cast

import numba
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


#: How many bits of a word are set, and the position of the lowest of them.
ones_in = cast(Callable[[Any], int], _ones_in)
lowest_one = cast(Callable[[Any], int], _lowest_one)
