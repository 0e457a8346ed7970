"""Bootstrap uncertainty of a fitted structure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from genome3d._data.contacts import ContactMap, as_contact_map
from genome3d._data.count_model import CountModel
from genome3d._data.pixels import with_data
from genome3d._data.structure import Structure
from genome3d._models.population.objective import DISPERSION
from genome3d._pairwise import get_final_estimator
from genome3d._typing import Array, MatrixLike, Seed
from genome3d.analysis._ensemble import get_population_model
from genome3d.analysis._matching import check_same_resolution, match_model_bins, on_bins
from genome3d.analysis._model_error import ModelErrorEstimator
from genome3d.metrics import dscc, procrustes_align
from genome3d.preprocessing._prepare import is_prepared, prepare

__all__ = ["Reliability", "bootstrap"]

# The number of pairs on which each refit's dSCC is computed.
_MAX_DSCC_PAIRS = 500_000
# The precision with which the metadata stores the errors of log distances.
_ERROR_DECIMALS = 5


@dataclass(frozen=True, eq=False)
class Reliability:
    """The result of `bootstrap`: a structure, and the variation of its refits.

    Parameters
    ----------
    structure : Structure
        The fit to all reads, with the track ``uncertainty``. Its ``replicates`` are the refits,
        from which `genome3d.analysis` computes confidence intervals. A .model file stores them.
    uncertainty : ndarray of shape (n_bins,)
        Each bin's RMS distance from its refitted positions, in the units of `structure`. With
        replicates, it includes the distance to the bin's position in another library.
    reproducibility : float
        The mean Spearman correlation of the refits' distances with those of `structure`.
    refits : ndarray of shape (n_resamples, n_bins, 3)
        The refitted coordinates, aligned to `structure`.
    """

    structure: Structure
    uncertainty: Array
    reproducibility: float
    refits: Array


def bootstrap(
    estimator: BaseEstimator,
    X: MatrixLike,
    n_resamples: int = 10,
    *,
    replicates: Sequence[MatrixLike] = (),
    prefit: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> Reliability:
    """Refit on resampled reads, each time from a different initialization.

    Without `replicates`, the result covers only counting noise and the non-uniqueness of the fit,
    so another library will differ by more. It does not measure cell-to-cell variation. The
    resamples have the noise that the estimator assumes: Poisson, or negative binomial for a
    population and for a `NegativeBinomialModel`. For a population, the confidence intervals
    also include the model's error, which is estimated from its residuals.

    Parameters
    ----------
    estimator : estimator or Pipeline
    X : ContactMap or matrix of shape (n_bins, n_bins)
        Raw counts.
    n_resamples : int
        The number of refits, at least 2.
    replicates : sequence of ContactMap
        Other libraries of the same condition, preprocessed as `X` was. Each is fitted once, and
        the displacement of its beads from the structure's is added to the uncertainty.
    prefit : bool
        Whether `estimator` is already fitted to `X`.
    n_jobs : int, optional
        The number of fits to run in parallel.
    random_state : int or Generator

    Returns
    -------
    Reliability
        The structure, its uncertainty of shape (n_bins,) in the structure's units, and the refits.

    Examples
    --------
    >>> from genome3d import PoissonModel
    >>> from genome3d.datasets import make_globule, simulate_counts
    >>> result = bootstrap(PoissonModel(), simulate_counts(make_globule(100)))
    >>> result.uncertainty.shape, result.reproducibility > 0.99
    ((100,), True)
    """
    contacts = as_contact_map(X)
    contacts.require_reads("Resampling reads")
    if n_resamples < 2:
        raise ValueError(f"`n_resamples` must be at least 2, not {n_resamples}.")
    libraries = [as_contact_map(replicate) for replicate in replicates]
    check_same_resolution([contacts, *libraries])
    fitted_pipeline = estimator if prefit else clone(estimator).fit(contacts)
    fitted_estimator = get_final_estimator(fitted_pipeline)
    structure = fitted_estimator.structure_
    dispersion = getattr(fitted_estimator, "dispersion_", None)
    population = get_population_model(structure)
    error_estimator = None
    if population is not None:
        dispersion = DISPERSION
        fitted_map = _transform_input(fitted_pipeline, contacts)
        prepared = fitted_map if is_prepared(fitted_map) else prepare(fitted_map)
        error_estimator = ModelErrorEstimator(population, prepared)

    seeds = np.random.default_rng(random_state).integers(2**31, size=n_resamples).tolist()
    pairs = error_estimator and error_estimator.pairs
    jobs = (
        delayed(_fit_resample)(clone(estimator), contacts, dispersion, seed, pairs)
        for seed in seeds
    )
    resample_fits, resampled_counts = zip(*Parallel(n_jobs)(jobs), strict=True)
    refits = np.array([procrustes_align(structure, fit) for fit in resample_fits])
    variance = _compute_mean_squared_displacement(refits, structure)
    jobs = (delayed(_fit_structure)(clone(estimator), library) for library in libraries)
    library_fits = Parallel(n_jobs)(jobs)
    if library_fits:
        variance += _estimate_replicate_variance(structure, library_fits)
    uncertainty = np.sqrt(variance)
    correlations = [dscc(structure, coords, max_pairs=_MAX_DSCC_PAIRS) for coords in refits]

    result = structure.with_tracks(uncertainty=uncertainty)
    if structure.count_model is not None:
        fits = [*resample_fits, *library_fits]
        result.replicates = tuple(_extract_replicate(fit, structure) for fit in fits)
        result.metadata["n_libraries"] = len(library_fits)
    if error_estimator is not None:
        errors = error_estimator.estimate_errors(result.replicates[:n_resamples], resampled_counts)
        result.metadata["model_errors"] = errors.round(_ERROR_DECIMALS).tolist()
    return Reliability(
        structure=result,
        uncertainty=uncertainty,
        reproducibility=float(np.mean(correlations)),
        refits=refits,
    )


def _fit_structure(estimator: BaseEstimator, contacts: ContactMap) -> Structure:
    """Return the structure of a fit, without any conformations, which are large."""
    structure = get_final_estimator(estimator.fit(contacts)).structure_
    structure.ensemble = None
    return structure


def _extract_replicate(fit: Structure, reference: Structure) -> CountModel:
    """Return the count model of `fit` on the bins of `reference`."""
    model = fit.count_model
    assert model is not None
    if not model.is_population:
        # Unlike the modes, the coordinates have the constraints' frame and the interpolated bins.
        model = replace(model, modes=fit.coords)
    return match_model_bins(model, fit.bins, reference.bins)


def _fit_resample(
    estimator: BaseEstimator,
    contacts: ContactMap,
    dispersion: float | None,
    seed: int,
    pairs: tuple[Array, Array] | None,
) -> tuple[Structure, Array | None]:
    """Fit one parametric resample of the counts. Also return its counts at `pairs`, if given."""
    rng = np.random.default_rng(seed)
    means = contacts.counts.data
    if dispersion is not None:
        # Adding 1 compensates for the variance that the observed counts already contain.
        means = rng.gamma(dispersion + 1, means / (dispersion + 1))
    resample = contacts.with_counts(with_data(contacts.counts, rng.poisson(means)))
    seed_parameters = [name for name in estimator.get_params() if name.endswith("random_state")]
    estimator.set_params(**dict.fromkeys(seed_parameters, seed))
    structure = _fit_structure(estimator, resample)
    return structure, None if pairs is None else _transform_input(estimator, resample).counts[pairs]


def _transform_input(estimator: BaseEstimator, contacts: ContactMap) -> ContactMap:
    """Return the map that the last step of a fitted pipeline receives, which may be coarser."""
    has_transformers = isinstance(estimator, Pipeline) and len(estimator) > 1
    return estimator[:-1].transform(contacts) if has_transformers else contacts


def _estimate_replicate_variance(structure: Structure, library_fits: list[Structure]) -> Array:
    """Return each bin's between-library variance, of shape (n_bins,)."""
    replicate_structures = (on_bins(fit, structure.bins) for fit in library_fits)
    aligned = np.array([procrustes_align(structure, other) for other in replicate_structures])
    variance = _compute_mean_squared_displacement(aligned, structure)
    # Few libraries give a noisy estimate, so shrink it halfway to the mean over bins.
    mean_variance = float(np.nanmean(variance))
    return (np.nan_to_num(variance, nan=mean_variance) + mean_variance) / 2


def _compute_mean_squared_displacement(aligned: Array, structure: Structure) -> Array:
    """Average over `aligned`, (n_fits, n_bins, 3), skipping NaN. The result is (n_bins,)."""
    squared_displacements = ((aligned - structure.coords) ** 2).sum(axis=2)
    return np.ma.masked_invalid(squared_displacements).mean(axis=0).filled(np.nan)
