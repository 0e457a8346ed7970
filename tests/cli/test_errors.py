"""Error reporting, help and startup, for all commands."""

import subprocess
import sys

import pytest
from click import Context
from click.testing import CliRunner

from genome3d import __version__
from genome3d.cli import main
from genome3d.datasets import make_helix
from genome3d.io import write_structure


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_structure(make_helix(10), "s.tsv")
    (tmp_path / "m.mcool").write_bytes(b"\x89HDF")
    (tmp_path / "bad.txt").write_text("1 2 3\n1 3 x\n")
    (tmp_path / "twice.txt").write_text("1 2 3\n1 2 3\n")


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("info absent.cool", "absent.cool: No such file"),
        ("info .", "Is a directory"),
        ("info bad.txt", "bad.txt: Line 2"),
        ("info bad.txt --resolution fine", "'fine' is not a whole number"),
        ("view s.tsv -o s.gif", ".html, .htm, .png"),
        ("view m.mcool", "This is a contact map"),
        ("fit s.tsv -o t.tsv", "This is a structure"),
        ("view s.tsv --color GC", "Cannot color by 'GC'"),
        ("compare s.tsv s.tsv -o s.tsv", "also an input"),
        ("report s.tsv twice.txt --repeats sum", "spans 100,000 bp"),
        ("simulate -o m.cool --alpha 3", "negative"),
        ("simulate -o m.cool --lengths 1000000000", "limit"),
        ("simulate s.tsv -o m.cool --lengths 5", "--lengths"),
    ],
)
def test_error_is_one_line_without_traceback(command, expected_message):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    (line,) = result.stderr.splitlines()
    assert result.exit_code == 1 and line.startswith("Error: ")
    assert expected_message in line


def test_missing_extra_prints_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    result = CliRunner().invoke(main, ["view", "s.tsv", "-o", "s.png"])
    assert "pip install 'genome3d[plot]'" in result.stderr


@pytest.mark.filterwarnings("default")
def test_warning_is_one_line():
    (line,) = CliRunner().invoke(main, ["info", "twice.txt"]).stderr.splitlines()
    assert line.startswith("Warning: 1 line(s) repeat")


def test_help_sections_list_every_option():
    help_text = CliRunner().invoke(main, ["fit", "--help"]).output
    options = [option for option in main.commands["fit"].params if option.name != "inputs"]
    assert all(option.get_help_record(Context(main))[0] in help_text for option in options)


def test_version_is_printed():
    assert __version__ in CliRunner().invoke(main, ["--version"]).output


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "genome3d", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in imported and not imported & {"sklearn", "numba", "pandas", "numpy"}
