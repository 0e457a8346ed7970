"""The physical potentials of a polymer: bonds, excluded volume and confinement.

Each potential returns its energy and the derivative of that in the distance. Potentials use
only arithmetic and `maximum`, so the same source runs on NumPy arrays, and in kernels on scalars
and on SIMD vectors. The *terms* at the end adapt them to the pair loops.

>>> import numpy as np
>>> harmonic_bond(np.array([1.0, 3.0]), rest_length=1.0, spring_constant=4.0)
(array([0., 8.]), array([0., 8.]))
"""

from typing import TypeAlias

from genome3d._kernels.formulas.interface import TermParameters, TermResult
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import SimdVector, full_like, maximum, sqrt, where

Operand: TypeAlias = SimdVector  # A float, a NumPy array or a SIMD vector.

_CORE_FRACTION = 0.5  # The range of the core of `excluded_volume_term`, relative to its cutoff.


@inline
def _harmonic_potential(displacement: Operand, spring_constant: Operand) -> tuple[Operand, Operand]:
    """Return spring_constant * displacement^2 / 2, and its derivative."""
    derivative = spring_constant * displacement
    return 0.5 * derivative * displacement, derivative


@inline
def harmonic_bond(
    distance: Operand, rest_length: Operand, spring_constant: Operand
) -> tuple[Operand, Operand]:
    """The potential spring_constant * (distance - rest_length)^2 / 2."""
    return _harmonic_potential(distance - rest_length, spring_constant)


@inline
def flat_bottom_bond(
    distance: Operand, max_length: Operand, spring_constant: Operand
) -> tuple[Operand, Operand]:
    """The potential spring_constant * max(distance - max_length, 0)^2 / 2."""
    return _harmonic_potential(maximum(distance - max_length, 0), spring_constant)


@inline
def excluded_volume(
    distance: Operand, min_distance: Operand, spring_constant: Operand
) -> tuple[Operand, Operand]:
    """The potential spring_constant * max(min_distance - distance, 0)^2 / 2."""
    overlap = maximum(min_distance - distance, 0)
    energy, force = _harmonic_potential(overlap, spring_constant)
    return energy, -force


@inline
def spherical_confinement(
    radius: Operand, max_radius: Operand, spring_constant: Operand
) -> tuple[Operand, Operand]:
    """The potential of a bead at `radius` from the center of a sphere of `max_radius`."""
    return flat_bottom_bond(radius, max_radius, spring_constant)


@inline
def bond_term(
    squared_distance: SimdVector,
    spring_constant: SimdVector,
    weight: SimdVector,
    parameters: TermParameters,
) -> TermResult:
    """The term of `harmonic_bond`, whose first parameter is the rest length."""
    distance = sqrt(squared_distance)
    energy, derivative = harmonic_bond(distance, parameters[0], spring_constant)
    zero = full_like(distance, 0)
    return energy, derivative / distance, spring_constant, zero, zero


@inline
def excluded_volume_term(
    squared_distance: SimdVector, unused: SimdVector, weight: SimdVector, parameters: TermParameters
) -> TermResult:
    """The term of two `excluded_volume` potentials: a shell, and a core of half its range.

    The parameters are the range of the shell, whose spring constant is 1, and the spring
    constant of the core.
    """
    cutoff, core_spring_constant = parameters
    core_cutoff = _CORE_FRACTION * cutoff
    distance = sqrt(squared_distance)
    shell_energy, shell_derivative = excluded_volume(distance, cutoff, 1)
    core_energy, core_derivative = excluded_volume(distance, core_cutoff, core_spring_constant)
    shell_curvature = where(distance < cutoff, full_like(distance, 1), 0)
    core_curvature = where(distance < core_cutoff, core_spring_constant, 0)
    # The potential is curved along one of three axes.
    curvature = (shell_curvature + core_curvature) / 3
    radial_gradient = (shell_derivative + core_derivative) / distance
    zero = full_like(distance, 0)
    return shell_energy + core_energy, radial_gradient, curvature, zero, zero
