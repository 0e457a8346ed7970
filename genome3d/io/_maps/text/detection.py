"""Finding the layouts that match the header or the sampled values of a text table.

Each function that returns candidates maps the name of a layout to its columns.
"""

import re
from typing import TypeAlias

import numpy as np

from genome3d.io._loci import infer_resolution
from genome3d.io._maps.text.roles import (
    ROLE_PATTERNS,
    SIDES,
    ColumnIndices,
    assign_roles,
    format_roles,
)
from genome3d.io._table import MAX_LIST_COLUMNS, TextTable

# The field types that each nonempty column may have, by column index.
ColumnTypes: TypeAlias = dict[int, set[str]]

# The fields of each layout. "-" is any field, those after "|" are optional, and "..." allows
# more. In a layout without a count, each line is one read pair.
LAYOUTS = {
    "triplets": "start1 start2 count",
    "cis": "chrom1 start1 start2 count",
    "bg2": "chrom1 start1 end1 chrom2 start2 end2 count | - number ...",
    "bedpe": "chrom1 start1 end1 chrom2 start2 end2 | name ...",
    "bedpe-counts": "chrom1 start1 end1 chrom2 start2 end2 name count ...",
    "fithic": "chrom1 start1 chrom2 start2 count | number ...",
    "positions": "chrom1 start1 chrom2 start2 | strand strand",
    "stranded": "chrom1 start1 strand chrom2 start2 strand",
    "pairs": "- chrom1 start1 chrom2 start2 | strand strand pairtype ...",
    "hicpro": "- chrom1 start1 strand chrom2 start2 strand ...",
    "juicer": "strand chrom1 start1 number strand chrom2 start2 number",
    "juicer-counts": "strand chrom1 start1 number strand chrom2 start2 number count",
    "juicer-long": "strand chrom1 start1 number strand chrom2 start2 number number - - number ...",
    "juicer-medium": "- strand chrom1 start1 number strand chrom2 start2 number number number",
}

# The names of numeric columns that do not hold counts, including the empty name.
_NON_COUNT_NAMES = (
    r".*(id|name|length|size|barcode)|cell|cb|(mapq|frag|str|flag|phase|dist|[pq].?val).*|"
)
# The symbols of a strand column.
_STRAND_SYMBOLS = {"+", "-", "."}
# All values of a strand column, including Juicer's 0 and 1 and the SAM flag 16.
_STRAND_VALUES = _STRAND_SYMBOLS | {"0", "1", "16"}
# A sample of at least this many fields may have one invalid strand.
_MIN_FIELDS_FOR_TYPO = 10
# Numbers from 1 up to this one, exclusive, may name chromosomes; larger ones may be positions.
_MIN_POSITION = 100
# The maximum length of a read, in base pairs.
_MAX_READ_LENGTH = 1000
# The maximum number of columns of a list in which all are numeric.
_MAX_NUMERIC_LIST_COLUMNS = 11


def match_header(table: TextTable) -> dict[str, ColumnIndices]:
    """Return the candidates that the column names allow."""
    declared_names = table.get_declared_columns()
    names = table.get_column_names()[: table.n_columns]
    columns = assign_roles(names[: 2 * MAX_LIST_COLUMNS])
    if not columns:
        return {}
    if "count" in columns:
        return {"named columns": columns}

    # Next to bins, any other numeric column may hold counts. Next to reads, a score is a quality.
    has_chromosomes = "chrom1" in columns
    is_binned = _is_binned(table, columns) if has_chromosomes else True
    non_count_names = _NON_COUNT_NAMES
    if is_binned is False:
        non_count_names += "|score"
    candidates = {}
    if is_binned or declared_names is None:
        for column, name in enumerate(names):
            if column in columns.values() or re.fullmatch(non_count_names, name, re.IGNORECASE):
                continue
            if table.get_sample_fields(column) and table.is_numeric(column):
                candidates[f"named columns, with {name}"] = columns | {"count": column}
    if has_chromosomes and not (is_binned and candidates):
        candidates["named columns"] = columns
    return candidates


def match_values(table: TextTable, *, allow_dense: bool) -> dict[str, ColumnIndices]:
    """Return the candidates that the sampled values allow; "dense" has no columns."""
    column_types = {
        column: _infer_field_types(table, column)
        for column in range(min(table.n_columns, MAX_LIST_COLUMNS + 1))
        if table.get_sample_fields(column)
    }
    candidates = {}
    if table.n_columns <= MAX_LIST_COLUMNS:
        candidates = _match_list_layouts(table, column_types)
        if not candidates and "row" in column_types.get(0, ()):
            data_types = {column: types for column, types in column_types.items() if column > 0}
            for name, columns in _match_list_layouts(table, data_types).items():
                candidates[f"{name} after row numbers"] = columns
    if not allow_dense:
        return candidates
    if _may_be_dense(table, column_types, matches_list=bool(candidates)):
        return candidates | {"dense": {}}
    if "cis" in candidates:
        _reject_interval_table(table, candidates["cis"])
    return candidates


def _may_be_dense(table: TextTable, column_types: ColumnTypes, *, matches_list: bool) -> bool:
    """Return whether the table may be a matrix, possibly with a numeric header and labels."""
    is_numeric = all("number" in types for column, types in column_types.items() if column > 1)
    if table.n_columns <= 2 or not is_numeric:
        return False
    n_extra_columns = table.n_columns - len(table.sample_rows) - int(table.has_numbered_header)
    if matches_list:
        tolerance = 1 if table.n_columns > 3 else 0
        return abs(n_extra_columns) <= tolerance and 0 in column_types
    return table.n_columns > _MAX_NUMERIC_LIST_COLUMNS or n_extra_columns >= -1


