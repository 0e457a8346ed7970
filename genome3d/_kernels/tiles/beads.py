"""Beads in the memory layout of the tile loops, and the mean squared distance between them."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from genome3d._kernels.formulas.interface import SOFTENING
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.simd import (
    LANES,
    SimdVector,
    aligned_zeros,
    load,
    maximum,
    round_up_to_lanes,
)
from genome3d._kernels.threads import parallel_for
from genome3d._typing import Array

# Columns of `BeadArrays.fields`: the variables. A cluster has the weighted mean of its beads.
LOCAL_AMPLITUDE = 0
CONTOUR_POSITION = 1
LOG_WEIGHT = 2
INVERSE_RING_LENGTH = 3
CONTOUR_REMAINDER = 4  # The float32 rounding error of CONTOUR_POSITION.
BEAD_FIELD_COUNT = 5

# Columns of `BeadArrays.metadata`, which is constant during a minimization.
CHAIN_ID = 0
MEMBER_COUNT = 1  # The number of beads in the source.
LOG_WEIGHT_OFFSET = 2  # The log of the mean weight, minus the mean of the log weights.
CLUSTER_VARIANCE = 3  # Of the modes and the local amplitude.
CONTOUR_EXTENT = 4  # The length of the cluster along its chain.

LEAF_FIELD_COUNT = BEAD_FIELD_COUNT + 1  # A leaf buffer has the modes, the fields and CHAIN_ID.
UNROLL_FACTOR = 4  # Independent accumulators in a loop. More would spill the registers of AVX2.
_PADDED_COLUMN_COUNT = 8  # The row width of `fields` and `metadata`.

# `BeadArrays` as a plain tuple, on which Numba dispatches faster.
BeadTuple: TypeAlias = tuple[Array, ...]


class BeadParameters(NamedTuple):
    """Per-bead parameters, or derivatives with respect to them.

    `modes` has shape (n_beads, n_modes). The others have shape (n_beads,), or broadcast to it.
    """

    modes: Array
    local_amplitude: Array = np.zeros(1)
    contour_position: Array = np.zeros(1)
    log_weight: Array = np.zeros(1)
    inverse_ring_length: Array = np.zeros(1)


class BeadArrays(NamedTuple):
    """Arrays with a row for each bead, followed by the cluster rows of `_kernels.rows.tree`."""

    modes: Array
    fields: Array
    metadata: Array


class Leaf(NamedTuple):
    """The fields and the chains of a leaf's beads, one bead in each lane."""

    local_amplitude: SimdVector
    contour_position: SimdVector
    log_weight: SimdVector
    inverse_ring_length: SimdVector
    contour_remainder: SimdVector
    chain_id: SimdVector


