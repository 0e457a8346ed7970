"""Files that a released version wrote are read without loss."""

import shutil

import cooler
import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from genome3d.io import read_contacts, read_ensemble, read_structure, write_structure

BIN_COLUMNS = ["chrom", "start", "end"]
AXES = ["x", "y", "z"]
MODEL_METHODS = {"poisson": "PoissonModel", "population": "PopulationModel"}
ENSEMBLE_FILES = ["cells.tsv", "cells.cif"]
DIPLOID_FILES = ["diploid.tsv", "diploid.cif", "diploid.3dg"]


@pytest.fixture
def first_release(data):
    return data.parent / "released"


@pytest.fixture
def release_e638164(data):
    return data.parent / "released-e638164"


def read_tsv(path):
    return pd.read_csv(path, sep="\t", converters=dict.fromkeys(AXES, float))


def assert_matches_table(structure, table, atol):
    assert structure.bins.to_numpy().tolist() == table[BIN_COLUMNS].to_numpy().tolist()
    assert_allclose(structure.coords, table[AXES], rtol=0, atol=atol)


def read_hdf5(path):
    """Return the values of each dataset by its path."""
    with h5py.File(path) as file:
        paths = []
        file.visit(paths.append)
        return {name: file[name][()] for name in paths if isinstance(file[name], h5py.Dataset)}


def test_structures_of_the_first_release_are_read(first_release):
    table = read_tsv(first_release / "model.tsv")
    paths = sorted(first_release.glob("model.*"))
    other_names = {path.name for path in first_release.iterdir() if path not in paths}
    assert other_names == {"README.md", "counts.cool"}
    for path in paths:
        (structure,) = read_ensemble(path)
        assert_matches_table(structure, table, atol=2e-4)
        if path.suffix in (".cif", ".pdb", ".xyz"):
            assert structure.metadata["alpha"] == -2.757044884138632
            assert structure.metadata["parameters"]["anchor"] == "auto"


def test_map_of_the_first_release_is_read(first_release):
    contacts = read_contacts(first_release / "counts.cool")
    expected = cooler.Cooler(str(first_release / "counts.cool"))
    assert_array_equal(contacts.counts.toarray(), np.triu(expected.matrix(balance=False)[:]))
    assert contacts.bins.to_numpy().tolist() == expected.bins()[:].to_numpy().tolist()


def test_every_file_of_e638164_is_tested(release_e638164):
    model_files = [f"{name}.model" for name in MODEL_METHODS]
    expected = {"README.md", "expected.npz", *model_files, *ENSEMBLE_FILES, *DIPLOID_FILES}
    assert {path.name for path in release_e638164.iterdir()} == expected


@pytest.mark.parametrize("name", MODEL_METHODS)
def test_model_file_gives_the_stored_distances_and_counts(release_e638164, first_release, name):
    structure = read_structure(release_e638164 / f"{name}.model")
    model = structure.count_model
    with np.load(release_e638164 / "expected.npz") as expected:
        assert_array_equal(structure.coords, expected[f"{name}_coords"])
        assert_allclose(model.squared_matrix(), expected[f"{name}_squared_distances"], rtol=1e-12)
        assert_allclose(model.expected_matrix(), expected[f"{name}_expected_counts"], rtol=1e-12)
    expected_bins = cooler.Cooler(str(first_release / "counts.cool")).bins()[:]
    assert structure.bins.to_numpy().tolist() == expected_bins.to_numpy().tolist()
    assert structure.metadata["method"] == MODEL_METHODS[name]
    assert structure.metadata["alpha"] == model.alpha
    assert list(structure.tracks) == (["uncertainty"] if name == "poisson" else [])
    assert model.is_population == (name == "population")


@pytest.mark.parametrize("name", MODEL_METHODS)
def test_rewritten_model_file_keeps_every_dataset(release_e638164, tmp_path, name):
    path = release_e638164 / f"{name}.model"
    write_structure(read_structure(path), tmp_path / "copy.model")
    rewritten = read_hdf5(tmp_path / "copy.model")
    for dataset_path, expected in read_hdf5(path).items():
        assert_array_equal(rewritten[dataset_path], expected)


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (None, "damaged.*wobble"),
        (np.ones(5), "model/wobble has n_bins=5, not 24"),
        (1.0, "model/wobble has 0 dimensions, not 1"),
    ],
)
def test_model_file_that_violates_the_schema_is_rejected(
    release_e638164, tmp_path, replacement, message
):
    path = shutil.copyfile(release_e638164 / "population.model", tmp_path / "edited.model")
    with h5py.File(path, "r+") as file:
        del file["model/wobble"]
        if replacement is not None:
            file["model/wobble"] = replacement
    with pytest.raises(ValueError, match=message):
        read_structure(path)


@pytest.mark.parametrize("file_name", ENSEMBLE_FILES)
def test_sampled_conformations_are_read(release_e638164, file_name):
    tables = [table for _, table in read_tsv(release_e638164 / "cells.tsv").groupby("model")]
    models = read_ensemble(release_e638164 / file_name)
    assert len(models) == 3
    is_mmcif = file_name.endswith(".cif")
    for model, table in zip(models, tables, strict=True):
        assert_matches_table(model, table, atol=1e-6 if is_mmcif else 0)
        assert not model.tracks
        if is_mmcif:
            assert model.metadata["beta"] == 174.03798797945547


@pytest.mark.parametrize("file_name", DIPLOID_FILES)
def test_diploid_structure_is_read(release_e638164, file_name):
    (structure,) = read_ensemble(release_e638164 / file_name)
    is_mmcif = file_name.endswith(".cif")
    table = read_tsv(release_e638164 / "diploid.tsv")
    assert_matches_table(structure, table, atol=1e-6 if is_mmcif else 0)
    assert structure.lengths.tolist() == [12, 8, 12, 8]
    if is_mmcif:
        assert structure.metadata["method"] == "DiploidModel"
