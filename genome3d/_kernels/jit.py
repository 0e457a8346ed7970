"""Compilation and disk caching of kernels."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable
from numpy.typing import ArrayLike, DTypeLike

from genome3d._kernels.cache import KernelCache
from genome3d._kernels.compiler import InlineCompiler, KernelCompiler
from genome3d._typing import Array

JIT_OPTIONS: dict[str, Any] = {
    # Full fastmath would make every test for NaN or infinity false; these flags still vectorize.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    # Kernels never allocate, so they run without reference counting of array slices.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_KERNEL_OPTIONS: Any = JIT_OPTIONS | {"nogil": True, "pipeline_class": KernelCompiler}
# The options of a function that only kernels call.
INLINE_OPTIONS: Any = JIT_OPTIONS | {"forceinline": True, "pipeline_class": InlineCompiler}

# The directories whose functions any kernel may call.
_SHARED_DIRECTORIES = (".", "formulas", "rows")


@cache
def _hash_kernel_sources(directory: Path) -> str:
    """Return a digest of the sources in `directory` and in the shared directories.

    It is part of each cache key: Numba detects edits to a kernel's file, but not to its callees.
    """
    directories = {directory, *(Path(__file__).parent / name for name in _SHARED_DIRECTORIES)}
    digest = hashlib.sha256()
    for path in sorted(path for parent in directories for path in parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:10]


def kernel(function: Callable[..., Any], variant: str = "") -> Callable[..., Any]:
    """Compile `function` on its first call, release the GIL, and cache the code on disk.

    `variant` distinguishes the closures of one function in the names of their symbols and files.
    """
    digest = _hash_kernel_sources(Path(function.__code__.co_filename).parent)
    function.__qualname__ = f"{function.__name__}_{variant}_{digest}"
    compiled = njit(**_KERNEL_OPTIONS)(function)
    # Without a writable cache directory, as on many clusters, each process compiles again.
    with suppress(RuntimeError):
        compiled._cache = KernelCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Register a plain function so that kernels can call and inline it.

    Unlike with `numba.njit`, a kernel that closes over the function can be cached on disk.

    Parameters
    ----------
    function : callable
        A function in Numba's nopython subset that allocates no arrays.

    Returns
    -------
    callable
        The same function.
    """
    return register_jitable(**INLINE_OPTIONS)(function)


def as_read_only(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return a contiguous, read-only view of `values`.

    Numba compiles a kernel once for each combination of read-only and writable arguments.
    """
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
