"""Simulated structures and counts."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from genome3d.datasets import make_genome, make_globule, make_helix, simulate_counts


def test_genome_consists_of_compact_self_avoiding_chains():
    genome = make_genome([300, 200, 1])
    bond_lengths = np.linalg.norm(np.diff(genome.coords[genome.bonds()], axis=1), axis=2)
    assert genome.lengths.tolist() == [300, 200, 1]
    assert 0.8 < bond_lengths.min() < bond_lengths.max() < 1.2
    assert pdist(genome.coords).min() > 0.8
    assert pdist(genome.coords).max() < 20


def test_seeds_give_different_and_repeatable_globules():
    coords = make_globule(50, random_state=0).coords
    np.testing.assert_array_equal(make_globule(50, random_state=0).coords, coords)
    assert not np.allclose(make_globule(50, random_state=1).coords, coords)


@pytest.mark.parametrize("dispersion", [None, 4.0])
def test_counts_have_the_stated_mean_and_variance(dispersion):
    helix = make_helix(300)
    bias = np.linspace(0.5, 2, 300)
    contacts = simulate_counts(helix, alpha=-2, beta=30, bias=bias, dispersion=dispersion)
    mean = 30 * pdist(helix.coords) ** -2.0 * squareform(np.outer(bias, bias), checks=False)
    variance = mean + mean**2 / (dispersion or np.inf)
    z_scores = (squareform(np.asarray(contacts)) - mean) / np.sqrt(variance)
    assert z_scores.mean() == pytest.approx(0, abs=0.02)
    assert z_scores.var() == pytest.approx(1, abs=0.04)


def test_depth_is_the_mean_row_sum_and_unplaced_bins_are_empty():
    coords = make_globule(300).coords
    coords[7] = np.nan
    row_sums = np.asarray(simulate_counts(coords, counts_per_bin=500)).sum(axis=0)
    assert row_sums[7] == 0
    assert np.delete(row_sums, 7).mean() == pytest.approx(500, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"alpha": 3}, "negative"), ({"beta": 0}, "beta"), ({"bias": [1]}, "bias")],
)
def test_invalid_arguments_raise_with_their_name(arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate_counts(make_helix(10), **arguments)
