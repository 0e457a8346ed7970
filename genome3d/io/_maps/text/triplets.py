"""Three columns: two ids and a count, as in HiC-Pro, Juicer dumps, 3DMax and COO files.

An id is a 0-based or 1-based bin number, or a position in base pairs.
"""

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d.bins import match_chromosome
from genome3d.io._loci import (
    MIN_GRID_POSITIONS,
    factorize_pixel_ends,
    infer_chromosome_name,
    infer_resolution,
    locate_positions,
)
from genome3d.io._maps.text.assemble import assemble_contact_map
from genome3d.io._maps.text.roles import ColumnIndices
from genome3d.io._request import (
    ReadRequest,
    check_bin_count,
    check_bin_table_resolution,
    tile_chromosomes,
)
from genome3d.io._table import TextTable

# Ids that lie on no grid are bin numbers unless the largest exceeds this value...
_MAX_SPARSE_BIN_NUMBER = 100_000
# ... and their median exceeds this multiple of the number of distinct ids.
_MAX_BIN_NUMBER_SPARSITY = 100
# The minimum number of distinct ids from which a grid with outliers is inferred.
_MIN_DOMINANT_GRID_IDS = 10
# The minimum spacing of such a grid, in base pairs.
_MIN_DOMINANT_GRID_SPACING = 100
# More than this fraction of the distinct ids must lie on such a grid.
_MIN_DOMINANT_GRID_FRACTION = 0.8
# The end of the error messages about an ambiguous index base.
_INDEX_BASE_HINT = "Give `ids='0-based'` or `ids='1-based'`."


def read_triplets(table: TextTable, columns: ColumnIndices, request: ReadRequest) -> ContactMap:
    """Read triplets, and infer the meaning of their ids unless `request.ids` states it."""
    frame = table.read()
    row_ids = table.parse_positions(frame[columns["start1"]])
    column_ids = table.parse_positions(frame[columns["start2"]])
    counts = table.parse_counts(frame[columns["count"]])
    n_lines = len(counts) + table.n_dropped_rows
    request.read_report["Read"] = f"{len(counts):,} of {n_lines:,} lines"
    if _is_header_a_pixel(table, row_ids, column_ids, request):
        return read_triplets(TextTable(table.path, numbered_header=False), columns, request)
    first, second, ids = factorize_pixel_ends(row_ids, column_ids)

    def reject_ids(is_invalid: Array, message: str) -> None:
        """Raise at the first line with an invalid id; `is_invalid` has the shape of `ids`."""
        if is_invalid.any():
            row = np.argmax(is_invalid[first] | is_invalid[second])
            invalid_id = ids[first[row] if is_invalid[first[row]] else second[row]]
            table.raise_at_row(frame.index[row], f"{invalid_id} {message}")

    bin_size = infer_resolution(ids, request.resolution)
    if request.ids in (None, "bp") and request.bin_table is None:
        dominant_spacing = _find_dominant_spacing(ids, bin_size)
        if dominant_spacing:
            bin_size = dominant_spacing
            message = f"is off the grid of {bin_size:,} that the other positions lie on"
            reject_ids(_find_off_grid_positions(ids, bin_size), message)

    chrom = infer_chromosome_name(table.path, request)
    if _are_base_pairs(ids, bin_size, request):
        bins, locus_bins = _map_positions_to_bins(ids, bin_size, chrom, request)
        request.read_report["Read"] += ", with positions in base pairs"
    else:
        bins, locus_bins = _map_numbers_to_bins(ids, counts, chrom, request)
    is_outside = (locus_bins < 0) | (locus_bins >= len(bins))
    reject_ids(is_outside, f"lies outside the table of {len(bins):,} bins")
    return assemble_contact_map(
        first, second, counts, locus_bins=locus_bins, bins=bins, repeats=request.repeats
    )


def _is_header_a_pixel(
    table: TextTable, row_ids: Array, column_ids: Array, request: ReadRequest
) -> bool:
    """Return whether a first row 0, 1, 2 is a pixel, as opposed to the header of pandas."""
    if not table.has_numbered_header or table.n_columns != 3:
        return False
    is_pixel_repeated = (row_ids + column_ids == 1).any()
    if is_pixel_repeated or request.ids in ("1-based", "bp") or infer_resolution(column_ids):
        return False
    is_zero_based = request.ids == "0-based" or not (row_ids.all() and column_ids.all())
    if not is_zero_based and table.separator != ",":
        raise ValueError(f"Its first row, 0 1 2, may be a header or a count. {_INDEX_BASE_HINT}")
    return is_zero_based


