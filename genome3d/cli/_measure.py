"""``genome3d measure``: radial positions, compaction, distances and neighbors."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from genome3d.cli._options import POSITIVE_INTEGER, RADIAL_OPTIONS, Options, make_option_group
from genome3d.cli._output import name_samples
from genome3d.cli._structures import (
    KnownDistance,
    add_coordinates_option,
    add_distance_option,
    add_genes_option,
    add_known_option,
    add_pairs_option,
    read_ensemble_and_genes,
)
from genome3d.cli._tables import BEDGRAPH_EXTENSIONS, check_table_output, write_table

if TYPE_CHECKING:
    import pandas as pd

    from genome3d._data.structure import Structure

# The labels under which a table's attrs are printed.
_LABEL_BY_ATTRIBUTE = {"radial": "Radial positions", "intervals": "Intervals"}


@click.command()
@click.argument("structure_paths", metavar="MODEL...", nargs=-1, required=True)
@click.option("--radial", is_flag=True, help="Each bin's radial position; larger is farther out.")
@click.option("--compaction", is_flag=True, help="The radius of gyration around each bin.")
@click.option("--window", metavar="SIZE", help="For --compaction. By default, ten bins.")
@click.option(
    "--per-chromosome", is_flag=True, help="The radial position and size of each chromosome."
)
@add_distance_option
@add_pairs_option
@click.option(
    "--neighbors", "--neighbours", "query_locus", metavar="LOCUS", help="The nearest bins."
)
@click.option(
    "--count", "n_neighbors", **POSITIVE_INTEGER, default=10, help="The number of neighbors: 10."
)
@click.option("--beyond", metavar="SIZE", help="Skip neighbors within this genomic separation.")
@make_option_group("radial_options", RADIAL_OPTIONS)
@add_genes_option
@add_known_option
@add_coordinates_option
@click.option("-o", "--output", help="A .tsv, or a .bedGraph of one track. By default it prints.")
def measure(
    structure_paths: tuple[str, ...],
    radial: bool,
    compaction: bool,
    window: str | None,
    per_chromosome: bool,
    locus_pairs: tuple[tuple[str, str], ...],
    pairs_path: str | None,
    query_locus: str | None,
    n_neighbors: int,
    beyond: str | None,
    radial_options: Options,
    genes_path: str | None,
    known_distance: KnownDistance | None,
    use_coordinates: bool,
    output: str | None,
) -> None:
    """Measure radial positions, compaction, distances or neighbors.

    MODEL is a .model file, which is measured over its cells, or a file of one or several
    conformations. Several .model files are put on one scale. By default it gives all measurements
    of each bin. A LOCUS is chr2:10Mb, chr2:10Mb-11Mb or a name from --genes. A fit with --bootstrap
    gets confidence intervals.

    \b
    genome3d measure sample.model --radial -o radial.bedGraph
    genome3d measure sample.model --distance chr2:3Mb chr2:8Mb
    genome3d measure untreated.model auxin.model --pairs loops.bedpe -o loops.tsv
    """
    from genome3d import analysis
    from genome3d.io._files import get_extension
    from genome3d.io._pair_names import read_pairs_or_names

    compaction |= window is not None
    requests = (radial or compaction, per_chromosome, locus_pairs, pairs_path, query_locus)
    if sum(map(bool, requests)) > 1:
        raise click.UsageError(
            "Request one table: tracks, --per-chromosome, --distance, --pairs or --neighbors."
        )
    if beyond and not query_locus:
        raise click.UsageError("--beyond requires --neighbors.")
    if use_coordinates and len(structure_paths) > 1:
        raise click.UsageError("--coordinates applies to one MODEL. Measure each on its own.")
    if not any(requests):
        radial = True
        compaction = True
    if radial_options and not (radial or per_chromosome):
        raise click.UsageError("--radial-track and --centromeres apply only to radial positions.")
    is_bedgraph = output and get_extension(Path(output)) in BEDGRAPH_EXTENSIONS
    if is_bedgraph and radial and compaction:
        raise click.UsageError("A bedGraph holds one track. Give --radial or --compaction.")
    check_table_output(output, allow_bedgraph=radial or compaction)

    first, genes = read_ensemble_and_genes(
        structure_paths[0], genes_path, known_distance, use_coordinates=use_coordinates
    )
    tabulate: Callable[[list[Structure]], pd.DataFrame]
    if query_locus:
        tabulate = partial(
            analysis.neighbors,
            locus=query_locus,
            n_neighbors=n_neighbors,
            beyond=beyond or 0,
            genes=genes,
        )
    elif pairs_path or locus_pairs:
        pairs = read_pairs_or_names(pairs_path) if pairs_path else locus_pairs
        tabulate = partial(analysis.distances, pairs=pairs, genes=genes)
    elif per_chromosome:
        tabulate = partial(analysis.measure_chromosomes, **radial_options)
    elif radial and compaction:
        tabulate = partial(analysis.measure_bins, window=window, **radial_options)
    elif radial:
        tabulate = partial(analysis.radial_position, **radial_options)
    else:
        tabulate = partial(analysis.compaction, window=window)

    if len(structure_paths) > 1:
        table = _measure_on_one_scale(structure_paths, first[0], tabulate)
        if is_bedgraph and table.duplicated(["chrom", "start"]).any():
            raise click.UsageError("A bedGraph holds one track. Give one MODEL, or write a .tsv.")
    else:
        table = tabulate(first)
        _print_summary(table, first[0])
    write_table(table, output)


def _measure_on_one_scale(
    paths: Sequence[str],
    first: "Structure",
    tabulate: Callable[[list["Structure"]], "pd.DataFrame"],
) -> "pd.DataFrame":
    """Concatenate the tables of several fits. `first` has been read from the first path."""
    import pandas as pd

    from genome3d import analysis
    from genome3d.io import read_structure

    structures = [first, *map(read_structure, paths[1:])]
    for path, structure in zip(paths, structures, strict=True):
        if structure.count_model is None:
            raise ValueError(f"Several inputs must be .model files, but {path} has no model.")
    structures = analysis.match_scales(structures)
    tables = []
    for name, structure in zip(name_samples(paths), structures, strict=True):
        click.echo(f"Sample: {name}, lengths x {structure.metadata['scale_factor']:.3f}", err=True)
        table = tabulate([structure])
        _print_summary(table, structure)
        tables.append(table.assign(sample=name))
    click.echo(f"Scale: {structures[0].metadata['scale']}", err=True)
    table = pd.concat(tables)
    return table[[*table.columns.drop("sample"), "sample"]]


def _print_summary(table: "pd.DataFrame", structure: "Structure") -> None:
    """Print to stderr what the table was measured on, its units and its methods."""
    from genome3d.analysis._side_by_side import SEPARATE_FITS_NOTE, fitted_apart

    lines = [f"Measured on: {table.attrs['basis']}, in {table.attrs['units']}"]
    for name, label in _LABEL_BY_ATTRIBUTE.items():
        if name in table.attrs:
            lines.append(f"{label}: {table.attrs[name]}")
    if fitted_apart(structure):
        lines.append(f"Warning: {SEPARATE_FITS_NOTE} Each is measured on its own scale.")
    click.echo("\n".join(lines), err=True)
