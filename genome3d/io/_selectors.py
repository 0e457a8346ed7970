"""File names that select a part of the file, such as ``maps.h5::/group`` or ``table.tsv::E1``."""

from pathlib import Path

from genome3d._typing import PathLike


def split_selector(uri: PathLike) -> tuple[str, str]:
    """Return the file and what follows ``::``, unless a file has the whole name."""
    if Path(uri).exists():
        return str(uri), ""
    name, _, selector = str(uri).partition("::")
    return name, selector
