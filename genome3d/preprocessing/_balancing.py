"""Matrix balancing: biases that give all rows the same L1 norm (ICE) or L2 norm (SCN)."""

from dataclasses import dataclass

import numpy as np

from genome3d._data.blocks import ContactBlock
from genome3d._data.contacts import ContactMap
from genome3d._typing import Array

# The order of the row norm that each method equalizes.
NORM_ORDERS = {"ice": 1, "scn": 2}
# The exponent of each update. Undamped, errors that are smooth along the chain only change sign.
_DAMPING = 0.6
# Bound on the ratio of a bias to its initial estimate. Without a solution, biases diverge.
_MAX_CORRECTION = 1e3


@dataclass(frozen=True, eq=False)
class BalancingResult:
    """The result of `compute_balancing`.

    Attributes
    ----------
    bias : ndarray of shape (n_bins,)
        Divisive; NaN for masked and empty bins.
    norm_order : int
        The order p of the row norm.
    target_sum : float
        The sum of ``value**p`` over a balanced row.
    n_iter : int
    converged : bool
    max_error : float
        The largest relative error of such a sum in the last iteration.
    """

    bias: Array
    norm_order: int
    target_sum: float
    n_iter: int
    converged: bool
    max_error: float

    def estimate_row_bias(self, block: ContactBlock) -> Array:
        """Return the biases, of shape (n_rows,), that give new rows the target norm."""
        column_scale = np.nan_to_num(self.bias**-self.norm_order)
        row_sums = block.pairs().power(self.norm_order) @ column_scale
        return (row_sums / self.target_sum) ** (1 / self.norm_order)


def compute_balancing(
    contacts: ContactMap,
    method: str,
    *,
    max_iter: int = 3000,
    tol: float = 1e-6,
    measured_fractions: Array | float = 1.0,
) -> BalancingResult:
    """Equalize the off-diagonal row norms by a damped, symmetric Sinkhorn iteration.

    `method` "ice" preserves the total count, and "scn" gives each row a Euclidean norm of 1.
    A row of which only a part was measured gets that fraction, of shape (n_bins,), of the target.
    """
    order = NORM_ORDERS[method]
    pairs = contacts.pair_rows
    row_sums = pairs.coverage if order == 1 else pairs.sum_rows(power=order)
    is_nonempty = row_sums > 0
    target_sum = float(row_sums[is_nonempty].mean()) if method == "ice" and pairs.nnz else 1.0
    initial_estimate = np.sqrt(target_sum / row_sums[is_nonempty])
    min_scale = initial_estimate / _MAX_CORRECTION**order
    max_scale = initial_estimate * _MAX_CORRECTION**order

    scale = is_nonempty.astype(np.float64)  # Equals bias**-order.
    n_iter = 0
    max_error = np.inf
    while n_iter < max_iter:
        n_iter += 1
        ratios = (scale * row_sums / measured_fractions)[is_nonempty] / target_sum
        max_error = float(np.abs(ratios - 1).max(initial=0))
        if max_error <= tol:
            break
        scale[is_nonempty] = np.clip(scale[is_nonempty] / ratios**_DAMPING, min_scale, max_scale)
        row_sums = pairs.sum_rows(scale, order)
    return BalancingResult(
        bias=np.where(is_nonempty, scale, np.nan) ** (-1 / order),
        norm_order=order,
        target_sum=target_sum,
        n_iter=n_iter,
        converged=bool(max_error <= tol),
        max_error=max_error,
    )
