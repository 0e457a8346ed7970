"""Preconditioned L-BFGS.

SciPy's takes no preconditioner, and its line search fails where float32 rounding hides the
decrease in value, although the gradient is still accurate.
"""

from typing import NamedTuple

import numpy as np

from genome3d._kernels.vectors import combine_vectors, multiply_matrix_vector, store_secant_pair
from genome3d._solvers.problem import Problem, Result
from genome3d._typing import Array

_HISTORY_SIZE = 8  # The number of secant pairs that are stored.
_CHECK_INTERVAL = 5  # Iterations between convergence checks.
_FIRST_UPDATE_ITERATION = 10  # The iteration at which the preconditioner is first updated.
_UPDATE_BACKOFF = 3  # The ratio between the iterations of consecutive updates.
_MAX_LINE_SEARCH_STEPS = 25  # Function evaluations in one line search.
_ARMIJO_CONSTANT = 1e-4  # c1 of the Wolfe conditions.
_CURVATURE_CONSTANT = 0.9  # c2 of the Wolfe conditions.
_EXPANSION_FACTOR = 3  # The growth of the step length until an upper bracket is found.
_BACKTRACKING_FRACTION = 0.3  # The position of the next trial within the bracket.


class _Iterate(NamedTuple):
    x: Array
    value: float
    gradient: Array


class _CompactHistory:
    """The last secant pairs (s, y), in the compact representation of Byrd et al. 1994.

    It needs a few passes over all pairs at once, which parallelize. `_inverse_r` is the inverse of
    R, where R[i, j] = s_i . y_j if pair i is not newer than pair j. It is 0 for an empty slot.
    """

    def __init__(self, problem: Problem, x: Array) -> None:
        self._precondition = problem.precondition
        self._steps, self._gradient_changes = np.empty((2, _HISTORY_SIZE, len(x)), x.dtype)
        self._scratch = np.empty_like(x)  # Reused: an allocation costs more than a pass over it.
        self.clear()

    def clear(self) -> None:
        """Discard all secant pairs."""
        self.stored_count = 0
        self._initial_scale = 1.0
        self._slopes = np.zeros(0)  # s_i . gradient
        self._curvatures = np.zeros(_HISTORY_SIZE)  # s_i . y_i
        self._inverse_r = np.zeros((_HISTORY_SIZE, _HISTORY_SIZE))

    def compute_direction(self, gradient: Array) -> Array:
        """Return the search direction for the gradient last passed to `add_step` or `refresh`.

        The result may alias the scratch buffer, which the next call of either overwrites.
        """
        pair_count = len(self._slopes)
        inverse_r = self._inverse_r[:pair_count, :pair_count]
        steps = self._steps[:pair_count]
        gradient_changes = self._gradient_changes[:pair_count]
        change_weights = inverse_r @ self._slopes
        residual = combine_vectors(-1.0, gradient, change_weights, gradient_changes, self._scratch)
        direction = self._precondition(residual)
        projections = self._initial_scale * multiply_matrix_vector(gradient_changes, direction)
        step_weights = -((self._curvatures[:pair_count] * change_weights + projections) @ inverse_r)
        return combine_vectors(self._initial_scale, direction, step_weights, steps, direction)

    def add_step(self, points: tuple[Array, Array], gradients: tuple[Array, Array]) -> float:
        """Replace the oldest secant pair; both arguments are (previous, current).

        Returns the decrease in value by the trapezoidal rule, which is robust to rounding.
        """
        slot = self.stored_count % _HISTORY_SIZE
        pair_count = min(self.stored_count + 1, _HISTORY_SIZE)
        change_buffers = (self._gradient_changes[slot], self._scratch)
        self._slopes, r_column = store_secant_pair(
            points, gradients, self._steps[:pair_count], slot, change_buffers
        )
        self._inverse_r[slot] = 0
        self._inverse_r[:, slot] = 0
        curvature = r_column[slot]
        if curvature > 0:
            inverse_r = self._inverse_r[:pair_count, :pair_count]
            inverse_r[:, slot] = inverse_r @ r_column / -curvature
            inverse_r[slot, slot] = 1 / curvature
            self._curvatures[slot] = curvature
            self.stored_count += 1
            self._update_initial_scale(slot)
        return curvature / 2 - self._slopes[slot]

    def refresh(self, gradient: Array) -> None:
        """Recompute the cached products after the problem has updated its preconditioner."""
        self._slopes = multiply_matrix_vector(self._steps[: len(self._slopes)], gradient)
        newest_slot = (self.stored_count - 1) % _HISTORY_SIZE
        if self._inverse_r[newest_slot].any():
            self._scratch[:] = self._gradient_changes[newest_slot]
            self._update_initial_scale(newest_slot)

    def _update_initial_scale(self, slot: int) -> None:
        """Scale the preconditioner H by s.y / y.H.y. `_scratch` must contain the slot's y."""
        preconditioned_change = self._precondition(self._scratch)
        squared_norm = _dot(self._gradient_changes[slot], preconditioned_change)
        self._initial_scale = self._curvatures[slot] / squared_norm


