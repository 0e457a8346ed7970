"""Per-bin inputs: bin tables, chromosome sizes, tracks and bias vectors."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.bins import check_bins, has_positions
from genome3d.io._bigwig import BIGWIG_SIGNATURES, read_bigwig_intervals
from genome3d.io._files import PathLike, annotate_read_errors, read_signature
from genome3d.io._intervals import integrate_over_bins, read_interval_table
from genome3d.io._loci import convert_to_half_open
from genome3d.io._request import check_bin_count
from genome3d.io._selectors import split_selector
from genome3d.io._table import TextTable

# A bin with less overlap than this, in base pairs, has none: the remainder is rounding error.
_MIN_OVERLAP = 0.5


def read_bins(path: PathLike) -> pd.DataFrame | dict[str, int]:
    """Read a bin table, with HiC-Pro's bin numbers as ``id``, or a file of chromosome sizes."""
    with annotate_read_errors(path) as source:
        table = TextTable(source)
        if _is_chromosome_sizes(table):
            return _read_chromosome_sizes(table)
        bins, other_columns = read_interval_table(table)
        check_bin_count(len(bins), "The bin table")
        bins["start"], bins["end"] = convert_to_half_open(
            bins["start"].to_numpy(), bins["end"].to_numpy()
        )
        is_duplicate = bins.duplicated(["chrom", "start"])
        table.reject_rows(is_duplicate, bins["chrom"], "the bin is listed twice")
        if len(other_columns.columns) and table.is_numeric(other_columns.columns[0]):
            values = table.parse_numbers(other_columns.iloc[:, 0], allow_empty=True)
            if _are_bin_ids(values):
                bins["id"] = values.astype(np.int64)
        return check_bins(bins, len(bins))


def _is_chromosome_sizes(table: TextTable) -> bool:
    """Recognize a two-column table, UCSC's chromInfo with its file paths, or a FASTA index."""
    if table.n_columns in (5, 6):
        # In a .fai file, the bytes per line exceed the bases per line by the line break.
        line_break_lengths = table.get_sample_numbers(4) - table.get_sample_numbers(3)
        return bool(np.isin(line_break_lengths, (1, 2)).all())
    if table.n_columns == 3:
        return table.is_numeric(1) and "/" in table.get_sample_fields(2)[0]
    return table.n_columns == 2


def _read_chromosome_sizes(table: TextTable) -> dict[str, int]:
    """Read the first two columns as names and sizes in base pairs."""
    frame = table.read(text_columns=[0])
    table.reject_rows(frame[0].duplicated(), frame[0], "{} is listed twice")
    sizes = table.parse_positions(frame[1])
    table.reject_rows(sizes == 0, frame[0], "{} has the size 0")
    return dict(zip(table.parse_names(frame[0]), sizes.tolist(), strict=True))


def _are_bin_ids(values: Array) -> bool:
    """Test for unique integers that are consecutive, or mostly so in a filtered table."""
    is_sequential = (np.diff(np.sort(values)) == 1).all() or np.median(np.diff(values)) in (1, 2)
    return bool(is_sequential and (values % 1 == 0).all() and len(np.unique(values)) == len(values))


def read_bias_vector(path: PathLike) -> Array:
    """Read one number per line, as Juicer and HiC-Pro write their biases."""
    with annotate_read_errors(path) as source:
        table = TextTable(source)
        if table.n_columns != 1:
            raise ValueError(f"A bias vector has one number on each line, not {table.n_columns}.")
        return table.parse_numbers(table.read()[0]).astype(np.float64)


def read_track(path: PathLike, bins: pd.DataFrame) -> Array:
    """Read a bedGraph or a bigWig, and average it over each bin, weighted by overlap.

    Parameters
    ----------
    path : path-like
        A bigWig, which needs the extra ``bigwig``, or a table of chromosome, start, end and value.
        If a table has several numeric columns, ``"file::name"`` or ``"file::5"`` selects one by
        its name or its number from 1. A chromosome without a homolog applies to all homologs.
    bins : DataFrame
        ``chrom``, ``start`` and ``end`` of each bin, in base pairs.

    Returns
    -------
    track : array of shape (n_bins,)
        In the units of the file. NaN for a bin that no finite value overlaps.
    """
    bins = check_bins(bins, len(bins))
    file_name, selector = split_selector(path)
    with annotate_read_errors(file_name) as source:
        if not has_positions(bins):
            raise ValueError("A track needs genomic positions. Fit with `resolution` or `bins`.")
        if read_signature(source).startswith(BIGWIG_SIGNATURES):
            chunks: Iterable[pd.DataFrame] = read_bigwig_intervals(source, bins)
        else:
            chunks = [_read_bedgraph_intervals(TextTable(source), selector)]
        integrals = np.zeros(len(bins))
        overlaps = np.zeros(len(bins))
        for chunk in chunks:
            intervals = chunk[np.isfinite(chunk["value"])]
            integrals += integrate_over_bins(intervals, intervals["value"].to_numpy(), bins)
            overlaps += integrate_over_bins(intervals, np.ones(len(intervals)), bins)
        overlaps[overlaps <= _MIN_OVERLAP] = np.nan
        if np.isnan(overlaps).all():
            names = ", ".join(bins["chrom"].cat.categories[:30])
            raise ValueError(f"No interval overlaps the bins, which lie on {names}.")
        return integrals / overlaps


def _read_bedgraph_intervals(table: TextTable, selector: str) -> pd.DataFrame:
    """Return ``chrom``, ``start``, ``end`` and the ``value`` in the selected column."""
    intervals, other_columns = read_interval_table(table)
    fields = other_columns[_select_value_column(table, list(other_columns), selector)]
    # bedtools writes a point for an interval without a value.
    values = table.parse_numbers(fields.mask(fields == "."), allow_empty=True)
    return intervals.assign(value=values.astype(float))


def _select_value_column(table: TextTable, columns: list[int], selector: str) -> int:
    """Return the one of `columns` that `selector` names, or the only numeric one if it is empty."""
    if not columns:
        raise ValueError("A bedGraph has four columns: chromosome, start, end and value.")
    header = table.get_column_names()
    # A header is longer than the rows if its last columns are empty.
    has_header = len(header) == table.n_columns or "start" in table.get_column_indices()
    names = dict(enumerate(header)) if has_header else {}
    labels = {column: names.get(column) or str(column + 1) for column in columns}
    # An unnamed column 0 holds row numbers.
    numeric_columns = [
        column for column in columns if table.is_numeric(column) and (column or names.get(column))
    ]
    numeric_columns = numeric_columns or columns[:1]
    if selector:
        matches = [column for column in columns if selector in (labels[column], str(column + 1))]
        if not matches:
            matches = [column for column in columns if selector.lower() == labels[column].lower()]
    else:
        matches = numeric_columns
    if len(matches) != 1:
        choices = " or ".join(f"::{labels[column]}" for column in numeric_columns[:20])
        cause = f"no column {selector!r}" if selector else "several columns of numbers"
        raise ValueError(f"It has {cause}. Add {choices} to its name.")
    return matches[0]
