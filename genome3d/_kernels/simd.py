"""A Numba type for SIMD vectors of `LANES` numbers.

LLVM's auto-vectorizer handles only some ways of writing a term, and spends much of a short row
on alias checks and remainder loops. With this type every term vectorizes, on any processor.
Arithmetic and comparisons work as in NumPy, and scalars broadcast without promoting float32.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, overload, register_model, type_callable
from numpy.typing import DTypeLike

from genome3d._kernels.jit import INLINE_OPTIONS, inline
from genome3d._typing import Array

LANES = 16  # Numbers in a vector.
STACK_VECTOR_COUNT = 32  # The length of the result of `allocate_vectors`.
INT32_VECTOR = ir.VectorType(cgutils.int32_t, LANES)  # LLVM's type of `LANES` 32-bit integers.

_CACHE_LINE_BYTES = 64
_MANTISSA_BITS = INT32_VECTOR([23] * LANES)  # Of a float32, in each lane.
_SQRT_HALF_BITS = INT32_VECTOR([0x3F3504F3] * LANES)  # The float32 sqrt(1/2), in each lane.

# These values exist only while Numba compiles, and have no static type.
SimdVector: TypeAlias = Any  # A vector inside a kernel.
NumbaType: TypeAlias = Any  # The type of an argument of an intrinsic.
IRValue: TypeAlias = Any  # A value or a type in LLVM's intermediate representation.

Lowering: TypeAlias = Callable[[BaseContext, ir.IRBuilder, Signature, Sequence[IRValue]], IRValue]
IntrinsicDefinition: TypeAlias = tuple[Signature, Lowering]
_BinaryEmitter: TypeAlias = Callable[[ir.IRBuilder, IRValue, IRValue], IRValue]
_Index = TypeVar("_Index", int, Array)

# Numba's stubs give an intrinsic its definition's signature, typing context included.
intrinsic: Any = extending.intrinsic


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate zeros aligned to a cache line, so that no vector straddles two lines."""
    byte_count = int(np.prod(shape)) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)


@inline
def round_down_to_lanes(index: _Index) -> _Index:
    """Round down to a multiple of `LANES`."""
    return index // LANES * LANES


@inline
def round_up_to_lanes(index: _Index) -> _Index:
    """Round up to a multiple of `LANES`."""
    return round_down_to_lanes(index + LANES - 1)


def get_padded_width(length: int) -> int:
    """Round up to an odd number of vectors, which maps adjacent rows to different cache sets."""
    return round_up_to_lanes(length) | LANES


class VectorType(types.Type):
    """The Numba type of `LANES` numbers of type `dtype`."""

    def __init__(self, dtype: NumbaType) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        element_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element_type, LANES))


def _find_vector_type(*argument_types: NumbaType) -> NumbaType:
    """Return the first `VectorType` of `argument_types`, or None."""
    return next((item for item in argument_types if isinstance(item, VectorType)), None)


def _broadcast(
    context: BaseContext,
    builder: ir.IRBuilder,
    value: IRValue,
    value_type: NumbaType,
    vector_type: VectorType,
) -> IRValue:
    """Cast a scalar and repeat it in every lane. A vector is returned unchanged."""
    if isinstance(value_type, VectorType):
        return value
    undefined = context.get_value_type(vector_type)(ir.Undefined)
    scalar = context.cast(builder, value, value_type, vector_type.dtype)
    first_lane = builder.insert_element(undefined, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first_lane, undefined, INT32_VECTOR(None))


