"""Lists of reads: Dip-C's .con, nuc_dynamics' .ncc, and .pairs with phases.

Each is passed to `bin_read_pairs` as a table with the columns that this function takes.
"""

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d.io._cells.phases import PHASE_LABELS, PhaseColumns, PhasedTable, find_phase_columns
from genome3d.io._files import get_extension, open_text
from genome3d.io._maps.text.layouts import ColumnIndices, detect_layout, read_text
from genome3d.io._maps.text.read_pairs import read_pair_list
from genome3d.io._request import ReadRequest
from genome3d.io._sniffing import read_head
from genome3d.io._table import TextTable

# One read end in a .con file: chromosome,position,phase.
_CON_END = r'"?[^\s,;"]+,\d+,[01.]"?'
_CON_LINE = re.compile(rf'\s*{_CON_END}([\s;]+|(?<="),){_CON_END}[\s,;]*')
_CON_COLUMNS = {"chrom1": 0, "start1": 1, "chrom2": 3, "start2": 4} | PHASE_LABELS
_CON_PHASE_COLUMNS = PhaseColumns(calls=(2, 5))
# The number of sampled lines from which a .con file is recognized.
_CON_SAMPLE_LINES = 5

_NCC_COLUMNS = {"chrom1": 0, "start1": 1, "end1": 2, "chrom2": 6, "start2": 7, "end2": 8}
_NCC_COLUMN_COUNT = 15
_NCC_POSITION_COLUMNS = (1, 2, 3, 4, 7, 8, 9, 10)
_NCC_STRAND_COLUMNS = (5, 11)
_NCC_AMBIGUITY_COLUMN = 12


class ReadList(NamedTuple):
    """A table with one read pair per line."""

    format_name: str
    table: TextTable
    columns: ColumnIndices


class _NccTable(TextTable):
    """Excludes multi-mapping reads, whose lines are in one ambiguity group."""

    n_ambiguous = 0

    def read_chunks(
        self, text_columns: Collection[int], columns: Collection[int], chunk_size: int
    ) -> Iterator[pd.DataFrame]:
        frame = self.read([*text_columns, _NCC_AMBIGUITY_COLUMN])
        codes = frame[_NCC_AMBIGUITY_COLUMN].astype(str).str.strip()
        is_valid = codes.str.fullmatch(r"\d+([.,]\d)?")
        self.reject_rows(~is_valid, codes, "{!r} is not an ambiguity group")
        if codes.str.contains("[.,]").any():
            # The code is size.active: a non-zero size starts a group.
            is_active = codes.str.contains("[.,]1")
            groups = (~codes.str.startswith("0")).cumsum()
        else:
            is_active = pd.Series(True, frame.index)
            groups = codes
        is_unique = is_active & (is_active.groupby(groups).transform("sum") == 1)
        self.n_ambiguous = int((~is_unique).sum())
        yield frame[is_unique]


def is_con_file(path: Path) -> bool:
    """Return whether a text file is Dip-C's .con, by its extension or by most sampled lines."""
    head_lines, _ = read_head(path)
    lines = list(head_lines.values())[-_CON_SAMPLE_LINES:]
    n_matches = sum(_CON_LINE.fullmatch(line) is not None for line in lines)
    return get_extension(path) == ".con" or 2 * n_matches > len(lines)


@contextmanager
def open_cell_format(path: Path) -> Iterator[ReadList | None]:
    """Open a .con or a .ncc file; yield None for any other text."""
    if not is_con_file(path):
        yield _open_ncc(path)
        return
    with tempfile.TemporaryDirectory() as directory:
        yield _open_con(path, temporary_path=Path(directory, "reads.txt"))


def _open_con(path: Path, temporary_path: Path) -> ReadList:
    # A comma separates the fields of an end, and another delimiter the two ends.
    delimiters_to_spaces = str.maketrans(',;"\t', "    ")
    with open_text(path) as source, temporary_path.open("w", encoding="utf-8") as target:
        target.writelines(line.translate(delimiters_to_spaces) for line in source)
    table = PhasedTable(temporary_path)
    if table.n_columns != len(_CON_COLUMNS):
        raise ValueError("A .con file has two ends per line, each chromosome,position,phase.")
    head_lines, _ = read_head(path)
    for index, line in head_lines.items():
        if index < table.n_header_lines and re.search(_CON_END, line):
            raise ValueError(f"Line {index + 1} is a contact with a malformed end: {line!r}.")
    table.phase_columns = _CON_PHASE_COLUMNS
    return ReadList("Dip-C's .con", table, _CON_COLUMNS)


def _open_ncc(path: Path) -> ReadList | None:
    table = _NccTable(path)
    is_ncc = (
        table.n_columns == _NCC_COLUMN_COUNT
        and not any(map(table.is_numeric, _NCC_STRAND_COLUMNS))
        and all(map(table.is_numeric, _NCC_POSITION_COLUMNS))
    )
    return ReadList("nuc_dynamics' .ncc", table, _NCC_COLUMNS) if is_ncc else None


def read_unphased_text(path: Path, request: ReadRequest) -> ContactMap:
    """Read a text file of any layout as a map, ignoring phases."""
    if request.format or request.columns:
        return read_text(path, request)
    with open_cell_format(path) as reads:
        if reads is None:
            return read_text(path, request)
        contacts = read_pair_list(reads.table, reads.columns, request)
        update_read_report(reads, request)
        return contacts


def open_phased_pairs(path: Path, request: ReadRequest) -> ReadList | None:
    """Open a list of read pairs with columns of phases; return None for any other table."""
    table = PhasedTable(path)
    table.phase_columns = find_phase_columns(table, request.columns)
    phase_indices = table.phase_columns.indices
    if not phase_indices:
        return None
    _, detected_columns = detect_layout(table, request)
    columns = {
        role: index for role, index in detected_columns.items() if index not in phase_indices
    }
    if "count" in columns or not {"chrom1", "chrom2"} <= columns.keys():
        raise ValueError("In a file with phases, a line is one read: two chromosomes and no count.")
    return ReadList("read pairs with phases", table, columns | PHASE_LABELS)


def update_read_report(reads: ReadList, request: ReadRequest) -> None:
    """Record the format and the excluded lines, after `reads` has been read."""
    request.read_report["Format"] = f"text, {reads.format_name}"
    if isinstance(reads.table, _NccTable) and reads.table.n_ambiguous:
        request.read_report["Read"] += f"; excluded {reads.table.n_ambiguous:,} ambiguous lines"
