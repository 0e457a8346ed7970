"""A .model file keeps all of a fit, and damage to it never gives other numbers."""

import json
import shutil

import h5py
import numpy as np
import pytest
from populations import make_nucleus, make_population

from genome3d.io import read_structure, write_structure

BLOCK_SIZE = 4096


@pytest.fixture
def nucleus():
    structure = make_nucleus()
    structure.replicates = (make_population([5, 3], n_modes=4, seed=1).count_model,)
    structure.metadata = {"method": "NucleusModel"}
    return structure.with_tracks(score=np.arange(8.0), label=["é", "", *"abcdef"])


@pytest.fixture
def version_1_path(data, tmp_path):
    source = data.parent / "released-e638164" / "population.model"
    return shutil.copyfile(source, tmp_path / "version1.model")


def collect_values(structure):
    models = [structure.count_model, *structure.replicates]
    return [
        structure.coords,
        structure.bins.to_numpy().tolist(),
        structure.tracks,
        structure.metadata,
        [vars(model) for model in models],
        structure.ensemble and vars(structure.ensemble),
    ]


def count_rejected_offsets(path, stride):
    """Zero a block at every `stride` bytes. Each copy must be rejected or give the same values."""
    content = path.read_bytes()
    expected = collect_values(read_structure(path))
    rejected_count = 0
    for offset in range(0, len(content), stride):
        damaged = content[:offset] + bytes(BLOCK_SIZE) + content[offset + BLOCK_SIZE :]
        path.write_bytes(damaged[: len(content)])
        try:
            structure = read_structure(path)
        except ValueError as error:
            assert "damaged" in str(error)
            rejected_count += 1
        else:
            np.testing.assert_equal(collect_values(structure), expected)
    return rejected_count


def test_ensemble_and_replicates_round_trip(tmp_path, nucleus):
    write_structure(nucleus, tmp_path / "fit.model")
    actual = read_structure(tmp_path / "fit.model")
    np.testing.assert_equal(collect_values(actual), collect_values(nucleus))
    assert actual.ensemble.conformations.dtype == np.float32
    assert actual.interpolate().ensemble is actual.ensemble
    assert actual.interpolate().replicates == actual.replicates


def test_zeroed_block_is_rejected_or_harmless(tmp_path, nucleus):
    write_structure(nucleus, tmp_path / "fit.model")
    assert count_rejected_offsets(tmp_path / "fit.model", stride=512) > 20


def test_zeroed_block_within_a_dataset_is_rejected(tmp_path):
    write_structure(make_population([600]), tmp_path / "fit.model")
    assert count_rejected_offsets(tmp_path / "fit.model", stride=BLOCK_SIZE) > 15


def test_zeroed_block_of_version_1_is_rejected_or_harmless(version_1_path):
    assert count_rejected_offsets(version_1_path, stride=512) > 20


@pytest.mark.parametrize(
    "name", ["coords", "model/modes", "model/wobble", "model/along", "model/ring", "model/bias"]
)
def test_zeroed_rows_of_version_1_are_rejected(version_1_path, name):
    with h5py.File(version_1_path, "r+") as file:
        file[name][5:10] = 0
    with pytest.raises(ValueError, match=f"damaged: {name} has zeros"):
        read_structure(version_1_path)


@pytest.mark.parametrize("version", ["1.1", 1.5, 0, [1, 2]])
def test_invalid_format_version_is_rejected(version_1_path, version):
    with h5py.File(version_1_path, "r+") as file:
        file.attrs["format-version"] = version
    with pytest.raises(ValueError, match="not a positive integer"):
        read_structure(version_1_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("metadata", json.dumps([1, 2])),
        ("metadata", "{"),
        ("metadata", 3),
        ("metadata", ["a", "b"]),
        ("track_names", "7"),
        ("model/alpha", "steep"),
    ],
)
def test_dataset_of_another_type_is_rejected(version_1_path, name, value):
    with h5py.File(version_1_path, "r+") as file:
        del file[name]
        file[name] = value
    with pytest.raises(ValueError, match="damaged"):
        read_structure(version_1_path)
