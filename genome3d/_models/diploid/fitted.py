"""Fitted structures with one or two beads per bin: their mean counts, phases and likelihood."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from genome3d._data.contacts import ContactMap
from genome3d._data.diploid import DiploidContacts, validate_reads
from genome3d._data.structure import compute_pair_distances
from genome3d._kernels.rows.pair_sum import sum_expected_counts
from genome3d._models.base import FitResult
from genome3d._solvers.context import Context
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes

# Guards against a zero distance, in the solver's unit of length.
_MIN_DISTANCE = 1e-6


class ReadArrays(NamedTuple):
    """Reads between different bins, as `DiploidContacts.reads` lists them."""

    rows: Array  # (2, n_reads)
    phases: Array  # (2, n_reads)
    counts: Array  # (n_reads,)


@dataclass(eq=False, kw_only=True)
class FittedHomologs(FitResult, ABC):
    """A structure whose mean counts are ``weight[i] * weight[j] * decay(distance)``.

    Attributes
    ----------
    structure : Structure
        `n_bins` rows for every homolog, in median bond lengths.
    n_bins : int
    weight : array of shape (len(structure),)
        0 for a bead that was not placed.
    bond_length : float
        The median bond length in the solver's unit of length, in which the decay is defined.
    """

    n_bins: int
    weight: Array
    bond_length: float

    @property
    def is_diploid(self) -> bool:
        return len(self.structure) > self.n_bins

    @abstractmethod
    def compute_decay(self, distances: Array) -> Array:
        """Return the mean count at `distances`, in the solver's units."""

    def list_reads(self, data: ContactMap | DiploidContacts) -> ReadArrays:
        """List the reads between different bins. A haploid structure ignores their phases."""
        if isinstance(data, DiploidContacts):
            if self.is_diploid:
                rows, phases, counts = data.reads()
                is_kept = rows[0] != rows[1]
                return ReadArrays(rows[:, is_kept], phases[:, is_kept], counts[is_kept])
            data = data.pooled()
        pairs = data.pairs().tocoo()
        return ReadArrays(np.array([pairs.row, pairs.col]), np.full((2, pairs.nnz), -1), pairs.data)

    def compute_means(self, rows: Array, phases: Array) -> Array:
        """Return the mean count of every pair of homologs, or 0 where `phases` excludes the pair.

        `rows` and `phases` have the shape (2, n_reads). The result has the shape (4, n_reads), or
        (1, n_reads) for a haploid structure.
        """
        weight = self.weight.reshape(-1, self.n_bins)
        # A single copy has all the reads, whatever their phase call.
        phases = np.where(weight.min(axis=0)[rows] > 0, phases, -1)
        means = []
        for first_homolog, second_homolog in np.ndindex(len(weight), len(weight)):
            first = rows[0] + first_homolog * self.n_bins
            second = rows[1] + second_homolog * self.n_bins
            distances = compute_pair_distances(self.structure.coords, first, second)
            distances = np.maximum(self.bond_length * distances, _MIN_DISTANCE)
            decay = np.nan_to_num(self.compute_decay(distances))
            is_compatible = (phases[0] != 1 - first_homolog) & (phases[1] != 1 - second_homolog)
            means.append(is_compatible * self.weight[first] * self.weight[second] * decay)
        return np.array(means)

    def predict_phases(self, rows: ArrayLike, phases: ArrayLike) -> Array:
        """Return the posterior probability of every pair of homologs: shape (n_reads, 4)."""
        if not self.is_diploid:
            raise ValueError("Phases need a fit of both homologs, to `DiploidContacts`.")
        means = self.compute_means(*validate_reads(rows, phases, self.n_bins))
        return (means / np.where(means.any(axis=0), means.sum(axis=0), np.nan)).T


@dataclass(eq=False, kw_only=True)
class FittedDiploid(FittedHomologs):
    """Both homologs of a bulk map, whose counts decay as ``distance**alpha``."""

    alpha: float

    def compute_decay(self, distances: Array) -> Array:
        return distances**self.alpha

    def compute_log_likelihood(self, data: ContactMap | DiploidContacts, context: Context) -> float:
        """Return the mean log probability of a read, given which of its ends are phased."""
        rows, phases, counts = self.list_reads(data)
        means = self.compute_means(rows, phases).sum(axis=0)
        is_placed = means > 0
        if not is_placed.any():
            raise ValueError("No read joins two placed bins, so the score is undefined.")
        log_probabilities = np.log(means[is_placed] / self._sum_means(context))
        return float(np.average(log_probabilities, weights=counts[is_placed]))

    def _sum_means(self, context: Context) -> float:
        """Sum the mean counts of all pairs of beads in different bins."""
        placed = self.structure.placed
        n_beads = np.count_nonzero(placed)
        same_bin = sparse.eye_array(len(placed), k=self.n_bins, format="csr", dtype=np.float32)
        total = sum_expected_counts(
            self.structure.coords[placed],
            self.weight[placed],
            get_chromosome_codes(self.structure.bins)[placed],
            alpha=self.alpha,
            squared_trans_offset=0.0,
            unmeasured=same_bin[placed][:, placed],
            band_end=np.full(n_beads, n_beads),
            thread_pool=context.thread_pool,
        )
        return total * self.bond_length**self.alpha
