"""On-disk state of the last finished level of a multilevel fit."""

import hashlib
import os
import warnings
import zipfile
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from genome3d import __version__
from genome3d._data.levels import ResolutionLevel
from genome3d._typing import Array, PathLike

_DIGEST_LENGTH = 24  # Hexadecimal digits in the file name.


class Checkpoint:
    """A file named by a digest of all inputs of the fit, so that no other fit can load it.

    If `directory` is None, nothing is saved or loaded.
    """

    def __init__(
        self,
        directory: PathLike | None,
        level: ResolutionLevel,
        initial_values: Array,
        *settings: object,
    ) -> None:
        self._path = None
        if directory is not None:
            self._path = Path(directory, f"{_compute_digest(level, initial_values, settings)}.npz")
            self._path.parent.mkdir(parents=True, exist_ok=True)

    @property
    def is_enabled(self) -> bool:
        """Whether `save` writes a file."""
        return self._path is not None

    def load(self) -> dict[str, Array] | None:
        """Return the saved arrays, or None if the file is absent or damaged."""
        if self._path is None or not self._path.exists():
            return None
        try:
            with self._path.open("rb") as file:
                return dict(np.lib.npyio.NpzFile(file))
        except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile):
            message = f"The checkpoint {self._path} is damaged. Restarting the fit."
            warnings.warn(message, stacklevel=2)
            return None

    def save(self, **state: ArrayLike) -> None:
        """Replace the file atomically. On an OSError, warn and keep the previous checkpoint."""
        if self._path is None:
            return
        temporary_path = self._path.with_suffix(f".{os.getpid()}.npz")
        try:
            np.savez(temporary_path, **state)  # type: ignore[arg-type]
            temporary_path.replace(self._path)
        except OSError as error:
            temporary_path.unlink(missing_ok=True)
            cause = error.strerror or error
            warnings.warn(f"The checkpoint {self._path} was not saved: {cause}.", stacklevel=2)

    def remove(self) -> None:
        """Delete the file, if it exists."""
        if self._path is not None:
            self._path.unlink(missing_ok=True)


def _compute_digest(
    level: ResolutionLevel, initial_values: Array, settings: tuple[object, ...]
) -> str:
    digest = hashlib.sha256(repr((__version__, settings)).encode())
    for matrix in chain(level.pairs.map_blocks(lambda _, block: block), [level.unmeasured]):
        for array in (matrix.data, matrix.indices, matrix.indptr):
            digest.update(array)
    for array in (level.weight, level.band_end, level.chains, level.positions, initial_values):
        digest.update(array.tobytes())
    return digest.hexdigest()[:_DIGEST_LENGTH]
