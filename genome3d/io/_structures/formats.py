"""Reading and writing structures, in the format that the file extension names."""

import copy
import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from genome3d._data.structure import EMBEDDING_METADATA, Structure, is_embedding
from genome3d._local_paths import strip_directories
from genome3d.bins import BIN_COLUMNS, check_bins, has_positions
from genome3d.io._escaping import check_name
from genome3d.io._files import (
    PathLike,
    annotate_read_errors,
    atomic_path,
    check_writable,
    decompress_to_path,
    get_extension,
)
from genome3d.io._structures import fofct, model_file, molecules, tables
from genome3d.io._table import TextTable

# The extensions that `write_structure` accepts.
STRUCTURE_EXTENSIONS = [".tsv", ".cif", ".mmcif", ".pdb", ".3dg", ".xyz", ".csv", ".model"]
# The formats that take the conformations of a structure with an ensemble, not its embedding.
_CONFORMATION_EXTENSIONS = (".cif", ".mmcif", ".pdb", ".xyz", ".csv")


def check_output(path: PathLike, bins: pd.DataFrame | None = None, n_models: int = 1) -> None:
    """Check before a fit that `write_structure` will accept its result.

    Parameters
    ----------
    path : path-like
        The output file.
    bins : DataFrame, optional
        The bin table of the structure, to check against the limits of the format.
    n_models : int, default=1
        The number of models to write.

    Raises
    ------
    ValueError
        If the extension is unknown, or its format cannot hold `bins` or `n_models`.
    OSError
        If `path` is not writable.
    """
    extension = get_extension(check_writable(path, STRUCTURE_EXTENSIONS))
    if extension in (".3dg", ".model") and n_models > 1:
        raise ValueError(
            f"A {extension} file holds one model, not {n_models:,}. "
            "Write an ensemble as .cif, .xyz or .tsv."
        )
    if bins is None:
        return
    bins = check_bins(bins, len(bins))
    if extension == ".pdb":
        molecules.check_pdb_limits(bins, n_models)
    if extension == ".csv" and not has_positions(bins):
        raise ValueError("FOF-CT (.csv) holds genomic positions, and these bins have none.")
    if extension in (".tsv", ".3dg", ".csv"):
        for name in bins["chrom"].cat.categories:
            check_name(name)


def write_structure(
    structure: Structure | Sequence[Structure], path: PathLike, *, track: str | None = None
) -> None:
    """Write a structure, or an ensemble as several models.

    The write is atomic: on failure, an existing file at `path` is unchanged.

    Parameters
    ----------
    structure : Structure or sequence of Structure
        The models of an ensemble must have the same bins. One structure that has an `ensemble` is
        written to .cif, .pdb, .xyz and .csv as its conformations.
    path : path-like
        Ends in .tsv, .cif, .pdb, .3dg, .xyz, .csv (4DN FOF-CT, for lengths in nm) or .model,
        optionally followed by .gz.
    track : str, optional
        The track that mmCIF and PDB store as the B-factor. By default it is the first numeric
        one, or else the position along the chromosome from 0 to 100.
    """
    models = [structure] if isinstance(structure, Structure) else list(structure)
    if not models or not all(isinstance(model, Structure) for model in models):
        raise ValueError("Give a Structure or several, such as an estimator's structure_.")
    if not all(model.bins[BIN_COLUMNS].equals(models[0].bins[BIN_COLUMNS]) for model in models):
        raise ValueError("The models of an ensemble must have the same bins.")
    models = _prepare_models(models, get_extension(Path(path)))
    check_output(path, models[0].bins, len(models))
    with atomic_path(path) as temporary_path:
        extension = temporary_path.suffix
        if extension != ".tsv" and not all(model.placed.any() for model in models):
            raise ValueError("No bin has a position. Only .tsv can hold such a structure.")
        if extension == ".model":
            # HDF5 may crash on a full disk, so the file is built in memory and written by Python.
            buffer = io.BytesIO()
            model_file.write_model(models[0], buffer)
            temporary_path.write_bytes(buffer.getbuffer())
        else:
            text = _format_text(models, extension, track)
            temporary_path.write_text(text, encoding="utf-8", newline="\n")


def _prepare_models(models: list[Structure], extension: str) -> list[Structure]:
    """Return shallow copies of the models that the format stores, with the metadata to store."""
    if len(models) == 1 and extension in _CONFORMATION_EXTENSIONS:
        models = models[0].split_conformations()
    models = [copy.copy(model) for model in models]
    marker = EMBEDDING_METADATA if extension != ".model" and is_embedding(models) else {}
    for model in models:
        model.metadata = model.metadata | marker
        if "parameters" in model.metadata:
            model.metadata["parameters"] = strip_directories(model.metadata["parameters"])
    return models


def _format_text(models: Sequence[Structure], extension: str, track: str | None) -> str:
    """Serialize `models` in the text format of `extension`."""
    match extension:
        case ".tsv":
            return tables.format_tsv(models)
        case ".3dg":
            return tables.format_3dg(models[0])
        case ".csv":
            return fofct.format_fofct(models)
        case ".xyz":
            return molecules.format_xyz(models)
        case ".pdb":
            return molecules.format_pdb(models, track)
        case _:
            return molecules.format_mmcif(models, track)


def read_structure(path: PathLike) -> Structure:
    """Read a structure, or the first model of an ensemble.

    Parameters
    ----------
    path : path-like
        A file in any format of `read_ensemble`.

    Returns
    -------
    structure : Structure
        With coordinates of shape (n_bins, 3), in the units of the structure that was written.
    """
    return read_ensemble(path)[0]


def read_ensemble(path: PathLike) -> list[Structure]:
    """Read all models of a structure file.

    Parameters
    ----------
    path : path-like
        A .model, mmCIF, PDB, .xyz, .3dg or FOF-CT file, or a table with the columns x, y and z. It
        may be gzipped. A .model file is one model, whose conformations are in its `ensemble`.

    Returns
    -------
    models : list of Structure
        Each with coordinates of shape (n_bins, 3), in the units of the structure that was written.
    """
    with annotate_read_errors(path) as source:
        match get_extension(source):
            case ".mcool" | ".cool" | ".hic":
                raise ValueError("This is a contact map. `genome3d fit` makes a structure from it.")
            case ".model":
                with decompress_to_path(source) as decompressed_path:
                    return [model_file.read_model(decompressed_path)]
            case ".cif" | ".mmcif":
                return molecules.read_mmcif(source)
            case ".pdb" | ".ent":
                return molecules.read_pdb(source)
            case ".xyz" if molecules.has_atom_count(source):
                return molecules.read_xyz(source)
            case _:
                table = TextTable(source, exact=True)
                if fofct.is_fofct(table):
                    return fofct.read_fofct(table)
                return tables.read_structure_table(table)
