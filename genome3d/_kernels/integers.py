"""Integer instructions that Numba does not expose."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from genome3d._kernels.simd import IntrinsicDefinition, IRValue, NumbaType, intrinsic


@intrinsic
def count_trailing_zeros(_: object, word: NumbaType) -> IntrinsicDefinition:
    """Return the index of the lowest set bit of a non-zero 64-bit word."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.uint64), lower


@intrinsic
def fetch_and_increment(_: object, counter: NumbaType) -> IntrinsicDefinition:
    """Atomically increment the int64 `counter[0]`, and return its previous value."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        data = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", data, cgutils.intp_t(1), "monotonic")

    return types.int64(counter), lower
