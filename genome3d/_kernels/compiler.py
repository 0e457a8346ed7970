"""Numba's compiler, without the work whose result no kernel uses.

By default, LLVM optimizes each function three times, and emits machine code even for one that is
only ever inlined. Here only a whole kernel is optimized and emitted.
"""

import gc
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.compiler_machinery import PassManager

# Numba's passes for ``with`` blocks, nested functions, `literal_unroll` and array expressions.
_UNUSED_PASSES = (
    "with_lifting",
    "inline_closure_likes",
    "literal_unroll",
    "LiteralPropagation",
    "nopython_rewrites",
)


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, ll_module: binding.ModuleRef) -> None:
        """Skip the function passes, which the module passes repeat."""
        ll_module.data_layout = self._final_module.data_layout


class _InlineLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        """Keep the unoptimized functions for the callers, and emit no machine code for them."""
        self._shared_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")
        _set_linkage(self._final_module, "available_externally")


class KernelCompiler(Compiler):
    """The pipeline of a function that Python calls."""

    library_type = _KernelLibrary

    def compile_extra(self, func: Callable[..., Any]) -> CompileResult:
        """Compile `func` into a new library of `library_type`."""
        self.state.library = self.library_type(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        # A compilation allocates millions of objects, and each collection visits all modules.
        is_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if is_collecting:
                gc.enable()

    def define_pipelines(self) -> list[PassManager]:
        """Return Numba's passes. A user's term keeps all of them."""
        pipelines = super().define_pipelines()
        if self.state.func_id.modname.startswith(f"{__package__}."):
            for pipeline in pipelines:
                pipeline.passes[:] = [
                    (step, description)
                    for step, description in pipeline.passes
                    if step.name() not in _UNUSED_PASSES
                ]
        return pipelines


class InlineCompiler(KernelCompiler):
    """The pipeline of a function that only compiled code calls."""

    library_type = _InlineLibrary


def _set_linkage(module: binding.ModuleRef, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = linkage
