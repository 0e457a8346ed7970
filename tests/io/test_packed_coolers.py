"""Coolers that are decompressed on several threads and packed, against their dense matrices."""

import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from genome3d import ContactMap, PopulationModel
from genome3d._data.packed_pixels import PackedPixels, PixelPacker
from genome3d._data.pair_rows import PairRows
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts, write_contacts
from genome3d.io._maps import cooler
from genome3d.io._maps.hdf5_column import Hdf5Column

STORAGE_OPTIONS = [
    {},
    {"chunks": (7,)},
    {"chunks": (7,), "compression": "gzip"},
    {"chunks": (7,), "compression": "gzip", "shuffle": True},
    {"chunks": (64,), "compression": "gzip", "shuffle": True, "fletcher32": True},
    {"chunks": (64,), "compression": "lzf", "shuffle": True},
]


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cooler, "_PIXELS_PER_CHUNK", 50)
        yield


@pytest.fixture(scope="module")
def simulated():
    return simulate_counts(make_genome([110, 90]), counts_per_bin=3000)


@pytest.fixture
def path(tmp_path, simulated):
    write_contacts(simulated, tmp_path / "map.cool")
    return tmp_path / "map.cool"


@pytest.mark.parametrize("options", STORAGE_OPTIONS)
@pytest.mark.parametrize("dtype", ["<i8", ">i4", "u1", "<f4"])
def test_column_agrees_with_hdf5(tmp_path, options, dtype):
    rng = np.random.default_rng(0)
    with h5py.File(tmp_path / "column.h5", "w") as file:
        values = rng.integers(-70_000, 70_000, 100).astype(dtype)
        column = Hdf5Column(file.create_dataset("full", data=values, **options))
        for start, stop in [(0, 100), (7, 14), (5, 5), *np.sort(rng.integers(100, size=(9, 2)))]:
            assert_array_equal(column.read(start, stop), values[start:stop])
        partly_written = file.create_dataset("partial", (100,), dtype, fillvalue=3, **options)
        partly_written[:20] = values[:20]
        assert_array_equal(Hdf5Column(partly_written).read(0, 100), partly_written[:])


@given(st.integers(0, 999), st.sampled_from(["none", "zero", "negative", "repeat", "lower"]))
def test_packing_is_lossless_and_detects_noncanonical_entries(seed, defect):
    rng = np.random.default_rng(seed)
    dense = np.triu(rng.choice([0, 1, 9, 2**27 - 1, 2**27, 2**40], (20, 20)))
    rows, columns = np.nonzero(dense)
    counts = dense[rows, columns]
    index = rng.choice(np.flatnonzero(np.diff(rows) == 0)) + 1
    if defect in ("zero", "negative"):
        counts[index] = 0 if defect == "zero" else -4
    elif defect == "repeat":
        columns[index] = columns[index - 1]
    elif defect == "lower":
        columns[np.searchsorted(rows, rows[-1])] = 0
    packer = PixelPacker(np.searchsorted(rows, np.arange(21)))
    for start in rng.permutation(range(0, len(rows), 3)):
        packer.store(start, columns[start : start + 3], counts[start : start + 3])
    pixels = packer.finish()
    assert_array_equal(pixels.to_csr().data, counts)
    assert_array_equal(pixels.to_csr().indices, columns)
    assert pixels.is_canonical == (defect == "none")
    if pixels.is_canonical:
        pairs = PairRows(pixels, include_diagonal=True)
        assert_array_equal(pairs.to_csr().toarray(), dense)
        assert_array_equal(pairs.look_up(rows, columns), counts)


def test_damaged_chunk_is_reported(path):
    with h5py.File(path, "r+") as file:
        dataset = file["pixels/count"]
        _, compressed = dataset.id.read_direct_chunk((0,))
        dataset.id.write_direct_chunk((0,), compressed[:-1] + bytes([compressed[-1] ^ 1]))
    with pytest.raises(ValueError, match=r"damaged.*pixels/count"):
        read_contacts(path)


def test_default_fit_of_a_cooler_equals_that_of_its_matrix_without_unpacking(
    path, simulated, monkeypatch
):
    expected = PopulationModel().fit(ContactMap(simulated.counts, bins=simulated.bins)).coords_
    unpacked_sizes = []
    to_csr = PairRows.to_csr

    def record_size(pairs):
        unpacked_sizes.append(pairs.nnz)
        return to_csr(pairs)

    monkeypatch.setattr(PairRows, "to_csr", record_size)
    contacts = pickle.loads(pickle.dumps(read_contacts(path)))
    assert isinstance(contacts._stored, PackedPixels)
    assert_array_equal(PopulationModel().fit(contacts).coords_, expected)
    assert max(unpacked_sizes, default=0) < simulated.counts.nnz / 2
