"""``genome3d diff``: the bins and the pairs of loci that differ between two conditions."""

import math
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

import click

from genome3d.cli._options import (
    POSITIVE_INTEGER,
    Options,
    add_preprocessing_options,
    add_read_options,
    add_seed_option,
)
from genome3d.cli._output import Summary, print_summary
from genome3d.cli._plot import COLUMN_WIDTH, MAP_ASPECT, check_plot_output, save_plot
from genome3d.cli._structures import add_distance_option, add_genes_option, add_pairs_option
from genome3d.cli._tables import check_table_output, write_table

if TYPE_CHECKING:
    import pandas as pd

    from genome3d._data.contacts import ContactMap
    from genome3d.analysis import ConditionComparison

# The settings of --a and --b.
_CONDITION: Options = {"multiple": True, "required": True, "metavar": "MAP"}
# The false discovery rate at which the summary counts a bin or a pair as changed.
_FDR_THRESHOLD = 0.05
# The figure of pairs, in mm: its width, the height of a pair, and that of its title and axis.
_PAIR_FIGURE_WIDTH = 120
_PAIR_HEIGHT = 4.5
_PAIR_MARGIN = 20


@click.command()
@click.option(
    "--a", "paths_a", **_CONDITION, help="A library of one condition. Repeat it for replicates."
)
@click.option("--b", "paths_b", **_CONDITION, help="A library of the other condition.")
@click.option("-o", "--output", required=True, help="A .tsv, or a .bedGraph of the effect.")
@add_pairs_option
@add_distance_option
@add_genes_option
@click.option(
    "--figure",
    "figure_output",
    metavar="FILE",
    help="Also draw the pairs with their intervals, or else the map of signed differences.",
)
@click.option(
    "--variation",
    type=float,
    default=0.03,
    metavar="FRACTION",
    help="The effect assumed between any two libraries, in addition to the estimated noise. By "
    "default 0.03, as between biological replicates of a cell line.",
)
@click.option(
    "--match-background/--no-match-background",
    default=True,
    help="Whether to add random ligations to the cleaner libraries, so that library quality is not "
    "reported as a change. Default: yes.",
)
@add_preprocessing_options
@add_read_options
@add_seed_option
@click.option("-j", "--jobs", **POSITIVE_INTEGER, default=1, help="Fits to run in parallel.")
def diff(
    paths_a: Sequence[str],
    paths_b: Sequence[str],
    output: str,
    pairs_path: str | None,
    locus_pairs: tuple[tuple[str, str], ...],
    genes_path: str | None,
    figure_output: str | None,
    variation: float,
    match_background: bool,
    preprocessing_options: Options,
    read_options: Options,
    seed: int,
    jobs: int,
) -> None:
    """Test which distances changed between two conditions.

    Give raw counts. By default, each bin gets an effect, the RMS relative change of its distances
    to the others, and its signed changes in radial position and compaction. With --pairs or
    --distance, each pair gets the log2 ratio of its distances, which is positive if it is farther
    apart in b, with a 95% confidence interval. Both have a p value and a false discovery rate q.

    \b
    genome3d diff --a wt1.cool --a wt2.cool --b ko1.cool --b ko2.cool -o changes.tsv
    genome3d diff --a wt.cool --b ko.cool --pairs loops.bedpe -o loops.tsv
    genome3d diff --a wt.cool --b ko.cool --genes genes.bed --distance MYC PVT1 -o myc.tsv
    """
    from genome3d import analysis
    from genome3d.analysis._difference import check_variation
    from genome3d.analysis._distances import as_pair_table
    from genome3d.io._pair_names import read_pairs_or_names
    from genome3d.preprocessing._prepare import run_preparation

    has_pairs = bool(pairs_path or locus_pairs)
    if pairs_path and locus_pairs:
        raise click.UsageError("Give --pairs or --distance, not both.")
    if genes_path and not has_pairs:
        raise click.UsageError("--genes requires --pairs or --distance.")
    check_variation(variation)
    check_table_output(output, allow_bedgraph=not has_pairs)
    if figure_output:
        check_plot_output(figure_output)
        import_module("genome3d.plotting")  # A missing extra is reported before the fits.
    genes = analysis.read_loci(genes_path) if genes_path else None
    loci = read_pairs_or_names(pairs_path) if pairs_path else locus_pairs
    libraries_a = [_read_library(path, read_options) for path in paths_a]
    libraries_b = [_read_library(path, read_options) for path in paths_b]
    pairs = as_pair_table(loci, libraries_a[0].bins, genes) if has_pairs else None

    comparison = analysis.compare_conditions(
        libraries_a,
        libraries_b,
        match_background=match_background,
        prepare=partial(run_preparation, **preprocessing_options),
        n_jobs=jobs,
        random_state=seed,
    )
    if pairs is None:
        table = comparison.test_bins(variation)
        results = _summarize_bins(table)
    else:
        table = comparison.test_pairs(pairs, variation=variation)
        results = _summarize_pairs(table)
    print_summary(_summarize_libraries(comparison, paths_a, paths_b) | results)
    write_table(table, output)
    if figure_output:
        _save_figure(comparison, table if has_pairs else None, figure_output)


