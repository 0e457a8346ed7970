"""The transfer function from distances to expected counts, for one structure or a population."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import gammaincinv

from genome3d._kernels.threads import parallel_map
from genome3d._typing import Array, Seed

_FEATURE_COUNT = 32  # Random Fourier features in a sample; enough for a nearly normal sum.
_SAMPLE_CHUNK_SIZE = 1 << 22  # Values in a temporary array of `sample`.
_DISTANCE_CHUNK_SIZE = 1 << 18  # Values in a temporary array of distances.


@dataclass(frozen=True, eq=False)
class CountModel:
    """Mean squared distances over a population of conformations, and the expected counts.

    Bins i and j expect ``beta * bias[i] * bias[j] * D**(alpha / 2)`` counts, with ::

        D = |modes[i] - modes[j]|^2 + wobble[i]^2 + wobble[j]^2 - 2 wobble[i] wobble[j] rho

    The correlation rho is 0 between chains. Within a chain it is ``(1 + s)**-fading``, where s is
    the difference in `along`, or ``s * (1 - s / ring)`` on a ring. One structure is the case in
    which the three modes are its coordinates and `fading` is 0.

    Parameters
    ----------
    modes : array of shape (n_bins, n_modes)
        The low-rank part of the model, in units of length. NaN for excluded bins.
    wobble : array of shape (n_bins,)
        The RMS amplitude of each bin's local fluctuation, in units of length.
    along : array of shape (n_bins,)
        The contour position of each bin on its chain, in correlation lengths.
    ring : array of shape (n_bins,)
        The contour length of the bin's chain if it is closed, and otherwise infinity.
    chains : array of shape (n_bins,)
        The integer label of each bin's chain.
    bias : array of shape (n_bins,)
        The multiplicative bias of each bin.
    fading : float
        The exponent with which the correlation of local fluctuations decays.
    alpha : float
        The exponent of the distance; negative.
    beta : float
        The expected count of two unbiased bins at distance 1.
    """

    modes: Array
    wobble: Array
    along: Array
    ring: Array
    chains: Array
    bias: Array
    fading: float
    alpha: float
    beta: float

    @classmethod
    def of_structure(
        cls, coords: Array, chains: Array, bias: Array, alpha: float, beta: float, spread: float = 0
    ) -> Self:
        """Build the model of one structure.

        Parameters
        ----------
        coords : array of shape (n_bins, 3)
            The coordinates, with NaN for excluded bins.
        chains, bias : arrays of shape (n_bins,)
            The chain label and the bias of each bin.
        alpha, beta : float
            The exponent and the scale of the transfer function.
        spread : float
            A length that is added in quadrature to the distances between chains.

        Returns
        -------
        CountModel
        """
        bin_count = len(coords)
        return cls(
            modes=coords,
            wobble=np.full(bin_count, spread / np.sqrt(2)),
            along=np.zeros(bin_count),
            ring=np.full(bin_count, np.inf),
            chains=chains,
            bias=bias,
            fading=0.0,
            alpha=alpha,
            beta=beta,
        )

    def __len__(self) -> int:
        return len(self.modes)

    @property
    def placed(self) -> Array:
        """A boolean mask of shape (n_bins,): True for the bins that the model describes."""
        return ~np.isnan(self.modes[:, 0])

    @property
    def is_population(self) -> bool:
        """True if conformations differ within a chromosome, and False for one structure."""
        return self.fading > 0

    @property
    def spread(self) -> float:
        """The RMS distance that `wobble` adds between chains; 0 if there is only one chain."""
        if len(np.unique(self.chains[self.placed])) <= 1:
            return 0.0
        return float(np.sqrt(2 * np.mean(self.wobble[self.placed] ** 2)))

    def typical_step(self) -> float:
        """Compute the median bond length. The bins must be in chain order.

        Returns
        -------
        float
            The median RMS distance between consecutive bins, in the units of `modes`.
        """
        bin_indices = np.flatnonzero(self.placed)
        is_bond = np.diff(self.chains[bin_indices]) == 0
        squared_lengths = self.squared_distances(bin_indices[:-1], bin_indices[1:])
        if is_bond.any():
            squared_lengths = squared_lengths[is_bond]
        return float(np.median(np.sqrt(squared_lengths)))

    def select(self, rows: ArrayLike | slice) -> Self:
        """Restrict the model to some bins.

        Parameters
        ----------
        rows : slice, boolean mask or array of int
            The bins to keep. An index of -1 inserts an excluded bin.

        Returns
        -------
        CountModel
        """
        indices = np.arange(len(self))[rows] if isinstance(rows, slice) else np.asarray(rows)
        arrays: dict[str, Any] = {name: array[indices] for name, array in self.per_bin().items()}
        if indices.dtype != bool:
            arrays["modes"][indices < 0] = np.nan
        return replace(self, **arrays)

    def joined(self, other: "CountModel") -> Self:
        """Concatenate the bins of two models.

        Parameters
        ----------
        other : CountModel
            The bins to append. Its `fading`, `alpha` and `beta` are ignored.

        Returns
        -------
        CountModel
        """
        arrays: dict[str, Any] = {
            name: np.concatenate([array, getattr(other, name)])
            for name, array in self.per_bin().items()
        }
        return replace(self, **arrays)

    def per_bin(self) -> dict[str, Array]:
        """Collect the fields that have a row for each bin.

        Returns
        -------
        dict of str to array
            The arrays by field name, not copied.
        """
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if np.ndim(value)}

    def scaled(self, factor: float) -> Self:
        """Change the unit of length.

        Parameters
        ----------
        factor : float
            The multiplier of all distances.

        Returns
        -------
        CountModel
            A model with the same expected counts.
        """
        return replace(
            self,
            modes=factor * self.modes,
            wobble=factor * self.wobble,
            beta=self.beta * factor**-self.alpha,
        )

    def squared_distances(self, rows: Array, columns: Array) -> Array:
        """Compute the mean squared distance D of a list of pairs.

        Parameters
        ----------
        rows, columns : int arrays of shape (n_pairs,)
            The two bins of each pair.

        Returns
        -------
        array of shape (n_pairs,)
            In the squared units of `modes`.
        """
        result = np.empty(len(rows))
        pairs_per_chunk = _DISTANCE_CHUNK_SIZE // self.modes.shape[1]
        for start in range(0, len(rows), pairs_per_chunk):
            chunk = slice(start, start + pairs_per_chunk)
            offsets = self.modes.take(rows[chunk], axis=0) - self.modes.take(columns[chunk], axis=0)
            result[chunk] = np.einsum("ij,ij->i", offsets, offsets)
            result[chunk] += self._compute_local_variance(rows[chunk], columns[chunk])
        return result

    def squared_matrix(
        self, rows: ArrayLike | slice = slice(None), columns: ArrayLike | slice = slice(None)
    ) -> Array:
        """Compute the mean squared distances D between two sets of bins.

        Parameters
        ----------
        rows, columns : slice, boolean mask or array of int
            The bins. By default, all.

        Returns
        -------
        array of shape (n_rows, n_columns)
            In the squared units of `modes`.
        """
        row_bins = self._resolve_indices(rows)
        column_bins = self._resolve_indices(columns)
        column_modes = self.modes[column_bins]
        result = np.empty((len(row_bins), len(column_bins)))
        rows_per_chunk = max(_DISTANCE_CHUNK_SIZE // max(len(column_bins), 1), 1)

        def fill_chunk(start: int) -> None:
            chunk = slice(start, start + rows_per_chunk)
            result[chunk] = cdist(self.modes[row_bins[chunk]], column_modes, "sqeuclidean")
            result[chunk] += self._compute_local_variance(row_bins[chunk, None], column_bins)

        chunk_starts = range(0, len(row_bins), rows_per_chunk)
        list(parallel_map(fill_chunk, [(start,) for start in chunk_starts]))
        return result

    def expected(self, rows: Array, columns: Array) -> Array:
        """Compute the expected counts of a list of pairs.

        Parameters
        ----------
        rows, columns : int arrays of shape (n_pairs,)
            The two different bins of each pair.

        Returns
        -------
        array of shape (n_pairs,)
            In the units of the fitted map.
        """
        return self._convert_to_counts(self.squared_distances(rows, columns), rows, columns)

    def expected_matrix(
        self, rows: ArrayLike | slice = slice(None), columns: ArrayLike | slice = slice(None)
    ) -> Array:
        """Compute the expected counts between two sets of bins.

        Parameters
        ----------
        rows, columns : slice, boolean mask or array of int
            The bins. By default, all.

        Returns
        -------
        array of shape (n_rows, n_columns)
            In the units of the fitted map, with 0 for a bin and itself.
        """
        row_bins = self._resolve_indices(rows)
        column_bins = self._resolve_indices(columns)
        squared_distances = self.squared_matrix(row_bins, column_bins)
        squared_distances[row_bins[:, None] == column_bins] += np.inf
        return self._convert_to_counts(squared_distances, row_bins[:, None], column_bins)

    def sample(self, n_cells: int, random_state: Seed = 0) -> Array:
        """Sample conformations whose mean squared distances are D.

        Parameters
        ----------
        n_cells : int
            The number of conformations.
        random_state : int, Generator or None

        Returns
        -------
        array of shape (n_cells, n_bins, 3)
            In the units of `modes`, with NaN for excluded bins.
        """
        rng = np.random.default_rng(random_state)
        bin_indices = np.flatnonzero(self.placed)
        conformations = np.full((n_cells, len(self), 3), np.nan)
        projections = rng.normal(size=(n_cells, self.modes.shape[1], 3))
        if self.is_population:
            conformations[:, bin_indices] = self.modes[bin_indices] @ projections
            conformations /= np.sqrt(3)
        else:
            conformations[:, bin_indices] = self.modes[bin_indices]
        if len(bin_indices) == 0:
            return conformations

        bin_indices = bin_indices[np.lexsort((self.along[bin_indices], self.chains[bin_indices]))]
        chain_starts = np.flatnonzero(np.diff(self.chains[bin_indices])) + 1
        for chain_bins in np.split(bin_indices, chain_starts):
            batch_size = max(_SAMPLE_CHUNK_SIZE // (_FEATURE_COUNT * len(chain_bins)), 1)
            for batch in np.split(conformations, range(batch_size, n_cells, batch_size)):
                fluctuations = self._sample_fluctuations(chain_bins, len(batch), rng)
                batch[:, chain_bins] += self.wobble[chain_bins, None] * fluctuations
        return conformations

    def _resolve_indices(self, selection: ArrayLike | slice) -> Array:
        """Convert any NumPy index of the bins to an integer array."""
        return np.arange(len(self))[selection]  # type: ignore[index]

    def _convert_to_counts(self, squared_distances: Array, rows: Array, columns: Array) -> Array:
        """Apply the transfer function to `squared_distances` in place."""
        counts = squared_distances
        counts **= self.alpha / 2
        counts *= self.beta * self.bias[rows]
        counts *= self.bias[columns]
        return counts

    def _compute_local_variance(self, rows: Array, columns: Array) -> Array:
        """Return the terms of D that contain `wobble`. `rows` and `columns` broadcast."""
        row_amplitude = self.wobble[rows]
        column_amplitude = self.wobble[columns]
        is_cis = self.chains[rows] == self.chains[columns]
        rho: Array = is_cis
        if self.fading:
            separation = is_cis * np.abs(self.along[rows] - self.along[columns])
            rho = is_cis * (1 + separation * (1 - separation / self.ring[rows])) ** -self.fading
        difference = row_amplitude - column_amplitude
        return difference**2 + 2 * row_amplitude * column_amplitude * (1 - rho)

    def _sample_fluctuations(
        self, chain_bins: Array, sample_count: int, rng: np.random.Generator
    ) -> Array:
        """Sample (sample_count, len(chain_bins), 3) vectors of mean square 1 and correlation rho.

        Rho is the mean of exp(-rate * s) over Gamma-distributed rates, and exp(-rate * s) is the
        mean cosine of a Brownian phase. So random Fourier features take linear time in the bins.
        """
        positions = self.along[chain_bins] - self.along[chain_bins[0]]
        ring_length = self.ring[chain_bins[0]]
        feature_shape = (sample_count, 1, _FEATURE_COUNT)
        quantiles = (np.arange(_FEATURE_COUNT) + rng.random(feature_shape)) / _FEATURE_COUNT
        rates = gammaincinv(self.fading, quantiles) if self.fading else np.zeros(feature_shape)
        increment_sd = np.sqrt(2 * np.diff(positions, prepend=0))[:, None]
        increments = increment_sd * rng.normal(size=(sample_count, len(chain_bins), _FEATURE_COUNT))
        phases = np.cumsum(increments, axis=1)
        if np.isfinite(ring_length):  # A Brownian bridge.
            closing_sd = np.sqrt(2 * (ring_length - positions[-1]))
            final_phases = phases[:, -1:] + closing_sd * rng.normal(size=feature_shape)
            phases -= positions[:, None] / ring_length * final_phases
        phases = (phases * np.sqrt(rates)).astype(np.float32)
        amplitudes = rng.standard_normal((2, sample_count, _FEATURE_COUNT, 3), np.float32)
        feature_sum = np.cos(phases) @ amplitudes[0] + np.sin(phases) @ amplitudes[1]
        return feature_sum / np.sqrt(3 * _FEATURE_COUNT)
