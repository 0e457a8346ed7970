"""SingleCellModel, on one homolog and on two."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.utils.estimator_checks import parametrize_with_checks

from genome3d import ContactMap, DiploidContacts, SingleCellModel, Structure
from genome3d.bins import make_bins
from genome3d.datasets import simulate_cell, simulate_phasing
from genome3d.io import read_contacts, read_structure
from genome3d.metrics import procrustes_error
from genome3d.model_selection import thin


def make_lattice_genome(seed):
    """Cut four chains from a random Hamiltonian path on a lattice, and add jitter."""
    rng = np.random.default_rng(seed)
    path = [
        (x, y, z)
        for x in range(10)
        for y in (reversed(range(10)) if x % 2 else range(10))
        for z in (reversed(range(8)) if (x + y) % 2 else range(8))
    ]
    sites = set(path)
    for axis, direction, is_reversed in rng.integers([3, 2, 2], size=(20_000, 3)).tolist():
        if is_reversed:
            path.reverse()
        # A backbite move: join the end to a lattice neighbor, and cut the loop that this closes.
        neighbor = list(path[0])
        neighbor[axis] += 2 * direction - 1
        if tuple(neighbor) in sites:
            index = path.index(tuple(neighbor))
            path[:index] = path[:index][::-1]
    bins = make_bins({"chr1": 2500, "chr2": 1500, "chr3": 2500, "chr4": 1500}, 10)
    return Structure(path + rng.normal(0, 0.1, (800, 3)), bins)


GENOME = make_lattice_genome(0)
CELL = simulate_cell(GENOME, 5000)


@pytest.fixture(scope="module")
def fitted():
    return SingleCellModel().fit(CELL)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([SingleCellModel()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_structure_is_recovered_as_a_chain_without_overlaps(fitted):
    assert procrustes_error(GENOME, fitted.coords_) < 0.1
    bond_lengths = fitted.structure_.steps()
    assert np.median(bond_lengths) == pytest.approx(1)
    assert bond_lengths.max() < 2.5
    assert (pdist(fitted.coords_) < 0.4).sum() < 0.01 * len(GENOME)


def test_false_contacts_are_classified_as_false():
    model = SingleCellModel().fit(simulate_cell(GENOME, 5000, noise=0.08))
    assert procrustes_error(GENOME, model.coords_) < 0.13
    assert 0.03 < model.stretched_ < 0.08


def test_bins_without_contacts_get_a_bead_near_their_chain():
    mask = np.ones(len(CELL), bool)
    mask[:60] = mask[300:320] = False
    coords = SingleCellModel().fit(CELL.with_scaling(None, mask)).coords_
    assert procrustes_error(GENOME.coords[mask], coords[mask]) < 0.15
    assert np.linalg.norm(coords[:60] - coords[60], axis=1).max() < 12


def test_result_is_independent_of_bin_order_thread_count_and_count_scale(fitted):
    order = np.r_[0, np.arange(249, 0, -1), 250:800]
    shuffled = CELL.with_counts(CELL.counts * 2.5).select(order)
    coords = SingleCellModel(n_threads=3).fit(shuffled).coords_
    np.testing.assert_array_equal(coords, fitted.coords_[order])


def test_initializations_differ_most_where_contacts_are_missing():
    mask = np.ones(len(CELL), bool)
    mask[100:130] = False
    model = SingleCellModel(n_init=3).fit(CELL.with_scaling(None, mask))
    squared_distances = [
        ((first - second) ** 2).sum(axis=1) for first, second in combinations(model.ensemble_, 2)
    ]
    expected = np.sqrt(np.mean(squared_distances, axis=0))
    np.testing.assert_allclose(model.structure_.tracks["precision"], expected)
    assert np.median(model.precision_[~mask]) > 2 * np.median(model.precision_[mask])


def test_score_is_high_for_the_same_cell_and_one_half_for_another(fitted):
    assert fitted.score(simulate_cell(GENOME, 2000, random_state=1)) > 0.75
    unrelated_cell = simulate_cell(make_lattice_genome(1), 2000)
    assert fitted.score(unrelated_cell) == pytest.approx(0.5, abs=0.08)


def test_new_bins_are_placed_among_their_partners(fitted):
    rows = np.asarray(simulate_cell(GENOME, 20_000, random_state=1))[::7]
    distances = np.linalg.norm(fitted.transform(rows) - fitted.coords_[::7], axis=1)
    assert np.median(distances) < 0.8


def test_one_disconnected_chromosome_is_excluded_and_many_raise():
    counts = np.asarray(CELL)
    counts[650:, :650] = counts[:650, 650:] = 0
    with pytest.warns(UserWarning, match="No contact joins chr4"):
        model = SingleCellModel().fit(CELL.with_counts(counts))
    np.testing.assert_array_equal(model.structure_.placed, np.arange(800) < 650)
    with pytest.raises(ValueError, match="one at a time"):
        SingleCellModel().fit(ContactMap(CELL.counts, bins=CELL.bins, cis_only=True))


def test_mitochondrial_contig_is_not_placed():
    bins = make_bins({"chr1": 8_000_000, "chrM": 16_000}, 10_000)
    counts = np.pad(np.asarray(CELL), (0, 2))
    counts[800, :800:5] = counts[:800:5, 800] = 1
    placed = SingleCellModel().fit(ContactMap(counts, bins=bins)).structure_.placed
    np.testing.assert_array_equal(placed, np.arange(802) < 800)


def test_missing_phases_are_inferred():
    deep_cell = simulate_cell(GENOME, 10_000)
    model = SingleCellModel().fit(simulate_phasing(deep_cell, 0.2))
    assert list(model.structure_.bins["chrom"].unique()) == [
        "chr1(pat)", "chr2(pat)", "chr1(mat)", "chr2(mat)"
    ]  # fmt: skip
    assert procrustes_error(GENOME, model.coords_) < 0.15
    rows, phases, _ = simulate_phasing(deep_cell, 1).reads()
    is_long_range = rows[1] - rows[0] > 20
    probabilities = model.predict_phases(
        rows[:, is_long_range], np.full_like(rows[:, is_long_range], -1)
    )
    assert (
        np.mean(
            probabilities.argmax(axis=1) == 2 * phases[0, is_long_range] + phases[1, is_long_range]
        )
        > 0.85
    )
    assert not model.predict_phases([[0], [99]], [[1], [-1]])[0, :2].any()


def test_fit_succeeds_when_coarser_levels_have_no_contacts():
    reads = DiploidContacts.from_reads(
        rows=[[0, 2, 4], [1, 3, 5]], phases=[[0, 1, 0], [0, 1, 1]], bins=make_bins({"chr1": 1100})
    )
    assert SingleCellModel(tol=0.05).fit(reads).structure_.placed.all()


def test_diploid_cell_without_phases_raises():
    with pytest.raises(ValueError, match="No read has a phased end"):
        SingleCellModel().fit(DiploidContacts(CELL.counts))


def test_real_cell_matches_published_model_and_predicts_held_out_contacts(data):
    cell = read_contacts(data / "cells/stevens2017_cell1.pairs.gz", resolution="500kb")
    train, test = thin(cell, 0.1)
    model = SingleCellModel().fit(train)
    published = read_structure(data / "cells/stevens2017_cell1_published_100kb.3dg.gz")
    assert model.structure_.placed.all()
    assert procrustes_error(published.resample(cell.bins), model.coords_) < 0.15
    assert model.score(test) > 0.75
