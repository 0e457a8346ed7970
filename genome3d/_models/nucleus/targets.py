"""The contact frequencies that the ensemble is fitted to, at each resolution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from genome3d._data.count_model import CountModel
from genome3d._data.levels import ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import get_row_indices, with_data
from genome3d._kernels.dynamics.cpu import CpuDevice
from genome3d._kernels.threads import parallel_map
from genome3d._models.nucleus.genome import Genome
from genome3d._models.nucleus.pair_table import PairTable
from genome3d._models.population.objective import DISPERSION
from genome3d._typing import Array

_MAX_COARSEST_BEADS = 400  # Territories mix only while they are a few beads long.
_MAX_BLOCKS = 1024  # The blocks are the bins of the finest level that has at most this many.
_BAND_WIDTH = 128  # In bins of the finest level, rounded up to whole blocks.
_BLOCK_SAMPLE_SIZE = 4  # The bins that represent a block in the population's expected counts.
_PREDICTION_CHUNK_SIZE = 1 << 16  # Pairs in one task.
_ENRICHMENT_OFFSET = 0.1  # Keeps the logarithm of observed over expected finite.


@dataclass(frozen=True, eq=False)
class Level:
    """The bins and the contact frequencies of one resolution.

    Attributes
    ----------
    frequencies : float32 array of shape (n_entries,)
        The mean balanced frequency of each entry's pairs of bins; 0 if it has no placed pair.
    parent_bins : int array of shape (n_bins,)
    parent_entries : uint32 array of shape (n_entries,)
        The indices in the next coarser level. The coarsest level groups its entries by separation.
    """

    genome: Genome
    table: PairTable
    frequencies: Array
    parent_bins: Array
    parent_entries: Array

    @cached_property
    def targets(self) -> Array:
        """Each entry's fraction of the contacts among all beads, as float32."""
        table = self.table
        copies = self.genome.copies
        targets = self.frequencies * table.sum_products(copies)
        # Cis contacts are nearly all within one copy of the chromosome.
        cis = np.flatnonzero(table.separations)
        larger_copies = np.maximum(copies[table.rows[cis]], copies[table.columns[cis]])
        baseline = np.bincount(copies).argmax()
        targets[cis] *= baseline / larger_copies
        return targets / np.float32(targets.sum(dtype=float))

    @cached_property
    def log_enrichment(self) -> Array:
        """The logarithm of each frequency over the mean of its separation; 0 where unmeasured."""
        strata = self.table.separations
        is_measured = self.frequencies > 0
        means = np.bincount(strata, self.frequencies) / np.bincount(strata, is_measured).clip(1)
        enrichment = np.ones(len(strata), np.float32)
        np.divide(self.frequencies, means.take(strata), out=enrichment, where=is_measured)
        return np.log((enrichment + _ENRICHMENT_OFFSET) / (1 + _ENRICHMENT_OFFSET))


@dataclass(frozen=True, eq=False)
class Observations:
    """The placed bins of a map: their counts, their population model, and their `Genome` bins."""

    level: ResolutionLevel
    count_model: CountModel
    genome_bins: Array


def build_levels(genome: Genome, observations: Observations, device: CpuDevice) -> list[Level]:
    """Return the pyramid of resolutions, coarsest first."""
    genomes = [genome]
    parent_bins = []
    while len(genomes[-1].bead_bins) > _MAX_COARSEST_BEADS:
        coarsening = genomes[-1].coarsen()
        if coarsening is None:
            break
        genomes.append(coarsening[0])
        parent_bins.append(coarsening[1])
    tables = _make_tables(genomes, parent_bins)

    table = tables[0]
    is_placed = np.isin(np.arange(len(genome)), observations.genome_bins)
    pair_counts = table.sum_products(is_placed)
    frequencies = _estimate_frequencies(table, observations)
    levels = []
    for index, parents in enumerate(parent_bins):
        coarse_table = tables[index + 1]
        entries = coarse_table.find_entries(parents[table.rows], parents[table.columns], device)
        levels.append(Level(genomes[index], table, frequencies, parents, entries))
        table = coarse_table
        sums = np.bincount(entries, frequencies * pair_counts, len(table))
        pair_counts = np.bincount(entries, pair_counts, len(table))
        frequencies = (sums * table.is_used / pair_counts.clip(1)).astype(np.float32)
    # The first stratum holds the trans pairs, and the second each bin with itself.
    strata = np.where(table.rows == table.columns, 1, table.separations + (table.separations > 0))
    root_bins = np.zeros(len(genomes[-1]), np.int64)
    levels.append(Level(genomes[-1], table, frequencies, root_bins, strata.astype(np.uint32)))
    return levels[::-1]


