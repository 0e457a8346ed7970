import numpy as np
import pytest
from numpy.testing import assert_array_equal

from genome3d import Structure
from genome3d.bins import find_region_bins, make_bins, parse_size


@pytest.mark.parametrize(
    ("size", "expected"), [("5K", 5000), ("1e5", 100_000), ("0.5 Mb", 500_000), (7, 7)]
)
def test_parse_size(size, expected):
    assert parse_size(size) == expected


@pytest.mark.parametrize("size", ["2,5Mb", "1.5", "-3", "kb"])
def test_invalid_size_raises(size):
    with pytest.raises(ValueError, match="whole number"):
        parse_size(size)


def test_find_region_bins():
    bins = make_bins({"1": 300, "X": 200}, 100)
    assert find_region_bins(bins, "chrx").tolist() == [3, 4]
    assert find_region_bins(bins, "chr1:100-201").tolist() == [1, 2]
    with pytest.raises(ValueError, match="Unknown region 'chr2'"):
        find_region_bins(bins, "chr2")


def test_interpolation_stays_within_chromosomes():
    x = np.array([np.nan, 1, np.nan, 3, np.nan, 10, np.nan])
    interpolated = Structure(np.tile(x, (3, 1)).T, lengths=[4, 2, 1]).interpolate()
    assert_array_equal(interpolated.coords[:, 0], [1, 1, 2, 3, 10, 10, np.nan])


def test_resampling_matches_chromosomes_by_name():
    fine_bins = make_bins({"chr1": 400, "chr2": 400}, 100)
    structure = Structure(np.tile(np.arange(8.0), (3, 1)).T, fine_bins)
    resampled = structure.resample(make_bins({"2": 400, "1": 400, "3": 200}, 200))
    assert_array_equal(resampled.coords[:, 0], [4.5, 6.5, 0.5, 2.5, np.nan])
