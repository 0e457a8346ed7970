"""The columns of phases in a list of read pairs, and their parsing."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.io._sniffing import MISSING_TOKENS
from genome3d.io._table import TextTable, normalize_column_name

# The labels of the columns that `PhasedTable` appends. Those of a file's columns are not negative.
PHASE_LABELS = {"phase1": -1, "phase2": -2}

# The normalized names of columns of phases. Their group, sorted, gives the order of the columns.
_CALL_NAME = re.compile(r"phase([012ab])")
_PROBABILITY_NAME = re.compile(r"(?:phase)?p(?:rob)?([01]{2})")

# hickit's .pairs has the strands and the phases in these columns, the last of its nine.
_HICKIT_STRAND_COLUMNS = (5, 6)
_HICKIT_PHASE_COLUMNS = (7, 8)
_HICKIT_COLUMN_COUNT = 9
# HiC-Pro's validPairs has at least this many columns before its allele tag, which is the last.
_HICPRO_MIN_COLUMNS = 7

_UNPHASED_TOKENS = (".", "!", "", "-1", *MISSING_TOKENS)
_PHASE_BY_TOKEN = {"0": 0, "1": 1, "0.0": 0, "1.0": 1} | dict.fromkeys(_UNPHASED_TOKENS, -1)
# HiC-Pro's codes of a read end: unassigned, genome 1, genome 2 and conflicting.
_PHASE_BY_ALLELE = {"0": -1, "1": 0, "2": 1, "3": -1}
# For each end, its phase by the tag of the pair, such as 1-0.
_PHASE_BY_TAG = [
    {
        f"{first}-{second}": _PHASE_BY_ALLELE[(first, second)[end]]
        for first in _PHASE_BY_ALLELE
        for second in _PHASE_BY_ALLELE
    }
    | dict.fromkeys(_UNPHASED_TOKENS, -1)
    for end in range(2)
]
# Marks a token that denotes no phase.
_INVALID_PHASE = 2
# The probability from which an imputed phase is accepted, as in hickit.
_MIN_PHASE_PROBABILITY = 0.75


class PhaseColumns(NamedTuple):
    """The indices of the columns that hold phases. Each field may be empty.

    Attributes
    ----------
    calls : sequence of int
        The phases of the first and the second end.
    probabilities : sequence of int
        The probabilities of the homologs 00, 01, 10 and 11.
    tags : sequence of int
        One column of HiC-Pro's allele tags.
    """

    calls: Sequence[int] = ()
    probabilities: Sequence[int] = ()
    tags: Sequence[int] = ()

    @property
    def indices(self) -> list[int]:
        """All columns."""
        return [*self.calls, *self.probabilities, *self.tags]


class PhasedTable(TextTable):
    """Appends two columns to its chunks, labeled as in `PHASE_LABELS`, of the phases 0, 1 or -1."""

    phase_columns = PhaseColumns()

    def read_chunks(
        self, text_columns: Collection[int], columns: Collection[int], chunk_size: int
    ) -> Iterator[pd.DataFrame]:
        text_columns = [*text_columns, *self.phase_columns.calls, *self.phase_columns.tags]
        columns = {column for column in [*columns, *self.phase_columns.indices] if column >= 0}
        for frame in super().read_chunks(text_columns, columns, chunk_size):
            phases = {
                label: self._parse_phases(frame, end)
                for end, label in enumerate(PHASE_LABELS.values())
            }
            yield pd.DataFrame(dict(frame.items()) | phases)

    def _parse_phases(self, frame: pd.DataFrame, end: int) -> Array:
        """Return the phases of one end, (n_rows,). Imputed ones fill in where none was called."""
        calls, probabilities, tags = self.phase_columns
        phases = np.full(len(frame), -1, np.int8)
        if tags:
            message = "{!r} is not an allele tag such as 0-1"
            phases = self._look_up_phases(frame[tags[0]], _PHASE_BY_TAG[end], message)
        if calls:
            message = "the phase {!r} is not 0, 1 or '.'"
            phases = self._look_up_phases(frame[calls[end]], _PHASE_BY_TOKEN, message)
        if probabilities:
            joint = np.array([self.parse_numbers(frame[column]) for column in probabilities])
            marginal = joint.reshape(2, 2, -1).sum(axis=1 - end)
            is_imputed = (phases < 0) & (marginal.max(axis=0) >= _MIN_PHASE_PROBABILITY)
            phases[is_imputed] = marginal.argmax(axis=0)[is_imputed]
        return phases

    def _look_up_phases(
        self, fields: pd.Series, phase_by_token: dict[str, int], error_message: str
    ) -> Array:
        tokens = fields.array
        phase_by_code = [
            phase_by_token.get(token.strip(), _INVALID_PHASE) for token in tokens.categories
        ]
        # The code of a missing field is -1.
        phases = np.array([*phase_by_code, -1], np.int8)[tokens.codes]
        self.reject_rows(phases == _INVALID_PHASE, fields, error_message)
        return phases


def find_phase_columns(table: TextTable, column_names: Sequence[str]) -> PhaseColumns:
    """Find the phases by `column_names` or the header, or else by hickit's or HiC-Pro's layout."""
    names = (column_names or table.get_column_names())[: table.n_columns]
    named_columns = PhaseColumns(
        calls=_find_named_columns(names, _CALL_NAME, 2),
        probabilities=_find_named_columns(names, _PROBABILITY_NAME, 4),
    )
    if named_columns.indices or table.get_declared_columns() is not None:
        return named_columns
    if (
        table.n_columns == _HICKIT_COLUMN_COUNT
        and _collect_tokens(table, _HICKIT_PHASE_COLUMNS) <= set("01.")
        and _collect_tokens(table, _HICKIT_STRAND_COLUMNS) <= set("+-.")
    ):
        return PhaseColumns(calls=_HICKIT_PHASE_COLUMNS)
    last_column = table.n_columns - 1
    if last_column >= _HICPRO_MIN_COLUMNS and any(
        re.fullmatch("[0-3]-[0-3]", field) for field in table.get_sample_fields(last_column)
    ):
        return PhaseColumns(tags=[last_column])
    return PhaseColumns()


def _find_named_columns(names: Sequence[str], pattern: re.Pattern[str], count: int) -> list[int]:
    """Return the columns that match, ordered by the group of `pattern`; none unless `count` do."""
    matches = [pattern.fullmatch(normalize_column_name(name)) for name in names]
    columns = sorted((match[1], column) for column, match in enumerate(matches) if match)
    return [column for _, column in columns] if len(columns) == count else []


def _collect_tokens(table: TextTable, columns: Sequence[int]) -> set[str]:
    return {field for column in columns for field in table.get_sample_fields(column)}
