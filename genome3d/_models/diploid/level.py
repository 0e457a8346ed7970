"""A resolution level with two beads per bin, and the phased reads between its bins.

The *phase class* of a read is ``3 * first + second`` of the phase codes of its two ends, in which
`UNPHASED` is 2. The classes 0 to 7 are 00, 01, 0x, 10, 11, 1x, x0 and x1; class 8 is unphased.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from genome3d._data.diploid import DiploidContacts
from genome3d._data.levels import ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import get_row_indices
from genome3d._typing import Array

# The number of phase classes with at least one phased end.
_PHASED_CLASS_COUNT = 8
# The phase classes with both ends phased: 00, 01, 10 and 11.
BOTH_ENDS_PHASED = [0, 1, 3, 4]
# The phase classes with only the first end phased: 0x and 1x.
FIRST_END_PHASED = [2, 5]
# The phase classes with only the second end phased: x0 and x1.
SECOND_END_PHASED = [6, 7]
# The prior probability that a contact within a chromosome is within one homolog.
_SAME_HOMOLOG_PROBABILITY = 0.9
# Added to every prior weight, so that no sum of weights is zero.
_MIN_PRIOR_WEIGHT = 1e-9


@dataclass(frozen=True, eq=False)
class DiploidLevel(ResolutionLevel):
    """The beads of both homologs, first homolog first.

    Attributes
    ----------
    counts : sparse array of shape (n_beads, n_beads)
        All reads, allocated to homologs in proportion to the phased ones. For initialization.
    pooled : ResolutionLevel
        The level with one bead per bin, and all reads.
    phased_counts : array of shape (8, n_pairs)
        The reads of every phase class, for every stored pair of `pooled`.
    bead_indices : array of shape (2, n_bins)
        The beads of every bin; -1 for a homolog that does not exist.
    """

    pooled: ResolutionLevel
    phased_counts: Array
    bead_indices: Array

    @classmethod
    def from_reads(
        cls,
        pooled: ResolutionLevel,
        is_present: Array,
        read_bins: Array,
        phase_classes: Array,
        counts: Array,
    ) -> Self:
        """Assign reads to the pairs of `pooled`, and duplicate its beads.

        `is_present` (2, n_bins) marks the homologs that exist. `read_bins` (2, n_reads) has the
        lower bin first. A read with an end in no bin (-1), or within one bin, is dropped.
        """
        pooled.counts.sort_indices()
        phased_counts = _count_phased_reads(pooled.counts, read_bins, phase_classes, counts)
        running_index = np.cumsum(is_present).reshape(2, len(pooled)) - 1
        bead_indices = np.where(is_present, running_index, -1).astype(np.int32)
        bead_homologs, bead_bins = np.nonzero(is_present)
        chromosome_count = len(pooled.bins["chrom"].cat.categories)
        return cls(
            pairs=PairRows(_estimate_bead_counts(pooled, phased_counts, bead_indices)),
            unmeasured=_expand_unmeasured(pooled, is_present),
            band_end=np.full(len(bead_bins), len(bead_bins)),
            weight=pooled.weight[bead_bins],
            chains=pooled.chains[bead_bins] + bead_homologs * chromosome_count,
            positions=pooled.positions[bead_bins],
            bins=pooled.bins,
            count_unit=pooled.count_unit,
            weight_scale=pooled.weight_scale,
            pooled=pooled,
            phased_counts=phased_counts,
            bead_indices=bead_indices,
        )

    def aggregate_reads(self, pooled: ResolutionLevel, groups: Array) -> Self:
        """Move the phased reads to the bins of `pooled`; bin i becomes `groups[i]`, or -1."""
        phase_classes, entries = np.nonzero(self.phased_counts)
        read_bins = groups[list_pairs(self.pooled)[:, entries]]
        is_kept = groups >= 0
        is_present = np.zeros((2, len(pooled)), bool)
        is_present[:, groups[is_kept]] = self.bead_indices[:, is_kept] >= 0
        counts = self.phased_counts[phase_classes, entries]
        return self.from_reads(pooled, is_present, read_bins, phase_classes, counts)

    def coarsen(self) -> Self | None:
        """Merge neighboring bins; None if that leaves no usable map."""
        pooled = self.pooled.coarsen()
        if pooled is None or not pooled.counts.nnz:
            return None
        return self.aggregate_reads(pooled, find_parent_beads(self.pooled, pooled))

    def list_pair_beads(self) -> Array:
        """Return both beads of every stored pair's first bin, then of its second: (4, n_pairs)."""
        first, second = list_pairs(self.pooled)
        return np.vstack([self.bead_indices[:, first], self.bead_indices[:, second]])


