"""Losses: a per-pair term, and the conversion of counts to its data.

Here alpha is always the negative exponent of count ~ distance^alpha. `Loss`, `CountLoss` and
`StressLoss` are public through `genome3d.extending`.
"""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._data.structure import compute_pair_distances
from genome3d._kernels.formulas.interface import Likelihood, Term
from genome3d._kernels.formulas.likelihoods import negative_binomial, poisson, power_law
from genome3d._kernels.formulas.stress import relative_stress, stress
from genome3d._typing import Array
from genome3d.bins import select_evenly_spaced

_MIN_TARGET_DISTANCE = 1e-9  # Its fourth power must not underflow float32.
_MAX_TARGET_DISTANCE = 1e9  # Its fourth power must not overflow float32.
_ZERO_PSEUDOCOUNT = 0.5  # The count that gives the minimum distance of a pair without reads.
_SAMPLED_PAIR_COUNT = 1000  # Pairs from which the scale of an initialization is estimated.


@dataclass(frozen=True)
class Loss:
    """A sum of `term` over the measured pairs.

    A subclass defines `term`, `pair_data` and `bead_weights`. Methods receive a *level*: the map at
    one resolution, with n beads, sparse upper triangular ``counts`` in reads, their ``frequencies``
    and a per-bead ``weight``. Distances are in the level's units, with the closest pairs near 1.

    Parameters
    ----------
    alpha : float
        The negative exponent of count ~ distance^alpha; the term's first parameter.
    fit_alpha : bool
        Whether to fit `alpha`. Only a `CountLoss` supports it.
    spread : float
        The squared trans offset, which is added to squared distances between chromosomes.
    fit_spread : bool
        Whether to fit `spread`. Only a `CountLoss` supports it.
    fit_bias : bool
        Whether to fit a factor on each bead's weight. Only a `CountLoss` supports it.

    Attributes
    ----------
    has_kinks : bool
        Whether the term's second derivative is discontinuous, as at a one-sided bound.
    """

    alpha: float
    fit_alpha: bool = False
    _: KW_ONLY
    spread: float = 0.0
    fit_spread: bool = False
    fit_bias: bool = False

    has_kinks: ClassVar[bool] = False

    @property
    def is_extended(self) -> bool:
        """Whether the kernel must handle a trans offset or fitted biases."""
        return self.spread > 0 or self.fit_bias

    @property
    def is_bounded(self) -> bool:
        """Whether a zero count contributes nothing at distances above its beads' weight product."""
        return self.term in (stress, relative_stress)

    @property
    def term(self) -> Term:
        """The per-pair kernel function."""
        raise NotImplementedError

    @property
    def constant(self) -> float:
        """The term's second parameter."""
        return 0.0

    def pair_data(self, level: ResolutionLevel) -> Array:
        """Convert the stored counts to the observations that the term receives.

        Parameters
        ----------
        level : ResolutionLevel
            The map at the current resolution.

        Returns
        -------
        array of shape (n_stored,)
            One positive value for each entry of ``level.counts.data``.
        """
        raise NotImplementedError

    def bead_weights(self, level: ResolutionLevel) -> Array:
        """Compute the per-bead factors whose pairwise product the term receives.

        Parameters
        ----------
        level : ResolutionLevel
            The map at the current resolution.

        Returns
        -------
        array of shape (n,)
            One non-negative factor for each bead.
        """
        raise NotImplementedError

    def oversize(self, level: ResolutionLevel, coords: Array) -> float:
        """Estimate the scale of an initialization relative to that of the optimum.

        Parameters
        ----------
        level : ResolutionLevel
            The map at the current resolution.
        coords : array of shape (n, 3) or (n, 4)
            Initial coordinates, in any unit.

        Returns
        -------
        float
            The divisor that brings `coords` to about the level's units.
        """
        return level.compute_bond_length(coords)

    def information(self, level: ResolutionLevel) -> Array:
        """Compute the Fisher information of the stored counts, for preconditioning the biases.

        Parameters
        ----------
        level : ResolutionLevel
            The map at the current resolution.

        Returns
        -------
        array of shape (n_stored,)
            The term's second derivative with respect to the log of its mean.
        """
        return level.counts.data

    def magnitude(self, level: ResolutionLevel) -> float:
        """Compute the magnitude of the sums that cancel in the loss, which sets its rounding error.

        Parameters
        ----------
        level : ResolutionLevel
            The map at the current resolution.

        Returns
        -------
        float
            In the units of the loss; 0 if nothing cancels.
        """
        return 0.0

    def floor(self, level: ResolutionLevel) -> float:
        """Compute the sum of the terms at a perfect fit, which is subtracted from the loss.

        Parameters
        ----------
        level : ResolutionLevel
            The map at the current resolution.

        Returns
        -------
        float
            In the units of the loss.
        """
        return 0.0


