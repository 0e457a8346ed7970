"""IPOPT, through cyipopt.

The exact Hessian is dense. Without constraints, IPOPT uses its own limited-memory approximation.
With constraints that approximation converges poorly, so IPOPT gets a diagonal overestimate.
"""

import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import NamedTuple, Protocol

import numpy as np

from genome3d._solvers.problem import Problem, Result
from genome3d._typing import Array

FEASIBILITY_TOL = 1e-8  # The largest constraint violation of a feasible point.

_CHECK_INTERVAL = 5  # The number of iterations over which convergence is measured.
_DAMPING_FACTOR = 1.5  # The growth of the Hessian in each damped iteration.
_MAX_DAMPED_ITERATIONS = 50  # Allowed in addition to `max_iter`, to reach feasibility.
_FTOL_FACTOR = 0.005  # Times `tol`: the change in value per variable that counts as convergence.
_VERBOSE_PRINT_LEVEL = 5  # IPOPT's default: one line per iteration.
# Solve_Succeeded, Solved_To_Acceptable_Level and Search_Direction_Becomes_Too_Small.
_SUCCESS_STATUSES = (0, 1, 3)
_COMMON_OPTIONS = {
    "sb": "yes",
    "option_file_name": "",  # An ipopt.opt in the working directory must not change a result.
    "nlp_scaling_method": "none",
    "mumps_pivot_order": 6,  # QAMD: deterministic, and suited to the dense column of the scale.
    "tol": 1e-10,
    "bound_relax_factor": 1e-10,
}
_UNCONSTRAINED_OPTIONS = {
    "hessian_approximation": "limited-memory",
    "limited_memory_max_history": 10,
}
# The initial point is near the optimum; the defaults would first push it far from its bounds.
_WARM_START_OPTIONS = {
    "warm_start_init_point": "yes",
    "warm_start_slack_bound_push": 1e-3,
    "warm_start_slack_bound_frac": 1e-2,
    "warm_start_mult_bound_push": 1e-4,
    "mu_strategy": "monotone",
    "mu_init": 1e-6,
}

_Interrupt = tuple[int, FrameType | None]  # The arguments of a signal handler.


class SolverOptions(NamedTuple):
    """The stopping criteria, and whether IPOPT prints its log."""

    max_iter: int
    tol: float
    verbose: bool = False


class NonlinearConstraints(Protocol):
    """The constraints ``lower <= c(x) <= upper``, with c scaled to the order of 1."""

    lower: Array
    upper: Array
    multipliers: Array
    jacobian_indices: tuple[Array, Array]
    """The row and the column of each entry of the Jacobian."""

    def evaluate(self, x: Array, /) -> tuple[Array, Array]:
        """Return c(x), and the entries of its Jacobian."""

    def estimate_hessian_diagonal(self, x: Array, multipliers: Array, /) -> Array:
        """Return the constraints' contribution to the Hessian diagonal of the Lagrangian."""


def load_cyipopt() -> ModuleType:
    """Import cyipopt, or raise an ImportError with installation instructions."""
    try:
        import cyipopt
    except ImportError as error:
        raise ImportError(
            "Constraints and solver='ipopt' need cyipopt. Install it with `conda install -c "
            "conda-forge cyipopt`, or on Debian and Ubuntu with `apt-get install "
            "coinor-libipopt-dev libblas-dev liblapack-dev pkg-config g++` and then "
            f"`pip install 'genome3d[ipopt]'`. ({error})"
        ) from error
    return cyipopt


def ipopt(
    problem: Problem,
    x: Array,
    options: SolverOptions,
    hessian_diagonal: Array,
    objective_scale: float,
    constraints: NonlinearConstraints | None = None,
) -> Result:
    """Minimize until `x` is feasible and five iterations change it by less than `options.tol`.

    IPOPT sees the value divided by `objective_scale`, and variables that are scaled to a unit
    `hessian_diagonal`. Variables whose `hessian_diagonal` is infinite are fixed.
    """
    cyipopt = load_cyipopt()
    variable_scales = np.sqrt(objective_scale / hessian_diagonal)
    initial_displacement = np.zeros(np.count_nonzero(variable_scales))
    ipopt_options = _COMMON_OPTIONS | {
        "max_iter": int(options.max_iter),
        "print_level": _VERBOSE_PRINT_LEVEL if options.verbose else 0,
    }
    if constraints is None:
        callbacks = _Callbacks(problem, x, options, variable_scales, objective_scale)
        solver = cyipopt.Problem(n=len(initial_displacement), m=0, problem_obj=callbacks)
        ipopt_options |= _UNCONSTRAINED_OPTIONS
        initial_duals = {}
    else:
        callbacks = _ConstrainedCallbacks(
            problem, x, options, variable_scales, objective_scale, constraints
        )
        solver = cyipopt.Problem(
            n=len(initial_displacement),
            m=len(constraints.lower),
            problem_obj=callbacks,
            cl=constraints.lower,
            cu=constraints.upper,
        )
        ipopt_options |= _WARM_START_OPTIONS
        ipopt_options["max_iter"] = int(options.max_iter) + _MAX_DAMPED_ITERATIONS
        initial_duals = {
            "lagrange": list(constraints.multipliers / objective_scale),
            "zl": [0.0] * len(initial_displacement),
            "zu": [0.0] * len(initial_displacement),
        }
    for name, value in ipopt_options.items():
        solver.add_option(name, value)
    with _defer_sigint(callbacks.interrupts):
        displacement, info = solver.solve(initial_displacement, **initial_duals)
    x = callbacks.unscale(displacement)
    return Result(
        x,
        value=problem.evaluate(x)[0],
        n_iter=max(callbacks.n_iter, 1),
        converged=callbacks.converged or info["status"] in _SUCCESS_STATUSES,
    )


