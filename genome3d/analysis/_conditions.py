"""Fits of the libraries of two conditions, at equal depth and background, on the same bins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from genome3d._data.contacts import ContactMap, as_contact_map
from genome3d._data.structure import Structure
from genome3d._typing import Array, MatrixLike, Seed
from genome3d.analysis._background import (
    add_random_ligations,
    compute_cis_fraction,
    estimate_missing_backgrounds,
)
from genome3d.analysis._calibration import match_scales
from genome3d.analysis._matching import select_shared_bins
from genome3d.analysis._pairs import find_narrowest_band
from genome3d.analysis._thinning import split_reads

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# The number of bins that must pass the filters of all libraries.
_MIN_SHARED_BINS = 20
# The number of times that two single libraries are pooled and split into pseudoreplicates.
_PSEUDOREPLICATE_SPLITS = 2
# Only count models are compared, and a strongly anchored embedding converges almost at once.
_DEFAULT_ANCHOR = 100.0


@dataclass(frozen=True, eq=False)
class ConditionFits:
    """The fits of two conditions. Groups are lists of indices into `structures`.

    Attributes
    ----------
    structures : list of Structure
        The fits of a, of b, and of any pseudoreplicates, with count models on one scale.
    conditions : two groups
        The libraries of a, and those of b.
    replicate_groups : list of groups
        Libraries that differ only by noise.
    template : ContactMap
        The preprocessed library with the narrowest band. Its measured pairs are those compared.
    libraries : DataFrame
        See `genome3d.analysis.ConditionComparison`.
    """

    structures: list[Structure]
    conditions: list[list[int]]
    replicate_groups: list[list[int]]
    template: ContactMap
    libraries: pd.DataFrame


def fit_conditions(
    a: MatrixLike | Sequence[MatrixLike],
    b: MatrixLike | Sequence[MatrixLike],
    *,
    match_background: bool,
    prepare: Callable[[ContactMap], ContactMap] | None,
    estimator: "BaseEstimator | None",
    n_jobs: int | None,
    random_state: Seed,
) -> ConditionFits:
    """Equalize, preprocess and fit the libraries, as `compare_conditions` describes."""
    # Imported here, because the measurements of this package need no estimator.
    from sklearn.base import clone

    from genome3d import preprocessing
    from genome3d.estimators import PopulationModel

    libraries_a = as_libraries(a)
    libraries_b = as_libraries(b)
    rng = np.random.default_rng(random_state)
    libraries = select_shared_bins([*libraries_a, *libraries_b])
    depths = _count_contacts(libraries)
    if not depths.all():
        raise ValueError("A library has no contact between the bins that all libraries share.")
    statistics = {
        "condition": ["a"] * len(libraries_a) + ["b"] * len(libraries_b),
        "contacts": depths,
        "cis_fraction": list(map(compute_cis_fraction, libraries)),
    }
    if match_background:
        backgrounds = estimate_missing_backgrounds(libraries)
        libraries = [
            add_random_ligations(library, background, rng)
            for library, background in zip(libraries, backgrounds, strict=True)
        ]
    matched_depths = _count_contacts(libraries)
    statistics["added_background"] = 1 - depths / matched_depths
    libraries = [
        split_reads(library, matched_depths.min() / depth, rng)[0]
        for library, depth in zip(libraries, matched_depths, strict=True)
    ]
    indices = list(range(len(libraries)))
    conditions = [indices[: len(libraries_a)], indices[len(libraries_a) :]]

    replicate_groups = conditions
    if len(libraries) == 2:
        # Random halves of the pooled reads differ only by counting noise.
        pooled = libraries[0].with_counts(libraries[0].counts + libraries[1].counts)
        replicate_groups = []
        for _ in range(_PSEUDOREPLICATE_SPLITS):
            replicate_groups.append([len(libraries), len(libraries) + 1])
            libraries.extend(split_reads(pooled, 0.5, rng))

    libraries = _intersect_masks(list(map(prepare or preprocessing.prepare, libraries)))
    if estimator is None:
        estimator = PopulationModel(anchor=_DEFAULT_ANCHOR)
    template = find_narrowest_band(libraries)
    jobs = (
        delayed(_fit_structure)(clone(estimator), library, template.max_separation)
        for library in libraries
    )
    return ConditionFits(
        structures=match_scales(Parallel(n_jobs)(jobs)),
        conditions=conditions,
        replicate_groups=replicate_groups,
        template=template,
        libraries=pd.DataFrame(statistics),
    )


def as_libraries(condition: MatrixLike | Sequence[MatrixLike]) -> list[ContactMap]:
    """Validate one condition, and return its libraries."""
    maps = condition if isinstance(condition, list | tuple) else [condition]
    libraries = [as_contact_map(contacts) for contacts in maps]
    if not libraries:
        raise ValueError("Each condition needs a library.")
    for library in libraries:
        library.require_reads("Testing a difference")
    for first, second in combinations(libraries, 2):
        if first.shape == second.shape and not (first.counts != second.counts).nnz:
            raise ValueError("A condition has the same library twice. Replicates must differ.")
    return libraries


def _count_contacts(libraries: list[ContactMap]) -> Array:
    """Return the number of reads between different bins, of shape (n_libraries,)."""
    return np.array([library.coverage().sum() / 2 for library in libraries])


def _intersect_masks(libraries: list[ContactMap]) -> list[ContactMap]:
    """Exclude from every library the bins that any of them excludes."""
    mask = np.all([library.mask for library in libraries], axis=0)
    if mask.sum() < _MIN_SHARED_BINS:
        raise ValueError(
            f"The libraries share {mask.sum()} bins with reads; "
            f"at least {_MIN_SHARED_BINS} are required."
        )
    return [library.with_scaling(library.bias, mask) for library in libraries]


def _fit_structure(
    estimator: "BaseEstimator", contacts: ContactMap, max_separation: int | None
) -> Structure:
    """Fit a library, and return a structure that has a count model and the given band."""
    from genome3d._models.structure.transfer import get_or_fit_count_model
    from genome3d._pairwise import get_final_estimator

    fitted = get_final_estimator(estimator.fit(contacts)).structure_
    structure = fitted.with_coords(fitted.coords)
    structure.count_model = get_or_fit_count_model(fitted, contacts)
    if max_separation is not None:
        structure.metadata["max_separation"] = max_separation
    return structure
