"""Minimizing an objective with IPOPT, with or without constraints."""

from genome3d._models.structure.constrained.stages import (
    ConstrainedResult,
    LossUpdate,
    minimize_constrained,
    minimize_unconstrained,
)

__all__ = ["ConstrainedResult", "LossUpdate", "minimize_constrained", "minimize_unconstrained"]
