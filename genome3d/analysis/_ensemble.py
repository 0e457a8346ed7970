"""The input of a measurement, and what its coordinates represent."""

import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure, is_embedding
from genome3d.analysis._side_by_side import fitted_apart
from genome3d.bins import BIN_COLUMNS
from genome3d.io._homologs import strip_homolog

StructureOrEnsemble: TypeAlias = Structure | Sequence[Structure]

# The tolerance of `_may_be_embedding`. Interpolated bins disturb the pose and the bond length.
_POSE_TOLERANCE = 0.1
_EMBEDDING_REMEDY = (
    "Measure the .model file of the fit, which `genome3d fit -o NAME.model` writes. To measure the "
    "coordinates themselves, give --coordinates, or use analysis.as_single_structure."
)


def get_population_model(structure: Structure) -> CountModel | None:
    """Return the structure's count model if it describes a population, and otherwise None.

    Constraints bound the coordinates, so a population that a file stores with them is ignored.
    """
    count_model = structure.count_model
    if count_model is None or not count_model.is_population or _is_constrained(structure):
        return None
    return count_model


def as_ensemble(structure: StructureOrEnsemble) -> list[Structure]:
    """Validate one structure, or several on the same bins, and return them as a list."""
    ensemble = [structure] if isinstance(structure, Structure) else list(structure)
    if not ensemble or not all(isinstance(member, Structure) for member in ensemble):
        raise ValueError(
            "`structure` must be a Structure, such as an estimator's structure_, "
            "or a non-empty sequence of them."
        )
    if not all(
        member.bins[BIN_COLUMNS].equals(ensemble[0].bins[BIN_COLUMNS]) for member in ensemble
    ):
        raise ValueError("The models of an ensemble must have the same bins.")
    if not all(member.placed.any() for member in ensemble):
        raise ValueError("No bin has a position.")
    return ensemble


def as_single_structure(structure: Structure) -> Structure:
    """Declare that the coordinates themselves are to be measured.

    Measurements refuse a consensus embedding, whose distances are not those of the population.
    Use this for the fit of a single cell that was read from a table, or to measure a drawing.

    Parameters
    ----------
    structure : Structure

    Returns
    -------
    Structure
        A copy without a count model, conformations or replicates.
    """
    single_structure = structure.with_coords(structure.coords)
    single_structure.metadata["coordinates"] = "structure"
    return single_structure


def check_not_an_embedding(ensemble: Sequence[Structure], *, allow_unknown: bool = True) -> None:
    """Raise ValueError if the coordinates of `ensemble` are those of a consensus embedding.

    If their file does not record what they are, warn, or raise without `allow_unknown`.
    """
    if len(ensemble) > 1 and any(map(get_population_model, ensemble)):
        raise ValueError(
            "The structures are separate fits, not conformations of one ensemble. Put them on one "
            "scale with analysis.match_scales, and measure each."
        )
    first = ensemble[0]
    if (is_embedding(ensemble) or _is_joined_embedding(first)) and not _is_constrained(first):
        raise ValueError(
            "These coordinates are a consensus embedding, whose distances are not those of the "
            f"population. {_EMBEDDING_REMEDY}"
        )
    if len(ensemble) == 1 and _may_be_embedding(first):
        message = (
            "The file does not record which method fitted these coordinates. If it was the "
            "default, they are a consensus embedding, whose distances are not those of the "
            f"population. {_EMBEDDING_REMEDY}"
        )
        if not allow_unknown:
            raise ValueError(message)
        warnings.warn(message, stacklevel=4)


def has_homologs(structure: Structure) -> bool:
    """Return whether any chromosome name has a homolog, as in ``chr1(pat)``."""
    return any(strip_homolog(name) != name for name in structure.bins["chrom"].cat.categories)


def _is_constrained(structure: Structure) -> bool:
    return structure.metadata.get("parameters", {}).get("constraints") not in (None, "[]", "()")


def _is_joined_embedding(structure: Structure) -> bool:
    """Detect separately fitted populations, whose file has only the metadata that they share."""
    metadata = structure.metadata
    is_unmarked = metadata.get("method") == "PopulationModel" and "coordinates" not in metadata
    return is_unmarked and fitted_apart(structure)


def _may_be_embedding(structure: Structure) -> bool:
    """Detect a haploid fit without metadata by its pose: unit bonds, and principal axes at 0."""
    if structure.metadata.keys() & {"method", "coordinates"} or has_homologs(structure):
        return False
    bond_lengths = structure.steps()
    if len(bond_lengths) < 2 or abs(np.median(bond_lengths) - 1) > _POSE_TOLERANCE:
        return False
    coords = structure.coords[structure.placed]
    moments = coords.T @ coords / len(coords)
    deviations = np.append(moments[np.triu_indices(3, 1)], coords.mean(axis=0) ** 2)
    is_in_standard_pose = np.abs(deviations).max() < _POSE_TOLERANCE**2 * moments.trace()
    return bool(is_in_standard_pose) or fitted_apart(structure)
