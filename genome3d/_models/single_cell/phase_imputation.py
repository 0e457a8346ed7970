"""k-nearest-neighbor imputation of phases in a cell's contact map, before there is a structure.

Where two segments touch, one pair of homologs makes most of the contacts. A fit that has to infer
this by moving chains often ends in a local minimum with a segment on the wrong homolog.
"""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from genome3d._data.pixels import with_data
from genome3d._models.diploid.level import (
    DiploidLevel,
    allocate_phased_reads,
    compute_phase_prior,
    find_parent_beads,
    list_pairs,
)
from genome3d._typing import Array

# The number of nearest pixels that a pixel's phase weights are averaged over.
_NEIGHBOR_COUNT = 24
# A neighbor at distance d in the map has the weight (1 + d) to this power.
_NEIGHBOR_WEIGHT_EXPONENT = -3
# The number of iterations of label propagation.
_ITERATION_COUNT = 50
# The weight of the prior, in reads.
_PRIOR_WEIGHT = 1e-3
# A read end is phased if one homolog has more than this probability.
_MIN_CONFIDENCE = 0.9
# Whether a homolog (row) is compatible with the phase codes 0, 1 and unphased (columns).
_IS_COMPATIBLE = np.array([[1, 0, 1], [0, 1, 1]], np.float32)


def impute_confident_phases(level: DiploidLevel, max_beads: int) -> DiploidLevel:
    """Phase the read ends of `level` that are unambiguous on a level of about `max_beads` beads."""
    coarse = level.build_pyramid(max_beads)[0]
    class_counts = np.vstack([level.phased_counts, _count_unphased_reads(level)])
    phase_classes, entries = np.nonzero(class_counts > 0)
    read_bins = list_pairs(level.pooled)[:, entries]
    coarse_bins = find_parent_beads(level.pooled, coarse.pooled)[read_bins]
    coarse_pairs = coarse.pooled.counts
    entry_numbers = with_data(coarse_pairs, np.arange(1, coarse_pairs.nnz + 1))
    # A read within one coarse bin gets the entry -1, and is not imputed.
    coarse_entries = entry_numbers[coarse_bins[0], coarse_bins[1]] - 1

    phase_codes = np.array(np.divmod(phase_classes, 3))
    weights = (
        _propagate_phase_weights(coarse)[..., coarse_entries]
        * _IS_COMPATIBLE[:, None, phase_codes[0]]
        * _IS_COMPATIBLE[:, phase_codes[1]]
    )
    marginals = (weights.sum(axis=1), weights.sum(axis=0))
    for end_codes, marginal in zip(phase_codes, marginals, strict=True):
        is_confident = marginal.max(axis=0) > _MIN_CONFIDENCE * marginal.sum(axis=0)
        is_confident &= coarse_entries >= 0
        end_codes[is_confident] = marginal.argmax(axis=0)[is_confident]
    return DiploidLevel.from_reads(
        level.pooled,
        is_present=level.bead_indices >= 0,
        read_bins=read_bins,
        phase_classes=3 * phase_codes[0] + phase_codes[1],
        counts=class_counts[phase_classes, entries],
    )


def _count_unphased_reads(level: DiploidLevel) -> Array:
    return level.pooled.counts.data - level.phased_counts.sum(axis=0)


def _propagate_phase_weights(level: DiploidLevel) -> Array:
    """Allocate every pixel's reads as those of its neighbors are, repeatedly: (2, 2, n_pairs)."""
    graph = _build_neighbor_graph(level)
    prior = compute_phase_prior(level.pooled, level.bead_indices)
    unphased_counts = _count_unphased_reads(level)
    weights = prior
    for _ in range(_ITERATION_COUNT):
        allocated_unphased = unphased_counts * weights / weights.sum(axis=(0, 1))
        counts = allocate_phased_reads(level.phased_counts, weights) + allocated_unphased
        neighbor_counts = (graph @ counts.reshape(4, -1).T).T.reshape(prior.shape)
        weights = _PRIOR_WEIGHT * prior + neighbor_counts
    return weights


def _build_neighbor_graph(level: DiploidLevel) -> sparse.csr_array:
    """Return the weights of every pixel's nearest pixels in the map: (n_pairs, n_pairs)."""
    pooled = level.pooled
    contour_positions = np.arange(len(pooled)) + len(pooled) * pooled.chains
    points = contour_positions[list_pairs(pooled).T]
    n_neighbors = min(_NEIGHBOR_COUNT, len(points))
    distances, neighbors = KDTree(points).query(points, range(1, n_neighbors + 1))
    weights = (1 + distances.ravel()) ** _NEIGHBOR_WEIGHT_EXPONENT
    indptr = np.arange(0, neighbors.size + 1, n_neighbors)
    return sparse.csr_array((weights, neighbors.ravel(), indptr), dtype=np.float32)