def build_diploid_level(
    contacts: DiploidContacts, pooled: ResolutionLevel, rows: Array, is_present: Array
) -> tuple[DiploidLevel, Array]:
    """Duplicate `pooled`, the level of the bins `rows` of `contacts`.

    `is_present` (2, n) marks the homologs that exist. Returns the level, and the row of every
    bead in `contacts.homolog_bins`.
    """
    read_bins, phases, counts = contacts.reads()
    # A single copy has all the reads, whatever their phase call.
    has_both_copies = is_present[0] & is_present[1]
    phases[~has_both_copies[read_bins]] = -1
    level_index = np.full(len(contacts), -1, np.int32)
    level_index[rows] = np.arange(len(rows))
    first, second = level_index[read_bins]
    first_code, second_code = phases % 3
    level = DiploidLevel.from_reads(
        pooled,
        is_present=is_present[:, rows],
        read_bins=np.array([np.minimum(first, second), np.maximum(first, second)]),
        phase_classes=np.where(
            first < second, 3 * first_code + second_code, 3 * second_code + first_code
        ),
        counts=counts / pooled.count_unit,
    )
    return level, np.array([rows, rows + len(contacts)])[is_present[:, rows]]


def get_pooled_level(level: ResolutionLevel) -> ResolutionLevel:
    """Return the level that has one bead per bin."""
    return level.pooled if isinstance(level, DiploidLevel) else level


def list_pairs(level: ResolutionLevel) -> Array:
    """Return the two beads of every stored pair: shape (2, n_pairs)."""
    return np.array([get_row_indices(level.counts), level.counts.indices])


def find_parent_beads(fine: ResolutionLevel, coarse: ResolutionLevel) -> Array:
    """Return the bead of `coarse` that contains every bead of `fine`, as their weights add up."""
    return np.searchsorted(np.cumsum(coarse.weight), np.cumsum(fine.weight) - fine.weight / 2)


def compute_phase_prior(pooled: ResolutionLevel, bead_indices: Array) -> Array:
    """Return the prior weight of every pair of homologs in every stored pair: (2, 2, n_pairs)."""
    first, second = list_pairs(pooled)
    cis_prior = np.where(np.eye(2), _SAME_HOMOLOG_PROBABILITY, 1 - _SAME_HOMOLOG_PROBABILITY)
    is_cis = pooled.chains[first] == pooled.chains[second]
    prior = np.where(is_cis, cis_prior.astype(np.float32)[..., None], 0.5)
    is_present = bead_indices >= 0
    return prior * (is_present[:, None, first] & is_present[:, second]) + _MIN_PRIOR_WEIGHT


def allocate_phased_reads(phased_counts: Array, means: Array) -> Array:
    """Allocate reads (8, n_pairs) to homolog pairs in proportion to `means` (2, 2, n_pairs)."""
    first_end_ratio = phased_counts[FIRST_END_PHASED] / means.sum(axis=1)
    second_end_ratio = phased_counts[SECOND_END_PHASED] / means.sum(axis=0)
    fully_phased = phased_counts[BOTH_ENDS_PHASED].reshape(means.shape)
    return fully_phased + means * (first_end_ratio[:, None] + second_end_ratio)


def _count_phased_reads(
    pairs: sparse.csr_array, read_bins: Array, phase_classes: Array, counts: Array
) -> Array:
    """Sum the reads by phase class and stored pair: shape (8, n_pairs)."""
    n_bins = pairs.shape[0]
    pair_keys = get_row_indices(pairs).astype(np.int64) * n_bins + pairs.indices
    read_keys = read_bins[0].astype(np.int64) * n_bins + read_bins[1]
    entries = np.searchsorted(pair_keys, read_keys).clip(max=pairs.nnz - 1)
    is_stored = (pair_keys[entries] == read_keys) & (read_bins >= 0).all(axis=0)
    is_counted = is_stored & (phase_classes < _PHASED_CLASS_COUNT)
    flat_indices = phase_classes[is_counted] * np.int64(pairs.nnz) + entries[is_counted]
    sums = np.bincount(flat_indices, counts[is_counted], _PHASED_CLASS_COUNT * pairs.nnz)
    return sums.astype(np.float32).reshape(_PHASED_CLASS_COUNT, -1)


def _estimate_bead_counts(
    pooled: ResolutionLevel, phased_counts: Array, bead_indices: Array
) -> sparse.csr_array:
    """Allocate all reads to pairs of beads, in proportion to the prior plus the phased reads."""
    prior = compute_phase_prior(pooled, bead_indices)
    counts = prior + allocate_phased_reads(phased_counts, prior)
    counts *= pooled.counts.data / counts.sum(axis=(0, 1))
    first_bins, second_bins = list_pairs(pooled)
    first, second = np.broadcast_arrays(
        bead_indices[:, None, first_bins], bead_indices[None, :, second_bins]
    )
    exists = (first >= 0) & (second >= 0)
    rows = np.minimum(first, second)[exists]
    columns = np.maximum(first, second)[exists]
    n_beads = np.count_nonzero(bead_indices >= 0)
    return sparse.csr_array((counts[exists], (rows, columns)), (n_beads, n_beads), np.float32)


def _expand_unmeasured(pooled: ResolutionLevel, is_present: Array) -> sparse.csr_array:
    """Mark the unmeasured pairs of beads: those of unmeasured pairs of bins, and those in one bin.

    The reads between the two homologs of a bin are on the diagonal of the pooled map.
    """
    upper = pooled.unmeasured + sparse.eye_array(len(pooled), dtype=np.float32)
    both_homologs = sparse.kron(np.ones((2, 2), np.float32), upper + upper.T, "csr")
    rows = np.flatnonzero(is_present)
    return sparse.csr_array(sparse.triu(both_homologs[rows][:, rows], 1)).sign()
