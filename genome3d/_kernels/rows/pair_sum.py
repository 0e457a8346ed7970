"""The buffers around the row loops, and the choice of a loop."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from genome3d._kernels.bead_table import (
    AXIS_COUNT,
    CHAIN_FIELD,
    HESSIAN_FIELD,
    LOG_WEIGHT_GRADIENT_FIELD,
    OUTPUT_COUNT,
    WEIGHT_FIELD,
)
from genome3d._kernels.formulas.interface import UNMEASURED, Term
from genome3d._kernels.formulas.likelihoods import poisson, power_law
from genome3d._kernels.rows.exact_loop import densify_rows, make_exact_loop, reduce_dense_blocks
from genome3d._kernels.rows.far_field import (
    FAR_FIELD_SCRATCH_ROWS,
    build_source_lists,
    compress_output_masks,
    make_far_field_loop,
    mark_output_rows,
    reduce_sparse_blocks,
)
from genome3d._kernels.rows.neighbor_grid import NeighborGrid
from genome3d._kernels.rows.row_loop import TOTAL_COUNT, make_csr_rows
from genome3d._kernels.rows.tree import COARSE_OPENING_THRESHOLD, OPENING_THRESHOLD, ClusterTree
from genome3d._kernels.simd import (
    LANES,
    aligned_zeros,
    get_padded_width,
    round_down_to_lanes,
    round_up_to_lanes,
)
from genome3d._kernels.threads import ThreadPool, make_atomic_counter, parallel_for
from genome3d._typing import Array

MIN_FAR_FIELD_SPEEDUP = 1.5  # The estimated speedup above which the far field is used.
# Above this many beads, OPENING_THRESHOLD costs a third more time for 0.001 less error.
_MAX_BEADS_FOR_FINE_OPENING = 100_000

# The cost model of the far field, in pairs of the exact loop.
_COST_PER_BEAD = 650
_COARSE_COST_PER_BEAD = 250
_COST_PER_STORED_PAIR = 5

# A smaller block does not pay for waking a thread and for its copy of the outputs.
_PAIRS_PER_BLOCK = 60_000
_PAIRS_PER_FAR_BLOCK = 100_000
_MAX_BLOCKS = 64

_MIN_DENSE_FRACTION = 0.2  # The fraction of stored pairs above which rows are kept dense.
_TOTALS_STRIDE = 16  # The width of a block's totals, padded against false sharing.


class PairSum(ABC):
    """A term summed over the pairs (i, j) with i < j < ``band_end[i]``, and its gradient.

    Write `coords`, `weights`, `chains` and `parameters`; call `evaluate`; then read `gradient`,
    `hessian_diagonal` and `log_weight_gradient`. The partition into blocks depends on the data
    alone, so the result is bitwise the same for any number of threads.

    Attributes
    ----------
    coords, gradient : (n, 4), views of the kernels' buffers.
    weights, chains, hessian_diagonal, log_weight_gradient : (n,), views too.
    parameters : (3,), the two parameters of the term, and the squared trans offset.
    rows : the stored pairs, with their observations.
    outputs : (OUTPUT_COUNT, n), in float64, the buffer behind the output views.
    """

    def __init__(
        self, data: sparse.csr_array, band_end: Array, table: Array, thread_pool: ThreadPool
    ) -> None:
        """`table` has a row of input fields for each bead, in the precision of the sum."""
        bead_count = len(band_end)
        self.rows = make_csr_rows(data, np.arange(1, bead_count + 1), band_end, table.dtype)
        self.parameters = np.zeros(3, table.dtype)
        self.coords = table[:bead_count, :AXIS_COUNT]
        self.weights = table[:bead_count, WEIGHT_FIELD]
        self.chains = table[:bead_count, CHAIN_FIELD]
        self.outputs = np.zeros((OUTPUT_COUNT, bead_count))
        self.gradient = self.outputs[:AXIS_COUNT].T
        self.hessian_diagonal = self.outputs[HESSIAN_FIELD]
        self.log_weight_gradient = self.outputs[LOG_WEIGHT_GRADIENT_FIELD]
        self._thread_pool = thread_pool
        self._no_curvature = np.zeros(0, table.dtype)

    @abstractmethod
    def evaluate(self, rebuild: bool = False, pair_curvature: Array | None = None) -> Array:
        """Return the value, and its derivatives in alpha and in the squared trans offset.

        `pair_curvature` receives the curvature of each stored pair. Without `rebuild`, an
        approximation remains the same smooth function as in the previous call.
        """


def make_block_totals(block_count: int) -> Array:
    """Allocate a row of totals for each block. Only the first TOTAL_COUNT columns are used."""
    return np.zeros((block_count, _TOTALS_STRIDE))


def _partition_work(cumulative_work: Array, work_per_block: int) -> Array:
    """Return the bounds of 2^k blocks of about equal work, given the work before each item."""
    total_work = cumulative_work[-1]
    block_count = 1 << int(np.log2(np.clip(total_work / work_per_block, 1, _MAX_BLOCKS)))
    return np.searchsorted(cumulative_work, np.linspace(0, total_work, block_count + 1))


class ExactSum(PairSum):
    """The sum over every measured pair."""

    def __init__(
        self,
        term: Term,
        data: sparse.csr_array,
        band_end: Array,
        thread_pool: ThreadPool,
        *,
        dtype: DTypeLike,
        extended: bool,
    ) -> None:
        width = round_up_to_lanes(len(band_end))
        self._beads = aligned_zeros((CHAIN_FIELD + 1, width), dtype)
        super().__init__(data, band_end, self._beads.T, thread_pool)
        self._loop = make_exact_loop(term, extended, np.dtype(dtype).name)

        row_ends = round_up_to_lanes(self.rows.band_end)
        row_starts = round_down_to_lanes(self.rows.band_start)
        self._row_offsets = np.append(0, np.cumsum(row_ends - row_starts))
        dense_size = self._row_offsets[-1]
        is_dense = data.nnz > _MIN_DENSE_FRACTION * dense_size
        self._dense_rows = aligned_zeros((dense_size if is_dense else 0,), dtype)
        if is_dense:
            densify_rows(tuple(self.rows), self._row_offsets, self._dense_rows)

        self._block_bounds = _partition_work(self._row_offsets, _PAIRS_PER_BLOCK)
        block_count = len(self._block_bounds) - 1
        self._block_outputs = aligned_zeros((block_count, OUTPUT_COUNT, width), dtype)
        self._block_totals = make_block_totals(block_count)
        thread_count = min(thread_pool.n_threads, block_count)
        self._thread_buffers = [
            tuple(aligned_zeros((2, width), dtype)) for _ in range(thread_count)
        ]

    def evaluate(self, rebuild: bool = False, pair_curvature: Array | None = None) -> Array:
        self._thread_pool.run(
            self._loop,
            self._thread_buffers,
            make_atomic_counter(),
            tuple(self.rows),
            self._row_offsets,
            self._dense_rows,
            self._block_bounds,
            self._beads,
            self.parameters,
            self._block_outputs,
            self._block_totals,
            self._no_curvature if pair_curvature is None else pair_curvature,
        )
        work = self._block_outputs.size
        parallel_for(reduce_dense_blocks, len(self.coords), work, self._block_outputs, self.outputs)
        return self._block_totals[:, :TOTAL_COUNT].sum(axis=0)


class FarFieldSum(PairSum):
    """The Barnes-Hut approximation of the zero-count pairs, plus the exact stored pairs."""

    def __init__(
        self,
        term: Term,
        data: sparse.csr_array,
        band_end: Array,
        thread_pool: ThreadPool,
        *,
        dtype: DTypeLike,
        extended: bool = False,
        coarse: bool = False,
    ) -> None:
        bead_count = len(band_end)
        self._tree = ClusterTree(np.zeros(bead_count), np.zeros(bead_count), dtype)
        table = self._tree.table
        super().__init__(data, band_end, table, thread_pool)
        self._term = term
        self._loop = make_far_field_loop(term, extended, table.dtype.name)
        is_coarse = coarse or bead_count > _MAX_BEADS_FOR_FINE_OPENING
        self._opening_threshold = COARSE_OPENING_THRESHOLD if is_coarse else OPENING_THRESHOLD

        leaf_count = round_up_to_lanes(bead_count) // LANES
        self._source_counts = np.zeros(leaf_count, np.int64)
        self._source_lists = np.zeros((leaf_count, 2 * _COARSE_COST_PER_BEAD), np.int32)
        self._table_outputs = aligned_zeros(table.shape, dtype)
        self._accumulators = aligned_zeros((thread_pool.n_threads, *table.shape), dtype)
        self._has_blocks = False

    def evaluate(self, rebuild: bool = False, pair_curvature: Array | None = None) -> Array:
        rebuild = rebuild or not self._has_blocks
        self._tree.upward_pass(self.parameters[0], update_variances=rebuild)
        if rebuild:
            self._build_source_lists()
            self._build_blocks()
        totals = self._run_loop(pair_curvature)
        self._tree.downward_pass(self._table_outputs)
        self._copy_bead_outputs()
        return totals

    def _build_source_lists(self) -> None:
        """List the sources of each leaf, and enlarge the buffer if a list does not fit."""
        leaf_count = len(self._source_lists)
        thread_count = self._thread_pool.n_threads
        dtype = self.parameters.dtype
        task_arguments = [
            (np.arange(thread, leaf_count, thread_count), np.zeros((AXIS_COUNT, LANES), dtype))
            for thread in range(thread_count)
        ]
        while True:
            self._thread_pool.run(
                build_source_lists,
                task_arguments,
                self._tree.table,
                self._tree.variances,
                self._opening_threshold,
                self._source_counts,
                self._source_lists,
            )
            max_source_count = self._source_counts.max()
            if max_source_count <= self._source_lists.shape[1]:
                return
            self._source_lists = np.zeros((leaf_count, max_source_count * 5 // 4), np.int32)

    def _build_blocks(self) -> None:
        """Partition the leaves into blocks, and allocate the output rows that each writes to."""
        table = self._tree.table
        indptr = self.rows.indptr
        leaf_bounds = np.minimum(np.arange(len(self._source_counts) + 1) * LANES, len(indptr) - 1)
        source_work = LANES * np.append(0, np.cumsum(self._source_counts))
        cumulative_work = source_work + _COST_PER_STORED_PAIR * indptr[leaf_bounds]
        self._block_bounds = _partition_work(cumulative_work, _PAIRS_PER_FAR_BLOCK)
        block_count = len(self._block_bounds) - 1
        self._block_totals = make_block_totals(block_count)

        width = get_padded_width(max(self._source_counts.max(), np.diff(indptr).max()))
        self._thread_buffers = [
            (aligned_zeros((FAR_FIELD_SCRATCH_ROWS, width), table.dtype), accumulator)
            for accumulator in self._accumulators[:block_count]
        ]

        output_masks = np.zeros((block_count, len(table)), bool)
        parallel_for(
            mark_output_rows,
            block_count,
            int(cumulative_work[-1]),
            tuple(self.rows),
            self._source_counts,
            self._source_lists,
            self._block_bounds,
            output_masks,
        )
        self._output_indptr = np.cumsum([0, *map(np.count_nonzero, output_masks)])
        self._output_rows = np.empty(self._output_indptr[-1], np.int32)
        parallel_for(
            compress_output_masks,
            block_count,
            output_masks.size,
            output_masks,
            self._output_indptr,
            self._output_rows,
        )
        self._block_outputs = np.empty((len(self._output_rows), table.shape[1]), table.dtype)
        self._has_blocks = True

    def _run_loop(self, pair_curvature: Array | None) -> Array:
        """Fill the outputs of the table's beads and clusters, and return the totals."""
        self._thread_pool.run(
            self._loop,
            self._thread_buffers,
            make_atomic_counter(),
            tuple(self.rows),
            self._source_counts,
            self._source_lists,
            self._block_bounds,
            self._output_indptr,
            self._output_rows,
            self._tree.table,
            self.parameters,
            self._block_outputs,
            self._block_totals,
            self._no_curvature if pair_curvature is None else pair_curvature,
        )
        parallel_for(
            reduce_sparse_blocks,
            len(self._table_outputs),
            2 * self._block_outputs.size,
            self._output_indptr,
            self._output_rows,
            self._block_outputs,
            self._table_outputs,
        )
        return self._block_totals[:, :TOTAL_COUNT].sum(axis=0)

    def _copy_bead_outputs(self) -> None:
        self.outputs[:] = self._table_outputs[: len(self.coords), :OUTPUT_COUNT].T


