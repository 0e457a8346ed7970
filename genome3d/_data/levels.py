"""A contact map in the solvers' units, at each resolution of a multilevel fit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from genome3d._data.contacts import ContactMap, compute_band_positions
from genome3d._data.count_unit import estimate_count_unit_from_rows
from genome3d._data.pair_rows import PairRows, merge_pixels, split_into_chunks
from genome3d._data.pixels import get_row_indices, keep_entries
from genome3d._data.structure import interpolate_chains
from genome3d._kernels.threads import parallel_map
from genome3d._typing import Array
from genome3d.bins import (
    argsort_bins,
    compute_midpoints,
    format_locus,
    get_chromosome_codes,
    rank_within_groups,
    select_evenly_spaced,
)

MIN_BEADS = 4  # Fewer beads lie in a plane.

_MAX_LINK_SEPARATION = 8  # Counts that connect two components span at most this many beads.
_MIN_BAND_WIDTH = 4  # A coarser level needs a median band wider than this, in beads.
_MAX_COARSENING_RATIO = 0.8  # A coarser level has at most this fraction of the beads.
# Above this bead count, groups have 4 beads and not 2, because large levels are expensive.
_FOURFOLD_COARSENING_THRESHOLD = 4000
_SAMPLED_PAIR_COUNT = 1_000_000  # The size of the sample from which the units are estimated.
_SAMPLED_ROW_RANGE = (100, 2000)  # The minimum and maximum number of rows in that sample.
_MIN_RELATIVE_COUNT_UNIT = 1e-15  # Relative to the largest coverage, so that counts fit float32.
_MIN_FREQUENCY = np.float32(1e-30)  # Keeps logarithms and negative powers finite.
_MAX_LISTED_COMPONENTS = 30  # In an error message.
_MAX_LISTED_JUNCTIONS = 5  # In a warning.


@dataclass(frozen=True, eq=False)
class ResolutionLevel:
    """The n beads of one resolution, in chain order and in units independent of the map's.

    Attributes
    ----------
    pairs : PairRows
        The counts: strictly upper triangular, float32, in multiples of `count_unit`. On the
        finest level it is a view of the map.
    unmeasured : sparse array of shape (n, n)
        1 for the pairs within the band that were not measured.
    band_end : array of shape (n,)
        Bead i was measured with the beads i + 1 to ``band_end[i] - 1``.
    weight : array of shape (n,)
        Biases times `weight_scale`. A pair at distance d has the expected count
        ``weight[i] * weight[j] * d**alpha``, with the closest pairs near d = 1, at all levels.
    chains, positions : arrays of shape (n,)
        Each bead's chromosome code and genomic midpoint in base pairs.
    bins : DataFrame
        The bin table of the finest level.
    count_unit : float
        The value of one read, in the map's units.
    weight_scale : float
        The ratio of `weight` to the map's biases.
    breaks : boolean array
        For the finest level, the beads after which a chain is cut.
    """

    pairs: PairRows
    unmeasured: sparse.csr_array
    band_end: Array
    weight: Array
    chains: Array
    positions: Array
    bins: pd.DataFrame
    count_unit: float
    weight_scale: float
    breaks: Array = field(default_factory=lambda: np.zeros(0, bool), kw_only=True)

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def counts(self) -> sparse.csr_array:
        """`pairs` as a matrix of shape (n, n). On the finest level, this copies the map once."""
        return self.pairs.matrix

    @property
    def count_at_unit_distance(self) -> float:
        """The balanced count of a pair at distance 1, in the map's units."""
        return self.count_unit * self.weight_scale**2

    @cached_property
    def total_count(self) -> float:
        """The sum of `counts`."""
        return float(self.pairs.coverage.sum() / 2)

    @cached_property
    def frequencies(self) -> Array:
        """Each stored count divided by the weights of its two beads."""
        counts = self.counts
        weight = self.weight.astype(np.float32)

        def compute_frequencies(rows: slice, entries: slice) -> Array:
            row_lengths = np.diff(counts.indptr[rows.start : rows.stop + 1])
            pair_weight = np.repeat(weight[rows], row_lengths) * weight.take(
                counts.indices[entries]
            )
            return np.maximum(counts.data[entries] / pair_weight, _MIN_FREQUENCY)

        return self.map_entries(compute_frequencies)

    @cached_property
    def relative_count_unit(self) -> Array:
        """Each bead's smallest count over the median one, at least 1. Normalizing makes it vary."""
        min_counts = np.full(len(self), np.inf, np.float32)
        np.minimum.at(min_counts, get_row_indices(self.counts), self.counts.data)
        np.minimum.at(min_counts, self.counts.indices, self.counts.data)
        return np.maximum(min_counts / np.quantile(min_counts, 0.5, method="lower"), 1)

    def map_entries(self, function: Callable[[slice, slice], Array]) -> Array:
        """Concatenate ``function(rows, entries)`` over parallel chunks, as float32."""
        result = np.empty(self.counts.nnz, np.float32)

        def fill_chunk(rows: slice, entries: slice) -> None:
            result[entries] = function(rows, entries)

        list(parallel_map(fill_chunk, self._chunks))
        return result

    def sum_entries(self, function: Callable[[slice], Array]) -> float:
        """Sum ``function(entries)`` over parallel chunks of the stored counts."""

        def sum_chunk(rows: slice, entries: slice) -> float:
            return float(function(entries).sum(dtype=float))

        return sum(parallel_map(sum_chunk, self._chunks))

    @cached_property
    def _chunks(self) -> list[tuple[slice, slice]]:
        """The rows and the stored entries of each chunk."""
        indptr = self.counts.indptr
        return [
            (slice(start, stop), slice(indptr[start], indptr[stop]))
            for start, stop in split_into_chunks(indptr)
        ]

    def get_entry_beads(self, entries: Array) -> tuple[Array, Array]:
        """Return the row and the column of the stored counts at the indices `entries`."""
        rows = np.searchsorted(self.counts.indptr, entries, "right") - 1
        return rows, self.counts.indices[entries]

    def compute_bond_length(self, coords: Array) -> float:
        """Return the median distance of consecutive beads, for `coords` of shape (n, n_axes)."""
        distances = np.linalg.norm(np.diff(coords, axis=0), axis=1)
        bond_lengths = distances[np.diff(self.chains) == 0]
        median_length = np.median(bond_lengths if len(bond_lengths) else distances)
        return float(median_length or distances.mean())

    def build_pyramid(self, max_beads: float) -> list[Self]:
        """Coarsen to at most `max_beads`, if the map allows; return all levels, coarsest first."""
        levels = [self]
        while len(levels[0]) > max_beads:
            coarser_level = levels[0].coarsen()
            if coarser_level is None:
                break
            levels.insert(0, coarser_level)
        return levels

    def prolongate(self, source: "ResolutionLevel", values: Array) -> Array:
        """Interpolate `values` of shape (len(source), k) along the chains, to the shape (n, k)."""
        return interpolate_chains(
            source.chains, source.positions, values, self.chains, self.positions
        )

    def coarsen(self) -> Self | None:
        """Merge consecutive beads. Return None if that would not give a usable level."""
        group_size = 4 if len(self) > _FOURFOLD_COARSENING_THRESHOLD else 2
        starts_group = rank_within_groups(self.chains) % group_size == 0
        groups = np.cumsum(starts_group) - 1
        first_beads = np.flatnonzero(starts_group)
        group_count = len(first_beads)
        group_indices = np.arange(group_count)
        # Only the merged pairs that lie entirely within the band are kept.
        band_end = np.append(groups, group_count)[self.band_end[first_beads]]
        band_end = np.maximum(band_end, group_indices + 1)
        if group_count > _MAX_COARSENING_RATIO * len(self):
            return None
        if np.median(band_end - group_indices) <= _MIN_BAND_WIDTH:
            return None
        is_banded = band_end[0] < group_count
        counts, unmeasured = merge_pixels(self.pairs, self.unmeasured, groups, self.weight)
        level = replace(
            self,
            pairs=PairRows(_crop_to_band(counts, band_end) if is_banded else counts),
            unmeasured=_crop_to_band(unmeasured, band_end) if is_banded else unmeasured,
            band_end=band_end,
            weight=np.bincount(groups, self.weight),
            chains=self.chains[first_beads],
            positions=np.bincount(groups, self.positions) / np.bincount(groups),
        )
        return level.connect_components(level.label_components()) if is_banded else level

    def label_components(self) -> Array:
        """Label each bead with its connected component of the contact graph."""
        # The first and last entry of each row nearly always connect the graph, which saves a pass.
        rows, columns, counts = self.pairs.get_row_ends()
        subgraph = sparse.coo_array((counts, (rows, columns)), (len(self), len(self)))
        component_count, labels = connected_components(subgraph, directed=False)
        if component_count > 1:
            _, labels = connected_components(self.counts, directed=False)
        return labels

    def connect_components(self, labels: Array) -> Self:
        """Impute counts where a chain passes from one connected component to another.

        Each short-range pair across such a junction gets the mean frequency of its separation.
        """
        if not labels.any():
            return self
        band_end = self.band_end.copy()
        offsets = list(range(1, min(_MAX_LINK_SEPARATION, len(self) - 1) + 1))
        diagonals = []
        for offset in offsets:
            is_cis = self.chains[offset:] == self.chains[:-offset]
            is_crossing = labels[offset:] != labels[:-offset]
            pair_weight = self.weight[offset:] * self.weight[:-offset]
            total_weight = pair_weight[is_cis & ~is_crossing].sum() or 1.0
            mean_frequency = self.counts.diagonal(offset)[is_cis].sum() / total_weight
            if offset == 1 and not mean_frequency:
                mean_frequency = 1.0
            diagonal = mean_frequency * pair_weight * (is_cis & is_crossing)
            diagonals.append(diagonal)
            linked_beads = np.flatnonzero(diagonal)
            band_end[linked_beads] = np.maximum(band_end[linked_beads], linked_beads + offset + 1)
        imputed = sparse.diags_array(diagonals, offsets=offsets, format="csr", dtype=np.float32)
        return replace(
            self,
            pairs=PairRows(self.counts + imputed),
            unmeasured=self.unmeasured - self.unmeasured.multiply(imputed > 0),
            band_end=band_end,
        )


