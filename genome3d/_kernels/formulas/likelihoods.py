"""Negative log-likelihoods of a count, up to a constant, and their terms under a power law."""

from functools import cache

from genome3d._kernels.elementary import LN2, exp2, log2
from genome3d._kernels.formulas.interface import (
    Likelihood,
    LikelihoodResult,
    Term,
    TermParameters,
    TermResult,
)
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import SimdVector, maximum, minimum

_MAX_GAUSSIAN_RESIDUAL = 1e10  # Its square fits float32.


@inline
def poisson(
    mean: SimdVector, log_decay: SimdVector, count: SimdVector, unused: SimdVector
) -> LikelihoodResult:
    """The likelihood of a count whose variance is `mean`."""
    return mean - count * log_decay, mean - count, maximum(mean, count)


@inline
def negative_binomial(
    mean: SimdVector, log_decay: SimdVector, count: SimdVector, dispersion: SimdVector
) -> LikelihoodResult:
    """The likelihood of a count whose variance is mean + mean^2 / dispersion."""
    variance_ratio = 1 + mean / dispersion
    value = LN2 * (count + dispersion) * log2(variance_ratio) - count * log_decay
    return value, (mean - count) / variance_ratio, maximum(mean, count) / variance_ratio


@inline
def gaussian(
    mean: SimdVector, log_decay: SimdVector, count: SimdVector, min_variance: SimdVector
) -> LikelihoodResult:
    """The likelihood (mean - count)^2 / (2 * (count + min_variance))."""
    mean = minimum(mean, _MAX_GAUSSIAN_RESIDUAL + 2 * count)
    variance = count + min_variance
    scale = maximum(mean, count)
    scaled_residual = (mean - count) / variance
    value = 0.5 * (mean - count) * scaled_residual
    return value, scaled_residual * mean, scale / variance * scale


@inline
def point_process(
    mean: SimdVector, log_mean: SimdVector, count: SimdVector, unused: SimdVector
) -> LikelihoodResult:
    """The likelihood -count * log(mean) of the observed events, without the integrated rate."""
    return -count * log_mean, -count, count


@cache
def power_law(likelihood: Likelihood) -> Term:
    """Make the term of a likelihood whose mean is weight * distance^alpha.

    Parameters
    ----------
    likelihood : callable
        An `inline` function of four vectors: the mean, the log of the mean over the weight, the
        count, and the term's second parameter. It returns the negative log-likelihood, and its
        first derivative and a positive estimate of its second derivative in the log of the mean.

    Returns
    -------
    callable
        A term with the signature of `stress`, whose first parameter is alpha.
    """

    def term(
        squared_distance: SimdVector,
        count: SimdVector,
        weight: SimdVector,
        parameters: TermParameters,
    ) -> TermResult:
        alpha, likelihood_parameter = parameters
        log2_distance = 0.5 * log2(squared_distance)
        mean = weight * exp2(alpha * log2_distance)
        log_distance = LN2 * log2_distance
        value, derivative, information = likelihood(
            mean, alpha * log_distance, count, likelihood_parameter
        )
        log_mean_gradient = alpha / squared_distance
        radial_gradient = derivative * log_mean_gradient
        curvature = information * alpha * log_mean_gradient
        return value, radial_gradient, curvature, derivative * log_distance, derivative

    # The name is the key of the term's loops in the disk cache.
    term.__name__ = term.__qualname__ = f"power_law_{likelihood.__name__}"
    term.__module__ = likelihood.__module__
    return inline(term)
