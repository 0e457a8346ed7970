"""Removing local directories from the values that outputs record."""

import os
from pathlib import Path
from typing import Any


def strip_directories(value: Any) -> Any:
    """Reduce each path in `value`, which may nest lists, tuples and dicts, to its file name.

    The selector of ``file::group`` is kept. Values of other types are returned unchanged.

    >>> strip_directories({"inputs": ["/home/me/a.mcool::/resolutions/5000", Path("~/b.bed")]})
    {'inputs': ['a.mcool::/resolutions/5000', 'b.bed']}
    """
    if isinstance(value, str | os.PathLike):
        path, separator, selector = os.fspath(value).partition("::")
        return (Path(path).name or path) + separator + selector
    if isinstance(value, dict):
        return {key: strip_directories(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(strip_directories, value))
    return value
