"""Matching the bins of structures and maps."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d._data.contacts import ContactMap
from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis._assembly import check_same_assembly
from genome3d.analysis._loci import format_chromosomes
from genome3d.bins import (
    BIN_COLUMNS,
    check_bins,
    compute_bin_width,
    compute_midpoints,
    format_size,
    has_positions,
)
from genome3d.io._loci import locate_positions


def on_bins(structure: Structure, bins: pd.DataFrame) -> Structure:
    """Resample a structure to other bins, each at the centroid of the beads that it contains.

    If either side has no genomic positions, beads are matched by their order.

    Parameters
    ----------
    structure : Structure
    bins : DataFrame of n_bins rows
        The target bins, with the columns ``chrom``, ``start`` and ``end``.

    Returns
    -------
    Structure
        With coordinates of shape (n_bins, 3) in the units of `structure`, NaN for a bin without
        beads. Tracks and the count model are kept if `bins` is a subset of the structure's bins.
    """
    source_bins = structure.bins
    bins = check_bins(bins, len(bins))
    if source_bins[BIN_COLUMNS].equals(bins[BIN_COLUMNS]):
        return structure
    if not (has_positions(source_bins) and has_positions(bins)):
        if len(source_bins) == len(bins):
            return select_bins(structure, np.arange(len(source_bins)), bins)
        warnings.warn(
            f"Without genomic positions, {len(source_bins):,} and {len(bins):,} beads are assumed "
            "to span the same chain.",
            stacklevel=2,
        )
        return structure.resample(bins)

    source_rows = locate_positions(source_bins, bins["chrom"].array, bins["start"].to_numpy())
    bounds = ["start", "end"]
    if (source_rows >= 0).all() and np.array_equal(
        source_bins[bounds].iloc[source_rows], bins[bounds]
    ):
        return select_bins(structure, source_rows, bins)
    return _average_over_bins(structure, bins)


def _average_over_bins(structure: Structure, bins: pd.DataFrame) -> Structure:
    """Average the coordinates of the beads whose midpoints lie in each of `bins`."""
    chromosomes = structure.bins["chrom"].array
    names = [*chromosomes.categories, *bins["chrom"].cat.categories]
    if len(names) == 2 and "chain1" in names:
        # Each side has one chromosome, and one of them has the default name.
        chromosomes = chromosomes.rename_categories(names[1:])
    target_rows = locate_positions(
        bins, chromosomes, compute_midpoints(structure.bins).astype(np.int64)
    )
    is_matched = structure.placed & (target_rows >= 0)
    if not is_matched.any():
        raise ValueError(
            f"The inputs share no locus: one has {format_chromosomes(structure.bins)}, "
            f"the other {format_chromosomes(bins)}."
        )
    centroids = pd.DataFrame(structure.coords[is_matched]).groupby(target_rows[is_matched]).mean()
    return Structure(centroids.reindex(range(len(bins))), bins, metadata=structure.metadata)


def select_bins(structure: Structure, rows: Array, bins: pd.DataFrame) -> Structure:
    """Return the `rows` of a structure, labeled as `bins`, with their tracks and models."""
    count_model = structure.count_model
    return Structure(
        structure.coords[rows],
        bins,
        tracks={name: values[rows] for name, values in structure.tracks.items()},
        metadata=structure.metadata,
        count_model=None if count_model is None else count_model.select(rows),
        ensemble=None if structure.ensemble is None else structure.ensemble.select(rows),
        replicates=[replicate.select(rows) for replicate in structure.replicates],
    )


def match_model_bins(model: CountModel, model_bins: pd.DataFrame, bins: pd.DataFrame) -> CountModel:
    """Reorder a model to `bins` of the same resolution. Bins that it lacks are excluded."""
    return model.select(locate_positions(model_bins, bins["chrom"].array, bins["start"].to_numpy()))


def match_bins(first: Structure, second: Structure) -> tuple[Structure, Structure]:
    """Resample two structures to the coarser of their bin tables."""
    check_same_assembly([first.bins, second.bins])
    first_expanded = _restore_empty_bins(first, template=second)
    second_expanded = _restore_empty_bins(second, template=first)
    bin_tables = [first_expanded.bins, second_expanded.bins]
    if all(map(has_positions, bin_tables)):
        bins = max(bin_tables, key=compute_bin_width)
    else:
        bins = min(bin_tables, key=lambda table: (len(table), not has_positions(table)))
    return on_bins(first_expanded, bins), on_bins(second_expanded, bins)


def _restore_empty_bins(structure: Structure, template: Structure) -> Structure:
    """Assign unlabeled beads to the placed bins of `template`, if their numbers are equal.

    Other tools write no bead for an empty bin.
    """
    if (
        has_positions(structure.bins)
        or len(structure) != template.placed.sum()
        or template.placed.all()
    ):
        return structure
    coords = template.coords.copy()
    coords[template.placed] = structure.coords
    return Structure(coords, template.bins)


def check_same_resolution(libraries: Sequence[ContactMap]) -> None:
    """Raise ValueError unless all libraries have the same bin width."""
    widths = {compute_bin_width(library.bins) for library in libraries}
    if len(widths) > 1:
        sizes = " and ".join(map(format_size, sorted(widths)))
        raise ValueError(f"The libraries have bins of {sizes}. Specify one `resolution`.")


def select_shared_bins(libraries: Sequence[ContactMap]) -> list[ContactMap]:
    """Restrict libraries to the bins that all of them have, in the order of the first."""
    check_same_assembly([library.bins for library in libraries])
    check_same_resolution(libraries)
    bins = libraries[0].bins
    starts = bins["start"].to_numpy()
    indices = np.array(
        [locate_positions(library.bins, bins["chrom"].array, starts) for library in libraries]
    )
    indices = indices[:, (indices >= 0).all(axis=0)]
    if not indices.size:
        chromosome_lists = sorted({format_chromosomes(library.bins) for library in libraries})
        raise ValueError(f"The libraries share no bin. They lie on {'; '.join(chromosome_lists)}.")
    return [library.select(rows) for library, rows in zip(libraries, indices, strict=True)]
