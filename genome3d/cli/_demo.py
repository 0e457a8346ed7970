"""``genome3d demo``: reconstruct a simulated genome, and compare it with the ground truth."""

import time
from importlib.util import find_spec

import click

from genome3d.cli._figure import IMAGE_EXTENSIONS, save_figure
from genome3d.cli._output import print_summary

# The exponent of the simulated counts.
_TRUE_ALPHA = -3.0
# The exponent at which the fit is initialized.
_INITIAL_ALPHA = -2.0
# The depth of the simulated map.
_COUNTS_PER_BIN = 2000


@click.command()
@click.option("-o", "--output", default="genome3d-demo.png", show_default=True, help="The image.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def demo(output: str, seed: int) -> None:
    """Reconstruct a simulated genome, and plot it beside the ground truth."""
    from genome3d import PoissonModel
    from genome3d.datasets import make_genome, simulate_counts
    from genome3d.io import check_writable
    from genome3d.metrics import procrustes_align, procrustes_error

    check_writable(output, IMAGE_EXTENSIONS)
    truth = make_genome(random_state=seed)
    contacts = simulate_counts(
        truth, alpha=_TRUE_ALPHA, counts_per_bin=_COUNTS_PER_BIN, random_state=seed
    )
    start_time = time.perf_counter()
    estimator = PoissonModel(alpha=_INITIAL_ALPHA, fit_alpha=True, random_state=seed).fit(contacts)
    elapsed_seconds = time.perf_counter() - start_time
    error = procrustes_error(truth, estimator.coords_)
    print_summary(
        {
            "Simulated": f"{len(truth):,} bins in {len(truth.lengths)} chromosomes, "
            f"{contacts.counts.sum():,.0f} contacts",
            "Alpha": f"{estimator.alpha_:.3f} (true: {_TRUE_ALPHA:g})",
            "Error": f"{error:.3f} (RMSD over the radius of gyration; unrelated shapes give 1)",
            "Time": f"{elapsed_seconds:.2f} s (the first run also compiles)",
        }
    )
    if find_spec("matplotlib") is None:
        click.echo("No image: it requires matplotlib, which the extra `plot` installs.")
        return
    reconstruction = truth.with_coords(procrustes_align(truth, estimator.coords_))
    panels = {"Truth": truth, f"Reconstruction, error {error:.3f}": reconstruction}
    save_figure(panels, output, legend=False)
    click.echo(f"Wrote {output}")