def _read_library(path: str, read_options: Options) -> "ContactMap":
    from genome3d.io import read_contacts

    contacts = read_contacts(path, **read_options)
    contacts.require_reads(f"{path}: diff")
    return contacts


def _save_figure(
    comparison: "ConditionComparison", pair_table: "pd.DataFrame | None", path: str
) -> None:
    """Draw the intervals of `pair_table`, or without it the map of differences."""
    from genome3d import plotting
    from genome3d.plotting._measurements import MAX_PLOTTED_PAIRS

    if pair_table is None:
        draw = partial(plotting.plot_distance_difference, comparison.a, comparison.b)
        save_plot(draw, path, (COLUMN_WIDTH, MAP_ASPECT * COLUMN_WIDTH))
    else:
        draw = partial(plotting.plot_pair_changes, pair_table, fdr=_FDR_THRESHOLD)
        height = _PAIR_MARGIN + _PAIR_HEIGHT * min(len(pair_table), MAX_PLOTTED_PAIRS)
        save_plot(draw, path, (_PAIR_FIGURE_WIDTH, height))


def _summarize_libraries(
    comparison: "ConditionComparison", paths_a: Sequence[str], paths_b: Sequence[str]
) -> Summary:
    from genome3d.analysis._scale import SCALE_ASSUMPTION

    summary = {"Libraries": f"{len(paths_a)} against {len(paths_b)}"}
    libraries = comparison.libraries.assign(path=[*paths_a, *paths_b])
    libraries["number"] = libraries.groupby("condition").cumcount() + 1
    for library in libraries.itertuples():
        cis_fraction = f"{library.cis_fraction:.1%}"
        if math.isnan(library.cis_fraction):
            cis_fraction = "unknown (no trans pairs)"
        summary[f"Library {library.condition}{library.number}"] = (
            f"{library.path}, {library.contacts:,.0f} contacts, cis fraction {cis_fraction}, "
            f"{library.added_background:.1%} random ligations added"
        )
    depths = libraries["contacts"]
    return summary | {
        "Depth": f"{depths.min():,.0f} to {depths.max():,.0f} contacts; all thinned to one depth",
        "Scale": f"assumes that {SCALE_ASSUMPTION}",
        "Noise": _describe_noise_model(len(paths_a), len(paths_b)),
    }


def _summarize_bins(table: "pd.DataFrame") -> Summary:
    effects = table["effect"].dropna()
    changed = table["effect"][table["q"] < _FDR_THRESHOLD]
    description = f"median {effects.median():.3f} over all {len(effects):,} tested bins"
    if len(changed):
        description += (
            f"; median {changed.median():.3f} and maximum {changed.max():.3f} "
            f"over the {len(changed):,} changed"
        )
    return {
        "Changed": f"{len(changed):,} of {len(effects):,} bins at q < {_FDR_THRESHOLD}",
        "Effect": description,
    }


def _summarize_pairs(table: "pd.DataFrame") -> Summary:
    ratios = table["log2_ratio"][table["q"] < _FDR_THRESHOLD]
    return {
        "Changed": f"{len(ratios):,} of {table['q'].count():,} pairs at q < {_FDR_THRESHOLD}; "
        f"{(ratios > 0).sum():,} farther apart in b, and {(ratios < 0).sum():,} closer"
    }


def _describe_noise_model(n_libraries_a: int, n_libraries_b: int) -> str:
    if min(n_libraries_a, n_libraries_b) > 1:
        return "counting noise and the differences between replicates are covered"
    if n_libraries_a == n_libraries_b:
        return "with one library per condition, only counting noise is covered. Add replicates"
    flag = "--a" if n_libraries_a == 1 else "--b"
    return (
        f"with one library as {flag}, only counting noise is covered there; "
        "it is assumed to vary as the other condition's replicates do"
    )
