"""A process that compiles a part of a plan into the disk cache.

Its arguments are the estimator's name, its own index, and the number of workers.
"""

import pkgutil
import sys
from typing import Any

from numba.core.dispatcher import Dispatcher

from genome3d._kernels.formulas.likelihoods import negative_binomial, poisson, power_law
from genome3d._kernels.formulas.stress import weighted_stress
from genome3d._kernels.precompile.plans import decode_type, get_kernel_name, read_plan
from genome3d._kernels.rows.exact_loop import make_exact_loop
from genome3d._kernels.tiles.loops import make_leaf_pass

# The planned kernels that are not attributes of a module.
_CLOSURES = (
    make_leaf_pass(negative_binomial, "float32"),
    make_leaf_pass(weighted_stress, "float32"),
    make_exact_loop(power_law(negative_binomial), False, "float32"),
    make_exact_loop(power_law(poisson), False, "float32"),
)
_CLOSURE_BY_NAME: dict[str, Any] = {get_kernel_name(closure): closure for closure in _CLOSURES}


def find_kernel(kernel_name: str) -> Dispatcher:
    """Return the kernel that has this result of `get_kernel_name`."""
    return _CLOSURE_BY_NAME.get(kernel_name) or pkgutil.resolve_name(kernel_name)


def compile_plan_part(estimator_name: str, worker_index: int, worker_count: int) -> None:
    """Compile every `worker_count`-th kernel: first the closures, then the rest from the end.

    The closures take the longest, and share their inlined functions within one process.
    """
    plan = read_plan(estimator_name)
    closures = [entry for entry in plan if entry.kernel_name in _CLOSURE_BY_NAME]
    others = [entry for entry in reversed(plan) if entry.kernel_name not in _CLOSURE_BY_NAME]
    for entry in [*closures, *others][worker_index::worker_count]:
        find_kernel(entry.kernel_name).compile(tuple(map(decode_type, entry.signature)))


if __name__ == "__main__":
    compile_plan_part(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
