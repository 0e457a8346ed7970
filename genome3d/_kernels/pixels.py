"""Loops over the stored pixels of a map that skip masked, unmeasured and out-of-band entries.

All loops share their first five arguments: the half-open range `start`, `stop` to process, the
buffers `columns` and `values` with capacity for the longest row, and the fields of a
`PixelSource` as a plain tuple, which Numba dispatches faster than a named one.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from genome3d._kernels.integers import count_trailing_zeros
from genome3d._kernels.jit import inline, kernel
from genome3d._typing import Array

# Upper bound on the length of a chromosome, in base pairs.
CHROMOSOME_SPAN = 1 << 40
# The band position of a masked bin: farther than `NO_CUTOFF` from every other position.
MASKED_POSITION = -(1 << 62)
# A band cutoff that admits every pair of unmasked bins.
NO_CUTOFF = 1 << 61
# A column beyond those of any map.
END_COLUMN = 1 << 31
# Bits in one word of a bitset.
WORD_BITS = 64
# The base-2 logarithm of `WORD_BITS`.
_WORD_SHIFT = 6

SourceFields: TypeAlias = tuple[Any, ...]  # A `PixelSource` as a plain tuple.


class PixelSource(NamedTuple):
    """A matrix in CSR order, and the rules that select and transform its valid entries.

    All forms of storage have one type, so that each loop is compiled once. The arrays that a
    form does not need are empty.

    Attributes
    ----------
    indptr, keys, count_bits
        A key is ``column << count_bits | count``. If `count_bits` is 0, the value of an entry is
        in `float64_values` or in `float32_values` instead.
    overflow_indices
        The ascending entries whose counts do not fit their keys, and are in `float64_values`.
    unmeasured_indptr, unmeasured_columns
        The entries that are not valid.
    positions, cutoff
        An entry is valid only if the positions of its bins differ by at most `cutoff`.
    is_filtered
        If false, the positions of the columns are not tested.
    copy_number
        If it is not empty, values are multiplied by `compute_copy_factor`.
    stored_bins, bin_indices, unit
        If `stored_bins` is not empty, the loops see only these ascending bins, renumbered by
        `bin_indices`. Values are then divided by `unit`, and rounded to float32.
    """

    indptr: Array
    keys: Array
    count_bits: int
    float64_values: Array
    float32_values: Array
    overflow_indices: Array
    unmeasured_indptr: Array
    unmeasured_columns: Array
    positions: Array
    cutoff: int
    is_filtered: bool
    copy_number: Array
    include_diagonal: bool
    stored_bins: Array
    bin_indices: Array
    unit: float


@inline
def find_lower_bound(sorted_values: Array, start: int, stop: int, value: int) -> int:
    """Return the first index in [start, stop) whose entry is at least `value`, or `stop`."""
    while start < stop:
        middle = (start + stop) // 2
        if sorted_values[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def compute_copy_factor(first_copies: Array, second_copies: Array, is_cis: Array) -> Array:
    """Return the factor that makes a count proportional to both copy numbers.

    A trans count already scales with their product. A cis count scales with the smaller copy
    number only, so its factor is the larger one. Takes scalars in kernels, or NumPy arrays.
    """
    return is_cis * np.maximum(first_copies, second_copies) + (1 - is_cis)


@inline
def _drop_unmeasured(
    source: PixelSource, row: int, entry_count: int, columns: Array, values: Array
) -> int:
    """Remove the unmeasured entries from the row buffers, and return the number that remain."""
    excluded = source.unmeasured_columns
    stop = source.unmeasured_indptr[row + 1]
    cursor = find_lower_bound(excluded, source.unmeasured_indptr[row], stop, columns[0])
    kept_count = 0
    for k in range(entry_count):
        while cursor < stop and excluded[cursor] < columns[k]:
            cursor += 1
        columns[kept_count] = columns[k]
        values[kept_count] = values[k]
        kept_count += cursor == stop or excluded[cursor] != columns[k]
    return kept_count


@inline
def get_row_entries(source: PixelSource, row: int) -> tuple[int, int]:
    """Return the half-open range of the stored entries of `row`, valid or not."""
    stored_row = source.stored_bins[row] if len(source.stored_bins) else row
    return source.indptr[stored_row], source.indptr[stored_row + 1]


@inline
def find_entry(source: PixelSource, start: int, stop: int, column: int) -> int:
    """Return the first entry in [start, stop) of a row from `column` on, or `stop`."""
    if len(source.stored_bins):
        column = source.stored_bins[column] if column < len(source.stored_bins) else END_COLUMN
    return find_lower_bound(source.keys, start, stop, column << source.count_bits)


@inline
def _decode_entries(
    source: PixelSource, start: int, stop: int, columns: Array, values: Array
) -> None:
    """Copy the columns and the values of all entries in [start, stop) to the buffers."""
    # Unsigned indices avoid Numba's wraparound check, so that the loops vectorize.
    first = np.uint64(start)
    size = np.uint64(stop - start)
    count_bits = np.uint32(source.count_bits)
    count_mask = np.uint32((1 << source.count_bits) - 1)
    for k in range(size):
        columns[k] = source.keys[first + k] >> count_bits
        values[k] = np.int32(source.keys[first + k] & count_mask)
    if count_bits:
        indices = source.overflow_indices
        overflow = find_lower_bound(indices, np.int64(0), len(indices), start)
        while overflow < len(indices) and indices[overflow] < stop:
            values[indices[overflow] - start] = source.float64_values[overflow]
            overflow += 1
    elif len(source.float32_values):
        for k in range(size):
            values[k] = source.float32_values[first + k]
    else:
        for k in range(size):
            values[k] = source.float64_values[first + k]


@kernel  # Not inline, so that it is compiled once and not into each loop.
def read_entries(
    source: PixelSource, row: int, start: int, stop: int, columns: Array, values: Array
) -> int:
    """Copy the valid entries in [start, stop) of `row` to the buffers, and return their number."""
    stored_row = source.stored_bins[row] if len(source.stored_bins) else row
    row_position = source.positions[stored_row]
    if row_position == MASKED_POSITION or start == stop:
        return 0
    if source.keys[start] >> source.count_bits == stored_row and not source.include_diagonal:
        start += 1
    _decode_entries(source, start, stop, columns, values)
    entry_count = stop - start
    if source.is_filtered:
        entry_count = 0
        for k in range(np.uint64(stop - start)):  # The append is branchless.
            column = np.uint32(columns[k])
            columns[np.uint64(entry_count)] = column
            values[np.uint64(entry_count)] = values[k]
            entry_count += abs(source.positions[column] - row_position) <= source.cutoff
    unmeasured_indptr = source.unmeasured_indptr
    if entry_count and unmeasured_indptr[stored_row] < unmeasured_indptr[stored_row + 1]:
        entry_count = _drop_unmeasured(source, stored_row, entry_count, columns, values)
    if len(source.copy_number):
        row_copies = source.copy_number[stored_row]
        for k in range(np.uint64(entry_count)):
            column = np.uint32(columns[k])
            if abs(source.positions[column] - row_position) <= CHROMOSOME_SPAN:
                values[k] *= compute_copy_factor(row_copies, source.copy_number[column], True)
    if len(source.stored_bins):
        for k in range(np.uint64(entry_count)):
            columns[k] = source.bin_indices[np.uint32(columns[k])]
        for k in range(np.uint64(entry_count)):
            values[k] = np.float32(values[k] / source.unit)
    return entry_count


@inline
def _read_row(source: PixelSource, row: int, columns: Array, values: Array) -> int:
    start, stop = get_row_entries(source, row)
    return read_entries(source, row, start, stop, columns, values)


@kernel
def sum_rows(
    start: int,
    stop: int,
    columns: Array,
    values: Array,
    fields: SourceFields,
    power: int,
    weights: Array,
    out: Array,
    weight_sums: Array,
) -> None:
    """Add ``value**power`` to `out` at both bins of an entry, times the other bin's weight.

    `power` is 0, 1 or 2. `weight_sums` receives for each row the sum of the
    weights of its entries' columns. It, `weights` and `out` have shape (n_bins,).
    """
    source = PixelSource(*fields)
    for row in range(start, stop):
        entry_count = np.uint64(_read_row(source, row, columns, values))
        if power != 1:
            for k in range(entry_count):
                values[k] = values[k] * values[k] if power else 1.0
        row_sum = 0.0
        weight_sum = 0.0
        row_weight = weights[row]
        for k in range(entry_count):
            weight = weights[np.uint32(columns[k])]
            row_sum += values[k] * weight
            weight_sum += weight
        for k in range(entry_count):
            out[np.uint32(columns[k])] += values[k] * row_weight
        out[row] += row_sum
        weight_sums[row] = weight_sum


@kernel
def copy_rows(start: int, stop: int, columns: Array, values: Array, fields: SourceFields) -> None:
    """Concatenate the rows in the buffers, which need that much capacity in addition."""
    source = PixelSource(*fields)
    offset = 0
    for row in range(start, stop):
        offset += _read_row(source, row, columns[offset:], values[offset:])


@kernel
def gather_entries(
    start: int,
    stop: int,
    columns: Array,
    values: Array,
    fields: SourceFields,
    row_lengths: Array,
    query_indptr: Array,
    offsets: Array,
    out_columns: Array,
    out_values: Array,
) -> None:
    """Gather from row i the valid entries at ``offsets[query_indptr[i] : query_indptr[i + 1]]``.

    `row_lengths` has the number of valid entries of each row. The offsets of a row ascend.
    """
    source = PixelSource(*fields)
    for row in range(start, stop):
        first_entry, end_entry = get_row_entries(source, row)
        # The stored offset of a valid entry exceeds its own by at most this number.
        invalid_count = end_entry - first_entry - row_lengths[row]
        read_start = read_stop = 0  # The offsets of the valid entries in the buffers.
        for k in range(query_indptr[row], query_indptr[row + 1]):
            if offsets[k] >= read_stop:
                # The first entry needs only a prefix of the row, and any other only a suffix.
                range_start = first_entry + offsets[k]
                range_stop = end_entry if offsets[k] else first_entry + invalid_count + 1
                entry_count = read_entries(source, row, range_start, range_stop, columns, values)
                read_start = row_lengths[row] - entry_count if offsets[k] else 0
                read_stop = read_start + entry_count
            out_columns[k] = columns[offsets[k] - read_start]
            out_values[k] = values[offsets[k] - read_start]


@kernel
def look_up_pairs(
    start: int,
    stop: int,
    columns: Array,
    values: Array,
    fields: SourceFields,
    pair_bins: Array,
    out: Array,
) -> None:
    """Write the values of the pairs [start, stop) of `pair_bins`, of shape (2, n_pairs)."""
    source = PixelSource(*fields)
    for k in range(start, stop):
        row = min(pair_bins[0, k], pair_bins[1, k])
        column = max(pair_bins[0, k], pair_bins[1, k])
        first_entry, end_entry = get_row_entries(source, row)
        entry = find_entry(source, first_entry, end_entry, column)
        next_entry = min(entry + 1, end_entry)
        entry_count = read_entries(source, row, entry, next_entry, columns, values)
        is_valid = entry_count > 0 and columns[0] == column
        out[k] = values[0] if is_valid else 0


@kernel
def aggregate_rows(
    start: int,
    stop: int,
    columns: Array,
    values: Array,
    fields: SourceFields,
    grouping: tuple[Array, Array, Array],
    weights: Array,
    accumulator: tuple[Array, Array, Array],
    out: tuple[Array, Array, Array],
) -> int:
    """Sum the groups [start, stop) against all groups, and return the number of entries written.

    `grouping` holds the group of each bin, the bins sorted by group, and the index pointer of the
    groups into those. `accumulator` is a zeroed sparse accumulator: one sum per group, and a
    two-level bitset of the nonzero sums. `out` holds the row lengths, the columns and the data.
    """
    source = PixelSource(*fields)
    groups, sorted_bins, group_indptr = grouping
    sums, group_bits, word_bits = accumulator
    out_lengths, out_columns, out_data = out
    offset = 0
    for group in range(start, stop):
        for row in sorted_bins[group_indptr[group] : group_indptr[group + 1]]:
            row_weight = weights[row]
            for k in range(np.uint64(_read_row(source, row, columns, values))):
                column = np.uint32(columns[k])
                column_group = np.uint64(np.uint32(groups[column]))
                previous_sum = sums[column_group]
                sums[column_group] = previous_sum + row_weight * weights[column] * values[k]
                if previous_sum == 0 and _set_bit(group_bits, column_group):
                    _set_bit(word_bits, column_group >> np.uint64(_WORD_SHIFT))
        row_offset = offset
        for top_index in range(len(word_bits)):
            while word_bits[top_index]:
                word_index = _pop_lowest_bit(word_bits, top_index)
                while group_bits[word_index]:
                    out_column = _pop_lowest_bit(group_bits, word_index)
                    out_columns[offset] = out_column
                    out_data[offset] = sums[out_column]
                    is_included = out_column != group or source.include_diagonal
                    offset += sums[out_column] != 0 and is_included
                    sums[out_column] = 0
        out_lengths[group] = offset - row_offset
    return offset


@inline
def _set_bit(bitset: Array, index: np.uint64) -> bool:
    """Set bit `index`, and return whether its word was zero before."""
    word_index = index >> np.uint64(_WORD_SHIFT)
    word = bitset[word_index]
    bitset[word_index] = word | np.uint64(1) << (index & np.uint64(WORD_BITS - 1))
    return word == 0


@inline
def _pop_lowest_bit(bitset: Array, word_index: int) -> int:
    """Clear the lowest set bit of a word, and return its index in the bitset."""
    index = WORD_BITS * word_index + count_trailing_zeros(bitset[word_index])
    bitset[word_index] &= bitset[word_index] - np.uint64(1)
    return index
