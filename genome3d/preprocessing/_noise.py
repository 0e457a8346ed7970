"""Estimates of a map's own noise, against which the detectors test their candidates."""

import numpy as np

from genome3d._typing import Array

# The nominal probability that one detector reports anything in a normal map.
FALSE_POSITIVE_RATE = 0.001
# The standard deviation of a normal distribution over its median absolute deviation.
_MAD_TO_STD = 1.48


def estimate_robust_std(deviations: Array) -> float:
    """Return the standard deviation implied by the median absolute value of `deviations`."""
    return _MAD_TO_STD * float(np.median(np.abs(deviations)))


def extrapolate_tail(scores: Array, tail_start: float, max_anomalies: int) -> float:
    """Return the score that a normal map exceeds with probability `FALSE_POSITIVE_RATE`.

    A Pareto distribution is fitted to the `scores` above `tail_start` (peaks over threshold). The
    highest `max_anomalies` are treated as censored, so they do not raise the result.
    """
    log_excess = np.sort(np.log(scores[scores > tail_start] / tail_start))
    n_uncensored = len(log_excess) - max_anomalies
    if n_uncensored <= 0:
        return tail_start
    tail_index = log_excess.clip(max=log_excess[n_uncensored - 1]).sum() / n_uncensored
    return float(tail_start * (len(log_excess) / FALSE_POSITIVE_RATE) ** tail_index)
