"""The roles of the columns of a list of pairs, such as chrom1 or count, and their names."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from genome3d.io._table import normalize_column_name

# The index of the column that has each role.
ColumnIndices: TypeAlias = dict[str, int]

# The normalized column names that denote each role.
ROLE_PATTERNS = {
    "chrom1": "(chr|chrom|chromosome)[1a]?",
    "chrom2": "(chr|chrom|chromosome)[2b]",
    "start1": "(start|pos|position|mid|fragmentmid|bin|locus)[1a](id)?|i|row",
    "start2": "(start|pos|position|mid|fragmentmid|bin|locus)[2b](id)?|j|col|column",
    "end1": "end[1a]",
    "end2": "end[2b]",
    "count": "(contact|raw)?counts?|contacts|observed|reads",
    "pairtype": "pairtype",
}
# The suffixes of the roles for the two ends of a pair.
SIDES = ("1", "2")


def assign_roles(column_names: Sequence[str]) -> ColumnIndices:
    """Find the columns by their names. The result is empty unless they define two loci."""
    names = [normalize_column_name(name) for name in column_names]
    columns = {}
    for role, pattern in ROLE_PATTERNS.items():
        matching_columns = [
            column for column, name in enumerate(names) if re.fullmatch(pattern, name)
        ]
        if role in names:
            columns[role] = names.index(role)
        elif len(matching_columns) == 1:
            columns[role] = matching_columns[0]
    is_complete = (
        {"start1", "start2"}.issubset(columns)
        and ("end1" in columns) == ("end2" in columns)
        and ("chrom1" in columns or "chrom2" not in columns)
    )
    return columns if is_complete else {}


def format_roles(columns: ColumnIndices) -> str:
    """Format `columns` as the parameter `columns` of `read_contacts` accepts them."""
    roles = {column: role for role, column in columns.items()}
    return ",".join(roles.get(column, "-") for column in range(max(roles) + 1))
