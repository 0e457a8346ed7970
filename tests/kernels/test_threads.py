"""The multithreaded steps of a fit: against NumPy, and bitwise across thread counts."""

import threading
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import spsolve

from genome3d import PoissonModel, PopulationModel
from genome3d._data.levels import build_connected_level
from genome3d._kernels import chain_springs, threads
from genome3d._kernels.formulas.likelihoods import poisson, power_law
from genome3d._kernels.rows import pair_sum
from genome3d._kernels.rows.row_loop import make_csr_rows
from genome3d._solvers.context import open_context
from genome3d._solvers.lbfgs import _HISTORY_SIZE, _CompactHistory
from genome3d._solvers.preconditioner import TwoLevelPreconditioner
from genome3d.datasets import make_genome, simulate_counts


@pytest.fixture(scope="module")
def genome():
    return make_genome([2300, 1300, 700], random_state=2)


@pytest.fixture(scope="module")
def contacts(genome):
    return simulate_counts(genome, counts_per_bin=100)


@pytest.fixture
def force_parallelism(monkeypatch):
    """Split even the smallest task among the threads."""
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(pair_sum, "_PAIRS_PER_FAR_BLOCK", 20_000)


@pytest.mark.filterwarnings("ignore:.*did not converge")
@pytest.mark.parametrize("estimator_type", [PopulationModel, PoissonModel])
def test_fit_is_bitwise_identical_across_thread_counts(force_parallelism, contacts, estimator_type):
    expected = estimator_type(n_threads=1, max_iter=10).fit(contacts).coords_
    assert_array_equal(estimator_type(n_threads=11, max_iter=10).fit(contacts).coords_, expected)


def test_far_field_runs_on_more_than_eight_threads(force_parallelism, genome, contacts):
    level, bin_indices = build_connected_level(contacts)
    thread_count = 24
    thread_pool = threads.ThreadPool(thread_count)
    far_field = pair_sum.make_pair_sum(
        power_law(poisson), level.counts, level.band_end, thread_pool
    )
    assert isinstance(far_field, pair_sum.FarFieldSum)
    far_field.coords[:, :3] = genome.coords[bin_indices]
    far_field.weights[:] = level.weight
    far_field.parameters[0] = -3.0
    far_field.evaluate()
    assert len(thread_pool._workers) == thread_count - 1  # The caller is a thread too.


def test_pool_runs_tasks_concurrently_reports_errors_and_leaves_no_thread():
    barrier = threading.Barrier(3, timeout=30)
    initial_threads = set(threading.enumerate())
    results = []
    with threads.ThreadPool(3) as thread_pool:
        thread_pool.run(barrier.wait, [()] * 3)
        with pytest.raises(ZeroDivisionError):
            thread_pool.run(lambda divisor: results.append(6 // divisor), [(1,), (0,), (2,), (3,)])
    assert sorted(results) == [2, 3, 6]
    assert set(threading.enumerate()) <= initial_threads


@pytest.mark.parametrize("value", ["1", "1,4"])
def test_thread_count_follows_the_openmp_variable(monkeypatch, value):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert threads.get_thread_count() == 1


@given(seed=st.integers(0, 999), step_count=st.integers(1, 20), size=st.sampled_from([12, 5000]))
def test_compact_history_agrees_with_recursive_bfgs(seed, step_count, size):
    rng = np.random.default_rng(seed)
    hessian, preconditioner = rng.uniform(1, 9, (2, size))  # Both are diagonal.
    points = rng.normal(size=(step_count + 1, size))
    problem = SimpleNamespace(precondition=lambda vector: vector / preconditioner)
    history = _CompactHistory(problem, points[0])
    for old, new in pairwise(points):
        loss_decrease = history.add_step((old, new), (hessian * old, hessian * new))
        assert loss_decrease == pytest.approx(hessian @ (old**2 - new**2) / 2)
    steps = np.diff(points, axis=0)[-_HISTORY_SIZE:]
    last_change = hessian * steps[-1]
    initial_scale = (steps[-1] @ last_change) / (last_change @ (last_change / preconditioner))

    def apply_inverse_hessian(vector, update_count):
        if update_count == 0:
            return initial_scale * vector / preconditioner
        step = steps[update_count - 1]
        change = hessian * step
        projected = vector - change * (step @ vector) / (step @ change)
        previous = apply_inverse_hessian(projected, update_count - 1)
        return previous + step * (step @ vector - change @ previous) / (step @ change)

    gradient = hessian * points[-1]
    expected = -apply_inverse_hessian(gradient, len(steps))
    assert_allclose(history.compute_direction(gradient), expected, atol=1e-9)


@given(seed=st.integers(0, 999), density=st.sampled_from([0.02, 0.9]))
def test_coarse_laplacian_is_the_galerkin_product(seed, density):
    rng = np.random.default_rng(seed)
    chains = np.repeat([0, 1, 2], [50, 1, 29])
    shape = (len(chains), len(chains))
    curvature = sparse.csr_array(np.triu(rng.random(shape) * (rng.random(shape) < density), 1))
    adjacency = (curvature + curvature.T).toarray()
    laplacian = np.diag(adjacency.sum(axis=1)) - adjacency

    preconditioner = TwoLevelPreconditioner(chains)
    identity = np.eye(preconditioner._node_count)
    left = identity[preconditioner._left_node]
    right = identity[preconditioner._left_node + 1]
    right_weight = preconditioner._right_weight[:, None]
    prolongation = (1 - right_weight) * left + right_weight * right

    rows = make_csr_rows(curvature, chains, chains, float)
    coarse_laplacian = preconditioner._assemble_laplacian(rows, curvature.data)
    assert_allclose(coarse_laplacian, prolongation.T @ laplacian @ prolongation, atol=1e-9)


def make_tridiagonal(diagonal, off_diagonal):
    bands = [off_diagonal, diagonal, off_diagonal]
    return sparse.diags_array(bands, offsets=[-1, 0, 1], format="csc")


def test_chain_springs_agree_with_sparse_matrices(force_parallelism):
    rng = np.random.default_rng(0)
    row_count = 2 * chain_springs._SEGMENT_LENGTH + 77
    spring_constants = np.append(rng.random(row_count - 1), 0)
    hessian_diagonal = rng.random(row_count)
    rows = rng.normal(size=(row_count, 3))

    degrees = spring_constants + np.roll(spring_constants, 1)
    laplacian = make_tridiagonal(degrees, -spring_constants[:-1])
    is_within_segment = np.arange(1, row_count) % chain_springs._SEGMENT_LENGTH > 0
    segment_constants = np.where(is_within_segment, spring_constants[:-1], 0)
    block_hessian = make_tridiagonal(degrees + hessian_diagonal, -segment_constants)

    springs = chain_springs.ChainSprings(spring_constants)
    gradient = np.ones_like(rows)
    solution = rows.copy()
    with open_context(3):
        energy = springs.add_gradient(rows, gradient)
        springs.factorize_hessian(hessian_diagonal)
        springs.solve_in_place(solution)
    assert energy == pytest.approx(np.vdot(rows, laplacian @ rows) / 2)
    assert_allclose(gradient, 1 + laplacian @ rows, atol=1e-12)
    assert_allclose(solution, spsolve(block_hessian, rows), atol=1e-9)