def _make_tables(genomes: list[Genome], parent_bins: list[Array]) -> list[PairTable]:
    """Return each level's table, finest first. Each entry lies within one of the next table."""
    block_depth = min(sum(len(genome) > _MAX_BLOCKS for genome in genomes), len(parent_bins))
    band_blocks = max(_BAND_WIDTH >> block_depth, 2)
    tables = []
    for depth, genome in enumerate(genomes):
        blocks = np.arange(len(genome))
        for parents in parent_bins[depth:block_depth]:
            blocks = parents[blocks]
        tables.append(PairTable(genome.chromosomes, blocks, band_blocks * (depth < block_depth)))
    return tables


def _estimate_frequencies(table: PairTable, observations: Observations) -> Array:
    """Return each entry's posterior mean frequency, under the population's gamma-Poisson law.

    An entry with many reads keeps its balanced count. One with few, or one that was not measured,
    takes the population's expected count.
    """
    level = observations.level
    rows, columns, band_entries = _list_placed_band_pairs(table, observations.genome_bins)
    blocks = table.blocks[observations.genome_bins]

    def sum_pixels(pixels: PairRows) -> Array:
        sums = np.zeros(len(table))
        sums[band_entries] = pixels.look_up(rows, columns)
        block_sums = pixels.aggregate(blocks, np.ones(len(blocks)))
        block_sums.resize((table.block_count, table.block_count))
        sums[table.band_size :] = table.take_blocks(block_sums.toarray())
        return sums

    exposure = table.sum_products(
        np.bincount(observations.genome_bins, level.weight, len(table.blocks))
    )
    prior = np.zeros(len(table))
    prior[band_entries] = _predict_pairs(observations, rows, columns)
    prior[table.band_size :] = _predict_blocks(observations, table)
    prior *= exposure > 0
    unmeasured = level.unmeasured
    if unmeasured.nnz:
        weights = level.weight[get_row_indices(unmeasured)] * level.weight[unmeasured.indices]
        exposure = (exposure - sum_pixels(PairRows(with_data(unmeasured, weights)))).clip(0)
    ratio = (sum_pixels(level.pairs) + DISPERSION) / (prior * exposure + DISPERSION)
    return (prior * ratio).astype(np.float32)


def _list_placed_band_pairs(table: PairTable, genome_bins: Array) -> tuple[Array, Array, Array]:
    """Return the band's pairs of different placed bins, as indices of those, and their entries."""
    placed_indices = np.full(len(table.blocks), -1)
    placed_indices[genome_bins] = np.arange(len(genome_bins))
    rows = placed_indices.take(table.rows[: table.band_size])
    columns = placed_indices.take(table.columns[: table.band_size])
    entries = np.flatnonzero((rows >= 0) & (columns > rows))
    return rows[entries], columns[entries], entries


def _predict_pairs(observations: Observations, rows: Array, columns: Array) -> Array:
    """Return the population's frequency of each pair of placed bins."""
    level = observations.level

    def predict_chunk(start: int) -> Array:
        chunk = slice(start, start + _PREDICTION_CHUNK_SIZE)
        exposure = level.weight[rows[chunk]] * level.weight[columns[chunk]] * level.count_unit
        return observations.count_model.expected(rows[chunk], columns[chunk]) / exposure

    starts = [(start,) for start in range(0, len(rows), _PREDICTION_CHUNK_SIZE)]
    return np.concatenate([np.zeros(0), *parallel_map(predict_chunk, starts)])


def _predict_blocks(observations: Observations, table: PairTable) -> Array:
    """Return the population's frequency of each pair of blocks, from a few of their bins."""
    level = observations.level
    sizes = np.bincount(table.blocks[observations.genome_bins], minlength=table.block_count)
    starts = np.cumsum(sizes) - sizes
    sample_size = min(_BLOCK_SAMPLE_SIZE, sizes.max())
    frequencies = np.zeros((len(sizes), len(sizes)))
    for quantile in (np.arange(sample_size) + 0.5) / sample_size:
        # A block without placed bins gets an arbitrary one.
        rows = (starts + quantile * sizes).astype(np.int64).clip(max=len(level) - 1)
        exposure = np.outer(level.weight[rows], level.weight[rows] * level.count_unit)
        frequencies += observations.count_model.expected_matrix(rows, rows) / exposure
    return table.take_blocks(frequencies) / sample_size
