"""Formulas of one bead or of one entry of a pair table. `Device.map` runs those that return None.

A pair table has an entry for each pair of bins in a band along the diagonal, and beyond the band
one for each pair of blocks of bins.
"""

import numpy as np

from genome3d._kernels.dynamics.forces import CONTACT_QUANTA, compute_scaled_radius
from genome3d._kernels.dynamics.noise import draw_noise, make_noise_key
from genome3d._kernels.dynamics.system import (
    CELLS_PER_RANGE,
    CONTACT_RANGE,
    VELOCITY,
    DeviceArray,
    Envelope,
    Grid,
)
from genome3d._kernels.jit import inline

# The columns of an entry index, which has a row for each bin.
BAND_END = 0  # The first bin beyond the band of this bin.
BAND_OFFSET = 1  # Plus a bin in the band, the entry of that pair.
BLOCK_OFFSET = 2  # Plus a later block, the entry of that pair of blocks.
BLOCK = 3

RADIUS_QUANTA = 1 << 16  # The integer that stands for the radius of the envelope.

_MAX_ATTRACTION = np.float32(6)  # In kT, of either sign.
_MIN_RELATIVE_RESIDUAL = np.float32(-3)  # The lower bound on the step of an attraction.
_INVERSE_RANGE = np.float32(1 / CONTACT_RANGE)


@inline
def find_entry(entry_index: DeviceArray, first_bin: int, second_bin: int) -> int:
    """Return the entry of a pair of bins, in either order."""
    row = np.uint32(min(first_bin, second_bin))
    column = np.uint32(max(first_bin, second_bin))
    band_entry = entry_index[row, BAND_OFFSET] + np.int32(column)
    block_entry = entry_index[row, BLOCK_OFFSET] + entry_index[column, BLOCK]
    is_in_band = np.int32(column) < entry_index[row, BAND_END]
    # An arithmetic selection, because a branch on `is_in_band` cannot be predicted.
    return np.uint32(block_entry + is_in_band * (band_entry - block_entry))  # type: ignore[return-value]


@inline
def _find_axis_cell(coordinate: float, size: int, subdivision: int) -> int:
    cell = coordinate * (_INVERSE_RANGE * np.float32(subdivision)) + np.float32(size) / np.float32(
        2
    )
    return min(max(np.int32(cell), subdivision), size - subdivision - 1)  # type: ignore[return-value]


@inline
def find_grid_cell(x: float, y: float, z: float, grid: Grid) -> tuple[int, int]:
    """Return the row of grid cells that holds a point, and the cell within that row."""
    row = _find_axis_cell(z, grid.size_z, 1) * grid.size_y + _find_axis_cell(y, grid.size_y, 1)
    return row, _find_axis_cell(x, grid.size_x, CELLS_PER_RANGE)


@inline
def look_up_entry(
    pair: int, entry_index: DeviceArray, rows: DeviceArray, columns: DeviceArray, out: DeviceArray
) -> None:
    """Store the entry of the bins ``rows[pair]`` and ``columns[pair]``."""
    out[pair] = find_entry(entry_index, rows[pair], columns[pair])


@inline
def interpolate_bead(
    index: int,
    source: DeviceArray,
    source_beads: DeviceArray,
    weights: DeviceArray,
    jitter: float,
    seed: int,
    first_conformation: int,
    state: DeviceArray,
) -> None:
    """Set a bead to a weighted sum of two beads of the state `source`, plus noise of SD `jitter`.

    `source_beads` and `weights` have shape (n_beads, 2).
    """
    conformation = index // len(weights)
    bead = index - conformation * len(weights)
    noise = draw_noise(make_noise_key(seed, first_conformation + conformation, 0), bead)
    for axis in range(3):
        first = weights[bead, 0] * source[conformation, axis, source_beads[bead, 0]]
        second = weights[bead, 1] * source[conformation, axis, source_beads[bead, 1]]
        state[conformation, axis, bead] = first + second + jitter * noise[axis]


@inline
def export_bead(index: int, state: DeviceArray, scale: float, coords: DeviceArray) -> None:
    """Copy a scaled position to `coords`, of shape (n_conformations, n_beads, 3)."""
    conformation = index // coords.shape[1]
    bead = index - conformation * coords.shape[1]
    for axis in range(3):
        coords[conformation, bead, axis] = scale * state[conformation, axis, bead]


@inline
def compact_chain(
    index: int, chain_starts: DeviceArray, impulses: DeviceArray, state: DeviceArray
) -> None:
    """Accelerate the beads of one chain of one conformation toward their center of mass.

    `impulses` has each chain's spring constant times the time until the next call.
    """
    conformation = index // len(impulses)
    chain = index - conformation * len(impulses)
    start, end = chain_starts[chain], chain_starts[chain + 1]
    for axis in range(3):
        center = np.float32(0)
        for bead in range(start, end):
            center += state[conformation, axis, bead]
        center /= np.float32(end - start)
        for bead in range(start, end):
            offset = state[conformation, axis, bead] - center
            state[conformation, VELOCITY + axis, bead] -= impulses[chain] * offset


@inline
def sum_radii(bead: int, state: DeviceArray, envelope: Envelope, sums: DeviceArray) -> None:
    """Sum a bead's relative radius over the conformations, in `RADIUS_QUANTA`."""
    scale = np.float32(RADIUS_QUANTA) / envelope.radius
    total = np.int64(0)
    for conformation in range(len(state)):
        x = state[conformation, 0, bead]
        y = state[conformation, 1, bead]
        z = state[conformation, 2, bead]
        total += np.int64(scale * compute_scaled_radius(x, y, z, envelope))
    sums[bead] = total


@inline
def shrink_residual(
    entry: int,
    targets: DeviceArray,
    contacts: DeviceArray,
    total_contacts: DeviceArray,
    pseudocount: float,
    parents: DeviceArray,
    parent_residuals: DeviceArray,
    residuals: DeviceArray,
) -> None:
    """Store (target - contacts) / target, shrunk toward that of the entry's parent.

    `targets` sum to 1. An entry whose target is 0 was not measured, and takes its parent's value.
    """
    residual = parent_residuals[parents[entry]]
    if targets[entry] > 0:
        target = targets[entry] * np.float32(total_contacts[0])
        excess = target - np.float32(contacts[entry]) - residual * target
        residual += excess / (target + pseudocount * CONTACT_QUANTA)
    residuals[entry] = residual


@inline
def update_attraction(
    entry: int,
    residuals: DeviceArray,
    decay: float,
    learning_rate: float,
    restraint_gain: float,
    learned: DeviceArray,
    attractions: DeviceArray,
) -> None:
    """Decay a `learned` attraction, move it along its relative residual, and add a restraint."""
    residual = max(residuals[entry], _MIN_RELATIVE_RESIDUAL)
    value = decay * learned[entry] + learning_rate * residual
    value = min(max(value, -_MAX_ATTRACTION), _MAX_ATTRACTION)
    learned[entry] = value
    attractions[entry] = value + restraint_gain * residual