def _get_vector_pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    array_type: NumbaType,
    array: IRValue,
    index: IRValue,
) -> IRValue:
    """Return a pointer to the vector at the flat `index` of a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    pointer_type = context.get_value_type(VectorType(array_type.dtype)).as_pointer()
    return builder.bitcast(builder.gep(data, [index]), pointer_type)


# Binary operations


def maximum(a: SimdVector, b: SimdVector) -> SimdVector:
    """Return the element-wise maximum, in a term or in NumPy.

    Parameters
    ----------
    a, b : vector, array or float
        The operands. Scalars broadcast.

    Returns
    -------
    vector, array or float
        The larger operand in each lane.
    """
    return np.maximum(a, b)


def minimum(a: SimdVector, b: SimdVector) -> SimdVector:
    """Return the element-wise minimum, in a term or in NumPy.

    Parameters
    ----------
    a, b : vector, array or float
        The operands. Scalars broadcast.

    Returns
    -------
    vector, array or float
        The smaller operand in each lane.
    """
    return np.minimum(a, b)


def _register_binary(
    function: Callable[..., Any], emit: _BinaryEmitter, result_type: VectorType | None = None
) -> None:
    """Implement `function` for two vectors, and for a vector and a scalar in either order."""

    def infer_type(a: NumbaType, b: NumbaType) -> NumbaType:
        vector_type = _find_vector_type(a, b)
        if vector_type is None:
            return None
        return result_type or vector_type

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        vector_type = _find_vector_type(*signature.args)
        left = _broadcast(context, builder, args[0], signature.args[0], vector_type)
        right = _broadcast(context, builder, args[1], signature.args[1], vector_type)
        return emit(builder, left, right)

    type_callable(function)(lambda _: infer_type)
    lower_builtin(function, VectorType, VectorType)(lower)
    lower_builtin(function, VectorType, types.Number)(lower)
    lower_builtin(function, types.Number, VectorType)(lower)


def _register_comparison(function: Callable[..., Any], symbol: str) -> None:
    def emit(builder: ir.IRBuilder, a: IRValue, b: IRValue) -> IRValue:
        return builder.fcmp_ordered(symbol, a, b)

    _register_binary(function, emit, result_type=VectorType(types.boolean))


def _register_scalar_overload(function: Callable[..., Any], builtin: Callable[..., Any]) -> None:
    """Implement `function` for two scalars, in the precision of the first float among them."""

    def select_implementation(a: NumbaType, b: NumbaType) -> Callable[..., float] | None:
        if not (isinstance(a, types.Number) and isinstance(b, types.Number)):
            return None
        cast = a if isinstance(a, types.Float) else b
        return lambda a, b: builtin(cast(a), cast(b))

    overload(function, jit_options=INLINE_OPTIONS, strict=False)(select_implementation)


def _emit_maximum(builder: ir.IRBuilder, a: IRValue, b: IRValue) -> IRValue:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_minimum(builder: ir.IRBuilder, a: IRValue, b: IRValue) -> IRValue:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


_register_binary(operator.add, ir.IRBuilder.fadd)
_register_binary(operator.iadd, ir.IRBuilder.fadd)
_register_binary(operator.sub, ir.IRBuilder.fsub)
_register_binary(operator.mul, ir.IRBuilder.fmul)
_register_binary(operator.truediv, ir.IRBuilder.fdiv)
_register_binary(maximum, _emit_maximum)
_register_binary(minimum, _emit_minimum)
_register_comparison(operator.lt, "<")
_register_comparison(operator.gt, ">")
_register_comparison(operator.ge, ">=")
_register_comparison(operator.ne, "!=")
_register_scalar_overload(maximum, max)
_register_scalar_overload(minimum, min)


# Unary operations


type_callable(operator.neg)(lambda _: lambda x: _find_vector_type(x))


@lower_builtin(operator.neg, VectorType)
def _lower_negation(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
) -> IRValue:
    return builder.fneg(args[0])


def _make_llvm_lowering(name: str) -> Lowering:
    """Return the lowering that calls LLVM's element-wise function `name` on one vector."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        llvm_type = args[0].type
        function_type = ir.FunctionType(llvm_type, [llvm_type])
        full_name = f"llvm.{name}.v{LANES}{llvm_type.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
        return builder.call(function, args)

    return lower


