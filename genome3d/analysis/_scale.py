"""One unit of length for several fits, each of which has its own."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d._data.count_model import CountModel
from genome3d._typing import Array
from genome3d.bins import argsort_bins, get_chromosome_codes

SCALE_ASSUMPTION = (
    "the distances within chromosomes have the same geometric mean in all fits, so a uniform "
    "expansion or compaction is not detectable"
)
# The number of pairs that `sample_cis_pairs` draws by default.
_PAIR_COUNT = 20_000


def sample_cis_pairs(
    bins: pd.DataFrame,
    is_placed: Array,
    max_separation: int | None = None,
    pair_count: int = _PAIR_COUNT,
) -> tuple[Array, Array]:
    """Return the rows and columns, each (n_pairs,), of a fixed sample of placed cis pairs.

    Separations are log-uniform, and at most `max_separation` base pairs. A uniform sample would
    consist of the most distant pairs, which depend most on the quality of a library.
    """
    order = argsort_bins(bins)
    order = order[is_placed[order]]
    codes = get_chromosome_codes(bins)[order]
    chromosome_starts = np.searchsorted(codes, codes)
    chromosome_sizes = np.searchsorted(codes, codes, "right") - chromosome_starts
    candidates = np.flatnonzero(chromosome_sizes > 1)
    if not len(candidates):
        raise ValueError("The fits have no two bins of one chromosome in common.")

    rng = np.random.default_rng(0)
    anchors = rng.choice(candidates, pair_count)
    sizes = chromosome_sizes[anchors]
    offsets = (sizes ** rng.random(pair_count)).astype(np.int64)
    first_indices = chromosome_starts[anchors] + rng.integers(sizes - offsets)
    rows = order[first_indices]
    columns = order[first_indices + offsets]
    starts = bins["start"].to_numpy()
    is_measured = starts[columns] - starts[rows] <= (max_separation or np.inf)
    return rows[is_measured], columns[is_measured]


def estimate_scale_factors(
    models: Sequence[CountModel], bins: pd.DataFrame, max_separation: int | None = None
) -> Array:
    """Estimate the factors that convert the lengths of `models` to the unit of the first.

    They equalize the geometric mean distance over `sample_cis_pairs`; see `SCALE_ASSUMPTION`.
    Unlike with a median of ratios, the ratio of two factors does not depend on the other models.

    Parameters
    ----------
    models : sequence of CountModel
        Each has a row for each of `bins`.
    bins : DataFrame of n_bins rows
    max_separation : int, optional
        The narrowest band of the fitted maps, in base pairs.

    Returns
    -------
    array of shape (n_models,)
        The arguments for `CountModel.scaled`. The first is 1.
    """
    is_placed = np.all([model.placed for model in models], axis=0)
    pairs = sample_cis_pairs(bins, is_placed, max_separation)
    squared_distances = np.array([model.squared_distances(*pairs) for model in models])
    log_distances = np.log(squared_distances[:, squared_distances.all(axis=0)]) / 2
    log_sizes = log_distances.mean(axis=1)
    return np.exp(log_sizes[0] - log_sizes)