class NearFieldSum(FarFieldSum):
    """The exact sum of a term whose zero-count pairs contribute only closer than their weight.

    The source lists stay empty, and a `NeighborGrid` sums those pairs. Stress displaces single
    beads from their chain, so chain segments are poor clusters, and a fit exploits their error.
    """

    def evaluate(self, rebuild: bool = False, pair_curvature: Array | None = None) -> Array:
        if not self._has_blocks:  # The weights are set after construction.
            self._build_blocks()
            self._grid = NeighborGrid(
                self._term, self.weights, self._thread_pool, self.coords.dtype
            )
        totals = self._run_loop(pair_curvature)
        self._copy_bead_outputs()
        totals[0] += self._grid.accumulate(
            self._tree.table, self.parameters, strength=1.0, outputs=self.outputs
        )
        return totals


def make_pair_sum(
    term: Term,
    data: sparse.csr_array,
    band_end: Array,
    thread_pool: ThreadPool,
    *,
    dtype: DTypeLike = np.float32,
    extended: bool = False,
    coarse: bool = False,
    approximate: bool = False,
    bounded: bool = False,
) -> PairSum:
    """Return the sum that the cost model predicts to be fastest.

    Parameters
    ----------
    term : the per-pair formula.
    data : (n, n), upper triangular, the observations or `UNMEASURED`.
    band_end : (n,), the end of the measured columns of each row. A banded map is summed exactly.
    thread_pool : runs the loops.
    dtype : the precision of the loops. float64 is summed exactly unless `approximate`.
    extended : add the trans offset, and compute the derivatives in it and in the log weights.
    coarse : accept a larger error in the far field.
    approximate : allow the far field in float64.
    bounded : a pair with the observation 0 contributes only closer than its weight.
    """
    bead_count = len(band_end)
    cost_per_bead = _COARSE_COST_PER_BEAD if coarse else _COST_PER_BEAD
    far_field_cost = cost_per_bead * bead_count + _COST_PER_STORED_PAIR * data.nnz
    exact_cost = bead_count**2 / 2
    can_approximate = (approximate or dtype == np.float32) and band_end[0] == bead_count
    if not can_approximate or MIN_FAR_FIELD_SPEEDUP * far_field_cost >= exact_cost:
        return ExactSum(term, data, band_end, thread_pool, dtype=dtype, extended=extended)
    if bounded and not extended:
        return NearFieldSum(term, data, band_end, thread_pool, dtype=dtype)
    return FarFieldSum(
        term, data, band_end, thread_pool, dtype=dtype, extended=extended, coarse=coarse
    )


def sum_expected_counts(
    coords: Array,
    weights: Array,
    chains: Array,
    alpha: float,
    squared_trans_offset: float,
    unmeasured: sparse.csr_array,
    band_end: Array,
    thread_pool: ThreadPool,
) -> float:
    """Sum weights[i] * weights[j] * distance^alpha over the measured pairs, in float32.

    `coords` is (n, 3), in units in which a bond has a length of about 1.
    """
    pair_sum = make_pair_sum(
        power_law(poisson),
        UNMEASURED * unmeasured,
        band_end,
        thread_pool,
        extended=squared_trans_offset > 0,
    )
    pair_sum.coords[:, :3] = coords
    pair_sum.weights[:] = weights
    pair_sum.chains[:] = chains
    pair_sum.parameters[:] = (alpha, 0, squared_trans_offset)
    return float(pair_sum.evaluate()[0])
