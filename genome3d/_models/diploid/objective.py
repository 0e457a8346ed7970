"""The likelihood of partly phased reads, whose mean count is a sum over the homologs."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.special import xlogy

from genome3d._kernels.formulas.contacts import power_decay
from genome3d._kernels.formulas.interface import UNMEASURED
from genome3d._kernels.lists.composite_sum import CompositeSum, PairList
from genome3d._kernels.lists.loops import make_homolog_loop
from genome3d._kernels.rows.pair_sum import PairSum, make_pair_sum
from genome3d._models.diploid.level import (
    BOTH_ENDS_PHASED,
    FIRST_END_PHASED,
    SECOND_END_PHASED,
    DiploidLevel,
    list_pairs,
)
from genome3d._models.structure.losses import CountLoss
from genome3d._models.structure.objective import StructureObjective
from genome3d._solvers.context import Context
from genome3d._typing import Array

# Phased pseudocounts on every bond of every homolog. Where no read is phased, they keep the two
# chains from swapping.
_BOND_PSEUDOCOUNT = 20.0
# A surrogate loss caps the phased reads of a pair at this multiple of its dispersion.
_PHASED_CAP_FACTOR = 4.0
# The phase classes with both ends on the same homolog: 00 and 11.
_SAME_HOMOLOG = [0, 4]
# The phase classes with the first end on homolog 0, and those with it on homolog 1.
_CLASSES_BY_FIRST_END = ([0, 1, 2], [3, 4, 5])
# The phase classes with the second end on homolog 0, and those with it on homolog 1.
_CLASSES_BY_SECOND_END = ([0, 3, 6], [1, 4, 7])
# Guards against a zero distance.
_MIN_SQUARED_DISTANCE = 1e-12
# Guards against the log of a zero mean.
_MIN_MEAN = 1e-25
# Guards against a division by a zero count.
_MIN_COUNT = 1e-30


class DiploidObjective(StructureObjective):
    """A count loss on a `DiploidLevel`. Both beads of a bin have the same bias."""

    loss: CountLoss
    level: DiploidLevel

    def __init__(
        self, loss: CountLoss, level: DiploidLevel, context: Context, *, coarse: bool = False
    ) -> None:
        self._phased_counts = _regularize_phased_counts(level, dispersion=loss.constant)
        super().__init__(loss, level, context, coarse=coarse)
        # The value of the homolog loop already includes the log of the weights.
        self._coverage = np.zeros(len(level))
        self._bead_bins = np.nonzero(level.bead_indices >= 0)[1]
        if loss.fit_bias:
            self._tie_biases(self._parameter_curvature)

    def _make_pair_sum(
        self, dtype: DTypeLike, *, coarse: bool, approximate: bool
    ) -> tuple[PairSum, float]:
        level = self.level
        thread_pool = self.context.thread_pool
        reads = PairList(
            make_homolog_loop(power_decay, type(self.loss).likelihood),
            level.list_pair_beads(),
            np.vstack([self._phased_counts, level.pooled.counts.data]),
        )
        # The far field subtracts an unmeasured pair exactly after adding it approximately. During
        # large moves that lets the two beads of a bin collapse, so a coarse fit has no such pairs.
        unmeasured = (
            sparse.csr_array(level.unmeasured.shape) if coarse else UNMEASURED * level.unmeasured
        )
        zero_count_sum = make_pair_sum(
            self.loss.term,
            unmeasured,
            level.band_end,
            thread_pool,
            dtype=dtype,
            extended=self.loss.is_extended,
            coarse=coarse,
            approximate=approximate,
        )
        pair_sum = CompositeSum(len(level), thread_pool, [reads], zero_count_sum=zero_count_sum)
        return pair_sum, self._compute_loss_floor()

    def _compute_loss_floor(self) -> float:
        """Return the loss of the saturated model: of the totals, and of their phases."""
        pooled = self.level.pooled
        floor = self.loss.floor(replace(pooled, weight=np.ones(len(pooled))))
        for phase_classes in (BOTH_ENDS_PHASED, FIRST_END_PHASED, SECOND_END_PHASED):
            counts = self._phased_counts[phase_classes]
            fractions = counts / (counts.sum(axis=0) + _MIN_COUNT)
            floor -= xlogy(counts, fractions).sum(dtype=np.float64)
        return floor

    def evaluate(
        self, x: Array, *, rebuild_neighbor_lists: bool = False, pair_curvature: Array | None = None
    ) -> tuple[float, Array]:
        """Return the value, and the gradient projected onto equal biases within every bin."""
        value, gradient = super().evaluate(
            x, rebuild_neighbor_lists=rebuild_neighbor_lists, pair_curvature=pair_curvature
        )
        if self.loss.fit_bias:
            self._tie_biases(gradient)
        return value, gradient

    def update_bias_precision(self, x: Array) -> None:
        """Center the log biases of `x` in place, and set their prior precision from their variance.

        Under a weaker prior, a bias trades off against its bead's local density and slows the fit.
        """
        if not self.loss.fit_bias:
            return
        variables = self.layout.get_views(x)
        variables.coords *= np.exp(2 * variables.log_bias.mean() / variables.alpha[0])
        variables.log_bias -= variables.log_bias.mean()
        sampling_variance = 1 / self.layout.get_views(self._parameter_curvature).log_bias.mean()
        self.bias_precision = 1 / (2 * variables.log_bias.var() + sampling_variance)

    def swap_homologs(self, x: Array) -> None:
        """Swap, in `x`, the two beads of every bin whose phased reads become more likely.

        Unphased reads fit both assignments equally, which makes a swapped bin a local minimum.
        """
        variables = self.layout.get_views(x)
        bead_indices = self.level.bead_indices
        means = self._compute_pair_decay(variables.coords[:, :3], variables.alpha[0])
        first_bins, second_bins = list_pairs(self.level.pooled)
        log_likelihood_ratio = np.zeros(bead_indices.shape[1])
        for bins, means_by_homolog, (classes_0, classes_1) in (
            (first_bins, means, _CLASSES_BY_FIRST_END),
            (second_bins, means.swapaxes(0, 1), _CLASSES_BY_SECOND_END),
        ):
            unphased_means = means_by_homolog.sum(axis=1, keepdims=True)
            log_means = np.log(np.hstack([means_by_homolog, unphased_means]) + _MIN_MEAN)
            excess_counts = self._phased_counts[classes_0] - self._phased_counts[classes_1]
            pair_ratios = (excess_counts * (log_means[1] - log_means[0])).sum(axis=0)
            log_likelihood_ratio += np.bincount(bins, pair_ratios, len(log_likelihood_ratio))
        swapped = bead_indices[:, (log_likelihood_ratio > 0) & (bead_indices >= 0).all(axis=0)]
        variables.coords[swapped] = variables.coords[swapped[::-1]]

    def _compute_pair_decay(self, coords: Array, alpha: float) -> Array:
        """Return ``distance**alpha`` of the bead pairs of every stored pair: (2, 2, n_pairs)."""
        first, second = np.split(self.level.list_pair_beads(), 2)
        first = first[:, None]
        axes = coords.T.astype(np.float32)
        squared_distances = sum((axis[first] - axis[second]) ** 2 for axis in axes)
        decay = (squared_distances + _MIN_SQUARED_DISTANCE) ** np.float32(alpha / 2)
        return decay * (first >= 0) * (second >= 0)

    def _tie_biases(self, vector: Array) -> None:
        """Average the bias block of `vector` over the beads of every bin, in place."""
        log_bias = self.layout.get_views(vector).log_bias
        bin_means = np.bincount(self._bead_bins, log_bias) / np.bincount(self._bead_bins)
        log_bias[:] = bin_means[self._bead_bins]


def _regularize_phased_counts(level: DiploidLevel, dispersion: float) -> Array:
    """Return the phased reads (8, n_pairs) with the pseudocounts on bonds.

    A non-zero `dispersion` caps their weight, as it caps that of the total count.
    """
    counts = level.phased_counts.copy()
    if dispersion:
        counts /= 1 + counts.sum(axis=0) / (_PHASED_CAP_FACTOR * dispersion)
    pair_beads = level.list_pair_beads()
    first, second = np.split(pair_beads, 2)
    is_bond = (second - first == 1) & (level.chains[second] == level.chains[first])
    counts[_SAME_HOMOLOG] += _BOND_PSEUDOCOUNT * (is_bond & (pair_beads >= 0).all(axis=0))
    return counts
