"""A likelihood summed over a tiling, with the buffers of its two passes."""

from typing import NamedTuple

import numpy as np

from genome3d._kernels.formulas.interface import Likelihood
from genome3d._kernels.simd import LANES, aligned_zeros
from genome3d._kernels.threads import make_atomic_counter, parallel_for
from genome3d._kernels.tiles.beads import (
    BEAD_FIELD_COUNT,
    CONTOUR_POSITION,
    INVERSE_RING_LENGTH,
    LEAF_FIELD_COUNT,
    LOCAL_AMPLITUDE,
    LOG_WEIGHT,
    BeadParameters,
    BeadTable,
)
from genome3d._kernels.tiles.clusters import (
    average_clusters,
    distribute_cluster_sums,
    flush_bead_sums,
)
from genome3d._kernels.tiles.loops import (
    COEFFICIENT_SUM,
    GRADIENT_TASK,
    HESSIAN_TASK,
    LEAF_TOTAL_COUNT,
    SQUARED_DISTANCE_TASK,
    TILE_SUM_COUNT,
    accumulate_sources,
    make_leaf_pass,
)
from genome3d._kernels.tiles.stages import BATCH_SIZE, SCRATCH_FIELD_COUNT
from genome3d._kernels.tiles.tiling import TileParameters, Tiling
from genome3d._typing import Array

_TREE_SEGMENT_LENGTH = 128  # Beads in a subtree that one thread traverses within its cache.


class TileEvaluation(NamedTuple):
    """The loss and its derivatives. `gradient` holds views that the next pass overwrites."""

    value: float
    d_alpha: float
    d_correlation_exponent: float
    gradient: BeadParameters