def _find_dominant_spacing(ids: Array, bin_size: int | None) -> int | None:
    """Return the spacing of a grid coarser than `bin_size` that holds most of the distinct ids."""
    if len(ids) < _MIN_DOMINANT_GRID_IDS:
        return None
    spacings = np.sort(np.diff(np.sort(ids)))
    median_spacing = int(spacings[len(spacings) // 2])
    if median_spacing < max(_MIN_DOMINANT_GRID_SPACING, 2 * (bin_size or 0)):
        return None
    offsets = ids % median_spacing
    on_grid_fraction = (offsets == np.median(offsets)).mean()
    return median_spacing if on_grid_fraction > _MIN_DOMINANT_GRID_FRACTION else None


def _find_off_grid_positions(positions: Array, bin_size: int) -> Array:
    """Return a mask of the distinct positions whose offset in their bin is not the median one."""
    offsets = positions % bin_size
    is_off_grid = offsets != np.median(offsets)
    # The last bin may be shorter, and then its midpoint is off the grid.
    last_spacing = np.ptp(np.sort(positions)[-2:])
    if last_spacing <= bin_size:
        is_off_grid[positions.argmax()] = False
    return is_off_grid


def _are_base_pairs(ids: Array, bin_size: int | None, request: ReadRequest) -> bool:
    """Return whether ids are positions. Bin numbers are nearly consecutive, and fit their table."""
    if request.ids:
        return request.ids == "bp"
    max_median = _MAX_BIN_NUMBER_SPARSITY * len(ids)
    is_sparse = ids.max() > _MAX_SPARSE_BIN_NUMBER and np.median(ids) > max_median
    if not bin_size and not is_sparse:
        return False
    if request.bin_table is None:
        return True
    id_limit = len(request.bin_table) if request.bin_ids is None else request.bin_ids.max() + 1
    return bool((ids >= id_limit).mean() > 0.5)


def _map_positions_to_bins(
    positions: Array, bin_size: int | None, chrom: str, request: ReadRequest
) -> tuple[pd.DataFrame, Array]:
    """Return the bins of one chromosome, and the index of the bin of each position."""
    bin_table = request.bin_table
    if bin_table is not None:
        if len(positions) >= MIN_GRID_POSITIONS:
            check_bin_table_resolution(bin_table, bin_size)
        chrom = _select_chromosome(chrom, list(bin_table["chrom"].cat.categories))
        bins = bin_table[bin_table["chrom"] == chrom].reset_index(drop=True)
        position_chrom = pd.Categorical.from_codes(np.zeros(len(positions), int), [chrom])
        return bins, locate_positions(bins, position_chrom, positions)
    bin_size = bin_size or request.resolution
    if bin_size is None:
        raise ValueError(
            f"Its positions, up to {positions.max():,}, lie on no grid. "
            "Give `resolution` if they are base pairs, or `ids` if they are bin numbers."
        )
    if request.chromosome_sizes is None:
        chromosome_size = int(positions.max() // bin_size + 1) * bin_size
    else:
        chrom = _select_chromosome(chrom, list(request.chromosome_sizes))
        chromosome_size = request.chromosome_sizes[chrom]
    return tile_chromosomes({chrom: chromosome_size}, bin_size), positions // bin_size


def _select_chromosome(chrom: str, chromosome_names: list[str]) -> str:
    """Return the only one of `chromosome_names`, or the one that matches `chrom`."""
    if len(chromosome_names) == 1:
        return chromosome_names[0]
    matched_name = match_chromosome(chrom, chromosome_names)
    if not matched_name:
        raise ValueError("The chromosome of its positions is unknown. Give `region`.")
    return matched_name


def _map_numbers_to_bins(
    ids: Array, counts: Array, chrom: str, request: ReadRequest
) -> tuple[pd.DataFrame, Array]:
    """Return the bins, and the index of the bin of each bin number, which may be out of range."""
    bins = request.resolve_bins()
    base = _infer_index_base(ids, counts, bins, request)
    request.read_report["Read"] += f", with bins numbered from {base}"
    if bins is None:
        n_bins = max(int(ids.max()) - base + 1, 1)
        check_bin_count(n_bins, f"The bin number {ids.max():,}")
        bin_size = request.resolution or 1
        bins = tile_chromosomes({chrom: n_bins * bin_size}, bin_size)
    if request.bin_ids is None:
        return bins, ids - base
    rebased_bin_ids = request.bin_ids - request.bin_ids.min() + base
    return bins, pd.Index(rebased_bin_ids).get_indexer(ids)


def _infer_index_base(
    ids: Array, counts: Array, bins: pd.DataFrame | None, request: ReadRequest
) -> int:
    """Return the number that the file gives to the first bin."""
    if request.ids:
        return 1 if request.ids == "1-based" else 0
    bin_ids = request.bin_ids
    if ids.min() == 0 and (bin_ids is None or bin_ids.min() < 2):
        return 0
    if bin_ids is not None:
        # Some versions of iced write 0-based ids for a 1-based bin table.
        is_raw = not request.raw_matrix_path and (counts == np.rint(counts)).all()
        if is_raw or bin_ids.min() != 1 or ids.max() >= bin_ids.max():
            return int(bin_ids.min())
    elif bins is not None:
        if ids.max() >= len(bins):
            return 1
    elif ids.min() == 1 or not request.resolution:
        # Without genomic positions, the base only adds or removes an empty first bin.
        return 1
    return _infer_base_from_raw_matrix(ids, request)


def _infer_base_from_raw_matrix(ids: Array, request: ReadRequest) -> int:
    """Return the only base for which all ids occur in HiC-Pro's 1-based raw matrix, or raise."""
    if request.raw_matrix_path:
        raw_ids = TextTable(request.raw_matrix_path).read().iloc[:, :2].to_numpy()
        bases = [base for base in (0, 1) if np.isin(ids + 1 - base, raw_ids).all()]
        if len(bases) == 1:
            return bases[0]
    raise ValueError(
        f"Its bins {ids.min()} to {ids.max()} may count from 0 or from 1. {_INDEX_BASE_HINT}"
    )