def _match_list_layouts(table: TextTable, column_types: ColumnTypes) -> dict[str, ColumnIndices]:
    """Return those of `LAYOUTS` whose fields match `column_types`."""
    candidates = {}
    for name, layout in LAYOUTS.items():
        roles = re.findall(r"[\w-]+", layout)
        required_roles = re.findall(r"[\w-]+", layout.partition("|")[0])
        has_too_few_columns = len(column_types) < len(required_roles)
        has_too_many_columns = len(column_types) > len(roles) and "..." not in layout
        if has_too_few_columns or has_too_many_columns:
            continue
        assignments = list(zip(roles, column_types, strict=False))
        if not all(role.rstrip("12") in column_types[column] for role, column in assignments):
            continue
        columns = {role: column for role, column in assignments if role in ROLE_PATTERNS}
        if "chrom1" not in columns or _is_plausible_layout(table, columns, column_types):
            candidates[name] = columns
    return candidates


def _infer_field_types(table: TextTable, column: int) -> set[str]:
    """Return the types that most of a column's sample allows. A typo is reported when parsing."""
    fields = table.get_sample_fields(column)
    numbers = table.get_sample_numbers(column)
    numbers = numbers[numbers >= 0]
    is_numeric = table.is_numeric(column)
    is_row_number = len(numbers) > 2 and numbers[0] < 2 and (np.diff(numbers) == 1).all()

    types = {"-", "pairtype"}
    if is_numeric:
        types |= {"number", "start", "end"}
        if table.get_column_indices().get("count") in (None, column):
            types.add("count")
    if is_row_number:
        types.add("row")
    elif set(numbers).issubset(range(1, _MIN_POSITION)) and not set(fields) <= _STRAND_SYMBOLS:
        types.add("chrom")
    max_invalid_strands = 1 if len(fields) >= _MIN_FIELDS_FOR_TYPO else 0
    if sum(field not in _STRAND_VALUES for field in fields) <= max_invalid_strands:
        types.add("strand")
    are_distinct_integers = len(set(numbers[numbers % 1 == 0])) == len(fields)
    if not is_numeric or are_distinct_integers:
        types.add("name")
    return types


def _is_plausible_layout(
    table: TextTable, columns: ColumnIndices, column_types: ColumnTypes
) -> bool:
    """Return whether the sampled positions suit a layout that has chromosome columns."""
    start = table.get_sample_numbers(columns["start1"])
    end = table.get_sample_numbers(columns.get("end1", columns["start2"]))
    has_numeric_chromosomes = "number" in column_types[columns.get("chrom2", columns["chrom1"])]
    if has_numeric_chromosomes and not (end >= _MIN_POSITION).any():
        return False
    if "end1" not in columns:
        # After single positions, the first of several numbers is a count only if they are binned.
        return columns.get("count") in (None, max(column_types)) or bool(_is_binned(table, columns))
    if ((start == end) & (end >= _MIN_POSITION)).mean() > 0.5:
        roles = format_roles(
            {role: column for role, column in columns.items() if not role.startswith("end")}
        )
        raise ValueError(f"Its intervals end where they start. Give `columns={roles!r}`.")
    if (start < end).sum() <= (start >= end).sum():
        return False
    if "count" in columns:
        return _is_binned(table, columns) is not False
    # Bins with a number in the name or score column of BEDPE are pixels, not reads.
    has_score = any("number" in types for types in list(column_types.values())[6:8])
    return not (has_score and _is_binned(table, columns))


def _is_binned(table: TextTable, columns: ColumnIndices) -> bool | None:
    """Return True for bins, which abut or lie on a grid, False for reads, or None if unclear."""
    starts = []
    median_widths = []
    for side in SIDES:
        start = table.get_sample_numbers(columns[f"start{side}"])
        end = table.get_sample_numbers(columns[f"end{side}"]) if "end1" in columns else start
        widths = (end - start)[end > start]
        median_width = np.median(widths) if len(widths) else 0
        if median_width > 1 and np.isin(np.unique(end), [start, start - 1]).mean() >= 0.5:
            return True
        starts.append(start[start >= 0])
        median_widths.append(median_width)
    width = min(median_widths)
    bin_size = infer_resolution(np.concatenate(starts).astype(np.int64))
    # The size of an inclusive interval is its width plus 1.
    if bin_size and (width < 2 or bin_size % width == 0 or bin_size % (width + 1) == 0):
        return True
    return False if 0 < width <= _MAX_READ_LENGTH else None


def _reject_interval_table(table: TextTable, columns: ColumnIndices) -> None:
    """Reject a bin table or bedGraph, which matches the "cis" layout but has disjoint intervals."""
    chrom = np.array(table.get_sample_fields(columns["chrom1"]))
    start = table.get_sample_numbers(columns["start1"])
    end = table.get_sample_numbers(columns["start2"])
    are_intervals = len(chrom) == len(start) > 2 and (start < end).all()
    if are_intervals and ((chrom[1:] != chrom[:-1]) | (start[1:] >= end[:-1])).all():
        raise ValueError(
            "Its rows are consecutive intervals, as in a bin table or a bedGraph. "
            "If they are pairs of bins, give `format='cis'`."
        )
