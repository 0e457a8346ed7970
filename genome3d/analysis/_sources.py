"""The distances of a population and of explicit conformations, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from genome3d._data.contacts import compute_band_positions
from genome3d._data.count_model import CountModel
from genome3d._data.structure import Structure
from genome3d._models.radial.geometry import compute_rms_radii
from genome3d._typing import Array
from genome3d.analysis._ensemble import (
    StructureOrEnsemble,
    as_ensemble,
    check_not_an_embedding,
    get_population_model,
)
from genome3d.analysis._side_by_side import fitted_apart
from genome3d.bins import get_chromosome_codes

# The quantile columns of a distance's distribution, and their probabilities.
QUANTILES = {"q05": 0.05, "median": 0.5, "q95": 0.95}
# Those quantiles of a Maxwell distribution, relative to its RMS.
MAXWELL_QUANTILES = np.sqrt(gammaincinv(1.5, list(QUANTILES.values())) / 1.5)
# The number of distances in a temporary array.
_CHUNK_SIZE = 1 << 18


class DistanceSource(ABC):
    """What a measurement is made on. Pairs are given as two (n_pairs,) arrays of bin indices.

    Attributes
    ----------
    structure : Structure
        The input, or its first member.
    is_placed : bool array of shape (n_bins,)
    basis : str
        What the measurement averages over, for a summary.
    bins : DataFrame of n_bins rows
    chromosomes : int array of shape (n_bins,)
        The chromosome code of each bin.
    max_separation : int or None
        The band of the fitted map in base pairs, beyond which distances are undefined.
    is_fitted_separately : bool
        Whether trans distances are undefined.
    """

    def __init__(self, structure: Structure, is_placed: Array, basis: str) -> None:
        self.structure = structure
        self.is_placed = is_placed
        self.basis = basis
        self.bins = structure.bins
        self.chromosomes = get_chromosome_codes(self.bins)
        self.max_separation: int | None = structure.metadata.get("max_separation")
        self.is_fitted_separately = fitted_apart(structure)

    @property
    def units(self) -> str:
        """The name of the unit of length."""
        if self.structure.ensemble is not None:
            return self.structure.ensemble.units
        return self.structure.metadata.get("units", "model units")

    @property
    def representative(self) -> Structure:
        """A structure that places exactly the bins of this source, for looking up loci."""
        return Structure(np.outer(np.where(self.is_placed, 0, np.nan), np.ones(3)), self.bins)

    def is_defined(self, rows: Array, columns: Array) -> Array:
        """Return the (n_pairs,) mask of the pairs that the fit determines. An index may be -1."""
        is_defined = (rows >= 0) & (columns >= 0)
        if self.is_fitted_separately:
            is_defined &= self.chromosomes[rows] == self.chromosomes[columns]
        if self.max_separation is not None:
            positions, cutoff = compute_band_positions(self.bins, self.max_separation)
            is_defined &= np.abs(positions[rows] - positions[columns]) <= cutoff
        return is_defined

    def compute_distances(self, rows: Array, columns: Array) -> Array:
        """Return the (n_pairs,) RMS distances, with NaN for the pairs that are not defined."""
        squared_distances = self.compute_squared_distances(rows, columns)
        return np.where(self.is_defined(rows, columns), np.sqrt(squared_distances), np.nan)

    def iterate_replicates(self) -> Iterator["DistanceSource"]:
        """Yield a source for each refit that the structure stores."""
        if self.structure.ensemble is not None:
            return  # The refits hold no conformations.
        for model in self.structure.replicates:
            if model.is_population:
                yield PopulationSource(self.structure, model)
            else:
                yield ConformationSource(self.structure, model.modes[None], self.basis)

    def annotate_table(self, table: pd.DataFrame, **attributes: str) -> pd.DataFrame:
        """Set ``basis``, ``units`` and `attributes` in the table's attrs, and return the table."""
        table.attrs = {"basis": self.basis, "units": self.units, **attributes}
        return table

    @abstractmethod
    def compute_squared_distances(self, rows: Array, columns: Array) -> Array:
        """Return the (n_pairs,) mean squared distances, whether or not the map defines them."""

    @abstractmethod
    def compute_distribution(self, rows: Array, columns: Array) -> Array:
        """Return the standard deviation and the `QUANTILES` of each distance, as (4, n_pairs)."""

    @abstractmethod
    def compute_radii(self, *, per_chromosome: bool) -> Array:
        """Return each bin's RMS distance from the center of mass of all, or of its chromosome."""


