"""The distance bounds and their Jacobian, against explicit values and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist

from genome3d._models.structure.constrained.problem import DistanceConstraints
from genome3d._models.structure.objective import pack_variables
from genome3d.bins import check_bins, make_bins
from genome3d.constraints import (
    BuddingYeast,
    ChainLength,
    ExcludedVolume,
    Nucleus,
    PairDistance,
    Tether,
)
from genome3d.constraints._beads import BeadIndex
from genome3d.constraints._constraint_set import ConstraintSet

BINS = make_bins({"chr1": 60, "chr2": 40}, 10)


def get_bond_ranges(constraint, bins, placed_bins):
    """Return a dictionary from each pair of beads to its (lower, upper) bound."""
    constraint_set = ConstraintSet([constraint], bins, placed_bins)
    bounds = constraint_set.build_bounds(np.zeros((len(placed_bins), 3)), margin=0.0)
    pairs = map(tuple, np.sort(bounds.entry_indices[1].reshape(-1, 2)).tolist())
    ranges = zip(bounds.lower.clip(0), bounds.upper, strict=True)
    return dict(zip(pairs, ranges, strict=True))


@pytest.mark.parametrize(
    ("circular", "closing_bonds"),
    [(False, {}), (["1"], {(0, 3): (1, 2)}), (True, {(0, 3): (1, 2), (4, 6): (0, 4)})],
)
def test_bonds_respect_chain_ends_gaps_and_rings(circular, closing_bonds):
    linear_bonds = {(0, 1): (1, 2), (1, 2): (0, 6), (2, 3): (1, 2), (4, 5): (1, 2), (5, 6): (1, 2)}
    actual = get_bond_ranges(ChainLength(1, 2, circular), BINS, BINS.drop([2, 3, 9]))
    assert actual == linear_bonds | closing_bonds


def test_rows_missing_from_the_bin_table_are_gaps():
    placed_bins = BINS.drop([2, 3])
    fold_bins = check_bins(placed_bins, len(placed_bins))
    expected = get_bond_ranges(ChainLength(1, 2), BINS, placed_bins)
    assert get_bond_ranges(ChainLength(1, 2), fold_bins, placed_bins) == expected


def test_a_region_without_beads_is_interpolated_along_the_chain():
    make_weights = BeadIndex(BINS, BINS.drop([2, 3, 9])).make_region_weights
    np.testing.assert_allclose(make_weights("chr1:25").toarray()[0, 1:3], [2 / 3, 1 / 3])
    np.testing.assert_array_equal(make_weights("chr2:35").toarray(), np.eye(7)[[6]])
    np.testing.assert_array_equal(make_weights("chr1:5-45").toarray(), np.eye(7)[:3])


@pytest.mark.parametrize(
    ("chromosome_xii", "mitochondrion"), [("chrXII", "chrMito"), ("12", "MT"), ("XII", "chrM")]
)
def test_the_yeast_preset_adapts_to_names_and_resolution(chromosome_xii, mitochondrion):
    bins = make_bins({mitochondrion: 8000, chromosome_xii: 40_000}, 2000)
    _, bonds, excluded_volume, rdna, _ = BuddingYeast()._expand(BeadIndex(bins, bins))
    assert (bonds.min_distance, bonds.max_distance) == pytest.approx((13.2, 18.2))
    assert excluded_volume.min_distance <= bonds.min_distance
    assert rdna.region == f"{chromosome_xii}:451,000"


@given(st.integers(0, 10**6), st.floats(0.05, 3), st.none() | st.floats(0.05, 3))
def test_the_neighbor_list_contains_the_largest_violation(seed, cis_distance, trans_distance):
    bins = make_bins({"a": 70, "b": 1, "c": 49})
    coords = np.random.default_rng(seed).normal(size=(120, 3))
    is_trans = pdist(bins["chrom"].cat.codes.to_numpy()[:, None]) > 0
    min_distances = np.where(is_trans, trans_distance or cis_distance, cis_distance)
    expected = max(0, (1 - pdist(coords) / min_distances).max())
    constraint_set = ConstraintSet([ExcludedVolume(cis_distance, trans_distance)], bins, bins)
    assert constraint_set.compute_max_violation(coords) == pytest.approx(expected)
    assert len(constraint_set.build_bounds(coords, margin=np.inf)) < 30 * len(bins)


@given(st.integers(0, 10**6))
def test_the_jacobian_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    placed_bins = BINS.drop(2)
    constraints = [
        Nucleus(2),
        ChainLength(1, 2, circular=True),
        ExcludedVolume(1),
        Tether("chr1:25", (1, 2, 3), 1),
        PairDistance("chr1:0-40", "chr2", 1, 2),
    ]
    coords = rng.normal(size=(3, len(placed_bins))).T
    z = np.append(pack_variables(coords, alpha=-3), rng.normal())
    bounds = ConstraintSet(constraints, BINS, placed_bins).build_bounds(coords, margin=1.0)
    distances = DistanceConstraints(bounds, 0.7, np.zeros(len(bounds)), len(z))
    jacobian = sparse.coo_array((distances.evaluate(z)[1], distances.jacobian_indices)).toarray()
    expected = approx_fprime(z, lambda point: distances.evaluate(point)[0])
    np.testing.assert_allclose(jacobian, expected, atol=1e-4)
