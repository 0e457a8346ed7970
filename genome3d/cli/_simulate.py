"""``genome3d simulate``: contact counts from a known structure."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from genome3d.cli._output import check_not_an_input

if TYPE_CHECKING:
    from genome3d._data.structure import Structure

# The largest number of bins that is simulated.
_MAX_BINS = 1_000_000
# The options that apply only to a generated structure.
_SHAPE_OPTIONS = ("shape", "lengths", "resolution")


@click.command(context_settings={"show_default": True})
@click.argument("structure_path", metavar="[STRUCTURE]", required=False)
@click.option("-o", "--output", required=True, help="The counts: .cool, .bg2, .npy or .npz.")
@click.option("--truth", "truth_output", help="Also write the structure that the counts come from.")
@click.option("--shape", type=click.Choice(["genome", "helix"]), default="genome")
@click.option("--lengths", default="300,240,180,120", help="Bins per chromosome.")
@click.option("--resolution", default="10kb", help="The size of a bin.")
@click.option("--alpha", default=-3.0, help="The exponent of count ~ distance^alpha.")
@click.option("--counts-per-bin", default=1000.0, help="The depth: the mean sum of a row.")
@click.option("--beta", type=float, help="The mean count at distance 1, in place of the depth.")
@click.option("--dispersion", type=float, help="Sample negative binomial counts, not Poisson.")
@click.option("--seed", type=click.IntRange(0), default=0)
def simulate(
    structure_path: str | None,
    output: str,
    truth_output: str | None,
    shape: str,
    lengths: str,
    resolution: str,
    alpha: float,
    counts_per_bin: float,
    beta: float | None,
    dispersion: float | None,
    seed: int,
) -> None:
    """Simulate contact counts from a known structure.

    The structure is STRUCTURE, or a new one of the given shape and lengths.
    """
    from genome3d.datasets import simulate_counts
    from genome3d.io import (
        check_contacts_output,
        check_output,
        read_structure,
        write_contacts,
        write_structure,
    )

    check_not_an_input(output)
    check_contacts_output(output)
    if structure_path:
        for name in _SHAPE_OPTIONS:
            if _is_option_set(name):
                raise ValueError(f"--{name} describes a new structure. Omit it or STRUCTURE.")
        structure = read_structure(structure_path)
        _check_bin_count(len(structure))
    else:
        structure = _make_structure(shape, lengths, resolution, seed)
    if truth_output:
        check_not_an_input(truth_output)
        check_output(truth_output, structure.bins)
    contacts = simulate_counts(
        structure,
        alpha=alpha,
        beta=beta,
        counts_per_bin=counts_per_bin,
        dispersion=dispersion,
        random_state=seed,
    )
    write_contacts(contacts, output)
    if truth_output:
        write_structure(structure, truth_output)
    total = contacts.counts.sum()
    click.echo(f"Wrote {total:,.0f} counts on {len(contacts):,} bins to {Path(output)}")


def _is_option_set(option: str) -> bool:
    source = click.get_current_context().get_parameter_source(option)
    return source is not click.core.ParameterSource.DEFAULT


def _check_bin_count(n_bins: int) -> None:
    if n_bins > _MAX_BINS:
        raise ValueError(f"{n_bins:,} bins are above the limit of {_MAX_BINS:,} for a simulation.")


def _make_structure(shape: str, lengths: str, resolution: str, seed: int) -> "Structure":
    from genome3d.bins import parse_size
    from genome3d.datasets import make_genome, make_helix

    fields = [field.strip() for field in lengths.split(",")]
    if not all(field.isdecimal() and not field.startswith("0") for field in fields):
        raise ValueError(f"--lengths takes bins per chromosome, such as 300,240, not {lengths!r}.")
    bin_counts = [int(field) for field in fields]
    _check_bin_count(sum(bin_counts))
    if shape == "genome":
        return make_genome(bin_counts, resolution=parse_size(resolution), random_state=seed)
    if len(bin_counts) > 1 and _is_option_set("lengths"):
        raise ValueError("A helix is one chromosome. Give one number as --lengths.")
    return make_helix(bin_counts[0], resolution=parse_size(resolution))
