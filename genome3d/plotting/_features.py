"""Compartments and insulation of one chromosome, in the observed and in the fitted counts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._typing import Array
from genome3d.metrics import compute_pearson, compute_ranks
from genome3d.plotting._maps import merge_maps

# The number of bins on either side of a bin that its insulation score compares.
_INSULATION_WINDOW = 5
# The maximum number of beads from which the fitted O/E is averaged.
_MAX_BEADS = 1_500
# The quantile at which O/E is clipped, since single reads far from the diagonal give huge ratios.
_ENRICHMENT_QUANTILE = 0.99


@dataclass(frozen=True, eq=False)
class ChromosomeFeatures:
    """Features of one chromosome. Index 0 of each array is observed, and index 1 is fitted.

    Attributes
    ----------
    bins : DataFrame of n_bins rows
    merged : ContactMap of n_merged bins
    enrichment : array of shape (2, n_merged, n_merged)
        Observed over expected (O/E).
    eigenvector : array of shape (2, n_merged)
    insulation : array of shape (2, n_bins)
    """

    bins: pd.DataFrame
    merged: ContactMap
    enrichment: Array
    eigenvector: Array
    insulation: Array

    def compute_scores(self) -> dict[str, float]:
        """Score the agreement of observed and fitted features, by row label of the report."""
        enrichment_ranks = np.array([compute_ranks(row) for row in _select_finite(self.enrichment)])
        compartments = np.sign(self.eigenvector[0])
        compartment_products = np.outer(compartments, compartments)
        within = _select_finite(self.enrichment[:, compartment_products == 1])
        between = _select_finite(self.enrichment[:, compartment_products == -1])
        with np.errstate(divide="ignore", invalid="ignore"):
            strength = np.log(within.sum(axis=1) / between.sum(axis=1) * between.size / within.size)
            return {
                "O/E correlation": _correlate_rows(enrichment_ranks),
                "Eigenvector correlation": _correlate_rows(self.eigenvector),
                "Compartment strength": strength[1] / strength[0],
                "Insulation correlation": _correlate_rows(self.insulation),
            }


def compute_features(contacts: ContactMap, model: CountModel) -> ChromosomeFeatures:
    """Compute the features from the map and the model of one chromosome, in genomic order."""
    merged, fitted = merge_maps(contacts, model, _MAX_BEADS)
    maps = np.array([np.asarray(merged), fitted])
    maps[:, np.isnan(maps).any(axis=0) | np.eye(len(merged), dtype=bool)] = np.nan
    enrichment = np.array([_compute_enrichment(matrix) for matrix in maps])
    eigenvector = np.array([_compute_compartment_eigenvector(matrix) for matrix in enrichment])
    if _correlate_rows(eigenvector) < 0:
        eigenvector[1] *= -1
    insulation = _compute_insulation(contacts, model)
    return ChromosomeFeatures(contacts.bins, merged, enrichment, eigenvector, insulation)


def _select_finite(stacked: Array) -> Array:
    """From shape (2, ...), select the (2, n_finite) entries that are finite in both."""
    return stacked[:, np.isfinite(stacked).all(axis=0)]


def _correlate_rows(stacked: Array) -> float:
    """Return the Pearson correlation of shape (2, n), or NaN with under three finite entries."""
    observed, fitted = _select_finite(stacked)
    return compute_pearson(observed, fitted) if len(observed) > 2 else np.nan


def _compute_enrichment(matrix: Array) -> Array:
    """Divide each diagonal of an (n, n) matrix by its mean, ignoring NaN."""
    indices = np.arange(len(matrix))
    separations = np.abs(np.subtract.outer(indices, indices))
    is_valid = ~np.isnan(matrix)
    sums = np.bincount(separations[is_valid], matrix[is_valid], minlength=len(matrix))
    pair_counts = np.bincount(separations[is_valid], minlength=len(matrix))
    return matrix * (pair_counts / np.where(sums > 0, sums, np.nan))[separations]


def _compute_compartment_eigenvector(enrichment: Array) -> Array:
    """Return the (n,) first principal component of the correlations between the rows of O/E."""
    eigenvector = np.full(len(enrichment), np.nan)
    is_valid = np.isfinite(enrichment).any(axis=0)
    if is_valid.sum() > 2:
        rows = np.nan_to_num(enrichment[is_valid][:, is_valid], nan=1)
        rows = np.minimum(rows, np.quantile(rows, _ENRICHMENT_QUANTILE))
        rows -= rows.mean(axis=1, keepdims=True)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12
        rows -= rows.mean(axis=0)
        last_index = len(rows) - 1
        _, eigenvectors = eigh(rows @ rows.T, subset_by_index=[last_index, last_index])
        eigenvector[is_valid] = eigenvectors[:, 0]
    return eigenvector


def _compute_insulation(contacts: ContactMap, model: CountModel) -> Array:
    """Return the centered log2 mean balanced count across each bin, of shape (2, n_bins)."""
    n_bins = len(contacts)
    window = _INSULATION_WINDOW
    scores = np.full((2, n_bins), np.nan)
    centers = np.arange(window, n_bins - window)
    if not len(centers):
        return scores
    exposure = contacts.exposure
    start = contacts.bins["start"].to_numpy()
    pairs = contacts.pairs()
    unmeasured = contacts.unmeasured
    # The observed count, the fitted count and the exposure, summed over each bin's square.
    sums = np.zeros((3, n_bins))
    for separation in range(2, 2 * window + 1):
        rows = np.arange(n_bins - separation)
        columns = rows + separation
        with np.errstate(divide="ignore"):
            fitted = model.expected(rows, columns)
        terms = np.array([pairs.diagonal(separation), fitted, exposure[rows] * exposure[columns]])
        is_excluded = ~np.isfinite(terms).all(axis=0)
        is_excluded |= unmeasured.diagonal(separation) > 0
        is_excluded |= start[columns] - start[rows] > (contacts.max_separation or np.inf)
        terms[:, is_excluded] = 0
        for offset in range(max(1, separation - window), min(window, separation - 1) + 1):
            sums[:, centers] += terms[:, centers - offset]
    is_valid = (sums > 0).all(axis=0) & contacts.mask
    if is_valid.any():
        log_means = np.log2(sums[:2, is_valid] / sums[2, is_valid])
        scores[:, is_valid] = log_means - log_means.mean(axis=1, keepdims=True)
    return scores