@dataclass(frozen=True)
class CountLoss(Loss):
    """A negative log-likelihood of the counts, whose mean is weight * distance^alpha.

    A subclass defines `likelihood`.

    Parameters
    ----------
    alpha, fit_alpha, spread, fit_spread, fit_bias
        See `Loss`.

    Attributes
    ----------
    likelihood : function
        An `inline` function of (mean, log_mean, count, constant). It returns the value, and its
        first and expected second derivative with respect to log_mean.
    """

    likelihood: ClassVar[Likelihood]

    @property
    def term(self) -> Term:
        return power_law(type(self).likelihood)

    def pair_data(self, level: ResolutionLevel) -> Array:
        return level.counts.data

    def bead_weights(self, level: ResolutionLevel) -> Array:
        return level.weight

    def magnitude(self, level: ResolutionLevel) -> float:
        return level.total_count


@dataclass(frozen=True)
class PoissonLoss(CountLoss):
    """Half the Poisson deviance of all measured pairs."""

    likelihood: ClassVar = poisson

    def floor(self, level: ResolutionLevel) -> float:
        counts = level.counts.data
        frequencies = level.frequencies
        return level.sum_entries(
            lambda entries: counts[entries] * (1 - np.log(frequencies[entries]))
        )


@dataclass(frozen=True, kw_only=True)
class NegativeBinomialLoss(CountLoss):
    """Half the deviance of counts whose variance is mean + mean^2 / `dispersion`."""

    dispersion: float

    likelihood: ClassVar = negative_binomial

    @property
    def constant(self) -> float:
        return self.dispersion

    def information(self, level: ResolutionLevel) -> Array:
        return level.counts.data / (1 + level.counts.data / self.dispersion)

    def floor(self, level: ResolutionLevel) -> float:
        frequencies = level.frequencies

        def compute_saturated_terms(entries: slice) -> Array:
            counts = level.counts.data[entries]
            normalizers = (counts + self.dispersion) * np.log1p(counts / self.dispersion)
            return normalizers - counts * np.log(frequencies[entries])

        return level.sum_entries(compute_saturated_terms)


@dataclass(frozen=True)
class StressLoss(Loss):
    """The sum of (d - w)^2, for the target distances w = frequency^(1 / alpha).

    Parameters
    ----------
    alpha : float
        The negative exponent of count ~ distance^alpha.
    fit_alpha, spread, fit_spread, fit_bias
        See `Loss`. A stress fits none of these parameters.
    weighted : bool
        Whether each pair's term is divided by w^2.
    bound_zeros : bool
        Whether a pair without reads is penalized below the target distance of half a read.
    """

    weighted: bool = True
    bound_zeros: bool = True

    has_kinks: ClassVar = True

    @property
    def term(self) -> Term:
        return relative_stress if self.weighted else stress

    def pair_data(self, level: ResolutionLevel) -> Array:
        frequencies = level.frequencies
        exponent = np.float32(1 / self.alpha)

        def compute_target_distances(rows: slice, entries: slice) -> Array:
            with np.errstate(over="ignore"):
                return _clip_target_distances(frequencies[entries] ** exponent)

        return level.map_entries(compute_target_distances)

    def bead_weights(self, level: ResolutionLevel) -> Array:
        if not self.bound_zeros:
            return np.zeros(len(level))
        # The product of two beads' factors is the minimum distance of their zero count.
        frequency_factors = np.sqrt(_ZERO_PSEUDOCOUNT) * level.relative_count_unit / level.weight
        return np.minimum(frequency_factors ** (1 / self.alpha), np.sqrt(_MAX_TARGET_DISTANCE))

    def oversize(self, level: ResolutionLevel, coords: Array) -> float:
        entries = select_evenly_spaced(level.counts.nnz, _SAMPLED_PAIR_COUNT)
        distances = compute_pair_distances(coords, *level.get_entry_beads(entries))
        target_distances = level.frequencies[entries].astype(float) ** (1 / self.alpha)
        median_ratio = float(np.median(distances / _clip_target_distances(target_distances)))
        return median_ratio or level.compute_bond_length(coords)


@dataclass(frozen=True, kw_only=True)
class TargetDistanceLoss(StressLoss):
    """A stress with explicit `target_distances`, one for each stored count."""

    target_distances: Array

    def pair_data(self, level: ResolutionLevel) -> Array:
        return _clip_target_distances(self.target_distances)


def _clip_target_distances(target_distances: Array) -> Array:
    return np.clip(target_distances, _MIN_TARGET_DISTANCE, _MAX_TARGET_DISTANCE)
