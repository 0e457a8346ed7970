"""The kernels of the nucleus, against plain NumPy and against Boltzmann distributions."""

from dataclasses import replace

import numpy as np
import pytest
from force_fields import CPU, THERMAL_STEPS, make_force_field
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid
from scipy.stats import kstest

from genome3d._kernels.dynamics.noise import draw_noise, make_noise_key
from genome3d._models.nucleus.pair_table import PairTable
from genome3d._models.nucleus.sampler import Sampler


@pytest.mark.parametrize("lengths", [(14, 9, 6), (3, 1, 3), (150, 60, 30)])
def test_forces_are_the_gradient_of_the_energy_and_contacts_are_complete(lengths):
    field = make_force_field(sum(lengths), lengths)
    forces, contacts = field.measure_forces(CPU)
    beads = np.arange(0, len(field.system), 1 + len(field.system) // 60)
    expected = field.differentiate_energy(field.coords[1], beads)
    np.testing.assert_allclose(forces[1, beads], expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(contacts, field.sum_contacts(), rtol=2e-3, atol=5e-3)


def sample_free_chain(bead_count, radius, field=0.0, attraction=0.0):
    """Return 3,000 independent conformations of one chain in a sphere."""
    table = PairTable(np.zeros(bead_count, int), np.arange(bead_count), 0)
    beads = np.arange(bead_count)
    system = replace(
        make_force_field(0).system,
        bead_bins=beads,
        bead_labels=0 * beads,
        bonds=np.column_stack([beads[:-1], beads[1:]]),
        chain_starts=np.array([0, bead_count]),
        territory_spring_constants=np.zeros(1),
        is_tethered=beads < 0,
        entry_index=table.entry_index,
        entry_count=len(table),
        semi_axes=np.full(3, radius),
    )
    sampler = Sampler(CPU)
    sampler.set_coords(system, np.tile(np.eye(3)[:bead_count], (3000, 1, 1)))
    attractions = np.full(len(table), attraction, np.float32)
    for seed in range(20):
        sampler.advance(attractions, np.full(bead_count, field), THERMAL_STEPS._replace(seed=seed))
    return sampler.get_coords()


def compute_ks_statistic(lengths, compute_energy):
    """Compare lengths with the distribution r^2 exp(-energy(r))."""
    grid = np.linspace(0, 8, 2000)
    cumulative = cumulative_trapezoid(grid**2 * np.exp(-compute_energy(grid)), grid, initial=0)
    return kstest(lengths, lambda r: np.interp(r, grid, cumulative / cumulative[-1])).statistic


@pytest.mark.parametrize("field", [0, 6])
def test_one_bead_has_the_boltzmann_distribution_of_its_envelope(field):
    radii = np.linalg.norm(sample_free_chain(1, radius=2.5, field=field)[:, 0], axis=1)

    def compute_energy(radius):
        return 15 * (radius - 2).clip(0) ** 2 + field * (radius / 2) ** 2 / 2

    assert compute_ks_statistic(radii, compute_energy) < 0.03  # The critical value at 1%.
    assert compute_ks_statistic(radii, lambda radius: compute_energy(radius / 1.05)) > 0.03


def sample_bond_lengths(**parameters):
    coords = sample_free_chain(2, radius=9.0, **parameters)
    return np.linalg.norm(coords[:, 0] - coords[:, 1], axis=1)


def compute_dimer_energy(length, attraction=0.0):
    energy = np.where(length < 1, 27, 4) / 2 * (length - 1) ** 2
    return energy - attraction * (1 - length**2 / 4).clip(0) ** 2


def test_a_dimer_has_the_boltzmann_distribution_of_its_bond():
    assert compute_ks_statistic(sample_bond_lengths(), compute_dimer_energy) < 0.03


def test_attractions_as_impulses_give_the_mean_length_of_a_dimer_within_three_percent():
    grid = np.linspace(0, 8, 2000)
    weights = grid**2 * np.exp(-compute_dimer_energy(grid, attraction=2))
    expected = np.average(grid, weights=weights)
    assert sample_bond_lengths(attraction=2).mean() == pytest.approx(expected, rel=0.03)


def test_territory_springs_pull_toward_the_center_of_mass():
    field = make_force_field(0)
    free_forces, _ = field.measure_forces(CPU)
    field.system.territory_spring_constants[:] = 0.01
    offsets = field.coords - field.coords.mean(axis=1, keepdims=True)
    actual = field.measure_forces(CPU)[0] - free_forces
    np.testing.assert_allclose(actual, -0.01 * offsets, rtol=0.02, atol=2e-5)


def test_noise_is_standardized_and_uncorrelated():
    keys = make_noise_key(5, np.arange(40)[:, None, None], np.arange(30)[:, None])
    noise = np.array(draw_noise(keys, np.arange(200)))  # Axis, conformation, step, bead.
    tolerance = 4 / np.sqrt(noise.size)
    assert abs(noise.mean()) < tolerance
    assert abs(noise.var() - 1) < tolerance
    for axis in range(4):
        assert abs((noise * np.roll(noise, 1, axis)).mean()) < tolerance


@given(st.lists(st.integers(1, 25), min_size=1, max_size=4), st.integers(1, 5), st.integers(0, 4))
def test_used_entries_partition_the_pairs_that_they_resolve(lengths, block_size, band_blocks):
    chromosomes = np.repeat(np.arange(len(lengths)), lengths)
    blocks = np.cumsum(np.concatenate([np.arange(n) % block_size == 0 for n in lengths])) - 1
    table = PairTable(chromosomes, blocks, band_blocks)
    rows, columns = np.triu_indices(len(blocks), 1)
    entries = table.find_entries(rows, columns, CPU)
    assert np.array_equal(entries, table.find_entries(columns, rows, CPU))
    is_near = blocks[columns] - blocks[rows] < band_blocks
    is_near &= chromosomes[rows] == chromosomes[columns]
    assert np.array_equal(entries < table.band_size, is_near)
    values = np.arange(len(blocks)) % 4 + 1
    expected = np.bincount(entries, values[rows] * values[columns], len(table))
    expected[table.rows == table.columns] = 0
    np.testing.assert_array_equal(table.sum_products(values), expected)
