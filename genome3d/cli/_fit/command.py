"""The declaration of ``genome3d fit``."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from genome3d.cli._fit.bootstrap import resolve_replicate_paths
from genome3d.cli._fit.config import DEFAULT_METHOD, METHODS, FitConfig
from genome3d.cli._fit.options import add_estimator_options
from genome3d.cli._options import (
    POSITIVE_INTEGER,
    PREPROCESSING_OPTIONS,
    READ_OPTIONS,
    Options,
    SectionedCommand,
    add_preprocessing_options,
    add_read_options,
    add_seed_option,
)

# The options under each heading of --help.
_HELP_SECTIONS = {
    "Main options": [
        "output",
        "resolution",
        "region",
        "per_chromosome",
        "cells",
        "bootstrap",
        "replicates",
    ],
    "Model": [
        "method",
        "ploidy",
        "nuclear_radius",
        "diploid",
        "single_copy",
        "alpha",
        "radial_track",
        "centromeres",
        "circular",
        "constraints",
        "solver",
        "threshold",
        "starts",
        "seed",
    ],
    "Preprocessing": list(PREPROCESSING_OPTIONS),
    "Reading, where the file is ambiguous": [
        name for name in READ_OPTIONS if name not in ("region", "resolution")
    ],
    "Execution": ["threads", "jobs", "scheduler", "checkpoint"],
}


@click.command(cls=SectionedCommand, sections=_HELP_SECTIONS)
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    required=True,
    help="The whole fit (.model), a table (.tsv), a file for PyMOL or ChimeraX (.cif, .pdb), "
    ".3dg, .xyz, or 4DN FOF-CT (.csv). With several inputs, a directory.",
)
@click.option(
    "--method",
    type=click.Choice(list(METHODS), case_sensitive=False),
    metavar="NAME",
    default=DEFAULT_METHOD,
    help="population, the default, is the best on bulk maps. nucleus adds physical conformations "
    "of a whole genome, and cell is for a single cell. "
    "PASTIS's are poisson, nb, mds1, mds2 and nmds; 3DMax's are 3dmax and 3dmax1. Others: shrec3d, "
    "lordg, chromsde, mogen.",
)
@click.option(
    "--diploid",
    is_flag=True,
    help="Fit both homologs from phased reads: a .pairs or .con file, or PASTIS's three matrices.",
)
@click.option(
    "--alpha",
    metavar="A|auto|cv",
    default="auto",
    help="The exponent that relates counts to distance, with the sign of the method's paper. auto, "
    "the default, fits it where the method can; cv selects it by held-out reads.",
)
@add_estimator_options
@add_preprocessing_options
@add_read_options
@click.option(
    "--cells",
    **POSITIVE_INTEGER,
    help="Write N sampled conformations instead of the embedding of their average.",
)
@click.option("--per-chromosome", is_flag=True, help="Fit each chromosome separately.")
@click.option(
    "--bootstrap",
    metavar="N",
    type=click.IntRange(min=2),
    help="Refit on N resamples of the reads, for confidence intervals.",
)
@click.option(
    "--replicate",
    "replicates",
    multiple=True,
    metavar="MAP",
    help="Another library of INPUT's condition, so that --bootstrap covers how libraries differ. "
    "May be repeated.",
)
@add_seed_option
@click.option(
    "-j", "--jobs", **POSITIVE_INTEGER, default=1, help="Independent fits to run in parallel."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run independent fits on this Dask cluster.")
def fit(
    inputs: tuple[str, ...],
    output: str,
    method: str,
    diploid: bool,
    alpha: str,
    estimator_options: Options,
    preprocessing_options: Options,
    read_options: Options,
    cells: int | None,
    per_chromosome: bool,
    bootstrap: int | None,
    replicates: tuple[str, ...],
    seed: int,
    jobs: int,
    scheduler: str | None,
) -> None:
    """Reconstruct the 3D structure of a contact map.

    INPUT is a .mcool, .cool or .hic file, a matrix or a list of pairs as text, or a NumPy file.
    Single cells also come as .scool, .con or .ncc.
    Give raw counts if you have them. `genome3d info INPUT` lists its resolutions and chromosomes,
    and `genome3d view OUT` shows the result.

    \b
    genome3d fit sample.mcool --resolution 100kb -o sample.model
    genome3d fit sample.hic --region chr2 --resolution 25kb -o chr2.cif
    genome3d fit cell.pairs.gz --method cell --resolution 100kb -o cell.3dg
    """
    from genome3d.cli._fit.batch import run_batch
    from genome3d.cli._fit.execution import connect_to_cluster

    if replicates and (len(inputs) > 1 or not bootstrap):
        raise click.UsageError("--replicate requires --bootstrap and one INPUT.")
    show_progress = sys.stderr.isatty() and jobs == 1 and not scheduler
    config = FitConfig(
        method=method,
        diploid=diploid,
        alpha=alpha.lower(),
        estimator_options=estimator_options | {"verbose": int(show_progress)},
        preprocessing_options=preprocessing_options,
        read_options=_resolve_read_paths(read_options),
        per_chromosome=per_chromosome,
        n_conformations=cells or 0,
        n_resamples=bootstrap or 0,
        replicate_paths=resolve_replicate_paths(replicates),
        seed=seed,
        n_jobs=-1 if scheduler else jobs,
        scheduler=scheduler,
    )
    with connect_to_cluster(scheduler) if scheduler else nullcontext():
        run_batch(config, inputs, output)


def _resolve_read_paths(read_options: Options) -> Options:
    """Make --bins and --balance absolute if they are files, for workers in other directories."""
    resolved_options = dict(read_options)
    for name in read_options.keys() & {"bins", "balance"}:
        path = Path(read_options[name])
        if path.is_file():
            resolved_options[name] = str(path.absolute())
    return resolved_options
