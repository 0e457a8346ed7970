"""Reading pairs of loci that a file gives by name."""

import csv
import re

import pandas as pd

from genome3d.io._files import PathLike, annotate_read_errors, open_text
from genome3d.io._intervals import PAIR_COLUMNS, read_pairs
from genome3d.io._sniffing import (
    COMMENT_PATTERN,
    WHITESPACE,
    detect_separator,
    is_number,
    read_head,
)

# The name of the first column in a header, such as "gene1" or "Locus A".
_HEADER_PATTERN = re.compile(r"(gene|locus|name|anchor|region)[\W_]*[12ab]?", re.IGNORECASE)


def read_pairs_or_names(path: PathLike) -> pd.DataFrame | list[tuple[str, str]]:
    """Read a table whose first two columns are names of genes or regions, or else a BEDPE file."""
    with annotate_read_errors(path) as source:
        sample_lines = list(read_head(source)[0].values())
        separator = detect_separator(sample_lines)
        if any(_has_names(_split_line(line, separator)) for line in sample_lines[-1:]):
            with open_text(source) as file:
                rows = {
                    line_number: _split_line(line, separator)
                    for line_number, line in enumerate(file, 1)
                    if not COMMENT_PATTERN.match(line)
                }
            return _validate_names(rows)
    return read_pairs(path)


def _split_line(line: str, separator: str) -> list[str]:
    """Return the nonempty fields of a line."""
    if separator == WHITESPACE:
        line = " ".join(line.split())
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return list(filter(None, map(str.strip, fields)))


def _has_names(fields: list[str]) -> bool:
    """Return whether a row is too short for BEDPE, and is not a position such as a BED interval."""
    return len(fields) <= 2 or (len(fields) < len(PAIR_COLUMNS) and not is_number(fields[1]))


def _validate_names(rows: dict[int, list[str]]) -> list[tuple[str, str]]:
    """Return the pairs among `rows`, by line number, without blank lines and the header."""
    pairs: list[tuple[str, str]] = []
    for line_number, fields in rows.items():
        if not fields or (not pairs and _HEADER_PATTERN.fullmatch(fields[0])):
            continue
        if len(fields) < 2:
            raise ValueError(f"Line {line_number:,} has 1 field, not two loci.")
        pairs.append((fields[0], fields[1]))
    return pairs
