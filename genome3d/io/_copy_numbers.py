"""Reading the segment tables of copy-number callers. Columns are identified by their names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from genome3d._data.nuclear import is_sex_chromosome
from genome3d._typing import Array
from genome3d.bins import BIN_COLUMNS
from genome3d.io._files import PathLike, annotate_read_errors
from genome3d.io._intervals import parse_intervals
from genome3d.io._table import TextTable, normalize_column_name

# All column names are in lower case without punctuation, in descending order of precedence.
_POSITION_NAMES = (
    ("chrom", "chr", "chromosome", "contig", "seqnames"),
    ("start", "chromstart", "startpos", "locstart", "startposition", "startbp", "startpositionbp"),
    ("end", "chromend", "endpos", "locend", "endposition", "endbp", "endpositionbp", "stop"),
)
# The copy numbers of both alleles.
_ALLELE_NAMES = (
    ("nmajor", "nminor"),  # ASCAT
    ("nmaj1a", "nmin1a"),  # Battenberg
    ("majorallelecopynumber", "minorallelecopynumber"),  # PURPLE
    ("majoralleleploidy", "minoralleleploidy"),  # Older versions of PURPLE
    ("majorcn", "minorcn"),  # PCAWG, TITAN
)
# Battenberg's second copy-number state, and the fraction of the tumor cells that have it.
_SUBCLONE_NAMES = ("nmaj2a", "nmin2a", "frac2a")
# The total copy number of ichorCNA, FACETS, Sequenza and Battenberg, which can be fractional.
_ABSOLUTE_NAMES = ("correctedcopynumber", "tcnem", "cnt", "ntot")
# Names under which fractional values are relative to the rest of the genome.
_GENERIC_NAMES = ("cn", "copynumber", "copies", "totalcn", "tcn", "totalcopynumber")
# The log2 ratio of CNVkit, SEG files and GATK.
_LOG2_RATIO_NAMES = (
    "log2",
    "log2ratio",
    "segmean",
    "segmentmean",
    "meanlog2copyratio",
    "log2copyratioposterior50",
)
_SAMPLE_NAMES = ("sample", "sampleid", "samplename", "id", "gdcaliquot")
# The values of Control-FREEC's status column.
_STATUSES = ("gain", "loss", "neutral", "normal")
# The copy number of a diploid genome.
_DIPLOID = 2.0
# The largest accepted copy number.
_MAX_COPY_NUMBER = 1e4
# A caller's estimate for a homozygous deletion is above this value, but can be negative.
_MIN_ESTIMATE = -0.5


@dataclass(frozen=True, eq=False)
class CopyNumberTable:
    """The segments of a copy-number file.

    Attributes
    ----------
    intervals : DataFrame
        ``chrom``, ``start`` and ``end`` in base pairs, and ``copies``; sorted and disjoint.
    baseline : float or None
        The value of ``copies`` outside the intervals, or None if the file leaves it ambiguous.
    is_log_ratio : bool
        Whether ``copies`` was computed from log2 ratios.
    """

    intervals: pd.DataFrame
    baseline: float | None
    is_log_ratio: bool


def read_copy_numbers(source: PathLike | pd.DataFrame) -> CopyNumberTable:
    """Read and validate a table of copy numbers. Segments without a value are dropped."""
    if isinstance(source, pd.DataFrame):
        return _convert_frame(source)
    with annotate_read_errors(source) as path:
        table = TextTable(path)
        if _has_header(table):
            columns = table.get_column_indices()
        else:
            is_numeric = [table.is_numeric(column) for column in range(table.n_columns)]
            columns = _name_columns(is_numeric, table.get_sample_fields)
        position_columns = _find_position_columns(columns)
        frame = table.read(text_columns=position_columns[:1])
        intervals = parse_intervals(table, frame, position_columns)

        def get_numbers(name: str) -> Array:
            return table.parse_numbers(frame[columns[name]], allow_empty=name in _SUBCLONE_NAMES)

        return _make_table(intervals, frame, columns, get_numbers)


def _convert_frame(source: pd.DataFrame) -> CopyNumberTable:
    """Do for a DataFrame what `read_copy_numbers` does for a file."""
    frame = source.set_axis(range(source.shape[1]), axis=1).reset_index(drop=True)
    if any(isinstance(name, str) for name in source.columns):
        names = [normalize_column_name(str(name)) for name in source.columns]
        columns = {name: names.index(name) for name in names}
    else:
        is_numeric = list(map(pd.api.types.is_numeric_dtype, frame.infer_objects().dtypes))
        columns = _name_columns(is_numeric, lambda column: frame[column].astype(str).tolist())
    intervals = frame[_find_position_columns(columns)].set_axis(BIN_COLUMNS, axis=1)
    return _make_table(intervals, frame, columns, lambda name: frame[columns[name]].to_numpy(float))


def _has_header(table: TextTable) -> bool:
    """Return whether the lines above the data name the columns, rather than being comments."""
    names = table.get_column_indices()
    if any(name in names for name in _POSITION_NAMES[1]):
        return True
    return len(table.header) == table.n_columns and not table.header_lines[-1].startswith("#")


def _name_columns(
    is_numeric: Sequence[bool], get_fields: Callable[[int], list[str]]
) -> dict[str, int]:
    """Return the column indices of a table without a header, if its layout is unambiguous."""
    if len(is_numeric) < 4:
        raise ValueError("Copy numbers need four columns: chromosome, start, end and copies.")
    columns = {"chrom": 0, "start": 1, "end": 2, "copies": 3}
    if len(is_numeric) == 4:
        return columns
    if {*get_fields(4)} & {*_STATUSES}:  # Control-FREEC
        return columns | {"status": 4}
    numeric_columns = [column for column in range(3, len(is_numeric)) if is_numeric[column]]
    if len(numeric_columns) == 1 and is_numeric[1]:  # CNVkit's BED has a label in column 4.
        return columns | {"copies": numeric_columns[0]}
    raise ValueError(
        f"The copy-number table has {len(is_numeric)} columns and no header, so the column of "
        "copies is unknown. Add a header with the names chrom, start, end and copies."
    )


def _find_name(columns: Mapping[str, int], names: Sequence[str]) -> str | None:
    return next((name for name in names if name in columns), None)


def _find_position_columns(columns: Mapping[str, int]) -> list[int]:
    """Return the column indices of the chromosome, start and end."""
    indices = []
    for names in _POSITION_NAMES:
        name = _find_name(columns, names)
        if name is None:
            raise ValueError(_describe_missing_column(names[0], columns))
        indices.append(columns[name])
    return indices


def _describe_missing_column(expected: str, columns: Mapping[str, int]) -> str:
    names = ", ".join(sorted(columns, key=columns.__getitem__))
    return f"The copy-number table has no column named {expected}. Its columns are {names}."


def _make_table(
    intervals: pd.DataFrame,
    frame: pd.DataFrame,
    columns: Mapping[str, int],
    get_numbers: Callable[[str], Array],
) -> CopyNumberTable:
    """Take the copies from the most specific of the recognized `columns` of `frame`."""
    copies = _compute_absolute_copies(columns, get_numbers)
    generic_name = _find_name(columns, _GENERIC_NAMES)
    log_ratio_name = _find_name(columns, _LOG2_RATIO_NAMES)
    baseline: float | None = _DIPLOID
    is_log_ratio = False
    if copies is not None:
        copies = np.where(copies > _MIN_ESTIMATE, copies.clip(0), copies)
    elif generic_name:
        copies = get_numbers(generic_name)
        if (copies % 1 > 0).any():
            baseline = 1.0
    elif log_ratio_name:
        copies = np.exp2(get_numbers(log_ratio_name).clip(max=np.finfo(float).maxexp - 1))
        baseline = 1.0
        is_log_ratio = True
    else:
        expected = "copies, cn, copy_number, nMajor and nMinor, log2 or Segment_Mean"
        raise ValueError(_describe_missing_column(expected, columns))

    intervals = intervals.assign(copies=copies).dropna(subset="copies")
    if len(frame) and intervals.empty:
        raise ValueError("The copy numbers of all segments are missing values.")
    sample_name = _find_name(columns, _SAMPLE_NAMES)
    samples = frame[columns[sample_name]].unique() if sample_name else []
    if "status" in columns:
        baseline = _infer_ploidy(intervals, frame[columns["status"]], default=baseline)
    return CopyNumberTable(_validate_intervals(intervals, len(samples)), baseline, is_log_ratio)


def _compute_absolute_copies(
    columns: Mapping[str, int], get_numbers: Callable[[str], Array]
) -> Array | None:
    """Return the total copy numbers from the columns of a known caller, or None without any."""
    for major_name, minor_name in _ALLELE_NAMES:
        if major_name in columns and minor_name in columns:
            copies = get_numbers(major_name) + get_numbers(minor_name)
            if columns.keys() >= {*_SUBCLONE_NAMES}:
                major, minor, fraction = map(get_numbers, _SUBCLONE_NAMES)
                copies = copies + np.nan_to_num(fraction * (major + minor - copies))
            total_name = _find_name(columns, _ABSOLUTE_NAMES + _GENERIC_NAMES)
            if total_name:  # Without heterozygous variants, a segment has only a total.
                copies = np.where(np.isnan(copies), get_numbers(total_name), copies)
            return copies
    total_name = _find_name(columns, _ABSOLUTE_NAMES)
    return get_numbers(total_name) if total_name else None


def _infer_ploidy(
    intervals: pd.DataFrame, statuses: pd.Series, default: float | None
) -> float | None:
    """Return `default` if the gains and losses allow it, or else the only ploidy that they do."""
    autosomal = intervals[~is_sex_chromosome(intervals["chrom"])]
    statuses = statuses[autosomal.index].astype(str).str.strip().str.lower()
    copies = autosomal["copies"]
    is_neutral = statuses.isin(["neutral", "normal"])
    lowest = max([1, *(copies[statuses == "loss"] + 1), *copies[is_neutral]])
    highest = min([np.inf, *(copies[statuses == "gain"] - 1), *copies[is_neutral]])
    if default != _DIPLOID or lowest <= _DIPLOID <= highest:
        return default
    return float(lowest) if lowest == highest else None


def _validate_intervals(intervals: pd.DataFrame, n_samples: int) -> pd.DataFrame:
    """Return `intervals` sorted and deduplicated, or raise ValueError for the first invalid row."""
    dtypes = {"chrom": str, "start": np.int64, "end": np.int64, "copies": float}
    intervals = intervals.astype(dtypes).drop_duplicates().sort_values(["chrom", "start", "end"])
    previous_end = intervals.groupby("chrom")["end"].shift()
    is_out_of_range = ~intervals["copies"].between(0, _MAX_COPY_NUMBER)
    is_reversed = intervals["end"] < intervals["start"]
    # Closed intervals may share one base pair.
    overlaps_previous = intervals["start"] < previous_end - 1
    if overlaps_previous.any() and n_samples > 1:
        raise ValueError(f"The copy-number table holds {n_samples} samples. Keep the rows of one.")
    for is_invalid, error_message in (
        (is_out_of_range, "is invalid. Give copies, not log ratios, or name the column log2"),
        (is_reversed, "is for an interval that ends before it starts"),
        (overlaps_previous, "is for an interval that overlaps the one before it"),
    ):
        if is_invalid.any():
            chrom, start, end, copies = intervals[is_invalid].iloc[0]
            raise ValueError(f"The value {copies:g} at {chrom}:{start:,}-{end:,} {error_message}.")
    return intervals
