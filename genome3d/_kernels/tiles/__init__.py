"""Sums over pairs of beads with many modes, as `genome3d.CountModel` describes them.

A *leaf* is `LANES` consecutive rows. A *source* is a bead or a cluster of consecutive beads. A
*tile* is one leaf against one source, so a tile holds one SIMD vector of pairs.
"""

from genome3d._kernels.tiles.beads import BeadParameters, BeadTable
from genome3d._kernels.tiles.tile_sum import TileSum
from genome3d._kernels.tiles.tiling import TileParameters, Tiling

__all__ = ["BeadParameters", "BeadTable", "TileParameters", "TileSum", "Tiling"]
