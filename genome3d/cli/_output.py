"""Printing summaries, and validating output paths."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import click

# The lines of a printed summary, by label.
Summary: TypeAlias = dict[str, str]
# The end of the name of every parameter that holds an output path.
_OUTPUT_SUFFIX = "output"


def print_summary(summary: Summary) -> None:
    """Print labels and values in two columns."""
    width = max(map(len, summary)) + 2
    click.echo("\n".join(f"{label + ':':<{width}}{value}" for label, value in summary.items()))


def strip_selector(uri: str) -> str:
    """Return the file of ``file::group`` or ``file::column``."""
    return uri.partition("::")[0]


def name_samples(paths: Sequence[str]) -> list[str]:
    """Return the stem of each file, or the paths themselves if two stems are equal."""
    stems = [Path(path.removesuffix(".gz")).stem for path in paths]
    return stems if len(set(stems)) == len(stems) else list(paths)


def check_not_an_input(output: str) -> None:
    """Raise ValueError if `output` is a file that any input of the running command names.

    Every argument and option that is not an output counts as an input, so a new one is covered
    without being listed.
    """
    output_path = Path(output).expanduser()
    if not output_path.is_file():
        return
    for name, value in click.get_current_context().params.items():
        if name.endswith(_OUTPUT_SUFFIX):
            continue
        for text in _list_strings(value):
            with suppress(OSError, RuntimeError):  # The value names no file.
                if output_path.samefile(Path(strip_selector(text)).expanduser()):
                    raise ValueError(f"{output} is also an input. Give the output another name.")


def _list_strings(value: object) -> list[str]:
    """Return the strings and paths in the value of a parameter, which may nest sequences."""
    if isinstance(value, list | tuple):
        return [text for item in value for text in _list_strings(item)]
    return [str(value)] if isinstance(value, str | Path) else []
