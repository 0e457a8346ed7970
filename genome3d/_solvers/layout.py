"""Named blocks of a solver's flat vector."""

import math
from collections.abc import Collection
from types import SimpleNamespace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from genome3d._typing import Array


class Layout:
    """Consecutive blocks of given shapes.

    The blocks named in `transposed` are stored in column-major order, so that coordinates have the
    shape (n, 4) while each axis is contiguous for the kernels.

    >>> layout = Layout(coords=(2, 2), alpha=(1,))
    >>> layout.get_views(layout.make_vector(alpha=-3)).alpha
    array([-3.])
    """

    def __init__(self, transposed: Collection[str] = (), **shapes: tuple[int, ...]) -> None:
        self.size = 0
        self._transposed = transposed
        self._blocks: dict[str, tuple[slice, tuple[int, ...]]] = {}
        for name, shape in shapes.items():
            end = self.size + math.prod(shape)
            self._blocks[name] = (slice(self.size, end), shape)
            self.size = end

    def get_views(self, x: Array) -> SimpleNamespace:
        """Return a writable view of each block of `x`, as an attribute."""
        return SimpleNamespace(**{name: self._get_view(x, name) for name in self._blocks})

    def make_mask(self, name: str) -> Array:
        """Return a boolean vector that is True on one block."""
        return self.make_vector(bool, **{name: True})

    def make_vector(self, dtype: DTypeLike = np.float64, **blocks: ArrayLike) -> Array:
        """Return a vector with the given blocks, and zeros in the other blocks."""
        x = np.zeros(self.size, dtype)
        for name, values in blocks.items():
            self._get_view(x, name)[...] = values
        return x

    def _get_view(self, x: Array, name: str) -> Array:
        span, shape = self._blocks[name]
        return x[span].reshape(shape, order="F" if name in self._transposed else "C")
