"""Raw counts are balanced in any unit, and normalized maps are not balanced again."""

import numpy as np
import pytest

from genome3d import ContactMap
from genome3d.io import read_contacts
from genome3d.preprocessing import ICE, SCN, FilterBins, prepare


@pytest.fixture(scope="module")
def chr21(data):
    return read_contacts(data / "imaging/rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt")


def test_scaled_or_perturbed_counts_get_the_same_bias(chr21):
    counts = chr21.counts.toarray()
    expected = prepare(chr21).bias
    one_pixel_edited = counts.copy()
    one_pixel_edited[200, 300] += 0.5
    jitter = np.random.default_rng(0).uniform(0.99, 1, counts.shape)
    for edited in (
        0.6137 * counts,
        1e-9 * counts,
        one_pixel_edited,
        counts * jitter,
        counts + 1e9 * np.eye(len(counts)),
    ):
        ratios = prepare(ContactMap(edited)).bias / expected
        assert np.array_equal(np.isnan(ratios), np.isnan(expected))
        assert np.nanstd(ratios) < 0.01 * np.nanmean(ratios)


@pytest.mark.parametrize("balancer", [ICE(tol=1e-3), SCN(tol=1e-3)], ids=["ice", "scn"])
def test_balanced_map_is_detected_after_rounding_or_cropping(chr21, balancer):
    filtered = FilterBins().fit_transform(chr21)
    balanced = np.nan_to_num(np.asarray(balancer.fit_transform(filtered)))
    rounded = np.rint(1e4 * balanced / balanced.max())
    for values in (balanced, rounded, balanced[300:380, 300:380]):
        assert prepare(ContactMap(values)).bias is None


@pytest.mark.parametrize(
    "pattern",
    ["gm06990/*/chr1[49].txt.gz", "imaging/takei2021/*_25kb.txt.gz", "formats/cworld*.gz"],
)
def test_published_normalized_maps_are_not_balanced_again(data, pattern):
    paths = list(data.glob(pattern))
    assert paths
    for path in paths:
        assert prepare(read_contacts(path)).bias is None
