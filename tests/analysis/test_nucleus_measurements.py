"""Measurements on the conformations of a nucleus, against plain NumPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from populations import make_population
from scipy.spatial.distance import cdist

from genome3d import Structure, analysis
from genome3d._data.ensemble import NucleusEnsemble
from genome3d.io import write_structure

# chr1 has 20 bins and two copies, and chr2 has 12 bins and one copy. Bin 7 is excluded.
PLACED_BINS = np.delete(np.arange(32), 7)
BEAD_BINS = np.r_[PLACED_BINS[:19], PLACED_BINS]
BEAD_CHAINS = np.repeat([0, 1, 2], [19, 19, 12])


def make_nucleus(conformations, semi_axes=(5, 5, 5)):
    fit = make_population([20, 12], excluded_rows=[7])
    ensemble = NucleusEnsemble(
        conformations,
        bead_bins=BEAD_BINS,
        bead_copies=BEAD_CHAINS == 1,
        bead_chains=BEAD_CHAINS,
        semi_axes=semi_axes,
        bead_radius=0.5,
        units="nuclear radii",
    )
    return Structure(fit.coords, fit.bins, count_model=fit.count_model, ensemble=ensemble)


@pytest.fixture(scope="module")
def nucleus():
    return make_nucleus(np.random.default_rng(0).uniform(-2.8, 2.8, (30, 50, 3)))


def test_tracks_match_numpy(nucleus):
    conformations = nucleus.ensemble.conformations
    distances = np.array([cdist(coords, coords) for coords in conformations])
    table = analysis.measure_bins(nucleus, "200kb")
    assert table.iloc[7, 3:].isna().all()
    for row in (3, 25):
        beads = np.flatnonzero(row == BEAD_BINS)
        radii = np.linalg.norm(conformations[:, beads], axis=2)
        is_neighbor = (distances[:, beads] <= 2) & (distances[:, beads] > 0)
        is_trans = BEAD_CHAINS[beads, None] != BEAD_CHAINS
        windows = [conformations[:, bead - 1 : bead + 2] for bead in beads]
        expected = {
            "radial": radii.mean(),
            "radial_sd": radii.std(),
            "envelope_distance": 5 - radii.mean(),
            "local_radius": np.sqrt(np.var(windows, axis=2).sum(axis=2).mean()),
            "trans_fraction": (is_neighbor & is_trans).sum() / is_neighbor.sum(),
        }
        assert table.iloc[row, 3:].to_dict() == pytest.approx(expected, rel=1e-5)


def test_chromosome_sizes_are_those_of_one_copy(nucleus):
    table = analysis.measure_chromosomes(nucleus)
    conformations = nucleus.ensemble.conformations
    squared = [conformations[:, chain == BEAD_CHAINS].var(axis=1).sum(axis=1) for chain in range(3)]
    expected = np.sqrt([np.mean(squared[:2]), np.mean(squared[2])])
    np.testing.assert_allclose(table["radius_of_gyration"], expected, 1e-5)
    assert table["n_bins"].tolist() == [19, 12]


@pytest.mark.parametrize(
    ("loci", "bead_pairs"),
    [
        (("chr1:100kb", "chr1:400kb"), [(1, 4), (20, 23)]),
        (("chr1:100kb", "chr2:0"), [(1, 38), (20, 38)]),
        (("chr2:0", "chr2:300kb"), [(38, 41)]),
    ],
)
def test_distance_distribution_pools_the_homologs(nucleus, loci, bead_pairs):
    offsets = np.diff(nucleus.ensemble.conformations[:, bead_pairs], axis=2)
    samples = np.linalg.norm(offsets, axis=-1).ravel()
    expected = [
        np.sqrt(np.mean(samples**2)),
        samples.std(),
        *np.quantile(samples, [0.05, 0.5, 0.95]),
    ]
    table = analysis.distances(nucleus, [loci])
    np.testing.assert_allclose(table.loc[0, "distance":].astype(float), expected, 1e-5)


@given(st.tuples(*[st.floats(1, 4)] * 3), st.tuples(*[st.sampled_from([0, 0.1, -0.3, 0.55])] * 3))
def test_envelope_distance_matches_a_search_of_the_ellipsoid(semi_axes, relative_position):
    point = np.multiply(semi_axes, relative_position)
    table = analysis.radial_position(make_nucleus(np.tile(point, (1, 50, 1)), semi_axes))
    polar, azimuth = np.mgrid[0 : np.pi : 201j, 0 : 2 * np.pi : 401j].reshape(2, -1)
    directions = [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    expected = cdist([point], np.transpose(directions) * semi_axes).min()
    assert table["envelope_distance"][0] == pytest.approx(expected, abs=0.01)
    expected = np.linalg.norm(relative_position) * np.cbrt(np.prod(semi_axes))
    assert table["radial"][0] == pytest.approx(expected, rel=1e-5)


def test_command_calibrates_the_conformations(nucleus, run):
    write_structure(nucleus, "n.model")
    loci = ["chr1:0", "chr1:1Mb"]
    summary = run("measure", "n.model", "--known", *loci, 700, "-o", "n.tsv")
    assert summary["Measured on"] == "the 30 conformations of the nucleus, in nm"
    factor = 700 / analysis.distances(nucleus, [loci])["distance"][0]
    expected = analysis.measure_bins(nucleus).iloc[:, 3:] * [factor, factor, factor, factor, 1]
    np.testing.assert_allclose(pd.read_csv("n.tsv", sep="\t").iloc[:, 3:], expected, 1e-4)


def test_memory_does_not_grow_with_pairs_times_conformations():
    bins = make_population([30]).bins
    rng = np.random.default_rng(0)
    ensemble = [Structure(coords, bins) for coords in rng.normal(size=(200, 30, 3))]
    loci = [bins.iloc[rows].reset_index(drop=True) for rows in rng.integers(30, size=(2, 20_000))]
    pairs = pd.concat([loci[0].add_suffix("1"), loci[1].add_suffix("2")], axis=1)
    tracemalloc.start()
    analysis.distances(ensemble, pairs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 200 * 20_000