def build_level(contacts: ContactMap) -> tuple[ResolutionLevel, Array]:
    """Return the level of the bins that have contacts, and each bead's row in `contacts`."""
    if contacts.pair_rows.nnz == 0:
        raise ValueError(
            "The contact map is all zero: no two different bins in use have a contact."
        )
    bin_order = argsort_bins(contacts.bins)
    rows = bin_order[contacts.coverage()[bin_order] > 0]
    if len(rows) < MIN_BEADS:
        raise ValueError(
            f"The contact map is too small: {len(rows)} bins have contacts, and a 3D structure "
            f"needs at least {MIN_BEADS}."
        )
    bead_map = contacts.without_counts().select(rows)
    if (np.diff(rows) < 0).any():  # Reordering needs a copy of the counts.
        pairs = contacts.select(rows).pair_rows
        pair_row_indices = np.arange(len(rows))
    else:
        pairs = contacts.pair_rows
        pair_row_indices = rows
    count_unit, peak_frequency = _estimate_units(pairs, pair_row_indices, bead_map)
    weight_scale = float(np.sqrt(peak_frequency / count_unit))
    if bead_map.cis_only:
        positions, cutoff = compute_band_positions(bead_map.bins, bead_map.max_separation)
        band_end = np.searchsorted(positions, positions + max(cutoff, 0), side="right")
    else:
        band_end = np.full(len(rows), len(rows))
    # Rounding to float32 makes the level of a map and of its multiple bitwise identical.
    level = ResolutionLevel(
        pairs=pairs.renumber(pair_row_indices, count_unit),
        unmeasured=bead_map.unmeasured,
        band_end=band_end,
        weight=(bead_map.exposure * weight_scale).astype(np.float32).astype(np.float64),
        chains=get_chromosome_codes(bead_map.bins),
        positions=compute_midpoints(bead_map.bins),
        bins=bead_map.bins,
        count_unit=count_unit,
        weight_scale=weight_scale,
        breaks=bead_map.breaks,
    )
    return level, rows


