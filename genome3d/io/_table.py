"""Text tables as tools, people and spreadsheets write them. Errors name the line."""

import csv
import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from genome3d._typing import Array
from genome3d.io._escaping import unescape_name
from genome3d.io._files import is_gzipped, open_text
from genome3d.io._request import MAX_POSITION
from genome3d.io._sniffing import (
    COMMENT_PATTERN,
    MISSING_TOKENS,
    TOTALS_PATTERN,
    WHITESPACE,
    detect_separator,
    find_first_data_line,
    is_number,
    read_head,
)

# A table with more columns than this can only be a dense matrix.
MAX_LIST_COLUMNS = 30

# The number of lines directly above the data that may hold the column names.
_MAX_HEADER_CANDIDATES = 9
# A number whose commas may be thousands separators, such as 1,769.
_COMMA_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?"
# A number whose point may be a thousands separator, such as 1.769.
_POINT_GROUPED = r"[1-9]\d{0,2}\.\d{3}"
# A number whose comma can only be a decimal separator, such as 1,5 or 0,125.
_DECIMAL_COMMA = r"-?\d+,(\d{1,2}|\d{4,})|-?0,\d+"
# The text that pandas parses as a boolean, in lower case.
_BOOLEANS = ("true", "false")
# A finite number as `float` parses it.
_PLAIN_NUMBER = re.compile(r"-?\d+\.?\d*([eE][-+]?\d\d?)?")
# The end of the error message about such a comma or point.
_AMBIGUOUS_SEPARATOR_MESSAGE = (
    "may mark decimals or thousands. Do not group digits, and give 4 or more decimals"
)
# If at least this fraction of the positive counts is fractional, points are decimal separators.
_MIN_DECIMAL_FRACTION = 0.8
# The relative tolerance within which a row of totals equals the sum of its column.
_TOTALS_RTOL = 1e-4
# Before version 3.1, the default float parser of pandas does not round correctly.
_PANDAS_PARSER_IS_INEXACT = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


