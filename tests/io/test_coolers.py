"""The levels, groups and vectors of HDF5 files, and coolers as other readers see them."""

import cooler
import h5py
import hdf5plugin
import hictkpy
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from genome3d import ContactMap
from genome3d.bins import make_bins
from genome3d.io import read_contacts, stored_resolutions, write_contacts


def write_test_cooler(uri, bins, scale=1):
    first, second = np.triu_indices(len(bins))
    pixels = pd.DataFrame({"bin1_id": first, "bin2_id": second, "count": scale * (1 + first)})
    cooler.create_cooler(str(uri), bins, pixels, mode="a")


def test_variable_bin_levels_are_selected_by_name(tmp_path):
    path = tmp_path / "m.mcool"
    fragment_edges = np.r_[0, np.cumsum(np.arange(300, 1100, 100))]
    for level in (1, 2, 4):
        edges = fragment_edges[::level]
        bins = pd.DataFrame({"chrom": "c", "start": edges[:-1], "end": edges[1:]})
        write_test_cooler(f"{path}::/resolutions/{level}", bins)
    assert stored_resolutions(path) == [1, 2, 4]
    assert [len(read_contacts(path, resolution=level)) for level in (1, 2, 4)] == [8, 4, 2]
    with pytest.raises(ValueError, match="wider than the resolution 3"):
        read_contacts(path, resolution=3)


def test_whole_chromosome_level_is_not_used_for_coarsening(tmp_path):
    path = tmp_path / "m.mcool"
    for bin_size in (100_000, 1_000_000):
        write_test_cooler(
            f"{path}::/resolutions/{bin_size}", make_bins({"a": 450_000, "b": 300_000}, bin_size)
        )
    with pytest.raises(ValueError, match="not a multiple"):
        read_contacts(path, resolution="25kb")
    assert len(read_contacts(path, resolution="1Mb")) == 2


@pytest.mark.parametrize("bin_size", [100, 200])
def test_sample_groups_are_not_treated_as_levels(tmp_path, bin_size):
    path = tmp_path / "m.cool"
    write_test_cooler(f"{path}::/KO", make_bins({"c": 600}, 100), scale=3)
    write_test_cooler(f"{path}::/WT", make_bins({"c": 600}, bin_size))
    with pytest.raises(ValueError, match="::/KO or ::/WT"):
        read_contacts(path, resolution=200)
    assert read_contacts(f"{path}::/KO").counts[0, 0] == 3


@pytest.fixture
def cooler_path(tmp_path, matrix, bins):
    write_contacts(ContactMap(matrix, bins=bins), tmp_path / "m.cool")
    return tmp_path / "m.cool"


@pytest.mark.parametrize(("version", "bias"), [("0.4.2", 0.25), ("0.5.0", 4), ("0.40.1", 4)])
def test_vectors_of_early_hic2cool_are_multiplicative(cooler_path, version, bias):
    with h5py.File(cooler_path, "r+") as file:
        file["bins/KR"] = np.full(12, 4.0)
        file.attrs["generated-by"] = f"hic2cool-{version}"
    assert (read_contacts(cooler_path, balance="KR").bias == bias).all()


def test_chromosome_without_vector_values_is_reported(cooler_path):
    with h5py.File(cooler_path, "r+") as file:
        file["bins/KR"] = np.r_[np.ones(7), np.full(5, np.nan)]
    with pytest.raises(ValueError, match="KR is missing for chr2"):
        read_contacts(cooler_path, balance="KR", region="1,2")
    with pytest.warns(UserWarning, match="KR is missing for chr2"):
        read_contacts(cooler_path, balance="KR")


def test_region_read_in_blocks_equals_submatrix(cooler_path, matrix, monkeypatch):
    monkeypatch.setattr("genome3d.io._maps.cooler._PIXELS_PER_BLOCK", 7)
    rows = np.r_[1:5, 7:12]
    contacts = read_contacts(cooler_path, region="chr1:10kb-50kb,chr2")
    assert np.array_equal(contacts, matrix[np.ix_(rows, rows)])


@pytest.mark.parametrize("name", ["chr2", "=1+1", "track 1"])
@pytest.mark.parametrize("edge_shift", [0, 500])
def test_cooler_and_hictkpy_read_a_written_region(tmp_path, matrix, bins, edge_shift, name):
    bins = bins.replace({"chr2": name})
    bins.loc[2, "end"] += edge_shift
    bins.loc[3, "start"] += edge_shift
    submap = ContactMap(matrix, bins=bins).select([2, 3, 6, 9, 10])
    path = tmp_path / "region.cool"
    write_contacts(submap, path)
    pixels = submap.counts.tocoo()
    loci = submap.bins.to_numpy()
    expected = np.c_[loci[pixels.row], loci[pixels.col], pixels.data].tolist()
    assert cooler.Cooler(str(path)).pixels(join=True)[:].to_numpy().tolist() == expected
    block = cooler.Cooler(str(path)).matrix(balance=False).fetch((name, 20_000, 40_000))
    assert np.array_equal(block, matrix[9:11, 9:11])
    query = hictkpy.File(path).fetch(f"{name}\t20000\t40000", query_type="BED")
    assert np.array_equal(query.to_numpy(), matrix[9:11, 9:11])
    reloaded = read_contacts(path)
    assert np.array_equal(reloaded, submap)
    assert reloaded.bins.to_numpy().tolist() == loci.tolist()


def test_hicexplorer_counts_and_mask_are_read(tmp_path, matrix, bins):
    upper = sparse.csr_array(np.triu(matrix))
    datasets = {
        f"matrix/{name}": getattr(upper, name) for name in ("data", "indices", "indptr", "shape")
    }
    datasets |= {f"intervals/{name}_list": bins[name] for name in ("start", "end")}
    datasets |= {"intervals/chr_list": np.array(list(bins["chrom"]), "S"), "nan_bins": [0, 5]}
    with h5py.File(tmp_path / "m.h5", "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, **hdf5plugin.Blosc("blosclz"))
    contacts = read_contacts(tmp_path / "m.h5")
    assert np.array_equal(contacts.counts.toarray(), np.triu(matrix))
    assert np.flatnonzero(~contacts.mask).tolist() == [0, 5]
    assert np.array_equal(read_contacts(tmp_path / "m.h5", region="chr2"), matrix[7:, 7:])
