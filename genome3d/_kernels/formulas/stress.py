"""The stress of multidimensional scaling: squared residuals from target distances."""

from genome3d._kernels.elementary import exp2, log2
from genome3d._kernels.formulas.interface import LikelihoodResult, TermParameters, TermResult
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import SimdVector, full_like, maximum, minimum, sqrt, where

_MIN_BOUND = 1e-15  # Keeps the weight of a pair finite where its lower bound is 0.
_MIN_TARGET_DISTANCE = 1e-3  # Limits the weight of a pair in `weighted_stress`.


@inline
def stress(
    squared: SimdVector, target: SimdVector, bound: SimdVector, parameters: TermParameters
) -> TermResult:
    """The term (distance - target distance)^2 / 2.

    Parameters
    ----------
    squared : vector
        The squared distances of the pairs, in the solver's unit of length.
    target : vector
        Their target distances, or 0 for a pair without one.
    bound : vector
        The lower bound on the distance of a pair without a target distance. Such a pair
        contributes only while it violates the bound.
    parameters : tuple of two vectors
        Unused.

    Returns
    -------
    value : vector
        The contribution of each pair to the loss.
    radial_gradient : vector
        The derivative in the distance, divided by the distance.
    curvature : vector
        A non-negative estimate of the second derivative, for the preconditioner.
    parameter_derivative, log_weight_derivative : vector
        The derivatives in the first parameter and in the log of the pair's weight: both 0.
    """
    distance = sqrt(squared)
    residual = where(target > 0, distance - target, minimum(distance - bound, 0))
    curvature = where(target > 0, 1, where(distance < bound, full_like(distance, 1), 0))
    zero = full_like(distance, 0)
    return 0.5 * residual * residual, residual / distance, curvature, zero, zero


@inline
def relative_stress(
    squared: SimdVector, target: SimdVector, bound: SimdVector, parameters: TermParameters
) -> TermResult:
    """The term `stress`, divided by the squared target distance.

    Parameters
    ----------
    squared : vector
        The squared distances of the pairs, in the solver's unit of length.
    target : vector
        Their target distances, or 0 for a pair without one.
    bound : vector
        The lower bound on the distance of a pair without a target distance, and its divisor.
    parameters : tuple of two vectors
        Unused.

    Returns
    -------
    tuple of five vectors
        The value and its derivatives, in the order of `stress`.
    """
    value, radial_gradient, curvature, zero, _ = stress(squared, target, bound, parameters)
    length = where(target > 0, target, maximum(bound, _MIN_BOUND))
    weight = 1 / (length * length)
    return weight * value, weight * radial_gradient, weight * curvature, zero, zero


@inline
def sammon_stress(
    squared_distance: SimdVector,
    target_distance: SimdVector,
    lower_bound: SimdVector,
    parameters: TermParameters,
) -> TermResult:
    """The term `stress`, divided by the target distance."""
    value, radial_gradient, curvature, zero, _ = stress(
        squared_distance, target_distance, lower_bound, parameters
    )
    weight = 1 / where(target_distance > 0, target_distance, maximum(lower_bound, _MIN_BOUND))
    return weight * value, weight * radial_gradient, weight * curvature, zero, zero


@inline
def weighted_stress(
    distance: SimdVector,
    log_distance: SimdVector,
    target_distance: SimdVector,
    exponent: SimdVector,
) -> LikelihoodResult:
    """(distance - target_distance)^2 / (2 * target_distance^exponent), as a likelihood."""
    weight = exp2(-exponent * log2(maximum(target_distance, _MIN_TARGET_DISTANCE)))
    residual = distance - target_distance
    derivative = weight * residual
    return 0.5 * derivative * residual, derivative * distance, weight * distance * distance
