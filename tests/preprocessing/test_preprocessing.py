import subprocess
import sys
from itertools import permutations

import cooler
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from simulations import compute_error, draw_counts
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from genome3d import ContactMap, PoissonModel
from genome3d.bins import make_bins
from genome3d.preprocessing import ICE, SCN, Coarsen, FilterBins, HiCNorm, prepare


def make_map_with_features(counts, seed=0):
    rng = np.random.default_rng(seed)
    n_bins = len(counts)
    bins = make_bins({"chr1": 10 * n_bins}, 10).assign(
        length=rng.uniform(500, 2000, n_bins),
        GC=rng.uniform(0.3, 0.6, n_bins),
        mappability=rng.uniform(0.5, 1, n_bins),
    )
    return ContactMap(counts, bins=bins)


def test_ice_and_filter_match_cooler(data):
    cooler_file = cooler.Cooler(str(data / "genomes" / "yeast_genome_10kb.cool"))
    weights, _ = cooler.balance_cooler(cooler_file, ignore_diags=1, tol=1e-12, max_iters=2000)
    expected_mask = ~np.isnan(weights)
    counts = cooler_file.matrix(balance=False, sparse=True)[:]
    contacts = ContactMap(counts, bins=cooler_file.bins()[:][["chrom", "start", "end"]])
    products = ICE().fit(contacts.with_scaling(None, expected_mask)).bias_ * weights
    assert np.nanstd(products) < 1e-5 * np.nanmean(products)
    assert (FilterBins().fit(contacts).mask_ == expected_mask).mean() > 0.98


@given(st.integers(0, 999), st.integers(4, 40))
def test_balancing_equalizes_rows_and_keeps_the_counts(seed, n_bins):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.poisson(20, (n_bins, n_bins)) + 1, 1) * rng.integers(1, 4, n_bins)
    ice_map = ICE().fit_transform(upper)
    scn_map = SCN().fit_transform(upper)
    assert_allclose(np.asarray(ice_map).sum(axis=0), 2 * upper.sum() / n_bins, rtol=1e-5)
    assert_allclose(np.linalg.norm(np.asarray(scn_map), axis=0), 1, rtol=1e-5)
    assert_array_equal(ice_map.counts.toarray(), upper)


def test_scn_matches_alternating_row_and_column_normalization(counts):
    expected = counts.copy()
    for _ in range(20_000):
        expected = (expected / np.linalg.norm(expected, axis=0)).T
        if np.abs(expected - expected.T).max() < 1e-6:
            break
    assert_allclose(np.asarray(SCN().fit_transform(counts)), expected, atol=1e-4)


def test_balancing_without_a_solution_warns_and_stays_bounded():
    star_graph = np.zeros((6, 6))
    star_graph[0, 1:] = 1
    with pytest.warns(ConvergenceWarning, match="FilterBins"):
        assert np.abs(np.log10(ICE().fit(star_graph).bias_)).max() < 4


def test_filter_masks_only_low_coverage_bins(counts):
    counts[7] = counts[:, 7] = counts[7] // 30
    counts[9] = counts[:, 9] = 0
    filtered = FilterBins().fit_transform(counts)
    assert {7, 9} <= set(np.flatnonzero(~filtered.mask))
    assert filtered.mask.sum() >= 195
    assert filtered.counts.sum() == counts.sum() / 2
    balanced = np.nan_to_num(np.asarray(ICE().fit_transform(filtered)))
    assert_array_equal(FilterBins().fit(balanced).mask_, filtered.mask)


@pytest.mark.parametrize(("mad_max", "expected"), [(5.0, [3, 8]), (None, [8]), (0, [])])
def test_mad_max_selects_the_coverage_rules(mad_max, expected):
    bias = np.ones(30)
    bias[3] = 0.3
    bias[8] = 0.05
    mask = FilterBins(mad_max=mad_max).fit(1000 * np.outer(bias, bias)).mask_
    assert np.flatnonzero(~mask).tolist() == expected


def test_coarsen_sums_blocks_within_chromosomes(counts):
    merged = Coarsen(3).fit_transform(ContactMap(counts, lengths=[101, 99]))
    edges = np.r_[0:101:3, 101:200:3]
    expected = np.add.reduceat(np.add.reduceat(np.triu(counts), edges, 0), edges, 1)
    assert_array_equal(merged.counts.toarray(), expected)
    assert merged.lengths.tolist() == [34, 33]


def test_hicnorm_matches_poisson_regression(counts):
    contacts = make_map_with_features(counts[:60, :60])
    rows, columns = np.triu_indices(60, 1)
    log_features = np.log(contacts.bins[["length", "GC", "mappability"]].to_numpy())
    pair_features = log_features[rows] + log_features[columns]
    exposure = np.exp(pair_features[:, 2])
    regression = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)
    regression.fit(pair_features[:, :2], counts[rows, columns] / exposure, sample_weight=exposure)
    assert_allclose(HiCNorm().fit(contacts).coef_, regression.coef_, atol=1e-5)


def test_hicnorm_names_the_missing_columns(counts):
    with pytest.raises(ValueError, match="column length, gc, mappability"):
        HiCNorm().fit(counts)


@pytest.mark.parametrize("normalizer", [ICE(), SCN(), HiCNorm()], ids=repr)
def test_transformers_compose_in_any_order_and_cross_validate(truth, counts, normalizer):
    contacts = make_map_with_features(counts).with_scaling(None)
    coarse_truth = truth.reshape(-1, 2, 3).mean(axis=1)
    for steps in permutations([FilterBins(), normalizer, Coarsen(2)]):
        pipeline = clone(make_pipeline(*steps, PoissonModel()))
        assert compute_error(coarse_truth, pipeline.fit_transform(contacts)) < 0.35
        folds = KFold(3, shuffle=True, random_state=0)
        assert (cross_val_score(pipeline, contacts, cv=folds, error_score="raise") < 0).all()


def test_balancing_reduces_the_error_on_biased_counts(yeast):
    counts = draw_counts(
        yeast, beta=0.1, bias=np.random.default_rng(0).lognormal(0, 0.6, len(yeast))
    )
    pipeline = make_pipeline(FilterBins(), ICE(), PoissonModel())
    assert compute_error(yeast, pipeline.fit_transform(counts)) < 0.07
    assert compute_error(yeast, PoissonModel().fit(counts).coords_) > 0.10


def test_only_raw_counts_are_balanced_by_default(counts):
    raw = ContactMap(counts)
    genome = ContactMap(counts, [120, 80])
    normalized = ContactMap(np.asarray(ICE().fit_transform(counts)))
    assert_array_equal(prepare(raw).bias, prepare(raw, "scn").bias)
    assert_array_equal(prepare(genome).bias, prepare(genome, "ice").bias)
    assert prepare(normalized).bias is None
    assert prepare(normalized, "ice").bias is not None
    assert prepare(raw, "none").bias is None


def test_prepare_does_not_import_scikit_learn():
    script = """
import sys
from genome3d.datasets import make_genome, simulate_counts
from genome3d.preprocessing import prepare
prepare(simulate_counts(make_genome([40, 30])), "ice")
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
