"""The pixel kernels, against NumPy on the dense matrix."""

import pickle
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from genome3d import ContactMap
from genome3d._data import pair_rows
from genome3d._kernels.threads import limit_threads
from genome3d.preprocessing import prepare

LENGTHS = [40, 30]
N_BINS = sum(LENGTHS)


class Case(NamedTuple):
    """A map, and the dense upper triangles expected of its `counts` and its `pairs`."""

    contacts: ContactMap
    counts: np.ndarray
    pairs: np.ndarray


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pair_rows, "_CHUNK_ENTRIES", 64)
        patch.setattr(pair_rows, "_MIN_CHUNK_ENTRIES_PER_BIN", 1)
        yield


def make_case(seed, density, max_separation):
    """Return a random map with masked bins, unmeasured pairs and copy numbers."""
    rng = np.random.default_rng(seed)
    shape = (N_BINS, N_BINS)
    counts = np.triu(rng.random(shape) * (rng.random(shape) < density))
    is_unmeasured = np.triu(rng.random(shape) < 0.1, 1)
    mask = rng.random(N_BINS) < 0.9
    copy_number = rng.choice([0.5, 1, 1.5], N_BINS)
    contacts = ContactMap(counts, LENGTHS, mask=mask, max_separation=max_separation)
    contacts = contacts.without_pairs(sparse.csr_array(is_unmeasured.astype(float)))
    contacts = contacts.with_copy_number(copy_number)

    chains = np.repeat([0, 1], LENGTHS)
    is_cis = chains[:, None] == chains
    pairs = np.triu(counts, 1) * ~is_unmeasured * np.outer(mask, mask)
    pairs *= np.where(is_cis, np.maximum.outer(copy_number, copy_number), 1)
    if max_separation is not None:
        indices = np.arange(N_BINS)
        pairs *= is_cis & (indices - indices[:, None] <= max_separation)
    return Case(contacts, counts * ~is_unmeasured, pairs)


cases = st.builds(
    make_case, st.integers(0, 999), st.floats(0, 1), st.sampled_from([None, 0, 5, 100])
)


@given(cases)
def test_matrices_hold_exactly_the_measured_entries(case):
    contacts = case.contacts
    assert_array_equal(contacts.counts.toarray(), case.counts)
    assert_array_equal(contacts.diagonal(), case.counts.diagonal())
    assert_array_equal(contacts.pairs().toarray(), case.pairs)
    reversed_map = contacts.select(np.arange(N_BINS)[::-1])
    assert_array_equal(reversed_map.counts.toarray(), case.counts[::-1, ::-1].T)


@given(cases, st.sampled_from([0, 1, 2]))
def test_row_sums_match_numpy_and_are_independent_of_thread_count(case, power):
    weights = np.linspace(1, 2, N_BINS)
    symmetric = case.pairs + case.pairs.T
    with limit_threads(1):
        sums = case.contacts.pair_rows.sum_rows(weights, power)
    assert_allclose(sums, (symmetric**power * (symmetric > 0)) @ weights)
    with limit_threads(3):
        assert_array_equal(case.contacts.pair_rows.sum_rows(weights, power), sums)


@given(cases)
def test_lookups_match_numpy(case):
    pairs = case.contacts.pair_rows
    symmetric = case.pairs + case.pairs.T
    rows, columns = np.random.default_rng(0).integers(N_BINS, size=(2, 200))
    assert_array_equal(pairs.look_up(rows, columns), symmetric[rows, columns])
    assert_array_equal(pairs.get_symmetric_rows(np.arange(0, N_BINS, 9)).toarray(), symmetric[::9])
    rows, columns = np.argwhere(case.pairs)[::3].T
    entries = pairs.get_entries(np.arange(0, pairs.nnz, 3))
    assert_array_equal(entries, (rows, columns, symmetric[rows, columns]))


@given(cases, st.integers(1, 5), st.booleans())
def test_aggregation_matches_numpy(case, group_size, shuffle):
    groups = np.arange(N_BINS) // group_size
    if shuffle:
        groups = np.random.default_rng(0).permutation(groups)
    weights = np.arange(N_BINS) % 4.0
    membership = np.eye(groups.max() + 1)[groups] * weights[:, None]
    for rows, upper, first_diagonal in (
        (case.contacts.pixel_rows, case.counts, 0),
        (case.contacts.pair_rows, case.pairs, 1),
    ):
        sums = membership.T @ upper @ membership
        expected = np.triu(sums, first_diagonal) + np.tril(sums, -1).T
        aggregated = rows.aggregate(groups, weights)
        assert_allclose(aggregated.toarray(), expected)
        assert aggregated.data.all()


def test_aggregation_of_many_groups_matches_scipy(monkeypatch):
    monkeypatch.setattr(pair_rows, "_CHUNK_ENTRIES", 1 << 19)
    n_bins = 30_000
    ones = np.ones(50_000)
    rows, columns = np.sort(np.random.default_rng(0).integers(n_bins, size=(2, len(ones))), axis=0)
    upper = sparse.csr_array((ones, (rows, columns)), (n_bins, n_bins))
    expected = sparse.csr_array((ones, (rows // 2, columns // 2)), (n_bins // 2, n_bins // 2))
    pixels = pair_rows.PairRows(upper, include_diagonal=True)
    aggregated = pixels.aggregate(np.arange(n_bins) // 2, np.ones(n_bins))
    for name in ("indptr", "indices", "data"):
        assert_array_equal(getattr(aggregated, name), getattr(expected, name))


def test_prepare_does_not_copy_the_counts_to_mark_an_outlier(monkeypatch):
    monkeypatch.setattr(pair_rows, "_CHUNK_ENTRIES", 1 << 14)
    monkeypatch.setattr("genome3d.preprocessing._windows._TARGET_WINDOW_COUNT", 100)
    rng = np.random.default_rng(0)
    indices = np.arange(1500)
    bias = rng.lognormal(0, 0.3, len(indices)) * (indices != 700) + 1e-3
    means = np.outer(bias, bias) * 5000 / (1 + abs(indices - indices[:, None]))
    counts = np.triu(rng.poisson(means))
    counts[100, 900] = 1_000_000
    prepare(ContactMap(counts[:300, :300]))  # Loads the kernels.
    contacts = ContactMap(counts)
    tracemalloc.start()
    with limit_threads(1):
        prepared = prepare(contacts)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert prepared.findings.outlier_count == 1
    assert not prepared.mask[700]
    assert peak_bytes < 0.5 * (contacts.counts.data.nbytes + contacts.counts.indices.nbytes)
    assert len(pickle.dumps(prepared)) < 1.1 * len(pickle.dumps(contacts))
