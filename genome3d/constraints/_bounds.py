"""The common form of all constraints: rows of bounded distances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from genome3d._data.pixels import get_row_indices
from genome3d._kernels.distances import compute_anchored_distances
from genome3d._typing import Array


@dataclass(frozen=True)
class DistanceBounds:
    """Row r requires ``lower[r] <= |weights[r] @ coords - anchors[r]| <= upper[r]``.

    `weights` has the shape (n_rows, n_beads), and `anchors` (n_rows, 3). An absent bound is
    infinite. `keys` identify a row across rebuilds of a neighbor list.
    """

    weights: sparse.csr_array
    anchors: Array
    lower: Array
    upper: Array
    keys: Array

    @classmethod
    def from_weights(
        cls,
        weights: sparse.csr_array,
        *,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = np.inf,
        anchor: Sequence[float] = (0, 0, 0),
        keys: Array | None = None,
    ) -> Self:
        """Broadcast the other arguments over the rows. A `lower` of 0 means no lower bound."""
        ones = np.ones(weights.shape[0])
        return cls(
            weights=weights,
            anchors=np.outer(ones, np.array(anchor)),
            lower=np.where(np.greater(lower, 0), lower, -np.inf) * ones,
            upper=np.multiply(upper, ones),
            keys=np.arange(len(ones)) if keys is None else keys,
        )

    @classmethod
    def concatenate(cls, blocks: Sequence["DistanceBounds"]) -> "DistanceBounds":
        """Join the rows of `blocks`, sorted by key. Of rows with equal keys, the first is kept."""
        bounds = cls(
            weights=sparse.vstack([block.weights for block in blocks], format="csr"),
            anchors=np.concatenate([block.anchors for block in blocks]),
            lower=np.concatenate([block.lower for block in blocks]),
            upper=np.concatenate([block.upper for block in blocks]),
            keys=np.concatenate([block.keys for block in blocks]),
        )
        _, first_rows = np.unique(bounds.keys, return_index=True)
        return bounds[first_rows]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Array) -> "DistanceBounds":
        return DistanceBounds(
            weights=self.weights[rows],
            anchors=self.anchors[rows],
            lower=self.lower[rows],
            upper=self.upper[rows],
            keys=self.keys[rows],
        )

    @cached_property
    def entry_indices(self) -> tuple[Array, Array]:
        """The row and the bead of each stored weight."""
        return get_row_indices(self.weights).astype(np.int64), self.weights.indices.astype(np.int64)

    @property
    def is_anchored(self) -> Array:
        """True for a distance from a fixed point, whose weights sum to 1 and not to 0."""
        return self.weights.sum(axis=1) > 0.5

    def average_anchored_rows(self, points: Array) -> Array:
        """Average `points` (n_rows, 3) over the anchored rows, weighted by 1 / upper^2."""
        row_weights = self.is_anchored / self.upper**2
        return row_weights @ points / (row_weights.sum() or 1.0)

    def compute_distances_and_derivatives(self, coords: Array) -> tuple[Array, Array]:
        """Return each row's distance at `coords` (n_beads, 3), and derivatives (n_entries, 3).

        Each stored weight has the derivative of its row's distance in its bead's coordinates.
        """
        distances = np.empty(len(self))
        derivatives = np.empty((3, self.weights.nnz))
        compute_anchored_distances(
            self.weights.indptr.astype(np.int64),
            self.entry_indices[1],
            self.weights.data,
            self.anchors,
            np.ascontiguousarray(coords.T),
            distances,
            derivatives,
        )
        return distances, derivatives.T

    def compute_distances(self, coords: Array) -> Array:
        """Return each row's distance at `coords` of shape (n_beads, 3)."""
        return self.compute_distances_and_derivatives(coords)[0]

    def compute_excess(self, distances: Array) -> Array:
        """Return the amount above each upper bound, or the negative amount below the lower one."""
        return distances - distances.clip(self.lower, self.upper)

    def compute_violations(self, coords: Array) -> Array:
        """Return each row's absolute excess at `coords`, relative to the violated bound."""
        distances = self.compute_distances(coords)
        excess = self.compute_excess(distances)
        return np.abs(excess) / np.where(excess != 0, distances - excess, 1)