@intrinsic
def sqrt(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Return the square root of each lane, in a term.

    Parameters
    ----------
    x : vector
        Non-negative values.

    Returns
    -------
    vector
        The square roots.
    """
    return x(x), _make_llvm_lowering("sqrt")


@intrinsic
def rint(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Round each lane to the nearest integer."""
    return x(x), _make_llvm_lowering("rint")


@intrinsic
def exact_log2(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Call the C library's log2 on each lane."""
    return x(x), _make_llvm_lowering("log2")


@intrinsic
def exact_exp2(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Call the C library's exp2 on each lane."""
    return x(x), _make_llvm_lowering("exp2")


@intrinsic
def split_float32(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Return m in [sqrt(1/2), sqrt(2)) and the integer e such that x = m * 2^e."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        bits = builder.bitcast(args[0], INT32_VECTOR)
        integer_exponent = builder.ashr(builder.sub(bits, _SQRT_HALF_BITS), _MANTISSA_BITS)
        mantissa_bits = builder.sub(bits, builder.shl(integer_exponent, _MANTISSA_BITS))
        mantissa = builder.bitcast(mantissa_bits, args[0].type)
        exponent = builder.sitofp(integer_exponent, args[0].type)
        return context.make_tuple(builder, signature.return_type, (mantissa, exponent))

    return types.UniTuple(x, 2)(x), lower


@intrinsic
def join_float32(_: object, mantissa: NumbaType, exponent: NumbaType) -> IntrinsicDefinition:
    """Return mantissa * 2^exponent, for an integer-valued exponent that does not overflow."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        exponent_bits = builder.shl(builder.fptosi(args[1], INT32_VECTOR), _MANTISSA_BITS)
        bits = builder.add(builder.bitcast(args[0], INT32_VECTOR), exponent_bits)
        return builder.bitcast(bits, args[0].type)

    return mantissa(mantissa, exponent), lower


# Selection and broadcasting


@intrinsic
def where(_: object, condition: NumbaType, yes: NumbaType, no: NumbaType) -> IntrinsicDefinition:
    """Select lane by lane, in a term.

    Parameters
    ----------
    condition : vector of bool
        The result of a comparison.
    yes, no : vector or float
        The values where `condition` is true and false. At least one must be a vector.

    Returns
    -------
    vector
        The selected values.
    """
    vector_type = _find_vector_type(yes, no)

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        if_true = _broadcast(context, builder, args[1], yes, vector_type)
        if_false = _broadcast(context, builder, args[2], no, vector_type)
        return builder.select(args[0], if_true, if_false)

    return vector_type(condition, yes, no), lower


@intrinsic
def splat(_: object, value: NumbaType) -> IntrinsicDefinition:
    """Repeat a scalar in every lane."""
    vector_type = VectorType(value)

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        return _broadcast(context, builder, args[0], value, vector_type)

    return vector_type(value), lower


@intrinsic
def full_like(_: object, x: NumbaType, value: NumbaType) -> IntrinsicDefinition:
    """Repeat a scalar in every lane of a vector of the type of `x`."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        return _broadcast(context, builder, args[1], value, x)

    return x(x, value), lower


# Reductions


def _make_reduction_lowering(emit: _BinaryEmitter) -> Lowering:
    """Return the lowering of a pairwise reduction over the lanes, in a fixed order."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        value = args[0]
        while value.type.count > 1:
            half = value.type.count // 2
            mask_type = ir.VectorType(cgutils.int32_t, half)
            low = builder.shuffle_vector(value, value, mask_type(list(range(half))))
            high = builder.shuffle_vector(value, value, mask_type(list(range(half, 2 * half))))
            value = emit(builder, low, high)
        return builder.extract_element(value, cgutils.int32_t(0))

    return lower


@intrinsic
def reduce_sum(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Return the sum of the lanes."""
    return x.dtype(x), _make_reduction_lowering(ir.IRBuilder.fadd)


@intrinsic
def reduce_min(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Return the minimum of the lanes."""
    return x.dtype(x), _make_reduction_lowering(_emit_minimum)


@intrinsic
def reduce_any(_: object, condition: NumbaType) -> IntrinsicDefinition:
    """Return whether a comparison is true in any lane."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        bits = builder.bitcast(args[0], ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(condition), lower


def _add_halves(builder: ir.IRBuilder, first: IRValue, second: IRValue, width: int) -> IRValue:
    """Concatenate two vectors, and add the two halves of each group of `width` lanes."""
    low_lanes = [lane for lane in range(2 * LANES) if lane % width < width // 2]
    high_lanes = [lane + width // 2 for lane in low_lanes]
    low = builder.shuffle_vector(first, second, INT32_VECTOR(low_lanes))
    high = builder.shuffle_vector(first, second, INT32_VECTOR(high_lanes))
    return builder.fadd(low, high)


@intrinsic
def store_sums(
    _: object, array: NumbaType, row: NumbaType, vectors: NumbaType
) -> IntrinsicDefinition:
    """Write the lane sums of four vectors to `array[row]`, where `array` has four columns.

    This takes a third of the shuffles of four calls of `reduce_sum`.
    """

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        a, b, c, d = cgutils.unpack_tuple(builder, args[2])
        first_pair = _add_halves(builder, a, b, LANES)
        second_pair = _add_halves(builder, c, d, LANES)
        sums = _add_halves(builder, first_pair, second_pair, LANES // 2)
        for width in (LANES // 4, LANES // 8):
            sums = _add_halves(builder, sums, sums, width)
        first_lanes = ir.VectorType(cgutils.int32_t, 4)([0, 1, 2, 3])
        result = builder.shuffle_vector(sums, sums, first_lanes)
        index = builder.mul(args[1], cgutils.intp_t(4))
        pointer = _get_vector_pointer(context, builder, array, args[0], index)
        builder.store(result, builder.bitcast(pointer, result.type.as_pointer()), align=1)

    return types.void(array, types.intp, vectors), lower


# Memory access. Indices are flat, arrays are contiguous, and bounds are not checked.


@intrinsic
def load(_: object, array: NumbaType, index: NumbaType) -> IntrinsicDefinition:
    """Read the `LANES` numbers that start at `index`."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        return builder.load(_get_vector_pointer(context, builder, array, *args), align=1)

    return VectorType(array.dtype)(array, types.intp), lower


@intrinsic
def allocate_vectors(_: object, x: NumbaType) -> IntrinsicDefinition:
    """Return a pointer to `STACK_VECTOR_COUNT` uninitialized vectors like `x`, on the stack."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        return cgutils.alloca_once(builder, args[0].type, size=STACK_VECTOR_COUNT)

    return types.CPointer(x)(x), lower


@intrinsic
def load_scalar(_: object, array: NumbaType, index: NumbaType) -> IntrinsicDefinition:
    """Read the number at `index`, without the wraparound of a negative index."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [args[1]]))

    return array.dtype(array, types.intp), lower


@intrinsic
def store(_: object, array: NumbaType, index: NumbaType, x: NumbaType) -> IntrinsicDefinition:
    """Write the vector `x` to the `LANES` numbers that start at `index`."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        pointer = _get_vector_pointer(context, builder, array, args[0], args[1])
        builder.store(args[2], pointer, align=1)

    return types.void(array, types.intp, VectorType(array.dtype)), lower


@intrinsic
def prefetch(_: object, array: NumbaType, index: NumbaType) -> IntrinsicDefinition:
    """Prefetch the cache line at `index`, which may be out of bounds."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        pointer = _get_vector_pointer(context, builder, array, *args)
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        # LLVM's codes for: a read access, the highest locality, the data cache.
        flags = [cgutils.int32_t(code) for code in (0, 3, 1)]
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.void(array, types.intp), lower


@inline
def fill_zeros(array: Array, start: int, end: int) -> None:
    """Write zero vectors from `start` up to `end`, rounded up to a whole vector."""
    for index in range(start, end, LANES):
        store(array, index, splat(array.dtype.type(0)))
