"""``genome3d view``: a structure as an interactive page, an image or another file format."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from genome3d.cli._figure import IMAGE_EXTENSIONS, save_figure
from genome3d.cli._options import POSITIVE_INTEGER
from genome3d.cli._pages import (
    BUILTIN_COLORS,
    add_page_options,
    add_tracks,
    make_view_command,
    resolve_output_path,
)
from genome3d.cli._structures import (
    KnownDistance,
    add_coordinates_option,
    add_genes_option,
    add_known_option,
    read_ensemble_and_genes,
    sample_conformations,
)

if TYPE_CHECKING:
    import pandas as pd

    from genome3d._data.structure import Structure

# The structure formats that cannot store a track.
_TRACKLESS_EXTENSIONS = (".xyz", ".3dg")
# The structure formats that store one track, as the B-factor.
_B_FACTOR_EXTENSIONS = (".cif", ".mmcif", ".pdb")


@click.command()
@click.argument("structure_path", metavar="STRUCTURE")
@add_page_options
@click.option("--chrom", "chromosomes", multiple=True, metavar="NAMES", help="Show only these.")
@click.option(
    "--mark",
    "marks",
    multiple=True,
    metavar="LOCUS",
    help="Label it, or give NAME=LOCUS. May be repeated.",
)
@add_genes_option
@add_known_option
@add_coordinates_option
@click.option(
    "--cells", "n_cells", **POSITIVE_INTEGER, help="Take N conformations from a .model file."
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, help="For --cells.")
@click.option(
    "--model",
    "model_number",
    type=click.IntRange(min=0),
    metavar="N",
    help="Use this conformation, counted from 1. 0 is the consensus embedding.",
)
@click.option("--camera", help="For an image: the viewpoint, as the page prints it.")
@click.option(
    "--width", type=click.FloatRange(30, 500), default=150, metavar="MM", help="Of an image: 150."
)
@click.option("--dpi", type=click.IntRange(30, 1200), default=300, help="Of an image: 300.")
def view(
    structure_path: str,
    output: str | None,
    track_paths: Sequence[str],
    units: Sequence[str],
    color: str | None,
    chromosomes: Sequence[str],
    marks: Sequence[str],
    genes_path: str | None,
    known_distance: KnownDistance | None,
    use_coordinates: bool,
    n_cells: int | None,
    seed: int,
    model_number: int | None,
    camera: str | None,
    width: float,
    dpi: int,
) -> None:
    """Show a structure as an interactive page or an image, or convert it.

    By default it writes one HTML file that works offline. With -o NAME.png, .pdf, .svg or .jpg it
    renders a static image. With -o NAME.cif, .tsv or another structure format it converts; .cif and
    .pdb store the track as the B-factor, for PyMOL or ChimeraX to color by.
    """
    from genome3d.io import check_writable
    from genome3d.io._files import get_extension
    from genome3d.io._request import split_regions
    from genome3d.io._structures.formats import STRUCTURE_EXTENSIONS
    from genome3d.plotting._nucleus import RADIAL_TRACK, add_radial_track
    from genome3d.plotting._page import PAGE_EXTENSIONS, build_page_data, write_page

    output = resolve_output_path(output, ".html", structure_path)
    extension = get_extension(
        check_writable(output, [*PAGE_EXTENSIONS, *IMAGE_EXTENSIONS, *STRUCTURE_EXTENSIONS])
    )
    if camera and extension not in IMAGE_EXTENSIONS:
        raise click.UsageError("--camera applies only to an image, such as -o figure.png.")
    if marks and extension in STRUCTURE_EXTENSIONS:
        raise click.UsageError("--mark applies only to a page or an image.")
    if track_paths and extension in _TRACKLESS_EXTENSIONS:
        raise click.UsageError(f"A {extension} file holds no track. Write .cif, .pdb or .tsv.")

    ensemble, genes = read_ensemble_and_genes(
        structure_path, genes_path, known_distance, use_coordinates=use_coordinates
    )
    names = list(ensemble[0].bins["chrom"].cat.categories)
    chromosomes = [name for text in chromosomes for name in split_regions(text, names)]
    first_track = add_tracks(ensemble, track_paths, units)
    color = color or first_track
    is_page = extension in PAGE_EXTENSIONS
    if len(ensemble) == 1 and (is_page or color == RADIAL_TRACK):
        ensemble = [add_radial_track(ensemble[0])]
    # The page of a nucleus holds all conformations, and opens on that of --model.
    is_nucleus_page = is_page and ensemble[0].ensemble is not None
    if not is_nucleus_page and not (is_page and model_number is None):
        is_image = extension in IMAGE_EXTENSIONS
        ensemble = _select_models(ensemble, n_cells, seed, model_number, is_image=is_image)

    if extension in STRUCTURE_EXTENSIONS:
        stores_b_factor = extension in _B_FACTOR_EXTENSIONS
        _convert_ensemble(ensemble, output, color, chromosomes, stores_b_factor=stores_b_factor)
    elif extension in IMAGE_EXTENSIONS:
        save_figure(
            {"": ensemble[0]},
            output,
            width=width,
            dpi=dpi,
            color=color,
            chromosomes=chromosomes,
            marks=_resolve_marks(marks, ensemble[0], genes),
            camera=camera,
        )
    else:
        page_data = build_page_data(
            ensemble,
            color=color,
            chromosomes=chromosomes,
            marks=_resolve_marks(marks, ensemble[0], genes),
            genes=genes,
            n_cells=n_cells if is_nucleus_page or model_number is None else None,
            random_state=seed,
        )
        command = make_view_command(structure_path, track_paths, units)
        if known_distance:
            command += _format_known_distance(known_distance, ensemble[0], genes)
        if use_coordinates:
            command.append("--coordinates")
        if is_nucleus_page and model_number is not None:
            _check_model_number(model_number, len(page_data["models"]) - 1)
            page_data["initialModel"] = model_number
        elif model_number:
            command += ["--cells", str(n_cells), "--seed", str(seed)] if n_cells else []
            command += ["--model", str(model_number)]
        write_page(page_data | {"command": command}, output, Path(structure_path).name)
    click.echo(f"Wrote {output}")


def _select_models(
    ensemble: list["Structure"],
    n_cells: int | None,
    seed: int,
    model_number: int | None,
    *,
    is_image: bool,
) -> list["Structure"]:
    """Apply --cells and --model. By default, the image of a nucleus is its first conformation."""
    from genome3d._data.structure import is_embedding
    from genome3d.plotting._nucleus import extract_conformation

    first = ensemble[0]
    if model_number == 0:
        if not is_embedding(ensemble):
            raise ValueError("--model 0 is the consensus embedding, but the file holds none.")
        embedding = first.with_tracks()
        embedding.ensemble = None
        return [embedding]
    if first.ensemble is not None and is_image:
        _check_model_number(model_number or 1, len(first.ensemble))
        return [extract_conformation(first, (model_number or 1) - 1)]
    if n_cells:
        ensemble = sample_conformations(first, n_cells, seed)
    elif model_number and len(ensemble) == 1:
        ensemble = first.split_conformations()
    if not model_number:
        return ensemble
    _check_model_number(model_number, len(ensemble))
    return [ensemble[model_number - 1]]


def _check_model_number(model_number: int, model_count: int) -> None:
    if model_number > model_count:
        raise ValueError(f"There is no model {model_number}, only {model_count:,}.")


def _resolve_marks(
    marks: Sequence[str], structure: "Structure", genes: "pd.DataFrame | None"
) -> "pd.DataFrame":
    """Return the loci of `marks`; without any, all `genes` if there are at most MAX_MARKS."""
    from genome3d.analysis._loci import parse_loci
    from genome3d.plotting._scene import MAX_MARKS

    if not marks and genes is not None and len(genes) <= MAX_MARKS:
        return genes
    return parse_loci(marks, structure.bins, genes)


def _format_known_distance(
    known_distance: KnownDistance, structure: "Structure", genes: "pd.DataFrame | None"
) -> list[str]:
    """Return the arguments of --known, with gene names replaced by their regions."""
    first, second, nanometers = known_distance
    loci = _resolve_marks([first, second], structure, genes)
    regions = [f"{locus.chrom}:{locus.start}-{locus.end}" for locus in loci.itertuples()]
    return ["--known", *regions, str(nanometers)]


def _convert_ensemble(
    ensemble: list["Structure"],
    output: str,
    color: str | None,
    chromosomes: Sequence[str],
    *,
    stores_b_factor: bool,
) -> None:
    """Write the selected chromosomes in another structure format."""
    import numpy as np

    from genome3d.analysis._loci import make_chromosome_mask
    from genome3d.analysis._matching import select_bins
    from genome3d.io import write_structure

    rows = np.flatnonzero(make_chromosome_mask(ensemble[0], chromosomes))
    ensemble = [select_bins(member, rows, member.bins.iloc[rows]) for member in ensemble]
    if stores_b_factor and color in BUILTIN_COLORS:
        # Without tracks, the writer stores the genomic position as the B-factor.
        color = None
        for member in ensemble:
            member.tracks = {}
    write_structure(ensemble, output, track=color)
    if stores_b_factor and color:
        values = ensemble[0].tracks[color][ensemble[0].placed].astype(float)
        n_missing = np.count_nonzero(~np.isfinite(values))
        if n_missing:
            click.echo(f"Warning: {n_missing:,} bead(s) have no value, and get 0.", err=True)
        click.echo(f"B-factor: {color}. Color by it with `spectrum b` in PyMOL.")
