"""The fitted structure of one cell: embedding new bins, and scoring contacts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts
from genome3d._data.pixels import get_row_indices, keep_entries, with_data
from genome3d._models.diploid.fitted import FittedHomologs
from genome3d._models.single_cell.objective import CellLoss
from genome3d._typing import Array
from genome3d.bins import argsort_bins, get_chromosome_codes

# The iterations of Weiszfeld's algorithm for the geometric median.
_WEISZFELD_ITERATIONS = 30
# The number of random control pairs that every contact is compared with.
_CONTROL_COUNT = 8


@dataclass(eq=False, kw_only=True)
class FittedCell(FittedHomologs):
    """One cell, with the contact probability of `loss`."""

    loss: CellLoss

    def compute_decay(self, distances: Array) -> Array:
        return self.loss.compute_probability(distances)

    def compute_false_fraction(self, data: ContactMap | DiploidContacts) -> float:
        """Return the fraction of contacts that the background explains better than proximity."""
        rows, phases, counts = self.list_reads(data)
        probabilities = self.compute_means(rows, phases).max(axis=0)
        is_false = probabilities < 2 * self.loss.background
        return float(np.average(is_false, weights=counts * (probabilities > 0)))

    def embed_new_bins(self, block: ContactBlock) -> Array:
        """Return the geometric median of every row's partners, in a haploid cell: (n_rows, 3).

        A fitted bin gets its own coordinates, and a row without contacts gets NaN.
        """
        pairs = self._select_placed_columns(block)
        rows = get_row_indices(pairs)
        has_contacts = np.diff(pairs.indptr) > 0
        coords = np.nan_to_num(self.structure.coords)
        weights = pairs
        for _ in range(_WEISZFELD_ITERATIONS):
            weight_sums = np.where(has_contacts, weights.sum(axis=1), np.nan)
            medians = weights @ coords / weight_sums[:, None]
            distances = np.linalg.norm(medians[rows] - coords[pairs.indices], axis=1)
            weights = with_data(pairs, pairs.data / np.hypot(distances, 1))
        is_fitted = block.self_columns[:, None] >= 0
        return np.where(is_fitted, self.structure.coords[block.self_columns], medians)

    def score_contacts(self, data: ContactMap | DiploidContacts) -> float:
        """Return the AUC of the contacts' probabilities, against shifted control pairs."""
        rng = np.random.default_rng(0)
        rows, phases, counts = self.list_reads(data)
        observed = self.compute_means(rows, phases).sum(axis=0)
        controls = [
            self.compute_means(self._sample_control_pairs(rows, rng), phases).sum(axis=0)
            for _ in range(_CONTROL_COUNT)
        ]
        return _compute_auc(observed, controls, weights=counts * (observed > 0))

    def score_new_bins(self, block: ContactBlock) -> float:
        """Embed the rows; return the AUC of their partners' proximity, against random beads."""
        rng = np.random.default_rng(0)
        coords = self.structure.coords
        placed_coords = coords[self.structure.placed]
        pairs = self._select_placed_columns(block)
        positions = self.embed_new_bins(block)[get_row_indices(pairs)]
        observed = -np.linalg.norm(positions - coords[pairs.indices], axis=1)
        controls = [
            -np.linalg.norm(positions - rng.choice(placed_coords, len(positions)), axis=1)
            for _ in range(_CONTROL_COUNT)
        ]
        return _compute_auc(observed, controls, weights=pairs.data)

    def _select_placed_columns(self, block: ContactBlock) -> sparse.csr_array:
        pairs = block.pairs()
        return keep_entries(pairs, self.structure.placed[pairs.indices])

    def _sample_control_pairs(self, rows: Array, rng: np.random.Generator) -> Array:
        """Shift every cis pair along its chromosome, and every trans end along its own.

        `rows` and the result have the shape (2, n_reads).
        """
        bins = self.structure.bins[: self.n_bins]
        order = argsort_bins(bins)
        codes = get_chromosome_codes(bins)
        lengths = np.bincount(codes)
        chromosomes = codes[rows]
        is_cis = chromosomes[0] == chromosomes[1]
        ranks = np.argsort(order)[rows]
        offsets = is_cis * (ranks - ranks.min(axis=0))
        shifts = rng.integers(lengths[chromosomes] - offsets.max(axis=0))
        chromosome_starts = (np.cumsum(lengths) - lengths)[chromosomes]
        return order[chromosome_starts + offsets + np.where(is_cis, shifts[0], shifts)]


def _compute_auc(observed: Array, controls: list[Array], weights: Array) -> float:
    """Return how often `observed` (n,) exceeds its `controls`. A tie counts as one half."""
    if not weights.any():
        raise ValueError("No contact joins two placed bins, so the score is undefined.")
    return float(np.average(1 + np.sign(observed - controls).mean(axis=0), weights=weights) / 2)
