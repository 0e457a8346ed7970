"""The refusal to compare maps or structures of different assemblies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from genome3d import ContactMap, Structure
from genome3d.analysis import compare, diff
from genome3d.analysis._assembly import check_same_assembly
from genome3d.bins import make_bins

HG19 = {"chr1": 249_250_621, "chr2": 243_199_373, "chr17": 81_195_210, "chr18": 78_077_248}
HG38 = {"1": 248_956_422, "2": 242_193_529, "17": 83_257_441, "18": 80_373_285}
MM9 = {"chr1": 197_195_432, "chr2": 181_748_087, "chr17": 95_272_651, "chr18": 90_772_031}


def make_rounded_bins(sizes, resolution):
    """The bins of a text file, whose chromosomes end with a whole bin."""
    bins = make_bins(sizes, resolution)
    return bins.assign(end=bins["start"] + resolution)


@pytest.mark.parametrize(
    ("first_bins", "second_bins"),
    [
        (make_bins(HG19, 10**7), make_bins(HG38, 10**7)),
        (make_bins({"chr1": HG19["chr1"]}, 10**7), make_bins(HG38, 5 * 10**6)),
        (make_bins(HG19, 10**7), make_rounded_bins(MM9, 10**7)),
        (make_rounded_bins(HG19, 10**6), make_rounded_bins(MM9, 10**6)),
    ],
)
def test_different_assemblies_are_refused(first_bins, second_bins):
    rng = np.random.default_rng(0)
    tables = [first_bins, second_bins]
    structures = [Structure(rng.normal(size=(len(bins), 3)), bins) for bins in tables]
    maps = [ContactMap(np.triu(rng.poisson(5, (len(bins),) * 2)), bins=bins) for bins in tables]
    with pytest.raises(ValueError, match=r"different assemblies: chromosome chr\d+ ends at"):
        compare(*structures)
    with pytest.raises(ValueError, match="different assemblies"):
        diff(*maps[::-1])


@given(
    resolution=st.sampled_from([999_580, 10**6, 2_500_000]),
    make_table=st.sampled_from([make_bins, make_rounded_bins]),
    start=st.integers(0, 100),
    length=st.integers(2, 700),
)
def test_parts_and_resolutions_of_one_assembly_are_accepted(resolution, make_table, start, length):
    grch37 = {name.removeprefix("chr"): size for name, size in HG19.items()} | {"MT": 16_569}
    part = make_table(grch37, resolution)[start : start + length]
    part = Structure(np.zeros((len(part), 3)), part).bins
    check_same_assembly([make_bins(HG19 | {"chrM": 16_571}, 10**6), part])
    check_same_assembly([part, make_rounded_bins(HG19, 10**7)])
