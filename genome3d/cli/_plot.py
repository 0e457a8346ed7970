"""``genome3d plot``: figures of distances and of radial positions, for print."""

from collections.abc import Callable, Sequence
from functools import partial

import click

from genome3d.cli._figure import IMAGE_EXTENSIONS, MM_PER_INCH
from genome3d.cli._output import check_not_an_input, name_samples

# The width of one column of a journal, in mm.
COLUMN_WIDTH = 85
# The height of a square map with its color bar, as a fraction of the width.
MAP_ASPECT = 0.78
# The same for a track along the genome.
_TRACK_ASPECT = 0.3


@click.command()
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True)
@click.option("-o", "--output", required=True, help="A .pdf, .svg, .png or .jpg file.")
@click.option("--radial", is_flag=True, help="Plot the radial position along the genome.")
@click.option("--region", metavar="REGION", help="Such as chr2 or chr2:10Mb-20Mb. By default, all.")
@click.option(
    "--width", type=click.FloatRange(50, 500), metavar="MM", help="85, or 170 with --radial."
)
@click.option("--dpi", type=click.IntRange(30, 1200), default=300, help="The resolution: 300.")
def plot(
    paths: Sequence[str],
    output: str,
    radial: bool,
    region: str | None,
    width: float | None,
    dpi: int,
) -> None:
    """Draw a map of distances or differences, or radial positions.

    One .model file gives a map of its RMS distances. Two give a map of the log2 ratio of the second
    to the first, on one scale. With --radial, each file is a line along the genome.

    \b
    genome3d plot sample.model --region chr2:3Mb-8Mb -o distances.pdf
    genome3d plot untreated.model auxin.model -o difference.pdf
    genome3d plot untreated.model auxin.model --radial -o radial.pdf
    """
    from genome3d import plotting
    from genome3d.io import read_ensemble

    if len(paths) > 2 and not radial:
        raise click.UsageError("A map takes one or two models. For replicates, use diff --figure.")
    check_plot_output(output)
    ensembles = [read_ensemble(path) for path in paths]
    fits = [ensemble[0] for ensemble in ensembles]
    if max(map(len, ensembles)) > 1 and (radial or len(paths) > 1):
        raise ValueError("This figure needs .model files, not files of several conformations.")
    names = name_samples(paths)
    if radial:
        draw = partial(plotting.plot_radial_position, dict(zip(names, fits, strict=True)), region)
        width = width or 2 * COLUMN_WIDTH
        save_plot(draw, output, (width, _TRACK_ASPECT * width), dpi)
        return
    if len(paths) == 1:
        draw = partial(plotting.plot_distance_map, ensembles[0], region)
    else:
        labels = (names[0], names[1])
        draw = partial(plotting.plot_distance_difference, fits[0], fits[1], region, labels=labels)
    width = width or COLUMN_WIDTH
    save_plot(draw, output, (width, MAP_ASPECT * width), dpi)


def check_plot_output(path: str) -> None:
    """Validate the output path of a figure."""
    from genome3d.io import check_writable

    check_not_an_input(path)
    check_writable(path, IMAGE_EXTENSIONS)


def save_plot(
    draw: Callable[..., object], path: str, size: tuple[float, float], dpi: int = 300
) -> None:
    """Call ``draw(ax=ax)`` on a figure whose width and height in mm are `size`, and save it."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from genome3d.io import atomic_path

    # The text has 7 pt, and stays editable in vector files.
    with rc_context({"font.size": 7, "pdf.fonttype": 42, "svg.fonttype": "none"}):
        figure = Figure((size[0] / MM_PER_INCH, size[1] / MM_PER_INCH), dpi, layout="compressed")
        draw(ax=figure.add_subplot())
        with atomic_path(path) as temporary_path:
            figure.savefig(temporary_path, dpi=dpi)
    click.echo(f"Wrote {path}")
