import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text, or rows of fields, to a file and returns its path."""

    def write_content(content, name="map.txt", sep="\t"):
        if not isinstance(content, str):
            content = "".join(sep.join(map(str, row)) + "\n" for row in content)
        path = tmp_path / name
        path.write_bytes(content.encode())
        return path

    return write_content


@pytest.fixture
def matrix():
    """Symmetric counts on 12 bins, of which the first, the sixth and the last are empty."""
    counts = np.triu(np.random.default_rng(0).integers(1, 3000, (12, 12)))
    empty_bins = [0, 5, 11]
    counts[empty_bins] = 0
    counts[:, empty_bins] = 0
    return counts + np.triu(counts, 1).T


@pytest.fixture
def bins():
    """The bin table of `matrix`: two chromosomes at 10 kb."""
    start = np.r_[0:7, 0:5] * 10_000
    chrom = ["chr1"] * 7 + ["chr2"] * 5
    return pd.DataFrame({"chrom": chrom, "start": start, "end": start + 10_000})


@pytest.fixture
def pixels(matrix):
    """The upper triangle as 0-based rows of (i, j, count)."""
    return [(i, j, matrix[i, j]) for i, j in np.argwhere(np.triu(matrix))]
