"""Changes of the unit of length: to nanometers, and to the unit of another fit."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd

from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure
from genome3d.analysis._assembly import check_same_assembly
from genome3d.analysis._distances import locate_pairs
from genome3d.analysis._ensemble import StructureOrEnsemble, as_ensemble
from genome3d.analysis._matching import match_model_bins
from genome3d.analysis._scale import SCALE_ASSUMPTION, estimate_scale_factors
from genome3d.analysis._sources import (
    ConformationSource,
    DistanceSource,
    PopulationSource,
    make_source,
)
from genome3d.bins import compute_bin_width, format_size, match_chromosome

# The tracks whose values are lengths.
_LENGTH_TRACKS = {"uncertainty", "displacement"}


def calibrate(
    structure: StructureOrEnsemble,
    first: str,
    second: str,
    nanometres: float,
    *,
    genes: pd.DataFrame | None = None,
) -> StructureOrEnsemble:
    """Rescale a structure or an ensemble to nanometers, from the known distance of two loci.

    Each refit is calibrated on its own distance, so confidence intervals include the error of the
    model's distance between the two loci. They do not include the error of `nanometres`.

    Parameters
    ----------
    structure : Structure or sequence of Structure
    first, second : str
        Regions such as ``"chr2:10Mb"``, or names from `genes`.
    nanometres : float
        Their RMS distance over cells and homologs, in nm.
    genes : DataFrame, optional
        A table from `read_loci`.

    Returns
    -------
    Structure or list of Structure
        A copy of `structure`, with coordinates, models, conformations and length tracks in nm.
    """
    if not 0 < nanometres < np.inf:
        raise ValueError(f"The known distance must be above 0 nm, not {nanometres:g}.")
    ensemble = as_ensemble(structure)
    source = make_source(ensemble, allow_unknown=False)
    _, rows, columns = locate_pairs(source, [(first, second)], genes)

    def compute_factor(fit: DistanceSource) -> float:
        rms_distance = np.sqrt(pd.Series(fit.compute_distances(rows, columns) ** 2).mean())
        if rms_distance == 0:
            raise ValueError(
                f"{first} and {second} map to one bead. Use loci with a larger separation."
            )
        return nanometres / rms_distance

    factor = compute_factor(source)
    calibrated = [_rescale_structure(member, factor, "nm") for member in ensemble]
    fit = ensemble[0]
    if fit.count_model is not None and fit.count_model.is_population and len(ensemble) == 1:
        # The embedding, the population and the conformations of a fit have independent scales.
        embedding = ConformationSource(fit, fit.coords[None], "the embedding")
        calibrated = [_rescale_structure(fit, factor, "nm", compute_factor(embedding))]
        population_factor = compute_factor(PopulationSource(fit, fit.count_model))
        calibrated[0].count_model = fit.count_model.scaled(population_factor)
    if fit.ensemble is None:
        # A library that lacks one of the loci keeps the scale of the fit.
        refit_factors = np.nan_to_num(
            [compute_factor(refit) for refit in source.iterate_replicates()], nan=factor
        )
        calibrated[0].replicates = tuple(map(CountModel.scaled, fit.replicates, refit_factors))
    return calibrated[0] if isinstance(structure, Structure) else calibrated


def match_scales(structures: Sequence[Structure]) -> list[Structure]:
    """Convert several fits to the unit of length of the first, so that they can be compared.

    Each fit has its own unit, the median distance of adjacent bins, and Hi-C gives no absolute
    one. The conversion assumes that the distances within chromosomes have the same geometric mean
    in all fits, with equal weight for each doubling of the genomic separation. Fits that all have
    the same physical unit, or that share no chromosome, are not changed.

    Parameters
    ----------
    structures : sequence of Structure
        Fits of one kind and resolution, with their count models. They may cover different bins.

    Returns
    -------
    list of Structure
        Copies, with the multiplier of their lengths in ``metadata["scale_factor"]``, and its
        assumption in ``metadata["scale"]``.
    """
    sources = [make_source(structure) for structure in structures]
    if not sources:
        raise ValueError("`structures` is empty.")
    widths = sorted({compute_bin_width(source.bins) for source in sources})
    if len(widths) > 1:
        sizes = " and ".join(map(format_size, widths))
        raise ValueError(f"The fits have bins of {sizes}. Fit them at one `resolution`.")
    check_same_assembly([source.bins for source in sources])
    units = sources[0].units
    if units != "model units" and all(source.units == units for source in sources):
        return _keep_scales(sources, f"each fit is in {units}")
    names = [name for source in sources for name in source.bins["chrom"][source.is_placed].unique()]
    if all(match_chromosome(name, names[:index]) is None for index, name in enumerate(names)):
        return _keep_scales(sources, "the fits share no chromosome, so each keeps its own unit")

    models = [source.structure.count_model for source in sources if not source.structure.ensemble]
    kinds = {model and model.is_population for model in models}
    if len(models) < len(sources) or kinds not in ({True}, {False}):
        raise ValueError(
            "To be put on one scale, all inputs must be .model files of populations, or all of "
            "single structures, or all in the same physical unit."
        )
    return _match_model_scales(sources, [model for model in models if model])


def _keep_scales(sources: list[DistanceSource], reason: str) -> list[Structure]:
    structures = [_rescale_structure(source.structure, 1.0, source.units) for source in sources]
    for structure in structures:
        structure.metadata |= {"scale": reason, "scale_factor": 1.0}
    return structures


def _match_model_scales(sources: list[DistanceSource], models: list[CountModel]) -> list[Structure]:
    """Rescale the structure of each source, whose count model is in `models`."""
    bins = sources[0].bins
    band = min(filter(None, (source.max_separation for source in sources)), default=None)
    shared_models = [
        match_model_bins(model, source.bins, bins)
        for source, model in zip(sources, models, strict=True)
    ]
    factors = estimate_scale_factors(shared_models, bins, band)
    description = f"that of the first fit, assuming that {SCALE_ASSUMPTION}"
    matched = []
    for source, model, factor in zip(sources, models, factors, strict=True):
        structure = _rescale_structure(source.structure, factor, sources[0].units)
        structure.replicates = tuple(
            refit.scaled(factor * estimate_scale_factors([model, refit], source.bins, band)[1])
            for refit in source.structure.replicates
        )
        structure.metadata |= {"scale": description, "scale_factor": float(factor)}
        matched.append(structure)
    return matched


def _rescale_structure(
    structure: Structure, factor: float, units: str, coords_factor: float | None = None
) -> Structure:
    """Return a copy in `units`. `coords_factor` replaces `factor` for an embedding."""
    coords_factor = coords_factor or factor
    rescaled = structure.with_coords(coords_factor * structure.coords)
    if structure.count_model is not None:
        rescaled.count_model = structure.count_model.scaled(factor)
    rescaled.replicates = tuple(refit.scaled(factor) for refit in structure.replicates)
    nucleus = structure.ensemble
    if nucleus is not None:
        rescaled.ensemble = replace(
            nucleus,
            conformations=float(factor) * nucleus.conformations,
            semi_axes=factor * nucleus.semi_axes,
            bead_radius=factor * nucleus.bead_radius,
            units=units,
        )
    for name in rescaled.tracks.keys() & _LENGTH_TRACKS:
        rescaled.tracks[name] = coords_factor * rescaled.tracks[name]
    metadata = deepcopy(structure.metadata)
    metadata.pop("units", None)
    if units != "model units":
        metadata["units"] = units
    for key in metadata.keys() & {"spread", "envelope_radius"}:
        metadata[key] *= factor
    if "spread" in metadata.get("picture", {}):
        metadata["picture"]["spread"] *= coords_factor
    rescaled.metadata = metadata
    return rescaled
