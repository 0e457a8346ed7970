import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from simulations import draw_counts
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from genome3d import ContactMap, MaxLikelihood3D, MetricMDS, PoissonModel
from genome3d.model_selection import dscc_scorer, select_by_reads, thin
from genome3d.preprocessing import ICE, FilterBins


def test_thinning_splits_reads_and_preserves_unmeasured_pairs(counts):
    counts[1, 5] = counts[5, 1] = np.nan
    contacts = ContactMap(counts, lengths=[120, 80], bias=np.linspace(1, 2, 200))
    train, test = thin(contacts, 0.25)
    np.testing.assert_allclose(np.asarray(train) + np.asarray(test), np.asarray(contacts))
    assert test.counts.sum() / contacts.counts.sum() == pytest.approx(0.25, abs=0.005)
    assert test.lengths.tolist() == [120, 80]


def test_normalized_values_cannot_be_thinned(counts):
    with pytest.raises(ValueError, match="raw counts"):
        thin(counts / 7)


def test_alpha_is_selected_and_refitted_on_all_reads(truth):
    counts = draw_counts(truth, alpha=-2.5)
    selection = select_by_reads(PoissonModel(), counts, n_splits=2)
    assert selection.best_value == -2.5
    assert selection.scores.shape == (len(selection.values), 2)
    expected = PoissonModel(alpha=-2.5).fit(counts).coords_
    np.testing.assert_array_equal(selection.best_estimator.coords_, expected)


def test_default_grid_follows_the_alpha_convention_of_a_pipeline(truth):
    pipeline = make_pipeline(FilterBins(), ICE(), MaxLikelihood3D())
    selection = select_by_reads(pipeline, draw_counts(truth, alpha=-2, per_bin=1e5), n_splits=1)
    assert selection.best_estimator[-1].alpha_ == selection.best_value
    assert selection.best_value == pytest.approx(0.5, abs=0.11)


def test_selection_accepts_any_parameter_and_scorer(truth):
    counts = draw_counts(truth, per_bin=200)
    values = ["ignore", "bound"]
    selection = select_by_reads(MetricMDS(), counts, "zeros", values, scoring=dscc_scorer, n_jobs=2)
    assert selection.best_value == "bound"


def test_dscc_scorer_on_reads_and_on_bins(counts):
    model = PoissonModel().fit(counts)
    frequency = squareform(counts)
    expected = spearmanr(-frequency[frequency > 0], pdist(model.coords_)[frequency > 0])[0]
    assert dscc_scorer(model, counts) == pytest.approx(expected)
    folds = KFold(3, shuffle=True, random_state=0)
    scores = cross_val_score(model, counts, cv=folds, scoring=dscc_scorer)
    np.testing.assert_allclose(scores, expected, atol=0.03)
