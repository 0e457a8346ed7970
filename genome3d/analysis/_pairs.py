"""Stratified sampling of a map's pairs, zeros included."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from genome3d._data.contacts import ContactMap, compute_band_positions
from genome3d._data.pixels import get_row_indices
from genome3d._typing import Array

# The lower bound on the number of geometrically spaced diagonals.
_MIN_DIAGONALS = 30


def find_narrowest_band(libraries: Sequence[ContactMap]) -> ContactMap:
    """Return the first of the libraries whose measured pairs have the smallest extent."""
    return min(libraries, key=lambda item: (not item.cis_only, item.max_separation or np.inf))


def sample_pairs(contacts: ContactMap, max_pairs: int) -> tuple[Array, Array, Array, Array]:
    """Return the rows, columns, counts and multiplicities of measured pairs, each (n_pairs,).

    The bins must be in chain order. Above `max_pairs`, geometrically spaced diagonals are sampled,
    and a pair's multiplicity is the number of diagonals that it represents.
    """
    n_bins = len(contacts)
    pixels = contacts.pairs()
    if not pixels.nnz:
        raise ValueError("The map has no contact between placed bins.")
    diagonals = np.arange(1, n_bins)
    if n_bins * (n_bins - 1) // 2 > max_pairs:
        n_diagonals = max(max_pairs // n_bins, _MIN_DIAGONALS)
        diagonals = np.unique(np.geomspace(1, n_bins - 1, n_diagonals).astype(int))
    diagonal_lengths = n_bins - diagonals
    # The index of each diagonal's first pair in the sample; -1 if it is not sampled.
    diagonal_starts = np.full(n_bins, -1)
    diagonal_starts[diagonals] = np.cumsum(diagonal_lengths) - diagonal_lengths
    rows = np.concatenate([np.arange(length, dtype=np.int32) for length in diagonal_lengths])
    columns = rows + np.repeat(diagonals.astype(np.int32), diagonal_lengths)

    def gather_values(matrix: sparse.csr_array) -> Array:
        matrix_rows = get_row_indices(matrix)
        starts = diagonal_starts[matrix.indices - matrix_rows]
        is_sampled = starts >= 0
        values = np.zeros(len(rows))
        values[(starts + matrix_rows)[is_sampled]] = matrix.data[is_sampled]
        return values

    is_measured = gather_values(contacts.unmeasured) == 0
    if contacts.cis_only:
        positions, band_end = compute_band_positions(contacts.bins, contacts.max_separation)
        is_measured &= np.abs(positions[rows] - positions[columns]) <= band_end
    counts = gather_values(pixels)
    multiplicities = np.repeat(np.diff(diagonals, prepend=0), diagonal_lengths)
    return rows[is_measured], columns[is_measured], counts[is_measured], multiplicities[is_measured]
