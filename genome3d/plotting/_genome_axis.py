"""An axis along the genome, on which chromosomes follow one another."""

import numpy as np
import pandas as pd
from matplotlib.axis import Axis

from genome3d.bins import get_chromosome_codes, has_positions

# The base pairs in one unit of the axis.
_MEGABASE = 1e6


class GenomeAxis:
    """The axis coordinates of a bin table: its own positions for one chromosome, in Mb.

    Attributes
    ----------
    starts, ends : arrays of shape (n_bins,)
    boundaries : array of shape (n_chromosomes + 1,)
        The limits of the axis, and between them the boundaries of the chromosomes.
    """

    def __init__(self, bins: pd.DataFrame) -> None:
        unit = _MEGABASE if has_positions(bins) else 1
        self._unit_name = "Mb" if has_positions(bins) else "bin"
        codes = get_chromosome_codes(bins)
        extents = bins.groupby(codes).agg(
            name=("chrom", "first"), start=("start", "min"), end=("end", "max")
        )
        self._names = extents["name"].astype(str).to_numpy()
        axis_ends = extents["start"].iloc[0] + (extents["end"] - extents["start"]).cumsum()
        offsets = (axis_ends - extents["end"]).loc[codes].to_numpy()
        self.starts = (offsets + bins["start"].to_numpy()) / unit
        self.ends = (offsets + bins["end"].to_numpy()) / unit
        self.boundaries = pd.concat([extents["start"][:1], axis_ends]).to_numpy() / unit

    def set_labels(self, axis: Axis, min_spacing: float) -> None:
        """Label `axis` with positions, or with names if there are several chromosomes.

        A name is omitted within `min_spacing`, a fraction of the axis, of that of a longer one.
        """
        if len(self._names) == 1:
            name = f"chr{self._names[0]}" if self._names[0].isdigit() else self._names[0]
            axis.set_label_text(f"position on {name} ({self._unit_name})", parse_math=False)
            return
        lengths = self.boundaries[1:] - self.boundaries[:-1]
        centers = self.boundaries[:-1] + lengths / 2
        min_distance = min_spacing * lengths.sum()
        indices: list[int] = []
        for index in np.argsort(-lengths, kind="stable"):
            if (np.abs(centers[indices] - centers[index]) >= min_distance).all():
                indices.append(index)
        labels = [name.removeprefix("chr") for name in self._names[indices]]
        axis.set_ticks(centers[indices], labels, parse_math=False, fontsize="small")
        axis.set_tick_params(length=0)
        axis.set_label_text("chromosome")
