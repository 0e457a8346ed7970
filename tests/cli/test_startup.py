"""What a default ``genome3d fit`` loads, and that it needs no estimator for the same result."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from genome3d import PopulationModel
from genome3d.datasets import make_genome, simulate_counts
from genome3d.io import read_contacts, read_structure, write_contacts

SLOW_MODULES = {
    "dask",
    "genome3d.analysis",
    "hictkpy",
    "matplotlib",
    "scipy.io",
    "scipy.ndimage",
    "scipy.optimize",
    "scipy.stats",
    "sklearn",
}
FIT_SCRIPT = """
import json, sys
from genome3d.cli import main
main(["fit", "map.cool", "-o", "map.model"], standalone_mode=False)
print(json.dumps(list(sys.modules)))
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("startup")
    bias = np.random.default_rng(0).lognormal(0, 0.3, 260)
    contacts = simulate_counts(make_genome([120, 80, 60]), counts_per_bin=3000, bias=bias)
    write_contacts(contacts, path / "map.cool")
    return path


@pytest.fixture(scope="module")
def loaded_modules(directory):
    output = subprocess.check_output([sys.executable, "-c", FIT_SCRIPT], cwd=directory, text=True)
    return json.loads(output.splitlines()[-1])


def test_default_fit_imports_no_slow_module(loaded_modules):
    assert SLOW_MODULES & set(loaded_modules) == set()


@pytest.mark.usefixtures("loaded_modules")
def test_default_fit_equals_that_of_the_estimator(directory):
    structure = read_structure(directory / "map.model")
    expected = PopulationModel(n_jobs=1).fit(read_contacts(directory / "map.cool")).structure_
    assert_array_equal(structure.coords, expected.coords)
    assert structure.metadata["method"] == expected.metadata["method"]
    assert structure.metadata["parameters"] == expected.metadata["parameters"]
