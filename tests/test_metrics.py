import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist, squareform

from genome3d import ContactMap, metrics


@pytest.fixture
def model(truth):
    return truth + np.random.default_rng(0).normal(size=truth.shape)


@given(st.integers(0, 999), st.floats(1e-3, 1e3))
def test_alignment_inverts_any_similarity_transform_and_skips_missing_bins(seed, scale):
    rng = np.random.default_rng(seed)
    coords = rng.normal(size=(12, 3))
    transformed = scale * coords @ stats.ortho_group.rvs(3, random_state=seed) + rng.normal(size=3)
    reference = coords.copy()
    reference[2] = np.nan
    np.testing.assert_allclose(metrics.procrustes_align(reference, transformed), coords, atol=1e-8)


def test_structure_metrics_agree_with_scipy(truth, model):
    standardized, aligned, disparity = procrustes(truth, model)
    norm = np.linalg.norm(truth - truth.mean(axis=0))
    difference = norm * (pdist(standardized) - pdist(aligned))
    assert metrics.procrustes_error(truth, model) == pytest.approx(np.sqrt(disparity))
    assert metrics.rmsd(truth, model) == pytest.approx(norm * np.sqrt(disparity / len(truth)))
    assert metrics.distance_error(truth, model) == pytest.approx(np.linalg.norm(difference))
    assert metrics.drmse(truth, model) == pytest.approx(np.sqrt(np.mean(difference**2)))
    assert metrics.dscc(truth, model) == pytest.approx(
        stats.spearmanr(pdist(truth), pdist(model))[0]
    )
    assert metrics.dpcc(truth, model) == pytest.approx(
        stats.pearsonr(pdist(truth), pdist(model))[0]
    )


def test_map_metrics_use_the_nonzero_pairs_of_placed_bins(counts, model):
    model[5] = np.nan
    bias = np.linspace(1, 2, len(counts))
    frequency = squareform(counts / np.outer(bias, bias))
    distance = pdist(model)
    is_used = (frequency > 0) & ~np.isnan(distance)
    target_distance = frequency[is_used] ** -0.5
    distance = distance[is_used]
    contacts = ContactMap(counts, bias=bias)
    assert metrics.dscc(contacts, model) == pytest.approx(
        stats.spearmanr(target_distance, distance)[0]
    )
    for alpha in (0.5, -2):
        assert metrics.dpcc(contacts, model, alpha=alpha) == pytest.approx(
            stats.pearsonr(target_distance, distance)[0]
        )
    residual = np.linalg.lstsq(distance[:, None], target_distance)[1][0]
    assert metrics.drmse(contacts, model, alpha=0.5) == pytest.approx(
        np.sqrt(residual / len(target_distance))
    )


def test_sampled_dscc_is_close_to_the_full_one(truth, counts, model):
    for reference in (truth, sparse.csr_array(counts)):
        sampled = metrics.dscc(reference, model, max_pairs=5000)
        full = metrics.dscc(reference, model)
        assert 0 < abs(sampled - full) < 0.03


def test_snr_matches_its_definition():
    counts = [[0, 3, 4], [3, 0, 5], [4, 5, 0]]
    expected = np.full((3, 3), 4.0)
    assert metrics.snr(counts, expected) == pytest.approx(12 / np.sqrt(2))


def test_structures_of_different_sizes_are_rejected(truth):
    with pytest.raises(ValueError, match="same shape"):
        metrics.rmsd(truth, truth[1:])
