"""The ``genome3d`` command. Each subcommand imports the heavy libraries only when it runs."""

import atexit
import gc
import os

import click

from genome3d import __version__
from genome3d.cli._compare import compare
from genome3d.cli._demo import demo
from genome3d.cli._diff import diff
from genome3d.cli._errors import ErrorReportingGroup
from genome3d.cli._fit.command import fit
from genome3d.cli._info import info
from genome3d.cli._measure import measure
from genome3d.cli._plot import plot
from genome3d.cli._report import report
from genome3d.cli._simulate import simulate
from genome3d.cli._view import view

# Allocations between garbage collections. The imports create many objects, and little garbage.
_GC_THRESHOLD = 1_000_000
# Just below the limit of glibc's dynamic mmap threshold. It halves the page faults of a fit.
_REUSED_ALLOCATION_BYTES = 30 << 20


@click.group(
    cls=ErrorReportingGroup,
    commands=[info, fit, view, report, measure, diff, plot, compare, simulate, demo],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="genome3d")
def main() -> None:
    """3D genome structures from Hi-C contact maps.

    \b
    genome3d info sample.mcool
    genome3d fit sample.mcool --resolution 100kb -o sample.model
    genome3d view sample.model
    genome3d measure sample.model --distance chr2:3Mb chr2:8Mb
    """


def run() -> None:
    """Configure the process and run the command. This is the console script's entry point."""
    # Idle BLAS threads spin, and compete with the kernels' threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # After freeing a block of this size, glibc reuses smaller ones instead of unmapping them.
    bytes(_REUSED_ALLOCATION_BYTES)
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    main(prog_name="genome3d")
