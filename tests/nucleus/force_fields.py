"""A random system of beads, and its energy and contacts in plain float64 NumPy."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from genome3d._kernels.dynamics.cpu import CpuDevice
from genome3d._kernels.dynamics.system import LABEL_SPACING, StepParameters, System
from genome3d._kernels.threads import ThreadPool
from genome3d._models.nucleus.genome import Genome
from genome3d._models.nucleus.pair_table import PairTable
from genome3d._models.nucleus.sampler import Sampler

CPU = CpuDevice(ThreadPool(1))
DAMPING = np.exp(-0.03)
THERMAL_STEPS = StepParameters(*np.float32([0.1, 1, DAMPING, np.sqrt(1 - DAMPING**2)]), 3, 3, 0)
# One frictionless step from rest, whose displacement equals the force.
FORCE_STEP = StepParameters(*np.float32([1, 1, 1, 0]), search_count=1, steps_per_search=1, seed=0)


@dataclass
class ForceField:
    genome: Genome
    system: System
    table: PairTable
    attractions: np.ndarray
    radial_field: np.ndarray
    coords: np.ndarray  # (n_conformations, n_beads, 3)

    def find_pairs(self, coords):
        """Return the pairs of beads in contact, and their entries by a search of the table."""
        first, second = KDTree(coords).query_pairs(2, output_type="ndarray").T
        bins = np.sort(self.system.bead_bins[np.array([first, second])], axis=0)
        table = self.table
        keys = list(zip(table.rows.tolist(), table.columns.tolist(), strict=True))
        band = dict(zip(keys[: table.band_size], range(table.band_size), strict=True))
        blocks = dict(zip(keys[table.band_size :], range(table.band_size, len(table)), strict=True))
        block_starts = np.searchsorted(table.blocks, table.blocks)
        entries = [band.get((i, j), blocks[block_starts[i], block_starts[j]]) for i, j in bins.T]
        return first, second, np.array(entries)

    def compute_energies(self, coords, pairs):
        """Return each bead's energy, in which a pair's energy counts for both of its beads."""
        system = self.system
        first, second, entries = pairs
        distances = np.linalg.norm(coords[first] - coords[second], axis=1)
        chromosomes, copies = np.divmod(system.bead_labels, LABEL_SPACING)
        is_homolog = (chromosomes[first] == chromosomes[second]) & (copies[first] != copies[second])
        contacts = (1 - distances**2 / 4).clip(0) ** 2
        pair_energies = 27 / 2 * (1 - distances).clip(0) ** 2
        pair_energies -= self.attractions[entries] * contacts * ~is_homolog
        bond_lengths = np.linalg.norm(np.subtract(*coords[system.bonds.T]), axis=1)
        bond_energies = 4 / 2 * (bond_lengths - 1).clip(0) ** 2

        axes = system.semi_axes - 0.5
        relative_radii = np.linalg.norm(coords / axes, axis=1)
        energies = 30 / 2 * (axes.min() * (relative_radii - 1)).clip(0) ** 2
        energies += self.radial_field * relative_radii**2 / 2
        pole_distances = np.linalg.norm(coords - [0, 0, -axes[2]], axis=1)
        stretches = (pole_distances - system.tether_length).clip(0)
        energies += system.is_tethered * 4 / 2 * stretches**2
        for beads in (first, second):
            energies += np.bincount(beads, pair_energies, len(coords))
        for beads in system.bonds.T:
            energies += np.bincount(beads, bond_energies, len(coords))
        return energies

    def differentiate_energy(self, coords, beads):
        """Return the forces on `beads` by central differences."""
        pairs = self.find_pairs(coords)
        forces = np.zeros((len(beads), 3))
        for row, axis in np.ndindex(forces.shape):
            shift = np.zeros(coords.shape)
            shift[beads[row], axis] = 1e-6
            energies = [self.compute_energies(coords + sign * shift, pairs) for sign in (-1, 1)]
            forces[row, axis] = np.subtract(*energies)[beads[row]] / 2e-6
        return forces

    def sum_contacts(self):
        sums = np.zeros(len(self.table))
        for coords in self.coords:
            first, second, entries = self.find_pairs(coords)
            squared_distances = ((coords[first] - coords[second]) ** 2).sum(axis=1)
            np.add.at(sums, entries, (1 - squared_distances / 4) ** 2)
        return sums

    def advance(self, device, parameters):
        """Return the sampler after its steps from `coords`, and its contacts in quanta."""
        sampler = Sampler(device)
        sampler.set_coords(self.system, self.coords)
        contacts = sampler.advance(device.upload(self.attractions), self.radial_field, parameters)
        return sampler, device.download(contacts)

    def measure_forces(self, device):
        """Return the device's forces, and its contacts."""
        sampler, contacts = self.advance(device, FORCE_STEP)
        return sampler.get_coords() - self.coords, contacts / 1024


def make_force_field(seed, lengths=(14, 9, 6), conformation_count=2):
    """Two copies, a ring, a tether and an ellipsoid, with some beads beyond the envelope."""
    rng = np.random.default_rng(seed)
    chromosomes = np.repeat(np.arange(len(lengths)), lengths)
    genome = Genome(
        chromosomes=chromosomes,
        fragments=chromosomes,
        copies=np.where(chromosomes == 1, 1, 2),
        is_on_ring=chromosomes == 2,
        is_tethered=np.arange(len(chromosomes)) % 11 == 0,
        radial=np.full(len(chromosomes), np.nan),
    )
    starts_block = (np.diff(chromosomes, prepend=-1) > 0) | (np.arange(len(chromosomes)) % 3 == 0)
    table = PairTable(chromosomes, np.cumsum(starts_block) - 1, band_blocks=2)
    bead_count = len(genome.bead_bins)
    semi_axes = np.cbrt(bead_count / 2.4) * np.array([1.3, 1, 0.8])
    system = System(
        bead_bins=genome.bead_bins,
        bead_labels=LABEL_SPACING * chromosomes[genome.bead_bins] + genome.bead_copies,
        bonds=genome.list_bonds(),
        chain_starts=np.array([0, bead_count]),
        territory_spring_constants=np.zeros(1),
        is_tethered=genome.is_tethered[genome.bead_bins],
        entry_index=table.entry_index,
        entry_count=len(table),
        semi_axes=semi_axes,
        tether_length=1.0,
    )
    # Random walks, folded into the bounding box of the envelope.
    walks = rng.normal(0, 0.8, (conformation_count, bead_count, 3)).cumsum(axis=1)
    coords = semi_axes * np.arcsin(np.sin(walks / semi_axes * np.pi / 2)) * 2 / np.pi
    return ForceField(
        genome=genome,
        system=system,
        table=table,
        attractions=rng.normal(size=len(table)).astype(np.float32),
        radial_field=rng.normal(size=bead_count),
        coords=coords.astype(np.float32).astype(float),
    )