class BeadTable:
    """The `BeadArrays` of a set of beads, with rows reserved for their clusters."""

    def __init__(
        self, chains: Array, parameters: BeadParameters, dtype: DTypeLike = np.float32
    ) -> None:
        self.dtype = np.dtype(dtype)
        self.bead_count, self.mode_count = parameters.modes.shape
        self.padded_mode_count = -(-self.mode_count // UNROLL_FACTOR) * UNROLL_FACTOR
        row_count = 2 * self.bead_count
        self.arrays = BeadArrays(
            # The loops load whole leaves, so `modes` is padded with LANES rows.
            modes=aligned_zeros((row_count + LANES, round_up_to_lanes(self.mode_count)), dtype),
            fields=np.zeros((row_count, _PADDED_COLUMN_COUNT), dtype),
            metadata=np.zeros((row_count, _PADDED_COLUMN_COUNT), dtype),
        )
        self.arrays.metadata[: self.bead_count, CHAIN_ID] = chains
        self.arrays.metadata[: self.bead_count, MEMBER_COUNT] = 1
        self._field_buffer = np.empty((len(parameters) - 1, self.bead_count))
        self.set_parameters(parameters)

    def set_parameters(self, parameters: BeadParameters) -> None:
        """Overwrite the rows of the beads. The rows of the clusters are not updated."""
        for field_row, values in zip(self._field_buffer, parameters[1:], strict=True):
            field_row[:] = values
        parallel_for(
            _copy_beads,
            self.bead_count,
            2 * parameters.modes.size,
            np.ascontiguousarray(parameters.modes),
            self._field_buffer,
            self.arrays.modes,
            self.arrays.fields,
        )

    def copy_with_parameters(self, parameters: BeadParameters) -> Self:
        """Return a table with the same chains and cluster memberships, and other parameters."""
        metadata = self.arrays.metadata
        table = type(self)(metadata[: self.bead_count, CHAIN_ID], parameters, self.dtype)
        table.arrays.metadata[:, [CHAIN_ID, MEMBER_COUNT]] = metadata[:, [CHAIN_ID, MEMBER_COUNT]]
        return table


@kernel
def _copy_beads(
    start: int, stop: int, input_modes: Array, input_fields: Array, modes: Array, fields: Array
) -> None:
    """Copy beads `start` to `stop`. `input_fields` is float64, of shape (4, n_beads)."""
    for i in range(start, stop):
        for k in range(input_modes.shape[1]):
            modes[i, k] = input_modes[i, k]
        for k in range(len(input_fields)):
            fields[i, k] = input_fields[k, i]
        remainder = input_fields[CONTOUR_POSITION, i] - fields[i, CONTOUR_POSITION]
        fields[i, CONTOUR_REMAINDER] = remainder


@inline
def load_leaf(
    beads: BeadArrays, first_row: int, row_count: int, mode_count: int, leaf_buffer: Array
) -> Leaf:
    """Transpose a leaf into `leaf_buffer`, of shape (mode_count + LEAF_FIELD_COUNT, LANES).

    Lanes beyond `row_count` repeat the last row.
    """
    for lane in range(LANES):
        i = min(first_row + lane, row_count - 1)
        for k in range(mode_count):
            leaf_buffer[k, lane] = beads.modes[i, k]
        for k in range(BEAD_FIELD_COUNT):
            leaf_buffer[mode_count + k, lane] = beads.fields[i, k]
        leaf_buffer[mode_count + BEAD_FIELD_COUNT, lane] = beads.metadata[i, CHAIN_ID]
    offset = mode_count * LANES
    return Leaf(
        load(leaf_buffer, offset + LOCAL_AMPLITUDE * LANES),
        load(leaf_buffer, offset + CONTOUR_POSITION * LANES),
        load(leaf_buffer, offset + LOG_WEIGHT * LANES),
        load(leaf_buffer, offset + INVERSE_RING_LENGTH * LANES),
        load(leaf_buffer, offset + CONTOUR_REMAINDER * LANES),
        load(leaf_buffer, offset + BEAD_FIELD_COUNT * LANES),
    )


@inline
def compute_separation(
    leaf: Leaf, sources: BeadArrays, source: int
) -> tuple[SimdVector, SimdVector, SimdVector]:
    """Return the signed and the absolute contour separation of a leaf and a source, and `base`.

    Within a chain, the correlation rho is ``base**-correlation_exponent``.
    """
    signed_separation = (leaf.contour_position - sources.fields[source, CONTOUR_POSITION]) + (
        leaf.contour_remainder - sources.fields[source, CONTOUR_REMAINDER]
    )
    separation = maximum(signed_separation, 0 - signed_separation)
    base = maximum(1 + separation * (1 - separation * leaf.inverse_ring_length), 1)
    return signed_separation, separation, base


@inline
def add_local_variance(
    squared_mode_distance: SimdVector,
    row_amplitude: SimdVector,
    source_amplitude: float,
    rho: SimdVector,
) -> SimdVector:
    """Return the mean squared distance D of `CountModel`, plus SOFTENING."""
    difference = row_amplitude - source_amplitude
    return (
        SOFTENING
        + squared_mode_distance
        + difference * difference
        + 2 * row_amplitude * source_amplitude * (1 - rho)
    )
