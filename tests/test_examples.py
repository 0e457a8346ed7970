"""The scripts in examples/."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "expected_output"),
    [
        ("fit_a_matrix", "alpha -2.5, error 0.02\n"),
        ("choose_alpha", "by bins: -2.5\nby reads: -2.5\n"),
        ("one_cell", "error 0.1, 1% stretched\n"),
        ("both_homologs", "chr1(pat) and chr1(mat), error 0.01\n"),
        ("pipeline", "370 bins in 3 clusters\n"),
    ],
)
def test_example(name, expected_output, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert capsys.readouterr().out == expected_output
