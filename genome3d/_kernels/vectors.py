"""Linear algebra on long vectors. Unlike with BLAS, the bits do not depend on the thread count."""

from typing import TypeAlias

import numpy as np

from genome3d._kernels.jit import inline, kernel
from genome3d._kernels.threads import parallel_for
from genome3d._typing import Array

_CHUNK_SIZE = 2048  # Entries. One chunk of every operand fits the cache.

_ArrayPair: TypeAlias = tuple[Array, Array]


def multiply_matrix_vector(rows: Array, vector: Array) -> Array:
    """Return ``rows @ vector`` in float64, for shapes (m, n) and (n,)."""
    chunk_count = _count_chunks(len(vector))
    partial_sums = np.empty((chunk_count, len(rows)))
    work = rows.size + len(vector)
    parallel_for(_multiply_chunks, chunk_count, work, rows, vector, partial_sums)
    return _sum_chunks(partial_sums)


def store_secant_pair(
    points: _ArrayPair, gradients: _ArrayPair, steps: Array, slot: int, gradient_changes: _ArrayPair
) -> Array:
    """Store the step and the gradient change between an old and a new point, in one pass.

    The step goes to ``steps[slot]``, where `steps` is (m, n), and the gradient change to both
    arrays of `gradient_changes`. Returns, with shape (2, m), the products of all steps with the
    new gradient and with the gradient change.
    """
    step_count, size = steps.shape
    chunk_count = _count_chunks(size)
    partial_sums = np.empty((chunk_count, 2, step_count))
    parallel_for(
        _store_secant_chunks,
        chunk_count,
        steps.size + 6 * size,
        points,
        gradients,
        steps,
        slot,
        gradient_changes,
        partial_sums,
    )
    return _sum_chunks(partial_sums)


def combine_vectors(
    factor: float, vector: Array, weights: Array, rows: Array, out: Array | None = None
) -> Array:
    """Return ``factor * vector + weights @ rows``, for shapes (n,), (m,) and (m, n)."""
    if out is None:
        out = np.empty_like(vector)
    chunk_count = _count_chunks(len(vector))
    work = rows.size + 2 * len(out)
    parallel_for(_combine_chunks, chunk_count, work, factor, vector, weights, rows, out)
    return out


@inline
def dot(first: Array, second: Array) -> float:
    """Return the dot product, accumulated in the precision of the operands."""
    result = second.dtype.type(0)
    for i in range(len(first)):
        result += first[i] * second[i]
    return result


def _count_chunks(size: int) -> int:
    return (size + _CHUNK_SIZE - 1) // _CHUNK_SIZE


def _sum_chunks(partial_sums: Array) -> Array:
    return partial_sums.sum(axis=0) if len(partial_sums) > 1 else partial_sums[0]


@inline
def _store_difference(pair: _ArrayPair, start: int, out: Array) -> None:
    """Fill `out` with ``pair[1] - pair[0]``, from the index `start`."""
    old = pair[0][start:]
    new = pair[1][start:]
    for i in range(len(out)):
        out[i] = new[i] - old[i]


@kernel
def _multiply_chunks(
    first_chunk: int, end_chunk: int, rows: Array, vector: Array, partial_sums: Array
) -> None:
    for chunk in range(first_chunk, end_chunk):
        start = chunk * _CHUNK_SIZE
        end = start + _CHUNK_SIZE
        for row in range(len(rows)):
            partial_sums[chunk, row] = dot(rows[row][start:end], vector[start:end])


@kernel
def _store_secant_chunks(
    first_chunk: int,
    end_chunk: int,
    points: _ArrayPair,
    gradients: _ArrayPair,
    steps: Array,
    slot: int,
    gradient_changes: _ArrayPair,
    partial_sums: Array,
) -> None:
    for chunk in range(first_chunk, end_chunk):
        start = chunk * _CHUNK_SIZE
        end = start + _CHUNK_SIZE
        _store_difference(points, start, steps[slot][start:end])
        for gradient_change in gradient_changes:
            _store_difference(gradients, start, gradient_change[start:end])
        for row in range(len(steps)):
            step = steps[row][start:end]
            partial_sums[chunk, 0, row] = dot(step, gradients[1][start:end])
            partial_sums[chunk, 1, row] = dot(step, gradient_changes[0][start:end])


@kernel
def _combine_chunks(
    first_chunk: int,
    end_chunk: int,
    factor: float,
    vector: Array,
    weights: Array,
    rows: Array,
    out: Array,
) -> None:
    for chunk in range(first_chunk, end_chunk):
        start = chunk * _CHUNK_SIZE
        end = start + _CHUNK_SIZE
        result = out[start:end]
        operand = vector[start:end]
        coefficient = out.dtype.type(factor)
        for i in range(len(result)):
            result[i] = coefficient * operand[i]
        for row in range(len(rows)):
            operand = rows[row][start:end]
            coefficient = out.dtype.type(weights[row])
            for i in range(len(result)):
                result[i] += coefficient * operand[i]
