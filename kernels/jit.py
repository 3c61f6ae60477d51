"""The decorators that compile Numba kernels, with a disk cache that cannot go stale."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys


class _OptimisedOnce(JITCodeLibrary):
    """Numba runs LLVM's optimiser three times, to prune reference counts. Kernels have none."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = str(self.codegen.target_data)

    def _optimize_final_module(self) -> None:
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _Pipeline(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = _OptimisedOnce(self.state.targetctx.codegen(), function.__qualname__)
        library.enable_object_caching()
        self.state.library = library
        return super().compile_extra(function)


class _QuickCache(FunctionCache):
    """Numba imports its whole compiler before it loads from a cache, which takes half a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels never allocate, so they need no reference counts
    "pipeline_class": _Pipeline,
}

# Full fastmath would erase the checks for NaN and infinity.
_ANY_ORDER = {"reassoc", "contract", "nsz"}

# Numba only watches a kernel's own file, not those of its callees. It names cache files after
# the function, so a digest of all the sources goes into that name.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:10]

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for this lock forever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel(function: Callable[..., Any], any_order: bool = False) -> Any:
    """Compile a loop that Python calls."""
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(function, fastmath=any_order and _ANY_ORDER, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
        compiled._cache = _QuickCache(function)
    return compiled


def any_order_kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop whose sums may be reordered, so that they vectorise."""
    return kernel(function, any_order=True)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small part of other kernels."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def viewer(function: Callable[..., Any]) -> Any:
    """A part that returns a view of an array, which without reference counts no function may."""
    return numba.njit(function, inline="always", no_cpython_wrapper=True, **_OPTIONS)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a part of other kernels that is too large or too rarely run to inline."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def by_type(declaration: Callable[..., Any], inline: bool = True) -> Any:
    """Register a function that picks, from Numba's argument types, the body of `declaration`."""
    return numba.extending.overload(
        declaration, strict=False, jit_options={"forceinline": inline, **_OPTIONS}
    )
