"""The decay of contact frequency with distance, and the term of a single cell's contacts."""

from genome3d._kernels.elementary import LN2, exp2, log2
from genome3d._kernels.formulas.interface import DecayResult, TermParameters, TermResult
from genome3d._kernels.formulas.likelihoods import point_process
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import SimdVector, full_like


@inline
def power_decay(squared_distance: SimdVector, parameters: TermParameters) -> DecayResult:
    """The decay distance^alpha, whose first parameter is alpha."""
    alpha = parameters[0]
    log2_distance = 0.5 * log2(squared_distance)
    value = exp2(alpha * log2_distance)
    return value, alpha / squared_distance, alpha * alpha / squared_distance, LN2 * log2_distance


@inline
def sigmoid_decay(squared_distance: SimdVector, parameters: TermParameters) -> DecayResult:
    """The decay 1 / (1 + distance^-alpha) + background, with these two parameters.

    The unit of length is the distance at which the contact probability is 1/2. The background
    is the rate of false contacts, which does not depend on the distance.
    """
    alpha, background = parameters
    probability = 1 / (1 + exp2(-0.5 * alpha * log2(squared_distance)))
    true_fraction = probability / (probability + background)
    radial_gradient = true_fraction * alpha * (1 - probability) / squared_distance
    curvature = true_fraction * alpha / (-1 - squared_distance)
    return probability + background, radial_gradient, curvature, full_like(squared_distance, 0)


@inline
def contact_term(
    squared_distance: SimdVector, count: SimdVector, weight: SimdVector, parameters: TermParameters
) -> TermResult:
    """The term of the likelihood `point_process` whose mean is `sigmoid_decay`."""
    mean, radial_gradient, curvature, zero = sigmoid_decay(squared_distance, parameters)
    value, derivative, information = point_process(mean, LN2 * log2(mean), count, zero)
    return value, derivative * radial_gradient, information * curvature, zero, zero
