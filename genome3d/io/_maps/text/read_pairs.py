"""Lists with one read pair per line, such as .pairs, BEDPE, HiC-Pro's and Juicer's."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d.bins import match_chromosome
from genome3d.io._loci import locate_positions, sort_chromosome_names
from genome3d.io._maps.text.assemble import assemble_contact_map
from genome3d.io._maps.text.records import OUTSIDE_BINS, OUTSIDE_REGION, PairRecordReader
from genome3d.io._maps.text.roles import SIDES, ColumnIndices
from genome3d.io._request import NeedsResolution, ReadRequest
from genome3d.io._table import TextTable

# The number of lines that are parsed at a time.
_READS_PER_CHUNK = 250_000
# The columns of encoded loci in the frames of `PairRecordReader`.
_LOCUS_COLUMNS = ["locus1", "locus2"]
# The maximum number of chromosomes that a message lists.
_MAX_EXAMPLE_NAMES = 9
# A header line with the name and the size of a chromosome.
_SIZE_LINE = re.compile(r"#(?:chromsize|chromosome):\W+?([^\s,;\"]+)[^\w\n]+(\d+)")


class BinnedReads(NamedTuple):
    """Read pairs, aggregated by their two bins and any phases.

    Attributes
    ----------
    pixels : DataFrame
        The number of read pairs in ``reads``, with ``phase1`` and ``phase2`` if the file has
        phases. A pixel may have several rows.
    locus_indices : ndarray of shape (2, n_pixels)
        The two loci of each row of `pixels`.
    locus_bins : ndarray of shape (n_loci,)
        The row of `bins` that contains each locus.
    bins : DataFrame
        The bin table.
    """

    pixels: pd.DataFrame
    locus_indices: Array
    locus_bins: Array
    bins: pd.DataFrame


def read_pair_list(table: TextTable, columns: ColumnIndices, request: ReadRequest) -> ContactMap:
    """Count the read pairs between each two bins."""
    binned_reads = bin_read_pairs(table, columns, request)
    first, second = binned_reads.locus_indices
    return assemble_contact_map(
        first,
        second,
        binned_reads.pixels["reads"].to_numpy(),
        locus_bins=binned_reads.locus_bins,
        bins=binned_reads.bins,
        repeats="sum",
    )


def bin_read_pairs(table: TextTable, columns: ColumnIndices, request: ReadRequest) -> BinnedReads:
    """Aggregate read pairs chunk by chunk, in memory proportional to the pixels of the regions."""
    if request.resolution is None and request.bin_table is None:
        raise NeedsResolution("It holds single read pairs. Give `resolution` or `bins`.")
    reader = PairRecordReader(table, columns)
    binner = _ReadBinner(table, reader, request)
    keys = _LOCUS_COLUMNS + [role for role in columns if role.startswith("phase")]
    chunks = []
    for reads in reader.read_chunks(_READS_PER_CHUNK):
        chunks.append(binner.bin_chunk(reads)[keys].assign(reads=1))
        # Aggregating only when the number of rows has doubled keeps the total cost linear.
        if sum(map(len, chunks[1:])) > len(chunks[0]):
            chunks = [pd.concat(chunks).groupby(keys, as_index=False, sort=False).sum()]
    binner.check_chromosome_names()
    pixels = pd.concat(chunks)
    reader.report_counts(int(pixels["reads"].sum()), "read pairs", request)

    bins = binner.make_bin_table()
    locus_indices, loci = pd.factorize(pixels[_LOCUS_COLUMNS].to_numpy().ravel("F"))
    chrom, positions = reader.decode_loci(loci)
    locus_bins = locate_positions(bins, chrom, positions)
    return BinnedReads(pixels, locus_indices.reshape(2, -1), locus_bins, bins)


class _ReadBinner:
    """Assigns reads to the requested bin table, or else to bins of the requested resolution."""

    def __init__(self, table: TextTable, reader: PairRecordReader, request: ReadRequest) -> None:
        self._table = table
        self._reader = reader
        self._request = request
        self._bin_size = request.resolution or 1
        self._chromosome_sizes = request.chromosome_sizes or _parse_chromosome_sizes(table)
        # The end of the last bin with a read, by chromosome code.
        self._observed_sizes = np.zeros(0, np.int64)

    def bin_chunk(self, reads: pd.DataFrame) -> pd.DataFrame:
        """Return the reads within the bins and regions, with each locus at the start of its bin."""
        bin_table = self._request.bin_table
        n_new_chromosomes = len(self._reader.chromosome_names) - len(self._observed_sizes)
        for name in self._reader.chromosome_names[len(self._observed_sizes) :]:
            self._chromosome_sizes = _merge_haplotypes(self._chromosome_sizes, name)
        self._observed_sizes = np.pad(self._observed_sizes, (0, n_new_chromosomes))
        is_outside_bins = np.zeros(len(reads), bool)
        is_outside_region = np.zeros(len(reads), bool)
        invalid_positions = np.zeros(len(reads), np.int64)  # 0 if both ends are valid.

        for side in SIDES:
            chrom, start = self._reader.decode_loci(reads[f"locus{side}"].to_numpy())
            if "end1" in reads:
                positions = (start + reads[f"end{side}"].to_numpy()) // 2
            else:
                positions = np.maximum(start - 1, 0)  # Unlike intervals, positions are 1-based.
            bin_start = positions // self._bin_size * self._bin_size
            bin_end = bin_start + self._bin_size
            np.maximum.at(self._observed_sizes, chrom.codes, bin_end)
            if bin_table is not None:
                bin_indices = locate_positions(bin_table, chrom, positions)
                bin_start = bin_table["start"].to_numpy()[bin_indices]
                bin_end = bin_table["end"].to_numpy()[bin_indices]
                is_outside_bins |= bin_indices < 0
            elif self._chromosome_sizes:
                sizes = self._look_up_sizes()[chrom.codes]
                is_beyond_end = (positions >= sizes) & (sizes > 0)
                invalid_positions = np.where(is_beyond_end, start, invalid_positions)
                is_outside_bins |= sizes == 0
            is_outside_region |= ~self._request.overlaps_regions(chrom, bin_start, bin_end)
            reads[f"locus{side}"] += bin_start - start

        self._table.reject_rows(
            invalid_positions > 0,
            pd.Series(invalid_positions, reads.index),
            "the position {:,} exceeds the size given for its chromosome",
        )
        reads = self._reader.exclude_rows(reads, is_outside_bins, OUTSIDE_BINS)
        return self._reader.exclude_rows(reads, is_outside_region[~is_outside_bins], OUTSIDE_REGION)

    def check_chromosome_names(self) -> None:
        """Raise a ValueError if no chromosome of the reads is in the bin table or has a size."""
        if self._request.bin_table is None:
            expected_names = list(self._chromosome_sizes)
        else:
            expected_names = list(self._request.bin_table["chrom"].cat.categories)
        names = self._reader.chromosome_names
        if not names or not expected_names:
            return
        if not any(match_chromosome(name, expected_names) for name in names):
            examples = expected_names[:_MAX_EXAMPLE_NAMES]
            raise ValueError(f"No chromosome, such as {names[0]}, matches a name in {examples}.")

    def make_bin_table(self) -> pd.DataFrame:
        """Return the bins, after the last chunk. Without sizes, they end at the last read."""
        if self._request.bin_table is not None:
            return self._request.bin_table
        chromosome_sizes = self._chromosome_sizes
        if not chromosome_sizes:
            names = self._reader.chromosome_names
            observed_sizes = dict(zip(names, self._observed_sizes.tolist(), strict=True))
            chromosome_sizes = {name: observed_sizes[name] for name in sort_chromosome_names(names)}
        return self._request.make_region_bins(chromosome_sizes, self._bin_size)

    def _look_up_sizes(self) -> Array:
        """Return the size in base pairs for each chromosome code, or 0 if it is unknown."""
        sizes = self._chromosome_sizes
        matched_names = [
            name if name in sizes else match_chromosome(name, list(sizes))
            for name in self._reader.chromosome_names
        ]
        return np.array([0 if name is None else sizes[name] for name in matched_names], int)


def _parse_chromosome_sizes(table: TextTable) -> Mapping[str, int]:
    """Return the sizes on the ``#chromsize:`` lines of a .pairs file, or hickit's equivalent."""
    entries = _SIZE_LINE.findall("\n".join(table.header_lines))
    return {name: int(size) for name, size in entries}


def _merge_haplotypes(sizes: Mapping[str, int], read_chromosome: str) -> Mapping[str, int]:
    """Remove the suffixes of two haplotypes from `sizes`, if a read's chromosome lacks them.

    ``pairtools phase`` renames chr1_hap1 and chr1_hap2 to chr1 in the reads, but not in the header.
    """
    if match_chromosome(read_chromosome, list(sizes)) is not None:
        return sizes
    pattern = re.compile(re.escape(read_chromosome) + r"([\W_].+)")
    suffixes = sorted((match[1] for match in map(pattern.fullmatch, sizes) if match), key=len)
    if len(suffixes) < 2:
        return sizes
    suffix_pattern = re.compile(f"({re.escape(suffixes[0])}|{re.escape(suffixes[1])})$")
    merged_sizes: dict[str, int] = {}
    for name, size in sizes.items():
        stem = suffix_pattern.sub("", name)
        merged_sizes[stem] = max(size, merged_sizes.get(stem, 0))
    return merged_sizes
