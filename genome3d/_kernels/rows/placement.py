"""Maximum-likelihood positions of new rows of counts against a fixed structure (Poisson model)."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from genome3d._kernels.bead_table import (
    CHAIN_FIELD,
    FIELD_COUNT,
    MULTIPLICITY_FIELD,
    VARIANCE_FIELD,
    WEIGHT_FIELD,
)
from genome3d._kernels.elementary import LN2, exp2, log2
from genome3d._kernels.formulas.interface import SOFTENING
from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.rows.far_field import gather_sources
from genome3d._kernels.rows.row_loop import CsrArrays, CsrRows
from genome3d._kernels.rows.tree import ClusterTree, find_source
from genome3d._kernels.simd import (
    LANES,
    SimdVector,
    aligned_zeros,
    fill_zeros,
    full_like,
    load,
    maximum,
    reduce_sum,
    round_up_to_lanes,
    splat,
    where,
)
from genome3d._kernels.threads import ThreadPool
from genome3d._typing import Array

_COUNT_FIELD = FIELD_COUNT  # The sources have the observed count after the fields of a table.

_INITIALIZATION_COUNT = 6  # One on each side of the initial position, along each axis.
_ITERATIONS_PER_INITIALIZATION = 4
_MAX_FINAL_ITERATIONS = 40
_DECREMENT_TOLERANCE = 1e-2  # On the squared Newton decrement: 0.1 standard errors.
_TRUST_RADIUS_GROWTH = 1.5  # After an accepted step.
_TRUST_RADIUS_SHRINKAGE = 0.3  # After a rejected step.
_RELATIVE_RIDGE = 1e-5  # Added to the diagonal of the Fisher information, times its trace.
_TINY_MEAN_SUM = 1e-30  # Prevents division by zero.

_Point: TypeAlias = tuple[float, float, float]


class _Reference(NamedTuple):
    """The cluster tree over the fitted beads, and their count model."""

    table: Array
    variances: Array
    opening_threshold: float
    alpha: float
    squared_trans_offset: float


class _Query(NamedTuple):
    """One new row: its axis-major sources, its weight (0 to fit it) and its chain."""

    sources: Array
    source_count: int
    weight: float
    chain: float


def optimize_positions(
    positions: Array,
    *,
    row_indices: Array,
    rows: CsrRows,
    tree: ClusterTree,
    opening_threshold: float,
    alpha: float,
    squared_trans_offset: float,
    weights: Array,
    chains: Array,
    trust_radii: Array,
    thread_pool: ThreadPool,
) -> None:
    """Move ``positions[row_indices]``, in place, to the maximum of each row's likelihood.

    Parameters
    ----------
    positions : (n_rows, 3), in float64, the initial positions.
    row_indices : the rows to optimize.
    rows : in float32, the counts with the beads of `tree`, or `UNMEASURED`.
    tree : the fixed structure, after its upward pass.
    opening_threshold : the Barnes-Hut criterion; 0 for an exact sum.
    alpha, squared_trans_offset : the parameters of the count model.
    weights : (n_rows,), the factor on each row's expected counts; 0 to fit it.
    chains : (n_rows,), the chain of each row.
    trust_radii : (n_rows,), the length scale of each row's search.
    thread_pool : runs the loop.
    """
    # Each bead is a source at most twice: for its expected and for its observed count.
    width = round_up_to_lanes(2 * len(tree.coords))
    task_arguments = [
        (
            row_indices[thread :: thread_pool.n_threads].copy(),
            np.zeros(width, np.int32),
            aligned_zeros((FIELD_COUNT + 1, width), np.float32),
        )
        for thread in range(thread_pool.n_threads)
    ]
    reference = _Reference(
        tree.table, tree.variances, opening_threshold, float(alpha), float(squared_trans_offset)
    )
    thread_pool.run(
        _optimize_rows,
        task_arguments,
        tuple(rows),
        tuple(reference),
        weights,
        chains.astype(np.float64),
        trust_radii,
        positions,
    )


@inline
def _list_measured_sources(
    rows: CsrRows, i: int, reference: _Reference, point: _Point, source_rows: Array
) -> int:
    """List beads and clusters that cover the measured columns of row `i`. Return their number."""
    zero = splat(reference.table.dtype.type(0))
    points = zero + point[0], zero + point[1], zero + point[2], zero
    column = rows.band_start[i]
    source_count = 0
    for entry in range(rows.indptr[i], rows.indptr[i + 1] + 1):
        is_row_end = entry == rows.indptr[i + 1]
        if is_row_end or rows.data[entry] < 0:
            end = rows.band_end[i] if is_row_end else rows.columns[entry]
            while column < end:
                row, size = find_source(
                    reference.table,
                    reference.variances,
                    points,
                    reference.opening_threshold,
                    column,
                    end,
                )
                source_rows[source_count] = row
                column += size
                source_count += 1
            column = end + 1
    return source_count


@inline
def _gather_row_sources(
    rows: CsrRows, i: int, reference: _Reference, point: _Point, source_rows: Array, sources: Array
) -> int:
    """Gather the sources of the expected counts, then of the observed. Return their number."""
    measured_count = _list_measured_sources(rows, i, reference, point, source_rows)
    first_entry = rows.indptr[i]
    stored_count = rows.indptr[i + 1] - first_entry
    source_count = measured_count + stored_count
    for k in range(stored_count):
        source_rows[measured_count + k] = rows.columns[first_entry + k]
    gather_sources(reference.table, source_rows[:source_count], sources)
    counts_offset = _COUNT_FIELD * sources.shape[1]
    fill_zeros(sources, counts_offset, counts_offset + round_up_to_lanes(source_count))
    for k in range(stored_count):
        sources[MULTIPLICITY_FIELD, measured_count + k] = 0
        sources[_COUNT_FIELD, measured_count + k] = max(rows.data[first_entry + k], 0)
    return source_count


@inline
def _evaluate_means(
    query: _Query, j: int, reference: _Reference, point: _Point
) -> tuple[SimdVector, SimdVector, SimdVector, SimdVector, SimdVector]:
    """Return the mean at weight 1, the log of its decay, and the gradient of that in x, y, z."""
    sources = query.sources
    width = sources.shape[1]
    dx = point[0] - load(sources, j)
    dy = point[1] - load(sources, width + j)
    dz = point[2] - load(sources, 2 * width + j)
    variance_term = load(sources, VARIANCE_FIELD * width + j)
    is_trans = load(sources, CHAIN_FIELD * width + j) != query.chain
    trans_term = where(is_trans, full_like(dx, reference.squared_trans_offset), 0)
    squared_distance = maximum(
        trans_term + variance_term + dx * dx + dy * dy + dz * dz, SOFTENING - variance_term
    )
    log2_decay = reference.alpha / 2 * log2(squared_distance)
    multiplicity = load(sources, MULTIPLICITY_FIELD * width + j)
    mean = multiplicity * load(sources, WEIGHT_FIELD * width + j) * exp2(log2_decay)
    radial_gradient = reference.alpha / squared_distance
    return mean, LN2 * log2_decay, radial_gradient * dx, radial_gradient * dy, radial_gradient * dz


@inline
def _solve_newton_step(matrix: tuple[float, ...], gradient: _Point) -> _Point:
    """Return -matrix^-1 gradient by Cramer's rule, for the upper triangle of a 3 x 3 matrix."""
    xx, xy, xz, yy, yz, zz = matrix
    cofactor_xx = yy * zz - yz * yz
    cofactor_xy = xz * yz - xy * zz
    cofactor_xz = xy * yz - xz * yy
    cofactor_yy = xx * zz - xz * xz
    cofactor_yz = xy * xz - xx * yz
    cofactor_zz = xx * yy - xy * xy
    determinant = xx * cofactor_xx + xy * cofactor_xy + xz * cofactor_xz
    x, y, z = gradient
    return (
        -(cofactor_xx * x + cofactor_xy * y + cofactor_xz * z) / determinant,
        -(cofactor_xy * x + cofactor_yy * y + cofactor_yz * z) / determinant,
        -(cofactor_xz * x + cofactor_yz * y + cofactor_zz * z) / determinant,
    )