class TileSum:
    """The loss of `observations`, of shape (n_tiles, LANES), as a function of the rows.

    Update `rows` and `parameters`, then evaluate. `sources` and `rows` default to those of
    `tiling`; others must come from `BeadTable.copy_with_parameters`. Where the correlation
    exponent is 0, as in an embedding, pairs within a chain count `cis_weight` times.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        parameters: TileParameters,
        tiling: Tiling,
        observations: Array,
        *,
        sources: BeadTable | None = None,
        rows: BeadTable | None = None,
        cis_weight: float = 1.0,
    ) -> None:
        self.tiling = tiling
        self.observations = observations
        self.sources = sources or tiling.sources
        self.rows = rows or tiling.rows
        dtype = tiling.dtype
        pair_multiplicity = 0.5 if tiling.is_symmetric else 1
        self._kernel_parameters = np.array([*parameters, pair_multiplicity, cis_weight], dtype)
        self._leaf_pass = make_leaf_pass(likelihood, dtype.name)

        mode_count = self.rows.padded_mode_count
        self._thread_buffers = [
            (
                aligned_zeros((mode_count + LEAF_FIELD_COUNT, LANES), dtype),
                aligned_zeros((mode_count, LANES), dtype),
                aligned_zeros((BATCH_SIZE, SCRATCH_FIELD_COUNT, LANES), dtype),
            )
            for _ in tiling.leaf_ranges
        ]
        self._pair_values = tiling.make_tile_array()
        self._tile_sums = np.zeros((len(tiling.tile_sources), TILE_SUM_COUNT), dtype)
        self._leaf_totals = np.zeros((len(tiling.tile_offsets) - 1, LEAF_TOTAL_COUNT))
        self._mode_output = np.zeros((self.rows.bead_count, mode_count), dtype)
        self._field_output = np.zeros((self.rows.bead_count, BEAD_FIELD_COUNT), dtype)
        source_modes, source_fields, _ = self.sources.arrays
        self._source_sums = (
            aligned_zeros(source_modes.shape, dtype),
            aligned_zeros(source_fields.shape, dtype),
        )

        self._segment_count = -(-self.sources.bead_count // _TREE_SEGMENT_LENGTH)
        self._root_size = 1 << self.sources.bead_count.bit_length()
        self._tree_work = 2 * (source_modes.size + 4 * source_fields.size)

    @property
    def parameters(self) -> TileParameters:
        """The shared scalars, in the precision of the kernels."""
        return TileParameters(*self._kernel_parameters[:3])

    @parameters.setter
    def parameters(self, parameters: TileParameters) -> None:
        self._kernel_parameters[:3] = parameters

    def evaluate(self, mode_gradient: Array | None = None) -> TileEvaluation:
        """Compute the loss and its gradient with respect to the rows.

        `mode_gradient` is an optional output buffer of shape (n_rows, padded_mode_count).
        """
        if mode_gradient is None:
            mode_gradient = self._mode_output
        fields = self._field_output
        value, d_alpha, d_exponent, _ = self._run_leaf_pass(GRADIENT_TASK, mode_gradient)
        if self.tiling.is_square:
            self._run_source_pass(fields, mode_gradient)
        gradient = BeadParameters(
            modes=mode_gradient[:, : self.rows.mode_count],
            local_amplitude=fields[:, LOCAL_AMPLITUDE],
            contour_position=fields[:, CONTOUR_POSITION],
            log_weight=fields[:, LOG_WEIGHT],
            inverse_ring_length=fields[:, INVERSE_RING_LENGTH],
        )
        return TileEvaluation(value, d_alpha, d_exponent, gradient)

    def compute_hessian_diagonal(self) -> tuple[BeadParameters, float]:
        """Return the Gauss-Newton Hessian diagonal of the rows, and the saturated loss.

        The modes of a row share one value, so every array has shape (n_rows,).
        """
        *_, saturated_loss = self._run_leaf_pass(HESSIAN_TASK, self._mode_output)
        if self.tiling.is_square:
            self._run_source_pass(self._field_output)
        fields = self._field_output.astype(np.float64)
        hessian_diagonal = BeadParameters(
            modes=fields[:, COEFFICIENT_SUM],
            local_amplitude=fields[:, LOCAL_AMPLITUDE],
            contour_position=fields[:, CONTOUR_POSITION],
            log_weight=fields[:, LOG_WEIGHT],
        )
        return hessian_diagonal, saturated_loss

    def compute_residual_sums(self) -> tuple[Array, Array]:
        """Return the derivatives in the log weights of the rows, and of the sources."""
        self._run_leaf_pass(GRADIENT_TASK, self._mode_output)
        source_fields = np.zeros((self.sources.bead_count, BEAD_FIELD_COUNT), self.tiling.dtype)
        self._run_source_pass(source_fields)
        row_sums = self._field_output[:, LOG_WEIGHT].astype(np.float64)
        return row_sums, source_fields[:, LOG_WEIGHT].astype(np.float64)

    def compute_squared_distances(self) -> Array:
        """Return D, of shape (n_tiles, LANES), in a buffer that the next pass overwrites."""
        self._run_leaf_pass(SQUARED_DISTANCE_TASK, self._mode_output)
        return self._pair_values

    def _run_leaf_pass(self, task: int, mode_output: Array) -> Array:
        """Run the first pass, and return the sums of `_leaf_totals`."""
        if self.tiling.has_clusters:
            self._run_upward_pass()
        self.tiling.thread_pool.run(
            self._leaf_pass,
            self._thread_buffers,
            make_atomic_counter(),
            tuple(self.rows.arrays),
            tuple(self.sources.arrays),
            self.tiling.tile_offsets,
            self.tiling.tile_sources,
            self.observations,
            self._kernel_parameters,
            self.rows.padded_mode_count,
            task,
            self._pair_values,
            self._tile_sums,
            mode_output,
            self._field_output,
            self._leaf_totals,
        )
        return np.einsum("ij->j", self._leaf_totals)

    def _run_source_pass(self, field_output: Array, mode_output: Array | None = None) -> None:
        """Add the derivatives with respect to the sources to the given outputs."""
        row_modes = self.rows.arrays.modes
        if mode_output is None:
            row_modes = row_modes[:0]
            mode_output = np.empty((0, 0), self.tiling.dtype)
        self.tiling.thread_pool.run(
            accumulate_sources,
            [(tile_ranges,) for tile_ranges in self.tiling.source_ranges],
            row_modes,
            self.sources.arrays.modes,
            self.tiling.tile_sources,
            self._pair_values,
            self._tile_sums,
            *self._source_sums,
        )
        outputs = (mode_output, field_output)
        if self.tiling.has_clusters:
            self._run_downward_pass(outputs)
        else:
            bead_count = self.sources.bead_count
            parallel_for(flush_bead_sums, bead_count, self._tree_work, self._source_sums, outputs)

    def _run_upward_pass(self) -> None:
        """Average the clusters within segments in parallel, then the larger ones serially."""
        tables = (self.sources.arrays.modes, self.sources.arrays.fields)
        left_fractions = self.tiling.left_fractions
        parallel_for(
            average_clusters,
            self._segment_count,
            self._tree_work,
            tables,
            left_fractions,
            _TREE_SEGMENT_LENGTH,
            1,
        )
        average_clusters(0, 1, tables, left_fractions, self._root_size, _TREE_SEGMENT_LENGTH)

    def _run_downward_pass(self, outputs: tuple[Array, Array]) -> None:
        """Apply the transpose of `_run_upward_pass` to `_source_sums`, and add it to `outputs`."""
        left_fractions = self.tiling.left_fractions
        distribute_cluster_sums(
            0, 1, self._source_sums, left_fractions, self._root_size, _TREE_SEGMENT_LENGTH, outputs
        )
        parallel_for(
            distribute_cluster_sums,
            self._segment_count,
            self._tree_work,
            self._source_sums,
            left_fractions,
            _TREE_SEGMENT_LENGTH,
            1,
            outputs,
        )
