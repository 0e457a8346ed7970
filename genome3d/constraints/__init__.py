"""Physical constraints, for the `constraints` parameter of the estimators.

All lengths are in one unit of your choice, which becomes the unit of the coordinates.
"""

from genome3d.constraints._kinds import (
    ChainLength,
    Constraint,
    ExcludedVolume,
    Nucleus,
    PairDistance,
    Tether,
)
from genome3d.constraints._reading import ConstraintSpec as ConstraintSpec
from genome3d.constraints._reading import as_constraints, read_constraints
from genome3d.constraints._yeast import BuddingYeast

__all__ = [
    "BuddingYeast",
    "ChainLength",
    "Constraint",
    "ExcludedVolume",
    "Nucleus",
    "PairDistance",
    "Tether",
    "as_constraints",
    "read_constraints",
]
