"""Record the plans of `genome3d._kernels.precompile`: the kernels that a small fit calls.

python tests/kernels/record_plans.py            # rewrites plans.json
python tests/kernels/record_plans.py NAME       # prints the plan of one estimator

A kernel is loaded once in a process, so each plan is recorded in a new one.
"""

import json
import subprocess
import sys

import numpy as np
from numba.core.dispatcher import Dispatcher

import genome3d
from genome3d._kernels.precompile.plans import PLANS_PATH, encode_type, get_kernel_name

ESTIMATOR_NAMES = ("PopulationModel", "PoissonModel")


def make_contacts():
    """Return raw counts of one chromosome with biases, without calling a kernel."""
    rng = np.random.default_rng(0)
    indices = np.arange(200)
    bias = rng.lognormal(0, 0.3, len(indices))
    bias[-1] = 0.01  # A masked bin at a chain end, as real maps have, is placed after the fit.
    means = 2000 * np.outer(bias, bias) / (1 + abs(indices - indices[:, None]))
    return genome3d.ContactMap(np.triu(rng.poisson(means)))


def record_plan(estimator_name):
    """Fit the estimator, and return the kernels that Python called, in the order of first use."""
    plan = []
    compile_for_arguments = Dispatcher._compile_for_args

    def record_call(kernel, *arguments):
        signature = [encode_type(kernel.typeof_pyval(argument)) for argument in arguments]
        plan.append([get_kernel_name(kernel), signature])
        return compile_for_arguments(kernel, *arguments)

    Dispatcher._compile_for_args = record_call
    getattr(genome3d, estimator_name)(n_threads=1).fit(make_contacts())
    return plan


def record_in_subprocess(estimator_name):
    return json.loads(subprocess.check_output([sys.executable, __file__, estimator_name]))


def write_plans():
    """Write one line for each kernel."""
    sections = []
    for name in ESTIMATOR_NAMES:
        lines = ",\n".join(json.dumps(entry) for entry in record_in_subprocess(name))
        sections.append(f'"{name}": [\n{lines}\n]')
    PLANS_PATH.write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(record_plan(sys.argv[1])))
    else:
        write_plans()
