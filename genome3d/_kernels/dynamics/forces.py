"""The force field. Each function runs on float32 scalars and on SIMD vectors.

A force between two beads is returned as a factor of their displacement.
"""

import math
from collections.abc import Callable

import numpy as np
from numba.extending import overload

from genome3d._kernels import simd
from genome3d._kernels.dynamics.system import CONTACT_RANGE, MAX_COPIES, Envelope, StepParameters
from genome3d._kernels.formulas.physical import (
    Operand,
    excluded_volume,
    flat_bottom_bond,
    spherical_confinement,
)
from genome3d._kernels.jit import INLINE_OPTIONS, inline
from genome3d._kernels.simd import maximum, minimum

BEAD_DIAMETER = np.float32(1)  # Also the length up to which a bond is slack.
CORE_SPRING_CONSTANT = np.float32(27)
BOND_SPRING_CONSTANT = np.float32(4)
WALL_SPRING_CONSTANT = np.float32(30)
TETHER_SPRING_CONSTANT = np.float32(4)
CONTACT_QUANTA = np.float32(1024)  # The integer that stands for a contact at distance 0.

_ONE = np.float32(1)
_HALF = np.float32(0.5)
_INVERSE_SQUARED_RANGE = np.float32(CONTACT_RANGE**-2)
_SQUARED_MAX_COPIES = np.float32(MAX_COPIES**2)
_MIN_SQUARED_DISTANCE = np.float32(1e-12)  # Keeps the force between coincident points finite.


@overload(math.sqrt, jit_options=INLINE_OPTIONS, strict=False, target="cpu")
def _select_vector_sqrt(x: simd.NumbaType) -> Callable[..., simd.SimdVector] | None:
    return (lambda x: simd.sqrt(x)) if isinstance(x, simd.VectorType) else None


@inline
def compute_norm(x: Operand, y: Operand, z: Operand) -> Operand:
    """Return the length of a vector, which is never 0."""
    return math.sqrt(_MIN_SQUARED_DISTANCE + x * x + y * y + z * z)


@inline
def compute_attraction(
    squared_distance: Operand, attraction: Operand, label_difference: Operand
) -> tuple[Operand, Operand]:
    """Return the force factor of the energy -attraction * contact, and the contact in quanta.

    The contact is (1 - r^2 / CONTACT_RANGE^2)^2, for a distance r within that range. Homologs do
    not attract each other; `label_difference` is that of the beads' `System.bead_labels`.
    """
    squared_difference = label_difference * label_difference
    # The product is at least 1 for a whole difference between 0 and MAX_COPIES, exclusive.
    is_homolog = minimum(
        maximum(squared_difference * (_SQUARED_MAX_COPIES - squared_difference), 0), 1
    )
    overlap = _ONE - squared_distance * _INVERSE_SQUARED_RANGE
    factor = np.float32(-4) * _INVERSE_SQUARED_RANGE * attraction * (_ONE - is_homolog) * overlap
    return factor, overlap * overlap * CONTACT_QUANTA + _HALF


@inline
def compute_core_factor(dx: Operand, dy: Operand, dz: Operand) -> Operand:
    """Return the force factor of the excluded volume."""
    distance = compute_norm(dx, dy, dz)
    return -excluded_volume(distance, BEAD_DIAMETER, CORE_SPRING_CONSTANT)[1] / distance


@inline
def compute_bond_factor(dx: Operand, dy: Operand, dz: Operand) -> Operand:
    """Return the force factor of a bond."""
    distance = compute_norm(dx, dy, dz)
    return -flat_bottom_bond(distance, BEAD_DIAMETER, BOND_SPRING_CONSTANT)[1] / distance


@inline
def compute_scaled_radius(x: Operand, y: Operand, z: Operand, envelope: Envelope) -> Operand:
    """Return a radius that equals ``envelope.radius`` everywhere on the envelope."""
    return compute_norm(x * envelope.scale_x, y * envelope.scale_y, z * envelope.scale_z)


@inline
def compute_external_force(
    x: Operand, y: Operand, z: Operand, field: Operand, is_tethered: Operand, envelope: Envelope
) -> tuple[Operand, Operand, Operand]:
    """Return the force of the wall, the radial field and the tether on one bead.

    The field has the energy field * rho^2 / 2, where rho is 1 on the envelope. `is_tethered` is
    0 or 1.
    """
    radius = compute_scaled_radius(x, y, z, envelope)
    wall_derivative = spherical_confinement(radius, envelope.radius, WALL_SPRING_CONSTANT)[1]
    radial = wall_derivative / radius + field / (envelope.radius * envelope.radius)
    height = z - envelope.tether_z
    length = compute_norm(x, y, height)
    tether_derivative = flat_bottom_bond(length, envelope.tether_length, TETHER_SPRING_CONSTANT)[1]
    tether = is_tethered * tether_derivative / length
    return (
        -(radial * (envelope.scale_x * envelope.scale_x) + tether) * x,
        -(radial * (envelope.scale_y * envelope.scale_y) + tether) * y,
        -(radial * (envelope.scale_z * envelope.scale_z) * z + tether * height),
    )


@inline
def advance_coordinate(
    position: Operand, velocity: Operand, force: Operand, noise: Operand, step: StepParameters
) -> tuple[Operand, Operand]:
    """Return the position and the velocity after one BAOAB step, for `noise` of variance 1."""
    kicked = velocity + step.time_step * force
    thermalized = step.damping * kicked + step.noise_sd * noise
    return position + _HALF * step.time_step * (kicked + thermalized), thermalized
