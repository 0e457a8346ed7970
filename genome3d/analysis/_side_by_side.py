"""The layout of separately fitted chromosomes that share a file.

They are arranged along x from 0, each followed by a gap of a tenth of its width. This spacing
identifies the layout: every format preserves it, and it needs no column or header.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from genome3d._data.structure import Structure
from genome3d._typing import Array
from genome3d.bins import get_chromosome_codes

SEPARATE_FITS_NOTE = (
    "The chromosomes were fitted separately, so their relative positions are arbitrary."
)
# The offset from one chromosome to the next, in widths of the first.
_STRIDE = 1.1
# The tolerance on offsets, relative to the total width. It covers the rounding in PDB files.
_OFFSET_TOLERANCE = 1e-4


def arrange_side_by_side(parts: Sequence[Array]) -> Array:
    """Translate chromosomes, each (n_i, 3), along x, and stack them as (sum of n_i, 3)."""
    translated = []
    offset = 0.0
    for coords in parts:
        x = coords[~np.isnan(coords[:, 0]), 0]
        x_min = x.min() if x.size else 0
        x_max = x.max() if x.size else 0
        translated.append(coords + np.array([offset - x_min, 0, 0]))
        offset += _STRIDE * (x_max - x_min)
    return np.vstack(translated)


def fitted_apart(structure: Structure) -> bool:
    """Detect the joined output of ``genome3d fit --per-chromosome``.

    Parameters
    ----------
    structure : Structure

    Returns
    -------
    bool
        True if the chromosomes were fitted separately, so that trans distances are undefined.
    """
    x_by_chromosome = pd.Series(structure.coords[:, 0]).groupby(
        get_chromosome_codes(structure.bins)
    )
    x_min, x_max = x_by_chromosome.agg(["min", "max"]).dropna().to_numpy().T
    widths = x_max - x_min
    if len(widths) < 2 or not widths.all():
        return False
    expected_offsets = _STRIDE * (np.cumsum(widths) - widths)
    return bool(np.allclose(x_min, expected_offsets, rtol=0, atol=_OFFSET_TOLERANCE * x_max.max()))
