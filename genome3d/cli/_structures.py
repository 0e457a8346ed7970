"""Reading, calibrating and sampling the structures that commands take as input."""

from typing import TYPE_CHECKING, TypeAlias

import click

if TYPE_CHECKING:
    import pandas as pd

    from genome3d._data.structure import Structure

# Two loci, and their distance in nm.
KnownDistance: TypeAlias = tuple[str, str, float]

add_genes_option = click.option(
    "--genes",
    "genes_path",
    metavar="FILE",
    help="A BED, GTF or GFF3 file, whose names are accepted as a LOCUS.",
)
add_pairs_option = click.option(
    "--pairs",
    "pairs_path",
    metavar="FILE",
    help="Pairs of loci: a BEDPE file, or two columns of gene names or regions.",
)
add_distance_option = click.option(
    "--distance",
    "locus_pairs",
    type=(str, str),
    multiple=True,
    metavar="LOCUS LOCUS",
    help="One pair of loci. May be repeated.",
)
add_known_option = click.option(
    "--known",
    "known_distance",
    type=(str, str, float),
    metavar="LOCUS LOCUS NM",
    help="One known distance, which converts all lengths to nanometers.",
)
add_coordinates_option = click.option(
    "--coordinates",
    "use_coordinates",
    is_flag=True,
    help="Take lengths from the coordinates, even if they may be a consensus embedding.",
)


def read_ensemble_and_genes(
    path: str,
    genes_path: str | None,
    known_distance: KnownDistance | None,
    *,
    use_coordinates: bool,
) -> tuple[list["Structure"], "pd.DataFrame | None"]:
    """Read the models of a file, in nm if `known_distance` is set, and the table of genes."""
    from genome3d import analysis
    from genome3d.analysis._ensemble import as_ensemble
    from genome3d.io import read_ensemble

    ensemble = read_ensemble(path)
    if use_coordinates:
        ensemble = [analysis.as_single_structure(member) for member in ensemble]
    genes = analysis.read_loci(genes_path) if genes_path else None
    if known_distance:
        return as_ensemble(analysis.calibrate(ensemble, *known_distance, genes=genes)), genes
    return as_ensemble(ensemble), genes


def sample_conformations(
    structure: "Structure", n_conformations: int, seed: int
) -> list["Structure"]:
    """Sample conformations from a structure's population, as the models of one file.

    A structure with an ensemble gives its first `n_conformations` stored ones.
    """
    from genome3d._data.structure import CONFORMATION_METADATA
    from genome3d.analysis._ensemble import get_population_model

    if structure.ensemble is not None:
        if n_conformations > len(structure.ensemble):
            raise ValueError(
                f"The model stores {len(structure.ensemble):,} conformations, not "
                f"{n_conformations:,}. Fit it again with a larger --cells."
            )
        return structure.split_conformations()[:n_conformations]
    population = get_population_model(structure)
    if population is None:
        raise ValueError("--cells requires one population: a joint fit with --method population.")
    samples = population.sample(n_conformations, seed)
    conformations = [structure.with_coords(coords) for coords in samples]
    for conformation in conformations:
        conformation.metadata |= CONFORMATION_METADATA
    return conformations
