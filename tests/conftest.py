import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings
from simulations import draw_counts, make_confined_walk

from genome3d.cli import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The directory of public Hi-C files beside the checkout."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{directory} is absent")
    return directory


@pytest.fixture(scope="session")
def yeast(data):
    """The coordinates of a 1,216-bead model of the yeast genome."""
    table = data / "simulated" / "yeast_structure_10kb.tsv"
    return np.loadtxt(table, skiprows=1, usecols=(3, 4, 5))


@pytest.fixture(scope="session")
def truth():
    return make_confined_walk(200, seed=1)


@pytest.fixture
def counts(truth):
    return draw_counts(truth, per_bin=3000)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty directory, and return what it printed as "name: value"."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        parts = (line.partition(": ") for line in result.output.splitlines())
        return {name: value.strip() for name, _, value in parts}

    return run
