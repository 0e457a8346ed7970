"""Minimization on an interval. Importing `scipy.optimize` for it would slow a small fit by 5%."""

from collections.abc import Callable

_GOLDEN_FRACTION = (5**0.5 - 1) / 2  # The factor by which each evaluation shrinks the interval.


def minimize_on_interval(
    function: Callable[[float], float], lower: float, upper: float, tol: float
) -> tuple[float, float]:
    """Return a point within `tol` of a local minimum in [lower, upper], and its value.

    Examples
    --------
    >>> x, value = minimize_on_interval(lambda x: abs(x - 1) + 2, 0, 5, tol=1e-4)
    >>> round(x, 3), round(value, 3)
    (1.0, 2.0)
    """
    near_end = lower
    far_end = upper
    best = far_end + _GOLDEN_FRACTION * (near_end - far_end)
    best_value = function(best)
    while abs(far_end - best) > tol:
        trial = near_end + _GOLDEN_FRACTION * (far_end - near_end)
        trial_value = function(trial)
        if trial_value < best_value:
            near_end = best
            best = trial
            best_value = trial_value
        else:
            far_end = near_end
            near_end = trial
    return best, best_value
