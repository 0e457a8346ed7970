"""HiCNorm: a Poisson regression of the biases on genomic features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from genome3d._data.contacts import ContactMap
from genome3d._typing import Array

# The gradient tolerance of BFGS.
_GTOL = 1e-10


@dataclass(frozen=True, eq=False)
class BiasRegression:
    """The result of `fit_bias_regression`.

    Attributes
    ----------
    coefficients : ndarray of shape (2,)
        Of log length and log GC content. That of log mappability is fixed at 1.
    feature_means : ndarray of shape (3,)
        The means of the log features over the fitted bins.
    bias : ndarray of shape (n_bins,)
        Divisive; NaN for masked bins.
    """

    coefficients: Array
    feature_means: Array
    bias: Array

    def predict_bias(self, log_features: Array) -> Array:
        """Return the biases, of shape (n,), for log features of shape (n, 3)."""
        return np.exp((log_features - self.feature_means) @ [*self.coefficients, 1])


def fit_bias_regression(contacts: ContactMap, log_features: Array) -> BiasRegression:
    """Maximize the Poisson likelihood of all measured pairs; `log_features` is (n_bins, 3)."""
    contacts = contacts.with_scaling(None, ~np.isnan(log_features).any(axis=1))
    coverage = contacts.coverage()
    if not coverage.any():
        raise ValueError("HiCNorm found no contact between bins that have all three features.")
    feature_means = log_features[contacts.mask].mean(axis=0)
    design = np.nan_to_num(log_features - feature_means)
    coverage_fractions = coverage / coverage.sum()

    # The mean is a product of per-bin terms, so the coverage is a sufficient statistic, and the
    # intercept is profiled out.
    def evaluate_loss(coefficients: Array) -> tuple[float, Array]:
        log_bias = design @ [*coefficients, 1]
        bias = np.exp(log_bias) * contacts.mask
        expected = bias * contacts.partner_sums(bias)
        value = np.log(expected.sum()) / 2 - coverage_fractions @ log_bias
        gradient = (expected / expected.sum() - coverage_fractions) @ design[:, :2]
        return value, gradient

    coefficients = minimize(evaluate_loss, np.zeros(2), jac=True, options={"gtol": _GTOL}).x
    bias = np.where(contacts.mask, np.exp(design @ [*coefficients, 1]), np.nan)
    return BiasRegression(coefficients, feature_means, bias)


def extract_log_features(bins: pd.DataFrame | None, column_names: Sequence[str]) -> Array:
    """Return the logs of columns matched without case: (n_bins, n_columns), NaN for a 0."""
    table = pd.DataFrame(bins).rename(columns=lambda name: str(name).lower())
    names = [str(name).lower() for name in column_names]
    missing_names = [name for name in names if name not in table]
    if missing_names:
        raise ValueError(
            f"HiCNorm needs the bin table to have the column {', '.join(missing_names)}. "
            "Give it as ContactMap(counts, bins=table)."
        )
    features = table[names].to_numpy(np.float64)
    if (features < 0).any() or np.isinf(features).any():
        raise ValueError(
            f"HiCNorm takes logarithms: {', '.join(names)} cannot be negative or infinite."
        )
    return np.log(np.where(features > 0, features, np.nan))
