"""The terms of the comparison methods LorDG and MOGEN."""

from genome3d._kernels.elementary import LN2, exp2, log2
from genome3d._kernels.formulas.interface import TermParameters, TermResult
from genome3d._kernels.formulas.stress import stress
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import SimdVector, full_like, maximum, minimum, where

# MOGEN's thresholds, as in the examples of its program.
MIN_SQUARED_DISTANCE = 0.2  # The lower threshold of a contact.
ADJACENT_SQUARED_DISTANCE = 1.5  # The upper threshold of adjacent beads.
CONTACT_SQUARED_DISTANCE = 6.0  # The threshold between contacts and non-contacts.

_TAIL_WEIGHT = 0.2  # The weight of `_logarithmic_tail`, relative to the term that it extends.

# Limits that prevent overflow in float32.
_MAX_TAIL_EXCESS = 1e15
_MIN_RELATIVE_LENGTH = 1e-15
_MAX_LOG2_FREQUENCY = 40
_MAX_SIGMOID_EXPONENT = 60


@inline
def _logarithmic_tail(
    squared_distance: SimdVector, threshold: SimdVector, weight: SimdVector
) -> tuple[SimdVector, SimdVector, SimdVector]:
    """A penalty that grows with log(squared_distance) above `threshold`.

    LorDG's and MOGEN's terms saturate, so without it the many zero-count pairs would repel a
    bead with few contacts indefinitely. Returns the value, radial gradient and curvature.
    """
    excess = minimum(maximum(squared_distance / threshold - 1, 0), _MAX_TAIL_EXCESS)
    scale = _TAIL_WEIGHT * weight
    argument = 1 + excess * excess
    radial_gradient = 4 * scale * (excess / argument) / threshold
    curvature = 4 * scale / (squared_distance + threshold)
    return scale * LN2 * log2(argument), radial_gradient, curvature


@inline
def _evaluate_lorentzian(
    squared_distance: SimdVector,
    target_distance: SimdVector,
    lower_bound: SimdVector,
    parameters: TermParameters,
    min_relative_length: float,
) -> TermResult:
    """`lorentzian`, with target_distance / width clipped below at `min_relative_length`."""
    alpha, width = parameters
    stress_value, stress_gradient, stress_curvature, zero, _ = stress(
        squared_distance, target_distance, lower_bound, parameters
    )
    length = where(target_distance > 0, target_distance, lower_bound)
    relative_length = maximum(length / width, min_relative_length)
    frequency = exp2(minimum(alpha * log2(relative_length), _MAX_LOG2_FREQUENCY))
    reciprocal = 1 / (width * width + 2 * stress_value)
    weight = 2 * frequency * (width * reciprocal) * (width * reciprocal)

    tail_weight = where(minimum(target_distance, lower_bound) > 0, frequency, 0)
    tail_start = target_distance + width
    tail_value, tail_gradient, _ = _logarithmic_tail(
        squared_distance, tail_start * tail_start, tail_weight
    )
    value = 2 * stress_value * reciprocal * frequency + tail_value
    radial_gradient = weight * stress_gradient + tail_gradient
    curvature = weight * stress_curvature + tail_gradient
    return value, radial_gradient, curvature, zero, zero


@inline
def lorentzian(
    squared_distance: SimdVector,
    target_distance: SimdVector,
    lower_bound: SimdVector,
    parameters: TermParameters,
) -> TermResult:
    """The term F * r^2 / (width^2 + r^2), whose parameters are alpha and the width.

    r is the residual of `stress`, and F = (target_distance / width)^alpha. If `lower_bound` is
    positive, a pair with a target distance has a `_logarithmic_tail` above r = width.
    """
    return _evaluate_lorentzian(
        squared_distance, target_distance, lower_bound, parameters, _MIN_RELATIVE_LENGTH
    )


@inline
def capped_lorentzian(
    squared_distance: SimdVector,
    target_distance: SimdVector,
    lower_bound: SimdVector,
    parameters: TermParameters,
) -> TermResult:
    """The term `lorentzian`, with F at most 1."""
    return _evaluate_lorentzian(squared_distance, target_distance, lower_bound, parameters, 1.0)


@inline
def _sigmoid_penalty(violation: SimdVector) -> tuple[SimdVector, SimdVector]:
    """Return 1 + tanh(violation), and its derivative."""
    value = 2 / (1 + exp2(minimum(-2 / LN2 * violation, _MAX_SIGMOID_EXPONENT)))
    return value, value * (2 - value)


@inline
def contact_threshold(
    squared_distance: SimdVector,
    strength: SimdVector,
    max_squared_distance: SimdVector,
    parameters: TermParameters,
) -> TermResult:
    """The term of MOGEN: sigmoid penalties at a lower and an upper threshold.

    A contact lies between MIN_SQUARED_DISTANCE and CONTACT_SQUARED_DISTANCE. Its upper penalty
    has the weight `strength` and a `_logarithmic_tail`. A strength of ``parameters[1]`` marks
    adjacent beads, whose upper threshold is ADJACENT_SQUARED_DISTANCE. Any other pair lies
    between CONTACT_SQUARED_DISTANCE and `max_squared_distance`.
    """
    zero = full_like(squared_distance, 0)
    is_contact = strength > 0
    contact_limit = where(
        strength < parameters[1], zero + CONTACT_SQUARED_DISTANCE, ADJACENT_SQUARED_DISTANCE
    )
    lower_threshold = where(is_contact, zero + MIN_SQUARED_DISTANCE, CONTACT_SQUARED_DISTANCE)
    upper_threshold = where(is_contact, contact_limit, max_squared_distance)
    upper_weight = where(is_contact, strength, 1)

    lower_value, lower_derivative = _sigmoid_penalty(lower_threshold - squared_distance)
    upper_value, upper_derivative = _sigmoid_penalty(squared_distance - upper_threshold)
    tail_value, tail_gradient, tail_curvature = _logarithmic_tail(
        squared_distance, upper_threshold, strength
    )
    derivative_sum = lower_derivative + upper_weight * upper_derivative
    curvature = (2 + 4 * squared_distance) * derivative_sum + tail_curvature
    value = lower_value + upper_weight * upper_value + tail_value
    radial_gradient = 2 * (upper_weight * upper_derivative - lower_derivative) + tail_gradient
    return value, radial_gradient, curvature, zero, zero
