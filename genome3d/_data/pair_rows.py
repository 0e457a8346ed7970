"""A filtered view of the stored pixels, for passes over a map that do not copy it."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from genome3d._data.packed_pixels import PackedPixels
from genome3d._data.pixels import get_row_indices, keep_entries, with_data
from genome3d._kernels import pixels as kernels
from genome3d._kernels.jit import as_read_only
from genome3d._kernels.threads import parallel_map
from genome3d._typing import Array

T = TypeVar("T")

# Entries per chunk of work. Temporary arrays of this size stay in the CPU cache.
_CHUNK_ENTRIES = 1 << 19
# Pairs per chunk of `look_up`.
_CHUNK_LOOKUPS = 1 << 12
# Lower bound on a chunk's entries per bin, which amortizes its output of one sum per bin.
_MIN_CHUNK_ENTRIES_PER_BIN = 8
# A merged pixel with a smaller measured fraction is unmeasured.
_MIN_MEASURED_FRACTION = 1e-9


class PairRows:
    """The valid entries of an upper triangle, row by row.

    The chunks of every pass depend on the data alone, so results are bitwise identical for any
    number of threads.

    Parameters
    ----------
    upper : csr_array or canonical PackedPixels of shape (n_bins, n_bins)
        The upper triangle. The first pass sorts its indices in place.
    unmeasured : csr_array of shape (n_bins, n_bins), optional
        Its stored entries are skipped.
    mask : bool ndarray of shape (n_bins,), optional
        The bins where it is false are skipped.
    band : (int ndarray of shape (n_bins,), int), optional
        Positions and cutoff from `compute_band_positions`. Pairs beyond the cutoff are skipped.
    copy_number : ndarray of shape (n_bins,), optional
        Cis entries are multiplied by the larger copy number of their bins.
    include_diagonal : bool
        Whether diagonal entries are valid.

    Examples
    --------
    >>> pairs = PairRows(sparse.csr_array([[9.0, 1, 2], [0, 9, 4], [0, 0, 9]]))
    >>> pairs.nnz, pairs.sum_rows().tolist(), pairs.look_up([2, 1], [0, 1]).tolist()
    (3, [3.0, 5.0, 6.0], [2.0, 0.0])
    """

    def __init__(
        self,
        upper: sparse.csr_array | PackedPixels,
        unmeasured: sparse.csr_array | None = None,
        *,
        mask: Array | None = None,
        band: tuple[Array, int] | None = None,
        copy_number: Array | None = None,
        include_diagonal: bool = False,
    ) -> None:
        self.n_bins = upper.shape[0]
        self.dtype = np.dtype(np.float64) if isinstance(upper, PackedPixels) else upper.dtype
        self.include_diagonal = include_diagonal
        self._upper = upper
        self._unmeasured = sparse.csr_array(upper.shape) if unmeasured is None else unmeasured
        self._positions: Array
        self._positions, self._cutoff = band or (np.zeros(max(upper.shape)), kernels.NO_CUTOFF)
        if mask is not None:
            self._positions = np.where(mask, self._positions, kernels.MASKED_POSITION)
        self._is_unmasked = self._positions != kernels.MASKED_POSITION
        self._is_banded = self._cutoff != kernels.NO_CUTOFF
        self._copy_number = np.zeros(0) if copy_number is None else copy_number
        self._stored_bins: Array | None = None  # Set by `renumber`.
        self._unit = 1.0
        self._cache: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached properties, whose read-only arrays would be restored as writable."""
        state = {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}
        return state | {"_cache": {}}

    def renumber(self, bins: Array, unit: float) -> Self:
        """Return a float32 view of the entries, divided by `unit`, with a row for each of `bins`.

        `bins` is ascending and includes every bin that has a valid entry. A view cannot be
        renumbered again.
        """
        view = copy(self)
        view.n_bins = len(bins)
        view.dtype = np.dtype(np.float32)
        view._stored_bins = bins
        view._unit = unit
        return view

    @cached_property
    def source(self) -> kernels.PixelSource:
        """The entries in the form that the kernels read."""
        upper = self._upper
        empty = np.zeros(0)
        if isinstance(upper, PackedPixels):
            keys = upper.keys
            count_bits = upper.count_bits
            values = upper.overflow_counts
            overflow_indices = upper.overflow_indices
        else:
            upper.sort_indices()
            keys = as_read_only(upper.indices, np.int32).view(np.uint32)
            count_bits = 0
            values = upper.data
            overflow_indices = empty
        is_float32 = values.dtype == np.float32
        self._unmeasured.sort_indices()
        stored_bins = np.zeros(0, np.int64) if self._stored_bins is None else self._stored_bins
        bin_indices = np.zeros(upper.shape[0], np.int32)
        bin_indices[stored_bins] = np.arange(len(stored_bins))
        return kernels.PixelSource(
            indptr=as_read_only(upper.indptr, np.int64),
            keys=as_read_only(keys),
            count_bits=count_bits,
            float64_values=as_read_only(empty if is_float32 else values, np.float64),
            float32_values=as_read_only(values if is_float32 else empty, np.float32),
            overflow_indices=as_read_only(overflow_indices, np.int64),
            unmeasured_indptr=as_read_only(self._unmeasured.indptr, np.int64),
            unmeasured_columns=as_read_only(self._unmeasured.indices, np.int32),
            positions=as_read_only(self._positions, np.int64),
            cutoff=int(self._cutoff),
            is_filtered=bool(self._is_banded or not self._is_unmasked.all()),
            copy_number=as_read_only(self._copy_number, np.float64),
            include_diagonal=self.include_diagonal,
            stored_bins=as_read_only(stored_bins, np.int64),
            bin_indices=as_read_only(bin_indices),
            unit=float(self._unit),
        )

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The original matrix, or for a view from `renumber` a copy of its entries."""
        is_original = self._stored_bins is None and not isinstance(self._upper, PackedPixels)
        return self._upper if is_original else self.to_csr()

    @cached_property
    def indptr(self) -> Array:
        """The number of valid entries before each row, of shape (n_bins + 1,)."""
        _, row_lengths = self._totals
        return np.append(0, np.cumsum(row_lengths.astype(np.int64)))

    @property
    def nnz(self) -> int:
        """The number of valid entries."""
        return int(self.indptr[-1])

    @cached_property
    def coverage(self) -> Array:
        """The row sums of the symmetric matrix, of shape (n_bins,)."""
        row_sums, _ = self._totals
        return as_read_only(row_sums, np.float64)

    @cached_property
    def partner_counts(self) -> Array:
        """The number of valid entries in each row of the symmetric matrix, of shape (n_bins,)."""
        return self.sum_rows(power=0)

    def get_or_compute(self, key: str, compute: Callable[[], T]) -> T:
        """Memoize under `key` a statistic that only these entries and their bins determine."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def sum_rows(self, weights: Array | None = None, power: int = 1) -> Array:
        """Return ``symmetric**power @ weights`` over the valid entries; `power` is 0, 1 or 2."""
        row_sums, _ = self._totals if weights is None and power == 1 else self._sum(weights, power)
        return row_sums.copy()

    def look_up(self, rows: ArrayLike, columns: ArrayLike) -> Array:
        """Return the entries ``symmetric[rows, columns]``, of shape (n_pairs,); 0 if not valid."""
        pair_bins = np.array([rows, columns], np.int64)
        values = np.zeros(pair_bins.shape[1])
        if len(self.source.keys):
            bounds = [*range(0, len(values), _CHUNK_LOOKUPS), len(values)]
            self._run_chunks(list(pairwise(bounds)), kernels.look_up_pairs, pair_bins, values)
        return values

    def get_row_ends(self) -> tuple[Array, Array, Array]:
        """Return `get_entries` of the first and the last valid entry of each nonempty row."""
        bounds = np.column_stack([self.indptr[:-1], self.indptr[1:] - 1])
        return self.get_entries(bounds[np.diff(self.indptr) > 0].ravel())

    def get_entries(self, entry_indices: Array) -> tuple[Array, Array, Array]:
        """Return the rows, columns and values at ascending indices into the valid entries."""
        query_indptr = np.searchsorted(entry_indices, self.indptr)
        rows = np.repeat(np.arange(self.n_bins), np.diff(query_indptr))
        offsets = entry_indices - self.indptr[rows]
        columns = np.empty(len(rows), np.int64)
        values = np.empty(len(rows))
        chunks = self._split_rows(self.indptr)
        arguments = (np.diff(self.indptr), query_indptr, offsets, columns, values)
        self._run_chunks(chunks, kernels.gather_entries, *arguments)
        return rows, columns, values

    def to_csr(self) -> sparse.csr_array:
        """Copy the valid entries to a matrix of `dtype`."""
        blocks = self.map_blocks(lambda _, block: (block.indices, block.data))
        columns, data = _concatenate_entries(blocks, self.nnz, self.dtype)
        return _make_canonical_csr(data, columns, self.indptr, self.n_bins)

    def map_blocks(self, function: Callable[[int, sparse.csr_array], T]) -> Iterator[T]:
        """Yield ``function(first_row, block)`` for a copy of each block of rows, using threads."""
        indptr = self.indptr

        def process_chunk(start: int, stop: int) -> T:
            block_indptr = indptr[start : stop + 1] - indptr[start]
            size = block_indptr[-1]
            columns = np.empty(size + self._max_row_length, np.int32)
            data = np.empty(size + self._max_row_length)
            kernels.copy_rows(start, stop, columns, data, tuple(self.source))
            block = _make_canonical_csr(data[:size], columns[:size], block_indptr, self.n_bins)
            return function(start, block)

        return parallel_map(process_chunk, self._split_rows(indptr))

    def get_symmetric_rows(self, bins: Array) -> sparse.csr_array:
        """Return the rows `bins` (ascending) of the symmetric matrix: (len(bins), n_bins)."""
        selected_indices = np.full(self.n_bins, -1, np.int32)
        selected_indices[bins] = np.arange(len(bins))
        is_selected = selected_indices >= 0

        def slice_block(
            first_row: int, block: sparse.csr_array
        ) -> tuple[sparse.csr_array, sparse.csr_array]:
            entries = np.flatnonzero(is_selected.take(block.indices))
            columns = selected_indices[block.indices[entries]]
            indptr = np.searchsorted(entries, block.indptr)
            column_slice = _make_canonical_csr(block.data[entries], columns, indptr, len(bins))
            return block[np.flatnonzero(is_selected[first_row:][: block.shape[0]])], column_slice

        row_slices, column_slices = zip(*self.map_blocks(slice_block), strict=True)
        return sparse.vstack(row_slices) + sparse.vstack(column_slices).T

    def aggregate(self, groups: Array, weights: Array) -> sparse.csr_array:
        """Sum ``weights[i] * weights[j] * value`` over pairs of groups, into an upper triangle.

        `groups` (labels 0, 1, ...) and `weights` have shape (n_bins,).
        """
        n_groups = int(groups.max()) + 1
        sorted_bins = np.argsort(groups, kind="stable")
        group_indptr = np.searchsorted(groups[sorted_bins], np.arange(n_groups + 1))
        grouping = (groups.astype(np.int32), sorted_bins, group_indptr)
        source, weights = self._mask_by_weights(weights)
        stored_lengths = self._stored_lengths[sorted_bins]
        cumulative_entries = np.append(0, np.cumsum(stored_lengths))[group_indptr]
        row_lengths = np.zeros(n_groups, np.int64)

        def get_capacity(start: int, stop: int) -> int:
            input_size = cumulative_entries[stop] - cumulative_entries[start]
            return min(input_size, (stop - start) * n_groups)

        def aggregate_chunk(start: int, stop: int) -> tuple[Array, Array]:
            chunk_columns = np.empty(get_capacity(start, stop), np.int32)
            chunk_data = np.empty(get_capacity(start, stop))
            accumulator = _make_sparse_accumulator(n_groups)
            out = (row_lengths, chunk_columns, chunk_data)
            size = self._run_kernel(
                start, stop, kernels.aggregate_rows, source, grouping, weights, accumulator, out
            )
            return chunk_columns[:size], chunk_data[:size]

        chunks = parallel_map(aggregate_chunk, self._split_rows(cumulative_entries))
        columns, data = _concatenate_entries(chunks, get_capacity(0, n_groups), self.dtype)
        sums = _make_canonical_csr(data, columns, np.append(0, np.cumsum(row_lengths)), n_groups)
        if (np.diff(groups) < 0).any():  # Unsorted groups put entries below the diagonal.
            return sparse.triu(sums, format="csr") + sparse.tril(sums, -1, format="csr").T
        return sums

    @cached_property
    def _stored_lengths(self) -> Array:
        """The number of stored entries of each row, valid or not."""
        lengths = np.diff(self.source.indptr)
        return lengths if self._stored_bins is None else lengths[self._stored_bins]

    @cached_property
    def _max_row_length(self) -> int:
        return int(self._stored_lengths.max(initial=1))

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        return self._sum(None, power=1)

    def _sum(self, weights: Array | None, power: int) -> tuple[Array, Array]:
        """Return the result of `sum_rows`, and for each row the weight of its valid entries."""
        source, weights = self._mask_by_weights(
            np.ones(self.n_bins) if weights is None else weights
        )
        weight_sums = np.zeros(self.n_bins)

        def sum_chunk(start: int, stop: int) -> Array:
            sums = np.zeros(self.n_bins)
            arguments = (power, weights, sums, weight_sums)
            self._run_kernel(start, stop, kernels.sum_rows, source, *arguments)
            return sums

        chunks = self._split_rows(np.append(0, np.cumsum(self._stored_lengths)))
        row_sums = sum(parallel_map(sum_chunk, chunks), np.zeros(self.n_bins))
        if self._stored_bins is None:
            row_sums[~self._is_unmasked] = 0
        return row_sums, weight_sums

    def _mask_by_weights(self, weights: Array) -> tuple[kernels.PixelSource, Array]:
        """Return a source and weights for a weighted sum, which needs no test of each entry."""
        if self._is_banded or self._stored_bins is not None:
            return self.source, as_read_only(weights, np.float64)
        masked_weights = as_read_only(np.where(self._is_unmasked, weights, 0), np.float64)
        return self.source._replace(is_filtered=False), masked_weights

    def _split_rows(self, cumulative_entries: Array) -> list[tuple[int, int]]:
        chunk_size = max(_CHUNK_ENTRIES, _MIN_CHUNK_ENTRIES_PER_BIN * self.n_bins)
        return split_into_chunks(cumulative_entries, chunk_size)

    def _run_chunks(
        self, chunks: list[tuple[int, int]], loop: Callable[..., None], *arguments: object
    ) -> None:
        """Run a kernel that writes its result in place on all chunks, using threads."""
        list(parallel_map(self._run_kernel, chunks, loop, self.source, *arguments))

    def _run_kernel(
        self,
        start: int,
        stop: int,
        loop: Callable[..., T],
        source: kernels.PixelSource,
        *arguments: object,
    ) -> T:
        """Run a kernel of `_kernels.pixels` on one chunk, with new row buffers."""
        columns = np.empty(self._max_row_length, np.int32)
        values = np.empty(self._max_row_length)
        return loop(start, stop, columns, values, tuple(source), *arguments)


