"""Centrality and Rabl centromeres, from the expected contacts between chromosomes."""

import numpy as np
import pandas as pd

from genome3d._data.count_model import CountModel
from genome3d._typing import Array
from genome3d.bins import select_evenly_spaced

_MIN_LANDMARKS = 128  # The beads that represent all trans partners.
_PAIR_BUDGET = 4_000_000  # A smaller map gets more landmarks, up to this number of pairs.
_OFFSET_GROWTH = 1.3  # The ratio of consecutive separations at which cis contacts are sampled.
_BALANCING_ITERATIONS = 20
_CENTROMERE_ITERATIONS = 3
_RABL_SAMPLE_SIZE = 256  # Beads.
_ARM_POLYNOMIAL_DEGREE = 4
# Of both the centrality and the trans contacts. Yeast maps gave over 0.7, and mammals under 0.3.
_MIN_RABL_R_SQUARED = 0.5


class TransContacts:
    """The balanced expected counts of `model`, between each bead and a sample of landmarks.

    The beads must be placed and in chain order. `chromosomes` has their codes 0, 1, ...
    Time and memory are linear in the number of beads.
    """

    def __init__(self, model: CountModel, chromosomes: Array) -> None:
        self._model = model
        self._chromosomes = chromosomes
        landmark_count = max(_MIN_LANDMARKS, _PAIR_BUDGET // len(model))
        self._landmarks = select_evenly_spaced(len(model), landmark_count)
        landmark_chromosomes = chromosomes[self._landmarks]
        # The number of beads that each landmark stands for.
        self._multiplicity = (
            np.bincount(chromosomes)[landmark_chromosomes]
            / np.bincount(landmark_chromosomes)[landmark_chromosomes]
        )
        self._frequencies = self._compute_trans_frequencies(self._landmarks)
        cis_diagonals = self._sample_cis_diagonals()
        self._weights = np.ones(len(model))
        for _ in range(_BALANCING_ITERATIONS):
            row_sums = self._sum_over_partners(self._weights)
            for offset, diagonal in cis_diagonals.items():
                row_sums[:-offset] += diagonal * self._weights[offset:]
                row_sums[offset:] += diagonal * self._weights[:-offset]
            self._weights = np.sqrt(self._weights / row_sums)

    def compute_centrality(self) -> Array:
        """Return z-scores: a bead's trans fraction plus the mean one of its trans partners."""
        trans_sums = self._sum_over_partners(self._weights)
        trans_fractions = self._weights * trans_sums
        partner_sums = self._sum_over_partners(self._weights * trans_fractions)
        partner_fractions = partner_sums / np.maximum(trans_sums, np.finfo(float).tiny)
        return standardize(standardize(trans_fractions) + standardize(partner_fractions))

    def find_centromeres(self, centrality: Array, positions: Array) -> Array | None:
        """Return one bead of each chromosome if the nucleus has a Rabl configuration.

        The candidates are the beads with the most contacts among each other. They are centromeres
        if the genomic distance from them explains most of the centrality and of the trans contacts.
        """
        centromeres = self._find_maxima(centrality)
        for _ in range(_CENTROMERE_ITERATIONS):
            contacts = self._compute_trans_frequencies(centromeres) @ self._weights[centromeres]
            centromeres = self._find_maxima(self._weights * contacts)
        arm_distances = np.abs(positions - positions[centromeres][self._chromosomes])
        beads = select_evenly_spaced(len(positions), _RABL_SAMPLE_SIZE)
        quantiles = pd.Series(arm_distances[beads]).rank(pct=True).to_numpy()
        basis = np.linalg.qr(np.vander(quantiles, _ARM_POLYNOMIAL_DEGREE + 1))[0]

        r_squared = ((basis.T @ standardize(centrality[beads])) ** 2).sum() / len(beads)
        if r_squared < _MIN_RABL_R_SQUARED:
            return None
        enrichment, is_trans = self._compute_log_enrichment(beads)
        explained = ((basis.T @ enrichment @ basis) ** 2).sum() / is_trans.mean()
        return centromeres if explained > _MIN_RABL_R_SQUARED * (enrichment**2).sum() else None

    def _compute_trans_frequencies(
        self, columns: Array, rows: Array | slice = slice(None)
    ) -> Array:
        """Return the (n_rows, n_columns) expected counts without biases; 0 within a chromosome.

        Local displacements are independent between chromosomes, so one product gives all distances.
        """
        modes = (self._model.modes - self._model.modes.mean(axis=0)).astype(np.float32)
        variances = (modes**2).sum(axis=1) + self._model.wobble.astype(np.float32) ** 2
        squared_distances = modes[rows] @ (-2 * modes[columns].T)
        squared_distances += variances[rows, None]
        squared_distances += variances[columns]
        # The floor is the rounding error of the product.
        np.maximum(squared_distances, 1e-6 * variances.mean(), out=squared_distances)
        frequencies = np.log(squared_distances, out=squared_distances)
        frequencies *= np.float32(self._model.alpha / 2)
        np.exp(frequencies, out=frequencies)
        frequencies *= self._chromosomes[rows, None] != self._chromosomes[columns]
        return frequencies

    def _sample_cis_diagonals(self) -> dict[int, Array]:
        """Return some diagonals by their offset, each times the number that it stands for."""
        bead_count = len(self._model)
        max_offset = max(int(np.bincount(self._chromosomes).max()) - 1, 1)
        exponents = np.arange(np.log(max_offset) / np.log(_OFFSET_GROWTH) + 1)
        offsets = np.unique(np.minimum(_OFFSET_GROWTH**exponents, max_offset).astype(np.int64))
        edges = np.concatenate([[0.5], (offsets[1:] + offsets[:-1]) / 2, [max_offset + 0.5]])
        diagonals = {
            offset: np.zeros(bead_count - offset, np.float32) for offset in offsets.tolist()
        }
        for (offset, diagonal), width in zip(diagonals.items(), np.diff(edges), strict=True):
            rows = np.flatnonzero(self._chromosomes[offset:] == self._chromosomes[:-offset])
            squared_distances = self._model.squared_distances(rows, rows + offset)
            diagonal[rows] = width * squared_distances ** (self._model.alpha / 2)
        return diagonals

    def _sum_over_partners(self, values: Array) -> Array:
        """Multiply the unbalanced trans contacts by the (n_beads,) `values`."""
        landmark_values = self._multiplicity * values[self._landmarks]
        return (self._frequencies @ landmark_values.astype(np.float32)).astype(np.float64)

    def _find_maxima(self, values: Array) -> Array:
        """Return the bead with the largest value in each chromosome."""
        return pd.Series(values).groupby(self._chromosomes).idxmax().to_numpy()

    def _compute_log_enrichment(self, beads: Array) -> tuple[Array, Array]:
        """Return the log trans contacts among `beads` without row effects, and their mask."""
        frequencies = self._compute_trans_frequencies(beads, rows=beads).astype(np.float64)
        is_trans = frequencies > 0
        enrichment = np.log(frequencies, where=is_trans, out=np.zeros_like(frequencies))
        partner_counts = np.maximum(is_trans.sum(axis=1), 1)
        for _ in range(_BALANCING_ITERATIONS):
            row_effects = enrichment.sum(axis=1) / partner_counts / 2
            enrichment -= is_trans * (row_effects[:, None] + row_effects)
        return enrichment, is_trans


def standardize(values: Array) -> Array:
    """Return z-scores, or zeros if all `values` are equal."""
    return (values - values.mean()) / (values.std() or 1)
