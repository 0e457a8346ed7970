"""The exact sum of a term that is 0 beyond a cutoff, in time linear in the pairs within it.

Beads are sorted into a grid of columns along x and y, and into voxels along z within each column.
The neighbors of a bead are then a few ranges of consecutive beads. The grid is rebuilt at each
evaluation, so it is never stale.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from genome3d._kernels.bead_table import AXIS_COUNT, HESSIAN_FIELD, OUTPUT_COUNT, WEIGHT_FIELD
from genome3d._kernels.formulas.interface import UNMEASURED, Term
from genome3d._kernels.integers import fetch_and_increment
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.rows.row_loop import BEAD_MODE, get_bead_fields, sum_row
from genome3d._kernels.simd import (
    LANES,
    aligned_zeros,
    fill_zeros,
    get_padded_width,
    load,
    minimum,
    round_down_to_lanes,
    store,
)
from genome3d._kernels.threads import ThreadPool, make_atomic_counter, parallel_for
from genome3d._typing import Array

_GRID_EXTENT = 6.0  # In mean absolute deviations. Beads outside join the outermost voxels.
_COLUMN_DENSITY = 0.25  # Columns along x and along y, per cube root of the bead count.
_Z_REFINEMENT = 16  # Voxels along z, per column along x.
_RADIUS_CLASS_RATIO = 1.5  # Beads whose radii differ by this factor get separate columns.
_MAX_RADIUS_CLASSES = 6
_BEADS_PER_GRID_BLOCK = 500  # The unit of work that a thread takes.
_MAX_GRID_BLOCKS = 64
_TINY_LENGTH = 1e-30  # Prevents division by zero.

# The columns of the grid's `geometry`, which has a row for each of the three axes.
_ORIGIN = 0
_VOXEL_WIDTH = 1
_INVERSE_WIDTH = 2

# Columns per axis, geometry, the largest radius of each class, and each voxel's first bead.
_Grid: TypeAlias = tuple[int, Array, Array, Array]


class NeighborGrid:
    """The sum of a term without observations, over the pairs within their cutoff.

    The cutoff and the weight of a pair are both the product of its beads' `radii` (n,).
    """

    def __init__(self, term: Term, radii: Array, thread_pool: ThreadPool, dtype: DTypeLike) -> None:
        bead_count = len(radii)
        self._thread_pool = thread_pool
        self._loop = _make_neighbor_loop(term, np.dtype(dtype).name)

        self._radii = radii.astype(np.float64)
        self._radius_classes = _classify_radii(radii)
        self._max_radii = np.zeros(self._radius_classes.max() + 1)
        np.maximum.at(self._max_radii, self._radius_classes, radii)
        self._columns_per_axis = int(_COLUMN_DENSITY * np.cbrt(bead_count)) + 1
        self._geometry = np.zeros((3, 3))
        voxel_count = self._columns_per_axis**3 * _Z_REFINEMENT * len(self._max_radii)
        self._voxel_starts = np.zeros(voxel_count + 1, np.int32)
        self._bead_voxels = np.zeros(bead_count, np.int32)
        self._order = np.zeros(bead_count, np.int32)

        width = get_padded_width(bead_count + LANES)
        self._sorted_beads = aligned_zeros((OUTPUT_COUNT, width), dtype)
        self._accumulators = aligned_zeros((0, OUTPUT_COUNT, width), dtype)
        self._padding_pattern = np.repeat([UNMEASURED, 0, UNMEASURED], LANES).astype(dtype)
        block_count = min(max(bead_count // _BEADS_PER_GRID_BLOCK, 1), _MAX_GRID_BLOCKS)
        self._block_values = np.zeros(block_count)
        self._block_bounds = np.linspace(0, bead_count, block_count + 1).astype(np.int64)
        thread_count = min(thread_pool.n_threads, block_count)
        self._thread_buffers = list(aligned_zeros((thread_count, 2, width), dtype))

    def accumulate(self, table: Array, parameters: Array, strength: float, outputs: Array) -> float:
        """Return `strength` times the sum over the beads in the first n rows of `table`.

        The beads' outputs, times `strength`, are added to `outputs` (OUTPUT_COUNT, n).
        """
        grid = self._columns_per_axis, self._geometry, self._max_radii, self._voxel_starts
        _sort_into_voxels(
            table,
            self._radii,
            self._radius_classes,
            grid,
            self._bead_voxels,
            self._order,
            self._sorted_beads,
        )
        accumulators = self._reserve_accumulators()
        self._thread_pool.run(
            self._loop,
            self._thread_buffers,
            make_atomic_counter(),
            grid,
            self._block_bounds,
            self._sorted_beads,
            self._padding_pattern,
            parameters,
            accumulators,
            self._block_values,
        )
        work = 2 * accumulators.size
        parallel_for(
            _flush_accumulators,
            len(self._order),
            work,
            accumulators,
            self._order,
            strength,
            outputs,
        )
        return strength * sum(self._block_values.tolist())

    def _reserve_accumulators(self) -> Array:
        """Return as many zeroed copies of the outputs as blocks can overlap.

        Block b writes to copy b modulo their number, so blocks that share a copy write to
        disjoint ranges of the sorted beads. A *slab* is all voxels with the same x index.
        """
        slab_count = self._columns_per_axis
        voxels_per_slab = (len(self._voxel_starts) - 1) // slab_count
        slab_starts = self._voxel_starts[::voxels_per_slab]
        max_cutoff = self._max_radii[-1] ** 2
        slabs_per_cutoff = int(min(slab_count, max_cutoff / self._geometry[0, _VOXEL_WIDTH])) + 1
        last_beads = self._block_bounds[1:] - 1
        end_slabs = np.searchsorted(slab_starts, last_beads, "right") + slabs_per_cutoff
        write_ends = slab_starts[end_slabs.clip(max=slab_count)] + 2 * LANES
        first_disjoint_blocks = np.searchsorted(self._block_bounds[:-1], write_ends)
        copy_count = (first_disjoint_blocks - np.arange(len(write_ends))).max()
        if copy_count > len(self._accumulators):
            shape = (copy_count, *self._accumulators.shape[1:])
            self._accumulators = aligned_zeros(shape, self._accumulators.dtype)
        return self._accumulators[:copy_count]


def _classify_radii(radii: Array) -> Array:
    """Label each bead by how far its radius exceeds the median, with consecutive integers."""
    relative_radii = np.maximum(radii / (np.median(radii) + _TINY_LENGTH), 1)
    exponents = np.log(relative_radii) // np.log(_RADIUS_CLASS_RATIO)
    return np.unique(exponents.clip(max=_MAX_RADIUS_CLASSES - 1), return_inverse=True)[1]


@inline
def _get_voxel_index(coordinate: float, geometry: Array, axis: int, voxel_count: int) -> int:
    """Return the index along `axis` of the voxel that contains `coordinate`, clipped."""
    position = (coordinate - geometry[axis, _ORIGIN]) * geometry[axis, _INVERSE_WIDTH]
    return int(min(position if position > 0 else 0.0, voxel_count - 1))


@inline
def _get_voxel_offset(
    coordinate: float, geometry: Array, axis: int, index: int, other_index: int
) -> float:
    """Return the offset along `axis` from `coordinate`, in voxel `index`, to another voxel."""
    face_index = other_index + (other_index < index)
    face = geometry[axis, _ORIGIN] + geometry[axis, _VOXEL_WIDTH] * face_index
    return face - coordinate if other_index != index else 0.0


@inline
def _pad_range(
    observations: Array, padding_pattern: Array, start: int, end: int
) -> tuple[int, int]:
    """Align ``start:end`` to whole vectors, and mark the padding in the zeroed `observations`.

    Returns the aligned start, and the offset of the last vector in `observations`.
    """
    aligned_start = round_down_to_lanes(start)
    last_offset = round_down_to_lanes(end - 1) - aligned_start
    tail = load(padding_pattern, 2 * LANES - (end - aligned_start - last_offset))
    store(observations, last_offset, tail)
    head = load(padding_pattern, LANES - (start - aligned_start))
    store(observations, 0, minimum(load(observations, 0), head))
    return aligned_start, last_offset


@kernel
def _sort_into_voxels(
    table: Array,
    radii: Array,
    radius_classes: Array,
    grid: _Grid,
    bead_voxels: Array,
    order: Array,
    sorted_beads: Array,
) -> None:
    """Fit the grid to the beads, and counting-sort them into the axis-major `sorted_beads`."""
    columns_per_axis, geometry, max_radii, voxel_starts = grid
    bead_count = len(order)
    voxels_per_column = columns_per_axis * _Z_REFINEMENT
    for axis in range(3):
        mean = 0.0
        for i in range(bead_count):
            mean += table[i, axis] / bead_count
        deviation = 0.0
        for i in range(bead_count):
            deviation += abs(table[i, axis] - mean) / bead_count
        extent = _GRID_EXTENT * deviation + _TINY_LENGTH
        voxel_width = extent / (voxels_per_column if axis == 2 else columns_per_axis)
        geometry[axis, _ORIGIN] = mean - extent / 2
        geometry[axis, _VOXEL_WIDTH] = voxel_width
        geometry[axis, _INVERSE_WIDTH] = 1 / voxel_width

    for voxel in range(len(voxel_starts)):
        voxel_starts[voxel] = 0
    for i in range(bead_count):
        x_index = _get_voxel_index(table[i, 0], geometry, 0, columns_per_axis)
        y_index = _get_voxel_index(table[i, 1], geometry, 1, columns_per_axis)
        z_index = _get_voxel_index(table[i, 2], geometry, 2, voxels_per_column)
        column = (x_index * columns_per_axis + y_index) * len(max_radii) + radius_classes[i]
        bead_voxels[i] = column * voxels_per_column + z_index
        voxel_starts[bead_voxels[i]] += 1
    for voxel in range(1, len(voxel_starts)):
        voxel_starts[voxel] += voxel_starts[voxel - 1]
    for i in range(bead_count - 1, -1, -1):
        voxel_starts[bead_voxels[i]] -= 1
        rank = voxel_starts[bead_voxels[i]]
        order[rank] = i
        sorted_beads[WEIGHT_FIELD, rank] = radii[i]
        for axis in range(AXIS_COUNT):
            sorted_beads[axis, rank] = table[i, axis]


@cache
def _make_neighbor_loop(term: Term, precision: str) -> Callable[..., None]:
    """Return the kernel that pairs each bead with its neighbors later in the sorted order."""

    def neighbor_loop(
        row_curvature: Array,
        observations: Array,
        block_counter: Array,
        grid: _Grid,
        block_bounds: Array,
        sorted_beads: Array,
        padding_pattern: Array,
        parameters: Array,
        accumulators: Array,
        block_values: Array,
    ) -> None:
        columns_per_axis, geometry, max_radii, voxel_starts = grid
        voxels_per_column = columns_per_axis * _Z_REFINEMENT
        class_count = len(max_radii)
        block_count = len(block_values)
        for _ in range(block_count):
            block = fetch_and_increment(block_counter)
            if block >= block_count:
                break
            outputs = accumulators[block % len(accumulators)]
            value = 0.0
            for i in range(block_bounds[block], block_bounds[block + 1]):
                bead = get_bead_fields(sorted_beads.T, i)
                x, y, z, _u, radius, _chain = bead
                bead_x = _get_voxel_index(x, geometry, 0, columns_per_axis)
                bead_y = _get_voxel_index(y, geometry, 1, columns_per_axis)
                for radius_class in range(class_count):
                    cutoff = radius * max_radii[radius_class]
                    last_x = _get_voxel_index(x + cutoff, geometry, 0, columns_per_axis)
                    first_y = _get_voxel_index(y - cutoff, geometry, 1, columns_per_axis)
                    last_y = _get_voxel_index(y + cutoff, geometry, 1, columns_per_axis)
                    for x_index in range(bead_x, last_x + 1):
                        dx = _get_voxel_offset(x, geometry, 0, bead_x, x_index)
                        squared_yz_cutoff = cutoff**2 - dx**2
                        for y_index in range(bead_y if x_index == bead_x else first_y, last_y + 1):
                            dy = _get_voxel_offset(y, geometry, 1, bead_y, y_index)
                            squared_z_cutoff = squared_yz_cutoff - dy**2
                            if not squared_z_cutoff > 0:
                                continue
                            z_cutoff = np.sqrt(squared_z_cutoff)
                            first_z = _get_voxel_index(z - z_cutoff, geometry, 2, voxels_per_column)
                            last_z = _get_voxel_index(z + z_cutoff, geometry, 2, voxels_per_column)
                            xy_index = x_index * columns_per_axis + y_index
                            column = xy_index * class_count + radius_class
                            column_starts = voxel_starts[column * voxels_per_column :]
                            start = max(column_starts[first_z], i + 1)
                            end = column_starts[last_z + 1]
                            if start >= end:
                                continue
                            aligned_start, last_offset = _pad_range(
                                observations, padding_pattern, start, end
                            )
                            bead_outputs, totals = sum_row(
                                term,
                                BEAD_MODE,
                                extended=False,
                                bead=bead,
                                sources=sorted_beads,
                                start=aligned_start,
                                end=end,
                                observations=observations,
                                parameters=parameters,
                                source_outputs=outputs,
                                pair_curvature=row_curvature,
                            )
                            fill_zeros(observations, 0, LANES)
                            fill_zeros(observations, last_offset, last_offset + LANES)
                            value += totals[0]
                            for field in range(HESSIAN_FIELD + 1):
                                outputs[field, i] += bead_outputs[field]
            block_values[block] = value

    return kernel(neighbor_loop, f"{term.__name__}_{precision}")


@kernel
def _flush_accumulators(
    start: int, end: int, accumulators: Array, order: Array, strength: float, out: Array
) -> None:
    """Add the sorted beads ``start:end`` of all copies to `out`, unsorted, and zero the copies."""
    for field in range(HESSIAN_FIELD + 1):
        result = accumulators[0, field][start:end]
        for copy in range(1, len(accumulators)):
            summand = accumulators[copy, field][start:end]
            for i in range(len(summand)):
                result[i] += summand[i]
                summand[i] = 0
        for i in range(len(result)):
            out[field, order[start + i]] += strength * result[i]
            result[i] = 0