def merge_pixels(
    counts: PairRows, unmeasured: sparse.csr_array, groups: Array, exposure: Array
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Sum an upper triangle over groups of bins, skipping the bins whose `exposure` is 0.

    A partly measured pixel is divided by its measured fraction of exposure. Returns the merged
    counts and the indicator matrix of the wholly unmeasured pixels, both (n_groups, n_groups).
    """
    sums = counts.aggregate(groups, exposure > 0)
    if not unmeasured.nnz:
        return sums, sparse.csr_array(sums.shape, dtype=sums.dtype)
    unmeasured_pairs = PairRows(
        unmeasured.astype(np.float64, copy=False), include_diagonal=counts.include_diagonal
    )
    missing_exposure = unmeasured_pairs.aggregate(groups, exposure)
    group_exposure = np.bincount(groups, exposure)
    rows = get_row_indices(missing_exposure)
    columns = missing_exposure.indices
    measured_fraction = 1 - missing_exposure.data / (group_exposure[rows] * group_exposure[columns])
    is_unmeasured = measured_fraction < _MIN_MEASURED_FRACTION
    values = PairRows(sums, include_diagonal=True).look_up(rows, columns)
    is_stored = values > 0
    if is_stored.any():
        rescaled = values / np.where(is_unmeasured, np.inf, measured_fraction)
        sums[rows[is_stored], columns[is_stored]] = rescaled[is_stored]
        sums.eliminate_zeros()
    pattern = keep_entries(missing_exposure, is_unmeasured & (rows != columns))
    return sums, with_data(pattern, np.ones(pattern.nnz, sums.dtype))


def split_into_chunks(
    cumulative_entries: Array, chunk_size: int = _CHUNK_ENTRIES
) -> list[tuple[int, int]]:
    """Return (start, stop) ranges of about `chunk_size` entries, given a CSR index pointer."""
    targets = range(chunk_size, cumulative_entries[-1], chunk_size)
    bounds = np.searchsorted(cumulative_entries, targets).tolist()
    return list(pairwise(sorted({0, *bounds, len(cumulative_entries) - 1})))


def _concatenate_entries(
    chunks: Iterable[tuple[Array, Array]], capacity: int, dtype: DTypeLike
) -> tuple[Array, Array]:
    """Concatenate columns and values as they arrive. Unused `capacity` is never paged in."""
    columns = np.empty(capacity, np.int32)
    data = np.empty(capacity, dtype)
    size = 0
    for chunk_columns, chunk_data in chunks:
        columns[size : size + len(chunk_data)] = chunk_columns
        data[size : size + len(chunk_data)] = chunk_data
        size += len(chunk_data)
    columns.resize(size, refcheck=False)
    data.resize(size, refcheck=False)
    return columns, data


def _make_sparse_accumulator(size: int) -> tuple[Array, Array, Array]:
    """Return the zeroed sums and two-level bitset that `aggregate_rows` takes."""
    entry_bits = np.zeros(size // kernels.WORD_BITS + 1, np.uint64)
    word_bits = np.zeros(size // kernels.WORD_BITS**2 + 1, np.uint64)
    return np.zeros(size), entry_bits, word_bits


def _make_canonical_csr(
    data: Array, columns: Array, indptr: Array, n_columns: int
) -> sparse.csr_array:
    """Wrap arrays whose rows are known to be sorted and free of duplicates."""
    indptr = indptr.astype(sparse.get_index_dtype(maxval=indptr[-1]))
    matrix = sparse.csr_array((data, columns, indptr), shape=(len(indptr) - 1, n_columns))
    matrix.has_canonical_format = True
    return matrix
