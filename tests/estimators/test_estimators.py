"""What holds for every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, squareform
from simulations import compute_error, draw_counts, make_confined_walk
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_poisson_deviance

import genome3d.estimators
from genome3d import ContactMap, MaxLikelihood3D, MetricMDS, PoissonModel, ShortestPathMDS
from genome3d.bins import make_bins
from genome3d.preprocessing import Coarsen

ESTIMATORS = [getattr(genome3d, name)() for name in genome3d.estimators.__all__]
ITERATIVE = [model for model in ESTIMATORS if "init" in model.get_params()]


def shorten_sampling(model):
    """Return a clone, with short Markov chains if it samples. Invariances hold at any length."""
    if isinstance(model, genome3d.PosteriorSampler):
        return clone(model).set_params(n_samples=16, n_warmup=10, n_steps=10)
    return clone(model)


@pytest.fixture(params=ESTIMATORS, ids=repr)
def model(request):
    return clone(request.param)


@pytest.fixture(params=ITERATIVE, ids=repr)
def iterative(request):
    return clone(request.param)


@pytest.mark.filterwarnings("ignore:PosteriorSampler's chains have not mixed")
def test_storage_and_scale_do_not_change_the_shape(model, counts):
    model = shorten_sampling(model)
    expected = model.fit(counts).coords_
    assert expected.shape == (len(counts), 3)
    assert expected.dtype == np.float64
    for equivalent in (
        np.triu(counts),
        sparse.coo_array(np.tril(counts)),
        pd.DataFrame(counts.astype(np.int32)),
        ContactMap(counts),
        counts + 1e4 * np.eye(len(counts)),
        counts * 1e-7,
        counts * 3.7e11,
    ):
        np.testing.assert_allclose(model.fit(equivalent).coords_, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:PosteriorSampler's chains have not mixed")
def test_thread_count_does_not_change_a_bit(model):
    model = shorten_sampling(model)
    counts = draw_counts(make_confined_walk(750, 0), per_bin=300)
    one, three = (model.set_params(n_threads=k).fit(counts).coords_ for k in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_input_is_not_modified(model, counts):
    for matrix in (counts.copy(), sparse.csr_array(counts)):
        model.fit(matrix).score(matrix)
        np.testing.assert_array_equal(sparse.csr_array(matrix).toarray(), counts)


def test_empty_bins_stay_as_nan_rows(model, counts):
    empty = [0, 50, 51, 199]
    counts[empty] = counts[:, empty] = 0
    counts[50, 50] = 9
    assert np.flatnonzero(np.isnan(model.fit(counts).coords_).any(axis=1)).tolist() == empty
    filled = model.set_params(unplaced="interpolate").fit(counts).coords_
    np.testing.assert_allclose(filled[50], (2 * filled[49] + filled[52]) / 3)


def test_bins_in_any_order_keep_their_rows(model, counts):
    bins = make_bins({"a": 200_000}, 1000)
    order = np.random.default_rng(0).permutation(200)
    expected = model.fit(ContactMap(counts, bins=bins)).coords_[order]
    shuffled = ContactMap(counts[np.ix_(order, order)], bins=bins.iloc[order])
    np.testing.assert_allclose(model.fit(shuffled).coords_, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("matrix", [np.ones((90, 90)), np.eye(33, k=1), np.ones((4, 4))], ids=len)
def test_degenerate_maps_get_finite_results(model, matrix):
    assert np.isfinite(model.fit(matrix).coords_).all()
    assert np.isfinite(model.score(matrix))


def make_counts_with_value(row, column, value):
    counts = np.ones((6, 6))
    counts[row, column] = value
    return counts


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (make_counts_with_value(1, 2, -1), r"Negative .*\(1, 2\)"),
        (make_counts_with_value(1, 2, np.inf), "Infinite"),
        (make_counts_with_value(1, 2, 5), r"not symmetric: entry \(1, 2\) is 5"),
        (np.ones((6, 5)), "square"),
        (np.ones(6), "2D"),
        (np.zeros((6, 6)), "all zero"),
        (np.eye(6), "all zero"),
        (np.ones((3, 3)), "too small"),
        (np.ones((0, 0)), "too small"),
    ],
)
def test_bad_input_is_named(model, matrix, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(matrix)


def test_components_of_one_chain_are_joined_with_a_warning(model, counts):
    counts[:120, 120:] = counts[120:, :120] = 0
    with pytest.warns(UserWarning, match="2 connected components .* after chain1:119-120"):
        coords = model.fit(counts).coords_
    across = cdist(coords[:120], coords[120:])
    assert across[-1, 0] < np.quantile(across, 0.02)


def test_chromosomes_without_contacts_between_them_are_refused_by_name(model, counts):
    counts[:120, 120:] = counts[120:, :120] = 0
    bins = make_bins({"chrA": 1200, "chrB": 800}, 10)
    with pytest.raises(ValueError, match=r"chrA:0-1,200; chrB:0-800"):
        model.fit(ContactMap(counts, bins=bins))


def test_non_convergence_warns(iterative, counts):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not iterative.set_params(max_iter=2).fit(counts).converged_


def test_a_wrong_sign_suggests_the_intended_value():
    with pytest.raises(ValueError, match=r"negative .* Did you mean alpha=-2 or alpha=-0.5"):
        PoissonModel(alpha=0.5).fit(np.ones((5, 5)))
    with pytest.raises(ValueError, match=r"Did you mean alpha=-3 "):
        MetricMDS(alpha=3).fit(np.ones((5, 5)))
    for estimator_type in (MaxLikelihood3D, ShortestPathMDS):
        with pytest.raises(ValueError, match=r"positive .* Did you mean alpha=0.333 "):
            estimator_type(alpha=-3).fit(np.ones((5, 5)))


@pytest.mark.parametrize(
    "parameter",
    [{"n_init": 0}, {"tol": -1}, {"solver": "newton"}, {"init": "pca"}, {"n_threads": 0}],
    ids=str,
)
def test_bad_parameters_are_named(iterative, parameter):
    with pytest.raises(ValueError, match=f"{next(iter(parameter))} must be"):
        iterative.set_params(**parameter).fit(np.ones((5, 5)))


def test_initializations_form_an_aligned_ensemble_for_any_n_jobs(counts):
    serial, parallel = (PoissonModel(n_init=3, n_jobs=k).fit(counts) for k in (1, 2))
    np.testing.assert_array_equal(serial.ensemble_, parallel.ensemble_)
    deviation = np.abs(serial.ensemble_ - serial.coords_).max(axis=(1, 2))
    assert sorted(deviation > 0) == [False, True, True]
    assert deviation.max() < 0.2


def test_warm_starts_of_any_resolution(counts, truth):
    contacts = ContactMap(counts, bins=make_bins({"chr1": 200_000}, 1000))
    cold = PoissonModel().fit(contacts)
    coarse = PoissonModel().fit(Coarsen(2).fit_transform(contacts))
    incomplete = np.where(np.arange(200)[:, None] % 9 == 0, np.nan, truth * 1e4)
    for init in (cold.coords_, cold.structure_, incomplete, coarse.structure_, coarse.coords_):
        assert compute_error(cold.coords_, PoissonModel(init=init).fit(contacts).coords_) < 0.02
    assert PoissonModel(init=cold.structure_).fit(contacts).n_iter_ < cold.n_iter_ / 2


def test_fitted_bins_get_their_own_coordinates_back(model, counts):
    coords = model.fit_transform(counts)
    np.testing.assert_array_equal(coords, model.coords_)
    order = np.random.default_rng(0).permutation(len(counts))
    restored = pickle.loads(pickle.dumps(model))
    for rows in (np.arange(200), order, order[:7]):
        np.testing.assert_array_equal(restored.transform(counts[rows]), coords[rows])


def test_a_square_block_of_new_bins_is_not_taken_for_the_training_map(counts, truth):
    model = PoissonModel().fit(counts[::2, ::2])
    coords = np.empty_like(truth)
    coords[::2] = model.coords_
    coords[1::2] = model.transform(counts[1::2, ::2])
    assert compute_error(truth, coords) < 1.5 * compute_error(truth[::2], model.coords_)


def test_score_is_minus_the_deviance_of_the_predicted_map(model, counts):
    counts[3, 9] = counts[9, 3] = np.nan
    counts[20] = counts[:, 20] = 0
    contacts = ContactMap(counts, bias=np.linspace(1, 1.5, len(counts)))
    observed = squareform(counts, checks=False)
    expected = squareform(model.fit(contacts).predict_contacts(), checks=False)
    is_used = ~np.isnan(observed + expected)
    assert expected[is_used].sum() == pytest.approx(observed[is_used].sum(), rel=1e-5)
    deviance = mean_poisson_deviance(observed[is_used], expected[is_used])
    assert model.score(contacts) == pytest.approx(-deviance, rel=1e-4)
    assert model.score(counts) == pytest.approx(-deviance, rel=1e-4)


def test_score_of_new_bins_is_the_deviance_where_they_are_placed(counts):
    is_new = np.arange(200) % 4 == 0
    model = PoissonModel().fit(counts[np.ix_(~is_new, ~is_new)])
    block = counts[np.ix_(is_new, ~is_new)]
    distance = np.linalg.norm(model.transform(block)[:, None] - model.coords_, axis=2)
    deviance = mean_poisson_deviance(block.ravel(), model.beta_ * distance.ravel() ** -3)
    assert model.score(block) == pytest.approx(-deviance, rel=1e-4)


def test_a_map_of_other_bins_is_refused(counts):
    first, second = (ContactMap(counts, bins=make_bins({name: 2000}, 10)) for name in "ab")
    with pytest.raises(ValueError, match="other bins"):
        PoissonModel().fit(first).transform(second)
