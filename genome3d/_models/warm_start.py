"""Initial coordinates that the user supplies."""

import numpy as np
from numpy.typing import ArrayLike

from genome3d._data.contacts import ContactMap
from genome3d._data.levels import ResolutionLevel
from genome3d._data.structure import Structure, interpolate_chains
from genome3d._typing import Array
from genome3d.bins import (
    compute_bin_width,
    compute_midpoints,
    get_chromosome_codes,
    has_positions,
)

_JITTER = 1e-4  # The noise on each bead, in bond lengths.
_DUPLICATE_JITTER = 0.3  # The noise on a bead that coincides with an earlier one.


class WarmStart:
    """A user's coordinates, of any resolution, resampled to the bins of a map.

    `bin_width_ratio` is the bin width of `init` over that of the map.
    """

    def __init__(self, init: Structure | ArrayLike, contacts: ContactMap) -> None:
        bins = contacts.bins
        if not isinstance(init, Structure):
            coords = np.asarray(init)
            init = Structure(coords, bins if coords.shape[:1] == (len(bins),) else None)
        self._coords = init.resample(bins).coords
        self._chains = get_chromosome_codes(bins)
        self._positions = compute_midpoints(bins)
        if has_positions(init.bins) and has_positions(bins):
            self.bin_width_ratio = compute_bin_width(init.bins) / compute_bin_width(bins)
        else:
            self.bin_width_ratio = len(bins) / len(init)

    def make_coords(self, level: ResolutionLevel, rng: np.random.Generator) -> Array:
        """Return non-degenerate coordinates of shape (n, 3) for `level`, in the units of `init`."""
        coords = interpolate_chains(
            self._chains, self._positions, self._coords, level.chains, level.positions
        )
        if np.isnan(coords).any():
            missing_codes = np.unique(level.chains[np.isnan(coords[:, 0])])
            missing_names = level.bins["chrom"].cat.categories[missing_codes]
            raise ValueError(f"init has no position on the chromosome {', '.join(missing_names)}.")
        bond_length = level.compute_bond_length(coords)
        if not bond_length > 0:
            raise ValueError("init has all its beads at one point.")
        # Coincident or collinear beads have no gradient that would separate them.
        jitter = np.full((len(level), 1), _DUPLICATE_JITTER)
        jitter[np.unique(coords, axis=0, return_index=True)[1]] = _JITTER
        return coords + bond_length * jitter * rng.normal(size=(3, len(level))).T
