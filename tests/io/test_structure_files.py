"""Writing and reading structures, in each format."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import gemmi
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genome3d import Structure
from genome3d.bins import make_bins
from genome3d.datasets import make_genome
from genome3d.io import check_output, read_ensemble, read_structure, write_structure

METADATA = {"method": "PoissonModel", "parameters": {"random_state": 7, "note": "a  b; 'c' é"}}


@pytest.fixture
def structure():
    genome = make_genome([30, 20])
    coords = 0.01 * genome.coords
    coords[[0, 12, 49]] = np.nan
    coords[40] = coords[5] + 1e-4
    return Structure(coords, genome.bins, tracks={"spread": np.arange(50) / 2}, metadata=METADATA)


@pytest.mark.parametrize("name", ["s.tsv", "s.cif", "s.pdb", "s.xyz", "s.cif.gz", "S.TSV"])
def test_ensemble_round_trip(tmp_path, structure, name):
    models = [structure, structure.with_coords(-structure.coords[::-1])]
    write_structure(models, tmp_path / name)
    for expected, actual in zip(models, read_ensemble(tmp_path / name), strict=True):
        pd.testing.assert_frame_equal(actual.bins, expected.bins)
        np.testing.assert_allclose(actual.coords, expected.coords, atol=2e-6)
        assert actual.metadata == ({} if "tsv" in name.lower() else METADATA)
        if "xyz" not in name:
            assert np.array_equal(
                actual.tracks["spread"][expected.placed], np.flatnonzero(expected.placed) / 2
            )


def test_tsv_is_plain_and_exact(tmp_path, structure):
    write_structure(structure, tmp_path / "s.tsv")
    lines = (tmp_path / "s.tsv").read_text().splitlines()
    assert lines[:2] == ["chrom\tstart\tend\tx\ty\tz\tspread", "chr1\t0\t10000\tnan\tnan\tnan\t0.0"]
    numpy_coords = np.loadtxt(lines[1:], usecols=(3, 4, 5))
    for coords in (numpy_coords, read_structure(tmp_path / "s.tsv").coords):
        assert np.array_equal(coords, structure.coords, equal_nan=True)


def test_3dg_lists_only_placed_bins(tmp_path, structure):
    write_structure(structure, tmp_path / "s.3dg")
    table = pd.read_csv(tmp_path / "s.3dg", sep="\t", header=None)
    assert table.shape == (47, 5)
    assert table.iloc[0, :2].tolist() == ["chr1", 10_000]
    assert np.array_equal(read_structure(tmp_path / "s.3dg"), structure.coords[:-1], equal_nan=True)


@pytest.mark.parametrize("extension", ["tsv", "cif", "pdb", "xyz"])
@given(
    names=st.lists(
        st.sampled_from(["NA", "01", "1", "a b", "</script>", "x'\"", "HG#3", "染"]),
        min_size=1,
        unique=True,
    )
)
def test_chromosome_names_round_trip(tmp_path_factory, extension, names):
    bins = make_bins(dict.fromkeys(names, 25), 10)
    path = tmp_path_factory.mktemp("names") / f"s.{extension}"
    write_structure(Structure(np.random.default_rng(0).normal(size=(len(bins), 3)), bins), path)
    assert read_structure(path).bins.values.tolist() == bins.values.tolist()


@pytest.mark.parametrize(("name", "chains"), [("s.cif", ["chr1", "chr2"]), ("s.pdb", ["A", "B"])])
def test_gemmi_reads_chains_scale_and_track(tmp_path, structure, name, chains):
    write_structure(structure, tmp_path / name)
    molecule = gemmi.read_structure(str(tmp_path / name))
    assert [(chain.name, len(chain)) for chain in molecule[0]] == [(chains[0], 28), (chains[1], 19)]
    first_chain = molecule[0][0]
    residues = [(residue.seqid.num, residue[0].b_iso) for residue in first_chain]
    assert residues[10:12] == [(12, 5.5), (14, 6.5)]
    bond_lengths = [first_chain[k][0].pos.dist(first_chain[k + 1][0].pos) for k in range(27)]
    assert np.median(bond_lengths) == pytest.approx(3.8, rel=0.05)
    assert len(molecule.connections) == (45 if name == "s.cif" else 0)
    assert "nan" not in (tmp_path / name).read_text().lower()


def test_pymol_reads_states_and_only_chain_bonds(tmp_path, structure):
    pymol = shutil.which("pymol")
    if not pymol:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PyMOL is absent")
    structure.bins["chrom"] = structure.bins["chrom"].cat.rename_categories(["1(pat)", "1(mat)"])
    for extension in ("cif", "pdb", "xyz"):
        write_structure([structure, structure], tmp_path / f"{extension}.{extension}")
    (tmp_path / "count.py").write_text(
        "import json\nfrom pymol import cmd, util\nutil.cbc('cif')\n"
        "counts = {k: [cmd.count_atoms(k), cmd.count_states(k), len(cmd.get_model(k).bond)]\n"
        "          for k in cmd.get_names()}\n"
        "counts['chains'] = cmd.get_chains('cif')\n"
        "with open('counts.json', 'w') as file: json.dump(counts, file)\n"
    )
    # Debian's launcher runs the first python3 on the path, which must not be a virtual one.
    environment = os.environ | {"PATH": f"{Path(pymol).parent}{os.pathsep}{os.defpath}"}
    command = [pymol, "-cq", "cif.cif", "pdb.pdb", "xyz.xyz", "count.py"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=60)
    counts = json.loads((tmp_path / "counts.json").read_text())
    assert counts["cif"] == counts["pdb"] == [47, 2, 45]
    assert counts["chains"] == ["1_mat", "1_pat"]
    assert counts["xyz"][:2] == [47, 2]


def test_files_without_a_metadata_header_are_read(tmp_path, write_file, structure):
    coords = structure.coords[structure.placed]
    assert np.array_equal(read_structure(write_file(coords, "bare.xyz", " ")), coords)
    write_structure(structure, tmp_path / "s.pdb")
    atoms = [line for line in (tmp_path / "s.pdb").read_text().splitlines() if "HETATM" in line]
    assert read_structure(write_file("\n".join(atoms), "bare.pdb")).lengths.tolist() == [28, 19]


def test_truncated_file_is_rejected(tmp_path, write_file, structure):
    write_structure(structure, tmp_path / "s.pdb")
    lines = (tmp_path / "s.pdb").read_text().splitlines(keepends=True)
    with pytest.raises(ValueError, match="truncated"):
        read_structure(write_file("".join(lines[:30]), "truncated.pdb"))


def test_pdb_rejects_field_overflow(tmp_path, structure):
    for sizes in (
        {"c": 10_000},
        {f"c{k}": 1 for k in range(63)},
        dict.fromkeys("abcdefghijk", 9_999),
    ):
        with pytest.raises(ValueError, match="mmCIF"):
            check_output(tmp_path / "s.pdb", make_bins(sizes))
    with pytest.raises(ValueError, match=r"coordinates .* mmCIF"):
        write_structure(structure.with_coords(structure.coords - 5), tmp_path / "s.pdb")
    assert not list(tmp_path.iterdir())


def test_check_output_rejects_invalid_outputs(tmp_path):
    with pytest.raises(ValueError, match=r"\.tsv, \.cif"):
        check_output(tmp_path / "s.docx")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        check_output(tmp_path / "absent" / "s.tsv")
    with pytest.raises(IsADirectoryError):
        check_output(tmp_path)
    with pytest.raises(ValueError, match="has a tab"):
        check_output(tmp_path / "s.tsv", make_bins({"a\tb": 5}))
    with pytest.raises(ValueError, match="one model"):
        check_output(tmp_path / "s.3dg", n_models=2)


def test_interrupted_write_preserves_the_existing_file(tmp_path, structure, monkeypatch):
    def write_and_interrupt(path, text, **_):
        path.write_bytes(text[:20].encode())
        raise KeyboardInterrupt

    path = tmp_path / "s.tsv"
    path.write_text("existing")
    monkeypatch.setattr(Path, "write_text", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_structure(structure, path)
    assert path.read_text() == "existing"
    assert list(tmp_path.iterdir()) == [path]