class TextTable:
    """A delimited text file whose separator, title lines and header are detected from a sample.

    The frames that it reads are indexed by data row and have integer column labels.

    Parameters
    ----------
    path : Path
        A UTF-8 file, which may be gzipped.
    exact : bool
        Parse floats with correct rounding, which is slower.
    numbered_header : bool
        Treat a first row 0, 1, 2, ... as the default header of pandas instead of as data.

    Attributes
    ----------
    separator : str
        The field separator; a space stands for any whitespace.
    n_header_lines : int
        The number of lines above the data, blank ones included.
    header_lines : list of str
        The nonblank lines above the data: titles, comments and column names.
    header : list of str
        The fields of the header line that is the most likely to name the columns.
    has_numbered_header : bool
        Whether a first row 0, 1, 2, ... was treated as a header.
    sample_rows : list of list of str
        The fields of the first data lines.
    n_columns : int
        The maximum length of `sample_rows`.
    n_dropped_rows : int
        The number of comment, empty, repeated header and totals rows dropped so far.
    """

    def __init__(self, path: Path, *, exact: bool = False, numbered_header: bool = True) -> None:
        self.path = path
        self.n_dropped_rows = 0
        self._exact = exact
        self._row_selection: dict[int, str] = {}

        lines, comment_lines = read_head(path)
        self.separator = detect_separator(list(lines.values()))
        rows = {index: self._split_line(line) for index, line in lines.items()}
        data_start = find_first_data_line(
            {index: row[:MAX_LIST_COLUMNS] for index, row in rows.items()}
        )
        if any("#columns:" in line and index < min(rows) for index, line in comment_lines.items()):
            data_start = min(rows)  # In a .pairs file, the data follow the comments directly.
        self.has_numbered_header = (
            numbered_header and data_start < max(rows) and _is_numbered_header(rows[data_start])
        )
        if self.has_numbered_header:
            data_start += 1

        all_lines = lines | comment_lines
        header_indices = sorted(index for index in all_lines if index < data_start)
        self.n_header_lines = header_indices[-1] + 1 if header_indices else 0
        self._unstripped_header_lines = [all_lines[index] for index in header_indices]
        self.header_lines = [line.strip() for line in self._unstripped_header_lines]
        self.sample_rows = [row for index, row in rows.items() if index >= self.n_header_lines]
        self.n_columns = max(map(len, self.sample_rows))
        self.header = self._select_header()

        data_lines = [line for index, line in lines.items() if index >= self.n_header_lines]
        self._n_fields = max(len(self._split_line(line, trim=False)) for line in data_lines)
        self._has_spaces = any(" " in line for line in data_lines)

    def get_sample_fields(self, column: int) -> list[str]:
        """Return the nonempty fields of a column in the sample."""
        return [row[column] for row in self.sample_rows if column < len(row) and row[column]]

    def get_sample_numbers(self, column: int) -> Array:
        """Return a column of the sample as floats or NaN, shape (n_sample_rows,).

        The values serve format detection only: a separator before three digits is dropped.
        """
        numbers = []
        for row in self.sample_rows:
            field = row[column] if column < len(row) else ""
            field = re.sub(r"[,.](?=\d{3}\b)", "", field).replace(",", ".")
            numbers.append(field if _PLAIN_NUMBER.fullmatch(field) else "nan")
        return np.array(numbers, float)

    def get_column_names(self) -> list[str]:
        """Return the names of the columns, from a ``#columns:`` line or else from the header."""
        declared_names = self.get_declared_columns()
        if declared_names is not None:
            return declared_names
        # R omits the name of the column of row names.
        has_row_names = len(self.header) == self.n_columns - 1 > 0
        return ["", *self.header] if has_row_names else self.header

    def get_column_indices(self) -> dict[str, int]:
        """Map each normalized name in the header to the index of its first column."""
        columns = list(enumerate(self.get_column_names()))
        return {normalize_column_name(name): column for column, name in reversed(columns)}

    def get_declared_columns(self) -> list[str] | None:
        """Return the names on the ``#columns:`` line of a .pairs file, or None without one."""
        match = re.search(r"#columns:(.*)", "\n".join(self.header_lines), re.IGNORECASE)
        return re.findall(r"\w+", match[1]) if match else None

    def is_numeric(self, column: int) -> bool:
        """Return whether at least half of a column's sample is numeric, which tolerates typos."""
        fields = self.get_sample_fields(column)
        return 2 * sum(map(is_number, fields)) >= len(fields)

    def extend_sample(self) -> None:
        """Add later rows to the sample if its last columns are empty, as at a track's start."""
        last_header = self._split_line(self.header_lines[-1]) if self.header_lines else []
        n_expected = max(self._n_fields, len(last_header))
        with open_text(self.path) as file:
            for line in islice(file, self.n_header_lines, None):
                if self.n_columns >= n_expected:
                    break
                row = [] if COMMENT_PATTERN.match(line) else self._split_line(line)
                if len(row) > self.n_columns:
                    self.sample_rows.append(row)
                    self.n_columns = len(row)
                    self._n_fields = max(self._n_fields, len(row))
                    self.header = self._select_header()

    def select_rows(self, column: int, label: str) -> None:
        """From now on, read only the rows that have `label` in `column`."""
        self._row_selection = {column: label}

    def read(self, text_columns: Collection[int] = (), *, keep_empty: bool = False) -> pd.DataFrame:
        """Read all rows. `text_columns` are categorical text, even if they look numeric."""
        text_columns = {*text_columns, *self._row_selection}
        options = self._make_csv_options(text_columns)
        # Categories parse faster, and stay text if any is. In a chunk, all may be numbers.
        for column in filter(self._has_text, text_columns):
            options["dtype"][column] = "category"
        with _translate_parser_errors():
            frame = pd.read_csv(self.path, **options)
            return self._clean_frame(frame, text_columns, keep_empty=keep_empty)

    def read_chunks(
        self, text_columns: Collection[int], columns: Collection[int], chunk_size: int
    ) -> Iterator[pd.DataFrame]:
        """Read `columns`, `chunk_size` rows at a time. `text_columns` are as for `read`."""
        text_columns = {*text_columns, *self._row_selection}
        options = self._make_csv_options(text_columns)
        options.update(usecols=sorted({*columns, *self._row_selection}), chunksize=chunk_size)
        with _translate_parser_errors(), pd.read_csv(self.path, **options) as reader:
            for frame in reader:
                yield self._clean_frame(frame, text_columns, keep_empty=False)

    def reread_as_text(self, fields: pd.Series) -> pd.Series:
        """Return a column of a frame as the file spells it, after it was parsed as numbers."""
        options = self._make_csv_options(text_columns=[fields.name])
        options.update(usecols=[fields.name], nrows=fields.index[-1] + 1)
        return pd.read_csv(self.path, **options).loc[fields.index, fields.name]

    def parse_numbers(self, fields: pd.Series, *, allow_empty: bool = False) -> Array:
        """Parse a column of numbers, whose commas may be decimal or thousands separators."""
        if fields.dtype.kind in "iuf":
            return fields.to_numpy()
        text = fields.astype(object).fillna("nan").astype(str).str.strip()
        text = text.mask(text.isin(MISSING_TOKENS), "nan")
        if not allow_empty:
            self.reject_rows(text == "", text, "a value is missing")
        values = pd.to_numeric(self._normalize_commas(text), errors="coerce")
        self.reject_rows(values.isna() & ~text.isin(["", "nan"]), text, "{!r} is not a number")
        return values.to_numpy(np.float64)

    def parse_counts(self, fields: pd.Series) -> Array:
        """Parse a column of contact counts, in which NaN marks an unmeasured pair."""
        counts = self.parse_numbers(fields)
        self.check_counts(counts[:, None], fields.index)
        return counts

    def check_counts(self, counts: Array, rows: pd.Index) -> None:
        """Validate `counts`, shape (len(rows), n_columns), which were read from `rows`."""
        min_count = np.fmin.reduce(counts, axis=None)
        max_count = np.fmax.reduce(counts, axis=None)
        if min_count < 0:
            is_invalid = counts < 0
            message = "{:g} is negative. Give counts, not logarithms or correlations"
        elif max_count == np.inf:
            is_invalid = counts == np.inf
            message = "the count {} is infinite"
        elif max_count < 1000 and counts.dtype.kind == "f" and _may_have_point_grouping(counts):
            is_invalid = counts % 1 > 0
            message = "the point in {:.3f} " + _AMBIGUOUS_SEPARATOR_MESSAGE
        else:
            return
        row = rows[np.argmax(is_invalid.any(axis=1))]
        self.raise_at_row(row, message.format(counts[is_invalid][0]))

    def parse_positions(self, fields: pd.Series) -> Array:
        """Parse a column of bin numbers or base pairs as int64."""
        if fields.dtype.kind not in "iuf":
            text = fields.astype(str).str.strip()
            fields = text.mask(text.str.fullmatch(_COMMA_GROUPED), text.str.replace(",", ""))
        positions = self.parse_numbers(fields)
        if positions.dtype.kind == "f":
            if ((positions > 0) & (positions < 1000)).any():
                self._reject_point_grouping(fields)
            is_fractional = positions != np.rint(positions)
            self.reject_rows(is_fractional, fields, "{} is not a bin number or position")
        if positions.size and not 0 <= positions.min() <= positions.max() < MAX_POSITION:
            self.reject_rows(positions < 0, fields, "the position {} is negative")
            message = "the position {} is above the limit of 2^40"
            self.reject_rows(positions >= MAX_POSITION, fields, message)
        return positions.astype(np.int64, copy=False)

    def parse_names(self, fields: pd.Series, noun: str = "chromosome") -> pd.Categorical:
        """Strip and unescape a column that was read as text. `noun` is what each field names."""
        names = fields.astype("category").array
        cleaned_names = names.categories.astype(str).str.strip().map(unescape_name)
        codes, categories = pd.factorize(cleaned_names)
        if not categories.equals(names.categories):
            names = pd.Categorical.from_codes(codes[names.codes], categories)
        if "" in categories or fields.hasnans:
            self.reject_rows(fields.isna() | (names == ""), fields, f"the {noun} is missing")
        return names

    def reject_rows(self, is_invalid: Array | pd.Series, fields: pd.Series, message: str) -> None:
        """Raise a ValueError at the first invalid field, which is formatted into `message`."""
        if is_invalid.any():
            index = is_invalid.argmax()
            self.raise_at_row(fields.index[index], message.format(fields.iloc[index]))

    def raise_at_row(self, row: int, message: str) -> NoReturn:
        """Raise a ValueError that starts with the 1-based line number of a data row."""
        # pandas does not count the lines that consist of these characters as rows.
        blank_characters = " \n" if self.separator == "\t" else " \t\n"
        with open_text(self.path) as file:
            data_lines = islice(enumerate(file, 1), self.n_header_lines, None)
            line_numbers = (number for number, line in data_lines if line.strip(blank_characters))
            line_number = next(islice(line_numbers, row, None), "?")
        raise ValueError(f"Line {line_number}: {message}.")

    def _split_line(self, line: str, *, trim: bool = True) -> list[str]:
        """Split a line into stripped fields. `trim` drops empty fields at its end."""
        if self.separator == WHITESPACE:
            line = " ".join(line.split())
        try:
            reader = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
            fields = [field.strip() for field in next(reader, [])]
        except csv.Error as error:
            raise ValueError(f"This is not a table: {error}.") from error
        while trim and fields and not fields[-1]:
            fields.pop()
        return fields

    def _select_header(self) -> list[str]:
        """Return the fields of the last header line whose length is the closest to `n_columns`."""
        lines = self._unstripped_header_lines[-_MAX_HEADER_CANDIDATES:]
        candidates = [self._split_line(line.lstrip("#")) for line in lines]
        return min(reversed(candidates), key=lambda row: abs(len(row) - self.n_columns), default=[])

    def _make_csv_options(self, text_columns: Collection[int]) -> dict[str, Any]:
        """Return the keyword arguments of `pandas.read_csv`."""
        columns = range(self._n_fields)
        # After an unbalanced quote in a title, pandas would parse the rows as one field.
        has_unbalanced_quote = any(line.count('"') % 2 for line in self.header_lines)
        options: dict[str, Any] = {
            "compression": "gzip" if is_gzipped(self.path) else None,
            "sep": r"\s+" if self.separator == WHITESPACE else self.separator,
            "skipinitialspace": self._has_spaces,  # It slows pandas by a third.
            "skiprows": self.n_header_lines,
            "quoting": csv.QUOTE_NONE if has_unbalanced_quote else csv.QUOTE_MINIMAL,
            "names": columns,
            "keep_default_na": False,
            "na_values": MISSING_TOKENS,
        }
        if self._exact and _PANDAS_PARSER_IS_INEXACT:
            options["float_precision"] = "round_trip"
        if text_columns:
            options["na_values"] = {
                column: MISSING_TOKENS for column in columns if column not in text_columns
            }
            # As a "category", 01 would be the number 1 in pandas 3.1.
            options["dtype"] = dict.fromkeys(text_columns, object)
        return options

    def _has_text(self, column: int) -> bool:
        """Return whether a column's sample has a field that is neither a number nor a boolean."""
        fields = self.get_sample_fields(column) if column >= 0 else []
        return any(not is_number(field) and field.lower() not in _BOOLEANS for field in fields)

    def _clean_frame(
        self, frame: pd.DataFrame, text_columns: Collection[int], *, keep_empty: bool
    ) -> pd.DataFrame:
        """Make `text_columns` categorical, and return the selected rows of data."""
        for column in frame.columns.intersection(list(text_columns)):
            if frame[column].dtype == object:
                frame[column] = pd.Categorical.from_codes(*pd.factorize(frame[column], sort=True))
        frame = self._drop_non_data_rows(frame, keep_empty=keep_empty)
        for column, label in self._row_selection.items():
            frame = frame[self.parse_names(frame[column]) == label]
        return frame

    def _drop_non_data_rows(self, frame: pd.DataFrame, *, keep_empty: bool) -> pd.DataFrame:
        """Drop comments, empty rows, repeated headers and totals, by text in the first column."""
        first_column = frame.iloc[:, 0]
        if first_column.dtype.kind in "iuf":
            return frame
        unique_values = np.asarray(first_column.unique(), object)
        labels = [value for value in unique_values if isinstance(value, str)]
        is_dropped = np.zeros(len(frame), bool)

        comment_labels = [label for label in labels if COMMENT_PATTERN.match(label)]
        if comment_labels:
            is_dropped |= first_column.isin(comment_labels).to_numpy()

        blank_labels = [] if keep_empty else [label for label in labels if not label.strip()]
        if blank_labels:
            starts_blank = first_column.isin(blank_labels).to_numpy()
            stripped_fields = (
                frame[starts_blank].astype(object).fillna("").astype(str).map(str.strip)
            )
            is_dropped[starts_blank] = (stripped_fields == "").all(axis=1)

        if len(self.header) == self.n_columns > 1:  # Concatenated files repeat their header.
            names = [self.header[column] for column in frame.columns[:2]]
            if names[0] in labels:
                is_dropped |= (frame.iloc[:, :2].astype(str) == names).all(axis=1).to_numpy()

        n_input_rows = len(frame)
        if is_dropped.any():
            frame = frame[~is_dropped]
        if self._ends_with_totals(frame):
            frame = frame[:-1]
        self.n_dropped_rows += n_input_rows - len(frame)
        return frame

    def _ends_with_totals(self, frame: pd.DataFrame) -> bool:
        """Return whether the last row holds totals, as opposed to a chromosome named "total"."""
        if len(frame) < 2 or not TOTALS_PATTERN.fullmatch(str(frame.iloc[-1, 0]).strip()):
            return False
        numeric_columns = [
            column for column in frame if column < self.n_columns and self.is_numeric(column)
        ]
        if not numeric_columns or frame.columns[0] in numeric_columns:
            return True
        if (frame.iloc[-1][numeric_columns] == "").any():
            return True
        values = self.parse_numbers(frame[numeric_columns[-1]], allow_empty=True)
        return bool(np.isclose(np.nansum(values[:-1]), values[-1], rtol=_TOTALS_RTOL))

    def _normalize_commas(self, text: pd.Series) -> pd.Series:
        """Replace decimal commas with points, or remove thousands separators."""
        comma_fields = text[text.str.contains(",", regex=False)]
        if comma_fields.empty:
            return text
        if not comma_fields.str.fullmatch(_COMMA_GROUPED).all():
            has_point = text.str.contains(".", regex=False)
            self.reject_rows(has_point, text, "{!r} is among decimal commas")
            return text.str.replace(",", ".")
        if self.separator == "," or text.str.contains(r",.*,|\.").any():
            return text.str.replace(",", "")
        if any(re.fullmatch(_DECIMAL_COMMA, field) for row in self.sample_rows for field in row):
            return text.str.replace(",", ".")
        message = f"the comma in {comma_fields.iloc[0]!r} {_AMBIGUOUS_SEPARATOR_MESSAGE}"
        self.raise_at_row(comma_fields.index[0], message)

    def _reject_point_grouping(self, fields: pd.Series) -> None:
        """Reject a position such as 100.000, unless others show that points mark decimals."""
        column = fields.name
        sample_fields = self.get_sample_fields(column)
        if not all(text.isdigit() or re.fullmatch(_POINT_GROUPED, text) for text in sample_fields):
            return
        if fields.dtype.kind == "f":  # Parsing lost the trailing zeros.
            fields = self.reread_as_text(fields)
        is_ambiguous = fields.str.fullmatch(_POINT_GROUPED, na=False)
        self.reject_rows(is_ambiguous, fields, "the point in {} " + _AMBIGUOUS_SEPARATOR_MESSAGE)


