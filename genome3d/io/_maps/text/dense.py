"""Dense matrices as text, with or without labels (GEO, cworld, HOMER, TopDom)."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array
from genome3d.bins import check_bins
from genome3d.io._loci import convert_to_half_open, infer_chromosome_name, infer_resolution
from genome3d.io._maps.arrays import make_contact_map
from genome3d.io._request import ReadRequest
from genome3d.io._sniffing import TOTALS_PATTERN
from genome3d.io._table import TextTable

# A label with a chromosome, a start and an end, such as bin7|hg18|chr14:1-999999.
_INTERVAL_LABEL = re.compile(r"(?:.*\|)?(.+?)[:_-](\d[\d,]*)[_-](\d[\d,]*)")
# A label with a chromosome and a position, such as HOMER's chr14-1000000.
_POSITION_LABEL = re.compile(r"(?:.*\|)?(.+)[:_-](\d[\d,]*)")


def read_dense_text(table: TextTable, request: ReadRequest) -> ContactMap:
    """Read a square matrix, and any bins that its row or column labels name."""
    n_label_columns = _count_label_columns(table)
    # Text columns need per-column options, which are slow, and labels are not numeric anyway.
    frame = table.read(keep_empty=n_label_columns == 0)
    header = table.header
    if n_label_columns and header and TOTALS_PATTERN.fullmatch(header[-1]):
        frame = frame.iloc[:, : table.n_columns - 1]  # A pivot table ends in a column of totals.
        header = header[:-1]
    values, frame = _parse_values(table, frame, n_label_columns)
    n_rows, n_columns = values.shape
    if n_rows == 3 and n_columns > 6 and not n_label_columns:
        raise ValueError("It has three long rows. Save bin1, bin2 and count as three columns.")

    bins = None
    n_leading_columns = n_label_columns + n_columns - n_rows
    if n_leading_columns in (3, 4) and _has_interval_columns(table, n_leading_columns):
        start = table.parse_positions(frame[n_leading_columns - 2])
        end = table.parse_positions(frame[n_leading_columns - 1])
        chrom = table.parse_names(table.reread_as_text(frame[n_leading_columns - 3]))
        bins = _make_interval_bins(chrom, start, end)
        values = values[:, -n_rows:]
    elif n_label_columns:
        bins = _parse_row_labels(table, frame[n_label_columns - 1], header[-n_columns:], request)
    else:
        values, numeric_labels = _split_numeric_labels(values)
        frame = frame.iloc[len(frame) - len(values) :]
        if numeric_labels is not None:
            chrom = infer_chromosome_name(table.path, request)
            bins = _make_grid_bins(chrom, numeric_labels, resolution=None)
        if bins is None and len(header) == len(values):
            bins = _parse_bin_labels(header, request)

    table.check_counts(values, frame.index)
    if values.shape[0] == values.shape[1] and np.isnan(values[values != values.T]).all():
        # One triangle of a symmetric matrix halves the work; the transpose is in memory order.
        values = np.triu(values.T)
    return make_contact_map(values, table.path, request, label_bins=bins)


def _count_label_columns(table: TextTable) -> int:
    """Return the number of leading columns up to the last text column: 0, 1 or 2."""
    if not table.is_numeric(1):
        return 2
    return 0 if table.is_numeric(0) else 1


def _parse_values(
    table: TextTable, frame: pd.DataFrame, n_label_columns: int
) -> tuple[Array, pd.DataFrame]:
    """Return the values after the label columns, and `frame`, both without padding rows."""
    fields = frame.iloc[:, n_label_columns:]
    if all(dtype.kind in "iuf" for dtype in fields.dtypes):
        return fields.to_numpy(), frame
    values = np.column_stack(
        [table.parse_numbers(fields[column], allow_empty=True) for column in fields]
    )
    is_empty = (fields == "").to_numpy()
    row_mask, n_columns = _find_matrix_extent(is_empty)
    frame = frame[row_mask]
    _reject_short_row(table, is_empty[row_mask, :n_columns], frame[0])
    return values[row_mask, :n_columns], frame


def _find_matrix_extent(is_empty: Array) -> tuple[Array, int]:
    """Return a row mask and a column count that exclude a spreadsheet's padding, not empty bins."""
    n_rows, n_fields = is_empty.shape
    row_has_values = np.asarray(~is_empty.all(axis=1))
    column_has_values = np.asarray(~is_empty.all(axis=0))
    if np.array_equal(row_has_values, column_has_values):
        return np.ones(n_rows, bool), n_fields
    last_filled_column = np.flatnonzero(column_has_values)[-1]
    n_columns = max(last_filled_column + 1, min(int(row_has_values.sum()), n_fields))
    if n_rows == n_columns:
        return np.ones(n_rows, bool), n_columns
    return row_has_values, n_columns


