"""A Numba compiler for functions that only other compiled functions call.

Numba optimises every function and makes machine code of it, then does both again within each of its callers, and
theirs. Leaving that to the entry point halves the time to compile a kernel, which then runs just as fast.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkedOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """With no machine code, there is nowhere to store a Python environment."""
        return SimpleNamespace(set_env=lambda *_: None)


class InnerCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _LinkedOnly(target.codegen(), "inner"), *rest)
