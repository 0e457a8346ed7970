"""Juicer's .hic files, through hictkpy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hictkpy
import numpy as np
import pandas as pd
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d.io._request import (
    ReadRequest,
    divide_rounding_up,
    expand_bin_ranges,
    merge_bin_ranges,
    select_resolution,
)

# hictkpy's default count type truncates fractions and saturates at 2^31.
_COUNT_TYPE = "float"


class HicFile:
    """A .hic file, with the same reading methods as `CoolerFile`.

    Attributes
    ----------
    resolutions : list of int
        The stored bin sizes in base pairs, ascending.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with _translate_hictkpy_errors():
            self.resolutions = np.sort(hictkpy.MultiResFile(path).resolutions()).tolist()

    def select_level(self, resolution: int | None) -> int:
        """Return the stored resolution from which to compute `resolution`."""
        return select_resolution(self.resolutions, resolution)

    def list_chromosomes(self, resolution: int) -> list[str]:
        with _translate_hictkpy_errors():
            return list(hictkpy.File(self._path, resolution).chromosomes())

    def count_bins(self, resolution: int) -> int:
        with _translate_hictkpy_errors():
            return int(hictkpy.File(self._path, resolution).nbins())

    def list_vectors(self, resolution: int) -> list[str]:
        with _translate_hictkpy_errors():
            return list(hictkpy.File(self._path, resolution).avail_normalizations())

    def read_level(self, resolution: int, request: ReadRequest) -> ContactMap:
        """Read the requested regions and balancing vector at a stored resolution."""
        with _translate_hictkpy_errors():
            file = hictkpy.File(self._path, resolution)
            bins, bin_ids, n_stored_bins = _select_bins(file.chromosomes(), resolution, request)
            if len(bins) == n_stored_bins:
                counts = file.fetch(count_type=_COUNT_TYPE).to_coo()
            else:
                counts = _read_blocks(file, bins)
            bias = _read_bias(file, request.balance)[bin_ids] if request.balance else None
        request.read_report["Format"] = f".hic, bins of {resolution:,} bp"
        return ContactMap(counts, bins=bins, bias=bias)


@contextmanager
def _translate_hictkpy_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError) as error:
        raise ValueError(f"The .hic file is damaged or truncated: {error}") from error


def _select_bins(
    chromosome_sizes: dict[str, int], resolution: int, request: ReadRequest
) -> tuple[pd.DataFrame, Array, int]:
    """Return the bins in the requested regions, their ids in the file, and the file's bin count."""
    names = list(chromosome_sizes)
    sizes = np.array(list(chromosome_sizes.values()))
    bin_counts = [divide_rounding_up(size, resolution) for size in chromosome_sizes.values()]
    chromosome_offsets = np.cumsum([0, *bin_counts])
    offset_by_name = dict(zip(names, chromosome_offsets[:-1].tolist(), strict=True))

    regions = request.parse_regions(names)
    bin_ranges = []
    for region in regions:
        size = chromosome_sizes[region.chrom]
        offset = offset_by_name[region.chrom]
        stop = divide_rounding_up(min(region.end, size), resolution) if region.start < size else 0
        bin_ranges.append((offset + region.start // resolution, offset + stop))
    bin_ids = expand_bin_ranges(merge_bin_ranges(bin_ranges, regions))

    chromosome_codes = np.searchsorted(chromosome_offsets, bin_ids, "right") - 1
    chrom = pd.Categorical.from_codes(chromosome_codes, names)
    start = (bin_ids - chromosome_offsets[chromosome_codes]) * resolution
    end = np.minimum(start + resolution, sizes[chromosome_codes])
    bins = pd.DataFrame({"chrom": chrom, "start": start, "end": end})
    return bins, bin_ids, int(chromosome_offsets[-1])


def _read_bias(file: hictkpy.File, vector_name: str) -> Array:
    """Read a divisive vector for all stored bins, with NaN for those without a value."""
    bias = np.asarray(file.weights(vector_name, divisive=True))
    return np.where(np.isfinite(bias), bias, np.nan)


def _read_blocks(file: hictkpy.File, bins: pd.DataFrame) -> sparse.coo_array:
    """Read the upper triangle, one block for each pair of contiguous segments of `bins`."""
    follows_gap = bins["start"] != bins["end"].shift()
    starts_chromosome = bins["chrom"] != bins["chrom"].shift()
    segment_ids = (follows_gap | starts_chromosome).cumsum()
    queries = [
        f"{segment['chrom'].iloc[0]}\t{segment['start'].iloc[0]}\t{segment['end'].iloc[-1]}"
        for _, segment in bins.groupby(segment_ids)
    ]
    blocks = []
    for row, row_query in enumerate(queries):
        upper_blocks = [
            file.fetch(row_query, column_query, count_type=_COUNT_TYPE, query_type="BED").to_coo()
            for column_query in queries[row:]
        ]
        blocks.append([None] * row + upper_blocks)
    return sparse.block_array(blocks)
