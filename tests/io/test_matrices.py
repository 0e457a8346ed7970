"""Dense text, NumPy files and the output of `write_contacts`."""

import gzip

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

from genome3d import ContactMap
from genome3d.io import read_contacts, write_contacts


@pytest.mark.parametrize("n_bins", [4, 5, 6, 7, 8, 9, 12])
@pytest.mark.parametrize("select_triangle", [np.triu, np.tril, np.asarray])
def test_small_matrix_is_not_detected_as_a_list(write_file, matrix, n_bins, select_triangle):
    expected = matrix[:n_bins, :n_bins]
    assert np.array_equal(read_contacts(write_file(select_triangle(expected), sep=" ")), expected)


def test_format_disambiguates_a_three_by_three_table(write_file):
    path = write_file([(0, 2, 1), (2, 0, 3), (1, 3, 0)])
    assert read_contacts(path, format="dense").counts.sum() == 6
    assert read_contacts(path, format="sparse", repeats="sum").shape == (4, 4)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("labels", ["numbers", "positions", "intervals", "homer"])
def test_pandas_labels_are_parsed(tmp_path, matrix, bins, labels, header, index):
    names = {
        "numbers": range(12),
        "positions": range(0, 120_000, 10_000),
        "intervals": [f"{chrom}:{start + 1}-{end}" for chrom, start, end in bins.values],
        "homer": [f"{chrom}-{start}" for chrom, start, _ in bins.values],
    }[labels]
    pd.DataFrame(matrix, names, names).to_csv(tmp_path / "m.csv", header=header, index=index)
    contacts = read_contacts(tmp_path / "m.csv")
    assert np.array_equal(contacts, matrix)
    if labels in ("intervals", "homer") and (header or index):
        assert contacts.bins.values.tolist() == bins.values.tolist()


def test_leading_interval_columns_define_bins(write_file, matrix, bins):
    contacts = read_contacts(write_file(np.c_[bins, matrix]), region="2")
    assert np.array_equal(contacts, matrix[7:, 7:])


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("missing_token", ["nan", "NA", ""])
def test_nan_rows_keep_their_index(tmp_path, matrix, bins, missing_token, has_labels):
    is_empty = ~matrix.any(axis=0)
    values = np.where(is_empty | is_empty[:, None], np.nan, matrix / 7)
    names = [f"{chrom}:{start}-{end}" for chrom, start, end in bins.values]
    frame = pd.DataFrame(values, names, names)
    frame.to_csv(tmp_path / "m.csv", header=has_labels, index=has_labels, na_rep=missing_token)
    contacts = read_contacts(tmp_path / "m.csv")
    np.testing.assert_allclose(contacts, values)
    assert np.array_equal(contacts.mask, ~is_empty)


def test_invalid_matrix_raises(write_file, matrix, bins):
    rows = matrix.tolist()
    with pytest.raises(ValueError, match="Line 3: it has fewer than the 12 values"):
        read_contacts(write_file([*rows[:2], rows[2][1:], *rows[3:]]))
    with pytest.raises(ValueError, match="9 rows and 12 columns"):
        read_contacts(write_file(rows[:9]))
    with pytest.raises(ValueError, match="11 rows, but there are 12 bins"):
        read_contacts(write_file(rows), bins=bins[:-1])
    with pytest.raises(ValueError, match="not symmetric"):
        read_contacts(write_file(matrix + 50 * np.tri(12, dtype=int)))


def test_binary_matrix_formats_are_read(tmp_path, matrix):
    np.save(tmp_path / "a.npy", matrix)
    np.savez(tmp_path / "b.npz", counts=np.triu(matrix), lengths=[7, 5])
    sparse.save_npz(tmp_path / "c.npz", sparse.coo_array(np.tril(matrix)))
    (tmp_path / "d.npy.gz").write_bytes(gzip.compress((tmp_path / "a.npy").read_bytes()))
    scipy.io.mmwrite(tmp_path / "e.mtx", sparse.coo_array(matrix))
    for path in tmp_path.iterdir():
        assert np.array_equal(read_contacts(path), matrix)
    sparse.save_npz(tmp_path / "huge.npz", sparse.coo_array((10**9, 10**9)))
    with pytest.raises(ValueError, match="limit"):
        read_contacts(tmp_path / "huge.npz")


@pytest.mark.parametrize("name", ["m.cool", "m.bg2", "m.bg2.gz", "m.npy", "m.npz"])
def test_written_maps_round_trip(tmp_path, matrix, bins, name):
    write_contacts(ContactMap(matrix, bins=bins), tmp_path / name)
    contacts = read_contacts(tmp_path / name, bins=None if "cool" in name else bins)
    assert np.array_equal(contacts, matrix)


def test_cooler_reads_a_written_map(tmp_path, matrix, bins):
    write_contacts(ContactMap(matrix, bins=bins), tmp_path / "m.cool")
    oracle = cooler.Cooler(str(tmp_path / "m.cool"))
    assert np.array_equal(oracle.matrix(balance=False).fetch("chr2"), matrix[7:, 7:])
    assert oracle.binsize == 10_000


def test_pixels_outside_the_region_are_not_read(tmp_path, matrix, bins):
    write_contacts(ContactMap(matrix, bins=bins), tmp_path / "m.cool")
    with h5py.File(tmp_path / "m.cool", "r+") as file:
        file["pixels/bin2_id"][0] = 99
    assert np.array_equal(read_contacts(tmp_path / "m.cool", region="chr2"), matrix[7:, 7:])
    with pytest.raises(ValueError, match="outside the 12 bins"):
        read_contacts(tmp_path / "m.cool")