@inline
def _compute_scoring_step(
    query: _Query, reference: _Reference, point: _Point
) -> tuple[float, _Point, float]:
    """Return the loss at `point`, the Fisher scoring step, and the squared Newton decrement."""
    zero = splat(query.sources.dtype.type(0))
    means = counts = log_likelihoods = zero
    # Moments of the gradient of the log decay, weighted by the counts and by the means.
    count_x = count_y = count_z = zero
    mean_x = mean_y = mean_z = zero
    mean_xx = mean_xy = mean_xz = mean_yy = mean_yz = mean_zz = zero
    for j in range(0, query.source_count, LANES):
        mean, log_decay, x, y, z = _evaluate_means(query, j, reference, point)
        count = load(query.sources, _COUNT_FIELD * query.sources.shape[1] + j)
        means += mean
        counts += count
        log_likelihoods += count * log_decay
        count_x += count * x
        count_y += count * y
        count_z += count * z
        mean_x += mean * x
        mean_y += mean * y
        mean_z += mean * z
        mean_xx += mean * x * x
        mean_xy += mean * x * y
        mean_xz += mean * x * z
        mean_yy += mean * y * y
        mean_yz += mean * y * z
        mean_zz += mean * z * z

    mean_sum = reduce_sum(means) + _TINY_MEAN_SUM
    count_sum = np.float64(reduce_sum(counts))
    if query.weight > 0:
        weight = query.weight
        schur_factor = 0.0
    else:  # Profile out the weight: the information becomes its Schur complement.
        weight = count_sum / mean_sum
        schur_factor = 1 / mean_sum
    moment_x = np.float64(reduce_sum(mean_x))
    moment_y = np.float64(reduce_sum(mean_y))
    moment_z = np.float64(reduce_sum(mean_z))
    # The gradient and the information are both divided by the weight.
    gradient = (
        moment_x - reduce_sum(count_x) / weight,
        moment_y - reduce_sum(count_y) / weight,
        moment_z - reduce_sum(count_z) / weight,
    )
    ridge = _RELATIVE_RIDGE * (reduce_sum(mean_xx) + reduce_sum(mean_yy) + reduce_sum(mean_zz))
    information = (
        reduce_sum(mean_xx) + ridge - schur_factor * moment_x * moment_x,
        reduce_sum(mean_xy) - schur_factor * moment_x * moment_y,
        reduce_sum(mean_xz) - schur_factor * moment_x * moment_z,
        reduce_sum(mean_yy) + ridge - schur_factor * moment_y * moment_y,
        reduce_sum(mean_yz) - schur_factor * moment_y * moment_z,
        reduce_sum(mean_zz) + ridge - schur_factor * moment_z * moment_z,
    )
    step = _solve_newton_step(information, gradient)
    loss = weight * mean_sum - count_sum * math.log(weight) - reduce_sum(log_likelihoods)
    decrement = -weight * (gradient[0] * step[0] + gradient[1] * step[1] + gradient[2] * step[2])
    return loss, step, decrement


