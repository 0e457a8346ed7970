import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from genome3d import ContactMap
from genome3d.bins import make_bins


def make_symmetric_counts(seed, n_bins, nan_fraction=0.0):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.poisson(1.0, (n_bins, n_bins)) + np.eye(n_bins, k=1))
    upper[np.triu(rng.random(upper.shape) < nan_fraction, 2)] = np.nan
    return upper + np.triu(upper, 1).T


symmetric_matrices = st.builds(
    make_symmetric_counts, st.integers(0, 999), st.integers(3, 25), st.sampled_from([0, 0.2])
)
containers = st.sampled_from([np.asarray, sparse.csr_array, sparse.coo_matrix, pd.DataFrame])


@given(symmetric_matrices, containers)
def test_all_storage_formats_give_the_same_map(matrix, container):
    for stored in (matrix, np.triu(matrix), np.tril(matrix)):
        assert_array_equal(np.asarray(ContactMap(container(stored))), matrix)


def test_nan_triangle_is_filled_from_the_other_triangle():
    matrix = make_symmetric_counts(0, 8)
    stored = np.where(np.tri(8, k=-1, dtype=bool), np.nan, matrix)
    assert_array_equal(np.asarray(ContactMap(stored)), matrix)


def test_nan_rows_mask_their_bins():
    matrix = make_symmetric_counts(0, 8)
    matrix[3] = matrix[:, 3] = np.nan
    contacts = ContactMap(matrix)
    assert np.flatnonzero(~contacts.mask).tolist() == [3]
    assert contacts.unmeasured.nnz == 0


def test_map_is_immutable():
    counts = sparse.csr_array(np.triu(make_symmetric_counts(0, 6)))
    bias = np.ones(6)
    contacts = ContactMap(counts, bias=bias)
    expected = np.asarray(contacts)
    counts.data[:] = 9
    bias[:] = 9
    bins = contacts.bins
    bins.loc[0, "start"] = 5
    for array in (contacts.counts.data, contacts.pairs().data, contacts.bias, contacts.mask):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(AttributeError):
        contacts.bias = bias
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(contacts))), expected)
    assert contacts.bins.loc[0, "start"] == 0


def test_map_shares_memory_only_with_copy_false():
    counts = sparse.csr_array(np.triu(np.ones((4, 4))))
    assert not np.shares_memory(ContactMap(counts).counts.data, counts.data)
    assert np.shares_memory(ContactMap(counts, copy=False).counts.data, counts.data)


@given(symmetric_matrices, st.randoms(), st.sampled_from([None, 4]))
def test_indexing_matches_numpy(matrix, random, max_separation):
    n_bins = len(matrix)
    contacts = ContactMap(matrix, bias=np.linspace(1, 2, n_bins), max_separation=max_separation)
    rows = random.sample(range(n_bins), 3)
    columns = random.sample(range(n_bins), 2)
    for key in (np.ix_(rows, columns), np.ix_(rows, rows), (rows, ...), rows):
        assert_array_equal(np.asarray(contacts[key]), np.asarray(contacts)[key])


@given(symmetric_matrices, st.sampled_from([None, 4]), st.booleans())
def test_partner_sums_cover_the_measured_pairs(matrix, max_separation, cis_only):
    n_bins = len(matrix)
    contacts = ContactMap(matrix, [1, n_bins - 1], cis_only=cis_only, max_separation=max_separation)
    is_measured = ~np.isnan(np.asarray(contacts)) & ~np.eye(n_bins, dtype=bool)
    values = np.linspace(1, 2, n_bins)
    assert_allclose(contacts.partner_sums(values), is_measured @ values, atol=1e-12)


def test_merge_rescales_partly_measured_pixels():
    matrix = np.full((6, 6), 2.0)
    matrix[0, 2] = matrix[2, 0] = np.nan
    matrix[:2, 4:] = matrix[4:, :2] = np.nan
    merged = np.asarray(ContactMap(matrix).merge([0, 0, 1, 1, 2, 2]))
    assert_allclose(merged[0], [6, 8, np.nan])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lengths": [2, 3]}, "sum to 5"),
        ({"lengths": [4.5, -0.5]}, "bins per chromosome"),
        ({"bias": [1, 1]}, "bias has shape"),
        ({"bias": [1, 1, -1, 1]}, "negative"),
        ({"bins": make_bins({"a": 3})}, "3 rows"),
        ({"bins": make_bins({"a": 4}).drop(columns="end")}, "lacks the column end"),
        ({"bins": make_bins({"a": 4}), "lengths": [2, 2]}, "disagree"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        ContactMap(np.ones((4, 4)), **arguments)


@pytest.mark.parametrize(
    ("copy_number", "message"),
    [([1, 1], r"shape \(2,\)"), ([1, 1, -2, 1], "not -2"), ([1, np.nan, 1, 1], "not nan")],
)
def test_invalid_copy_number_raises(copy_number, message):
    with pytest.raises(ValueError, match=message):
        ContactMap(np.ones((4, 4))).with_copy_number(copy_number)
