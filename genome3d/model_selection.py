"""Parameter selection by held-out reads.

scikit-learn's splitters hold out bins, and work with every estimator here. Holding out reads keeps
every bin, so it also suits parameters that change the set of bins, such as a filter's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, clone

from genome3d._data.contacts import ContactMap, as_contact_map
from genome3d._data.diploid import DiploidContacts
from genome3d._models.checks import UnusableStructureError
from genome3d._models.structure.alpha_search import to_conversion_factor
from genome3d._pairwise import get_final_estimator
from genome3d._typing import Array, MatrixLike, Seed
from genome3d.analysis._thinning import split_reads
from genome3d.metrics import compute_spearman, dscc

__all__ = ["Selection", "deviance_scorer", "dscc_scorer", "select_by_reads", "thin"]

Contacts: TypeAlias = ContactMap | DiploidContacts
Scorer: TypeAlias = Callable[[BaseEstimator, Any], float]

# The default candidates for alpha, in the convention count ~ distance^alpha.
_ALPHA_GRID = (-4.0, -3.5, -3.0, -2.5, -2.0, -1.75, -1.5, -1.25, -1.0, -0.75)


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of `select_by_reads`: a validation curve, and the refitted estimator.

    Parameters
    ----------
    parameter : str
        The name of the parameter that was varied.
    values : sequence of length n_values
        Its candidate values.
    scores : ndarray of shape (n_values, n_splits)
        The held-out scores; higher is better. NaN where a fit gave no usable structure.
    best_value : object
        The candidate with the highest mean score.
    best_estimator : estimator or Pipeline
        Fitted on all reads with `best_value`.
    """

    parameter: str
    values: Sequence[Any]
    scores: Array
    best_value: Any
    best_estimator: BaseEstimator


@overload
def thin(
    X: DiploidContacts, test_size: float = ..., random_state: Seed = ...
) -> tuple[DiploidContacts, DiploidContacts]: ...
@overload
def thin(
    X: MatrixLike, test_size: float = ..., random_state: Seed = ...
) -> tuple[ContactMap, ContactMap]: ...
def thin(
    X: DiploidContacts | MatrixLike, test_size: float = 0.2, random_state: Seed = 0
) -> tuple[Contacts, Contacts]:
    """Split the reads of a map at random, by binomial thinning.

    Poisson counts that are split this way are two independent maps of the same structure.

    Parameters
    ----------
    X : ContactMap, DiploidContacts or matrix of shape (n_bins, n_bins)
        Raw counts.
    test_size : float
        The probability that a read is assigned to the test map.
    random_state : int or Generator

    Returns
    -------
    train, test : ContactMap or DiploidContacts
        Maps on the bins of `X`, whose counts sum to those of `X`.

    Examples
    --------
    >>> train, test = thin([[0, 100], [0, 0]])
    >>> float(train.counts.sum() + test.counts.sum())
    100.0
    """
    if not 0 < test_size < 1:
        raise ValueError(f"`test_size` must lie between 0 and 1, not {test_size}.")
    contacts = X.pooled() if isinstance(X, DiploidContacts) else as_contact_map(X)
    contacts.require_reads("Holding out reads")
    rng = np.random.default_rng(random_state)
    if isinstance(X, DiploidContacts):
        rows, phases, counts = X.reads()
        test_counts = rng.binomial(counts.astype(np.int64), test_size)
        return (
            DiploidContacts.from_reads(rows, phases, X.bins, counts - test_counts),
            DiploidContacts.from_reads(rows, phases, X.bins, test_counts),
        )
    test, train = split_reads(contacts, test_size, rng)
    return train, test


def deviance_scorer(estimator: BaseEstimator, X: MatrixLike, y: None = None) -> float:
    """Score by the negative mean Poisson deviance, which is every estimator's `score`.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
    X : ContactMap or matrix of shape (n_rows, n_bins)
        Held-out reads of the fitted bins, or held-out bins against the fitted ones.
    y : None
        Ignored.

    Returns
    -------
    float
        The negative deviance per pair; higher is better.
    """
    return estimator.score(X)


