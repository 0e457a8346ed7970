"""A `PairSum` of several parts: lists of pairs, a term with a cutoff, and all pairs at count 0."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from genome3d._kernels.bead_table import FIELD_COUNT, OUTPUT_COUNT
from genome3d._kernels.formulas.interface import Term
from genome3d._kernels.rows.neighbor_grid import NeighborGrid
from genome3d._kernels.rows.pair_sum import PairSum, make_block_totals
from genome3d._kernels.rows.row_loop import TOTAL_COUNT
from genome3d._kernels.simd import LANES, aligned_zeros, get_padded_width, round_up_to_lanes
from genome3d._kernels.threads import ThreadPool
from genome3d._typing import Array

# Each block has a copy of the outputs, whose cost must be small relative to the block's work.
_PAIRS_PER_LIST_BLOCK = 20_000
_MIN_BLOCK_PAIRS_PER_BEAD = 2
_MAX_LIST_BLOCKS = 8

# The displacement that triggers a rebuild of the far field: about the distance of close pairs.
_MAX_DISPLACEMENT = 1.0


class PairList:
    """A kernel of `genome3d._kernels.lists.loops`, with its pairs.

    `bead_indices` is (2 or 4, n_pairs), with -1 for a missing bead, and `data` is
    (n_data_rows, n_pairs). If `parameters` is empty, the loop receives those of the sum.
    """

    def __init__(
        self,
        loop: Callable[..., None],
        bead_indices: Array,
        data: Array,
        parameters: Sequence[float] = (),
    ) -> None:
        self.loop = loop
        self.parameters = np.array(parameters, np.float32)
        self.width = get_padded_width(bead_indices.shape[1])
        self.table_rows = _interleave_pairs(bead_indices + 1, self.width, np.int32)
        self.data = _interleave_pairs(data, self.width, np.float32)
        homolog_count = len(bead_indices) // 2
        self.curvature_count = homolog_count**2 * self.width

    def get_bead_pairs(self) -> tuple[Array, Array]:
        """Return the two beads of each curvature that the loop writes, flattened."""
        first, second = np.split(self.table_rows - 1, 2)
        homolog_count = len(first)
        return (
            np.repeat(first, homolog_count, axis=0).ravel(),
            np.tile(second, (homolog_count, 1)).ravel(),
        )


def _interleave_pairs(rows: Array, width: int, dtype: DTypeLike) -> Array:
    """Pad each row to `width`, and assign a contiguous segment of it to each lane.

    Consecutive pairs often share a bead, and within one vector their updates would serialize.
    """
    padded = np.zeros(width, dtype)
    interleaved = aligned_zeros((len(rows), width), dtype)
    for row, out in zip(rows, interleaved, strict=True):
        padded[: len(row)] = row
        out.reshape(-1, LANES)[:] = padded.reshape(LANES, -1).T
    return interleaved


class CutoffTerm(NamedTuple):
    """`strength` times a term over all pairs, whose first parameter is its cutoff."""

    term: Term
    parameters: Sequence[float]
    strength: float


class CompositeSum(PairSum):
    """The sum of `pair_lists`, `cutoff_term` and `zero_count_sum`, in float32."""

    def __init__(
        self,
        bead_count: int,
        thread_pool: ThreadPool,
        pair_lists: Sequence[PairList],
        cutoff_term: CutoffTerm | None = None,
        zero_count_sum: PairSum | None = None,
    ) -> None:
        # Row 0 is a sentinel of weight 0, for missing beads and for padding.
        self._table = aligned_zeros((bead_count + 1, FIELD_COUNT), np.float32)
        pairs, self._curvature_order = _merge_pair_lists(pair_lists, bead_count)
        super().__init__(pairs, np.full(bead_count, bead_count), self._table[1:], thread_pool)
        self._pair_lists = pair_lists
        self._cutoff_term = cutoff_term
        if cutoff_term is not None:
            radii = np.full(bead_count, np.sqrt(cutoff_term.parameters[0]))
            self._grid = NeighborGrid(cutoff_term.term, radii, thread_pool, np.float32)
        self._zero_count_sum = zero_count_sum
        self._coords_at_rebuild = np.zeros(self.coords.shape)

        max_pair_count = max(pair_list.width for pair_list in pair_lists)
        pairs_per_block = max(_PAIRS_PER_LIST_BLOCK, _MIN_BLOCK_PAIRS_PER_BEAD * bead_count)
        max_block_count = np.clip(max_pair_count / pairs_per_block, 1, _MAX_LIST_BLOCKS)
        block_count = 1 << int(np.log2(max_block_count))
        self._block_outputs = aligned_zeros((block_count, *self._table.shape), np.float32)

    def evaluate(self, rebuild: bool = False, pair_curvature: Array | None = None) -> Array:
        block_totals = self._sum_pair_lists(pair_curvature)
        if self._cutoff_term is not None:
            block_totals[0, 0] += self._grid.accumulate(
                self._table[1:],
                parameters=np.array(self._cutoff_term.parameters, np.float32),
                strength=float(self._cutoff_term.strength),
                outputs=self.outputs,
            )
        if self._zero_count_sum is not None:
            block_totals[0, :TOTAL_COUNT] += self._add_zero_counts(self._zero_count_sum, rebuild)
        return block_totals[:, :TOTAL_COUNT].sum(axis=0)

    def _sum_pair_lists(self, pair_curvature: Array | None) -> Array:
        """Overwrite `outputs` with those of the lists, and return the totals of each block."""
        block_outputs = self._block_outputs
        block_outputs[:] = 0
        block_count = len(block_outputs)
        block_totals = make_block_totals(block_count)
        list_curvature = self._no_curvature
        if pair_curvature is not None:
            curvature_count = sum(pair_list.curvature_count for pair_list in self._pair_lists)
            list_curvature = np.empty(curvature_count, np.float32)

        thread_count = self._thread_pool.n_threads
        curvature_offset = 0
        for pair_list in self._pair_lists:
            bounds = round_up_to_lanes(np.linspace(0, pair_list.width, block_count + 1).astype(int))
            task_arguments = [
                (start, end, block_outputs[block], block_totals[block])
                for block, (start, end) in enumerate(pairwise(bounds.tolist()))
            ]
            for first_block in range(0, block_count, thread_count):
                self._thread_pool.run(
                    pair_list.loop,
                    task_arguments[first_block : first_block + thread_count],
                    pair_list.table_rows,
                    pair_list.data,
                    self._table,
                    pair_list.parameters if len(pair_list.parameters) else self.parameters,
                    list_curvature[curvature_offset:],
                )
            curvature_offset += pair_list.curvature_count

        for summand in block_outputs[1:]:
            block_outputs[0] += summand
        self.outputs[:] = block_outputs[0, 1:, :OUTPUT_COUNT].T
        if pair_curvature is not None:
            pair_curvature[:] = list_curvature[self._curvature_order]
        return block_totals

    def _add_zero_counts(self, zero_count_sum: PairSum, rebuild: bool) -> Array:
        """Add the outputs of `zero_count_sum` to `outputs`, and return its totals."""
        zero_count_sum.coords[:] = self.coords
        zero_count_sum.weights[:] = self.weights
        zero_count_sum.chains[:] = self.chains
        zero_count_sum.parameters[:] = self.parameters
        # The attraction of listed pairs is exact, so their repulsion must not use stale clusters.
        rebuild = rebuild or abs(self.coords - self._coords_at_rebuild).max() > _MAX_DISPLACEMENT
        if rebuild:
            self._coords_at_rebuild = self.coords.copy()
        totals = zero_count_sum.evaluate(rebuild=bool(rebuild))
        self.outputs += zero_count_sum.outputs
        return totals


def _merge_pair_lists(
    pair_lists: Sequence[PairList], bead_count: int
) -> tuple[sparse.csr_array, Array]:
    """Return the upper-triangular pattern of all pairs, and each entry's index among the lists.

    A pair that is in several lists has several entries.
    """
    first, second = np.hstack([pair_list.get_bead_pairs() for pair_list in pair_lists])
    rows = np.minimum(first, second)
    columns = np.maximum(first, second)
    valid_indices = np.flatnonzero(rows >= 0)
    pair_count = len(valid_indices)
    # A counting sort by row that keeps duplicates: convert a matrix with one column per pair.
    sorted_pairs = sparse.csc_array(
        (columns[valid_indices], rows[valid_indices], np.arange(pair_count + 1)),
        shape=(bead_count, pair_count),
    ).tocsr()
    sorted_columns = sorted_pairs.data
    pattern = sparse.csr_array(
        (sorted_columns, sorted_columns, sorted_pairs.indptr), shape=(bead_count, bead_count)
    )
    return pattern, valid_indices[sorted_pairs.indices]
