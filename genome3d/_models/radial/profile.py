"""The radial profile of a genome, from the best evidence that there is."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import pandas as pd

from genome3d._data.count_model import CountModel
from genome3d._models.radial.annotations import (
    Centromeres,
    OrientedTrack,
    RadialTrack,
    locate_centromeres,
    read_radial_track,
)
from genome3d._models.radial.geometry import (
    compute_rms_radii,
    has_few_chromosomes,
    is_three_dimensional,
)
from genome3d._models.radial.trans_contacts import TransContacts, standardize
from genome3d._typing import Array
from genome3d.bins import argsort_bins, compute_midpoints, get_chromosome_codes

# The SD of the bins' mean radii over their mean, in the cells of Tan et al. 2018.
RELATIVE_RADIAL_SD = 0.13


@dataclass(frozen=True, eq=False)
class RadialProfile:
    """Where each bin lies between the center and the envelope. Unplaced bins are NaN.

    Attributes
    ----------
    centrality : array of shape (n_bins,)
        Z-scores; larger is more central.
    radial : array of shape (n_bins,)
        The mean radius, relative to the mean of the genome.
    source : {"trans contacts", "radial track", "rabl", "mean distances"}
        With the last two, the radii are the count model's own.
    centromere_rows : array of int, optional
        In a Rabl nucleus, one bin of each chromosome whose centromere is known.
    description : str
        The source and its assumption, for a summary.
    """

    centrality: Array
    radial: Array
    source: str
    centromere_rows: Array | None
    description: str


def estimate_radial_profile(
    count_model: CountModel,
    bins: pd.DataFrame,
    *,
    radial_track: RadialTrack = None,
    centromeres: Centromeres = None,
) -> RadialProfile:
    """Estimate radial positions from a model of at least two chromosomes.

    A `radial_track` takes precedence. Otherwise they come from the trans contacts, unless the
    nucleus has a Rabl configuration, few chromosomes, or a single structure.
    """
    order = argsort_bins(bins)
    rows = order[count_model.placed[order]]
    chromosomes = np.unique(get_chromosome_codes(bins)[rows], return_inverse=True)[1]
    if chromosomes.max() == 0:
        raise ValueError(
            "Radial positions in the nucleus need contacts between chromosomes, but the model has "
            "only one chromosome."
        )
    centromere_rows = None
    if centromeres is not None:
        centromere_rows = locate_centromeres(centromeres, bins, count_model.placed)
    profile = _infer_profile(count_model, bins, rows, chromosomes, centromere_rows)
    if radial_track is None:
        return profile
    return _apply_track(profile, read_radial_track(radial_track, bins, count_model.placed))


def _infer_profile(
    count_model: CountModel,
    bins: pd.DataFrame,
    rows: Array,
    chromosomes: Array,
    centromere_rows: Array | None,
) -> RadialProfile:
    """Return the profile without a track. `rows` are the placed bins in chain order."""
    model = count_model.select(rows)

    def make_profile(radii: Array, source: str, description: str) -> RadialProfile:
        centrality, radial = np.full((2, len(bins)), np.nan)
        centrality[rows] = standardize(-radii)
        radial[rows] = radii / radii.mean()
        return RadialProfile(centrality, radial, source, centromere_rows, description)

    if centromere_rows is not None:
        description = "from the mean distances; a Rabl nucleus, as the centromeres state"
        return make_profile(compute_rms_radii(model), "rabl", description)
    contacts = TransContacts(model, chromosomes)
    centrality = contacts.compute_centrality()
    centromere_beads = contacts.find_centromeres(centrality, compute_midpoints(bins)[rows])
    if centromere_beads is not None:
        centromere_rows = rows[centromere_beads]
        description = "from the mean distances; the trans contacts show a Rabl nucleus"
        return make_profile(compute_rms_radii(model), "rabl", description)
    if has_few_chromosomes(chromosomes):
        description = "from the mean distances; too few chromosomes to use the trans contacts"
        return make_profile(compute_rms_radii(model), "mean distances", description)
    if is_three_dimensional(model):
        description = "from the mean distances, which are those of one structure"
        return make_profile(compute_rms_radii(model), "mean distances", description)
    description = "from the trans contacts, assuming that bins with many lie inside"
    return make_profile(_convert_to_radii(centrality), "trans contacts", description)


def _apply_track(profile: RadialProfile, track: OrientedTrack) -> RadialProfile:
    """Replace the centrality by the normal scores of `track`, where that has values."""
    is_covered = np.isfinite(track.values)
    ranks = pd.Series(track.values[is_covered]).rank().to_numpy()
    scores = -np.array(list(map(NormalDist().inv_cdf, (ranks - 0.5) / len(ranks))))
    correlation = float(np.mean(standardize(scores) * standardize(profile.centrality[is_covered])))
    if correlation < 0 and not track.is_sign_known:
        raise ValueError(
            "`radial_track` is high where the map suggests the center. If high values are central, "
            "as in GPSeq, add ::central to its name. If they are peripheral, as for the lamina of "
            "an inverted nucleus, add ::peripheral."
        )
    # A bin without a value gets the regression of the track on the inferred centrality.
    centrality = correlation * profile.centrality
    centrality[is_covered] = scores
    return replace(
        profile,
        centrality=centrality,
        radial=_convert_to_radii(centrality),
        source="radial track",
        description=f"from the radial track, which agrees with the map at r = {correlation:.2f}",
    )


def _convert_to_radii(centrality: Array) -> Array:
    """Return positive radii of mean 1, whose SD is about `RELATIVE_RADIAL_SD`."""
    radii = np.exp(-RELATIVE_RADIAL_SD * centrality)
    return radii / np.nanmean(radii)
