"""Compiling a function only to be linked into the kernels that call it.

Numba optimises each function together with everything that it calls, and makes machine code of
it, at every level of a chain of calls. Only the kernel at the top is ever run, so the rest of that
work is half of a mixture's compile time, spent for nothing.
"""

from typing import Any

from numba.core.compiler import Compiler

#: Numba's own names for the steps that are replaced. Without them it compiles as usual.
_STEPS = ("_optimize_final_module", "_finalize_final_module", "_get_module_for_linking")


class LinkOnly(Compiler):
    """A pipeline whose result can be called from compiled code, but not from Python."""

    def compile_extra(self, function: Any) -> Any:
        library = self.state.targetctx.codegen().create_library(function.__qualname__)
        if all(hasattr(library, step) for step in _STEPS):
            finish = library._finalize_final_module

            def finish_without_code() -> None:
                library._finalized = True
                library._get_module_for_linking()
                for defined in library._final_module.functions:
                    if not defined.is_declaration:
                        defined.linkage = "available_externally"
                finish()

            library._optimize_final_module = lambda: None
            library._finalize_final_module = finish_without_code
            self.state.library = library
        return super().compile_extra(function)
