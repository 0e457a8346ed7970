"""The .model format: a structure with its count model, ensemble and replicates, as HDF5.

The schemas below define the format. Their paths are stored keys, so they never change with the
names in the code.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from genome3d._data.count_model import CountModel
from genome3d._data.ensemble import NucleusEnsemble
from genome3d._data.structure import Structure
from genome3d.bins import get_chromosome_codes
from genome3d.io._structures import checked_hdf5

# The value of the root attribute "format".
_FORMAT_NAME = "genome3d model"
# The value of the root attribute "format-version".
_FORMAT_VERSION = 2


class _DatasetSpec(NamedTuple):
    """One HDF5 dataset."""

    path: str
    dimensions: tuple[str, ...]
    dtype: str


_Schema = Mapping[str, _DatasetSpec]

# The root group. In addition, "tracks/<k>" has shape (n_bins,) and holds the track whose name is
# element k of the JSON list "track_names", as numbers or as strings.
_ROOT_SCHEMA: _Schema = {
    "chromosomes": _DatasetSpec("chromosomes", ("n_chromosomes",), "str"),
    "chrom": _DatasetSpec("bins/chrom", ("n_bins",), "int64"),
    "start": _DatasetSpec("bins/start", ("n_bins",), "int64"),
    "end": _DatasetSpec("bins/end", ("n_bins",), "int64"),
    "coords": _DatasetSpec("coords", ("n_bins", "n_dims"), "float64"),
    "metadata": _DatasetSpec("metadata", (), "str"),
    "track_names": _DatasetSpec("track_names", (), "str"),
}
# The groups "model" and "replicates/<k>", by the fields of `CountModel`.
_COUNT_MODEL_SCHEMA: _Schema = {
    "modes": _DatasetSpec("modes", ("n_bins", "n_modes"), "float64"),
    "wobble": _DatasetSpec("wobble", ("n_bins",), "float64"),
    "along": _DatasetSpec("along", ("n_bins",), "float64"),
    "ring": _DatasetSpec("ring", ("n_bins",), "float64"),
    "chains": _DatasetSpec("chains", ("n_bins",), "int64"),
    "bias": _DatasetSpec("bias", ("n_bins",), "float64"),
    "fading": _DatasetSpec("fading", (), "float64"),
    "alpha": _DatasetSpec("alpha", (), "float64"),
    "beta": _DatasetSpec("beta", (), "float64"),
}
# The optional group "ensemble", by the fields of `NucleusEnsemble`.
_ENSEMBLE_SCHEMA: _Schema = {
    "conformations": _DatasetSpec(
        "conformations", ("n_conformations", "n_beads", "n_dims"), "float32"
    ),
    "bead_bins": _DatasetSpec("bead_bins", ("n_beads",), "int64"),
    "bead_copies": _DatasetSpec("bead_copies", ("n_beads",), "int64"),
    "bead_chains": _DatasetSpec("bead_chains", ("n_beads",), "int64"),
    "semi_axes": _DatasetSpec("semi_axes", ("n_dims",), "float64"),
    "bead_radius": _DatasetSpec("bead_radius", (), "float64"),
    "units": _DatasetSpec("units", (), "str"),
}


def write_model(structure: Structure, stream: IO[bytes]) -> None:
    """Write a structure that has a count model to a seekable binary stream."""
    if structure.count_model is None:
        raise ValueError(
            "`structure` has no count model. Only the result of a fit has one. Write .tsv or .cif."
        )
    bins = structure.bins
    contents = {
        "chromosomes": list(bins["chrom"].cat.categories),
        "chrom": get_chromosome_codes(bins),
        "start": bins["start"].to_numpy(),
        "end": bins["end"].to_numpy(),
        "coords": structure.coords,
        "metadata": json.dumps(structure.metadata, default=lambda value: np.array(value).tolist()),
        "track_names": json.dumps(list(structure.tracks)),
    }
    with checked_hdf5.create_file(stream) as file:
        file.attrs.update({"format": _FORMAT_NAME, "format-version": _FORMAT_VERSION})
        _write_group(file, _ROOT_SCHEMA, contents)
        for index, track in enumerate(structure.tracks.values()):
            dtype = track.dtype.name if track.dtype.kind in "biuf" else "str"
            checked_hdf5.write_dataset(file, f"tracks/{index}", track, dtype)
        _write_group(file.create_group("model"), _COUNT_MODEL_SCHEMA, vars(structure.count_model))
        for index, replicate in enumerate(structure.replicates):
            group = file.create_group(f"replicates/{index}")
            _write_group(group, _COUNT_MODEL_SCHEMA, vars(replicate))
        if structure.ensemble is not None:
            _write_group(file.create_group("ensemble"), _ENSEMBLE_SCHEMA, vars(structure.ensemble))


def _write_group(group: h5py.Group, schema: _Schema, contents: Mapping[str, Any]) -> None:
    for name, spec in schema.items():
        checked_hdf5.write_dataset(group, spec.path, contents[name], spec.dtype)


def read_model(path: Path) -> Structure:
    """Read an uncompressed .model file."""
    path.stat()  # Raise FileNotFoundError here: below, it would be reported as a damaged file.
    try:
        with h5py.File(path) as file:
            checked_hdf5.check_global_heaps(path)
            version = _read_version(file)
            try:
                return _read_structure(file, version)
            except ValueError as error:
                raise ValueError(f"The model is damaged: {error}") from error
    except (OSError, KeyError, RuntimeError, TypeError, AttributeError) as error:
        raise ValueError(f"This is no genome3d model, or it is damaged: {error}") from error


def _read_version(file: h5py.File) -> int:
    """Return the format version of an open file, if it is a model that this release can read."""
    if str(file.attrs.get("format")) != _FORMAT_NAME:
        raise ValueError("This HDF5 file is no genome3d model, or it is damaged.")
    version = file.attrs["format-version"]
    if not isinstance(version, np.integer) or version < 1:
        raise ValueError(f"Its format-version is {str(version)!r}, not a positive integer.")
    if version > _FORMAT_VERSION:
        raise ValueError(
            f"It is a model of version {version}, and this release reads up to version "
            f"{_FORMAT_VERSION}. Upgrade genome3d."
        )
    return int(version)


def _read_structure(file: h5py.File, version: int) -> Structure:
    """Build the structure from the groups of an open file."""
    contents = _read_group(file, _ROOT_SCHEMA, version)
    chrom = pd.Categorical.from_codes(contents["chrom"], contents["chromosomes"])
    bins = pd.DataFrame({"chrom": chrom, "start": contents["start"], "end": contents["end"]})
    tracks = {
        name: checked_hdf5.read_dataset(file[f"tracks/{index}"], has_checksum=version > 1)
        for index, name in enumerate(_parse_json(contents, "track_names", list))
    }
    # Unlike `in`, listing a damaged group raises an error.
    group_names = list(file)
    replicate_count = len(file["replicates"]) if "replicates" in group_names else 0
    count_model, *replicates = (
        CountModel(**_read_group(file[name], _COUNT_MODEL_SCHEMA, version))
        for name in ["model", *(f"replicates/{index}" for index in range(replicate_count))]
    )
    ensemble = None
    if "ensemble" in group_names:
        ensemble = NucleusEnsemble(**_read_group(file["ensemble"], _ENSEMBLE_SCHEMA, version))
    structure = Structure(
        contents["coords"],
        bins,
        tracks=tracks,
        metadata=_parse_json(contents, "metadata", dict),
        count_model=count_model,
        ensemble=ensemble,
        replicates=replicates,
    )
    if version == 1 and "method" in structure.metadata:
        _check_unzeroed(structure)
    return structure


def _read_group(group: h5py.Group, schema: _Schema, version: int) -> dict[str, Any]:
    """Read the datasets of `schema` from a file of `version`, by their names in the code."""
    _check_datasets(group, schema)
    return {
        name: checked_hdf5.read_dataset(group[spec.path], has_checksum=version > 1)
        for name, spec in schema.items()
    }


def _check_datasets(group: h5py.Group, schema: _Schema) -> None:
    """Check the dtypes, and that each named dimension has one size throughout `group`."""
    sizes: dict[str, int] = {}
    for spec in schema.values():
        dataset = group[spec.path]
        prefix = f"{dataset.name[1:]} has"
        if dataset.ndim != len(spec.dimensions):
            raise ValueError(f"{prefix} {dataset.ndim} dimensions, not {len(spec.dimensions)}.")
        if (h5py.check_string_dtype(dataset.dtype) is None) == (spec.dtype == "str"):
            raise ValueError(f"{prefix} the dtype {dataset.dtype}, not {spec.dtype}.")
        for dimension, size in zip(spec.dimensions, dataset.shape, strict=True):
            expected_size = sizes.setdefault(dimension, size)
            if size != expected_size:
                raise ValueError(f"{prefix} {dimension}={size}, not {expected_size}.")


def _parse_json(contents: Mapping[str, Any], name: str, expected_type: type) -> Any:
    """Parse the JSON text ``contents[name]``, which must hold an `expected_type`."""
    value = json.loads(contents[name])
    if not isinstance(value, expected_type):
        raise ValueError(f"{name} holds a {type(value).__name__}, not a {expected_type.__name__}.")
    return value


def _check_unzeroed(structure: Structure) -> None:
    """Reject zeros that no fit produces. They reveal damage in a file without checksums."""
    assert structure.count_model is not None
    model = structure.count_model.select(structure.count_model.placed)
    codes = get_chromosome_codes(structure.bins)[structure.count_model.placed]
    is_zeroed_by_path = {
        "bins": structure.bins.duplicated(["chrom", "start"]).any(),
        "coords": (~structure.coords.any(axis=1)).sum() > 1,
        "model/modes": (~model.modes.any(axis=1)).sum() > 1,
        "model/wobble": model.wobble.any() and not model.wobble.all(),
        "model/along": model.is_population
        and (model.along == 0).sum() > len(np.unique(model.chains)),
        "model/ring": not model.ring.all(),
        "model/chains": len(np.unique(codes[model.chains == 0])) > 1,
        "model/bias": not model.bias.all(),
        "model/fading": model.fading == 0 and model.along.any(),
        "model/alpha": model.alpha == 0,
        "model/beta": model.beta == 0,
    }
    for path, is_zeroed in is_zeroed_by_path.items():
        if is_zeroed:
            raise ValueError(f"{path} has zeros that no fit produces.")
