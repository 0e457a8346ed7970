"""DiploidContacts and DiploidModel."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from simulations import compute_error, draw_counts, make_confined_walk
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from genome3d import ContactMap, DiploidContacts, DiploidModel
from genome3d.bins import make_bins
from genome3d.datasets import make_genome, make_globule, simulate_counts, simulate_phasing
from genome3d.io import read_diploid
from genome3d.model_selection import select_by_reads, thin

WALKS = make_confined_walk(200, seed=3)


def sample_phased_matrices(counts, rate, seed=0):
    """Return PASTIS's three matrices, with every read end phased at its bin's rate."""
    n_bins = len(counts) // 2
    rows, columns = np.triu_indices(2 * n_bins, 1)
    row_bins = rows % n_bins
    column_bins = columns % n_bins
    row_rate = np.broadcast_to(rate, n_bins)[row_bins]
    column_rate = np.broadcast_to(rate, n_bins)[column_bins]
    probabilities = np.column_stack(
        [
            row_rate * column_rate,
            row_rate * (1 - column_rate),
            (1 - row_rate) * column_rate,
            (1 - row_rate) * (1 - column_rate),
        ]
    )
    rng = np.random.default_rng(seed)
    class_counts = rng.multinomial(counts[rows, columns].astype(int), probabilities)
    both_phased, row_phased, column_phased, unphased = class_counts.T

    phased = np.zeros((2 * n_bins, 2 * n_bins))
    phased[rows, columns] = both_phased
    partial = np.zeros((2 * n_bins, n_bins))
    np.add.at(partial, (rows, column_bins), row_phased)
    np.add.at(partial, (columns, row_bins), column_phased)
    ambiguous = np.zeros((n_bins, n_bins))
    np.add.at(ambiguous, tuple(np.sort([row_bins, column_bins], axis=0)), unphased)
    return ambiguous, partial, phased


AMBIGUOUS, PARTIAL, PHASED = sample_phased_matrices(draw_counts(WALKS, per_bin=6000), 0.1)
READS = DiploidContacts(AMBIGUOUS, PARTIAL, PHASED)


@pytest.fixture(scope="module")
def fitted():
    return DiploidModel().fit(READS)


@given(st.integers(2, 6), st.integers(0, 999))
def test_all_storage_layouts_give_the_same_reads(n_bins, seed):
    rng = np.random.default_rng(seed)
    ambiguous = np.triu(rng.poisson(1, (n_bins, n_bins)))
    partial = rng.poisson(1, (2 * n_bins, n_bins))
    phased = np.triu(rng.poisson(1, (2 * n_bins, 2 * n_bins)))
    contacts = DiploidContacts(
        ambiguous.T, sparse.coo_array(partial.T), phased + np.triu(phased, 1).T
    )
    rows, phases, counts = contacts.reads()
    reversed_ends = DiploidContacts.from_reads(rows[::-1], phases[::-1], contacts.bins, counts)
    for actual in (contacts, reversed_ends):
        np.testing.assert_array_equal(actual.ambiguous.toarray(), ambiguous)
        np.testing.assert_array_equal(actual.partial.toarray(), partial)
        np.testing.assert_array_equal(actual.phased.toarray(), phased)
    assert contacts.pooled().counts.sum() == ambiguous.sum() + partial.sum() + phased.sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "at least one"),
        ({"ambiguous": np.ones((4, 4)), "phased": np.ones((4, 4))}, "phased is 4 x 4"),
        ({"partial": np.ones((4, 4))}, "partial 2n x n"),
        ({"phased": np.ones((5, 5))}, "phased is 5 x 5"),
        ({"partial": -np.ones((4, 2))}, "partial: Negative"),
        ({"phased": np.ones((4, 4)), "lengths": [4]}, "lengths sum to 4"),
    ],
)
def test_invalid_matrices_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        DiploidContacts(**arguments)


@pytest.mark.parametrize("X", [DiploidContacts(AMBIGUOUS), ContactMap(AMBIGUOUS)], ids=repr)
def test_reads_without_any_phase_raise(X):
    with pytest.raises(ValueError, match="the two homologs are not identifiable"):
        DiploidModel().fit(X)


def test_disconnected_homologs_raise():
    with pytest.raises(ValueError, match="No read joins the two homologs"):
        DiploidModel().fit(DiploidContacts(phased=np.kron(np.eye(2), AMBIGUOUS)))


def test_fit_is_robust_to_an_outlier_pixel_and_to_bin_order(fitted):
    ambiguous = AMBIGUOUS.copy()
    ambiguous[5, 80] = 1e5
    order = np.random.default_rng(0).permutation(100)
    coords = DiploidModel().fit_transform(DiploidContacts(ambiguous, PARTIAL, PHASED).select(order))
    assert compute_error(WALKS[np.r_[order, order + 100]], coords) < 1.2 * compute_error(
        WALKS, fitted.coords_
    )


def test_accuracy_matches_initialization_at_the_truth(fitted):
    reference_error = compute_error(WALKS, DiploidModel(init=WALKS).fit_transform(READS))
    assert compute_error(WALKS, fitted.coords_) < 1.25 * reference_error < 0.04
    assert fitted.alpha_ == pytest.approx(-3, abs=0.05)
    means = np.triu(fitted.structure_.count_model.expected_matrix(), 1)
    assert means.sum() - means.trace(100) == pytest.approx(READS.pooled().pairs().sum(), 1e-3)


def test_fit_is_robust_to_biases_uneven_phasing_and_a_segment_without_snps():
    rng = np.random.default_rng(0)
    rate = rng.uniform(0, 0.3, 100)
    rate[40:46] = 0
    bias = np.tile(rng.lognormal(0, 0.4, 100), 2)
    reads = DiploidContacts(
        *sample_phased_matrices(draw_counts(WALKS, per_bin=6000, bias=bias), rate)
    )
    model = DiploidModel().fit(reads)
    assert compute_error(WALKS, model.coords_) < 0.04
    np.testing.assert_allclose(model.phasing_rate_, rate, atol=0.03)


@pytest.mark.parametrize(
    "kinds", [["phased"], ["ambiguous", "phased"], ["ambiguous", "partial"]], ids="+".join
)
def test_any_matrix_may_be_omitted(kinds):
    ambiguous, partial, phased = sample_phased_matrices(draw_counts(WALKS, per_bin=6000), 0.5)
    matrices = {"ambiguous": ambiguous, "partial": partial, "phased": phased}
    reads = DiploidContacts(**{kind: matrices[kind] for kind in kinds})
    assert compute_error(WALKS, DiploidModel().fit_transform(reads)) < 0.06


def test_male_has_one_x_and_one_y():
    bins = make_bins({"chr1": 50, "chr2": 30, "chrX": 40, "chrY": 20})
    is_present = np.repeat([[1, 0, 1], [1, 1, 0]], [80, 40, 20], axis=1).astype(bool).ravel()
    truth = np.full((280, 3), np.nan)
    truth[is_present] = make_genome([50, 30, 20, 50, 30, 40]).coords
    counts = np.asarray(simulate_counts(truth, counts_per_bin=8000))
    rate = np.repeat([0.15, 0], [80, 60])
    reads = DiploidContacts(*sample_phased_matrices(counts, rate), bins=bins)
    model = DiploidModel().fit(reads)
    np.testing.assert_array_equal(model.structure_.placed, is_present)
    assert compute_error(truth, model.coords_) < 0.03
    assert reads.copies(["Y"]).sum(axis=0).tolist() == [2] * 120 + [1] * 20


def test_score_is_the_mean_log_likelihood_of_a_read(fitted):
    held_out = DiploidContacts(*sample_phased_matrices(draw_counts(WALKS, seed=1), 1.0))
    means = np.triu(fitted.structure_.count_model.expected_matrix(), 1) * (1 - np.eye(200, k=100))
    counts = held_out.phased.toarray()[means > 0]
    expected = np.average(np.log(means[means > 0] / means.sum()), weights=counts)
    assert fitted.score(held_out) == pytest.approx(expected, rel=1e-4)
    assert fitted.score(held_out) > DiploidModel(-2, fit_alpha=False).fit(READS).score(held_out)


@pytest.mark.parametrize(
    "check",
    [
        "no_attributes_set_in_init",
        "parameters_default_constructible",
        "get_params_invariance",
        "set_params",
    ],
)
def test_scikit_learn_checks_that_need_no_data(check):
    getattr(estimator_checks, f"check_{check}")("DiploidModel", DiploidModel())


def test_model_supports_clone_pickle_and_pipeline(fitted):
    table = make_pipeline(clone(fitted)).set_output(transform="pandas").fit_transform(READS)
    np.testing.assert_array_equal(table[["x", "y", "z"]], fitted.coords_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).transform(READS), table)


def test_result_is_independent_of_thread_count():
    truth = make_genome([650, 650])
    reads = simulate_phasing(simulate_counts(truth, counts_per_bin=300_000))
    with pytest.warns(match="did not converge"):
        serial, parallel = (
            DiploidModel(init=truth, max_iter=3, n_threads=n_threads).fit_transform(reads)
            for n_threads in (1, 3)
        )
    np.testing.assert_array_equal(serial, parallel)


def compute_separation_profile(coords):
    """Return the smoothed distance between beads 10 bins apart, relative to its median."""
    distances = np.linalg.norm(coords[10:] - coords[:-10], axis=1)[15:-15]
    smoothed = pd.Series(distances).rolling(10, min_periods=1).mean()[9:]
    return np.array(smoothed) / np.nanmedian(distances)


def test_inactive_x_splits_at_dxz4(data):
    reads = read_diploid(data / "cells/bonora2018_patski_chrX_1Mb.npz")
    coords = DiploidModel().fit_transform(reads)
    # In Patski cells, the maternal X is the inactive one.
    active, inactive = map(compute_separation_profile, np.split(coords, 2))
    assert abs(25 + np.nanargmax(inactive) - 75.7) <= 3
    assert np.nanmax(inactive) > 1.3 * np.nanmax(active)


def simulate_distant_homologs(n_bins, seed):
    """Return two globules whose centers are four radii of gyration apart, and their reads."""
    globules = [make_globule(n_bins, random_state=seed + index).coords for index in (0, 1)]
    first, second = (coords - coords.mean(axis=0) for coords in globules)
    offset = [4 * np.sqrt(first.var(axis=0).sum()), 0, 0]
    truth = np.vstack([first, second + offset])
    contacts = ContactMap(draw_counts(truth, seed, per_bin=50_000), lengths=[n_bins, n_bins])
    return truth, simulate_phasing(contacts)


@pytest.mark.parametrize("signs", [[1, 1, -1], [1, -1, -1]], ids=["mirrored", "rotated"])
def test_a_weakly_restrained_homolog_is_reoriented(signs):
    truth, contacts = simulate_distant_homologs(60, seed=0)
    initial_coords = np.vstack([truth[:60], truth[60:] * signs])
    assert compute_error(truth, initial_coords) > 0.15
    assert compute_error(truth, DiploidModel(init=initial_coords).fit(contacts).coords_) < 0.04


def test_a_map_of_one_single_copy_chromosome_gives_one_chain():
    _, contacts = simulate_distant_homologs(30, seed=0)
    assert DiploidModel(single_copy="chain1").fit(contacts).structure_.placed.sum() == 30


def test_homologs_are_validated_by_held_out_reads_and_not_by_bins():
    _, contacts = simulate_distant_homologs(30, seed=0)
    with pytest.raises(TypeError, match=r"held-out bins.*select_by_reads"):
        cross_val_score(DiploidModel(), contacts)
    train, test = thin(contacts)
    assert abs(train.partial + test.partial - contacts.partial).sum() == 0
    assert test.phased.sum() == pytest.approx(0.2 * contacts.phased.sum(), rel=0.1)
    model = DiploidModel(fit_alpha=False)
    assert select_by_reads(model, contacts, values=[-2, -3], n_splits=1).best_value == -3
