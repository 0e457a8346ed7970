"""The inputs of the kernels, and the interface of the device that runs them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from genome3d._kernels.simd import LANES, round_up_to_lanes
from genome3d._typing import Array

DeviceArray: TypeAlias = Any  # An array in the memory of a `Device`.

CONTACT_RANGE = 2.0  # Of the contact kernel and of the attractions.
SQUARED_CONTACT_RANGE = np.float32(CONTACT_RANGE**2)
# Closer pairs, the core pairs, are tested for overlap until the next neighbor search.
SQUARED_CORE_LIST_RANGE = np.float32(1.5**2)
CELLS_PER_RANGE = 3  # Along x, where a row of grid cells is contiguous. Along y and z it is 1.
MAX_COPIES = 128  # Of one bin.
LABEL_SPACING = 2 * MAX_COPIES  # Between the bead labels of consecutive chromosomes.

# The rows of a state of shape (n_conformations, STATE_ROWS, width): x, y, z and their velocities.
VELOCITY = 3
STATE_ROWS = 6


class StepParameters(NamedTuple):
    """The scalars of one call of an integrator.

    The call runs `search_count` cycles. A cycle finds the neighbors, applies their attractions as
    one impulse, and then makes `steps_per_search` steps under the other forces.
    """

    time_step: np.float32
    temperature: np.float32
    damping: np.float32  # The factor of the velocity in each step.
    noise_sd: np.float32  # Of the random velocity that each step adds.
    search_count: int
    steps_per_search: int
    seed: int


class Envelope(NamedTuple):
    """An ellipsoid. The wall acts where the norm of ``scale * position`` exceeds `radius`."""

    scale_x: np.float32
    scale_y: np.float32
    scale_z: np.float32
    radius: np.float32
    tether_z: np.float32  # Centromeres are tethered to the point (0, 0, tether_z).
    tether_length: np.float32


class Grid(NamedTuple):
    """The cell counts of a grid around the origin, whose outermost cells stay empty."""

    size_x: int
    size_y: int
    size_z: int


@dataclass(frozen=True, eq=False)
class System:
    """The beads of one resolution, in their envelope.

    Attributes
    ----------
    bead_bins : int32 array of shape (n_beads,)
    bead_labels : int array of shape (n_beads,)
        `LABEL_SPACING` times the chromosome, plus the copy.
    bonds : int array of shape (n_bonds, 2)
        A bead is the first of at most one bond, and the second of at most one.
    chain_starts : int array of shape (n_chains + 1,)
    territory_spring_constants : array of shape (n_chains,)
        Of the springs from a chain's beads to its center of mass.
    is_tethered : boolean array of shape (n_beads,)
    entry_index : int32 array of shape (n_bins, 4)
        The input of `genome3d._kernels.dynamics.elements.find_entry`.
    entry_count : int
    semi_axes : array of shape (3,)
        Of the envelope.
    tether_length : float
        The distance from a pole of the envelope within which tethered beads move freely.
    """

    bead_bins: Array
    bead_labels: Array
    bonds: Array
    chain_starts: Array
    territory_spring_constants: Array
    is_tethered: Array
    entry_index: Array
    entry_count: int
    semi_axes: Array
    tether_length: float

    def __len__(self) -> int:
        return len(self.bead_bins)

    @property
    def width(self) -> int:
        """The padded length of a row of the state."""
        return round_up_to_lanes(len(self)) + LANES

    @property
    def envelope(self) -> Envelope:
        """The surface that confines the centers of the beads, one bead radius further in."""
        axes = np.maximum(self.semi_axes - 0.5, self.semi_axes / 2)
        radius = axes.min()
        return Envelope(*np.array([*radius / axes, radius, -axes[2], self.tether_length], "f4"))

    @property
    def grid(self) -> Grid:
        """A neighbor grid that covers the envelope."""
        range_counts = np.ceil(2 * self.semi_axes / CONTACT_RANGE).astype(int) + 2
        return Grid(*(range_counts * [CELLS_PER_RANGE, 1, 1]).tolist())

    def pad(self, values: Array) -> Array:
        """Convert one value for each bead to a float32 array of shape (width,)."""
        return np.pad(values.astype(np.float32), (0, self.width - len(self)))


class Integrator(Protocol):
    """Advances conformations of one `System`."""

    def __call__(
        self,
        state: DeviceArray,
        first_conformation: int,
        attractions: DeviceArray,
        radial_field: Array,
        parameters: StepParameters,
    ) -> DeviceArray:
        """Advance `state` in place, and return the int64 contact sum of each entry.

        `first_conformation` is the index of ``state[0]`` in the ensemble, on which its noise
        depends. `attractions` has one float32 for each entry, and `radial_field` one for each bead.
        """


class Device(Protocol):
    """The memory and the loops of a processor."""

    def upload(self, values: Array) -> DeviceArray:
        """Return `values` as an array of the device, which may share their memory."""

    def download(self, values: DeviceArray) -> Array:
        """Return `values` as a NumPy array, which may share their memory."""

    def make_zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """Allocate an array of zeros."""

    def map(self, function: Callable[..., None], count: int, *arguments: object) -> None:
        """Call ``function(index, *arguments)`` for each index below `count`, in parallel."""

    def sum_groups(
        self, values: DeviceArray, weights: DeviceArray, groups: DeviceArray, group_count: int
    ) -> DeviceArray:
        """Return the sum in each group of the int64 `values` whose `weights` are positive."""

    def make_integrator(self, system: System, conformation_count: int) -> Integrator:
        """Allocate the buffers for `conformation_count` conformations of `system`."""
