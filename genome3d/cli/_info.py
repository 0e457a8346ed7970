"""``genome3d info``: a summary of a contact file."""

from typing import TYPE_CHECKING

import click

from genome3d.cli._options import Options, add_read_options
from genome3d.cli._output import Summary, print_summary

if TYPE_CHECKING:
    from genome3d._data.contacts import ContactMap

# The bin size, in base pairs, at which a file of unbinned read pairs is summarized.
_READ_PAIR_RESOLUTION = 1_000_000


@click.command()
@click.argument("path", metavar="INPUT")
@add_read_options
def info(path: str, read_options: Options) -> None:
    """Show the resolutions, chromosomes and depth of a contact file.

    Of several resolutions, the coarsest is described unless --resolution selects another.
    """
    from genome3d.io import NeedsResolution, read_contacts, stored_resolutions, stored_vectors

    summary: Summary = {}
    resolutions = stored_resolutions(path)
    if resolutions:
        resolution = read_options.setdefault("resolution", resolutions[-1])
        summary["Resolutions"] = (
            "varies" if resolutions == [1] else ", ".join(map(str, resolutions))
        )
        summary["Vectors"] = ", ".join(stored_vectors(path, resolution)) or "none"
    try:
        contacts = read_contacts(path, **read_options, notes=summary)
    except NeedsResolution:
        summary["Resolutions"] = "any: the positions are not binned"
        read_options["resolution"] = _READ_PAIR_RESOLUTION
        contacts = read_contacts(path, **read_options, notes=summary)
    print_summary(summary | _summarize_map(contacts))
    click.echo("\n" + _format_chromosome_table(contacts))


def _summarize_map(contacts: "ContactMap") -> Summary:
    from genome3d._data.bias_detection import is_raw
    from genome3d.bins import compute_bin_width, format_size, has_positions
    from genome3d.depth import supported_bin_size

    counts = contacts.counts
    bins = contacts.bins
    total = counts.sum()
    n_nonempty = int((counts.sum(axis=0) + counts.sum(axis=1) > 0).sum())
    summary = {
        "Bin size": f"{compute_bin_width(bins):,} bp" if has_positions(bins) else "not stated",
        "Bins": f"{len(contacts):,} ({len(contacts) - n_nonempty:,} empty)",
        "Chromosomes": f"{len(contacts.lengths):,}",
        "Non-zero pixels": f"{counts.nnz:,}",
        "Total": f"{total:,.0f} ({total / max(n_nonempty, 1):,.1f} per non-empty bin)",
        "Values": "raw counts" if is_raw(contacts) else "normalized",
        "Pairs measured": _describe_measured_pairs(contacts),
    }
    if has_positions(bins) and contacts.has_whole_counts:
        bin_size = supported_bin_size(contacts)
        summary["Depth"] = (
            f"enough for bins from about {format_size(bin_size)}" if bin_size else "too shallow"
        )
    return summary


def _describe_measured_pairs(contacts: "ContactMap") -> str:
    if contacts.max_separation is not None:
        description = f"up to a separation of {contacts.max_separation:,}"
    else:
        description = "within chromosomes only" if contacts.cis_only else "all"
    if contacts.unmeasured.nnz:
        description += f", except {contacts.unmeasured.nnz:,}"
    return description


def _format_chromosome_table(contacts: "ContactMap") -> str:
    import numpy as np

    from genome3d.bins import get_chromosome_codes

    bins = contacts.bins
    table = bins.groupby("chrom", observed=True)["end"].agg(end="max", bins="size")
    totals = contacts.pixel_rows.aggregate(get_chromosome_codes(bins), np.ones(len(bins)))
    table["cis"] = totals.diagonal()
    table["trans"] = totals.sum(axis=0) + totals.sum(axis=1) - 2 * totals.diagonal()
    return table.map("{:,.0f}".format).reset_index().to_string(index=False)
