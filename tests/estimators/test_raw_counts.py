"""The single-structure estimators on raw counts: normalization, and the alpha of a genome."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from simulations import compute_error, draw_counts, make_confined_walk
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_validate
from test_estimators import ESTIMATORS

from genome3d import ContactMap, MaxLikelihood3D, PoissonModel, PopulationModel
from genome3d.datasets import make_helix
from genome3d.io import read_contacts
from genome3d.preprocessing import Coarsen, prepare
from genome3d.preprocessing._bias_evidence import estimate_bias_exponent

SINGLE_STRUCTURE = [model for model in ESTIMATORS if not isinstance(model, PopulationModel)]

pytestmark = pytest.mark.filterwarnings("ignore:PosteriorSampler's chains")


@pytest.fixture(scope="module")
def bias(truth):
    return np.random.default_rng(0).lognormal(0, 0.8, len(truth))


@pytest.fixture(scope="module")
def biased_counts(truth, bias):
    return draw_counts(truth, per_bin=5000, bias=bias)


@pytest.fixture(scope="module")
def human(data):
    """The raw human genome at 5 Mb."""
    path = data / "genomes" / "rao2014_GM12878_primary_genome_2500kb_hg19.cool"
    return Coarsen(2).fit_transform(read_contacts(path))


@pytest.mark.parametrize("model", SINGLE_STRUCTURE, ids=repr)
def test_biased_counts_are_fitted_as_prepared(model, biased_counts):
    expected = clone(model).fit(prepare(ContactMap(biased_counts[:90, :90])))
    fitted = clone(model).fit(biased_counts[:90, :90])
    is_placed = expected.structure_.placed
    np.testing.assert_allclose(fitted.coords_[is_placed], expected.coords_[is_placed])


@pytest.mark.parametrize("normalize", ["ice", "scn"])
def test_a_named_balancing_is_applied_without_evidence(counts, normalize):
    expected = prepare(ContactMap(counts), normalize).bias
    np.testing.assert_allclose(PoissonModel(normalize=normalize).fit(counts).bias_, expected)


def test_normalize_none_keeps_the_biases_in_the_structure(truth, biased_counts):
    raw_fit = PoissonModel(normalize="none").fit(biased_counts)
    assert np.nanstd(raw_fit.bias_) == 0
    default_error = compute_error(truth, PoissonModel().fit(biased_counts).coords_)
    assert default_error < compute_error(truth, raw_fit.coords_) / 2


def test_an_unknown_normalization_is_named(counts):
    with pytest.raises(ValueError, match="normalize must be 'auto' or 'ice' or 'scn' or 'none'"):
        PoissonModel(normalize=True).fit(counts)


@pytest.mark.parametrize("seed", range(12))
def test_counts_without_biases_are_not_balanced(seed):
    rng = np.random.default_rng(seed)
    n_bins = int(rng.integers(30, 150))
    shapes = (
        make_confined_walk(n_bins, seed),
        make_helix(n_bins).coords,
        rng.normal(size=(n_bins, 3)).cumsum(axis=0),
        rng.normal(size=(n_bins, 3)),
    )
    for shape in shapes:
        per_bin = 10 ** rng.uniform(2, 5)
        counts = draw_counts(shape, seed, alpha=rng.uniform(-4, -2), per_bin=per_bin)
        assert estimate_bias_exponent(ContactMap(counts)) == 0


def test_moderate_biases_are_shrunk(truth):
    bias = np.random.default_rng(1).lognormal(0, 0.2, len(truth))
    counts = draw_counts(truth, per_bin=5000, bias=bias)
    assert 0 < estimate_bias_exponent(ContactMap(counts)) < 1
    errors = {
        normalize: compute_error(truth, PoissonModel(normalize=normalize).fit(counts).coords_)
        for normalize in ("auto", "scn", "none")
    }
    assert min(errors, key=errors.get) == "auto"


def test_the_evidence_of_a_real_genome_survives_storage_and_folds(human):
    matrix = np.asarray(human)
    np.fill_diagonal(matrix, 0)
    train, _ = next(KFold(3, shuffle=True, random_state=0).split(matrix))
    order = np.random.default_rng(0).permutation(len(human))
    for contacts in (
        human,
        human.select(order),
        ContactMap(matrix * 1e-6),
        ContactMap(matrix[np.ix_(train, train)]),
    ):
        assert estimate_bias_exponent(contacts) == 1


def test_biases_are_learned_inside_folds_and_applied_by_transform(truth, bias, biased_counts):
    folds = KFold(5, shuffle=True, random_state=0)
    train, test = next(folds.split(truth))
    errors = {}
    for normalize in ("auto", "none"):
        model = PoissonModel(normalize=normalize)
        results = cross_validate(model, biased_counts, cv=[(train, test)], return_estimator=True)
        fitted = results["estimator"][0]
        new_coords = fitted.transform(biased_counts[np.ix_(test, train)])
        errors[normalize] = compute_error(truth[test], new_coords)
        if normalize == "auto":
            assert spearmanr(fitted.bias_, bias[train], nan_policy="omit")[0] > 0.8
            assert errors["auto"] < 2 * compute_error(truth[train], fitted.coords_)
    assert errors["auto"] < errors["none"]


def test_the_radius_of_a_raw_genome_is_not_its_coverage(human):
    matrix = np.asarray(human)
    coords = MaxLikelihood3D(alpha=1.0).fit(matrix).coords_
    radius = np.linalg.norm(coords, axis=1)
    assert abs(spearmanr(radius, matrix.sum(axis=0), nan_policy="omit")[0]) < 0.5


@pytest.mark.parametrize("to_storage", [lambda contacts: contacts, np.asarray], ids=["map", "bare"])
def test_pm2_keeps_the_chromosomes_of_a_mammal_extended(human, to_storage):
    model = PoissonModel(fit_alpha=True).fit(to_storage(human))
    assert model.converged_
    assert -3.5 < model.alpha_ < -1.2
    is_placed = model.structure_.placed
    coords = model.coords_[is_placed]
    names = human.bins["chrom"].to_numpy()[is_placed]
    variances = [coords[names == name].var(axis=0).sum() for name in set(names)]
    assert 0.15 < np.sqrt(np.median(variances) / coords.var(axis=0).sum()) < 0.7


def test_flat_trans_counts_do_not_change_alpha(truth):
    means = squareform(1000 * pdist(truth) ** -2.5)
    chains = np.arange(200) // 50
    means[chains[:, None] != chains] = 0.5
    counts = np.triu(np.random.default_rng(0).poisson(means))
    model = PoissonModel(fit_alpha=True).fit(ContactMap(counts, lengths=[50] * 4))
    assert model.alpha_ == pytest.approx(-2.5, abs=0.05)


def test_masked_bins_at_the_ends_follow_their_reads(truth):
    bias = np.ones(200)
    bias[:6] = 0.02
    bias[-6:] = 0.02
    contacts = ContactMap(draw_counts(truth, per_bin=1e5, bias=bias))
    model = PoissonModel(normalize="scn").fit(contacts)
    assert np.isnan(model.bias_[bias < 1]).all()
    assert pdist(model.coords_).min() > 0.05
    assert np.linalg.norm(np.diff(model.coords_, axis=0), axis=1).max() < 2
    for end, anchor in ((0, 6), (-1, -7)):
        true_distances = np.linalg.norm(truth - truth[end], axis=1)
        errors = [
            np.abs(np.linalg.norm(model.coords_ - model.coords_[row], axis=1) - true_distances)
            for row in (end, anchor)
        ]
        assert errors[0].mean() < errors[1].mean() / 2
