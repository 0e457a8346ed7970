"""The first-order optimizers of the 3DMax paper.

Both descend a negative log-likelihood without a line search, and stop when one step changes it by
less than `tol`.
"""

from collections.abc import Callable

import numpy as np

from genome3d._solvers.problem import Result
from genome3d._typing import Array

ValueAndGradient = Callable[[Array], tuple[float, Array]]

_ADAGRAD_EPSILON = 1e-6  # The initial sum of squared gradients, which avoids a division by zero.


def gradient_ascent(
    function: ValueAndGradient,
    x: Array,
    max_iter: int,
    tol: float,
    *,
    rate: float,
    half_life: float,
) -> Result:
    """Maximize the likelihood with a learning `rate` that halves every `half_life` iterations."""

    def compute_step(gradient: Array, iteration: int) -> Array:
        return rate * 0.5 ** (iteration / half_life) * gradient

    return _minimize(function, x, max_iter, tol, compute_step)


def adagrad(
    function: ValueAndGradient, x: Array, max_iter: int, tol: float, *, rate: float
) -> Result:
    """Divide each variable's learning `rate` by the root of its summed squared gradients."""
    squared_gradient_sum = np.full(len(x), _ADAGRAD_EPSILON)

    def compute_step(gradient: Array, iteration: int) -> Array:
        squared_gradient_sum[:] += gradient**2
        return rate * gradient / np.sqrt(squared_gradient_sum)

    return _minimize(function, x, max_iter, tol, compute_step)


def _minimize(
    function: ValueAndGradient,
    x: Array,
    max_iter: int,
    tol: float,
    compute_step: Callable[[Array, int], Array],
) -> Result:
    value, gradient = function(x)
    for iteration in range(1, max_iter + 1):
        previous_value = value
        x = x - compute_step(gradient, iteration)
        value, gradient = function(x)
        if abs(previous_value - value) < tol:
            return Result(x, value, iteration, converged=True)
    return Result(x, value, max_iter, converged=False)
