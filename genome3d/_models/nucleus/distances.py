"""Mean squared distances between the bins of an ensemble."""

from itertools import product

import numpy as np

from genome3d._data.ensemble import NucleusEnsemble
from genome3d._typing import Array


def compute_squared_matrix(
    ensemble: NucleusEnsemble, chromosomes: Array, rows: Array, columns: Array
) -> Array:
    """Return the (n_rows, n_columns) mean squared distances of bins; NaN for one without beads.

    A cis pair is averaged over the copies that hold both bins, and a trans pair over all
    combinations of copies. `chromosomes` has the code of each bin.
    """
    copy_count = ensemble.bead_copies.max() + 1
    beads = np.full((copy_count, len(chromosomes)), -1)
    beads[ensemble.bead_copies, ensemble.bead_bins] = np.arange(len(ensemble.bead_bins))
    is_trans = chromosomes[rows, None] != chromosomes[columns]
    sums = np.zeros(is_trans.shape)
    counts = np.zeros(is_trans.shape, np.int16)
    for row_copy, column_copy in product(range(copy_count), repeat=2):
        row_beads = beads[row_copy, rows]
        column_beads = beads[column_copy, columns]
        is_counted = np.outer(row_beads >= 0, column_beads >= 0)
        if row_copy != column_copy:
            is_counted &= is_trans
        first = _flatten_beads(ensemble, row_beads)
        second = _flatten_beads(ensemble, column_beads)
        squared = -2 * first @ second.T
        squared += np.square(first).sum(axis=1)[:, None]
        squared += np.square(second).sum(axis=1)
        is_same_bead = row_beads[:, None] == column_beads
        np.add(sums, squared, out=sums, where=is_counted & ~is_same_bead)
        counts += is_counted
    sums[counts == 0] = np.nan
    return np.divide(sums, counts.clip(1) * float(len(ensemble)), out=sums)


def _flatten_beads(ensemble: NucleusEnsemble, beads: Array) -> Array:
    """Return the coordinates of `beads` in all conformations, as (n, 3 * n_conformations)."""
    coords = ensemble.conformations[:, beads].transpose(1, 0, 2)
    return coords.astype(float).reshape(len(beads), 3 * len(ensemble))
