"""The CPU as a `Device`."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from genome3d._kernels.dynamics import cpu_loops
from genome3d._kernels.dynamics.intrinsics import RECORD_SIZE
from genome3d._kernels.dynamics.system import StepParameters, System
from genome3d._kernels.simd import aligned_zeros
from genome3d._kernels.threads import ThreadPool, make_atomic_counter
from genome3d._typing import Array

_CORE_PAIRS_PER_BEAD = 24  # The capacity of the list. A bead has about 4 pairs.
_MIN_PARALLEL_COUNT = 512  # A shorter loop runs on the calling thread.


class CpuDevice:
    """Runs the loops on a thread pool. No result depends on the number of threads."""

    def __init__(self, thread_pool: ThreadPool) -> None:
        self.thread_pool = thread_pool

    def upload(self, values: Array) -> Array:
        return np.require(values, requirements=["C", "W"])

    def download(self, values: Array) -> Array:
        return values

    def make_zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        return aligned_zeros(shape, dtype)

    def map(self, function: Callable[..., None], count: int, *arguments: object) -> None:
        self.run_ranges(cpu_loops.make_map_loop(function), count, arguments)

    def sum_groups(self, values: Array, weights: Array, groups: Array, group_count: int) -> Array:
        sums = np.zeros(group_count, np.int64)
        cpu_loops.add_to_groups(values, weights, groups, sums)
        return sums

    def make_integrator(self, system: System, conformation_count: int) -> "CpuIntegrator":
        return CpuIntegrator(system, conformation_count, self)

    def run_ranges(self, loop: Callable[..., None], count: int, *arguments: object) -> None:
        """Call ``loop(start, end, *arguments)`` on one range of indices for each thread."""
        range_count = self.thread_pool.n_threads if count >= _MIN_PARALLEL_COUNT else 1
        bounds = [count * index // range_count for index in range(range_count + 1)]
        self.thread_pool.run(loop, list(pairwise(bounds)), *arguments)


class CpuIntegrator:
    """An `Integrator` whose threads count contacts separately, in integers."""

    def __init__(self, system: System, conformation_count: int, device: CpuDevice) -> None:
        self._system = system
        self._device = device
        is_consecutive = system.bonds[:, 1] == system.bonds[:, 0] + 1
        is_bonded_to_next = np.isin(np.arange(len(system)), system.bonds[is_consecutive, 0])
        self._beads = cpu_loops.Beads(
            bins=system.bead_bins.astype(np.int32),
            labels=system.pad(system.bead_labels),
            is_bonded_to_next=system.pad(is_bonded_to_next),
            ring_bonds=system.bonds[~is_consecutive].astype(np.uint32),
            is_tethered=system.pad(system.is_tethered),
            entry_index=system.entry_index.astype(np.int32),
        )
        thread_count = min(device.thread_pool.n_threads, conformation_count)
        self._workspaces = [self._make_workspace() for _ in range(thread_count)]

    def __call__(
        self,
        state: Array,
        first_conformation: int,
        attractions: Array,
        radial_field: Array,
        parameters: StepParameters,
    ) -> Array:
        system = self._system
        self._device.thread_pool.run(
            cpu_loops.advance_conformations,
            [(workspace,) for workspace in self._workspaces],
            make_atomic_counter(),
            state,
            first_conformation,
            self._beads,
            attractions,
            system.pad(radial_field),
            system.envelope,
            system.grid,
            parameters,
        )
        contacts = np.zeros(len(attractions), np.int64)
        self._device.run_ranges(self._collect_contacts, len(contacts), contacts)
        return contacts

    def _collect_contacts(self, start: int, end: int, contacts: Array) -> None:
        for workspace in self._workspaces:
            cpu_loops.move_contacts(start, end, workspace.contacts, contacts)

    def _make_workspace(self) -> cpu_loops.Workspace:
        bead_count = len(self._system)
        width = self._system.width
        pair_capacity = cpu_loops.PAIR_CHUNK_SIZE + width
        return cpu_loops.Workspace(
            cells=np.zeros(bead_count, np.uint32),
            cell_offsets=np.zeros(np.prod(self._system.grid) + 2, np.uint32),
            ranks=np.arange(width, dtype=np.uint32),
            sorted_cells=np.zeros(bead_count, np.uint32),
            sorted_bins=np.zeros(width, np.int32),
            sorted_coords=aligned_zeros((3, width), np.float32),
            positions=aligned_zeros((width, RECORD_SIZE), np.float32),
            pair_forces=aligned_zeros((width, RECORD_SIZE), np.float32),
            near_pairs=np.zeros((2, pair_capacity), np.uint32),
            entries=np.zeros(pair_capacity, np.uint32),
            pair_values=np.zeros(pair_capacity, np.float32),
            selection=np.zeros(pair_capacity, np.uint32),
            core_pairs=np.zeros((2, _CORE_PAIRS_PER_BEAD * width), np.uint32),
            bond_forces=aligned_zeros((3, width), np.float32),
            noise=aligned_zeros((3, width), np.float32),
            contacts=np.zeros(self._system.entry_count, np.int64),
        )
