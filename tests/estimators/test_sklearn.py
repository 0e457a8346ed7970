"""Stock scikit-learn: its checks, searches and pipelines."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from simulations import draw_counts
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_estimators import ESTIMATORS, shorten_sampling

from genome3d import ContactMap, MaxLikelihood3D, MetricMDS, PoissonModel
from genome3d.metrics import procrustes_align
from genome3d.preprocessing import ICE, SCN, Coarsen, FilterBins, HiCNorm

ALPHAS = [-4, -3.5, -3, -2.5, -2]
FOLDS = KFold(3, shuffle=True, random_state=0)


class HiCNormWithFeatures(HiCNorm):
    """The checks pass bare matrices, which have no bin table to take features from."""

    def _extract_features(self, bins):
        return np.log1p(np.arange(1, len(bins) + 1)[:, None] % [3, 5, 2] / 4)

    def _estimate_row_bias(self, block):
        return super()._estimate_row_bias(
            replace(block, row_bins=pd.DataFrame(index=range(len(block))))
        )


PREPROCESSORS = [FilterBins(), ICE(), SCN(), Coarsen(), HiCNormWithFeatures()]


def list_expected_failures(step):
    reason = "Bins are the samples, and a coarser map has fewer of them."
    checks = "transformer_data_not_an_array", "transformer_general"
    checks += "methods_sample_order_invariance", "methods_subset_invariance"
    return {f"check_{name}": reason for name in checks} if isinstance(step, Coarsen) else {}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [*map(shorten_sampling, ESTIMATORS), *PREPROCESSORS],
    expected_failed_checks=list_expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def search_best_value(model, X, values=ALPHAS, name="alpha", **options):
    search = GridSearchCV(model, {name: values}, error_score="raise", **{"cv": FOLDS} | options)
    return search.fit(X).best_params_[name]


@pytest.mark.parametrize("alpha", [-3.5, -2.5])
@pytest.mark.parametrize("to_storage", [np.asarray, np.triu, np.tril, sparse.csr_array, ContactMap])
def test_grid_search_picks_the_simulated_alpha(truth, to_storage, alpha):
    assert search_best_value(PoissonModel(), to_storage(draw_counts(truth, alpha=alpha))) == alpha


@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"cv": 3}], ids=str)
def test_grid_search_in_parallel_and_with_plain_folds(counts, options):
    assert search_best_value(PoissonModel(), ContactMap(counts), **options) == -3
    assert search_best_value(PoissonModel(), pd.DataFrame(counts), [-3, -2], **options) == -3


def test_grid_search_over_stress_methods_lands_within_a_step(counts):
    assert abs(search_best_value(MetricMDS(), counts) + 3) <= 0.5
    assert (
        abs(-1 / search_best_value(MaxLikelihood3D(), counts, [-1 / alpha for alpha in ALPHAS]) + 3)
        <= 0.5
    )


@pytest.mark.parametrize("to_storage", [np.asarray, np.triu, ContactMap])
def test_balancing_inside_folds_scores_like_balancing_once(truth, to_storage):
    counts = draw_counts(
        truth, per_bin=2000, bias=np.random.default_rng(0).lognormal(0, 0.6, len(truth))
    )
    pipe = make_pipeline(FilterBins(), ICE(), PoissonModel())
    inside = GridSearchCV(pipe, {"poissonmodel__alpha": ALPHAS}, cv=FOLDS).fit(to_storage(counts))
    once = GridSearchCV(PoissonModel(), {"alpha": ALPHAS}, cv=FOLDS)
    once.fit(pipe[:-1].fit_transform(counts))
    assert inside.best_index_ == once.best_index_
    assert inside.best_score_ == pytest.approx(once.best_score_, rel=0.25)


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_held_out_bins_land_within_twice_the_error_of_fitted_ones(model, counts, truth):
    train, test = next(FOLDS.split(counts))
    coords = np.empty_like(truth)
    reference = truth.copy()
    coords[train] = model.fit(counts[np.ix_(train, train)]).coords_
    coords[test] = model.transform(counts[np.ix_(test, train)])
    reference[test] = np.nan
    squared = ((procrustes_align(reference, coords) - truth) ** 2).sum(axis=1)
    assert np.sqrt(squared[test].mean() / squared[train].mean()) < 2


def test_a_structure_feeds_kmeans_as_a_table(counts):
    counts[5] = counts[:, 5] = 0
    steps = FilterBins(), ICE(), PoissonModel(unplaced="interpolate"), KMeans(3, random_state=0)
    pipe = make_pipeline(*steps).set_output(transform="pandas")
    names = [f"bin{k}" for k in range(len(counts))]
    table = pd.DataFrame(counts, names, names)
    labels = pipe.fit_predict(table)
    np.testing.assert_array_equal(pipe.predict(table), labels)
    assert list(pipe[-1].feature_names_in_) == ["x", "y", "z"]
    assert list(pipe[:-1].get_feature_names_out()) == ["x", "y", "z"]
    assert (np.diff(labels) == 0).mean() > 0.8


@pytest.fixture
def table(counts):
    names = [f"bin{index}" for index in range(len(counts))]
    return pd.DataFrame(counts, names, names)


@pytest.mark.parametrize("steps", [[], [FilterBins()]], ids=len)
def test_grid_search_scores_a_dataframe_like_its_array(table, steps):
    grid = {"poissonmodel__alpha": [-3, -2]}
    search = GridSearchCV(make_pipeline(*steps, PoissonModel()), grid, cv=FOLDS, refit=False)
    expected = search.fit(table.to_numpy()).cv_results_["mean_test_score"]
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(search.fit(table).cv_results_["mean_test_score"], expected)


def test_a_pipeline_keeps_the_index(table):
    pipe = make_pipeline(FilterBins(), ICE(), PoissonModel()).set_output(transform="pandas")
    training_table = table.iloc[10:, 10:]
    assert pipe.fit_transform(training_table).index.equals(training_table.index)
    assert pipe.transform(training_table).index.equals(training_table.index)
    assert pipe.transform(table.iloc[:20, 10:]).index.equals(table.index[:20])
    coarse = make_pipeline(Coarsen(2), PoissonModel()).set_output(transform="pandas")
    assert coarse.fit_transform(table).index.equals(table.index[::2])
