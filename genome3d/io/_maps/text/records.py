"""Parsing the lines of a list that names a chromosome at both ends of each pair."""

import warnings
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from genome3d._typing import Array
from genome3d.io._maps.text.roles import SIDES, ColumnIndices
from genome3d.io._request import MAX_POSITION, ReadRequest
from genome3d.io._table import TextTable

# The reason for excluding a pair with an end that no bin contains.
OUTSIDE_BINS = "outside the bins or on chromosomes without any"
# The reason for excluding a pair with an end outside the requested regions.
OUTSIDE_REGION = "outside the region"

# The chromosome names of an unmapped end.
_UNMAPPED_NAMES = ["!", "*", "."]
# The pair type by which pairtools marks a duplicate.
_DUPLICATE_PAIR_TYPE = r"\s*DD\s*"


class PairRecordReader:
    """Reads the mapped pairs of a table, and counts the excluded ones.

    Its frames have a column for each numeric role, and the columns ``locus1`` and ``locus2``,
    which encode a chromosome and a start as ``chromosome_code * MAX_POSITION + start``.

    Attributes
    ----------
    chromosome_names : list of str
        The chromosomes read so far, indexed by their code.
    """

    def __init__(self, table: TextTable, columns: ColumnIndices) -> None:
        if len(table.sample_rows[0]) <= columns["start2"]:
            table.raise_at_row(0, "a value is missing")
        self.chromosome_names: list[str] = []
        self._table = table
        self._columns = columns
        self._text_columns = [
            column for role, column in columns.items() if role.startswith(("chrom", "pairtype"))
        ]
        self._exclusion_counts: Counter[str] = Counter()

    def read(self) -> pd.DataFrame:
        return self._parse_records(self._table.read(self._text_columns))

    def read_chunks(self, chunk_size: int) -> Iterator[pd.DataFrame]:
        columns = set(self._columns.values())
        for frame in self._table.read_chunks(self._text_columns, columns, chunk_size):
            yield self._parse_records(frame)

    def exclude_rows(self, frame: pd.DataFrame, is_excluded: Array, reason: str) -> pd.DataFrame:
        """Return `frame` without the excluded rows, which are counted under `reason`."""
        self._exclusion_counts[reason] += int(is_excluded.sum())
        return frame[~is_excluded] if is_excluded.any() else frame

    def decode_loci(self, loci: Array) -> tuple[pd.Categorical, Array]:
        """Return the chromosome and the position in base pairs of each encoded locus."""
        chrom = pd.Categorical.from_codes(loci // MAX_POSITION, self.chromosome_names)
        return chrom, loci % MAX_POSITION

    def report_counts(self, n_records: int, unit: str, request: ReadRequest) -> None:
        """Report the numbers of retained and excluded records, and raise if none is usable."""
        self._exclusion_counts["empty or comment lines"] = self._table.n_dropped_rows
        exclusions = ", ".join(
            f"{count:,} {reason}" for reason, count in self._exclusion_counts.items() if count > 0
        )
        summary = f"{n_records:,} {unit}"
        if exclusions:
            summary += f"; excluded {exclusions}"
        request.read_report["Read"] = summary
        if not n_records and not self._exclusion_counts[OUTSIDE_REGION]:
            raise ValueError(f"It holds no mapped pair to use: {exclusions}.")
        if self._exclusion_counts[OUTSIDE_BINS]:
            warnings.warn(f"Kept {summary}.", stacklevel=2)

    def _parse_records(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = self._exclude_unusable_pairs(frame)
        records = {}
        for role, column in self._columns.items():
            if role.startswith(("start", "end")):
                records[role] = self._table.parse_positions(frame[column])
            elif role == "count":
                records[role] = self._table.parse_counts(frame[column])
            elif role.startswith("phase"):
                records[role] = frame[column]
        for side in SIDES:
            chrom = self._table.parse_names(frame[self._columns[f"chrom{side}"]])
            records[f"locus{side}"] = self._encode_loci(chrom, records[f"start{side}"])
        return pd.DataFrame(records, index=frame.index, copy=False)

    def _exclude_unusable_pairs(self, frame: pd.DataFrame) -> pd.DataFrame:
        is_first_unmapped = frame[self._columns["chrom1"]].isin(_UNMAPPED_NAMES)
        is_second_unmapped = frame[self._columns["chrom2"]].isin(_UNMAPPED_NAMES)
        frame = self.exclude_rows(frame, is_first_unmapped | is_second_unmapped, "unmapped")
        if "pairtype" not in self._columns:
            return frame
        pair_types = frame[self._columns["pairtype"]]
        is_duplicate = pair_types.str.fullmatch(_DUPLICATE_PAIR_TYPE, case=False, na=False)
        return self.exclude_rows(frame, is_duplicate, "duplicates")

    def _encode_loci(self, chrom: pd.Categorical, positions: Array) -> Array:
        """Encode loci as integers, and append new chromosomes to `chromosome_names`."""
        self.chromosome_names = list(dict.fromkeys([*self.chromosome_names, *chrom.unique()]))
        offsets = pd.Index(self.chromosome_names).get_indexer(chrom.categories) * MAX_POSITION
        return offsets.take(chrom.codes) + positions
