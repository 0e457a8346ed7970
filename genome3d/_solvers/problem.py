"""The interface between solvers and objectives."""

from typing import NamedTuple, Protocol

from genome3d._typing import Array


class Problem(Protocol):
    """A smooth function of a flat vector, to be minimized. A perfect fit has the value 0."""

    rounding_error: float
    """Differences in value below this are not significant."""

    ftol_factor: float
    """A relative decrease in value below ``ftol_factor * tol`` counts as convergence."""

    def evaluate(self, x: Array, /) -> tuple[float, Array]:
        """Return the value and a newly allocated gradient."""

    def update_preconditioner(self, x: Array, /) -> tuple[float, Array]:
        """Rebuild the preconditioner and any neighbor lists at `x`; return value and gradient."""

    def precondition(self, vector: Array, /) -> Array:
        """Multiply by an approximate inverse Hessian. `vector` may be overwritten."""

    def measure_change(self, previous_x: Array, x: Array, /) -> float:
        """Return the distance between two iterates, in the units of `tol`."""


class Result(NamedTuple):
    """A solver's last iterate, its value, the iteration count and the convergence flag."""

    x: Array
    value: float
    n_iter: int
    converged: bool
