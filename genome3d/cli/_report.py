"""``genome3d report``: the view of a structure, with diagnostics against its map."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from genome3d.cli._options import Options, add_preprocessing_options, add_read_options
from genome3d.cli._output import print_summary
from genome3d.cli._pages import add_page_options, add_tracks, make_view_command, resolve_output_path

if TYPE_CHECKING:
    import pandas as pd

    from genome3d._data.contacts import ContactMap


@click.command()
@click.argument("structure_path", metavar="STRUCTURE")
@click.argument("contacts_path", metavar="CONTACTS")
@add_page_options
@add_preprocessing_options
@add_read_options
def report(
    structure_path: str,
    contacts_path: str,
    output: str | None,
    track_paths: Sequence[str],
    units: Sequence[str],
    color: str | None,
    preprocessing_options: Options,
    read_options: Options,
) -> None:
    """Show how well a structure explains its contact map.

    It writes the view of STRUCTURE with diagnostics against CONTACTS as one HTML file. The region
    and the resolution default to those of STRUCTURE. Repeat the fit's other reading options and its
    balancing. A .model file is evaluated on its population, a file of several conformations on
    their root mean square distances, and any other on its coordinates.
    """
    import numpy as np

    from genome3d.analysis import fitted_apart, on_bins
    from genome3d.analysis._ensemble import as_ensemble
    from genome3d.bins import get_chromosome_codes
    from genome3d.io import check_writable, read_ensemble
    from genome3d.plotting._page import PAGE_EXTENSIONS, build_page_data, write_page
    from genome3d.plotting._pooling import separate_copies
    from genome3d.plotting._report import compute_diagnostics
    from genome3d.preprocessing._prepare import run_preparation

    ensemble = as_ensemble(read_ensemble(structure_path))
    haploid_models = separate_copies(ensemble)
    output = resolve_output_path(output, ".report.html", structure_path)
    check_writable(output, PAGE_EXTENSIONS)
    contacts = _read_matching_map(contacts_path, haploid_models[0].bins, read_options)
    matched_models = [on_bins(model, contacts.bins) for model in haploid_models]
    shown_models = matched_models if len(matched_models) == 1 else ensemble
    first_track = add_tracks(shown_models, track_paths, units)
    page_data = build_page_data(shown_models, color=color or first_track)
    page_data["command"] = make_view_command(structure_path, track_paths, units)

    # Chromosomes that the fit excluded, such as MT, were excluded from its balancing too.
    codes = get_chromosome_codes(contacts.bins)
    contacts = contacts.with_scaling(contacts.bias, np.isin(codes, codes[matched_models[0].placed]))
    summary, diagnostics_html = compute_diagnostics(
        matched_models,
        contacts,
        fitted_separately=fitted_apart(ensemble[0]),
        preprocess=partial(run_preparation, **preprocessing_options),
    )
    write_page(page_data, output, Path(structure_path).name, diagnostics_html)
    print_summary(summary)
    click.echo(f"Wrote {output}")


def _read_matching_map(path: str, bins: "pd.DataFrame", read_options: Options) -> "ContactMap":
    """Read the region and resolution of a structure's `bins`, unless `read_options` set them."""
    from genome3d.bins import has_positions
    from genome3d.io import read_contacts

    contacts = read_contacts(path, **_infer_read_options(bins) | read_options)
    if has_positions(bins) and has_positions(contacts.bins):
        structure_span = _compute_span(bins)
        map_span = _compute_span(contacts.bins)
        if map_span < structure_span / 2 and "region" not in read_options:
            raise ValueError(
                f"The structure spans {structure_span:,} bp, but the map only {map_span:,} of them."
            )
    elif len(bins) != len(contacts):
        raise ValueError(
            f"The structure has {len(bins):,} bins and the map {len(contacts):,}. "
            "Give the --region, --resolution and --bins of the fit."
        )
    return contacts


def _infer_read_options(bins: "pd.DataFrame") -> Options:
    from genome3d.bins import has_positions
    from genome3d.io._request import get_uniform_bin_size

    if not has_positions(bins):
        return {}
    options: Options = {"resolution": get_uniform_bin_size(bins)}
    extents = bins.groupby("chrom", observed=True).agg({"start": "min", "end": "max"})
    is_whole_unnamed_chain = list(extents.index) == ["chain1"] and not extents["start"].any()
    if not is_whole_unnamed_chain:
        options["region"] = [f"{chrom}:{start}-{end}" for chrom, start, end in extents.itertuples()]
    return options


def _compute_span(bins: "pd.DataFrame") -> int:
    """Return the total length of the bins, in base pairs."""
    return int((bins["end"] - bins["start"]).sum())