def _reject_short_row(table: TextTable, is_empty: Array, first_column: pd.Series) -> None:
    """Reject the only row of a square matrix that ends early. In a lower triangle, many do."""
    n_rows, n_columns = is_empty.shape
    is_short = is_empty[:, -1] & ~is_empty.all(axis=1)
    if is_short.sum() == 1 and n_rows == n_columns:
        # A pair that is empty in both triangles is unmeasured.
        is_unmeasured = is_empty[-1] & (np.arange(n_columns) < n_columns - 1)
        message = f"it has fewer than the {n_columns} values of the other rows"
        table.reject_rows(is_short & ~is_unmeasured, first_column, message)


def _has_interval_columns(table: TextTable, n_leading_columns: int) -> bool:
    """Distinguish TopDom's leading columns, the last two start and end, from a truncated matrix."""
    start = table.get_sample_numbers(n_leading_columns - 2)
    end = table.get_sample_numbers(n_leading_columns - 1)
    return len(start) > 1 and np.isin(start[1:] - end[:-1], (0, 1)).mean() >= 0.5


def _split_numeric_labels(values: Array) -> tuple[Array, Array | None]:
    """Split off a first row or column of bin numbers or positions, as pandas writes them."""
    n_extra_rows = values.shape[0] - values.shape[1]
    if n_extra_rows == 1 and _is_increasing_grid(values[0]):
        return values[1:], values[0].astype(np.int64)
    if n_extra_rows == -1 and _is_increasing_grid(values[:, 0]):
        return values[:, 1:], values[:, 0].astype(np.int64)
    if n_extra_rows == 0:
        column_labels = values[0, 1:]
        if _is_increasing_grid(column_labels) and np.array_equal(column_labels, values[1:, 0]):
            return values[1:, 1:], column_labels.astype(np.int64)
    return values, None


def _is_increasing_grid(numbers: Array) -> bool:
    """Return whether all increments are positive multiples of the smallest one."""
    increments = np.diff(numbers)
    if len(increments) < 2 or not (increments > 0).all():
        return False
    return not (increments % increments.min()).any()


def _parse_row_labels(
    table: TextTable, fields: pd.Series, column_labels: list[str], request: ReadRequest
) -> pd.DataFrame | None:
    """Return the bins that the row labels name, if they do, and validate the labels."""
    row_labels = list(table.parse_names(fields))
    bins = _parse_bin_labels(row_labels, request)
    if bins is not None and all(map(_POSITION_LABEL.fullmatch, column_labels)):
        _check_same_labels(row_labels, column_labels)
    is_invalid = np.array([not _POSITION_LABEL.fullmatch(label) for label in row_labels])
    if is_invalid.mean() < 0.5:
        table.reject_rows(is_invalid, fields, "the label {!r} names no bin, as the others do")
    return bins


def _parse_bin_labels(labels: list[str], request: ReadRequest) -> pd.DataFrame | None:
    """Return the bins if all labels are distinct intervals, or else positions on a grid."""
    intervals = _match_labels(_INTERVAL_LABEL, labels)
    if intervals is not None:
        chrom, (start, end) = intervals
        are_distinct = len(set(zip(chrom, start, strict=True))) == len(labels)
        if are_distinct and (end > start).all():
            return _make_interval_bins(chrom, start, end)
    loci = _match_labels(_POSITION_LABEL, labels)
    if loci is None:
        return None
    chrom, (positions,) = loci
    return _make_grid_bins(chrom, positions, request.resolution)


def _match_labels(
    pattern: re.Pattern[str], labels: list[str]
) -> tuple[Sequence[str], list[Array]] | None:
    """Return the chromosomes and an array for each numeric group; None unless all labels match."""
    matches = [match.groups() for match in map(pattern.fullmatch, labels) if match]
    if len(matches) < len(labels):
        return None
    chrom, *numeric_groups = zip(*matches, strict=True)
    arrays = [np.array([int(text.replace(",", "")) for text in group]) for group in numeric_groups]
    return chrom, arrays


def _check_same_labels(row_labels: list[str], column_labels: list[str]) -> None:
    for row_label, column_label in zip(row_labels, column_labels, strict=False):
        if row_label.rpartition("|")[2].lower() != column_label.rpartition("|")[2].lower():
            raise ValueError(
                f"Its rows and columns differ ({row_label} against {column_label}). "
                "A trans block between two regions has no structure of its own."
            )


def _make_grid_bins(
    chrom: str | Sequence[str], positions: Array, resolution: int | None
) -> pd.DataFrame | None:
    """Return the bins that contain `positions`, or None if these lie on no grid."""
    bin_size = infer_resolution(positions, resolution)
    if not bin_size:
        return None
    start = positions // bin_size * bin_size
    return _make_interval_bins(chrom, start, start + bin_size)


def _make_interval_bins(
    chrom: str | Sequence[str] | pd.Categorical, start: Array, end: Array
) -> pd.DataFrame:
    start, end = convert_to_half_open(start, end)
    return check_bins(pd.DataFrame({"chrom": chrom, "start": start, "end": end}), len(start))
