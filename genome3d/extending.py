"""The components of a new method: a term, a loss and an estimator. See the architecture page."""

from genome3d._kernels.elementary import exp2, log2
from genome3d._kernels.formulas.likelihoods import power_law
from genome3d._kernels.formulas.stress import relative_stress, stress
from genome3d._kernels.jit import inline
from genome3d._kernels.simd import maximum, minimum, sqrt, where
from genome3d._models.structure.losses import CountLoss, Loss, StressLoss
from genome3d.estimators._iterative import IterativeEstimator

__all__ = [
    "CountLoss",
    "IterativeEstimator",
    "Loss",
    "StressLoss",
    "exp2",
    "inline",
    "log2",
    "maximum",
    "minimum",
    "power_law",
    "relative_stress",
    "sqrt",
    "stress",
    "where",
]
