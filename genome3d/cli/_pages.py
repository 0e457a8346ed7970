"""The options and inputs that ``view`` and ``report`` share."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import click

from genome3d._local_paths import strip_directories
from genome3d.cli._options import Callback
from genome3d.cli._output import check_not_an_input

if TYPE_CHECKING:
    from genome3d._data.structure import Structure

# The values of --color that are not tracks.
BUILTIN_COLORS = ("chromosome", "position")


def add_page_options(callback: Callback) -> Callback:
    """Add --output, --track, --units and --color to a command."""
    decorators = [
        click.option("-o", "--output", help="By default, an .html file beside STRUCTURE."),
        click.option(
            "--track",
            "track_paths",
            multiple=True,
            metavar="FILE",
            help="A bedGraph or bigWig to color by, named after the file. FILE::COLUMN selects a "
            "column of a table. May be repeated.",
        ),
        click.option("--units", multiple=True, help="For the legend, one for each --track."),
        click.option("--color", help="What to color by: chromosome, position, radial or a track."),
    ]
    for decorator in reversed(decorators):
        callback = decorator(callback)
    return callback


def resolve_output_path(output: str | None, default_suffix: str, structure_path: str) -> str:
    """Return `output`, or a path named after the structure; raise ValueError if it is an input."""
    if not output:
        stem = Path(structure_path.removesuffix(".gz")).with_suffix("")
        output = f"{stem}{default_suffix}"
    check_not_an_input(output)
    return output


def add_tracks(
    ensemble: list["Structure"], paths: Sequence[str], units: Sequence[str]
) -> str | None:
    """Read tracks into every member of `ensemble`, and return the name of the first track."""
    from genome3d.io import read_track

    if len(units) > len(paths):
        raise click.UsageError("Give --units at most once for each --track.")
    names = []
    for path, unit in zip_longest(paths, units):
        name = _get_track_name(path)
        if name in ensemble[0].tracks or name in BUILTIN_COLORS:
            name = strip_directories(path)
        while name in ensemble[0].tracks:
            name += "'"
        names.append(name)
        values = read_track(path, ensemble[0].bins)
        for member in ensemble:
            member.tracks[name] = values
            if unit:
                track_units = member.metadata.get("track_units", {})
                member.metadata["track_units"] = track_units | {name: unit}
    return names[0] if names else None


def _get_track_name(uri: str) -> str:
    """Return the column of ``file::column`` if it is a name, and otherwise the file's stem."""
    path, _, column = uri.partition("::")
    if column and not column.isdigit():
        return column
    return Path(path.removesuffix(".gz")).stem


def make_view_command(
    structure_path: str, track_paths: Sequence[str], units: Sequence[str]
) -> list[str]:
    """Return the leading arguments of the command that renders a page's view as an image.

    Pages are shared, so the command names files without their directories.
    """
    arguments = ["genome3d", "view", strip_directories(structure_path)]
    for path in track_paths:
        arguments += ["--track", strip_directories(path)]
    for unit in units:
        arguments += ["--units", unit]
    return arguments
