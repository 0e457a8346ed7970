"""Radial positions, from the best evidence that a source has."""

import numpy as np
import pandas as pd

from genome3d._models.radial import Centromeres, RadialTrack, estimate_radial_profile
from genome3d._typing import Array
from genome3d.analysis._confidence import Statistic, compute_track_intervals, describe_intervals
from genome3d.analysis._nuclear_tracks import compute_radial_tracks
from genome3d.analysis._sources import ConformationSource, DistanceSource, PopulationSource
from genome3d.bins import BIN_COLUMNS, format_size


class UndefinedTrackError(ValueError):
    """A per-bin measurement has no value in any bin of a valid structure."""


def tabulate_radial_positions(
    source: DistanceSource, radial_track: RadialTrack = None, centromeres: Centromeres = None
) -> pd.DataFrame:
    """Return the table of `genome3d.analysis.radial_position`."""
    nucleus = source.structure.ensemble
    if nucleus is not None and radial_track is None and centromeres is None:
        table = source.bins[BIN_COLUMNS].assign(**compute_radial_tracks(nucleus, len(source.bins)))
        return source.annotate_table(table, radial="from the center of the nucleus")
    radii, statistic, description = estimate_radii(source, radial_track, centromeres)
    table = source.bins[BIN_COLUMNS].assign(radial=radii)
    if statistic is None:
        return source.annotate_table(table, radial=description)
    table = table.assign(**compute_track_intervals(source, "radial", radii, statistic))
    return source.annotate_table(table, radial=description, **describe_intervals(source))


def estimate_radii(
    source: DistanceSource, radial_track: RadialTrack, centromeres: Centromeres
) -> tuple[Array, Statistic | None, str]:
    """Return the (n_bins,) radii, the same estimator for a refit, and a description.

    The estimator is None if the radii do not depend on the reads.
    """
    is_genome = np.ptp(source.chromosomes[source.is_placed]) > 0
    if isinstance(source, PopulationSource) and is_genome:
        return _estimate_relative_radii(source, radial_track, centromeres)
    if radial_track is not None or centromeres is not None:
        raise ValueError(
            "`radial_track` and `centromeres` apply to the .model file of a population of several "
            "chromosomes. Other radii are those of the coordinates, so give these options to fit."
        )
    nucleus = source.structure.ensemble
    if nucleus is not None:
        radii = compute_radial_tracks(nucleus, len(source.bins))["radial"]
        return radii, None, "from the center of the nucleus"
    if "envelope_radius" in source.structure.metadata:
        statistic = _compute_distances_from_origin
        return statistic(source), statistic, "from the center of the nucleus"
    check_within_band(source, "The distance from the center")
    center = "all bins" if is_genome and not source.is_fitted_separately else "the chromosome"
    return _compute_radii(source), _compute_radii, f"from the center of mass of {center}"


def check_within_band(source: DistanceSource, quantity: str) -> None:
    """Raise UndefinedTrackError if a chromosome is longer than the band of the fitted map."""
    starts = source.bins["start"][source.is_placed].groupby(source.chromosomes[source.is_placed])
    band = source.max_separation
    if band is not None and (starts.max() - starts.min()).max() > band:
        raise UndefinedTrackError(
            f"{quantity} is not determined: the map has no pairs beyond its band of "
            f"{format_size(band)}."
        )


def _estimate_relative_radii(
    source: PopulationSource, radial_track: RadialTrack, centromeres: Centromeres
) -> tuple[Array, Statistic | None, str]:
    """Like `estimate_radii`. What was stated for the fit holds unless an argument replaces it."""
    structure = source.structure
    origin = structure.metadata.get("radial_source")
    description = structure.metadata.get("radial_description")
    is_stated = radial_track is not None or centromeres is not None
    if origin == "radial track" and not is_stated:
        radii = structure.tracks["radial"]
    elif origin == "rabl" and not is_stated:
        radii = _compute_relative_radii(source)
    else:
        profile = estimate_radial_profile(
            source.count_model, source.bins, radial_track=radial_track, centromeres=centromeres
        )
        radii = profile.radial
        origin = profile.source
        description = profile.description
    statistics: dict[str, Statistic | None] = {
        "radial track": None,
        "trans contacts": _estimate_profile_radii,
    }
    statistic = statistics.get(origin, _compute_relative_radii)
    return radii, statistic, f"relative to the genome's mean, {description}"


def _estimate_profile_radii(source: DistanceSource) -> Array:
    assert isinstance(source, PopulationSource)
    return estimate_radial_profile(source.count_model, source.bins).radial


def _compute_radii(source: DistanceSource) -> Array:
    return source.compute_radii(per_chromosome=source.is_fitted_separately)


def _compute_relative_radii(source: DistanceSource) -> Array:
    radii = _compute_radii(source)
    return radii / np.nanmean(radii)


def _compute_distances_from_origin(source: DistanceSource) -> Array:
    assert isinstance(source, ConformationSource)
    return source.compute_radii_from_origin()
