"""Alignment and agreement of two structures."""

from dataclasses import dataclass

import numpy as np

from genome3d import metrics
from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.analysis._loci import format_chromosomes
from genome3d.analysis._matching import match_bins

# The number of bins that both homologs must place for an alignment.
_MIN_SHARED_BINS = 3


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`, with lengths in the units of the reference.

    Parameters
    ----------
    aligned : Structure
        The model aligned to the reference, with each bin's ``displacement`` as a track.
    n_compared : int
        The number of bins that both structures place.
    mirrored : bool
        Whether the alignment includes a reflection.
    rmsd, procrustes_error, dscc, dpcc, drmse : float
        The metrics of these names in `genome3d.metrics`.
    """

    aligned: Structure
    n_compared: int
    mirrored: bool
    rmsd: float
    procrustes_error: float
    dscc: float
    dpcc: float
    drmse: float


def compare(reference: Structure, model: Structure, *, scale: bool = True) -> Comparison:
    """Match two structures by locus, align `model` to `reference`, and score their agreement.

    Parameters
    ----------
    reference, model : Structure
        If their resolutions differ, they are compared at the coarser one.
    scale : bool
        Whether `model` may be rescaled.

    Returns
    -------
    Comparison
        The aligned model and the metrics, with lengths in the units of `reference`.
    """
    reference, model = match_bins(reference, model)
    aligned_coords = metrics.procrustes_align(reference, model, scale=scale)
    is_shared = reference.placed & model.placed
    centered_reference = _center_coords(reference.coords[is_shared])
    centered_model = _center_coords(model.coords[is_shared])
    if not centered_reference.any():
        raise ValueError("All beads of the reference lie on one point.")
    displacement = np.linalg.norm(aligned_coords - reference.coords, axis=1)
    return Comparison(
        aligned=Structure(aligned_coords, reference.bins, tracks={"displacement": displacement}),
        n_compared=int(is_shared.sum()),
        mirrored=bool(np.linalg.det(centered_reference.T @ centered_model) < 0),
        rmsd=metrics.rmsd(reference, model, scale=scale),
        procrustes_error=metrics.procrustes_error(reference, model),
        dscc=metrics.dscc(reference, model),
        dpcc=metrics.dpcc(reference, model),
        drmse=metrics.drmse(reference, model),
    )


def compare_homologs(structure: Structure, *, scale: bool = True) -> dict[str, Comparison]:
    """Align each maternal homolog, such as ``chr1(mat)``, to the paternal one, and compare them.

    Parameters
    ----------
    structure : Structure
        A diploid structure.
    scale : bool
        Whether the maternal homolog may be rescaled.

    Returns
    -------
    dict of str to Comparison
        By chromosome name. A chromosome with one copy, or with fewer than three bins placed in
        both, is skipped.
    """
    names = list(structure.bins["chrom"].cat.categories)
    chromosomes = [name.removesuffix("(pat)") for name in names if name.endswith("(pat)")]
    comparisons = {}
    for chromosome in chromosomes:
        is_paternal = (structure.bins["chrom"] == f"{chromosome}(pat)").to_numpy()
        is_maternal = (structure.bins["chrom"] == f"{chromosome}(mat)").to_numpy()
        shared_starts = np.intersect1d(
            structure.bins["start"][is_paternal & structure.placed],
            structure.bins["start"][is_maternal & structure.placed],
        )
        if len(shared_starts) >= _MIN_SHARED_BINS:
            paternal = _extract_homolog(structure, is_paternal, chromosome)
            maternal = _extract_homolog(structure, is_maternal, chromosome)
            comparisons[chromosome] = compare(paternal, maternal, scale=scale)
    if not comparisons:
        raise ValueError(
            "There is no pair of homologs, such as chr1(pat) and chr1(mat), among "
            f"{format_chromosomes(structure.bins)}."
        )
    return comparisons


def _center_coords(coords: Array) -> Array:
    return coords - coords.mean(axis=0)


def _extract_homolog(structure: Structure, mask: Array, chromosome: str) -> Structure:
    return Structure(structure.coords[mask], structure.bins[mask].assign(chrom=chromosome))
