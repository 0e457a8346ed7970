"""Public maps with distances from microscopy, and the score of a model against them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from common import DATA
from scipy.spatial.distance import pdist, squareform

from genome3d import ContactMap
from genome3d.bins import compute_midpoints
from genome3d.io import read_contacts

IMAGING_DIRECTORY = DATA / "imaging"


class Region(NamedTuple):
    """`member` says which bins each imaged locus has, and `positions` count along the chain."""

    contacts: ContactMap
    member: np.ndarray
    distances: np.ndarray
    positions: np.ndarray

    def score(self, distances):
        """Spearman, and the same after dividing both by their mean at each separation.

        Two loci are as far apart as their bins are on average.
        """
        member = self.member & ~np.isnan(distances.diagonal())
        is_covered = member.any(axis=1)
        weights = member[is_covered] / member[is_covered].sum(axis=1, keepdims=True)
        matrices = (
            weights @ np.nan_to_num(distances) @ weights.T,
            self.distances[np.ix_(is_covered, is_covered)],
        )
        table = pd.DataFrame([squareform(matrix, checks=False) for matrix in matrices]).T
        detrended = table / table.groupby(pdist(self.positions[is_covered, None])).transform("mean")
        return np.array([values.corr("spearman")[0][1] for values in (table, detrended)])


def _read_region(map_path, loci_path, distances, by_position):
    contacts = read_contacts(map_path)
    loci = pd.read_csv(loci_path, sep="\t", header=None)
    contacts = contacts.select(np.arange(contacts.coverage().nonzero()[0][0], len(contacts)))
    start = loci[[1]].to_numpy()
    end = loci[[2]].to_numpy()
    middle = compute_midpoints(contacts.bins)
    positions = start.ravel() if by_position else np.arange(len(loci))
    return Region(contacts, (start <= middle) & (middle < end), distances, positions)


def read_takei(chromosome, kind="hic"):
    """60 loci of mouse ES cells (Takei et al. 2021), with a shallow map or that of Bonev et al."""
    stem = IMAGING_DIRECTORY / "takei2021" / f"chr{chromosome}"
    distances = np.loadtxt(f"{stem}_median_nm.tsv")
    return _read_region(f"{stem}_{kind}_25kb.txt.gz", f"{stem}_loci_mm10.bed", distances, True)


def read_wang():
    """34 TADs of IMR90 chr21 (Wang et al. 2016), with the map of Rao et al. 2014."""
    distances = np.loadtxt(IMAGING_DIRECTORY / "wang2016_IMR90_chr21_mean_um.csv", delimiter=",")
    files = "rao2014_IMR90_chr21_100kb_hg19.RAWobserved.txt", "wang2016_IMR90_chr21_tads_hg19.bed"
    return _read_region(*(IMAGING_DIRECTORY / name for name in files), distances, False)


def read_imaging_sets():
    return {
        "Takei chr1 to 9": [read_takei(k) for k in range(1, 10)],
        "Takei chr8, deep": [read_takei(8, "bonev2017_deep")],
        "Wang chr21": [read_wang()],
    }
