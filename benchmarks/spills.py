"""Count the vector registers that the innermost loops of the pair kernels spill to the stack.

python benchmarks/spills.py

It needs an x86 processor. The kernels are compiled for AVX2, in a temporary cache.
"""

import gc
import os
import re
import tempfile

PAIR_KERNELS = ("leaf_pass", "accumulate_sources", "exact_loop")
SPILL_PATTERN = re.compile(r"%ymm\d+, -?\d*\(%r[sb]p\)")


def list_innermost_loops(assembly):
    """Return the lines of each range that ends in a backward jump and contains no other."""
    lines = assembly.splitlines()
    label_lines = {}
    loops = []
    previous_end = -1
    for index, line in enumerate(lines):
        if label := re.match(r"(\.LBB\w+):", line):
            label_lines[label[1]] = index
        jump = re.match(r"\s+j\w+\s+(\.LBB\w+)", line)
        if jump and label_lines.get(jump[1], -1) > previous_end:
            loops.append(lines[label_lines[jump[1]] : index])
            previous_end = index
    return loops


def main():
    from numba.core.dispatcher import Dispatcher

    from genome3d import PoissonModel, PopulationModel
    from genome3d.datasets import make_genome, simulate_counts

    contacts = simulate_counts(make_genome([60, 40]))
    PopulationModel(n_threads=1).fit(contacts)
    PoissonModel(n_threads=1).fit(contacts)
    for kernel in [item for item in gc.get_objects() if type(item).__base__ is Dispatcher]:
        name = kernel.py_func.__qualname__
        if kernel.signatures and any(part in name for part in PAIR_KERNELS):
            loops = list_innermost_loops(kernel.inspect_asm(kernel.signatures[0]))
            spill_counts = [len(SPILL_PATTERN.findall("\n".join(loop))) for loop in loops]
            print(f"{name}: {sum(spill_counts)} spills in {len(loops)} innermost loops")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["NUMBA_CACHE_DIR"] = cache_directory
        os.environ["NUMBA_CPU_NAME"] = "haswell"
        os.environ["NUMBA_CPU_FEATURES"] = "+avx2,+fma,+bmi,+bmi2"
        main()