def lbfgs(problem: Problem, x: Array, max_iter: int, tol: float) -> Result:
    """Minimize until `_CHECK_INTERVAL` iterations together change `x` by less than `tol`.

    Along a flat direction `x` may drift without lowering the value, so a relative decrease below
    ``tol * problem.ftol_factor`` also counts as convergence.
    """
    history = _CompactHistory(problem, x)
    checked_x = x
    loss_decrease = 0.0
    update_iteration = _FIRST_UPDATE_ITERATION
    value, gradient = problem.update_preconditioner(x)
    for iteration in range(1, max_iter + 1):
        direction = history.compute_direction(gradient)
        iterate = _search_line(problem, x, value, _dot(gradient, direction), direction)
        if iterate is None:
            if history.stored_count == 0:
                # Steepest descent fails too, so this is a minimum to within rounding.
                return Result(x, value, iteration, converged=bool(np.isfinite(value)))
            history.clear()
            value, gradient = problem.update_preconditioner(x)
            continue
        loss_decrease += history.add_step((x, iterate.x), (gradient, iterate.gradient))
        x, value, gradient = iterate

        if iteration % _CHECK_INTERVAL == 0:
            min_decrease = tol * problem.ftol_factor * value
            if problem.measure_change(checked_x, x) < tol or 0 <= loss_decrease < min_decrease:
                return Result(x, value, iteration, converged=True)
            checked_x = x
            loss_decrease = 0.0
        if iteration == update_iteration:
            value, gradient = problem.update_preconditioner(x)
            history.refresh(gradient)
            update_iteration *= _UPDATE_BACKOFF
    return Result(x, value, max_iter, converged=False)


def _search_line(
    problem: Problem, x: Array, value: float, slope: float, direction: Array
) -> _Iterate | None:
    """Find a step that satisfies the Wolfe conditions, or return None if none lowers the value.

    `slope` is the directional derivative at `x`. A decrease within the rounding error is replaced
    by its estimate from the slopes.
    """
    if not slope < 0:
        return None
    step_length = 1.0
    lower_bracket = 0.0
    upper_bracket = np.inf
    accepted = None
    for _ in range(_MAX_LINE_SEARCH_STEPS):
        trial_x = combine_vectors(1.0, x, np.array([step_length]), direction[None])
        trial_value, trial_gradient = problem.evaluate(trial_x)
        with np.errstate(invalid="ignore"):  # A step that overflows is rejected below.
            trial_slope = _dot(trial_gradient, direction)
        loss_decrease = value - trial_value
        if abs(loss_decrease) <= problem.rounding_error:
            loss_decrease = -step_length * (slope + trial_slope) / 2
        if loss_decrease > -_ARMIJO_CONSTANT * step_length * slope and np.isfinite(trial_slope):
            lower_bracket = step_length
            accepted = _Iterate(trial_x, trial_value, trial_gradient)
            if trial_slope > _CURVATURE_CONSTANT * slope or upper_bracket < np.inf:
                break
        else:
            upper_bracket = step_length
        if upper_bracket == np.inf:
            step_length *= _EXPANSION_FACTOR
        else:
            step_length = lower_bracket + _BACKTRACKING_FRACTION * (upper_bracket - lower_bracket)
    return accepted


def _dot(first: Array, second: Array) -> float:
    return float(multiply_matrix_vector(first[None], second)[0])
