"""What the page needs to compute the distances of `genome3d.analysis.distances`."""

import base64
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis._confidence import describe_intervals, tabulate_interval_constants
from genome3d.analysis._side_by_side import SEPARATE_FITS_NOTE
from genome3d.analysis._sources import (
    MAXWELL_QUANTILES,
    QUANTILES,
    DistanceSource,
    PopulationSource,
    make_source,
)
from genome3d.bins import format_size

JsonObject: TypeAlias = dict[str, Any]

# The maximum number of parameters over all refits of a page, which is 53 MB of text.
_MAX_REFIT_VALUES = 10_000_000


def encode_floats(values: Array) -> str:
    """Encode an array as base64 of little-endian float32, in row-major order."""
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def encode_distance_source(models: Sequence[Structure], rows: Array) -> JsonObject:
    """Encode the source of the distances of `models`. `rows` has the bin of each bead of the page.

    If `genome3d.analysis.distances` refuses the input, the result has only its message.
    """
    try:
        with warnings.catch_warnings(record=True) as caveats:
            warnings.simplefilter("always", UserWarning)
            source = make_source(models)
    except ValueError as error:
        return {"refusal": str(error).replace("`", "")}
    notes = [str(caveat.message).replace("`", "") for caveat in caveats]
    if source.units == "model units":
        notes.append(_describe_model_units(source))

    refits = source.structure.replicates if describe_intervals(source) else ()
    if sum(refit.modes.size for refit in refits) > _MAX_REFIT_VALUES:
        notes.append("The refits are too large for a page. genome3d measure gives the intervals.")
        refits = ()
    band = source.max_separation
    population = source.count_model if isinstance(source, PopulationSource) else None
    return {
        "basis": source.basis,
        "units": source.units,
        "notes": notes,
        "population": None if population is None else _encode_population(population, rows),
        "quantiles": list(QUANTILES.values()),
        "maxwellQuantiles": MAXWELL_QUANTILES.tolist(),
        "maxSeparation": band,
        "bandMessage": band and f"The map did not measure pairs beyond {format_size(band)}.",
        "transMessage": SEPARATE_FITS_NOTE if source.is_fitted_separately else None,
        "confidence": _encode_confidence(source, refits, rows) if refits else None,
    }


def _describe_model_units(source: DistanceSource) -> str:
    """State the median distance of consecutive beads, which gives model units their meaning."""
    note = "Model units have no physical scale without a known distance."
    bonds = source.representative.bonds()
    if not len(bonds):
        return note
    bond_length = np.median(np.sqrt(source.compute_squared_distances(*bonds.T)))
    return f"{note} Consecutive bins are {bond_length:.3g} apart (median)."


def _encode_population(population: CountModel, rows: Array) -> JsonObject:
    """Encode the fields of `CountModel.squared_distances`."""
    return {
        "modes": encode_floats(population.modes[rows]),
        "localAmplitude": encode_floats(population.wobble[rows]),
        "contourPosition": encode_floats(population.along[rows]),
        "ringLength": encode_floats(population.ring[rows]),
        "chain": encode_floats(population.chains[rows]),
        "correlationExponent": float(population.fading),
    }


def _encode_confidence(
    source: DistanceSource, refits: Sequence[CountModel], rows: Array
) -> JsonObject:
    """Encode the refits, and the constants that turn their distances into an interval."""
    constants = tabulate_interval_constants(source)
    return {
        "description": describe_intervals(source)["intervals"],
        "refits": [
            _encode_population(refit, rows)
            if refit.is_population
            else {"modes": encode_floats(refit.modes[rows])}
            for refit in refits
        ],
        "resampleCount": constants.resample_count,
        "priorLibraryCount": constants.prior_library_count,
        "studentQuantiles": constants.student_quantiles.tolist(),
        "pooledVariances": encode_floats(constants.pooled_variances),
        "modelVariances": encode_floats(constants.model_variances),
    }
