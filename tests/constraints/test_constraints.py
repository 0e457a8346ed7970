"""Constructing, reading and validating constraints. These tests do not need IPOPT."""

import sys

import numpy as np
import pytest
from click.testing import CliRunner

from genome3d import ContactMap, MaxLikelihood3D, PoissonModel
from genome3d.bins import make_bins
from genome3d.cli import main
from genome3d.constraints import (
    BuddingYeast,
    ChainLength,
    ExcludedVolume,
    Nucleus,
    PairDistance,
    Tether,
    as_constraints,
    read_constraints,
)


@pytest.mark.parametrize(
    ("factory", "arguments", "message"),
    [
        (Nucleus, [0], "radius must be a positive number"),
        (Nucleus, ["1um"], "radius must be a positive number"),
        (ExcludedVolume, [np.nan], "min_distance must be"),
        (ChainLength, [3, 2], "at most its max_distance of 2"),
        (ChainLength, [], "needs a min_distance or a max_distance"),
        (Tether, ["chr1", (0, 0), 1], "center must be x, y and z"),
        (PairDistance, [4, "chr1", 1, 2], "region_a must be text"),
        (as_constraints, [[1000]], "list of constraints"),
        (as_constraints, ["yaest"], r"neither a file nor a preset \(yeast\)"),
    ],
)
def test_invalid_parameters_are_rejected(factory, arguments, message):
    with pytest.raises(ValueError, match=message):
        factory(*arguments)


@pytest.mark.parametrize(
    ("chromosome_xii", "mitochondrion"), [("chrXII", "chrMito"), ("12", "MT"), ("XII", "chrM")]
)
def test_the_yeast_preset_masks_the_mitochondrial_genome(chromosome_xii, mitochondrion):
    bins = make_bins({mitochondrion: 8000, chromosome_xii: 40_000}, 2000)
    contacts = BuddingYeast().mask_bins(ContactMap(np.ones((24, 24)), bins=bins))
    assert contacts.mask.tolist() == [False] * 4 + [True] * 20


def test_a_toml_file_supports_every_constraint_type(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text(
        """preset = "yeast"
        nucleus = {radius = 900}
        chain_length = {max_distance = 91, circular = ["chrM"]}
        excluded_volume = {min_distance = 30, between_chromosomes = 75}
        pair_distance = [{region_a = "1:5", region_b = "2", min_distance = 2.5}]
        [[tether]]
        region = "1"
        center = [1, 2, 3]
        radius = 4""",
        "utf-8-sig",
    )
    assert read_constraints(path) == [
        BuddingYeast(),
        Nucleus(900),
        ChainLength(None, 91, ["chrM"]),
        ExcludedVolume(30, 75),
        PairDistance("1:5", "2", 2.5),
        Tether("1", (1, 2, 3), 4),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no constraint"),
        ("[nucleus", "Expected"),
        ("[nucleolus]\nradius = 1", "'nucleolus' is not one of"),
        ("[nucleus]\nradios = 1", "takes radius, not radios"),
        ("[tether]\nradius = 1", "lacks region, center"),
        ("preset = 'fly'", "Unknown preset 'fly'"),
    ],
)
def test_an_invalid_toml_file_is_rejected(tmp_path, text, message):
    path = tmp_path / "c.toml"
    path.write_text(text)
    with pytest.raises(ValueError, match=f"c.toml: .*{message}"):
        read_constraints(path)


@pytest.mark.parametrize("solver", ["lbfgs", "adagrad"])
def test_solvers_without_constraint_support_are_rejected(counts, solver):
    with pytest.raises(ValueError, match="'ipopt' with constraints"):
        MaxLikelihood3D(solver=solver, constraints=[Nucleus(1)]).fit(counts)


def test_a_missing_cyipopt_raises_with_the_install_command(monkeypatch, counts):
    monkeypatch.setitem(sys.modules, "cyipopt", None)
    for model in (PoissonModel(constraints=[Nucleus(1)]), PoissonModel(solver="ipopt")):
        with pytest.raises(ImportError, match=r"pip install 'genome3d\[ipopt\]'"):
            model.fit(counts)
    result = CliRunner().invoke(main, "fit x.cool -o x.tsv --constraints yeast")
    assert result.exit_code == 1
    assert "conda install -c conda-forge cyipopt" in result.stderr
