"""A loss on one resolution level, as a `Problem` for the solvers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from genome3d import _progress
from genome3d._data.levels import ResolutionLevel
from genome3d._data.pair_rows import PairRows
from genome3d._data.pixels import with_data
from genome3d._kernels.formulas.interface import UNMEASURED
from genome3d._kernels.rows.pair_sum import (
    FarFieldSum,
    PairSum,
    make_pair_sum,
    sum_expected_counts,
)
from genome3d._models.structure.losses import Loss
from genome3d._solvers.context import Context
from genome3d._solvers.layout import Layout
from genome3d._solvers.preconditioner import TwoLevelPreconditioner
from genome3d._typing import Array

ALPHA_RANGE = (-8.0, -0.2)  # A fitted alpha is penalized outside this interval.

_BOUND_PENALTY = 100.0  # The spring constant of that penalty, relative to the loss's magnitude.
_MAX_LOG_FACTOR = 12.0  # The largest |log_bias| and log_trans_offset that float32 handles.
_FINITE_DIFFERENCE_STEP = 0.01  # For the curvature in alpha and in log_trans_offset.
_FTOL_FACTOR = 0.01  # See `Problem.ftol_factor`.
# On a large sparse map some zero count always crosses its bound, so the beads never stop moving.
_NONSMOOTH_FTOL_FACTOR = 5.0


def pack_variables(coords: Array, alpha: float) -> Array:
    """Return the solver vector for `coords` of shape (n, 3) or (n, 4): four axes, then alpha."""
    x = np.zeros(4 * len(coords) + 1)
    x[: coords.size] = coords.ravel(order="F")
    x[-1] = alpha
    return x


def unpack_variables(x: Array) -> tuple[Array, float]:
    """Invert `pack_variables`: return a view of the coordinates, of shape (n, 4), and alpha."""
    return x[:-1].reshape(4, -1).T, float(x[-1])


class Prior(Protocol):
    """A penalty on the coordinates."""

    def __call__(self, coords: Array) -> tuple[float, Array]:
        """Return the value and the gradient. `coords` is a column-major array of shape (n, 4)."""


class StructureObjective:
    """The value and gradient of a loss. A fourth axis that is zero stays zero.

    `layout` names the variables: those of `pack_variables` and, if the loss fits them, the logs of
    the factors on its squared trans offset and on each bead's weight. `coarse` selects the less
    accurate far field that suffices for an initialization; `approximate` allows the far field in
    float64.
    """

    bias_precision = 1.0  # Of the normal prior on each log_bias.

    def __init__(
        self,
        loss: Loss,
        level: ResolutionLevel,
        context: Context,
        dtype: DTypeLike = np.float32,
        *,
        coarse: bool = False,
        approximate: bool = False,
        priors: Sequence[Prior] = (),
    ) -> None:
        self.loss = loss
        self.level = level
        self.context = context
        self.layout = Layout(
            transposed=("coords",),
            coords=(len(level), 4),
            alpha=(1,),
            log_trans_offset=(1 if loss.fit_spread else 0,),
            log_bias=(len(level) if loss.fit_bias else 0,),
        )

        self._pair_sum, self._loss_floor = self._make_pair_sum(
            dtype, coarse=coarse, approximate=approximate
        )
        self._pair_sum.weights[:] = loss.bead_weights(level)
        self._pair_sum.chains[:] = level.chains
        self._pair_sum.parameters[:] = (loss.alpha, loss.constant, loss.spread)
        self._priors = priors
        self._penalty_4d: Array | None = None

        self.rounding_error = 0.0
        self._relative_rounding_error = 2 * np.finfo(dtype).eps
        self._loss_magnitude = loss.magnitude(level)
        is_nonsmooth = loss.has_kinks and isinstance(self._pair_sum, FarFieldSum)
        self.ftol_factor = _NONSMOOTH_FTOL_FACTOR if is_nonsmooth else _FTOL_FACTOR

        self._preconditioner = TwoLevelPreconditioner(level.chains)
        # The Hessian diagonal of the variables other than the coordinates.
        self._parameter_curvature = np.ones(self.layout.size)
        if loss.fit_bias:
            self._coverage = level.pairs.coverage
            information = PairRows(with_data(level.counts, loss.information(level))).sum_rows()
            self.layout.get_views(self._parameter_curvature).log_bias[:] = information

    def _make_pair_sum(
        self, dtype: DTypeLike, *, coarse: bool, approximate: bool
    ) -> tuple[PairSum, float]:
        """Return the sum over pairs, and its value at a perfect fit."""
        observations = with_data(self.level.counts, self.loss.pair_data(self.level))
        if self.level.unmeasured.nnz:
            observations = observations + UNMEASURED * self.level.unmeasured
        pair_sum = make_pair_sum(
            self.loss.term,
            observations,
            self.level.band_end,
            self.context.thread_pool,
            dtype=dtype,
            extended=self.loss.is_extended,
            coarse=coarse,
            approximate=approximate,
            bounded=self.loss.is_bounded,
        )
        return pair_sum, self.loss.floor(self.level)

    @property
    def hessian_diagonal(self) -> Array:
        """Each bead's approximate curvature at the last evaluation, of shape (n,)."""
        return self._pair_sum.hessian_diagonal

    def pad_variables(self, x: Array) -> Array:
        """Return a copy of `x` with zeros for the variables of `layout` that it lacks."""
        return np.append(x, np.zeros(self.layout.size - len(x)))

    def make_variables(self, coords: Array, alpha: float) -> Array:
        """Return the vector for `coords`, (n, 3) or (n, 4), and `alpha`, with all factors at 1."""
        return self.pad_variables(pack_variables(coords, alpha))

    def split_variables(self, x: Array) -> tuple[Array, Loss, Array]:
        """Return a view (n, 4) of the coordinates, the fitted loss, and the bias factors (n,)."""
        variables = self.layout.get_views(x)
        fitted_loss = replace(
            self.loss,
            alpha=float(variables.alpha[0]),
            spread=self.loss.spread * float(np.exp(variables.log_trans_offset.sum())),
        )
        if self.loss.fit_bias:
            return variables.coords, fitted_loss, np.exp(variables.log_bias)
        return variables.coords, fitted_loss, np.ones(len(self.level))

    def set_penalty_4d(self, fraction: float) -> None:
        """Penalize the fourth axis, with the spring constants ``fraction * hessian_diagonal``."""
        self._penalty_4d = fraction * self.hessian_diagonal if fraction else None

    def evaluate(
        self,
        x: Array,
        *,
        rebuild_neighbor_lists: bool = False,
        pair_curvature: Array | None = None,
    ) -> tuple[float, Array]:
        """Return the value and the gradient.

        Set `rebuild_neighbor_lists` if `x` is far from the last point. `pair_curvature` is an
        optional output, with one value for each stored pair.
        """
        _progress.refresh_progress()
        loss = self.loss
        pair_sum = self._pair_sum
        variables = self.layout.get_views(x)
        gradient = np.zeros(len(x))
        if loss.is_extended:
            log_factors = np.append(variables.log_trans_offset, abs(variables.log_bias))
            if log_factors.max(initial=0) > _MAX_LOG_FACTOR:
                return np.inf, gradient  # Reject the step: float32 would be inaccurate.

        alpha = variables.alpha[0]
        pair_sum.coords[:] = variables.coords
        pair_sum.parameters[0] = alpha
        if loss.fit_spread:
            pair_sum.parameters[2] = loss.spread * np.exp(variables.log_trans_offset[0])
        if loss.fit_bias:
            pair_sum.weights[:] = self.level.weight * np.exp(variables.log_bias)
        value, alpha_derivative, offset_derivative = pair_sum.evaluate(
            rebuild=rebuild_neighbor_lists, pair_curvature=pair_curvature
        )

        partials = self.layout.get_views(gradient)
        partials.coords[:] = pair_sum.gradient
        if loss.fit_alpha:
            excess = alpha - min(max(alpha, ALPHA_RANGE[0]), ALPHA_RANGE[1])
            spring_constant = _BOUND_PENALTY * self._loss_magnitude
            value += spring_constant * excess**2 / 2
            partials.alpha[:] = alpha_derivative + spring_constant * excess
        if loss.fit_spread:
            partials.log_trans_offset[:] = offset_derivative * pair_sum.parameters[2]
        if loss.fit_bias:
            # The kernel's value omits count * log(weight), which is constant only for fixed biases.
            log_bias = variables.log_bias
            value += log_bias @ (self.bias_precision / 2 * log_bias - self._coverage)
            partials.log_bias[:] = pair_sum.log_weight_gradient + self.bias_precision * log_bias
        for prior in self._priors:
            prior_value, prior_gradient = prior(variables.coords)
            value += prior_value
            partials.coords += prior_gradient
        if self._penalty_4d is not None:
            fourth_axis = variables.coords[:, 3]
            penalty_gradient = self._penalty_4d * fourth_axis
            value += penalty_gradient @ fourth_axis / 2
            partials.coords[:, 3] += penalty_gradient
        return value - self._loss_floor, gradient

    def update_preconditioner(self, x: Array) -> tuple[float, Array]:
        rows = self._pair_sum.rows
        pair_curvature = np.empty_like(rows.data)
        value, gradient = self.evaluate(
            x, rebuild_neighbor_lists=True, pair_curvature=pair_curvature
        )
        magnitude = abs(value + self._loss_floor) + self._loss_magnitude
        self.rounding_error = self._relative_rounding_error * magnitude
        self._preconditioner.update(rows, pair_curvature, self.hessian_diagonal, self._penalty_4d)
        if self.loss.fit_alpha:
            self._update_parameter_curvature("alpha", x, gradient)
        if self.loss.fit_spread:
            self._update_parameter_curvature("log_trans_offset", x, gradient)
        return value, gradient

    def precondition(self, vector: Array) -> Array:
        result = self._preconditioner.apply(vector, self.hessian_diagonal)
        parameters = slice(4 * len(self.level), None)
        result[parameters] = vector[parameters] / self._parameter_curvature[parameters]
        return result

    def measure_change(self, previous_x: Array, x: Array) -> float:
        """Combine the RMS displacement over the radius of gyration with alpha's relative change."""
        previous = self.layout.get_views(previous_x)
        current = self.layout.get_views(x)
        displacement = (current.coords - previous.coords).ravel(order="F")
        centered = (current.coords - current.coords.mean(axis=0)).ravel(order="F")
        relative_displacement = np.sqrt((displacement @ displacement) / (centered @ centered))
        return float(np.hypot(relative_displacement, 1 - previous.alpha[0] / current.alpha[0]))

    def _update_parameter_curvature(self, name: str, x: Array, gradient: Array) -> None:
        """Estimate the curvature of a scalar variable by a finite difference, bounded below."""
        mask = self.layout.make_mask(name)
        _, shifted_gradient = self.evaluate(x + _FINITE_DIFFERENCE_STEP * mask)
        curvature = (shifted_gradient - gradient)[mask] / _FINITE_DIFFERENCE_STEP
        self._parameter_curvature[mask] = abs(curvature) + abs(gradient[mask]) + 1


def estimate_beta(
    level: ResolutionLevel,
    coords: Array,
    alpha: float,
    context: Context,
    squared_trans_offset: float = 0.0,
) -> float:
    """Return the beta at which the expected counts of `coords` (n, 3) sum to the observed ones."""
    expected_total = sum_expected_counts(
        coords,
        level.weight,
        level.chains,
        alpha,
        squared_trans_offset,
        level.unmeasured,
        level.band_end,
        context.thread_pool,
    )
    return level.total_count * level.count_at_unit_distance / expected_total
