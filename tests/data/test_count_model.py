"""The distances, sampled conformations and files of a count model."""

from dataclasses import fields

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from populations import make_population
from scipy.spatial.distance import cdist

from genome3d import CountModel
from genome3d.io import read_structure, write_structure


@pytest.mark.parametrize(("lengths", "ring"), [([25, 15], False), ([30], True)])
def test_sampled_distances_have_the_model_rms_and_a_maxwell_distribution(lengths, ring):
    model = make_population(lengths, excluded_rows=[3], ring=ring).count_model
    conformations = model.sample(4000, random_state=1)
    assert np.isnan(conformations[:, 3]).all()
    placed_bins = np.flatnonzero(model.placed)
    i, j = placed_bins[np.array(np.triu_indices(len(placed_bins), 1))]
    distances = np.linalg.norm(conformations[:, i] - conformations[:, j], axis=2)
    rms_ratios = np.sqrt(np.mean(distances**2, axis=0) / model.squared_distances(i, j))
    assert_allclose(rms_ratios, 1, atol=0.04)
    assert rms_ratios.mean() == pytest.approx(1, abs=0.01)
    lower_quartile, median, upper_quartile = np.percentile(distances, [25, 50, 75], axis=0)
    assert np.median((upper_quartile - lower_quartile) / median) == pytest.approx(0.6, abs=0.03)


def test_the_ends_of_a_ring_are_neighbors():
    def compute_local_variance(ring):
        model = make_population([40], n_modes=3, ring=ring).count_model
        return model.squared_matrix() - cdist(model.modes, model.modes, "sqeuclidean")

    circular = compute_local_variance(ring=True)
    linear = compute_local_variance(ring=False)
    assert circular[0, -1] < circular[0, 5] < linear[0, -1]


@given(seed=st.integers(0, 99), factor=st.floats(0.01, 100))
def test_pair_lists_submatrices_and_scaled_models_agree(seed, factor):
    model = make_population([7, 5], excluded_rows=[2], seed=seed).count_model
    i, j = np.triu_indices(12, 1)
    squared_distances = model.squared_matrix()
    assert_allclose(model.squared_distances(i, j), squared_distances[i, j])
    assert_allclose(model.squared_matrix([4, 9], slice(1, 6)), squared_distances[[4, 9], 1:6])
    scaled_model = model.scaled(factor)
    assert_allclose(scaled_model.squared_matrix(), factor**2 * squared_distances, atol=1e-12)
    assert_allclose(scaled_model.expected(i, j), model.expected_matrix()[i, j])


def test_every_sample_of_one_structure_is_that_structure(truth):
    model = CountModel.of_structure(truth, np.zeros(200), np.ones(200), alpha=-3.0, beta=1.0)
    assert_allclose(model.squared_matrix(), cdist(truth, truth) ** 2)
    assert_array_equal(model.sample(2), [truth, truth])


@pytest.mark.parametrize("file_name", ["fit.model", "fit.model.gz"])
def test_model_file_round_trip_is_lossless(tmp_path, file_name):
    tracks = {"a/b": np.arange(15.0), "kind": list("AB" * 7 + "é")}
    expected = make_population([9, 6], excluded_rows=[1]).with_tracks(**tracks)
    expected.metadata = {"parameters": {"circular": ["chr1"]}, "alpha": np.float32(-4)}
    write_structure(expected, tmp_path / file_name)
    actual = read_structure(tmp_path / file_name)
    assert actual.bins.equals(expected.bins)
    assert actual.metadata == expected.metadata
    assert_array_equal(actual.coords, expected.coords)
    np.testing.assert_equal(actual.tracks, expected.tracks)
    for field in fields(CountModel):
        assert_array_equal(
            getattr(actual.count_model, field.name), getattr(expected.count_model, field.name)
        )


def test_invalid_model_files_raise_errors_that_name_the_cause(tmp_path):
    structure = make_population([9])
    path = tmp_path / "fit.model"
    with pytest.raises(ValueError, match="Only the result of a fit"):
        write_structure(structure.with_coords(structure.coords), path)
    write_structure(structure, path)
    with h5py.File(path, "a") as file:
        file.attrs["format-version"] = 3
    with pytest.raises(ValueError, match=r"version 3\b.*Upgrade"):
        read_structure(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match="damaged"):
        read_structure(path)
