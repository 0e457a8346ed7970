"""Observed and fitted contact maps on common bins."""

import math

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.bins import argsort_bins, group_consecutive_bins

# The target number of bins of a merged map.
_MERGED_BINS = 500
# The upper limit on that number, which applies to assemblies of thousands of small contigs.
_MAX_MERGED_BINS = 4 * _MERGED_BINS


def mask_unplaced_bins(contacts: ContactMap, structure: Structure) -> ContactMap:
    """Mask the bins of `contacts` that have no coordinates in `structure`."""
    if len(contacts) != len(structure):
        raise ValueError(f"The map has {len(contacts)} bins, but the structure {len(structure)}.")
    return contacts.with_scaling(contacts.exposure, structure.placed)


def merge_maps(contacts: ContactMap, model: CountModel, max_beads: int) -> tuple[ContactMap, Array]:
    """Merge a map to the resolution of a figure.

    Returns the merged map, and the (n_merged, n_merged) balanced counts that `model` expects,
    averaged over at most `max_beads` evenly spaced beads.
    """
    groups = group_consecutive_bins(contacts.bins, math.ceil(len(contacts) / _MERGED_BINS))
    groups //= math.ceil((groups.max() + 1) / _MAX_MERGED_BINS)
    rows = argsort_bins(contacts.bins)
    rows = rows[(contacts.mask & model.placed)[rows]]
    rows = rows[:: math.ceil(len(rows) / max_beads)]
    membership = sparse.csr_array(
        (np.ones(len(rows)), (groups[rows], np.arange(len(rows)))),
        shape=(groups.max() + 1, len(rows)),
    )
    exposure = membership @ contacts.exposure[rows]
    exposure[exposure == 0] = np.nan
    with np.errstate(divide="ignore"):  # The structures of other tools may have coincident beads.
        expected = np.nan_to_num(model.expected_matrix(rows, rows), posinf=0)
    fitted = membership @ (membership @ expected).T / np.outer(exposure, exposure)
    return contacts.merge(groups), fitted
