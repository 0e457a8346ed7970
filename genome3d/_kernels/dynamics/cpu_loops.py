"""The CPU's loops. A thread advances one conformation at a time, in its own `Workspace`."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from genome3d._kernels.dynamics.elements import find_entry, find_grid_cell
from genome3d._kernels.dynamics.forces import (
    advance_coordinate,
    compute_attraction,
    compute_bond_factor,
    compute_core_factor,
    compute_external_force,
)
from genome3d._kernels.dynamics.intrinsics import (
    append_indices,
    gather_batch,
    scatter_batch,
    transfer_batch,
    transpose_batch,
)
from genome3d._kernels.dynamics.noise import draw_noise, make_noise_key
from genome3d._kernels.dynamics.system import (
    CELLS_PER_RANGE,
    SQUARED_CONTACT_RANGE,
    SQUARED_CORE_LIST_RANGE,
    VELOCITY,
    Envelope,
    Grid,
    StepParameters,
)
from genome3d._kernels.integers import fetch_and_increment
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.simd import LANES, SimdVector, fill_zeros, load, splat, store
from genome3d._typing import Array

PAIR_CHUNK_SIZE = 512  # The near pairs that are processed at once.


class Beads(NamedTuple):
    """What all conformations share. The float32 arrays have shape (width,)."""

    bins: Array
    labels: Array
    is_bonded_to_next: Array
    ring_bonds: Array  # The other bonds, of shape (n_rings, 2).
    is_tethered: Array
    entry_index: Array


class Workspace(NamedTuple):
    """One thread's buffers. A bead's *rank* is its index in the order of the grid cells.

    The padding beads have the ranks from n_beads on, and a list of pairs is padded with them.
    """

    cells: Array  # uint32 (n_beads,)
    cell_offsets: Array  # uint32 (n_cells + 2,)
    ranks: Array  # uint32 (width,), by bead
    sorted_cells: Array  # uint32 (n_beads,), by rank
    sorted_bins: Array  # int32 (width,), by rank
    sorted_coords: Array  # float32 (3, width), by rank
    positions: Array  # float32 records (width, 4), by rank: x, y, z and the label
    pair_forces: Array  # float32 records (width, 4), by rank; zero between steps
    near_pairs: Array  # uint32 (2, PAIR_CHUNK_SIZE + width): ranks within the contact range
    entries: Array  # uint32, for each near pair
    pair_values: Array  # float32, for each near pair: its attraction, and then its contact
    selection: Array  # uint32: the near pairs that are core pairs
    core_pairs: Array  # uint32 (2, capacity): ranks
    bond_forces: Array  # float32 (3, width); column i + 1 is the force of bead i + 1 on bead i
    noise: Array  # float32 (3, width)
    contacts: Array  # int64 (n_entries,)


@inline
def _sort_into_cells(state: Array, bins: Array, grid: Grid, work: Workspace) -> None:
    """Counting sort. Afterwards cell c holds the ranks from ``cell_offsets[c]`` on."""
    offsets = work.cell_offsets
    for cell in range(len(offsets)):
        offsets[cell] = 0
    for bead in range(len(bins)):
        row, column = find_grid_cell(state[0, bead], state[1, bead], state[2, bead], grid)
        work.cells[bead] = row * grid.size_x + column
    for bead in range(len(bins)):
        offsets[np.uint32(work.cells[bead] + 2)] += 1
    total = 0
    for cell in range(len(offsets)):
        total += offsets[cell]
        offsets[cell] = total
    for bead in range(len(bins)):
        cell = work.cells[bead]
        rank = offsets[np.uint32(cell + 1)]
        offsets[np.uint32(cell + 1)] = rank + 1
        work.ranks[bead] = rank
        work.sorted_cells[rank] = cell
        work.sorted_bins[rank] = bins[bead]
        for axis in range(3):
            work.sorted_coords[axis, rank] = state[axis, bead]


@inline
def _store_positions(state: Array, labels: Array, work: Workspace) -> None:
    width = state.shape[1]
    for bead in range(0, width - LANES, LANES):
        x, y, z = load(state, bead), load(state, width + bead), load(state, 2 * width + bead)
        batch = transpose_batch((x, y, z, load(labels, bead)))
        scatter_batch(work.positions, work.ranks, bead, batch)


@inline
def _append_row(
    point: tuple[float, float, float], start: int, end: int, count: int, work: Workspace
) -> int:
    """Append the ranks from `start` to `end` that are within the contact range of `point`."""
    coords = work.sorted_coords
    width = coords.shape[1]
    while True:
        dx = load(coords, start) - point[0]
        dy = load(coords, width + start) - point[1]
        dz = load(coords, 2 * width + start) - point[2]
        is_near = dx * dx + dy * dy + dz * dz < SQUARED_CONTACT_RANGE
        count = append_indices(work.near_pairs, count, is_near, start, end)
        start += LANES
        if start >= end:
            return count


@inline
def _append_near_pairs(rank: int, count: int, grid: Grid, work: Workspace) -> int:
    """Append the pairs of `rank` with higher ranks, and return the new count."""
    offsets = work.cell_offsets
    coords = work.sorted_coords
    index = np.uint64(rank)
    point = (coords[0, index], coords[1, index], coords[2, index])
    cell = np.int64(work.sorted_cells[index])
    first_pair = count
    end = np.int64(offsets[np.uint64(cell + CELLS_PER_RANGE + 1)])
    count = _append_row(point, rank + 1, end, count, work)
    plane = grid.size_x * grid.size_y
    for shift in (grid.size_x, plane - grid.size_x, plane, plane + grid.size_x):
        start = np.int64(offsets[np.uint64(cell + shift - CELLS_PER_RANGE)])
        end = np.int64(offsets[np.uint64(cell + shift + CELLS_PER_RANGE + 1)])
        count = _append_row(point, start, end, count, work)
    _fill_indices(work.near_pairs[1], first_pair, count, rank)
    return count


@inline
def _fill_indices(indices: Array, start: int, end: int, value: int) -> None:
    """Fill a range with at least one whole vector, which may extend beyond `end`."""
    while True:
        store(indices, start, splat(np.uint32(value)))
        start += LANES
        if start >= end:
            return


@inline
def _gather_displacements(pairs: Array, start: int, positions: Array) -> tuple[SimdVector, ...]:
    first = gather_batch(positions, pairs[0], start)
    second = gather_batch(positions, pairs[1], start)
    return transpose_batch(
        (first[0] - second[0], first[1] - second[1], first[2] - second[2], first[3] - second[3])
    )


@inline
def _scatter_forces(
    pairs: Array, start: int, factor: SimdVector, offsets: tuple[SimdVector, ...], forces: Array
) -> None:
    force_z = factor * offsets[2]
    batch = transpose_batch((factor * offsets[0], factor * offsets[1], force_z, force_z))
    transfer_batch(forces, pairs[0], pairs[1], start, batch)


@inline
def _process_near_pairs(
    count: int, core_count: int, beads: Beads, attractions: Array, impulse: float, work: Workspace
) -> int:
    """Apply `impulse` times the attractions, count the contacts, and append the core pairs.

    Return the new `core_count`. Core pairs beyond the capacity of their list are dropped.
    """
    pairs = work.near_pairs
    for side in range(2):
        _fill_indices(pairs[side], count, count, len(beads.bins))
    for pair in range(count):
        first_bin = work.sorted_bins[pairs[0, pair]]
        second_bin = work.sorted_bins[pairs[1, pair]]
        work.entries[pair] = find_entry(beads.entry_index, first_bin, second_bin)
    for pair in range(count):
        work.pair_values[pair] = attractions[work.entries[pair]]
    selected_count = 0
    for start in range(0, count, LANES):
        dx, dy, dz, label_difference = _gather_displacements(pairs, start, work.positions)
        squared_distance = dx * dx + dy * dy + dz * dz
        attraction = impulse * load(work.pair_values, start)
        factor, contact = compute_attraction(squared_distance, attraction, label_difference)
        _scatter_forces(pairs, start, factor, (dx, dy, dz), work.pair_forces)
        store(work.pair_values, start, contact)
        is_core = squared_distance < SQUARED_CORE_LIST_RANGE
        selected_count = append_indices(work.selection, selected_count, is_core, start, count)
    for pair in range(count):
        work.contacts[work.entries[pair]] += np.int64(work.pair_values[pair])
    selected_count = min(selected_count, work.core_pairs.shape[1] - LANES - core_count)
    for index in range(selected_count):
        for side in range(2):
            work.core_pairs[side, np.uint64(core_count + index)] = pairs[
                side, work.selection[index]
            ]
    return core_count + selected_count


@inline
def _apply_attractions(
    beads: Beads, attractions: Array, impulse: float, grid: Grid, work: Workspace
) -> int:
    """Process all near pairs, in chunks that fit the L1 cache. Return the number of core pairs."""
    bead_count = len(beads.bins)
    count = core_count = 0
    for rank in range(bead_count):
        count = _append_near_pairs(rank, count, grid, work)
        if count >= PAIR_CHUNK_SIZE or rank == bead_count - 1:
            core_count = _process_near_pairs(count, core_count, beads, attractions, impulse, work)
            count = 0
    for side in range(2):
        _fill_indices(work.core_pairs[side], core_count, core_count, bead_count)
    return core_count


@inline
def _apply_excluded_volume(core_count: int, work: Workspace) -> None:
    for start in range(0, core_count, LANES):
        dx, dy, dz, _ = _gather_displacements(work.core_pairs, start, work.positions)
        factor = compute_core_factor(dx, dy, dz)
        _scatter_forces(work.core_pairs, start, factor, (dx, dy, dz), work.pair_forces)


@inline
def _apply_ring_bonds(state: Array, ring_bonds: Array, work: Workspace) -> None:
    for first, second in ring_bonds:
        dx = state[0, first] - state[0, second]
        dy = state[1, first] - state[1, second]
        dz = state[2, first] - state[2, second]
        factor = compute_bond_factor(dx, dy, dz)
        for axis, offset in enumerate((dx, dy, dz)):
            work.pair_forces[work.ranks[first], axis] += factor * offset
            work.pair_forces[work.ranks[second], axis] -= factor * offset


@inline
def _compute_chain_bonds(state: Array, is_bonded_to_next: Array, bond_forces: Array) -> None:
    width = state.shape[1]
    for bead in range(0, width - LANES, LANES):
        dx = load(state, bead) - load(state, bead + 1)
        dy = load(state, width + bead) - load(state, width + bead + 1)
        dz = load(state, 2 * width + bead) - load(state, 2 * width + bead + 1)
        factor = load(is_bonded_to_next, bead) * compute_bond_factor(dx, dy, dz)
        store(bond_forces, bead + 1, factor * dx)
        store(bond_forces, width + bead + 1, factor * dy)
        store(bond_forces, 2 * width + bead + 1, factor * dz)


@inline
def _fill_noise(key: int, noise: Array) -> None:
    for bead in range(noise.shape[1]):
        noise[0, bead], noise[1, bead], noise[2, bead] = draw_noise(key, bead)


@inline
def _move_beads(
    state: Array,
    beads: Beads,
    radial_field: Array,
    envelope: Envelope,
    parameters: StepParameters,
    work: Workspace,
) -> None:
    """Add the external and bond forces to the pair forces, make one step, and clear the forces."""
    width = state.shape[1]
    for bead in range(0, width - LANES, LANES):
        external_force = compute_external_force(
            load(state, bead),
            load(state, width + bead),
            load(state, 2 * width + bead),
            load(radial_field, bead),
            load(beads.is_tethered, bead),
            envelope,
        )
        pair_force = transpose_batch(gather_batch(work.pair_forces, work.ranks, bead))
        for axis in range(3):
            index = axis * width + bead
            bond_force = load(work.bond_forces, index + 1) - load(work.bond_forces, index)
            position, velocity = advance_coordinate(
                load(state, index),
                load(state, VELOCITY * width + index),
                external_force[axis] + bond_force + pair_force[axis],
                load(work.noise, index),
                parameters,
            )
            store(state, index, position)
            store(state, VELOCITY * width + index, velocity)
    fill_zeros(work.pair_forces, 0, work.pair_forces.size)


@kernel
def advance_conformations(
    work: Workspace,
    atomic_counter: Array,
    states: Array,
    first_conformation: int,
    beads: Beads,
    attractions: Array,
    radial_field: Array,
    envelope: Envelope,
    grid: Grid,
    parameters: StepParameters,
) -> None:
    """Advance the conformations that this thread takes from `atomic_counter`."""
    impulse = np.float32(parameters.steps_per_search)
    while True:
        conformation = fetch_and_increment(atomic_counter)
        if conformation >= len(states):
            return
        state = states[conformation]
        core_count = 0
        for step in range(parameters.search_count * parameters.steps_per_search):
            is_search_step = step % parameters.steps_per_search == 0
            if is_search_step:
                _sort_into_cells(state, beads.bins, grid, work)
            _store_positions(state, beads.labels, work)
            if is_search_step:
                core_count = _apply_attractions(beads, attractions, impulse, grid, work)
            _apply_excluded_volume(core_count, work)
            _apply_ring_bonds(state, beads.ring_bonds, work)
            _compute_chain_bonds(state, beads.is_bonded_to_next, work.bond_forces)
            key = make_noise_key(parameters.seed, first_conformation + conformation, step)
            _fill_noise(key, work.noise)
            _move_beads(state, beads, radial_field, envelope, parameters, work)


@kernel
def move_contacts(start: int, end: int, source: Array, destination: Array) -> None:
    """Add a range of `source` to `destination`, and clear it."""
    for entry in range(np.uint64(start), np.uint64(end)):
        destination[entry] += source[entry]
        source[entry] = 0


@kernel
def add_to_groups(values: Array, weights: Array, groups: Array, sums: Array) -> None:
    """Add each value whose weight is positive to the sum of its group."""
    for index in range(len(values)):
        sums[groups[index]] += values[index] * (weights[index] > 0)


@cache
def make_map_loop(function: Callable[..., None]) -> Callable[..., None]:
    """Compile the loop that calls `function` on a range of indices."""

    def map_range(start: int, end: int, arguments: tuple[object, ...]) -> None:
        for index in range(max(start, 0), end):  # A non-negative index needs no wraparound.
            function(index, *arguments)

    return kernel(map_range, variant=function.__name__)
