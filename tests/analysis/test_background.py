"""The background of random ligations between libraries."""

import numpy as np
import pytest
from conditions import add_ligations, compute_rms_distances, simulate_library
from hypothesis import given, settings
from hypothesis import strategies as st

from genome3d import ContactMap
from genome3d.analysis._background import add_random_ligations, estimate_missing_backgrounds


@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    lengths=st.sampled_from([[90], [50, 30, 20]]),
    fraction=st.floats(0.02, 0.4),
)
def test_added_ligations_are_recovered(seed, lengths, fraction):
    rng = np.random.default_rng(seed)
    distances = compute_rms_distances(lengths)
    clean = simulate_library(distances, lengths, rng)
    noisy = add_ligations(simulate_library(distances, lengths, rng, 30_000), fraction, rng)
    backgrounds = estimate_missing_backgrounds([noisy, clean])
    totals = [
        add_random_ligations(library, background, rng).counts.sum() / library.counts.sum()
        for library, background in zip([noisy, clean], backgrounds, strict=True)
    ]
    assert totals[0] == pytest.approx(1, abs=0.002)
    assert 1 - 1 / totals[1] == pytest.approx(fraction, rel=0.15)


def test_a_flatter_contact_decay_is_not_a_background():
    rng = np.random.default_rng(0)
    distances = compute_rms_distances([120])
    libraries = [simulate_library(distances**power, [120], rng) for power in (1, 0.8)]
    backgrounds = estimate_missing_backgrounds(libraries)
    assert backgrounds.max() / 2 < 0.002 * libraries[0].counts.sum()


@pytest.mark.parametrize("mean_count", [0.3, 30])
@pytest.mark.parametrize("max_separation", [None, 2_000_000])
def test_ligations_follow_the_read_ends_within_the_band(mean_count, max_separation):
    rng = np.random.default_rng(0)
    library = simulate_library(compute_rms_distances([150]), [150], rng)
    library = ContactMap(library.counts, bins=library.bins, max_separation=max_separation)
    library = library.select(rng.permutation(150))
    background = mean_count * 150**2
    added = (add_random_ligations(library, background, rng).counts - library.counts).toarray()
    fractions = library.coverage() / library.coverage().sum()
    expected = np.triu(background * np.outer(fractions, fractions), 1)
    expected[np.isnan(np.asarray(library))] = 0
    assert not added[expected == 0].any()
    assert added.sum() == pytest.approx(expected.sum(), abs=4 * expected.sum() ** 0.5)
    marginals = np.array([matrix.sum(axis=0) + matrix.sum(axis=1) for matrix in (added, expected)])
    assert np.mean((marginals[0] - marginals[1]) ** 2 / marginals[1]) < 1.4
