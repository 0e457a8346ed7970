"""Lists with two genomic loci and a count per line: bg2, BEDPE with counts, and Fit-Hi-C."""

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d.bins import check_bins
from genome3d.io._loci import (
    MIN_GRID_POSITIONS,
    convert_to_half_open,
    infer_resolution,
    locate_positions,
    sort_chromosome_names,
)
from genome3d.io._maps.text.assemble import assemble_contact_map
from genome3d.io._maps.text.records import PairRecordReader
from genome3d.io._maps.text.roles import ColumnIndices
from genome3d.io._request import (
    MAX_BINS,
    NeedsResolution,
    ReadRequest,
    check_bin_table_resolution,
    tile_chromosomes,
)
from genome3d.io._table import TextTable


def read_pixel_list(table: TextTable, columns: ColumnIndices, request: ReadRequest) -> ContactMap:
    """Read pixels into the requested bin table, or else into bins inferred from their loci."""
    reader = PairRecordReader(table, columns)
    pixels = reader.read()
    reader.report_counts(len(pixels), "lines", request)

    locus_indices, encoded_loci = pd.factorize(np.concatenate([pixels["locus1"], pixels["locus2"]]))
    first, second = locus_indices.reshape(2, -1)
    chrom, start = reader.decode_loci(encoded_loci)
    chromosome_order = _infer_chromosome_order(chrom, first, second)
    loci = pd.DataFrame({"chrom": chrom.reorder_categories(chromosome_order), "start": start})
    has_intervals = "end1" in pixels and not _are_single_bases(pixels, request)
    if has_intervals:
        end = np.zeros(len(loci), np.int64)
        end[first] = pixels["end1"].to_numpy()
        end[second] = pixels["end2"].to_numpy()
        loci["start"], loci["end"] = convert_to_half_open(start, end)

    bin_size = _infer_bin_size(loci, request)
    bins = request.bin_table
    if bins is None:
        bins = _make_locus_bins(loci, bin_size, request)
    elif has_intervals or len(loci) >= MIN_GRID_POSITIONS:
        check_bin_table_resolution(bins, bin_size)

    positions = loci["start"]
    if has_intervals and not bin_size:
        positions = (loci["start"] + loci["end"]) // 2
    locus_bins = locate_positions(bins, chrom, positions.to_numpy())
    is_outside = locus_bins < 0
    if is_outside.any():
        row = int(np.argmax(is_outside[first] | is_outside[second]))
        locus = loci.iloc[first[row] if is_outside[first[row]] else second[row]]
        message = f"{locus['chrom']}:{locus['start']:,} lies outside the bins or sizes given"
        table.raise_at_row(pixels.index[row], message)

    counts = pixels["count"].to_numpy()
    return assemble_contact_map(
        first, second, counts, locus_bins=locus_bins, bins=bins, repeats=request.repeats
    )


def _are_single_bases(pixels: pd.DataFrame, request: ReadRequest) -> bool:
    """Return whether intervals of at most 1 bp are positions, as opposed to bin numbers."""
    if (pixels["end1"] - pixels["start1"]).max() > 1:
        return False
    has_bins = request.resolution is not None or request.bin_table is not None
    return has_bins or pixels["start2"].max() >= MAX_BINS


def _infer_chromosome_order(chrom: pd.Categorical, first: Array, second: Array) -> list[str]:
    """Return the file's order if either side is grouped by chromosome, then the natural order.

    `chrom` has shape (n_loci,); `first` and `second`, of shape (n_pixels,), index it.
    """
    file_order = []
    for locus_indices in (first, second):
        pixel_chrom = chrom.take(locus_indices)
        run_names = pixel_chrom[np.diff(pixel_chrom.codes, prepend=-1) != 0]
        if len(run_names.unique()) == len(run_names):
            file_order = list(run_names)
            break
    return file_order + sort_chromosome_names(list(set(chrom.categories) - set(file_order)))


def _infer_bin_size(loci: pd.DataFrame, request: ReadRequest) -> int | None:
    """Return the spacing in base pairs of the grid on which `loci` lie, or None without one."""
    start = loci["start"].to_numpy()
    if "end" in loci:
        max_width = int((loci["end"] - start).max())
        return max_width if max_width > 0 and not (start % max_width).any() else None
    # The last bin of a chromosome is shorter, so its midpoint is off the grid.
    last_start = loci.groupby("chrom", observed=True)["start"].transform("max")
    is_inner = loci["start"] < last_start
    if is_inner.sum() >= MIN_GRID_POSITIONS:
        start = start[is_inner]
    return infer_resolution(start, request.resolution)


def _make_locus_bins(
    loci: pd.DataFrame, bin_size: int | None, request: ReadRequest
) -> pd.DataFrame:
    """Return uniform bins that cover `loci`; without a bin size, the disjoint loci themselves."""
    bin_size = bin_size or request.resolution
    if bin_size is None:
        if "end" in loci:
            bins = loci.sort_values(["chrom", "start"])
            previous_end = bins.groupby("chrom", observed=True)["end"].shift()
            if not (bins["start"] < previous_end).any():
                return check_bins(bins, len(bins))
        raise NeedsResolution("Its positions lie on no grid of bins. Give `resolution` or `bins`.")
    end = loci["end"] if "end" in loci else (loci["start"] // bin_size + 1) * bin_size
    observed_sizes = end.groupby(loci["chrom"], observed=True).max().to_dict()
    return tile_chromosomes(request.chromosome_sizes or observed_sizes, bin_size)