class PopulationSource(DistanceSource):
    """The Gaussian population of `count_model`."""

    def __init__(self, structure: Structure, count_model: CountModel) -> None:
        super().__init__(structure, count_model.placed, "the cells of the population")
        self.count_model = count_model

    def compute_squared_distances(self, rows: Array, columns: Array) -> Array:
        return self.count_model.squared_distances(rows, columns)

    def compute_distribution(self, rows: Array, columns: Array) -> Array:
        # The norm of an isotropic normal vector has a Maxwell distribution.
        relative_sd = np.sqrt(1 - 8 / (3 * np.pi))
        rms_distances = np.sqrt(self.compute_squared_distances(rows, columns))
        return np.outer([relative_sd, *MAXWELL_QUANTILES], rms_distances)

    def compute_radii(self, *, per_chromosome: bool) -> Array:
        radii = np.full(len(self.bins), np.nan)
        for rows in _group_indices(self.is_placed, per_chromosome * self.chromosomes):
            radii[rows] = compute_rms_radii(self.count_model.select(rows))
        return radii


class ConformationSource(DistanceSource):
    """Explicit conformations of shape (n_conformations, n_beads, 3).

    By default a bin is one bead. With `bead_bins` and `bead_copies`, each (n_beads,), it has one
    for each homolog. A distance is then pooled over the homologs: a cis pair lies on one of them,
    and a trans pair takes all their combinations.
    """

    def __init__(
        self,
        structure: Structure,
        conformations: Array,
        basis: str,
        bead_bins: Array | None = None,
        bead_copies: Array | None = None,
    ) -> None:
        bead_indices = np.arange(conformations.shape[1])
        self._bead_bins = bead_indices if bead_bins is None else bead_bins
        self._bead_copies = np.zeros_like(bead_indices) if bead_copies is None else bead_copies
        # The coordinates of one bead are contiguous, as (n_beads, n_conformations, 3).
        self._coords = np.ascontiguousarray(conformations.transpose(1, 0, 2))
        self._is_bead_placed = ~np.isnan(self._coords.sum(axis=(1, 2)))
        # The bead of each copy of each bin, or -1.
        self._beads = np.full((self._bead_copies.max() + 1, len(structure)), -1)
        self._beads[self._bead_copies, self._bead_bins] = np.where(
            self._is_bead_placed, bead_indices, -1
        )
        super().__init__(structure, self._beads.max(axis=0) >= 0, basis)

    def compute_squared_distances(self, rows: Array, columns: Array) -> Array:
        means = np.empty(len(rows))
        for chunk, samples, sample_counts in self._iterate_samples(rows, columns):
            means[chunk] = np.nansum(samples, axis=1, dtype=float) / sample_counts
        return means

    def compute_distribution(self, rows: Array, columns: Array) -> Array:
        statistics = np.full((1 + len(QUANTILES), len(rows)), np.nan)
        if self._coords.shape[1] == 1:
            return statistics
        for chunk, samples, sample_counts in self._iterate_samples(rows, columns):
            samples = np.sort(np.sqrt(samples), axis=1)  # NaN is sorted to the end.
            means = np.nansum(samples, axis=1) / sample_counts
            variances = np.nansum((samples - means[:, None]) ** 2, axis=1) / sample_counts
            # np.nanquantile would loop over the pairs in Python.
            ranks = np.outer(np.nan_to_num(sample_counts - 1), list(QUANTILES.values()))
            lower = np.take_along_axis(samples, np.floor(ranks).astype(np.intp), axis=1)
            upper = np.take_along_axis(samples, np.ceil(ranks).astype(np.intp), axis=1)
            statistics[0, chunk] = np.sqrt(variances)
            statistics[1:, chunk] = (lower + ranks % 1 * (upper - lower)).T
        return statistics

    def compute_radii(self, *, per_chromosome: bool) -> Array:
        chromosome_copies = self.chromosomes[self._bead_bins] * len(self._beads) + self._bead_copies
        squared_radii = np.zeros(len(self._coords))
        for beads in _group_indices(self._is_bead_placed, per_chromosome * chromosome_copies):
            offsets = self._coords[beads]
            offsets -= offsets.mean(axis=0, dtype=float)
            squared_radii[beads] = np.einsum("ijk,ijk->i", offsets, offsets) / offsets.shape[1]
        copy_counts = np.where(self.is_placed, (self._beads >= 0).sum(axis=0), np.nan)
        return np.sqrt(np.bincount(self._bead_bins, squared_radii, len(self.bins)) / copy_counts)

    def compute_radii_from_origin(self) -> Array:
        """Return each bin's RMS distance from the origin. Each bin must be one bead."""
        return np.sqrt((self._coords**2).sum(axis=2).mean(axis=1))

    def _iterate_samples(self, rows: Array, columns: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Yield a slice of the pairs, their squared distances, and how many of those each has.

        The squared distances are (chunk_size, n_samples), padded with NaN. A count of 0 is NaN.
        """
        copy_pairs = list(product(range(len(self._beads)), repeat=2))
        conformation_count = self._coords.shape[1]
        chunk_size = max(_CHUNK_SIZE // (len(copy_pairs) * conformation_count), 1)
        for start in range(0, len(rows), chunk_size):
            chunk = slice(start, start + chunk_size)
            is_trans = self.chromosomes[rows[chunk]] != self.chromosomes[columns[chunk]]
            shape = (len(is_trans), len(copy_pairs), conformation_count)
            samples = np.full(shape, np.nan, self._coords.dtype)
            sample_counts = np.zeros(len(is_trans))
            for index, (first_copy, second_copy) in enumerate(copy_pairs):
                first = self._beads[first_copy, rows[chunk]]
                second = self._beads[second_copy, columns[chunk]]
                is_valid = (first >= 0) & (second >= 0) & (is_trans | (first_copy == second_copy))
                offsets = self._coords[first[is_valid]] - self._coords[second[is_valid]]
                samples[is_valid, index] = np.einsum("ijk,ijk->ij", offsets, offsets)
                sample_counts += conformation_count * is_valid
            sample_counts[sample_counts == 0] = np.nan
            yield chunk, samples.reshape(len(is_trans), -1), sample_counts


def make_source(structure: StructureOrEnsemble, *, allow_unknown: bool = True) -> DistanceSource:
    """Return the source of a structure's distances, which a consensus embedding never is.

    `allow_unknown` is as for `check_not_an_embedding`.
    """
    ensemble = as_ensemble(structure)
    first = ensemble[0]
    nucleus = first.ensemble
    population = get_population_model(first)
    if len(ensemble) == 1 and nucleus is not None:
        basis = f"the {len(nucleus):,} conformations of the nucleus"
        return ConformationSource(
            first, nucleus.conformations, basis, nucleus.bead_bins, nucleus.bead_copies
        )
    if len(ensemble) == 1 and population is not None:
        return PopulationSource(first, population)
    check_not_an_embedding(ensemble, allow_unknown=allow_unknown)
    basis = f"the {len(ensemble):,} models of the ensemble" if ensemble[1:] else "one structure"
    conformations = np.stack([member.coords for member in ensemble], axis=1).transpose(1, 0, 2)
    return ConformationSource(first, conformations, basis)


def _group_indices(mask: Array, labels: Array) -> list[Array]:
    """Split the indices at which `mask` is true into one array for each of their `labels`."""
    indices = np.flatnonzero(mask)
    return [indices[group] for group in pd.Series(indices).groupby(labels[mask]).indices.values()]
