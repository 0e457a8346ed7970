"""``genome3d compare``: align two structures and score their agreement."""

from typing import TYPE_CHECKING

import click

from genome3d.cli._output import Summary, check_not_an_input, print_summary

if TYPE_CHECKING:
    from genome3d._data.structure import Structure
    from genome3d.analysis import Comparison


@click.command()
@click.argument("reference_path", metavar="REFERENCE")
@click.argument("model_path", metavar="[MODEL]", required=False)
@click.option("-o", "--output", help="Write the aligned MODEL with each bin's displacement.")
@click.option("--scale/--no-scale", default=True, help="Whether to rescale MODEL. Default: yes.")
@click.option("--homologs", is_flag=True, help="Compare chr1(mat) with chr1(pat) in one file.")
def compare(
    reference_path: str, model_path: str | None, output: str | None, scale: bool, homologs: bool
) -> None:
    """Align MODEL to REFERENCE and print how well they agree.

    Mirror images count as equal. Of two resolutions, the finer is averaged into the coarser.
    Lengths are in the units of REFERENCE.
    """
    from genome3d.io import check_output, read_structure, write_structure

    if homologs == bool(model_path):
        raise click.UsageError("Give two structures, or one with --homologs.")
    if output:
        check_not_an_input(output)
        check_output(output)
    reference = read_structure(reference_path)
    if model_path:
        aligned = _compare_structures(reference, read_structure(model_path), scale=scale)
    else:
        aligned = _compare_homologs(reference, scale=scale)
    if output:
        write_structure(aligned, output)


def _compare_structures(reference: "Structure", model: "Structure", *, scale: bool) -> "Structure":
    """Print the comparison, and return the aligned model."""
    from genome3d import analysis
    from genome3d.analysis._side_by_side import SEPARATE_FITS_NOTE

    comparison = analysis.compare(reference, model, scale=scale)
    print_summary(_summarize_comparison(comparison))
    has_separate_fits = analysis.fitted_apart(reference) or analysis.fitted_apart(model)
    if has_separate_fits and len(comparison.aligned.lengths) > 1:
        click.echo(f"Warning: {SEPARATE_FITS_NOTE} Compare one file per chromosome.", err=True)
    return comparison.aligned


def _compare_homologs(structure: "Structure", *, scale: bool) -> "Structure":
    """Print a comparison per chromosome, and return the aligned maternal homologs."""
    import numpy as np
    import pandas as pd

    from genome3d import Structure, analysis

    homologs = []
    for name, comparison in analysis.compare_homologs(structure, scale=scale).items():
        heading = {"Homologs": f"{name}(mat) on {name}(pat)"}
        print_summary(heading | _summarize_comparison(comparison))
        homologs.append(comparison.aligned)
    bins = pd.concat([homolog.bins.astype({"chrom": str}) for homolog in homologs])
    displacement = np.concatenate([homolog.tracks["displacement"] for homolog in homologs])
    return Structure(np.vstack(homologs), bins, tracks={"displacement": displacement})


def _summarize_comparison(comparison: "Comparison") -> Summary:
    return {
        "Bins compared": f"{comparison.n_compared:,} of {len(comparison.aligned):,}",
        "Mirrored": "yes" if comparison.mirrored else "no",
        "RMSD": f"{comparison.rmsd:.4g}",
        "Procrustes error": f"{comparison.procrustes_error:.4f}",
        "dSCC": f"{comparison.dscc:.4f}",
        "dPCC": f"{comparison.dpcc:.4f}",
        "dRMSE": f"{comparison.drmse:.4g}",
    }
