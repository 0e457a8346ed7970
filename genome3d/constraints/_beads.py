"""The mapping from genomic regions and adjacent bins to the beads of a fit."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from genome3d._typing import Array
from genome3d.bins import (
    BIN_COLUMNS,
    argsort_bins,
    compute_bin_width,
    compute_midpoints,
    format_locus,
    get_chromosome_codes,
    parse_region,
)


class BeadIndex:
    """Looks up beads: the `placed_bins` of the table `bins`, in chain order.

    A chain has two kinds of gap: bins without a position and, in a fold of a cross-validation, bins
    without a row in the table. Results are rows of weights, whose product with coordinates of shape
    (n_beads, 3) is a point or a difference of points.
    """

    def __init__(self, bins: pd.DataFrame, placed_bins: pd.DataFrame) -> None:
        bin_index = pd.MultiIndex.from_frame(bins[BIN_COLUMNS])
        if not bin_index.is_unique:
            duplicate = format_locus(bins, bin_index.duplicated().argmax())
            raise ValueError(f"The bin {duplicate} is listed twice.")
        self._bins = bins
        self._bead_rows = bin_index.get_indexer(pd.MultiIndex.from_frame(placed_bins[BIN_COLUMNS]))
        self._codes = get_chromosome_codes(bins)
        self._starts = bins["start"].to_numpy()
        self._ends = bins["end"].to_numpy()
        self.chromosomes = list(bins["chrom"].cat.categories)
        self.resolution = float(compute_bin_width(bins))
        self.chains = self._codes[self._bead_rows]

        order = argsort_bins(bins)
        gap_sizes = np.rint((self._starts[order[1:]] - self._ends[order[:-1]]) / self.resolution)
        gap_sizes = gap_sizes.clip(0) * (np.diff(self._codes[order]) == 0)
        self._bin_ranks = np.empty(len(bins))  # In chain order, counting the missing rows.
        self._bin_ranks[order] = np.append(0, np.cumsum(gap_sizes + 1))
        # A table with gaps may also lack an unknown number of bins at the chromosome ends.
        self._max_missing_end_bins = 2 * gap_sizes.max(initial=0)

    def __len__(self) -> int:
        return len(self._bead_rows)

    @cached_property
    def identity(self) -> sparse.csr_array:
        """One row of weights for each bead."""
        return sparse.eye_array(len(self), format="csr")

    def make_difference_weights(self, first_beads: Array, second_beads: Array) -> sparse.csr_array:
        """Return one row of weights for each pair of beads."""
        return self.identity[first_beads] - self.identity[second_beads]

    def make_region_weights(self, region: str) -> sparse.csr_array:
        """Return a row for each bead in `region`, or one interpolated row if it lies in a gap."""
        chrom, start, end = parse_region(region, self.chromosomes)
        stop = end or np.inf
        code = self.chromosomes.index(chrom)
        chain_beads = np.flatnonzero(self.chains == code)
        if not len(chain_beads):
            raise ValueError(f"The region {region!r} is on a chromosome that has no placed bin.")
        chain_rows = self._bead_rows[chain_beads]
        is_on_chromosome = self._codes == code
        is_in_region = is_on_chromosome & (self._ends > start) & (self._starts < stop)
        if is_in_region[chain_rows].any():
            return self.identity[chain_beads[is_in_region[chain_rows]]]

        map_start = self._starts[is_on_chromosome].min()
        map_end = self._ends[is_on_chromosome].max()
        margin = self._max_missing_end_bins * self.resolution
        if start >= map_end + margin or stop <= map_start - margin:
            raise ValueError(
                f"No bin lies in the region {region!r}: the map covers "
                f"{chrom}:{map_start:,}-{map_end:,}."
            )
        midpoints = compute_midpoints(self._bins)
        center = midpoints[is_in_region].mean() if is_in_region.any() else (start + stop) / 2
        fractional_bead = np.interp(center, midpoints[chain_rows], chain_beads)
        left_weights = self.identity[[int(np.floor(fractional_bead))]]
        right_weights = self.identity[[int(np.ceil(fractional_bead))]]
        return left_weights + fractional_bead % 1 * (right_weights - left_weights)

    def list_bonds(self, circular_codes: list[int]) -> tuple[Array, Array, Array]:
        """Return the first bead, the second bead and the separation in bins of each bond."""
        bead_ranks = self._bin_ranks[self._bead_rows]
        first_beads = np.flatnonzero(np.diff(self.chains) == 0)
        bonds = [np.column_stack([first_beads, first_beads + 1, np.diff(bead_ranks)[first_beads]])]
        for code in circular_codes:
            chain_beads = np.flatnonzero(self.chains == code)
            if len(chain_beads) <= 2:
                continue
            is_on_chromosome = self._codes == code
            leading_bins = np.rint(self._starts[is_on_chromosome].min() / self.resolution)
            covered_bins = np.ptp(self._bin_ranks[is_on_chromosome]) + 1
            ring_length = leading_bins + covered_bins + self._max_missing_end_bins
            separation = ring_length - np.ptp(bead_ranks[chain_beads])
            bonds.append(np.array([[chain_beads[0], chain_beads[-1], separation]]))
        first_beads, second_beads, separations = np.vstack(bonds).astype(np.int64).T
        return first_beads, second_beads, separations

    def format_bead(self, bead: int) -> str:
        """Return the locus of a bead."""
        return format_locus(self._bins, self._bead_rows[bead])
