"""The validated options of a reader, and the bins that they select."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.bins import (
    check_bins,
    get_chromosome_codes,
    make_bins,
    match_chromosome,
    parse_region,
    parse_size,
)

# The maximum number of bins that a reader allocates.
MAX_BINS = 5_000_000
# The exclusive upper bound of a genomic position, in base pairs.
MAX_POSITION = 2**40


class NeedsResolution(ValueError):
    """The file holds positions that are not binned, and no resolution was given."""


class MissingVectorError(ValueError):
    """The balancing vector has no value for a requested chromosome."""


class Region(NamedTuple):
    """A half-open genomic interval, in base pairs."""

    chrom: str
    start: int
    end: int


@dataclass(frozen=True)
class ReadRequest:
    """The validated options of `read_contacts` or `read_diploid`.

    Attributes
    ----------
    regions, resolution, format, columns, ids, repeats
        The parameters of `read_contacts`, with `resolution` in base pairs.
    bin_table : DataFrame or None
        The parameter `bins`, if it is a bin table.
    bin_ids : ndarray of shape (n_bins,) or None
        The ``id`` column of `bin_table`, if it had one.
    chromosome_sizes : mapping or None
        The parameter `bins`, if it maps chromosomes to sizes in base pairs.
    balance : str or None
        The name of a balancing vector that is stored in the file.
    needs_all_bins : bool
        Whether to read the bins outside `regions` too, to align them with a bias file.
    raw_matrix_path : Path or None
        The raw matrix from which HiC-Pro computed the iced matrix being read.
    selector : str
        What follows ``::`` in the name of the file, such as ``/cells/NAME``.
    read_report : dict
        Receives the detected format and the numbers of records that were read and excluded.
    """

    regions: Sequence[str] = ()
    resolution: int | None = None
    bin_table: pd.DataFrame | None = None
    bin_ids: Array | None = None
    chromosome_sizes: Mapping[str, int] | None = None
    balance: str | None = None
    format: str | None = None
    columns: Sequence[str] = ()
    ids: str | None = None
    repeats: str | None = None
    needs_all_bins: bool = False
    raw_matrix_path: Path | None = None
    selector: str = ""
    read_report: dict[str, str] = field(default_factory=dict)

    def resolve_bins(self) -> pd.DataFrame | None:
        """Return the bin table that the parameter `bins` defines, or None without it."""
        if self.chromosome_sizes is None:
            return self.bin_table
        if self.resolution is None:
            raise ValueError("Chromosome sizes need `resolution` to make bins.")
        return tile_chromosomes(self.chromosome_sizes, self.resolution)

    def make_region_bins(self, chromosome_sizes: Mapping[str, int], bin_size: int) -> pd.DataFrame:
        """Make only the bins in the requested regions, so that `MAX_BINS` applies to those."""
        if self.needs_all_bins or not self.regions:
            return tile_chromosomes(chromosome_sizes, bin_size)
        tables = []
        all_regions = self.parse_regions(list(chromosome_sizes))
        for chrom, group in groupby(all_regions, key=attrgetter("chrom")):
            regions = list(group)
            size = chromosome_sizes[chrom]
            bin_ranges = [
                (region.start // bin_size, divide_rounding_up(min(region.end, size), bin_size))
                for region in regions
            ]
            start = bin_size * expand_bin_ranges(merge_bin_ranges(bin_ranges, regions))
            end = np.minimum(start + bin_size, size)
            tables.append(pd.DataFrame({"chrom": chrom, "start": start, "end": end}))
        n_bins = sum(map(len, tables))
        check_bin_count(n_bins)
        return check_bins(pd.concat(tables), n_bins)

    def overlaps_regions(self, chrom: pd.Categorical, start: Array, end: Array) -> Array:
        """Return a mask of the intervals that overlap a requested region; all shapes are (n,).

        A region on a chromosome that `chrom` lacks is skipped, as `chrom` may be from one chunk.
        """
        chromosome_names = list(chrom.categories)
        overlaps = np.full(len(start), self.needs_all_bins or not self.regions)
        for text in self._split_regions(chromosome_names):
            candidate_names = (text, text.rpartition(":")[0])
            if any(match_chromosome(name.strip(), chromosome_names) for name in candidate_names):
                region = self._parse_aligned_region(text, chromosome_names)
                overlaps |= (chrom == region.chrom) & (end > region.start) & (start < region.end)
        return overlaps

    def parse_regions(self, chromosome_names: Sequence[str]) -> list[Region]:
        """Return the requested regions, by default all chromosomes, in genome order."""
        if not self.regions:
            return [Region(name, 0, MAX_POSITION) for name in chromosome_names]
        regions = [
            self._parse_aligned_region(text, chromosome_names)
            for text in self._split_regions(chromosome_names)
        ]
        regions.sort(key=lambda region: (chromosome_names.index(region.chrom), region.start))
        return regions

    def _split_regions(self, chromosome_names: Sequence[str]) -> list[str]:
        return [text for entry in self.regions for text in split_regions(entry, chromosome_names)]

    def _parse_aligned_region(self, text: str, chromosome_names: Sequence[str]) -> Region:
        """Parse one region and extend it to multiples of the resolution."""
        chrom, start, end = parse_region(text, chromosome_names)
        bin_size = self.resolution or 1
        aligned_start = start // bin_size * bin_size
        aligned_end = divide_rounding_up(end, bin_size) * bin_size if end else MAX_POSITION
        return Region(chrom, aligned_start, aligned_end)


def divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def split_regions(text: str, names: Sequence[str] = ()) -> list[str]:
    """Split at commas, except thousands separators and those in the chromosome `names`.

    >>> split_regions("chr1:1,000,000-2,000,000, chr2")
    ['chr1:1,000,000-2,000,000', 'chr2']
    """
    chrom, _, interval = text.rpartition(":")
    if text in names or (chrom in names and "," not in interval):
        return [text]
    parts = re.split(r"(?<!\d),|,(?!\d{3}(?!\d))", text)
    return [part.strip() for part in parts if part.strip()]


def merge_bin_ranges(
    bin_ranges: Sequence[tuple[int, int]], regions: Sequence[Region]
) -> list[tuple[int, int]]:
    """Merge the sorted half-open `bin_ranges` of `regions`, and validate their sizes."""
    merged_ranges: list[tuple[int, int]] = []
    for (start, stop), region in zip(bin_ranges, regions, strict=True):
        if stop <= start and region.start:
            raise ValueError(f"No bin lies in {region.chrom} from position {region.start:,}.")
        if merged_ranges and start <= merged_ranges[-1][1]:
            previous_start, previous_stop = merged_ranges.pop()
            merged_ranges.append((previous_start, max(stop, previous_stop)))
        else:
            merged_ranges.append((start, stop))
    check_bin_count(sum(stop - start for start, stop in merged_ranges))
    return merged_ranges


def expand_bin_ranges(bin_ranges: Sequence[tuple[int, int]]) -> Array:
    """Return the concatenated indices of half-open `bin_ranges`."""
    return np.concatenate([np.arange(start, stop) for start, stop in bin_ranges])


def parse_resolution(resolution: str | int | None) -> int | None:
    """Convert the parameter `resolution` to base pairs, and validate its range."""
    if resolution is None:
        return None
    bin_size = parse_size(resolution)
    if not 0 < bin_size < MAX_POSITION:
        raise ValueError(f"`resolution` must be between 1 and 2^40 base pairs, not {bin_size}.")
    return bin_size


def select_resolution(stored_resolutions: Sequence[int], requested: int | None) -> int:
    """Return the coarsest stored resolution that divides the requested one."""
    choices = ", ".join(map(str, sorted(stored_resolutions)))
    if requested is None:
        if len(stored_resolutions) > 1:
            raise ValueError(
                f"It holds several resolutions: {choices}. Pick one with `resolution`."
            )
        return stored_resolutions[0]
    divisors = [resolution for resolution in stored_resolutions if requested % resolution == 0]
    if not divisors:
        raise ValueError(
            f"The resolution {requested} is not a multiple of a stored one: {choices}."
        )
    return max(divisors)


def check_bin_count(n_bins: int, source: str = "The map") -> None:
    """Raise a ValueError that names `source` if `n_bins` exceeds `MAX_BINS`."""
    if n_bins > MAX_BINS:
        raise ValueError(
            f"{source} implies {n_bins:,} bins, above the limit of {MAX_BINS:,}. "
            "If the file is correct, give a coarser `resolution`."
        )


def tile_chromosomes(chromosome_sizes: Mapping[str, int], resolution: int) -> pd.DataFrame:
    """Call `make_bins` after checking the number of bins that it would allocate."""
    n_bins = sum(divide_rounding_up(size, resolution) for size in chromosome_sizes.values())
    longest = max(chromosome_sizes, key=chromosome_sizes.__getitem__)
    source = f"{longest} up to {chromosome_sizes[longest]:,} in bins of {resolution:,} bp"
    check_bin_count(n_bins, source)
    return make_bins(chromosome_sizes, resolution)


def get_uniform_bin_size(bins: pd.DataFrame) -> int | None:
    """Return the size in base pairs of bins that lie on one grid, or None if they do not."""
    start = bins["start"].to_numpy()
    widths = bins["end"].to_numpy() - start
    # The last bin of each chromosome may be shorter.
    inner_widths = widths[:-1][np.diff(start) > 0]
    if len(inner_widths) == 0:
        return None
    if (inner_widths != widths.max()).any() or (start % inner_widths[0]).any():
        return None
    return int(inner_widths[0])


def assign_coarse_bins(bins: pd.DataFrame, resolution: int) -> Array:
    """Return the index of the bin at `resolution` that contains each bin's start, (n_bins,)."""
    keys = get_chromosome_codes(bins) * MAX_POSITION + bins["start"] // resolution
    return pd.factorize(keys)[0]


def check_bin_table_resolution(bin_table: pd.DataFrame, file_bin_size: int | None) -> None:
    """Raise a ValueError if the bins of a file would each span several bins of `bin_table`."""
    if not file_bin_size:
        return
    table_bin_size = get_uniform_bin_size(bin_table)
    if table_bin_size and table_bin_size % file_bin_size:
        raise ValueError(
            f"Its bins are {file_bin_size:,} wide, which does not divide the bin size of "
            f"`bins`, {table_bin_size:,}."
        )