def build_connected_level(contacts: ContactMap) -> tuple[ResolutionLevel, Array]:
    """Like `build_level`, but connect the contact graph along the chains, or raise a ValueError."""
    level, rows = build_level(contacts)
    labels = level.label_components()
    if not labels.any():
        return level, rows
    connected_level = level.connect_components(labels)
    remaining_labels = connected_level.label_components()
    if remaining_labels.any():
        raise ValueError(
            f"The contact map has {remaining_labels.max() + 1} connected components with no "
            "contact between them, so their relative positions are unknown: "
            f"{_format_components(level.bins, remaining_labels)}. Fit them one at a time, each as "
            "a `region`, or use a coarser `resolution`."
        )
    junctions = np.flatnonzero((np.diff(labels) != 0) & (np.diff(level.chains) == 0))
    loci = [format_locus(level.bins, bead) for bead in junctions[:_MAX_LISTED_JUNCTIONS]]
    if len(junctions) > _MAX_LISTED_JUNCTIONS:
        loci.append("...")
    warnings.warn(
        f"The contact map has {labels.max() + 1} connected components with no contact between "
        f"them. They were joined along the chain, after {', '.join(loci)}; their relative "
        "orientation is not determined.",
        stacklevel=2,
    )
    return connected_level, rows


def _estimate_units(
    pairs: PairRows, row_indices: Array, bead_map: ContactMap
) -> tuple[float, float]:
    """Return the count unit, and the median over the beads of their highest frequency.

    `bead_map` has one bin per bead and no counts; `row_indices` are the beads' rows in `pairs`.
    """
    bias = bead_map.exposure
    bead_count = len(row_indices)
    sample_size = np.clip(_SAMPLED_PAIR_COUNT * bead_count // (2 * pairs.nnz), *_SAMPLED_ROW_RANGE)
    sampled_beads = select_evenly_spaced(bead_count, sample_size)
    rows = pairs.get_symmetric_rows(row_indices[sampled_beads])[:, row_indices]
    row_maxima = np.maximum.reduceat(rows.data / bias[rows.indices], rows.indptr[:-1])
    peak_frequency = float(np.median(row_maxima / bias[sampled_beads]))
    partner_counts = np.maximum(bead_map.partner_sums(np.ones(bead_count))[sampled_beads], 1)
    count_unit = estimate_count_unit_from_rows(rows, partner_counts)
    return max(count_unit, _MIN_RELATIVE_COUNT_UNIT * pairs.coverage.max()), peak_frequency


def _crop_to_band(matrix: sparse.csr_array, band_end: Array) -> sparse.csr_array:
    return keep_entries(matrix, matrix.indices < band_end[get_row_indices(matrix)])


def _format_components(bins: pd.DataFrame, labels: Array) -> str:
    """Name each component by its locus, or by its chromosomes if it has several."""
    component_count = labels.max() + 1
    names = []
    for label in range(min(component_count, _MAX_LISTED_COMPONENTS)):
        beads = np.flatnonzero(labels == label)
        chromosomes = list(bins["chrom"].iloc[beads].unique())
        if len(chromosomes) == 1:
            names.append(format_locus(bins, beads[0], beads[-1]))
        else:
            names.append(" + ".join(chromosomes))
    if component_count > _MAX_LISTED_COMPONENTS:
        names.append("...")
    return "; ".join(names)
