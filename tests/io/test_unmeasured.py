"""Absent pairs are zeros, unless the file was restricted to a band or to single chromosomes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genome3d.datasets import make_genome, make_helix, simulate_counts
from genome3d.io import read_contacts

SEPARATION = np.abs(np.subtract.outer(np.arange(300), np.arange(300)))
TWO_CHROMOSOMES = {"bins": {"a": 180, "b": 120}, "resolution": 1}
IS_TRANS = np.not_equal.outer(np.arange(300) < 180, np.arange(300) < 180)


@pytest.fixture(scope="module")
def reload_matrix(tmp_path_factory):
    """A function that saves a matrix and reads it back as a contact map."""
    path = tmp_path_factory.mktemp("unmeasured") / "map.npy"

    def save_and_read(counts, **options):
        np.save(path, counts)
        return read_contacts(path, **options)

    return save_and_read


@pytest.fixture(scope="module")
def counts():
    return np.asarray(simulate_counts(make_genome([180, 120]), counts_per_bin=300))


@pytest.mark.parametrize("band_width", [2, 5, 40, 150])
def test_pairs_beyond_a_band_are_unmeasured(reload_matrix, counts, band_width):
    contacts = reload_matrix(counts * (band_width >= SEPARATION))
    assert np.array_equal(np.isnan(contacts), band_width < SEPARATION)
    assert not np.isnan(reload_matrix(counts * (band_width >= SEPARATION), band="all")).any()


def test_trans_pairs_of_a_cis_only_map_are_unmeasured(reload_matrix, counts):
    assert np.array_equal(np.isnan(reload_matrix(counts * ~IS_TRANS, **TWO_CHROMOSOMES)), IS_TRANS)
    assert np.array_equal(np.isnan(reload_matrix(counts, band="cis", **TWO_CHROMOSOMES)), IS_TRANS)
    assert np.array_equal(
        np.isnan(reload_matrix(counts, band=30, **TWO_CHROMOSOMES)), IS_TRANS | (SEPARATION > 30)
    )


def test_omitted_short_range_pairs_are_unmeasured(reload_matrix, counts):
    assert np.array_equal(
        np.isnan(reload_matrix(counts * (SEPARATION > 2))), (SEPARATION > 0) & (SEPARATION < 3)
    )


@given(st.floats(-6, -1), st.floats(-1, 4), st.integers(0, 99))
def test_decaying_map_is_not_banded(reload_matrix, alpha, log_depth, seed):
    expected_counts = 10**log_depth * np.triu(np.maximum(SEPARATION, 1.0) ** alpha, 1)
    assert (
        reload_matrix(np.random.default_rng(seed).poisson(expected_counts)).max_separation is None
    )
    assert reload_matrix(np.rint(10 * expected_counts)).max_separation is None


@pytest.mark.parametrize(("scale", "alpha"), [(10, -2.73), (360, -6), (400, -4.2)])
def test_steep_rounded_decay_is_not_banded(reload_matrix, scale, alpha):
    rounded_counts = np.rint(scale * np.triu(np.maximum(SEPARATION, 1.0) ** alpha, 1))
    assert reload_matrix(rounded_counts).max_separation is None


def test_band_of_rounded_expected_counts_is_detected(reload_matrix):
    rounded_counts = np.rint(100 / np.maximum(SEPARATION, 1)) * (SEPARATION <= 5)
    assert reload_matrix(rounded_counts).max_separation == 5


@given(st.integers(1, 40), st.floats(0, 4), st.integers(0, 99))
def test_helix_is_not_banded(reload_matrix, turns, log_depth, seed):
    helix = make_helix(300, turns=turns)
    contacts = simulate_counts(helix, counts_per_bin=10**log_depth, random_state=seed)
    assert not np.isnan(reload_matrix(contacts)).any()


def test_low_coverage_ends_do_not_imply_a_band(reload_matrix):
    counts = np.ones((300, 300)) * (SEPARATION < 3)
    counts[30:270, 30:270] = 5
    assert reload_matrix(counts).max_separation is None


def test_one_trans_contact_implies_trans_was_measured(reload_matrix, counts):
    upper = np.triu(counts * ~IS_TRANS)
    upper[3, 250] = 1
    assert not np.isnan(reload_matrix(upper, **TWO_CHROMOSOMES)).any()
