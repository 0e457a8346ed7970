"""The conformations, the envelope and the radial positions of a nucleus, as they are drawn."""

from dataclasses import replace

import numpy as np

from genome3d._data.structure import CONFORMATION_METADATA, Structure
from genome3d._typing import Array
from genome3d.analysis import radial_position
from genome3d.analysis._ensemble import get_population_model

# The name of the track that `add_radial_track` computes.
RADIAL_TRACK = "radial"


def extract_conformation(structure: Structure, index: int) -> Structure:
    """Return one conformation as `split_conformations` does, with its envelope in ``ensemble``."""
    ensemble = structure.ensemble
    conformation_count = 0 if ensemble is None else len(ensemble)
    if ensemble is None or not 0 <= index < conformation_count:
        raise ValueError(
            f"`conformation` is {index}, but the structure stores {conformation_count:,}."
        )
    single = structure.with_tracks()
    single.ensemble = replace(ensemble, conformations=ensemble.conformations[[index]])
    [conformation] = single.split_conformations()
    bead_indices = np.arange(len(conformation))
    conformation.ensemble = replace(
        single.ensemble, bead_bins=bead_indices, bead_copies=np.zeros_like(bead_indices)
    )
    return conformation


def is_nuclear_conformation(structure: Structure) -> bool:
    """Return whether `structure` is a result of `extract_conformation`."""
    is_conformation = CONFORMATION_METADATA.items() <= structure.metadata.items()
    return structure.ensemble is not None and is_conformation


def get_semi_axes(structure: Structure) -> Array | None:
    """Return the (3,) semi-axes of the envelope around the coordinates, or None without one."""
    if structure.ensemble is not None:
        return structure.ensemble.semi_axes if is_nuclear_conformation(structure) else None
    radius = structure.metadata.get("envelope_radius")
    return None if radius is None else np.full(3, float(radius))


def list_drawn_bonds(structure: Structure) -> Array:
    """Return the (n_bonds, 2) bonds, without those across the chain breaks of a conformation."""
    bonds = structure.bonds()
    if structure.ensemble is None or not is_nuclear_conformation(structure):
        return bonds
    chains = structure.ensemble.bead_chains[bonds]
    return bonds[chains[:, 0] == chains[:, 1]]


def add_radial_track(structure: Structure) -> Structure:
    """Add the radial positions of ``genome3d measure`` to a nucleus, or a population of a genome.

    Any other structure, and one that already has such a track, is returned unchanged.
    """
    is_genome = structure.bins["chrom"][structure.placed].nunique() > 1
    has_nucleus = structure.ensemble is not None or get_semi_axes(structure) is not None
    has_population = is_genome and get_population_model(structure) is not None
    if RADIAL_TRACK in structure.tracks or not (has_nucleus or has_population):
        return structure
    try:
        table = radial_position(structure)
    except ValueError:  # The map had no trans contacts.
        return structure
    unit = table.attrs["units"] if has_nucleus else "relative to the genome's mean"
    extended = structure.with_tracks(**{RADIAL_TRACK: table["radial"]})
    extended.metadata["track_labels"] = {RADIAL_TRACK: f"mean radial position ({unit})"}
    return extended