@inline
def _compute_norm(vector: _Point) -> float:
    return math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)


@inline
def _minimize_row_loss(
    query: _Query, reference: _Reference, point: _Point, trust_radius: float, max_iterations: int
) -> tuple[float, _Point]:
    """Run trust-region Fisher scoring from `point`. Return the lowest loss and its position."""
    best_loss = math.inf
    step = (0.0, 0.0, 0.0)
    trial_point = point
    for _ in range(max_iterations):
        loss, trial_step, decrement = _compute_scoring_step(query, reference, trial_point)
        if loss < best_loss:
            best_loss = loss
            point = trial_point
            step = trial_step
            trust_radius *= _TRUST_RADIUS_GROWTH
            if not decrement > _DECREMENT_TOLERANCE:
                break
        else:
            trust_radius = _TRUST_RADIUS_SHRINKAGE * min(trust_radius, _compute_norm(step))
        scale = min(1.0, trust_radius / _compute_norm(step))
        trial_point = (
            point[0] + scale * step[0],
            point[1] + scale * step[1],
            point[2] + scale * step[2],
        )
    return best_loss, point


@kernel
def _optimize_rows(
    row_indices: Array,
    source_rows: Array,
    sources: Array,
    csr_arrays: CsrArrays,
    reference_fields: tuple[Array, Array, float, float, float],
    weights: Array,
    chains: Array,
    trust_radii: Array,
    positions: Array,
) -> None:
    """Optimize each row from several initializations, and refine the best result.

    The loss of a bead between two others has several local minima around them.
    """
    rows = CsrRows(*csr_arrays)
    reference = _Reference(*reference_fields)
    for i in row_indices:
        initial_point = positions[i, 0], positions[i, 1], positions[i, 2]
        radius = trust_radii[i]
        best_point = initial_point
        best_loss = math.inf
        source_count = 0
        # The refinement is the last run of this loop, so that the callees are inlined only once.
        for run in range(_INITIALIZATION_COUNT + 1):
            is_refinement = run == _INITIALIZATION_COUNT
            if run == 0 or (is_refinement and reference.opening_threshold > 0):
                source_count = _gather_row_sources(
                    rows, i, reference, best_point, source_rows, sources
                )
                best_loss = math.inf
            if is_refinement:
                start_point = best_point
                max_iterations = _MAX_FINAL_ITERATIONS
            else:
                axis = run // 2
                shift = radius if run % 2 else -radius
                start_point = (
                    initial_point[0] + (shift if axis == 0 else 0.0),
                    initial_point[1] + (shift if axis == 1 else 0.0),
                    initial_point[2] + (shift if axis == 2 else 0.0),
                )
                max_iterations = _ITERATIONS_PER_INITIALIZATION
            query = _Query(sources, source_count, weights[i], chains[i])
            loss, point = _minimize_row_loss(
                query, reference, start_point, radius / 2, max_iterations
            )
            if loss < best_loss:
                best_loss = loss
                best_point = point
        for axis in range(3):
            positions[i, axis] = best_point[axis]
