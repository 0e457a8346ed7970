"""The default model, on conformations simulated in plain NumPy and on public maps."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from simulations import compute_error, draw_counts
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import GridSearchCV, KFold

from genome3d import ContactMap, PoissonModel, PopulationModel
from genome3d.bins import make_bins
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts, read_ensemble, read_structure, write_contacts
from genome3d.metrics import procrustes_error
from genome3d.model_selection import thin
from genome3d.preprocessing import prepare

LENGTHS = (110, 70)
COMPARTMENTS = np.sign(np.sin(np.arange(180) / 4.5))
BINS = make_bins({"chr1": 11_000_000, "chr2": 7_000_000}, 100_000)


@pytest.fixture(scope="module")
def rms_distances():
    """The condensed RMS distances of 3,000 pairs of random walks with separated compartments."""
    rng = np.random.default_rng(0)
    compartment_profile = np.convolve(COMPARTMENTS, [0.25, 0.5, 0.25], "same")[:, None]
    squared_distances = []
    for _ in range(3000):
        walks = [rng.normal(size=(length, 3)).cumsum(axis=0) for length in LENGTHS]
        coords = np.vstack([walk - walk.mean(axis=0) + 4 * rng.normal(size=3) for walk in walks])
        compartment_offsets = compartment_profile * 1.5 * rng.normal(size=3)
        squared_distances.append(pdist(coords + compartment_offsets, "sqeuclidean"))
    return np.sqrt(np.mean(squared_distances, axis=0))


@pytest.fixture(scope="module")
def deep_map(rms_distances):
    return make_map(sample_counts(rms_distances, seed=0))


@pytest.fixture(scope="module")
def model(deep_map):
    return PopulationModel().fit(deep_map)


def make_map(condensed_counts, **options):
    return ContactMap(squareform(condensed_counts), bins=BINS, bias=np.ones(180), **options)


def sample_counts(rms_distances, seed, counts_per_bin=20_000):
    frequencies = rms_distances**-4
    return np.random.default_rng(seed).poisson(
        counts_per_bin * 90 * frequencies / frequencies.sum()
    )


def condense(matrix):
    return squareform(matrix, checks=False)


def compute_log_error(rms_distances, model):
    return np.std(np.log(condense(model.mean_distances()) / rms_distances))


def test_mean_distances_are_recovered_and_deviance_is_near_the_noise_floor(
    rms_distances, deep_map, model
):
    assert compute_log_error(rms_distances, model) < 0.03
    held_out = sample_counts(rms_distances, seed=1)
    deviance = mean_poisson_deviance(held_out, condense(model.predict_contacts()))
    assert model.score(make_map(held_out)) == pytest.approx(-deviance, rel=1e-3)
    frequencies = rms_distances**-4
    noise_floor = mean_poisson_deviance(held_out, frequencies * held_out.sum() / frequencies.sum())
    assert deviance < 1.25 * noise_floor
    single_structure = PoissonModel(fit_alpha=True).fit(deep_map)
    assert -single_structure.score(make_map(held_out)) > 1.25 * noise_floor


def test_embedding_preserves_the_ranks_of_the_distances(rms_distances, model):
    chr1_distances = condense(squareform(rms_distances)[:110, :110])
    assert spearmanr(pdist(model.coords_[:110]), chr1_distances)[0] > 0.9
    assert np.median(model.structure_.steps()) == pytest.approx(1)
    assert model.spread_ > 0


def test_shallow_map_gives_the_mean_distances(rms_distances):
    contacts = make_map(sample_counts(rms_distances, seed=0, counts_per_bin=300))
    assert compute_log_error(rms_distances, PopulationModel().fit(contacts)) < 0.1


def test_normalized_map_gives_the_mean_distances(rms_distances):
    frequencies = rms_distances**-4
    contacts = make_map(frequencies / frequencies.max())
    assert compute_log_error(rms_distances, PopulationModel().fit(contacts)) < 0.04


def test_banded_map_gives_the_mean_distances_within_the_band(rms_distances):
    contacts = make_map(sample_counts(rms_distances, seed=0), max_separation=3_000_000)
    actual = condense(PopulationModel().fit(contacts.select(range(110))).mean_distances())
    expected = condense(squareform(rms_distances)[:110, :110])
    is_in_band = pdist(np.arange(110)[:, None]) <= 30
    assert np.std(np.log(actual / expected)[is_in_band]) < 0.03


def test_regions_and_samples_are_in_the_units_of_the_mean_distances(model):
    distances = model.mean_distances()
    assert np.median(np.delete(distances.diagonal(1), 109)) == pytest.approx(1)
    assert_allclose(model.mean_distances("chr2:1Mb-2Mb", "chr1"), distances[120:130, :110])
    assert_allclose(model.mean_distances([3, 150]), distances[np.ix_([3, 150], [3, 150])])
    conformations = model.sample(1500, region=["chr1:0-500kb", "chr2:1Mb-1.5Mb"])
    mean_squares = np.mean([pdist(coords) ** 2 for coords in conformations], axis=0)
    bin_indices = np.r_[0:5, 120:125]
    expected = distances[np.ix_(bin_indices, bin_indices)]
    assert_allclose(squareform(mean_squares) ** 0.5, expected, rtol=0.06)
    assert_array_equal(model.sample(2, random_state=5), model.sample(2, random_state=5))
    with pytest.raises(ValueError, match="at least 1"):
        model.sample(0)


def test_raw_counts_go_through_prepare(rms_distances):
    bias = np.random.default_rng(0).lognormal(0, 0.4, 180)
    bias[40] = 1e-3
    means = condense(np.outer(bias, bias)) * sample_counts(rms_distances, seed=0)
    raw_map = ContactMap(squareform(np.random.default_rng(1).poisson(means)), bins=BINS)
    from_raw = PopulationModel().fit(raw_map)
    from_prepared = PopulationModel().fit(prepare(raw_map))
    assert_array_equal(from_raw.mean_distances(), from_prepared.mean_distances())
    assert np.isnan(from_raw.mean_distances()[40]).all()
    assert_allclose(from_raw.coords_[40], from_raw.coords_[[39, 41]].mean(axis=0))
    assert np.ptp(PopulationModel(fit_bias=False).fit(prepare(raw_map, "none")).bias_) == 0


def test_anchor_changes_only_the_embedding(deep_map, model):
    anchored = PopulationModel(anchor=100).fit(deep_map)
    assert_array_equal(anchored.mean_distances(), model.mean_distances())
    assert compute_error(model.coords_, anchored.coords_) > 0.05


def test_fit_bias_sets_the_variance_of_the_biases(deep_map, model):
    fixed_bias = PopulationModel(fit_bias=False).fit(deep_map).bias_
    free_bias = PopulationModel(fit_bias=True).fit(deep_map).bias_
    assert 0 == np.std(fixed_bias) < np.std(model.bias_) < np.std(free_bias)


@pytest.mark.parametrize("container", [ContactMap, np.asarray])
def test_new_bins_are_predicted_from_the_population(rms_distances, container):
    contacts = container(squareform(sample_counts(rms_distances, seed=0))[:110, :110])
    is_new = np.arange(110) % 5 == 2
    training_map = contacts[np.ix_(~is_new, ~is_new)]
    new_rows = contacts[np.ix_(is_new, ~is_new)]
    model = PopulationModel().fit(training_map)
    single_structure = PoissonModel(fit_alpha=True).fit(training_map)
    assert model.score(new_rows) > single_structure.score(new_rows)
    coords = np.empty((110, 3))
    coords[~is_new] = model.coords_
    coords[is_new] = model.transform(new_rows)
    expected = PopulationModel().fit(contacts).coords_
    assert compute_error(expected, coords) < 1.1 * compute_error(expected[~is_new], model.coords_)


def test_cross_validation_finds_alpha(deep_map):
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(PopulationModel(), {"alpha": [-4, -2, -1]}, cv=folds)
    assert search.fit(deep_map).best_params_ == {"alpha": -4}


def test_cluster_approximation_is_accurate_and_independent_of_threads(
    monkeypatch, rms_distances, deep_map, model
):
    # Lower the size thresholds, so that this small map uses clusters and several threads.
    monkeypatch.setattr("genome3d._models.population.model._MIN_SOURCES", 64)
    monkeypatch.setattr("genome3d._models.population.model._PAIR_BUDGET", 0)
    monkeypatch.setattr("genome3d._kernels.tiles.tiling._MIN_TILES_PER_THREAD", 10)
    serial = PopulationModel(n_threads=1).fit(deep_map)
    parallel = PopulationModel(n_threads=3).fit(deep_map)
    assert_array_equal(serial.coords_, parallel.coords_)
    approximate_error = compute_log_error(rms_distances, serial)
    assert approximate_error != compute_log_error(rms_distances, model)
    assert approximate_error < 0.04


def test_interrupted_fit_resumes_with_an_identical_result(monkeypatch, tmp_path, deep_map, model):
    replace_file = Path.replace
    saved_bead_counts = []

    def interrupt_after_checkpoint(temporary_path, path):
        replace_file(temporary_path, path)
        with np.load(path) as checkpoint:
            saved_bead_counts.append(len(checkpoint["modes"]))
        if len(saved_bead_counts) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt_after_checkpoint)
    estimator = PopulationModel(checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(deep_map)
    assert_array_equal(estimator.fit(deep_map).coords_, model.coords_)
    assert saved_bead_counts == [90]  # The coarse level was fitted only once.
    assert not list(tmp_path.iterdir())


def test_single_structure_is_recovered(truth, counts):
    model = PopulationModel().fit(prepare(ContactMap(counts), "none"))
    assert compute_error(truth, model.coords_) < 0.03
    assert model.sharpening_ == pytest.approx(4 / 3, abs=0.05)


def test_circular_joins_the_ends_of_a_chain():
    angles = np.linspace(0, 5.6, 100)
    counts = draw_counts(
        np.column_stack([np.cos(angles), np.sin(angles), 0.01 * angles]), per_bin=200
    )
    linear_ends = PopulationModel().fit(counts).coords_[[0, -1]]
    ring_ends = PopulationModel(circular=["chain1"]).fit(counts).coords_[[0, -1]]
    assert pdist(ring_ends) < 5 < pdist(linear_ends)


def test_break_separates_consecutive_bins(truth):
    broken_chain = np.vstack([truth[:100], truth[:99:-1] + np.array([6, 0, 0])])
    contacts = prepare(ContactMap(draw_counts(broken_chain, per_bin=5000)), "none")
    coords = PopulationModel().fit(contacts.with_breaks(np.arange(200) == 99)).coords_
    assert pdist(coords[99:101]) == pytest.approx(pdist(broken_chain[99:101]), rel=0.2)


@pytest.mark.parametrize("length", [1, 2, 5])
def test_map_of_short_contigs_is_fitted(truth, counts, length):
    contacts = prepare(ContactMap(counts, lengths=[length] * (len(counts) // length)), "none")
    assert compute_error(truth, PopulationModel().fit(contacts).coords_) < 0.2


def test_fit_command_writes_conformations_and_a_model_that_other_commands_read(run, deep_map):
    write_contacts(deep_map, "map.cool")
    assert "may overlap" in run("fit", "map.cool", "-o", "cells.cif", "--cells", 7)["Output"]
    conformations = read_ensemble("cells.cif")
    assert len(conformations) == 7
    assert compute_error(conformations[0], conformations[1].coords) > 0.3
    run("fit", "map.cool", "-o", "fit.model")
    expected = PopulationModel().fit(read_contacts("map.cool")).mean_distances()
    assert_allclose(np.sqrt(read_structure("fit.model").count_model.squared_matrix()), expected)
    run("fit", "map.cool", "-o", "fit.tsv")
    assert float(run("compare", "fit.model", "fit.tsv")["Procrustes error"]) == 0
    assert run("report", "fit.model", "map.cool")
    assert run("simulate", "fit.model", "-o", "simulated.cool")


def test_replicates_give_the_same_population_and_embedding(data):
    paths = sorted((data / "replicates").glob("*.gz"))
    first, second = (PopulationModel().fit(prepare(read_contacts(path))) for path in paths)
    distance_ratios = condense(first.mean_distances()) / condense(second.mean_distances())
    assert np.nanstd(np.log(distance_ratios)) < 0.022
    assert procrustes_error(first.coords_, second.coords_) < 0.045


def test_detrended_mean_distances_agree_with_microscopy(data):
    directory = data / "imaging/takei2021"
    model = PopulationModel().fit(read_contacts(directory / "chr8_bonev2017_deep_25kb.txt.gz"))
    bin_indices = np.loadtxt(directory / "chr8_loci_mm10.bed", usecols=1, dtype=int) // 25_000
    distances = pd.DataFrame(
        {
            "model": condense(model.mean_distances(bin_indices)),
            "microscopy": condense(np.loadtxt(directory / "chr8_median_nm.tsv")),
        }
    )
    separations = pdist(bin_indices[:, None])
    detrended = distances / distances.groupby(separations).transform("mean")
    assert detrended.corr("spearman")["model"]["microscopy"] > 0.82


@pytest.fixture(scope="module")
def shallow_models(data):
    """The fits of two halves of the reads of a sparse map."""
    halves = thin(read_contacts(data / "maps/mouse_chr1_20kb_sparse.cool"), 0.5)
    return [PopulationModel().fit(prepare(half)) for half in halves]


def test_shallow_chromosome_has_bounded_bonds_and_reproducible_distances(shallow_models):
    for model in shallow_models:
        joins_adjacent_bins = np.diff(model.structure_.bonds()).ravel() == 1
        assert model.structure_.steps()[joins_adjacent_bins].max() < 10
    bin_indices = np.arange(0, 9000, 20)
    first, second = (condense(model.mean_distances(bin_indices)) for model in shallow_models)
    assert np.nanstd(np.log(first / second)) < 0.1


def test_embedding_of_a_shallow_chromosome_is_reproducible(shallow_models):
    first, second = shallow_models
    assert procrustes_error(first.structure_, second.structure_) < 0.1


@pytest.mark.parametrize("seed", [3, 4, 6])
def test_embedding_has_no_loop_of_inverted_chirality(seed):
    truth = make_genome([120, 80], random_state=seed // 3)
    counts = simulate_counts(truth, counts_per_bin=5000, random_state=seed)
    # An inverted loop gives an error of 0.05 to 0.06.
    assert compute_error(truth, PopulationModel().fit(counts).coords_) < 0.045
