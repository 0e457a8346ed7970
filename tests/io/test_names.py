"""Names round-trip through files, and a spreadsheet evaluates none as a formula."""

import csv

import gemmi
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from genome3d import ContactMap, Structure
from genome3d.bins import make_bins
from genome3d.io import read_contacts, read_structure, write_contacts, write_structure

SPECIAL_NAMES = [
    *("total", "Sum", "track 1", "track a=1", "data_1", "LOOP_"),  # Keywords of a format.
    *("=1+1", "-1", "@a", "#1", "'=a", "1 2", '"a"', "a,b;c", "NA"),  # Special characters, values.
    *("chrom", "Model", "model", "X", "x", "chr", "pos"),  # Column names.
]
NAME_LISTS = st.lists(st.sampled_from(SPECIAL_NAMES), min_size=1, max_size=4, unique=True)


def has_formula(path):
    with path.open(newline="", encoding="utf-8") as file:
        fields = [field for row in csv.reader(file, delimiter="\t") for field in row]
    return any(field.startswith(("=", "+", "-", "@")) for field in fields)


@pytest.mark.parametrize("extension", ["tsv", "3dg", "cif"])
@given(names=NAME_LISTS)
@example(names=SPECIAL_NAMES[::-1])
def test_chromosome_names_round_trip_in_structures(tmp_path_factory, extension, names):
    bins = make_bins(dict.fromkeys(names, 3000), 1000)
    coords = np.random.default_rng(0).random((len(bins), 3))
    path = tmp_path_factory.mktemp("s") / f"s.{extension}"
    write_structure(Structure(coords, bins), path)
    assert read_structure(path).bins.values.tolist() == bins.values.tolist()
    if extension == "cif":
        assert [len(chain) for chain in gemmi.read_structure(str(path))[0]] == [3] * len(names)
    else:
        assert not has_formula(path)


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_chromosome_names_round_trip_in_maps(tmp_path, matrix, name):
    bins = make_bins({"chr1": 7000, name: 5000}, 1000)
    write_contacts(ContactMap(matrix + 1, bins=bins), tmp_path / "m.bg2")
    contacts = read_contacts(tmp_path / "m.bg2")
    assert np.array_equal(contacts, matrix + 1)
    assert contacts.bins["chrom"].iloc[-1] == name


@given(names=NAME_LISTS, n_models=st.integers(1, 2))
@example(names=["Model"], n_models=1)
@example(names=SPECIAL_NAMES, n_models=2)
def test_track_names_round_trip(tmp_path_factory, names, n_models):
    tracks = {name: np.arange(3.0) + index for index, name in enumerate(names)}
    tracks["words"] = ["=a", "b", "c"]
    structure = Structure(np.eye(3), make_bins({"c": 30}, 10), tracks=tracks)
    path = tmp_path_factory.mktemp("s") / "s.tsv"
    write_structure([structure] * n_models, path)
    reloaded = read_structure(path)
    assert np.array_equal(reloaded, np.eye(3))
    assert not has_formula(path)
    assert reloaded.tracks.keys() == tracks.keys()
    for name, expected in tracks.items():
        assert list(reloaded.tracks[name]) == list(expected)


def test_leading_zeros_of_chromosome_names_are_preserved(write_file):
    path = write_file([("01", 0, 100, "01", 100, 200, 4), ("01", 0, 100, "02", 0, 100, 2)])
    assert read_contacts(path).bins["chrom"].tolist() == ["01", "01", "02"]
