"""The decay of contact counts with the distances of a structure."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import kl_div, logsumexp

from genome3d import metrics
from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis._pairs import sample_pairs
from genome3d.bins import argsort_bins, get_chromosome_codes
from genome3d.plotting._maps import mask_unplaced_bins

# The number of distance classes, which are equally wide in log distance.
_CLASS_COUNT = 30
# The number of classes of genomic separation in each octave, for the baseline of the deviance.
_CLASSES_PER_OCTAVE = 8


@dataclass(frozen=True)
class Decay:
    """The power law ``count = beta * distance**alpha`` for balanced counts, and the observations.

    Parameters
    ----------
    model : CountModel
        The count model, with `beta` scaled to the depth of the map.
    distance : array of shape (n_classes,)
        The geometric mean distance of each class of pairs, in the units of the structure.
        They are the RMS distances of `model`, with the offset between chromosomes.
    observed : array of shape (n_classes,)
        The mean balanced count of each class, zeros included.
    expected : array of shape (n_classes,)
        The mean balanced count that `model` expects.
    """

    model: CountModel
    distance: Array
    observed: Array
    expected: Array

    @property
    def alpha(self) -> float:
        """The exponent of the power law."""
        return self.model.alpha

    @property
    def beta(self) -> float:
        """The balanced count at distance 1."""
        return self.model.beta

    @property
    def spread(self) -> float:
        """The RMS distance that is added between chromosomes, in the units of the structure."""
        return self.model.spread


def fit_decay(contacts: ContactMap, structure: Structure, alpha: float | None = None) -> Decay:
    """Compare the count model of a structure with a map, by distance class.

    Above `metrics.MAX_PAIRS` pairs, a weighted sample of the map's diagonals is used.

    Parameters
    ----------
    contacts : ContactMap of n_bins bins
        The balanced map.
    structure : Structure of n_bins bins
        If it has no count model, one is fitted by Poisson likelihood.
    alpha : float, optional
        A fixed exponent, at which a count model with another exponent is refitted. By default it is
        taken from the count model or the metadata, or else estimated.

    Returns
    -------
    decay : Decay
        With beta scaled to the depth of `contacts`.
    """
    # Imported here, so that viewing a structure does not import Numba.
    from genome3d._models.structure.transfer import get_or_fit_count_model

    contacts = mask_unplaced_bins(contacts, structure)
    model = get_or_fit_count_model(structure, contacts, alpha)
    rows, columns, counts, multiplicities, log_distances = _sample_placed_pairs(contacts, model)
    exposure = multiplicities * contacts.exposure[rows] * contacts.exposure[columns]
    observed = multiplicities * counts
    expected = multiplicities * model.expected(rows, columns)
    depth_ratio = observed.sum() / expected.sum()

    scaled = _CLASS_COUNT * (log_distances - log_distances.min()) / (np.ptp(log_distances) or 1)
    classes = np.minimum(scaled, _CLASS_COUNT - 1).astype(np.intp)
    class_exposure = np.bincount(classes, exposure)
    is_occupied = class_exposure > 0

    def average_by_class(values: Array) -> Array:
        return np.bincount(classes, values)[is_occupied] / class_exposure[is_occupied]

    return Decay(
        model=replace(model, beta=depth_ratio * model.beta),
        distance=np.exp(average_by_class(exposure * log_distances)),
        observed=average_by_class(observed),
        expected=average_by_class(depth_ratio * expected),
    )


def estimate_alpha(contacts: ContactMap, model: CountModel) -> float:
    """Return the exponent that maximizes the Poisson likelihood at the distances of `model`."""
    from genome3d._models.structure.objective import ALPHA_RANGE

    rows, columns, counts, multiplicities, log_distances = _sample_placed_pairs(contacts, model)
    exposure = multiplicities * contacts.exposure[rows] * contacts.exposure[columns]
    mean_log_distance = np.average(log_distances, weights=multiplicities * counts)

    def compute_profile_loss(alpha: float) -> float:
        return logsumexp(alpha * log_distances, b=exposure) - alpha * mean_log_distance

    return float(minimize_scalar(compute_profile_loss, bounds=ALPHA_RANGE).x)


def compute_count_scores(contacts: ContactMap, model: CountModel) -> tuple[float, float]:
    """Return the fraction of the deviance that `model` explains, and that of pairs with reads.

    The null model has the biases of `contacts`, and one mean for each class of genomic separation
    and for the trans pairs. The Poisson deviance includes the pairs without reads.
    """
    rows, columns, counts, multiplicities, _ = _sample_placed_pairs(contacts, model)
    codes = get_chromosome_codes(contacts.bins)
    ranks = np.argsort(argsort_bins(contacts.bins))
    octaves = np.log2(np.abs(ranks[rows] - ranks[columns]))
    is_cis = codes[rows] == codes[columns]
    classes = is_cis * (1 + (_CLASSES_PER_OCTAVE * octaves).astype(np.intp))
    exposure = contacts.exposure[rows] * contacts.exposure[columns]
    class_counts = np.bincount(classes, multiplicities * counts)[classes]
    class_exposure = np.bincount(classes, multiplicities * exposure)[classes]
    null_deviance = multiplicities @ kl_div(counts, exposure * class_counts / class_exposure)
    deviance = multiplicities @ kl_div(counts, model.expected(rows, columns))
    explained = 1 - deviance / null_deviance if null_deviance else np.nan
    return float(explained), float(np.average(counts > 0, weights=multiplicities))


def _sample_placed_pairs(
    contacts: ContactMap, model: CountModel
) -> tuple[Array, Array, Array, Array, Array]:
    """Return rows, columns, counts, multiplicities and log distances, each (n_pairs,).

    The pairs are the measured ones whose distance in `model` is positive.
    """
    order = argsort_bins(contacts.bins)
    order = order[(contacts.mask & model.placed)[order]]
    rows, columns, counts, multiplicities = sample_pairs(contacts.select(order), metrics.MAX_PAIRS)
    squared_distances = model.squared_distances(order[rows], order[columns])
    is_separated = squared_distances > 0
    return (
        order[rows[is_separated]],
        order[columns[is_separated]],
        counts[is_separated],
        multiplicities[is_separated],
        np.log(squared_distances[is_separated]) / 2,
    )
