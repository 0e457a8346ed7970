"""ChromSDE's semidefinite program, over a Burer-Monteiro factor Y of the Gram matrix Y Y^T."""

import numpy as np
from scipy import sparse

from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import with_data
from genome3d._kernels.lists.gram_factor import add_squared_stress
from genome3d._kernels.simd import round_up_to_lanes
from genome3d._typing import Array

_RELATIVE_ROUNDING_ERROR = 1e-14  # Of the float64 sums that cancel in the value.


class GramProblem:
    """Sum (q - w^2)^2 / w over pairs with a target distance w, minus `reward` * q over the others.

    q is a squared distance. A negative entry of `target_distances` marks an unmeasured pair, and
    bead i is also unmeasured with all beads from ``band_end[i]`` on. Unmeasured pairs contribute
    nothing. The variables are the rows of Y, in the layout of `pack_factor`.
    """

    ftol_factor = 0.01

    def __init__(self, target_distances: sparse.csr_array, band_end: Array, reward: float) -> None:
        bead_count = len(band_end)
        self.rounding_error = 0.0
        self._csr_arrays = (
            target_distances.indptr.astype(np.int64),
            target_distances.indices.astype(np.int32),
            target_distances.data.astype(np.float64),
        )
        self._pair_count = target_distances.nnz
        self._reward = float(reward)
        self._band_end = band_end
        # Entry (j, i) is 1 if bead j is the first one beyond the band of bead i.
        self._band_end_indicator = sparse.csr_array(
            (np.ones(bead_count), (band_end, np.arange(bead_count))),
            shape=(bead_count + 1, bead_count),
        )[:-1]
        band_start = np.cumsum(self._band_end_indicator.sum(axis=1))
        self._band_sizes = (band_end - band_start)[:, None]
        measured_targets = with_data(target_distances, np.maximum(target_distances.data, 0))
        self._hessian_diagonal = 8 * PairRows(measured_targets).sum_rows()[:, None]

    @staticmethod
    def pack_factor(factor: Array) -> Array:
        """Flatten Y (n, rank), padded to whole SIMD vectors with zero columns, which stay zero."""
        rank = factor.shape[1]
        return np.pad(factor, ((0, 0), (0, round_up_to_lanes(rank) - rank))).ravel()

    def unpack_factor(self, x: Array) -> Array:
        """Return the centered Y, of shape (n, padded rank)."""
        factor = x.reshape(len(self._band_end), -1)
        return factor - factor.mean(axis=0)

    def compute_distances(self, x: Array) -> Array:
        """Return the distance for each stored entry of `target_distances`."""
        factor = self.unpack_factor(x)
        squared_distances = np.empty(self._pair_count)
        add_squared_stress(*self._csr_arrays, 0.0, factor, np.zeros_like(factor), squared_distances)
        return np.sqrt(squared_distances)

    def evaluate(self, x: Array) -> tuple[float, Array]:
        # The reward is summed over the whole band; the kernel cancels it for the stored pairs.
        factor = self.unpack_factor(x)
        repulsion = self._reward * self._apply_band_laplacian(factor)
        total_reward = float(np.vdot(repulsion, factor))
        gradient = -2 * repulsion
        stress = add_squared_stress(*self._csr_arrays, self._reward, factor, gradient, np.empty(0))
        self.rounding_error = _RELATIVE_ROUNDING_ERROR * (stress + total_reward)
        return stress - total_reward, gradient.ravel()

    def update_preconditioner(self, x: Array) -> tuple[float, Array]:
        """Evaluate: the preconditioner is constant."""
        return self.evaluate(x)

    def precondition(self, vector: Array) -> Array:
        return (vector.reshape(len(self._band_end), -1) / self._hessian_diagonal).ravel()

    def measure_change(self, previous_x: Array, x: Array) -> float:
        """Return the relative change of the Gram matrix, which is invariant to rotations of Y."""
        previous_factor = self.unpack_factor(previous_x)
        factor = self.unpack_factor(x)
        previous_squared_norm = np.sum((previous_factor.T @ previous_factor) ** 2)
        squared_norm = np.sum((factor.T @ factor) ** 2)
        inner_product = np.sum((previous_factor.T @ factor) ** 2)
        squared_change = abs(previous_squared_norm + squared_norm - 2 * inner_product)
        return float(np.sqrt(squared_change / squared_norm))

    def _apply_band_laplacian(self, factor: Array) -> Array:
        """For each row of Y, sum its differences from the rows within its band."""
        sums_to_band_end = np.cumsum(factor, axis=0)[self._band_end - 1]
        sums_to_band_start = np.cumsum(self._band_end_indicator @ factor, axis=0)
        return self._band_sizes * factor - (sums_to_band_end - sums_to_band_start)
