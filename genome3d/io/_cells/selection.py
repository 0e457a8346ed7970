"""Selecting one cell from a table that holds several, such as Higashi's input."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from genome3d.io._request import ReadRequest
from genome3d.io._table import MAX_LIST_COLUMNS, TextTable, normalize_column_name

# The normalized names of a column that identifies a cell, in order of preference.
CELL_COLUMN_NAMES = ("cellid", "cellname", "cell", "cellbarcode", "barcode", "cb")
# The group of a .scool file that holds its cells. As a selector of a table, it pools them.
_CELLS_GROUP = "cells"
# The number of rows that are parsed at a time.
_ROWS_PER_CHUNK = 250_000


def find_cell_column(table: TextTable, column_names: Sequence[str] = ()) -> tuple[int, str] | None:
    """Return the index and name of the column of cells, from `column_names` or else the header."""
    for names in (column_names, table.get_column_names()):
        normalized_names = list(map(normalize_column_name, names[: table.n_columns]))
        for name in CELL_COLUMN_NAMES:
            if name in normalized_names[:MAX_LIST_COLUMNS]:
                column = normalized_names.index(name)
                return column, names[column]
    return None


def list_cells(table: TextTable, column: int) -> list[str]:
    """Return the cells of a column, in order of first appearance."""
    # The first two columns reveal comments and repeated headers.
    chunks = TextTable(table.path).read_chunks([0, column], {0, 1, column}, _ROWS_PER_CHUNK)
    names = [table.parse_names(frame[column], "cell").unique() for frame in chunks]
    return list(dict.fromkeys(chain.from_iterable(names)))


def select_cell(table: TextTable, request: ReadRequest) -> ReadRequest:
    """Restrict `table` to the cell in `request.selector`, and return the request to read it with.

    Raises ValueError if the table holds several cells and the selector is empty.
    """
    group, _, cell = request.selector.strip("/").partition("/")
    cell_column = find_cell_column(table, request.columns)
    if cell_column is None:
        if cell and group == _CELLS_GROUP:
            raise ValueError(f"It has no column of cells, such as cell_id, to select {cell} from.")
        return request
    if group == _CELLS_GROUP and not cell:
        return replace(request, repeats="sum")
    column, column_name = cell_column
    cells = list_cells(table, column)
    if cell in cells:
        table.select_rows(column, cell)
    elif cell:
        raise ValueError(f"Its column {column_name} has no cell {cell}. The first is {cells[0]}.")
    elif len(cells) > 1:
        raise ValueError(
            f"Its column {column_name} names {len(cells):,} cells. Add ::/cells/{cells[0]} to its "
            "name to read one, or ::/cells to pool them. `genome3d fit` fits each of them if -o "
            "names a directory."
        )
    return request
