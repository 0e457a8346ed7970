"""The bins of the nucleus at each resolution, and the chains of beads that their copies form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genome3d._typing import Array
from genome3d.bins import rank_within_groups

_MAX_COARSENING_RATIO = 0.8  # A coarser level has at most this fraction of the bins.


@dataclass(frozen=True, eq=False)
class Genome:
    """The bins of one resolution, in chain order. All arrays have shape (n_bins,).

    Attributes
    ----------
    chromosomes : int array
        Labels 0, 1, ...
    fragments : int array
        Labels that change with the chromosome and at each chain break.
    copies : int array
        The number of beads of each bin. Copy k of a chromosome has the bins with more than k.
    is_on_ring, is_tethered : boolean arrays
    radial : array
        The target of the mean radius, relative to the genome's mean; NaN where there is none.
    """

    chromosomes: Array
    fragments: Array
    copies: Array
    is_on_ring: Array
    is_tethered: Array
    radial: Array

    def __len__(self) -> int:
        return len(self.chromosomes)

    @property
    def bead_bins(self) -> Array:
        """Each bead's bin. Beads are ordered by chromosome, then by copy, then by bin."""
        return self._beads[0]

    @property
    def bead_copies(self) -> Array:
        """Each bead's copy number index, from 0."""
        return self._beads[1]

    @cached_property
    def bead_chains(self) -> Array:
        """Each bead's chain, labeled 0, 1, ..."""
        is_bonded = (np.diff(self.bead_bins) == 1) & (np.diff(self.bead_copies) == 0)
        is_bonded &= np.diff(self.fragments[self.bead_bins]) == 0
        return np.append(0, np.cumsum(~is_bonded))

    def list_bonds(self) -> Array:
        """Return the (n_bonds, 2) bonded beads. A chain that spans a circular chromosome closes."""
        first_beads = np.flatnonzero(np.diff(self.bead_chains) == 0)
        lengths = np.bincount(self.bead_chains)
        starts = np.cumsum(lengths) - lengths
        start_bins = self.bead_bins[starts]
        is_whole = lengths == np.bincount(self.chromosomes)[self.chromosomes[start_bins]]
        is_ring = self.is_on_ring[start_bins] & is_whole & (lengths > 2)
        ring_bonds = np.column_stack([starts + lengths - 1, starts])[is_ring]
        return np.vstack([np.column_stack([first_beads, first_beads + 1]), ring_bonds])

    def coarsen(self) -> tuple["Genome", Array] | None:
        """Merge pairs of bins, within the runs of one fragment and one copy number.

        Return the coarser genome and each bin's parent in it, or None if too few bins merge.
        """
        starts_run = (np.diff(self.fragments) != 0) | (np.diff(self.copies) != 0)
        runs = np.append(0, np.cumsum(starts_run))
        sizes = np.bincount(runs)
        halves = (sizes + 1) // 2
        if halves.sum() > _MAX_COARSENING_RATIO * len(self):
            return None
        offsets = rank_within_groups(runs) * halves[runs] // sizes[runs]
        parents = (np.cumsum(halves) - halves)[runs] + offsets
        first_bins = np.flatnonzero(np.diff(parents, prepend=-1))
        radial_counts = np.bincount(parents, ~np.isnan(self.radial))
        radial_sums = np.bincount(parents, np.nan_to_num(self.radial))
        coarse = Genome(
            chromosomes=self.chromosomes[first_bins],
            fragments=self.fragments[first_bins],
            copies=self.copies[first_bins],
            is_on_ring=self.is_on_ring[first_bins],
            is_tethered=np.bincount(parents, self.is_tethered) > 0,
            radial=radial_sums / np.where(radial_counts > 0, radial_counts, np.nan),
        )
        return coarse, parents

    def make_interpolation(self, coarse: "Genome") -> tuple[Array, Array]:
        """Return two beads of `coarse` for each bead, and their weights; both (n_beads, 2)."""
        chains = self.bead_chains
        coarse_lengths = np.bincount(coarse.bead_chains)
        last_ranks = coarse_lengths[chains] - 1
        ratios = coarse_lengths / np.bincount(chains)
        ranks = np.clip((rank_within_groups(chains) + 0.5) * ratios[chains] - 0.5, 0, last_ranks)
        left_ranks = ranks.astype(np.int64)
        source_ranks = np.column_stack([left_ranks, np.minimum(left_ranks + 1, last_ranks)])
        chain_starts = np.cumsum(coarse_lengths) - coarse_lengths
        fractions = ranks - left_ranks
        return chain_starts[chains, None] + source_ranks, np.column_stack(
            [1 - fractions, fractions]
        )

    @cached_property
    def _beads(self) -> tuple[Array, Array]:
        bins = np.repeat(np.arange(len(self)), self.copies)
        copy_indices = rank_within_groups(bins)
        order = np.lexsort((copy_indices, self.chromosomes[bins]))
        return bins[order], copy_indices[order]
