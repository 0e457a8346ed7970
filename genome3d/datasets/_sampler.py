"""Exact sampling of a contact map, in time proportional to its counts and not to its pairs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from genome3d._data.structure import compute_pair_distances
from genome3d._typing import Array, Seed

# Two segments are sampled by thinning if they expect fewer candidate events than this.
_MAX_THINNED_EVENTS = 4.0
# The number of segment pairs that are processed at once.
_BATCH_SIZE = 1 << 18
# The lower limit on the gap between two segments, which keeps its power defined.
_MIN_GAP = 1e-30


class _Segments(NamedTuple):
    """The bounding spheres of all runs of ``2**depth`` consecutive beads."""

    centers: Array  # (n_segments, 3)
    radii: Array  # (n_segments,)
    sizes: Array  # (n_segments,) bead counts
    max_weights: Array  # (n_segments,)


def _bound_segments(coords: Array, weights: Array, depth: int) -> _Segments:
    starts = np.arange(0, len(coords), 2**depth)
    sizes = np.diff(starts, append=len(coords))
    centers = np.add.reduceat(coords, starts) / sizes[:, None]
    distances = np.linalg.norm(coords - np.repeat(centers, sizes, axis=0), axis=1)
    return _Segments(
        centers=centers,
        radii=np.maximum.reduceat(distances, starts),
        sizes=sizes,
        max_weights=np.maximum.reduceat(weights, starts),
    )


class CountSampler:
    """Samples counts with mean ``weights[i] * weights[j] * distance**alpha``.

    Pairs of chain segments are bisected recursively. Where the upper bound on the rate between
    two segments gives few events, candidates are sampled at that rate between random beads, and
    accepted with the probability of their true rate over the bound (Poisson thinning).
    `coords` has the shape (n, 3), and `weights` (n,).
    """

    def __init__(
        self,
        coords: Array,
        weights: Array,
        alpha: float,
        dispersion: float | None,
        random_state: Seed,
    ) -> None:
        self._coords = coords
        self._weights = weights
        self._alpha = alpha
        self._dispersion = dispersion
        self._rng = np.random.default_rng(random_state)
        max_depth = int(np.ceil(np.log2(len(coords))))
        self._tree = [_bound_segments(coords, weights, depth) for depth in range(max_depth + 1)]

    def sample_pixels(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield batches of rows, columns and counts. A pair may occur several times."""
        root = np.zeros(1, np.int32)
        stack = [(len(self._tree) - 1, root, root)]
        while stack:
            depth, first, second = stack.pop()
            is_upper = first < second
            if depth == 0:
                yield self._sample_pairs(first[is_upper], second[is_upper])
                continue
            centers, radii, sizes, max_weights = self._tree[depth]
            gaps = compute_pair_distances(centers, first, second) - radii[first] - radii[second]
            gaps = np.maximum(gaps, _MIN_GAP)
            with np.errstate(over="ignore"):
                max_rates = max_weights[first] * max_weights[second] * gaps**self._alpha
                mean_events = max_rates * sizes[first] * sizes[second]
            is_far = (mean_events < _MAX_THINNED_EVENTS) & is_upper
            yield self._sample_by_thinning(
                depth, first[is_far], second[is_far], max_rates[is_far], mean_events[is_far]
            )

            first = (2 * first[~is_far, None] + np.array([0, 0, 1, 1], np.int32)).ravel()
            second = (2 * second[~is_far, None] + np.array([0, 1, 0, 1], np.int32)).ravel()
            is_valid = (first <= second) & (second < len(self._tree[depth - 1].sizes))
            first = first[is_valid]
            second = second[is_valid]
            for start in range(0, len(first), _BATCH_SIZE):
                batch = slice(start, start + _BATCH_SIZE)
                stack.append((depth - 1, first[batch], second[batch]))

    def _compute_means(self, rows: Array, columns: Array) -> Array:
        distances = compute_pair_distances(self._coords, rows, columns)
        return self._weights[rows] * self._weights[columns] * distances**self._alpha

    def _sample_pairs(self, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
        """Sample every listed pair of beads directly."""
        means = self._compute_means(rows, columns)
        if self._dispersion is not None:
            means *= self._rng.gamma(self._dispersion, 1 / self._dispersion, len(means))
        counts = self._rng.poisson(means).astype(np.float64)
        is_nonzero = counts > 0
        return rows[is_nonzero], columns[is_nonzero], counts[is_nonzero]

    def _sample_beads(self, depth: int, segments: Array) -> Array:
        """Choose one bead uniformly from every listed segment."""
        offsets = self._rng.random(len(segments)) * self._tree[depth].sizes[segments]
        return (segments << depth) + offsets.astype(np.int32)

    def _sample_by_thinning(
        self, depth: int, first: Array, second: Array, max_rates: Array, mean_events: Array
    ) -> tuple[Array, Array, Array]:
        """Sample the events between the pairs of segments `first` and `second`."""
        n_events = self._rng.poisson(mean_events)
        rows = self._sample_beads(depth, np.repeat(first, n_events))
        columns = self._sample_beads(depth, np.repeat(second, n_events))
        means = self._compute_means(rows, columns)
        dispersion = self._dispersion
        # A negative binomial is a Poisson number of events of logarithmically distributed size.
        rates = means if dispersion is None else dispersion * np.log1p(means / dispersion)
        is_accepted = self._rng.random(len(rows)) * np.repeat(max_rates, n_events) < rates
        means = means[is_accepted]
        if dispersion is None:
            return rows[is_accepted], columns[is_accepted], np.ones(len(means))
        counts = self._rng.logseries(means / (means + dispersion))
        return rows[is_accepted], columns[is_accepted], counts