@contextmanager
def _defer_sigint(interrupts: list[_Interrupt]) -> Iterator[None]:
    """Record SIGINT and handle it on exit: cyipopt discards exceptions of the Hessian callback."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, frame: interrupts.append((number, frame)))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if interrupts:
        handler(*interrupts[0])


class _Callbacks:
    """cyipopt's callbacks, as functions of the scaled displacement of the free variables."""

    def __init__(
        self,
        problem: Problem,
        initial_x: Array,
        options: SolverOptions,
        variable_scales: Array,
        objective_scale: float,
    ) -> None:
        self.n_iter = 0
        self.converged = False
        self.interrupts: list[_Interrupt] = []
        self._problem = problem
        self._initial_x = initial_x
        self._options = options
        self._variable_scales = variable_scales
        self._objective_scale = objective_scale
        self._free_indices = np.flatnonzero(variable_scales)
        self._cached_displacement = np.empty(0)
        self._iterate = initial_x
        self._recent_iterates: deque[Array] = deque(maxlen=_CHECK_INTERVAL + 1)

    def unscale(self, displacement: Array) -> Array:
        """Convert IPOPT's variables to the problem's."""
        x = self._initial_x.copy()
        x[self._free_indices] += displacement * self._variable_scales[self._free_indices]
        return x

    def objective(self, displacement: Array) -> float:
        return self._evaluate(displacement)[0] / self._objective_scale

    def gradient(self, displacement: Array) -> Array:
        self._iterate = self.unscale(displacement)  # IPOPT requests it only at accepted points.
        scaled_gradient = self._evaluate(displacement)[1] * self._variable_scales
        return scaled_gradient[self._free_indices] / self._objective_scale

    def intermediate(
        self, algorithm_mode: int, iteration: int, value: float, infeasibility: float, *_: float
    ) -> bool:
        """Return whether to continue. `algorithm_mode` is 1 in the restoration phase."""
        self.n_iter = iteration
        if self.interrupts:
            return False
        return self._should_continue(value, infeasibility, is_restoring=bool(algorithm_mode))

    def _should_continue(self, value: float, infeasibility: float, *, is_restoring: bool) -> bool:
        self._check_convergence()
        return not self.converged

    def _check_convergence(self) -> None:
        self._recent_iterates.append(self._iterate)
        if len(self._recent_iterates) > _CHECK_INTERVAL:
            change = self._problem.measure_change(self._recent_iterates[0], self._iterate)
            self.converged = change < self._options.tol

    def _evaluate(self, displacement: Array) -> tuple[float, Array]:
        """Cache value and gradient, which the kernel computes together and IPOPT requests apart."""
        if not np.array_equal(displacement, self._cached_displacement):
            self._cached_evaluation = self._problem.evaluate(self.unscale(displacement))
            self._cached_displacement = displacement.copy()
        return self._cached_evaluation


class _ConstrainedCallbacks(_Callbacks):
    """Each step along a curved constraint violates it slightly, so the last steps are damped."""

    def __init__(
        self,
        problem: Problem,
        initial_x: Array,
        options: SolverOptions,
        variable_scales: Array,
        objective_scale: float,
        constraints: NonlinearConstraints,
    ) -> None:
        super().__init__(problem, initial_x, options, variable_scales, objective_scale)
        self._constraints = constraints
        self._damped_count = 0
        self._recent_values: deque[float] = deque([np.inf], maxlen=_CHECK_INTERVAL + 1)

    def constraints(self, displacement: Array) -> Array:
        return self._constraints.evaluate(self.unscale(displacement))[0]

    def jacobian(self, displacement: Array) -> Array:
        _, entries = self._constraints.evaluate(self.unscale(displacement))
        _, columns = self._constraints.jacobian_indices
        return entries * self._variable_scales[columns]

    def jacobianstructure(self) -> tuple[Array, Array]:
        rows, columns = self._constraints.jacobian_indices
        return rows, np.searchsorted(self._free_indices, columns)

    def hessian(self, displacement: Array, multipliers: Array, objective_factor: float) -> Array:
        x = self.unscale(displacement)
        curvature = self._constraints.estimate_hessian_diagonal(x, multipliers)
        scaled_curvature = (curvature * self._variable_scales**2)[self._free_indices]
        return objective_factor * _DAMPING_FACTOR**self._damped_count + scaled_curvature

    def hessianstructure(self) -> tuple[Array, Array]:
        diagonal = np.arange(len(self._free_indices))
        return diagonal, diagonal

    def _should_continue(self, value: float, infeasibility: float, *, is_restoring: bool) -> bool:
        if self._damped_count == 0:
            self._check_convergence()
            self._recent_values.append(value)
            ftol = _FTOL_FACTOR * self._options.tol * len(self._free_indices)
            self.converged |= bool(np.ptp(self._recent_values) < ftol)
            if not self.converged and self.n_iter < self._options.max_iter:
                return True
        self._damped_count += 1
        is_infeasible = is_restoring or infeasibility > FEASIBILITY_TOL
        return is_infeasible and self._damped_count < _MAX_DAMPED_ITERATIONS
