"""The signatures of per-pair formulas.

All arguments and results are SIMD vectors with one pair per lane, so a branch is written with
`where`. The *radial gradient* is the derivative in the distance, divided by the distance: times
the offset between two beads, it is the gradient in their coordinates. A *curvature* is a positive
estimate of a second derivative, for the preconditioner.

A **term** is the contribution of one pair to a loss. It takes the squared distance, the pair's
observation (0 where none is stored), the product of the two beads' weights, and two parameters.
It returns the value, the radial gradient, the curvature, and the derivatives in the first
parameter and in the log of the weight (0 where those cannot be fitted).

A **likelihood** is the negative log-likelihood of a count, for any model of its mean. It takes
the mean, the log of the mean over the weight, the count, and the second parameter. It returns
the value, and its derivative and its curvature in the log of the mean.

A **decay** is the factor of a mean that depends on the distance. It takes the squared distance
and the two parameters. It returns its value; and of its log, the radial gradient, the curvature
per count, and the derivative in the first parameter.
"""

from collections.abc import Callable
from typing import TypeAlias

from genome3d._kernels.simd import SimdVector

UNMEASURED = -1.0  # The observation of a pair that was not measured. The loops skip such pairs.
SOFTENING = 1e-12  # Added to squared distances, so that terms stay finite for coincident beads.

TermParameters: TypeAlias = tuple[SimdVector, SimdVector]
TermResult: TypeAlias = tuple[SimdVector, SimdVector, SimdVector, SimdVector, SimdVector]
Term: TypeAlias = Callable[[SimdVector, SimdVector, SimdVector, TermParameters], TermResult]

LikelihoodResult: TypeAlias = tuple[SimdVector, SimdVector, SimdVector]
Likelihood: TypeAlias = Callable[[SimdVector, SimdVector, SimdVector, SimdVector], LikelihoodResult]

DecayResult: TypeAlias = tuple[SimdVector, SimdVector, SimdVector, SimdVector]
Decay: TypeAlias = Callable[[SimdVector, TermParameters], DecayResult]
