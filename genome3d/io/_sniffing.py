"""Detecting the separator, the comments and the first data line of a text table."""

import re
from itertools import zip_longest
from pathlib import Path

from genome3d.io._files import open_text

# The spellings of a missing value.
MISSING_TOKENS = ["nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
# The start of a comment line, or of GATK's SAM header. It excludes spreadsheet errors such as
# #DIV/0!, and a chromosome named "track 1".
COMMENT_PATTERN = re.compile(
    r'[" ]*(#(?!N/A|[A-Z/0]+[!?])|track\W+\w+=|browser\W+[a-z]{4}|@(HD|SQ|RG|PG|CO)\W)'
)
# The label of a spreadsheet's row or column of totals.
TOTALS_PATTERN = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
# The separator that stands for any run of whitespace.
WHITESPACE = " "

# A number, with points or commas as decimal or thousands separators.
_NUMBER_PATTERN = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
# The maximum number of lines in a sample.
_MAX_SAMPLE_LINES = 60
# The maximum number of long lines, which are the rows of a dense matrix, in a sample.
_MAX_LONG_LINES = 6
# A line with more characters than this is long.
_LONG_LINE_LENGTH = 1000
# The number of lines at the end of a sample that are assumed to be data.
_N_REFERENCE_LINES = 5


def is_number(field: str) -> bool:
    """Return whether `field` is a number or a missing value."""
    return field in MISSING_TOKENS or bool(_NUMBER_PATTERN.fullmatch(field))


def read_head(path: Path) -> tuple[dict[int, str], dict[int, str]]:
    """Return the first nonblank lines and the comment lines among them, by 0-based line index."""
    lines: dict[int, str] = {}
    comment_lines: dict[int, str] = {}
    with open_text(path) as file:
        for line_index, line in enumerate(file):
            if "\0" in line:
                raise ValueError("This is neither UTF-8 text nor a format that genome3d reads.")
            if COMMENT_PATTERN.match(line):
                comment_lines[line_index] = line.rstrip("\n")
            elif line.strip('\t\n ,;"'):
                lines[line_index] = line.rstrip("\n")
                n_long_lines = sum(len(text) > _LONG_LINE_LENGTH for text in lines.values())
                if len(lines) == _MAX_SAMPLE_LINES or n_long_lines == _MAX_LONG_LINES:
                    break
    return lines, comment_lines


def detect_separator(lines: list[str]) -> str:
    """Return the field separator of the last of `lines`, which are assumed to be data."""
    lines = lines[-_N_REFERENCE_LINES:]
    last_unquoted = re.sub(r'"[^"]*"', "", lines[-1]).strip() if lines else ""
    has_spaced_numbers = re.search(r"\d +\.?\d", last_unquoted)
    for separator in "\t;,":
        n_matching_lines = sum(separator in line.strip(" ") for line in lines)
        if 2 * n_matching_lines > len(lines) and not has_spaced_numbers:
            return separator
    if "|" in last_unquoted and " " not in last_unquoted:
        return "|"
    return WHITESPACE


def find_first_data_line(rows: dict[int, list[str]]) -> int:
    """Return the index of the line below the header, or of the first that resembles the last ones.

    `rows` maps line indices to fields. A row with an invalid value still counts as data, so that
    the parser reports it with its line number.
    """
    last_rows = list(rows.items())[-_N_REFERENCE_LINES:]
    reference_rows = {index: row for index, row in last_rows if any(map(is_number, row))}
    if not reference_rows:
        raise ValueError("It holds no rows of numbers." if rows else "It holds no data.")
    n_columns = max(map(len, reference_rows.values()))

    header_index = None
    for line_index, row in rows.items():
        if len(row) == 1 and len(row[0].split()) == n_columns:
            row = row[0].split()  # A space-separated row in a file with another separator.
        later_rows = [fields for index, fields in reference_rows.items() if index > line_index]
        if _resembles_data(row, later_rows or list(reference_rows.values())):
            break
        if len(row) == n_columns > 1:
            header_index = line_index
    if header_index is None:
        return line_index
    return min((index for index in rows if index > header_index), default=line_index)


def _resembles_data(row: list[str], data_rows: list[list[str]]) -> bool:
    """Return whether at least half of the fields of `row` have the pattern of their column."""
    # Column names such as "chr1 pos1 chr2 pos2" have the pattern of chromosome names.
    if not any(map(is_number, row)) and sum(field[-1:] in "12" for field in row) > 2:
        return False
    column_patterns = [
        {_generalize_field(field) for field in column if field}
        for column in zip_longest(*data_rows)
    ]
    n_matches = sum(
        _generalize_field(field) in patterns
        for field, patterns in zip(row, column_patterns, strict=False)
    )
    return 2 * n_matches >= sum(map(bool, row))


def _generalize_field(field: str) -> str:
    """Replace a number (even one with a typo), or the numerals within a name, with "0"."""
    if is_number(field) or re.fullmatch(r"\d[\d.,]*[A-Za-z]{1,2}\d*", field):
        return "0"
    return re.sub(r"\d+|[IVXYMT]+$", "0", field)
