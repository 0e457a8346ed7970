"""A 3D structure: one bead per genomic bin."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike

from genome3d._data.ensemble import NucleusEnsemble, name_homologs
from genome3d._typing import Array
from genome3d.bins import (
    argsort_bins,
    check_bins,
    compute_midpoints,
    get_chromosome_codes,
    has_positions,
    match_chromosome,
)

if TYPE_CHECKING:
    from genome3d._data.count_model import CountModel

# The metadata of coordinates that are the consensus embedding of a population.
EMBEDDING_METADATA = {"coordinates": "embedding"}
# The metadata of coordinates that are one conformation of a population.
CONFORMATION_METADATA = {"coordinates": "conformation"}


class Structure:
    """Bins and their coordinates.

    Parameters
    ----------
    coords : array of shape (n_bins, 3)
        In model units, unless ``metadata["units"]`` names others. NaN rows are unplaced bins.
    bins : DataFrame, optional
        ``chrom``, ``start`` and ``end`` of each bin, in base pairs.
    lengths : sequence of int, optional
        Bins per chromosome, as an alternative to `bins`.
    tracks : mapping of str to array of shape (n_bins,), optional
        Per-bin values, such as an uncertainty.
    metadata : mapping, optional
        The provenance of the structure: version, method, parameters and seed.
    count_model : CountModel, optional
        The fitted distances and counts. A .model file stores it.
    ensemble : NucleusEnsemble, optional
        The physical conformations of a `NucleusModel`. A .model file stores them.
    replicates : sequence of CountModel, optional
        The fits to resampled reads or to replicate libraries, on the same bins and scale as
        `count_model`. A .model file stores them.

    Examples
    --------
    >>> Structure([[0, 0, 0], [np.nan] * 3, [2, 4, 0]]).interpolate().coords[1]
    array([1., 2., 0.])
    """

    def __init__(
        self,
        coords: ArrayLike,
        bins: pd.DataFrame | None = None,
        *,
        lengths: ArrayLike | None = None,
        tracks: Mapping[str, ArrayLike] | None = None,
        metadata: Mapping[str, Any] | None = None,
        count_model: "CountModel | None" = None,
        ensemble: NucleusEnsemble | None = None,
        replicates: "Sequence[CountModel]" = (),
    ) -> None:
        self.coords = np.array(coords, np.float64)
        if self.coords.ndim != 2 or self.coords.shape[1] != 3:
            raise ValueError(f"Coordinates have shape (n_bins, 3), not {self.coords.shape}.")
        if np.isinf(self.coords).any():
            raise ValueError("Coordinates are infinite. Use NaN for a bin without a position.")
        self.bins = check_bins(bins, len(self), lengths)
        self.tracks = {name: np.array(values) for name, values in (tracks or {}).items()}
        self.metadata = dict(metadata or {})
        self.count_model = count_model
        self.ensemble = ensemble
        self.replicates = tuple(replicates)
        for model in (count_model, *self.replicates):
            if model is not None and len(model) != len(self):
                raise ValueError(f"The count model has {len(model)} bins, not {len(self)}.")
        if ensemble is not None and ensemble.bead_bins.max() >= len(self):
            raise ValueError(
                f"The ensemble has a bead in row {ensemble.bead_bins.max()} of {len(self)} bins."
            )
        for name, values in self.tracks.items():
            if values.shape != (len(self),):
                raise ValueError(f"Track {name!r} has shape {values.shape} for {len(self)} bins.")

    @property
    def placed(self) -> Array:
        """Boolean array of shape (n_bins,): True for the bins that have coordinates."""
        return ~np.isnan(self.coords.sum(axis=1))

    @property
    def lengths(self) -> Array:
        """Integer array of shape (n_chromosomes,): the number of bins per chromosome."""
        return np.bincount(get_chromosome_codes(self.bins))

    def bonds(self) -> Array:
        """List the pairs of consecutive placed bins within each chromosome.

        Returns
        -------
        bonds : int array of shape (n_bonds, 2)
            Row indices, in genomic order.
        """
        order = argsort_placed_bins(self)
        is_cis = np.diff(get_chromosome_codes(self.bins)[order]) == 0
        return np.column_stack([order[:-1], order[1:]])[is_cis]

    def steps(self) -> Array:
        """Compute the length of each of the `bonds`.

        Returns
        -------
        bond_lengths : array of shape (n_bonds,)
            In the units of `coords`.
        """
        bonds = self.bonds()
        return compute_pair_distances(self.coords, bonds[:, 0], bonds[:, 1])

    def with_coords(self, coords: ArrayLike) -> Self:
        """Copy the structure with other coordinates.

        Parameters
        ----------
        coords : array of shape (n_bins, 3)
            The new coordinates.

        Returns
        -------
        structure : Structure
            It has the same bins, tracks and metadata, and no count model, ensemble or replicates.
        """
        return type(self)(coords, self.bins, tracks=self.tracks, metadata=self.metadata)

    def with_tracks(self, **tracks: ArrayLike) -> Self:
        """Copy the structure with additional tracks.

        Parameters
        ----------
        **tracks : arrays of shape (n_bins,)
            They precede the existing tracks, and replace those of the same name.

        Returns
        -------
        structure : Structure
            It has the same coordinates, bins, metadata, count model, ensemble and replicates.
        """
        tracks |= {name: values for name, values in self.tracks.items() if name not in tracks}
        return type(self)(
            self.coords,
            self.bins,
            tracks=tracks,
            metadata=self.metadata,
            count_model=self.count_model,
            ensemble=self.ensemble,
            replicates=self.replicates,
        )

    def interpolate(self) -> Self:
        """Interpolate unplaced bins linearly between their placed neighbors.

        Bins beyond the last placed one take its coordinates. A chromosome with no placed bin
        stays unplaced.

        Returns
        -------
        structure : Structure
            It has the same bins, tracks, metadata, count model, ensemble and replicates.
        """
        interpolated = self.with_coords(self.resample(self.bins).coords)
        interpolated.count_model = self.count_model
        interpolated.ensemble = self.ensemble
        interpolated.replicates = self.replicates
        return interpolated

    def split_conformations(self) -> list[Self]:
        """Convert each conformation of `ensemble` to a structure with one row for each bead.

        The copies of a chromosome become chromosomes named ``chr1(1)``, ``chr1(2)`` and so on. The
        numbers do not denote parents. A chromosome with one copy keeps its name.

        Returns
        -------
        conformations : list of Structure
            Each has coordinates of shape (n_beads, 3) in ``ensemble.units``, in the order of the
            beads, and the tracks of the beads' bins. Without an ensemble, it is ``[self]``.
        """
        ensemble = self.ensemble
        if ensemble is None:
            return [self]
        bins = self.bins.iloc[ensemble.bead_bins].reset_index(drop=True)
        bins["chrom"] = name_homologs(bins["chrom"], ensemble.bead_copies)
        tracks = {name: values[ensemble.bead_bins] for name, values in self.tracks.items()}
        metadata = self.metadata | CONFORMATION_METADATA | {"units": ensemble.units}
        return [
            type(self)(coords, bins, tracks=tracks, metadata=metadata)
            for coords in ensemble.conformations
        ]

    def resample(self, bins: pd.DataFrame) -> Self:
        """Interpolate the chains at the midpoints of other bins, of any resolution.

        Chromosomes are matched by name. If either bin table lacks genomic positions, they are
        matched by order and rescaled to the same length.

        Parameters
        ----------
        bins : DataFrame
            ``chrom``, ``start`` and ``end`` of the new bins, in base pairs.

        Returns
        -------
        structure : Structure
            It has the new bins and the same metadata, and no tracks or count model.
        """
        bins = check_bins(bins, len(bins))
        source_names = list(self.bins["chrom"].cat.categories)
        target_names = list(bins["chrom"].cat.categories)
        source_codes = get_chromosome_codes(self.bins)
        target_codes = get_chromosome_codes(bins)
        if has_positions(self.bins) and has_positions(bins):
            matches = [match_chromosome(name, source_names) for name in target_names]
            matched_codes = np.array([source_names.index(name) if name else -1 for name in matches])
            target_codes = matched_codes[target_codes]
            source_positions = compute_midpoints(self.bins)
            target_positions = compute_midpoints(bins)
        else:
            if len(source_names) != len(target_names):
                # Chromosomes cannot be paired, so each genome counts as one chain.
                source_codes = np.zeros_like(source_codes)
                target_codes = np.zeros_like(target_codes)
            source_positions = _compute_contour_fractions(source_codes)
            target_positions = _compute_contour_fractions(target_codes)
        placed = self.placed
        coords = interpolate_chains(
            chains=source_codes[placed],
            positions=source_positions[placed],
            coords=self.coords[placed],
            new_chains=target_codes,
            new_positions=target_positions,
        )
        return type(self)(coords, bins, metadata=self.metadata)

    def __len__(self) -> int:
        return len(self.coords)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.coords, dtype, copy=copy)

    def __repr__(self) -> str:
        return (
            f"Structure({self.placed.sum():,} of {len(self):,} bins placed, "
            f"{len(self.lengths)} chromosome(s))"
        )


def is_embedding(models: Sequence[Structure]) -> bool:
    """Return whether `models` is one consensus embedding, whose distances are distorted."""
    if len(models) != 1:
        return False
    metadata = models[0].metadata
    if "coordinates" in metadata:
        return EMBEDDING_METADATA.items() <= metadata.items()
    count_model = models[0].count_model
    # A population fit stores the parameters of its embedding under the key "picture".
    return "picture" in metadata or (count_model is not None and count_model.is_population)


def argsort_placed_bins(structure: Structure) -> Array:
    """Return the (n_placed,) row indices of the placed bins, in genomic order."""
    order = argsort_bins(structure.bins)
    return order[structure.placed[order]]


def list_numeric_tracks(structure: Structure) -> list[str]:
    """Return the names of the tracks that have a boolean, integer or float dtype."""
    return [name for name, values in structure.tracks.items() if values.dtype.kind in "biuf"]


def interpolate_chains(
    chains: Array, positions: Array, coords: Array, new_chains: Array, new_positions: Array
) -> Array:
    """Interpolate `coords`, of shape (n, n_dims), linearly along each chain.

    `chains` and `positions` have shape (n,), and `new_chains` and `new_positions` shape (n_new,).
    The result has shape (n_new, n_dims), and is NaN on chains that are absent from `chains`.
    """
    new_coords = np.full((len(new_chains), coords.shape[1]), np.nan)
    for chain in np.unique(chains):
        source_rows = np.flatnonzero(chains == chain)
        source_rows = source_rows[np.argsort(positions[source_rows], kind="stable")]
        target_rows = np.flatnonzero(new_chains == chain)
        ranks = np.arange(len(source_rows))
        locations = np.interp(new_positions[target_rows], positions[source_rows], ranks)
        left = coords[source_rows[np.floor(locations).astype(np.intp)]].astype(np.float64)
        right = coords[source_rows[np.ceil(locations).astype(np.intp)]]
        new_coords[target_rows] = left + (locations % 1)[:, None] * (right - left)
    return new_coords


def compute_pair_distances(coords: Array, rows: Array, columns: Array) -> Array:
    """Return the (n_pairs,) distances between `rows` and `columns` of (n, n_dims) `coords`."""
    coords = np.ascontiguousarray(coords)
    displacements = coords.take(rows, axis=0) - coords.take(columns, axis=0)
    return np.sqrt(np.einsum("ij,ij->i", displacements, displacements))


def _compute_contour_fractions(codes: Array) -> Array:
    """Return the midpoint of each bin as a fraction of the length of its chain."""
    ranks = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return (ranks + 0.5) / np.bincount(codes)[codes]
