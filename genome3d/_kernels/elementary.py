"""log2 and exp2 of vectors: short polynomials in float32, exact in float64.

Numba has no vector math library. The coefficients are least-squares fits on Chebyshev nodes,
accurate to about one unit in the last place.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from genome3d._kernels import simd
from genome3d._kernels.jit import INLINE_OPTIONS
from genome3d._kernels.simd import NumbaType, SimdVector

LN2 = float(np.log(2))  # Converts base-2 logarithms to natural ones.
_MAX_EXPONENT = 100  # Keeps the result of `exp2` a normal float32.

_VectorFunction: TypeAlias = Callable[[SimdVector], SimdVector]


def log2(x: SimdVector) -> SimdVector:
    """Return the base-2 logarithm of each lane, in a term.

    Parameters
    ----------
    x : vector
        Positive, normal floating-point numbers.

    Returns
    -------
    vector
        The logarithms, to about one unit in the last place.
    """
    return simd.exact_log2(x)


def exp2(x: SimdVector) -> SimdVector:
    """Return 2 to the power of each lane, in a term.

    Parameters
    ----------
    x : vector
        The exponents. In float32 they are clipped to [-100, 100].

    Returns
    -------
    vector
        The powers, to about one unit in the last place.
    """
    return simd.exact_exp2(x)


def _log2_float32(x: SimdVector) -> SimdVector:
    mantissa, exponent = simd.split_float32(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return exponent + ratio * (2.885391284 + square * (0.961471492 + square * 0.598955319))


def _exp2_float32(x: SimdVector) -> SimdVector:
    clipped = simd.minimum(simd.maximum(x, -_MAX_EXPONENT), _MAX_EXPONENT)
    exponent = simd.rint(clipped)
    fraction = clipped - exponent
    high_order = 0.0555089295 + fraction * (0.00967169794 + fraction * 0.00132186725)
    mantissa = 1 + fraction * (0.693146856 + fraction * (0.240222380 + fraction * high_order))
    return simd.join_float32(mantissa, exponent)


def _register_overload(exact: _VectorFunction, polynomial: _VectorFunction) -> None:
    """Compile calls of `exact` to `polynomial` where the argument is a float32 vector."""

    def select_implementation(x: NumbaType) -> _VectorFunction:
        return polynomial if x.dtype == types.float32 else exact

    overload(exact, jit_options=INLINE_OPTIONS, strict=False)(select_implementation)


_register_overload(log2, _log2_float32)
_register_overload(exp2, _exp2_float32)
