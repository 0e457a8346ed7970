"""The lines that ``genome3d fit --method nucleus`` adds to the summary."""

import numpy as np

from genome3d._data.structure import Structure
from genome3d.cli._output import Summary


def summarize_nucleus(structure: Structure, ploidy: int, *, is_ploidy_explicit: bool) -> Summary:
    """Describe the conformations in ``structure.ensemble``."""
    ensemble = structure.ensemble
    assert ensemble is not None
    conformation_count, bead_count, _ = ensemble.conformations.shape
    if ensemble.units == "nm":
        lengths = " x ".join(f"{length:,.0f}" for length in ensemble.semi_axes)
        if np.ptp(ensemble.semi_axes) == 0:
            envelope = f"a sphere of radius {ensemble.semi_axes[0]:,.0f} nm"
        else:
            envelope = f"an ellipsoid with semi-axes of {lengths} nm"
    else:
        envelope = "a sphere of radius 1; --nuclear-radius gives nm"
    return {
        "Ploidy": f"{ploidy}" if is_ploidy_explicit else f"{ploidy} (assumed; --ploidy sets it)",
        "Conformations": f"{conformation_count:,} of {bead_count:,} beads, in {envelope}",
        "Output": "a .model, .cif, .pdb, .xyz or .csv file has the conformations. A .tsv file has "
        "them with --cells, and otherwise the consensus embedding",
    }