def normalize_column_name(name: str) -> str:
    """Convert a column name to lower case and remove its punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _is_numbered_header(row: list[str]) -> bool:
    """Return whether `row` is 0, 1, ..., possibly after an empty field above the index."""
    labels = row if row[0] else row[1:]
    return len(labels) > 1 and labels == [str(column) for column in range(len(labels))]


@contextmanager
def _translate_parser_errors() -> Iterator[None]:
    """Raise the parser errors of pandas as ValueErrors, and ignore its mixed-type warning."""
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            yield
    except pd.errors.ParserError as error:
        match = re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error))
        if match is None:
            raise ValueError(error) from None
        n_expected, line_number, n_fields = match.groups()
        raise ValueError(f"Line {line_number} has {n_fields} fields, not {n_expected}.") from None


def _may_have_point_grouping(counts: Array) -> bool:
    """Return whether values such as 1.769 among integers below 1000 may stand for 1769.

    True decimals would be the majority, include values below 1, or have other than three digits.
    """
    # The first block usually decides, which saves a pass over a large array.
    if any(((block > 0) & (block < 1)).any() for block in (counts[:1000, :1000], counts)):
        return False
    positive_counts = counts[counts > 0]
    scaled_counts = 1000 * positive_counts[positive_counts != np.rint(positive_counts)]
    if not 0 < len(scaled_counts) < _MIN_DECIMAL_FRACTION * len(positive_counts):
        return False
    rounded_counts = np.rint(scaled_counts)
    if not np.allclose(scaled_counts, rounded_counts, rtol=0, atol=1e-6):
        return False
    # Multiples of 1/8 or of 1/100 are plausible as decimals.
    return bool((rounded_counts % 125).any() and (rounded_counts % 10).any())
