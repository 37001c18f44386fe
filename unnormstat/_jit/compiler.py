"""How numba is made to optimise a kernel once, with all of its steps inside it.

Left alone, numba optimises each step and makes machine code of it, and does both again in every
step that calls it. Here an inlined step is only translated to LLVM's language, for kernels to link.
"""

import copy
import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler, event, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.errors import NumbaError, TypingError
from numba.core.imputils import impl_ret_borrowed
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from unnormstat._jit.references import Reference

# These serve inner functions, ``with``, ``isinstance`` and arithmetic on whole arrays.
_UNUSED_PASSES = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
}


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _StepLibrary(_Library):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _KernelLibrary(_Library):
    has_long_loops = True

    def _optimize_final_module(self) -> None:
        module = self._final_module
        # Nothing outside calls the steps, so LLVM may drop them once they are inlined.
        for function in module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        options = llvm.create_pipeline_tuning_options(speed_level=3 if self.has_long_loops else 2)
        options.loop_vectorization = options.loop_interleaving = self.has_long_loops
        options.loop_unrolling = self.has_long_loops
        options.slp_vectorization = False
        passes = llvm.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(module, passes)


@register_pass(mutates_CFG=True, analysis_only=False)
class _TypingWithViews(typed_passes.NopythonTypeInference):
    """Lets a step return part of an array, which numba allows only if it finds counting on."""

    _name = "unnormstat_type_inference"

    def run_pass(self, state: Any) -> bool:
        target = state.targetctx
        state.targetctx = target.subtarget(enable_nrt=state.flags.no_cpython_wrapper)
        super().run_pass(state)
        state.targetctx = target
        return True


@contextmanager
def _no_collecting() -> Iterator[None]:
    """Compiling makes so many objects that Python would keep searching them all for garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class KernelCompiler(compiler.CompilerBase):
    """The ``pipeline_class`` for code that counts no references."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_TypingWithViews if stage is typed_passes.NopythonTypeInference else stage, title)
            for stage, title in pipeline.passes
            if stage not in _UNUSED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        if state.library is None:
            state.library = _KernelLibrary(state.targetctx.codegen(), function.__qualname__)
            state.library.enable_object_caching()
            # References are to graphs, whose lists are so short that unrolled loops are slower.
            state.library.has_long_loops = not any(isinstance(a, Reference) for a in state.args)
        with _no_collecting():
            return super().compile_extra(function)


class Callee(NamedTuple):
    """A step, compiled for some types of arguments."""

    signature: Any
    description: Any
    #: The code that a caller must take in.
    libraries: list[Any]


@cache
def to_inline(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callee:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.forceinline, flags.error_model = False, True, "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _StepLibrary(target.codegen(), function.__qualname__)
    pipeline = KernelCompiler(typing, target, library, arguments, None, flags, {})
    result = pipeline.compile_extra(function)
    return Callee(result.signature, result.fndesc, [library])


def address_in(result: Any) -> int:
    """Where the machine code of numba's result is."""
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def by_name(result: Any, name: str) -> Callee:
    """Let kernels call machine code by a name, which unlike numba's is the same in any process."""
    llvm.add_symbol(name, address_in(result))
    description = copy.copy(result.fndesc)
    description.mangled_name = name
    return Callee(result.signature, description, [])


def register_step(step: Callable[..., Any], build: Callable[[tuple[Any, ...]], Callee]) -> None:
    """Where compiled code calls ``step``, call what ``build`` makes for the arguments' types."""
    # numba asks again and again, at each level of calls, so a mistake could take hours to report.
    failures: dict[tuple[Any, ...], NumbaError] = {}

    class Typing(AbstractTemplate):
        key = step

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if keywords:
                raise TypingError("A step takes its arguments by position.")
            arguments = tuple(map(_widened, arguments))
            if arguments not in failures:
                try:
                    return build(arguments).signature
                except NumbaError as error:
                    failures[arguments] = error
            raise failures[arguments]

    infer_global(step, types.Function(Typing))

    @lower_builtin(step, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = build(signature.args)
        context.add_linking_libs(callee.libraries)
        returned = context.call_internal(builder, callee.description, signature, values)
        return impl_ret_borrowed(context, builder, signature.return_type, returned)


def _widened(kind: Any) -> Any:
    """So that one version of a step serves for constants, and for whole numbers of either size."""
    return types.int64 if kind == types.int32 else types.unliteral(kind)


# The time that this process has spent compiling, which does not count towards ``max_time``.


class _CompileClock(event.Listener):
    """numba compiles under one lock, so compilations nest but never overlap."""

    def __init__(self) -> None:
        self._depth = 0
        # The seconds so far, and when the present compilation began. Other threads read the pair.
        self._state: tuple[float, float | None] = (0.0, None)

    def on_start(self, _: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._state = self.seconds(), time.perf_counter()

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._state = self.seconds(), None

    def seconds(self) -> float:
        finished, since = self._state
        return finished if since is None else finished + time.perf_counter() - since


_CLOCK = _CompileClock()
event.register("numba:compile", _CLOCK)
seconds_compiling = _CLOCK.seconds
