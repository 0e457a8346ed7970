"""Validating and writing the outputs of ``genome3d fit``."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click
import pandas as pd

from genome3d._data.structure import EMBEDDING_METADATA, Structure, is_embedding
from genome3d.cli._fit.config import FitConfig
from genome3d.cli._fit.tasks import FitTask
from genome3d.cli._output import check_not_an_input
from genome3d.cli._structures import sample_conformations
from genome3d.io import check_output, write_structure
from genome3d.io._files import get_extension

# The metadata that is equal for all separately fitted chromosomes.
_SHARED_METADATA_KEYS = ("version", "method", "parameters")


def validate_outputs(config: FitConfig, tasks: Sequence[FitTask]) -> None:
    """Raise before any fit if an output path cannot take its result."""
    output_paths = dict.fromkeys(task.output_path for task in tasks)
    is_model_file = any(get_extension(path) == ".model" for path in output_paths)
    if len(output_paths) < len(tasks):
        if "constraints" in config.estimator_options:
            raise ValueError(
                "Arranging separately fitted chromosomes in one file would violate their "
                "constraints. With --per-chromosome and --constraints, give one input and a "
                "directory as -o."
            )
        if config.n_conformations:
            raise ValueError(
                "With --per-chromosome and --cells, give one input and a directory as -o."
            )
        if is_model_file and not config.is_bulk:
            raise ValueError("A .model file holds one fit. Omit --per-chromosome, or use .tsv.")
    if config.method == "cell" and is_model_file:
        raise ValueError("A single cell has no count model to save. Use .tsv, .3dg or .cif.")
    if is_model_file and config.n_conformations and config.method != "nucleus":
        raise ValueError(
            "A .model file holds the whole population, so omit --cells. To write conformations, "
            "use .cif, .xyz or .tsv."
        )
    has_physical_units = config.estimator_options.keys() & {"nuclear_radius", "constraints"}
    for path in output_paths:
        check_not_an_input(str(path))
        extension = get_extension(path)
        if extension == ".csv" and not has_physical_units:
            raise ValueError(
                "A .csv file is 4DN FOF-CT, which holds physical lengths, so it requires "
                "--method nucleus with --nuclear-radius. For a plain table, use .tsv."
            )
        check_output(path, n_models=1 if extension == ".model" else config.n_conformations or 1)
    for model_path in filter(None, (task.model_path for task in tasks)):
        check_not_an_input(str(model_path))
        check_output(model_path)


def save_model(structure: Structure, model_path: Path) -> None:
    """Keep the whole fit of one task of a batch, unless it failed or was skipped."""
    if structure.count_model is not None:
        write_structure(structure, model_path)
        click.echo(f"Wrote {model_path}")
    elif model_path.exists():
        _warn_of_stale_file(model_path)


def save_structures(config: FitConfig, structures: list[Structure], output_path: Path) -> None:
    """Write one fit, or separately fitted chromosomes, unless no bin is placed."""
    if not any(structure.placed.any() for structure in structures):
        if output_path.exists():
            _warn_of_stale_file(output_path)
        return
    structure = structures[0] if len(structures) == 1 else _join_chromosomes(structures)
    ensemble = None
    if config.n_conformations and get_extension(output_path) != ".model":
        ensemble = sample_conformations(structure, config.n_conformations, config.seed)
    try:
        write_structure(ensemble or structure, output_path)
    except (ValueError, OSError):
        _save_backup(structure)
        raise
    message = f"Wrote {output_path}"
    if len(structures) > 1:
        message += " (chromosomes side by side, in an arbitrary arrangement)"
    click.echo(message)


def _warn_of_stale_file(path: Path) -> None:
    click.echo(f"Warning: {path} is from an earlier run, not from this one.", err=True)


def _save_backup(structure: Structure) -> None:
    """Try to write a finished fit to the temporary directory, after its output failed."""
    with suppress(ValueError, OSError):
        name = "structure.tsv" if structure.count_model is None else "structure.model"
        path = Path(tempfile.mkdtemp(prefix="genome3d-"), name)
        write_structure(structure, path)
        click.echo(f"Warning: The fit could not be saved as requested. It is in {path}.", err=True)


def _join_chromosomes(structures: list[Structure]) -> Structure:
    """Concatenate separately fitted chromosomes, arranged along x."""
    from genome3d.analysis._side_by_side import arrange_side_by_side

    bins = pd.concat([structure.bins.astype({"chrom": str}) for structure in structures])
    tracks = pd.concat(
        [pd.DataFrame(structure.tracks, index=range(len(structure))) for structure in structures]
    )
    metadata = next(structure.metadata for structure in structures if structure.metadata)
    marker = EMBEDDING_METADATA if any(is_embedding([part]) for part in structures) else {}
    return Structure(
        arrange_side_by_side([structure.coords for structure in structures]),
        bins,
        tracks=dict(tracks.items()),
        metadata={key: metadata[key] for key in _SHARED_METADATA_KEYS} | marker,
    )
