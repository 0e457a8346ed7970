"""NucleusModel, on maps of known ensembles."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from dask.distributed import LocalCluster
from force_fields import CPU, THERMAL_STEPS, make_force_field
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from sklearn.base import clone

from genome3d import ContactMap, NucleusModel, PopulationModel
from genome3d._kernels.dynamics.system import LABEL_SPACING
from genome3d._models.nucleus import multilevel, targets
from genome3d._models.nucleus.pair_table import PairTable
from genome3d._models.nucleus.sampler import Sampler
from genome3d.bins import make_bins
from genome3d.cli import main
from genome3d.io import read_structure, write_contacts

LENGTHS = [24, 16, 12, 8]
BINS = make_bins({f"chr{k}": n * 2_000_000 for k, n in enumerate(LENGTHS, 1)}, 2_000_000)
CHROMOSOMES = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
BEAD_BINS = np.concatenate([np.tile(np.flatnonzero(k == CHROMOSOMES), 2) for k in range(4)])
BEAD_COPIES = np.concatenate([np.repeat([0, 1], n) for n in LENGTHS])


def sum_contacts(conformations, bead_bins, contact_range):
    contacts = np.zeros((len(BINS), len(BINS)))
    for coords in conformations:
        first, second = KDTree(coords).query_pairs(contact_range, output_type="ndarray").T
        overlaps = 1 - ((coords[first] - coords[second]) ** 2).sum(axis=1) / contact_range**2
        np.add.at(contacts, (bead_bins[first], bead_bins[second]), overlaps**2)
    return np.triu(contacts + contacts.T, 1)


def compute_rms_distances(conformations, bead_bins, bead_copies):
    """Average over the pairs of beads of two bins, except those on homologs."""
    first, second = np.triu_indices(len(bead_bins), 1)
    squared = np.mean([pdist(coords, "sqeuclidean") for coords in conformations], axis=0)
    rows, columns = np.sort([bead_bins[first], bead_bins[second]], axis=0)
    is_kept = (CHROMOSOMES[rows] != CHROMOSOMES[columns]) | (
        bead_copies[first] == bead_copies[second]
    )
    means = pd.Series(squared[is_kept]).groupby([rows[is_kept], columns[is_kept]]).mean()
    return np.sqrt(means.to_numpy())


@pytest.fixture(scope="module")
def truth():
    """Equilibrium conformations, in nuclear radii, of chains with two planted compartments."""
    table = PairTable(CHROMOSOMES, np.arange(len(BINS)), 0)
    signs = np.where(np.arange(len(BINS)) // 4 % 2, 1, -1)
    attractions = 0.5 * signs[table.rows] * signs[table.columns] + 0.2 * (table.separations > 0)
    labels = LABEL_SPACING * CHROMOSOMES[BEAD_BINS] + BEAD_COPIES
    bonded = np.flatnonzero(np.diff(labels) == 0)
    radius = np.cbrt(len(BEAD_BINS) / 2.4)
    system = replace(
        make_force_field(0).system,
        bead_bins=BEAD_BINS,
        bead_labels=labels,
        bonds=np.column_stack([bonded, bonded + 1]),
        chain_starts=np.array([0, len(BEAD_BINS)]),
        is_tethered=BEAD_BINS < 0,
        entry_index=table.entry_index,
        entry_count=len(table),
        semi_axes=np.full(3, radius),
    )
    sampler = Sampler(CPU)
    sampler.set_coords(system, np.random.default_rng(0).normal(0, 1.5, (300, len(BEAD_BINS), 3)))
    steps = THERMAL_STEPS._replace(search_count=100)
    sampler.advance(attractions.astype(np.float32), np.zeros(len(BEAD_BINS)), steps)
    return sampler.get_coords(1 / radius)


@pytest.fixture(scope="module")
def contacts(truth):
    expected = sum_contacts(truth, BEAD_BINS, 2 / np.cbrt(len(BEAD_BINS) / 2.4))
    counts = np.random.default_rng(0).poisson(50 * expected)
    return ContactMap(counts, bins=BINS, bias=np.ones(len(BINS)))


@pytest.fixture(scope="module")
def model(contacts):
    return NucleusModel(n_cells=60, n_threads=1).fit(contacts)


@pytest.fixture
def short_schedule(monkeypatch):
    """Three levels, a band and blocks on the small map, with few updates."""
    monkeypatch.setattr(targets, "_MAX_COARSEST_BEADS", 40)
    monkeypatch.setattr(targets, "_MAX_BLOCKS", 20)
    monkeypatch.setattr(targets, "_BAND_WIDTH", 8)
    monkeypatch.setattr(multilevel, "_UPDATES_PER_LEVEL", (6,))
    monkeypatch.setattr(multilevel, "_ANNEALING_TEMPERATURES", (0.4, 0.2, 0.1))


def test_mean_distances_of_a_known_ensemble_are_recovered(truth, model):
    expected = compute_rms_distances(truth, BEAD_BINS, BEAD_COPIES)
    rows, columns = np.triu_indices(len(BINS), 1)
    actual = model.mean_distances()[rows, columns]
    assert np.corrcoef(actual, expected)[0, 1] > 0.95
    assert np.median(np.abs(actual / expected - 1)) < 0.08
    # The compartments show in what separation alone does not explain.
    strata = np.where(CHROMOSOMES[rows] == CHROMOSOMES[columns], columns - rows, 0)
    table = pd.DataFrame({"actual": actual, "expected": expected})
    assert (table / table.groupby(strata).transform("mean")).corr().iloc[0, 1] > 0.6


def test_conformations_reproduce_the_map_inside_the_envelope_without_clashes(contacts, model):
    diameter = 2 * model.structure_.ensemble.bead_radius
    simulated = sum_contacts(model.conformations_, model.bead_bins_, 2 * diameter)
    observed = contacts.counts.toarray()
    is_trans = CHROMOSOMES[:, None] < CHROMOSOMES
    assert np.corrcoef(simulated.ravel(), observed.ravel())[0, 1] > 0.98
    assert np.corrcoef(simulated[is_trans], observed[is_trans])[0, 1] > 0.8
    trans_fractions = [matrix[is_trans].sum() / matrix.sum() for matrix in (simulated, observed)]
    assert trans_fractions[0] == pytest.approx(trans_fractions[1], rel=0.15)
    assert 0.8 < np.linalg.norm(model.conformations_, axis=2).max() < 1
    assert min(pdist(coords).min() for coords in model.conformations_) > diameter / 2


def test_attributes_and_methods_describe_both_homologs(contacts, model):
    assert model.conformations_.shape == (60, 120, 3)
    assert model.ploidy_ == 2
    assert np.array_equal(model.bead_bins_, BEAD_BINS)
    assert np.array_equal(model.bead_copies_, BEAD_COPIES)
    distances = model.mean_distances()
    expected = compute_rms_distances(model.conformations_, BEAD_BINS, BEAD_COPIES)
    np.testing.assert_allclose(distances[np.triu_indices(len(BINS), 1)], expected, rtol=1e-5)
    assert not distances.diagonal().any()
    np.testing.assert_allclose(model.mean_distances("chr2", "chr1"), distances[24:40, :24])
    chr4 = model.sample(60, region="chr4")
    np.testing.assert_array_equal(np.sort(chr4, 0), np.sort(model.conformations_[:, -16:], 0))
    with pytest.raises(ValueError, match="from 1 to the 60 fitted"):
        model.sample(61)
    population = PopulationModel().fit(contacts)
    np.testing.assert_array_equal(model.coords_, population.coords_)
    assert pickle.loads(pickle.dumps(model)).score(contacts) == population.score(contacts)


def test_only_the_seed_changes_the_result(contacts, short_schedule):
    estimator = NucleusModel(n_cells=25, n_threads=1)
    expected = clone(estimator).fit(contacts).conformations_
    assert np.array_equal(estimator.set_params(n_threads=3).fit(contacts).conformations_, expected)
    with LocalCluster(
        n_workers=2, threads_per_worker=2, processes=False, dashboard_address=None
    ) as cluster:
        distributed = clone(estimator).set_params(scheduler=cluster.scheduler_address)
        assert np.array_equal(distributed.fit(contacts).conformations_, expected)
    assert not np.allclose(
        estimator.set_params(random_state=1).fit(contacts).conformations_, expected
    )


def test_an_interrupted_fit_resumes_to_the_same_result(contacts, short_schedule, tmp_path):
    expected = NucleusModel(n_cells=3).fit(contacts).conformations_
    fit_level = multilevel.EnsembleFit._fit_level
    fitted_depths = []

    def fail_once_at_the_last_level(fit, depth, rng):
        fitted_depths.append(depth)
        if fitted_depths == [0, 1, 2]:
            raise KeyboardInterrupt
        fit_level(fit, depth, rng)

    estimator = NucleusModel(n_cells=3, checkpoint=tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(multilevel.EnsembleFit, "_fit_level", fail_once_at_the_last_level)
        with pytest.raises(KeyboardInterrupt):
            estimator.fit(contacts)
        assert np.array_equal(estimator.fit(contacts).conformations_, expected)
    assert fitted_depths == [0, 1, 2, 2]
    assert not list(tmp_path.iterdir())


def test_copy_numbers_breaks_and_masked_bins_set_the_chains(contacts, short_schedule):
    rows = np.arange(len(BINS))
    copy_number = np.select([CHROMOSOMES == 3, rows < 6, rows == 30], [0.5, 1.5, 0], 1)
    altered = contacts.with_copy_number(copy_number).with_breaks(rows == 45)
    altered = altered.with_scaling(altered.bias, mask=rows != 10)
    ensemble = NucleusModel(n_cells=2).fit(altered).structure_.ensemble
    assert np.array_equal(np.bincount(ensemble.bead_bins), 2 * copy_number * (rows != 10))
    assert np.bincount(ensemble.bead_chains).tolist() == [23, 23, 6, 15, 15, 6, 6, 6, 6, 8]
    filled = NucleusModel(n_cells=2, ploidy=4, unplaced="interpolate").fit(altered)
    assert np.array_equal(np.bincount(filled.bead_bins_), 4 * copy_number)


def test_rings_close_and_centromeres_gather_at_a_pole_of_an_ellipsoid(contacts):
    centromeres = BINS.iloc[[5, 30, 45, 55]]
    semi_axes = [6000, 5000, 3000]
    model = NucleusModel(
        n_cells=24, ploidy=1, nuclear_radius=semi_axes, circular=["chr1"], centromeres=centromeres
    ).fit(contacts)
    coords = model.conformations_
    ensemble = model.structure_.ensemble
    assert (ensemble.units, ensemble.semi_axes.tolist()) == ("nm", semi_axes)
    assert np.linalg.norm(coords / semi_axes, axis=2).max() < 1
    assert (np.abs(coords).max(axis=(0, 1)) > 0.7 * np.array(semi_axes)).all()
    distances = model.mean_distances()
    assert distances[0, 23] < 0.6 * distances[24, 39]
    assert coords[:, centromeres.index, 2].mean() < -0.35 * semi_axes[2]


def test_a_radial_track_sets_the_order_of_the_radii(contacts):
    track = np.sin(np.arange(len(BINS)) / 2.5)
    fitted = NucleusModel(n_cells=24, radial_track=track).fit(contacts)
    radii = np.linalg.norm(fitted.conformations_, axis=2).mean(axis=0)
    assert np.corrcoef(radii, track[fitted.bead_bins_])[0, 1] > 0.7


def test_a_small_genome_is_haploid_by_default(contacts, short_schedule):
    bins = make_bins({f"chr{k}": n * 10_000 for k, n in enumerate(LENGTHS, 1)}, 10_000)
    assert NucleusModel(n_cells=1).fit(ContactMap(contacts.counts, bins=bins)).ploidy_ == 1


def test_maps_that_do_not_determine_a_nucleus_are_refused(contacts):
    with pytest.raises(ValueError, match="has a single chromosome"):
        NucleusModel().fit(contacts.select(CHROMOSOMES == 0))
    cis_counts = contacts.counts.toarray() * (CHROMOSOMES[:, None] == CHROMOSOMES)
    for cis_only in (False, True):
        with pytest.raises(ValueError, match="no contacts between chromosomes"):
            NucleusModel().fit(ContactMap(cis_counts, bins=BINS, cis_only=cis_only))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_cells", 0),
        ("n_cells", 2.5),
        ("ploidy", 0),
        ("ploidy", "diploid"),
        ("ploidy", 200),
        ("nuclear_radius", -1),
        ("nuclear_radius", np.nan),
        ("nuclear_radius", "5um"),
        ("nuclear_radius", [1, 2]),
        ("nuclear_radius", [1, 1, 50]),
        ("constraints", "yeast"),
    ],
)
def test_invalid_parameters_are_named(contacts, name, value):
    with pytest.raises(ValueError, match=f"NucleusModel's {name} must be"):
        NucleusModel(**{name: value}).fit(contacts)


def test_command_stores_the_conformations(run, contacts, short_schedule):
    write_contacts(contacts, "map.cool")
    options = ["--method", "nucleus", "--cells", 3, "--nuclear-radius", "8, 6um,2500nm"]
    summary = run("fit", "map.cool", "-o", "out.model", *options)
    assert summary["Conformations"].startswith("3 of 120 beads, in an ellipsoid")
    assert summary["Ploidy"].startswith("2 (assumed")
    ensemble = read_structure("out.model").ensemble
    assert ensemble.semi_axes.tolist() == [8000, 6000, 2500]
    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        run(
            "fit", "map.cool", "-o", "two.model", *options, "--scheduler", cluster.scheduler_address
        )
    assert np.array_equal(
        read_structure("two.model").ensemble.conformations, ensemble.conformations
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method nucleus --nuclear-radius 5", "with its unit"),
        ("--method nucleus --nuclear-radius 5,4um", "three semi-axes"),
        ("--method nucleus --nuclear-radius -5um", "with its unit"),
        ("--method nucleus --per-chromosome", "--per-chromosome does not apply"),
        ("--method nucleus --bootstrap 3", "--bootstrap does not apply"),
        ("--ploidy 2", "--ploidy does not apply to --method population"),
    ],
)
def test_command_rejects_options_before_it_reads_the_map(options, message):
    result = CliRunner().invoke(main, ["fit", "absent.cool", "-o", "out.tsv", *options.split()])
    assert result.exit_code != 0
    assert message in result.output
