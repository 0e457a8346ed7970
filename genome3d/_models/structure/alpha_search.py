"""The search for 3DMax's alpha, the conversion factor in distance = frequency^-alpha."""

from collections.abc import Callable, Mapping

import numpy as np

from genome3d._data.levels import ResolutionLevel
from genome3d._data.structure import compute_pair_distances
from genome3d._models.structure.solution import StructureSolution
from genome3d._typing import Array
from genome3d.metrics import compute_pearson, compute_ranks

CONVERSION_FACTORS = np.arange(1, 21) / 10
# The exponent of the first fit, if alpha is searched for.
INITIAL_ALPHA = -2.0
# The difference in dSCC that is not worth a further iterative fit.
_COST_TOL = 1.5e-3
# Differences in dSCC between structures on one sample of this size are accurate to 1e-4.
_MAX_SAMPLED_PAIRS = 100_000


def to_conversion_factor(alpha: float) -> float:
    """Convert the negative exponent to 3DMax's alpha."""
    return round(-1 / alpha, 12)


def make_dscc_cost(level: ResolutionLevel) -> Callable[[Array], float]:
    """Return a function from (n, 3) coordinates to minus their dSCC."""
    pair_count = level.counts.nnz
    entries = np.arange(pair_count)
    if pair_count > _MAX_SAMPLED_PAIRS:
        entries = np.sort(np.random.default_rng(0).integers(pair_count, size=_MAX_SAMPLED_PAIRS))
    first, second = level.get_entry_beads(entries)
    frequency_ranks = compute_ranks(level.frequencies[entries])

    def compute_cost(coords: Array) -> float:
        distance_ranks = compute_ranks(compute_pair_distances(coords, first, second))
        return np.nan_to_num(compute_pearson(frequency_ranks, distance_ranks))

    return compute_cost


def search_conversion_factors(
    solve: Callable[[float, StructureSolution | None], StructureSolution],
    initial_alpha: float,
    cost_tol: float = _COST_TOL,
) -> StructureSolution:
    """Return the solution of lowest cost on the grid `CONVERSION_FACTORS`.

    `solve` takes a negative exponent, and the nearest solution as a warm start. Three solutions
    within `cost_tol` of the lowest cost end the bisection.
    """
    initial_index = int(np.abs(CONVERSION_FACTORS + 1 / initial_alpha).argmin())
    solutions = {initial_index: solve(-1 / CONVERSION_FACTORS[initial_index], None)}
    while True:
        costs = {index: solution.cost for index, solution in solutions.items()}
        next_index = _choose_next_index(costs, initial_index, cost_tol)
        if next_index is None:
            return min(solutions.values(), key=lambda solution: solution.cost)
        nearest = min(costs, key=lambda index: (abs(index - next_index), costs[index]))
        solutions[next_index] = solve(-1 / CONVERSION_FACTORS[next_index], solutions[nearest])


def _choose_next_index(
    costs: Mapping[int, float], initial_index: int, cost_tol: float
) -> int | None:
    """Double the stride while the cost falls, then bisect the intervals beside the minimum.

    The search ends when the minimum is below two neighbors on either side, or the cost is flat.
    """
    best = min(costs, key=costs.__getitem__)
    is_flat = sum(cost < costs[best] + cost_tol for cost in costs.values()) > 2
    last_index = len(CONVERSION_FACTORS) - 1
    for direction, boundary in ((1, last_index), (-1, 0)):
        outer = [index for index in sorted(costs)[::direction] if (index - best) * direction > 0]
        candidate = best
        if not outer:
            candidate = best + direction * max(abs(best - initial_index), 1)
        elif abs(outer[0] - best) > 1:
            candidate = best if is_flat else (best + outer[0]) // 2
        elif len(outer) == 1 and outer[0] != boundary:
            candidate = best + 2 * direction  # One neighbor may be higher by noise.
        candidate = min(max(candidate, 0), last_index)
        if candidate not in costs:
            return candidate
    return None
