"""A fitted model of a bulk map, against which new rows are embedded and scored."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from genome3d._data.blocks import ContactBlock
from genome3d._data.count_model import CountModel
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import get_row_indices, keep_entries, with_data
from genome3d._kernels.formulas.likelihoods import negative_binomial
from genome3d._kernels.tiles import BeadParameters, BeadTable, TileParameters, TileSum, Tiling
from genome3d._solvers.context import Context
from genome3d._typing import Array

POISSON_DISPERSION = 1e30  # At this dispersion the negative binomial equals the Poisson law.
MAX_EXACT_BINS = 3000  # With more fitted bins, distant ones are approximated by clusters.
_MAX_SOURCES = 1024  # For each row, above MAX_EXACT_BINS.
_BIAS_ITERATIONS = 4  # Of iterative proportional fitting, before new rows are scored.
_BATCH_SIZE = 8192  # Rows in one tiling.
_DEVIANCE_CHUNK_SIZE = 1024  # Rows whose non-zero pairs are evaluated at once.
_MIN_WEIGHT = 1e-30  # Keeps the logarithm of a zero bias finite.


@dataclass(frozen=True)
class FittedModel(ABC):
    """What `transform` and `score` need of a fit.

    Attributes
    ----------
    count_model : CountModel
        One row for each input bin, with a bond length of about 1, as the float32 kernels need.
    bin_order : int array of shape (n_beads,)
        The placed bins in chain order.
    bias_correction : array of shape (n_bins,)
        The fitted bias divided by the bias of the map.
    is_balanced : bool
        Whether the fit used biases.
    count_unit : float
        The value of one read in the map.
    """

    count_model: CountModel
    bin_order: Array
    bias_correction: Array
    is_balanced: bool
    count_unit: float

    @abstractmethod
    def embed_new_bins(self, block: ContactBlock, context: Context) -> Array:
        """Return coordinates of shape (n_rows, 3): NaN for new rows without contacts."""

    @abstractmethod
    def fit_rows(self, rows: "QueryRows", context: Context) -> CountModel:
        """Return the model of `rows`: unchanged for fitted bins, and optimized for new bins."""

    def compute_deviance(self, block: ContactBlock, context: Context) -> float:
        """Return the mean Poisson deviance of the measured pairs between placed bins."""
        rows = QueryRows(self, block)
        row_model = self.fit_rows(rows, context)
        scored_rows = np.flatnonzero(row_model.placed & (row_model.bias > 0))
        row_model = row_model.select(scored_rows)
        column_model = rows.column_model
        counts = rows.counts[scored_rows]
        if counts.nnz == 0:
            raise ValueError("These rows have no contact with a placed bin, so there is no score.")

        row_sums, _ = rows.compute_expected_marginals(scored_rows, row_model, column_model, context)
        for _ in range(_BIAS_ITERATIONS if rows.fit_bias else 0):
            row_model = _match_marginal(row_model, counts.sum(axis=1), row_sums)
            _, column_sums = rows.compute_expected_marginals(
                scored_rows, row_model, column_model, context
            )
            column_model = _match_marginal(column_model, counts.sum(axis=0), column_sums)
            row_sums, _ = rows.compute_expected_marginals(
                scored_rows, row_model, column_model, context
            )
        # Another map of the fitted bins may have another sequencing depth.
        depth_ratio = 1.0 if rows.is_new.any() else counts.sum() / row_sums.sum()

        half_deviance = depth_ratio * row_sums.sum() - counts.sum()
        joint_model = column_model.joined(row_model)
        for start in range(0, len(scored_rows), _DEVIANCE_CHUNK_SIZE):
            chunk = counts[start : start + _DEVIANCE_CHUNK_SIZE]
            joint_rows = get_row_indices(chunk) + start + len(column_model)
            expected = depth_ratio * joint_model.expected(joint_rows, chunk.indices)
            half_deviance += chunk.data @ np.log(chunk.data / expected)
        pair_count = rows.measured_counts[scored_rows].sum()
        return float(2 * self.count_unit * half_deviance / pair_count)


class QueryRows:
    """The rows of a block, in reads, against the placed bins of a fitted model.

    Attributes
    ----------
    column_bins : int array of shape (n_columns,)
        The fitted bin of each column, in genomic order.
    row_model, column_model : CountModel
        With the biases of the block. New rows are not placed in `row_model`.
    counts, unmeasured : sparse arrays of shape (n_rows, n_columns)
    band_start, band_end : int arrays of shape (n_rows,)
        The range of columns in which each row was measured, except for `unmeasured`.
    measured_counts : int array of shape (n_rows,)
        The number of measured pairs in each row.
    is_new : boolean array of shape (n_rows,)
    rows_to_embed : int array
        The new rows that have contacts and a positive bias.
    fit_bias : bool
        Whether biases are refitted. Those estimated from a part of a map are too inaccurate.
    """

    def __init__(self, fitted_model: FittedModel, block: ContactBlock) -> None:
        self.block = block
        self.is_new = block.self_columns < 0
        self.fit_bias = fitted_model.is_balanced and bool(self.is_new.any())

        count_model = fitted_model.count_model
        count_model = replace(count_model, beta=count_model.beta / fitted_model.count_unit)
        bias_factor = fitted_model.bias_correction if block.is_balanced else count_model.bias
        column_bias = bias_factor * block.column_bias
        row_bias = np.where(self.is_new, 1, bias_factor[block.self_columns]) * block.row_bias
        usable_bins = fitted_model.bin_order[~np.isnan(column_bias[fitted_model.bin_order])]
        genomic_order = np.argsort(block.column_positions[usable_bins], kind="stable")
        self.column_bins = usable_bins[genomic_order]
        self.column_model = replace(count_model, bias=column_bias).select(self.column_bins)
        self.row_model = replace(
            count_model.select(block.self_columns), bias=np.nan_to_num(row_bias)
        )

        self.counts = block.pairs()[:, self.column_bins] / fitted_model.count_unit
        self.counts.sort_indices()
        positions = block.column_positions[self.column_bins]
        self.band_start = np.searchsorted(positions, block.min_positions)
        self.band_end = np.searchsorted(positions, block.max_positions, side="right")
        self.unmeasured = self._find_unmeasured_pairs()
        self.measured_counts = self.band_end - self.band_start - np.diff(self.unmeasured.indptr)
        has_contacts = np.diff(self.counts.indptr) > 0
        self.rows_to_embed = np.flatnonzero(self.is_new & has_contacts & (self.row_model.bias > 0))

    def make_tile_sum(
        self,
        row_indices: Array,
        row_model: CountModel,
        column_model: CountModel,
        context: Context,
        *,
        dispersion: float,
        counts: sparse.csr_array | None = None,
    ) -> TileSum:
        """Build the negative binomial loss of the rows `row_indices`, which `row_model` describes.

        `counts` has shape (len(row_indices), n_columns), and is zero by default.
        """
        parameters = TileParameters(row_model.alpha, row_model.fading, dispersion)
        column_count = len(column_model)
        tiling = Tiling(
            BeadTable(column_model.chains, to_bead_parameters(column_model)),
            parameters,
            rows=BeadTable(row_model.chains, to_bead_parameters(row_model)),
            band_start=self.band_start[row_indices],
            band_end=self.band_end[row_indices],
            max_sources=column_count if column_count <= MAX_EXACT_BINS else _MAX_SOURCES,
            thread_pool=context.thread_pool,
        )
        tile_counts = tiling.aggregate_counts(
            None if counts is None else PairRows(counts, include_diagonal=True).source,
            PairRows(self.unmeasured[row_indices], include_diagonal=True).source,
        )
        return TileSum(negative_binomial, parameters, tiling, tile_counts)

    def compute_expected_marginals(
        self, row_indices: Array, row_model: CountModel, column_model: CountModel, context: Context
    ) -> tuple[Array, Array]:
        """Sum the expected counts of the measured pairs, by row and by column."""
        row_sums = np.zeros(len(row_indices))
        column_sums = np.zeros(len(column_model))
        for batch in split_into_batches(row_model):
            # Against zero counts, the Poisson residual is the expected count.
            tile_sum = self.make_tile_sum(
                row_indices[batch],
                row_model.select(batch),
                column_model,
                context,
                dispersion=POISSON_DISPERSION,
            )
            row_sums[batch], batch_column_sums = tile_sum.compute_residual_sums()
            column_sums += batch_column_sums
        return row_sums, column_sums

    def _find_unmeasured_pairs(self) -> sparse.csr_array:
        """Mark the NaN pixels and the diagonal, within the band of each row."""
        block = self.block
        fitted_rows = np.flatnonzero(~self.is_new)
        diagonal_indices = (fitted_rows, block.self_columns[fitted_rows])
        diagonal = sparse.csr_array((np.ones(len(fitted_rows)), diagonal_indices), block.shape)
        unmeasured = diagonal + with_data(block.pixels, np.isnan(block.pixels.data))
        unmeasured = unmeasured[:, self.column_bins].sign()
        rows = get_row_indices(unmeasured)
        columns = unmeasured.indices
        is_in_band = (self.band_start[rows] <= columns) & (columns < self.band_end[rows])
        return keep_entries(unmeasured, is_in_band)


def split_into_batches(count_model: CountModel) -> list[Array]:
    """Split the bin indices into batches in chain order, so that a leaf's rows are neighbors."""
    chain_order = np.lexsort((count_model.along, count_model.chains))
    return np.split(chain_order, range(_BATCH_SIZE, len(chain_order), _BATCH_SIZE))


def to_bead_parameters(count_model: CountModel) -> BeadParameters:
    """Convert a count model to the parameters of the tile kernels."""
    weights = np.maximum(count_model.bias * np.sqrt(count_model.beta), _MIN_WEIGHT)
    return BeadParameters(
        modes=count_model.modes,
        local_amplitude=count_model.wobble,
        contour_position=count_model.along,
        log_weight=np.log(weights),
        inverse_ring_length=1 / count_model.ring,
    )


def _match_marginal(count_model: CountModel, observed: Array, expected: Array) -> CountModel:
    """Multiply the biases by `observed` / `expected`: one step of proportional fitting."""
    ratio = observed / np.where(expected > 0, expected, 1)
    return replace(count_model, bias=count_model.bias * ratio)
