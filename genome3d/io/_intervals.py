"""Genomic intervals: reading BED and BEDPE tables, and averaging over bins."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.bins import BIN_COLUMNS, get_chromosome_codes
from genome3d.io._escaping import unescape_name
from genome3d.io._files import PathLike, annotate_read_errors
from genome3d.io._genes import is_annotation_file, read_genes
from genome3d.io._homologs import expand_homologs
from genome3d.io._loci import encode_chromosomes
from genome3d.io._request import MAX_POSITION
from genome3d.io._table import TextTable

# The six positional columns of BEDPE.
PAIR_COLUMNS = [f"{name}{side}" for side in "12" for name in BIN_COLUMNS]
# The accepted names of the chromosome, start and end columns, in lower case without punctuation.
_INTERVAL_ALIASES = (
    ("chrom", "chr", "chromosome", "seqnames"),
    ("start", "chromstart", "txstart"),
    ("end", "chromend", "txend"),
)
# The same for the column of names, in order of preference.
_NAME_ALIASES = ("name", "genename", "symbol", "genesymbol", "gene")


def read_loci(path: PathLike) -> pd.DataFrame:
    """Read named loci from a BED, GTF or GFF3 file.

    Parameters
    ----------
    path : path-like
        A table of chromosome, start, end and optionally name, or a GTF or GFF3 annotation. Of an
        annotation, the genes are read, and converted to 0-based positions as in BED.

    Returns
    -------
    loci : DataFrame of shape (n_loci, 4)
        ``chrom``, ``start`` and ``end`` in base pairs, and ``name``. A locus without a name is
        named after its position, such as ``chr2:100-200``.
    """
    with annotate_read_errors(path) as source:
        if is_annotation_file(source):
            loci = read_genes(source)
        else:
            loci = _read_named_intervals(TextTable(source), [""])
    end = loci["end"].clip(lower=loci["start"] + 1)
    regions = loci["chrom"].astype(str) + ":" + loci["start"].astype(str) + "-" + end.astype(str)
    loci["name"] = loci["name"].mask(loci["name"].isin(["", "."]), regions)
    return loci


def read_pairs(path: PathLike) -> pd.DataFrame:
    """Read pairs of loci from a BEDPE file.

    Parameters
    ----------
    path : path-like
        A table of the chromosome, start and end of two loci, and optionally a name.

    Returns
    -------
    pairs : DataFrame of shape (n_pairs, 7)
        ``chrom1``, ``start1``, ``end1``, ``chrom2``, ``start2`` and ``end2`` in base pairs, and
        ``name``, which is ``.`` where the file has none.
    """
    with annotate_read_errors(path) as source:
        return _read_named_intervals(TextTable(source), ["1", "2"])


def _read_named_intervals(table: TextTable, suffixes: list[str]) -> pd.DataFrame:
    """Read ``chrom``, ``start`` and ``end`` with each of `suffixes`, and ``name``."""
    names = [name + suffix for suffix in suffixes for name in BIN_COLUMNS]
    if table.n_columns < len(names):
        raise ValueError(f"It needs the columns {', '.join(names)}.")
    table.extend_sample()
    columns = _find_interval_columns(table, suffixes)
    default_name_column = -1 if len(names) in columns else len(names)
    name_column = _find_column(table.get_column_indices(), _NAME_ALIASES, default_name_column)
    frame = table.read(text_columns=[*columns[::3], name_column])
    sides = [
        parse_intervals(table, frame, columns[offset : offset + 3])
        for offset in range(0, len(columns), 3)
    ]
    intervals = pd.concat(sides, axis=1).set_axis(names, axis=1)
    if name_column in frame:
        fields = frame[name_column].astype(object).fillna(".")
        intervals["name"] = fields.map(lambda field: unescape_name(field.strip()))
    else:
        intervals["name"] = "."
    return intervals.reset_index(drop=True)


def _find_interval_columns(table: TextTable, suffixes: list[str]) -> list[int]:
    """Return the chromosome, start and end for each suffix, by name or else the first columns."""
    header_indices = table.get_column_indices()
    columns = [
        _find_column(header_indices, [alias + suffix for alias in aliases], default=-1)
        for suffix in suffixes
        for aliases in _INTERVAL_ALIASES
    ]
    return columns if min(columns) >= 0 else list(range(len(columns)))


def read_interval_table(table: TextTable) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``chrom``, ``start`` and ``end`` of each row, and the unparsed other columns.

    The other columns are labeled by their index. Those to the left of the chromosome come last.
    """
    if table.n_columns < 3:
        raise ValueError("It needs the columns chromosome, start and end.")
    table.extend_sample()
    columns = _find_interval_columns(table, [""])
    chrom_column = columns[0]
    frame = table.read(text_columns=[chrom_column])
    other_columns = [column for column in range(table.n_columns) if column not in columns]
    other_columns.sort(key=lambda column: column < chrom_column)
    return parse_intervals(table, frame, columns), frame[other_columns]


def parse_intervals(table: TextTable, frame: pd.DataFrame, columns: list[int]) -> pd.DataFrame:
    """Parse the three `columns` of `frame` as ``chrom``, ``start`` and ``end``."""
    chrom_column, start_column, end_column = columns
    start = table.parse_positions(frame[start_column])
    end = table.parse_positions(frame[end_column])
    chrom = table.parse_names(frame[chrom_column])
    table.reject_rows(end < start, frame[end_column], "the end {} is before the start")
    return pd.DataFrame({"chrom": chrom, "start": start, "end": end}, index=frame.index)


def _find_column(header_indices: dict[str, int], aliases: Sequence[str], default: int) -> int:
    """Return the column index of the first of `aliases` that the header has."""
    return next((header_indices[alias] for alias in aliases if alias in header_indices), default)


def integrate_over_bins(intervals: pd.DataFrame, values: Array, bins: pd.DataFrame) -> Array:
    """Sum the (n_intervals,) `values` times their overlap with each bin in base pairs.

    Intervals may overlap each other, and one without a homolog applies to all homologs. The result
    has shape (n_bins,).
    """
    intervals = expand_homologs(intervals.reset_index(drop=True), bins)
    values = values[intervals.index]
    interval_codes = encode_chromosomes(bins, pd.Categorical(intervals["chrom"]))
    interval_edges = intervals[["start", "end"]].to_numpy().clip(max=MAX_POSITION)
    bin_codes = get_chromosome_codes(bins)
    bin_edges = bins[["start", "end"]].to_numpy()
    integrals = np.zeros(len(bins))
    for code, rows in pd.Series(interval_codes).groupby(interval_codes).indices.items():
        # The sum is a step function, which rises at each start and falls at each end.
        edges = interval_edges[rows].T.ravel()
        jumps = np.concatenate([values[rows], -values[rows]])
        order = np.argsort(edges, kind="stable")
        heights = np.cumsum(jumps[order])[:-1]
        antiderivative = np.concatenate([[0], np.cumsum(heights * np.diff(edges[order]))])
        on_chromosome = bin_codes == code
        at_bin_edges = np.interp(bin_edges[on_chromosome], edges[order], antiderivative)
        integrals[on_chromosome] = at_bin_edges[:, 1] - at_bin_edges[:, 0]
    return integrals


def average_over_bins(intervals: pd.DataFrame, values: Array, bins: pd.DataFrame) -> Array:
    """Average the (n_intervals,) `values` over each whole bin, with 0 outside the intervals."""
    widths = bins["end"].to_numpy() - bins["start"].to_numpy()
    return integrate_over_bins(intervals, values, bins) / widths
