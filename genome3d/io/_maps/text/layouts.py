"""Selecting the layout of a text file, and the reader for it.

A file is read if exactly one layout matches, or if the caller specifies one.
"""

from pathlib import Path

from genome3d._data.contacts import ContactMap
from genome3d.io._cells.selection import select_cell
from genome3d.io._maps.text.dense import read_dense_text
from genome3d.io._maps.text.detection import LAYOUTS, match_header, match_values
from genome3d.io._maps.text.pixels import read_pixel_list
from genome3d.io._maps.text.read_pairs import read_pair_list
from genome3d.io._maps.text.roles import ColumnIndices, assign_roles, format_roles
from genome3d.io._maps.text.triplets import read_triplets
from genome3d.io._request import ReadRequest
from genome3d.io._table import MAX_LIST_COLUMNS, TextTable

# The columns that identify a table of bead coordinates.
_STRUCTURE_COLUMNS = {"start", "x", "y", "z"}
# The maximum number of fields of a row that a message shows.
_MAX_SHOWN_FIELDS = 12


def read_text(path: Path, request: ReadRequest) -> ContactMap:
    """Read a dense matrix, a list of pixels or a list of read pairs."""
    table = TextTable(path)
    is_list = table.n_columns <= MAX_LIST_COLUMNS
    if is_list and _STRUCTURE_COLUMNS.issubset(table.get_column_indices()):
        raise ValueError("This is a structure, not a contact map. `genome3d view` shows it.")
    request = select_cell(table, request)
    layout_name, columns = detect_layout(table, request)
    first_line = table.n_header_lines + 1
    if not columns:
        request.read_report["Format"] = f"a dense matrix, from line {first_line}"
        if table.has_numbered_header:  # The dense reader detects numeric labels itself.
            table = TextTable(path, numbered_header=False)
        return read_dense_text(table, request)

    has_counts = "count" in columns
    content = f"counts in column {columns['count'] + 1}" if has_counts else "one read pair per line"
    request.read_report["Format"] = (
        f"{layout_name} ({format_roles(columns)}), {content}, from line {first_line}"
    )
    if "chrom1" not in columns:
        return read_triplets(table, columns, request)
    columns = {"chrom2": columns["chrom1"]} | columns
    if has_counts:
        return read_pixel_list(table, columns, request)
    return read_pair_list(table, columns, request)


def detect_layout(table: TextTable, request: ReadRequest) -> tuple[str, ColumnIndices]:
    """Return the name of the layout and its columns, which are empty for a dense matrix."""
    if request.format == "dense":
        return "dense", {}
    names = request.columns or LAYOUTS.get(str(request.format), "").replace("|", "").split()
    if names:
        columns = assign_roles(names[: table.n_columns])
        required_roles = assign_roles(names).keys() - {"pairtype"}
        if not columns or columns.keys() < required_roles:
            raise ValueError(f"{','.join(names)} names no pairs in its {table.n_columns} columns.")
        return request.format or "as given", columns

    candidates = match_header(table) or match_values(table, allow_dense=request.format is None)
    if len(candidates) == 1:
        return candidates.popitem()
    example_row = table.sample_rows[0][:_MAX_SHOWN_FIELDS]
    if not candidates:
        raise ValueError(
            f"Rows such as {example_row} fit no known layout. Name the columns, as in "
            "`columns='chrom1,pos1,chrom2,pos2,-,count'`."
        )
    # A name with a space is a description, which `format` does not accept.
    options = [
        f"`columns={format_roles(columns)!r}`" if " " in name else f"`format={name!r}`"
        for name, columns in candidates.items()
    ]
    raise ValueError(
        f"Rows such as {example_row} fit several layouts. Give {' or '.join(options)}."
    )
