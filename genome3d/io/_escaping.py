"""Escaping of names, so that they round-trip through tables and stay text in a spreadsheet."""

import csv
import re

import pandas as pd

# Prefixes that a spreadsheet evaluates as a formula, or a parser skips as a comment or padding.
_SPECIAL_PREFIX = r"""[-=+@#'"\s]|(track|browser) """
# Track names that would collide with a standard column of a structure table, or with a number.
_RESERVED_COLUMN = r"(chrom|start|end|x|y|z|model|[\d.]+)$"


def escape_name(name: str, *, is_track: bool = False) -> str:
    """Prefix `name` with an apostrophe, a spreadsheet's text marker, if it needs one.

    >>> escape_name("=1+1"), escape_name("x"), escape_name("x", is_track=True)
    ("'=1+1", 'x', "'x")
    """
    is_reserved = is_track and re.match(_RESERVED_COLUMN, name)
    if is_reserved or re.match(_SPECIAL_PREFIX, name):
        return "'" + name
    return name


def unescape_name(name: str) -> str:
    """Invert `escape_name`."""
    if re.match(f"'({_SPECIAL_PREFIX}|{_RESERVED_COLUMN})", name):
        return name[1:]
    return name


def check_name(name: str) -> None:
    """Raise a ValueError if `name` cannot be stored in a tab-separated table."""
    if re.search(r"[\t\r\n\0]|\s$", name):
        raise ValueError(f"The name {name!r} has a tab or line break, or ends in a space.")


def format_table(frame: pd.DataFrame, header: list[str] | bool = True) -> str:
    """Format `frame` as tab-separated text. A list in `header` must already be escaped."""
    text_frame = frame.select_dtypes(exclude=["number", "bool"])
    escaped_columns = {
        name: text_frame[name].astype("category").map(_format_field, na_action="ignore")
        for name in text_frame
    }
    if header is True:
        header = [escape_name(str(name)) for name in frame]
    if header:
        header = [_quote_field(name) for name in header]
    return frame.assign(**escaped_columns).to_csv(
        sep="\t",
        index=False,
        header=header,
        na_rep="nan",
        lineterminator="\n",
        quoting=csv.QUOTE_NONE,
        quotechar=None,
    )


def _format_field(value: object) -> str:
    return _quote_field(escape_name(str(value)))


def _quote_field(field: str) -> str:
    check_name(field)
    # Unquoted, a space between digits would be detected as the separator.
    if re.search(r'"|\d +\.?\d', field):
        return '"' + field.replace('"', '""') + '"'
    return field
