"""Preprocessing of contact maps. Each step attaches a bias or a mask, and keeps the raw counts."""

from typing import TYPE_CHECKING

from genome3d._lazy import make_lazy_loader
from genome3d.preprocessing._outliers import without_wild_pixels
from genome3d.preprocessing._prepare import prepare, suitable_balancing

if TYPE_CHECKING:
    from genome3d.preprocessing._transformers import ICE, SCN, Coarsen, FilterBins, HiCNorm

__all__ = [
    "ICE",
    "SCN",
    "Coarsen",
    "FilterBins",
    "HiCNorm",
    "prepare",
    "suitable_balancing",
    "without_wild_pixels",
]

# The transformer classes import scikit-learn, which the functions do not need.
__getattr__, __dir__ = make_lazy_loader(
    __name__, dict.fromkeys(["ICE", "SCN", "Coarsen", "FilterBins", "HiCNorm"], "_transformers")
)
