"""Out-of-sample extension: new bins are fitted to the population, and then embedded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import compute_band_positions
from genome3d._data.count_model import CountModel
from genome3d._kernels.tiles import BeadParameters, TileSum
from genome3d._models.fitted import FittedModel, QueryRows, split_into_batches, to_bead_parameters
from genome3d._models.population.embedding_objective import (
    DistanceTransform,
    EmbeddingObjective,
    EmbeddingTarget,
)
from genome3d._models.population.objective import (
    DISPERSION,
    MAX_LOG_VARIABLE,
    MODE_CURVATURE_FRACTION,
    VARIANCE_INCREMENT_SD,
)
from genome3d._solvers import lbfgs
from genome3d._solvers.context import Context
from genome3d._solvers.layout import Layout
from genome3d._typing import Array

_MAX_ITER = 200  # Of each minimization for new bins.
_ROW_TOL = 1e-3  # Of the fit of new bins to the population.
_EMBEDDING_TOL = 1e-4  # Of their embedding.
_PEAK_FILTER = (1.0, 2.0, 4.0, 2.0, 1.0)  # Smooths a row, so that an isolated count is no peak.
_PEAK_OFFSET = 0.49  # From a row's peak toward its larger neighbor. It still rounds to the peak.
_SHIFT_PRECISION = 4.0  # Of the prior on a new bin's contour position, in inverse squared links.
_LOG_BIAS_PRECISION = 0.1  # Of the prior on a new bin's log bias.
_RELATIVE_ROUNDING_ERROR = 3e-7  # Of the loss in float32, relative to the saturated loss.


class _FittedBatch(NamedTuple):
    """New rows after their fit. `tile_sum` is at the optimum, and `locations` are initial."""

    row_indices: Array
    count_model: CountModel
    tile_sum: TileSum
    locations: Array


@dataclass(frozen=True)
class FittedPopulation(FittedModel):
    """A fitted population and its embedding.

    Attributes
    ----------
    bins : DataFrame
        The fitted bins.
    prior_precision : float
        Of the smoothness prior, in the units of `count_model`.
    embedding_coords : array of shape (n_bins, 3)
        With a median bond length of 1.
    trans_offset : float
        In the units of `embedding_coords`.
    transform : DistanceTransform
    embedding_scale : float
        `embedding_scale` times an embedded distance approximates the `transform` of an RMS
        distance of `count_model`.
    """

    bins: pd.DataFrame
    prior_precision: float
    embedding_coords: Array
    trans_offset: float
    transform: DistanceTransform
    embedding_scale: float

    def embed_new_bins(self, block: ContactBlock, context: Context) -> Array:
        """Return coordinates of shape (n_rows, 3): NaN, except for new rows with contacts."""
        rows = QueryRows(self, block)
        coords = np.full((len(block), 3), np.nan)
        fixed_coords = self.embedding_scale * self.embedding_coords[rows.column_bins]
        for batch in self._fit_batches(rows, context):
            stress = EmbeddingObjective(
                EmbeddingTarget(batch.tile_sum, self.transform),
                initial_coords=_interpolate_rows(fixed_coords, batch.locations),
                trans_offset=self.embedding_scale * self.trans_offset,
                fixed_coords=fixed_coords,
            )
            result = lbfgs(stress, stress.initial_x, _MAX_ITER, _EMBEDDING_TOL)
            coords[batch.row_indices], _ = stress.split_variables(result.x)
        return coords / self.embedding_scale

    def fit_rows(self, rows: QueryRows, context: Context) -> CountModel:
        """Return the model of `rows`: unchanged for fitted bins, and optimized for new bins."""
        arrays: dict[str, Any] = rows.row_model.per_bin()
        for batch in self._fit_batches(rows, context):
            for name, values in batch.count_model.per_bin().items():
                arrays[name][batch.row_indices] = values
        return replace(rows.row_model, **arrays)

    def _fit_batches(self, rows: QueryRows, context: Context) -> Iterator[_FittedBatch]:
        """Fit `rows.rows_to_embed` to the population, from the interpolation of their neighbors."""
        if len(rows.rows_to_embed) == 0:
            return
        columns = rows.column_model
        locations, overhangs = self._locate_rows(rows)
        link_length = float(np.median(np.abs(np.diff(columns.along))))
        initial_model = replace(
            columns.select(np.rint(locations).astype(np.int64)),
            modes=_interpolate_rows(columns.modes, locations),
            wobble=_interpolate_rows(columns.wobble, locations),
            along=_interpolate_rows(columns.along, locations) + link_length * overhangs,
            bias=rows.row_model.bias[rows.rows_to_embed],
        )
        for batch in split_into_batches(initial_model):
            row_indices = rows.rows_to_embed[batch]
            batch_model = initial_model.select(batch)
            tile_sum = rows.make_tile_sum(
                row_indices,
                batch_model,
                columns,
                context,
                dispersion=DISPERSION,
                counts=rows.counts[row_indices],
            )
            objective = _NewBinObjective(
                tile_sum,
                to_bead_parameters(batch_model),
                prior_precision=self.prior_precision,
                link_length=link_length,
                fit_bias=rows.fit_bias,
            )
            result = lbfgs(objective, np.zeros(objective.layout.size), _MAX_ITER, _ROW_TOL)
            beads = objective.update_tile_sum(result.x)
            batch_model = replace(
                batch_model,
                modes=beads.modes,
                wobble=beads.local_amplitude,
                along=beads.contour_position,
                bias=np.exp(beads.log_weight) / np.sqrt(batch_model.beta),
            )
            yield _FittedBatch(row_indices, batch_model, tile_sum, locations[batch])

    def _locate_rows(self, rows: QueryRows) -> tuple[Array, Array]:
        """Return the fractional column index of each row to embed, and its overhang.

        A row beyond the end of a chain is located at the terminal column, and its overhang is its
        signed distance from that column, in links. Other rows have an overhang of 0.
        """
        column_count = len(rows.column_bins)
        if rows.block.row_bins is None:
            locations, offsets = _locate_by_contact_peak(rows)
        else:
            column_positions = compute_band_positions(self.bins, None)[0][rows.column_bins]
            row_positions = compute_band_positions(rows.block.row_bins, None)[0][rows.rows_to_embed]
            locations = np.interp(row_positions, column_positions, np.arange(column_count))
            nearest_positions = column_positions[np.rint(locations).astype(np.int64)]
            offsets = (row_positions - nearest_positions) / np.median(np.diff(column_positions))
        left = np.floor(locations).clip(0, column_count - 1).astype(np.int64)
        right = np.ceil(locations).clip(0, column_count - 1).astype(np.int64)
        chains = rows.column_model.chains
        is_interior = (chains[left] == chains[right]) & (left < right)
        overhangs = np.where(is_interior, 0, offsets.clip(-column_count, column_count))
        return np.where(is_interior, locations, np.rint(locations)), overhangs


def _locate_by_contact_peak(rows: QueryRows) -> tuple[Array, Array]:
    """Locate rows without loci. Return fractional column indices, and offsets from the peaks."""
    column_count = len(rows.column_bins)
    frequencies = rows.counts[rows.rows_to_embed] @ sparse.diags_array(1 / rows.column_model.bias)
    half_width = len(_PEAK_FILTER) // 2
    smoothing = sparse.dia_array(
        (np.outer(_PEAK_FILTER, np.ones(column_count)), range(-half_width, half_width + 1)),
        shape=(column_count, column_count),
    )
    peaks = (frequencies @ smoothing).argmax(axis=1)
    neighbors = np.clip(peaks[:, None] + [-1, 1], 0, column_count - 1)
    left, right = frequencies[np.arange(len(peaks))[:, None], neighbors].toarray().T
    locations = peaks + np.where(right > left, _PEAK_OFFSET, -_PEAK_OFFSET)
    return locations, locations - peaks


def _interpolate_rows(values: Array, locations: Array) -> Array:
    """Interpolate `values` linearly along the first axis, at fractional indices."""
    left = values[np.floor(locations).astype(np.int64)]
    right = values[np.ceil(locations).astype(np.int64)]
    return left + ((locations % 1) * (right - left).T).T


class _NewBinObjective:
    """The loss of new bins, as a function of their deviations from `initial_beads`.

    The prior of a deviation is that of a bead between two fixed neighbors.
    """

    ftol_factor = 0.0

    def __init__(
        self,
        tile_sum: TileSum,
        initial_beads: BeadParameters,
        *,
        prior_precision: float,
        link_length: float,
        fit_bias: bool,
    ) -> None:
        self.rounding_error = 0.0
        self._tile_sum = tile_sum
        self._initial_beads = initial_beads
        self._link_length = link_length
        self._fit_bias = fit_bias
        self._row_count = len(initial_beads.modes)
        self.layout = Layout(
            modes=initial_beads.modes.shape,
            log_variance_factor=(self._row_count,),
            contour_shift=(self._row_count,),
            log_bias=(self._row_count,),
        )
        self._precisions = self.layout.make_vector(
            modes=2 * prior_precision,
            log_variance_factor=2 / VARIANCE_INCREMENT_SD**2,
            contour_shift=_SHIFT_PRECISION,
            log_bias=_LOG_BIAS_PRECISION,
        )

    def update_tile_sum(self, x: Array) -> BeadParameters:
        """Load the beads at `x` into the tile sum, and return them."""
        deviations = self.layout.get_views(x)
        initial = self._initial_beads
        contour_shift = self._link_length * deviations.contour_shift
        beads = initial._replace(
            modes=initial.modes + deviations.modes,
            local_amplitude=initial.local_amplitude * np.exp(deviations.log_variance_factor / 2),
            contour_position=initial.contour_position + contour_shift,
            log_weight=initial.log_weight + deviations.log_bias,
        )
        self._tile_sum.rows.set_parameters(beads)
        return beads

    def evaluate(self, x: Array) -> tuple[float, Array]:
        """Return the loss and its gradient."""
        if not np.abs(x).max() < MAX_LOG_VARIABLE:
            return np.inf, np.zeros_like(x)  # Reject the step.
        beads = self.update_tile_sum(x)
        likelihood = self._tile_sum.evaluate()
        gradient = self.layout.make_vector(
            modes=likelihood.gradient.modes,
            log_variance_factor=likelihood.gradient.local_amplitude * beads.local_amplitude / 2,
            contour_shift=likelihood.gradient.contour_position * self._link_length,
            log_bias=likelihood.gradient.log_weight if self._fit_bias else 0,
        )
        return likelihood.value + self._precisions @ x**2 / 2, gradient + self._precisions * x

    def update_preconditioner(self, x: Array) -> tuple[float, Array]:
        """Compute the Hessian diagonal at `x`, and return the loss and its gradient."""
        beads = self.update_tile_sum(x)
        curvature, saturated_loss = self._tile_sum.compute_hessian_diagonal()
        self.rounding_error = _RELATIVE_ROUNDING_ERROR * abs(saturated_loss)
        value, gradient = self.evaluate(x)
        likelihood_curvature = self.layout.make_vector(
            modes=MODE_CURVATURE_FRACTION * curvature.modes[:, None],
            log_variance_factor=curvature.local_amplitude * beads.local_amplitude**2 / 4,
            contour_shift=curvature.contour_position * self._link_length**2,
            log_bias=curvature.log_weight,
        )
        self._hessian_diagonal = likelihood_curvature + self._precisions + np.abs(gradient)
        return value, gradient

    def precondition(self, vector: Array) -> Array:
        """Divide `vector` by the Hessian diagonal."""
        return vector / self._hessian_diagonal

    def measure_change(self, previous_x: Array, x: Array) -> float:
        """Return the RMS over the rows of the norm of their change."""
        return float(np.linalg.norm(x - previous_x) / np.sqrt(self._row_count))
