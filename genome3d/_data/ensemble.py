"""Physical conformations of a whole nucleus, in which a bin has one bead for each of its copies."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from genome3d._typing import Array

# The values of `NucleusEnsemble.units`.
LENGTH_UNITS = ("nm", "nuclear radii")
# The dtype to which each array field is converted.
_FIELD_DTYPES = {
    "conformations": np.float32,
    "bead_bins": np.int64,
    "bead_copies": np.int64,
    "bead_chains": np.int64,
    "semi_axes": np.float64,
}


@dataclass(frozen=True, eq=False)
class NucleusEnsemble:
    """Conformations of all chromosome copies within a nuclear envelope.

    Parameters
    ----------
    conformations : float32 array of shape (n_conformations, n_beads, 3)
        The coordinates in `units`, centered on the nucleus.
    bead_bins : int array of shape (n_beads,)
        Each bead's row in the bin table of the `Structure`.
    bead_copies : int array of shape (n_beads,)
        Each bead's homolog, numbered from 0. The beads of one bin have different numbers.
    bead_chains : int array of shape (n_beads,)
        The label of each bead's polymer chain.
    semi_axes : array of shape (3,)
        The semi-axes of the envelope along x, y and z, in `units`.
    bead_radius : float
        In `units`.
    units : {"nm", "nuclear radii"}
        The unit of all lengths.
    """

    conformations: Array
    bead_bins: Array
    bead_copies: Array
    bead_chains: Array
    semi_axes: Array
    bead_radius: float
    units: str

    def __post_init__(self) -> None:
        for name, dtype in _FIELD_DTYPES.items():
            object.__setattr__(self, name, np.asarray(getattr(self, name), dtype))
        shape = self.conformations.shape
        if len(shape) != 3 or shape[2] != 3 or 0 in shape:
            raise ValueError(f"conformations has shape {shape}, not (n_conformations, n_beads, 3).")
        for name in ("bead_bins", "bead_copies", "bead_chains"):
            labels = getattr(self, name)
            if labels.shape != (shape[1],) or labels.min() < 0:
                raise ValueError(f"{name} must hold {shape[1]:,} non-negative integers.")
        if self.semi_axes.shape != (3,):
            raise ValueError(f"semi_axes has shape {self.semi_axes.shape}, not (3,).")
        if self.units not in LENGTH_UNITS:
            raise ValueError(f"units is {self.units!r}, not one of {LENGTH_UNITS}.")

    def __len__(self) -> int:
        return len(self.conformations)

    def select(self, rows: Array) -> Self | None:
        """Restrict the ensemble to some bins.

        Parameters
        ----------
        rows : int array of shape (n_selected,)
            The distinct rows of the bin table to keep, in their new order.

        Returns
        -------
        NucleusEnsemble or None
            Its `bead_bins` index `rows`. None if these bins have no bead.
        """
        bead_bins = pd.Index(rows).get_indexer(self.bead_bins)
        is_kept = bead_bins >= 0
        if not is_kept.any():
            return None
        return replace(
            self,
            conformations=self.conformations[:, is_kept],
            bead_bins=bead_bins[is_kept],
            bead_copies=self.bead_copies[is_kept],
            bead_chains=self.bead_chains[is_kept],
        )


def name_homologs(chromosomes: pd.Series, copies: Array) -> pd.Series:
    """Append the number of each bead's copy to its chromosome, if that has several copies.

    >>> name_homologs(pd.Series(["chr1", "chr1", "chrY"]), np.array([0, 1, 0])).tolist()
    ['chr1(1)', 'chr1(2)', 'chrY']
    """
    names = chromosomes.astype(str)
    copy_numbers = pd.Series(copies + 1, names.index)
    has_homologs = copy_numbers.groupby(names).transform("max") > 1
    return names.mask(has_homologs, names + "(" + copy_numbers.astype(str) + ")")