def dscc_scorer(estimator: BaseEstimator, X: MatrixLike, y: None = None) -> float:
    """Score by the dSCC of held-out contacts.

    Parameters
    ----------
    estimator : fitted estimator or Pipeline
    X : ContactMap or matrix of shape (n_rows, n_bins)
        Held-out reads of the fitted bins, or held-out bins against the fitted ones.
    y : None
        Ignored.

    Returns
    -------
    float
        The correlation, from -1 to 1; higher is better.
    """
    final_estimator = get_final_estimator(estimator)
    if final_estimator is not estimator and len(estimator) > 1:
        X = estimator[:-1].transform(X)
    held_out = final_estimator._validate_rows(X)
    if isinstance(held_out, ContactMap):
        return dscc(held_out, final_estimator.coords_)
    pairs = held_out.pairs().tocoo()
    new_coords = np.asarray(final_estimator.transform(X))
    distances = np.linalg.norm(new_coords[pairs.row] - final_estimator.coords_[pairs.col], axis=1)
    frequencies = pairs.data / (held_out.row_bias[pairs.row] * held_out.column_bias[pairs.col])
    is_placed = ~np.isnan(distances)
    return -compute_spearman(frequencies[is_placed], distances[is_placed])


def select_by_reads(
    estimator: BaseEstimator,
    X: DiploidContacts | MatrixLike,
    parameter: str = "alpha",
    values: Sequence[Any] | None = None,
    *,
    n_splits: int = 3,
    test_size: float = 0.2,
    scoring: Scorer = deviance_scorer,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> Selection:
    """Select the value of a parameter that best predicts held-out reads, and refit with it.

    Parameters
    ----------
    estimator : estimator or Pipeline
    X : ContactMap, DiploidContacts or matrix of shape (n_bins, n_bins)
        Raw counts.
    parameter : str
        For a pipeline, ``step__name``, or a parameter of its last step.
    values : sequence, optional
        The candidates. For alpha, the default is ten values from -4 to -0.75, converted to the
        estimator's sign convention.
    n_splits : int
        The number of independent splits.
    test_size : float
        The fraction of the reads that each split holds out.
    scoring : callable ``(estimator, X) -> float``
        Higher is better.
    n_jobs : int, optional
        The number of fits to run in parallel.
    random_state : int or Generator

    Returns
    -------
    Selection
        The scores, of shape (n_values, n_splits), and the estimator refitted on all reads.

    Examples
    --------
    >>> from genome3d import PoissonModel
    >>> from genome3d.datasets import make_globule, simulate_counts
    >>> contacts = simulate_counts(make_globule(100), alpha=-2.5)
    >>> select_by_reads(PoissonModel(), contacts).best_value
    -2.5
    """
    final_estimator = get_final_estimator(estimator)
    qualified_name = parameter
    if final_estimator is not estimator and parameter not in estimator.get_params():
        qualified_name = f"{estimator.steps[-1][0]}__{parameter}"
    if values is None and parameter.rpartition("__")[2] == "alpha":
        values = _make_alpha_grid(final_estimator)
    if values is None or len(values) == 0:
        raise ValueError(f"`values` must list at least one candidate for {parameter}.")
    if n_splits < 1:
        raise ValueError(f"`n_splits` must be at least 1, not {n_splits}.")
    candidates = [clone(estimator).set_params(**{qualified_name: value}) for value in values]
    if qualified_name.endswith("alpha") and getattr(final_estimator, "fit_alpha", False):
        raise ValueError(
            "With fit_alpha=True, alpha is only an initial value. Set fit_alpha=False."
        )

    contacts = X if isinstance(X, DiploidContacts) else as_contact_map(X)
    rng = np.random.default_rng(random_state)
    splits = (thin(contacts, test_size, rng) for _ in range(n_splits))
    jobs = (
        delayed(_fit_and_score)(candidate, train, test, scoring)
        for train, test in splits
        for candidate in candidates
    )
    scores = np.reshape(Parallel(n_jobs)(jobs), (n_splits, -1)).T
    # If no candidate is usable, the refit of the first one reports the cause.
    best_index = int(np.nan_to_num(scores.mean(axis=1), nan=-np.inf).argmax())
    return Selection(
        parameter=parameter,
        values=list(values),
        scores=scores,
        best_value=values[best_index],
        best_estimator=candidates[best_index].fit(X),
    )


def _make_alpha_grid(estimator: BaseEstimator) -> list[float]:
    """Return the default candidates for alpha, in the estimator's sign convention."""
    if estimator._alpha_sign < 0:
        return list(_ALPHA_GRID)
    return [round(to_conversion_factor(alpha), 3) for alpha in _ALPHA_GRID]


def _fit_and_score(
    estimator: BaseEstimator, train: Contacts, test: Contacts, scoring: Scorer
) -> float:
    try:
        fitted = clone(estimator).fit(train)
    except UnusableStructureError:
        return np.nan
    return scoring(fitted, test)
