"""The disk cache of compiled kernels, which concurrent processes can share."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

_DIGEST_LENGTH = 16  # Hexadecimal digits that identify a signature in a file name.


class _SignatureFiles:
    """Numba's `IndexDataCacheFile`, with a separate index for each key.

    A shared index numbers its data files. Two processes that add different keys at once choose
    the same number, and one key then loads the machine code of the other.
    """

    def __init__(self, directory: str, file_prefix: str, source_stamp: object) -> None:
        self._directory = directory
        self._file_prefix = file_prefix
        self._source_stamp = source_stamp

    def load(self, key: object) -> object:
        return self._open_index(key).load(key)

    def save(self, key: object, data: object) -> None:
        self._open_index(key).save(key, data)

    def _open_index(self, key: object) -> IndexDataCacheFile:
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:_DIGEST_LENGTH]
        file_prefix = f"{self._file_prefix}-{digest}"
        return IndexDataCacheFile(self._directory, file_prefix, self._source_stamp)


class KernelCache(FunctionCache):
    """The cache of one kernel. It raises a RuntimeError if no cache directory is writable."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _SignatureFiles(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, sig: object, target_context: BaseContext) -> CompileResult | None:
        """Load machine code without importing Numba's implementations of Python and NumPy."""
        rtsys.initialize(target_context)
        with suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: object, data: CompileResult) -> None:
        """Save machine code. A full disk or an exceeded quota only leaves it uncached."""
        with suppress(OSError):
            self._save_overload(sig, data)
