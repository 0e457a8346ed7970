"""SIMD intrinsics for lists of pairs: compression of a comparison, and gathers of records.

A record is a row of a float32 array of shape (n, `RECORD_SIZE`). A *batch* is a tuple of four
vectors that hold `LANES` whole records; `transpose_batch` converts it to a vector for each column.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature

from genome3d._kernels.simd import (
    INT32_VECTOR,
    LANES,
    IntrinsicDefinition,
    IRValue,
    NumbaType,
    VectorType,
    intrinsic,
)

RECORD_SIZE = 4  # x, y, z and one more number.

_RECORD = ir.VectorType(ir.FloatType(), RECORD_SIZE)
_BATCH = types.UniTuple(VectorType(types.float32), RECORD_SIZE)
_GROUP_LANES = 8  # The lanes that one byte of the mask covers.
# For each byte, the indices of its set bits, followed by those of the others.
_BYTE_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_BIT_INDICES = np.argsort(1 - _BYTE_BITS, axis=1, kind="stable").astype(np.uint8)


@intrinsic
def append_indices(
    _: object,
    indices: NumbaType,
    count: NumbaType,
    condition: NumbaType,
    start: NumbaType,
    end: NumbaType,
) -> IntrinsicDefinition:
    """Append ``start + lane`` for each true lane of `condition`, if it is below `end`.

    `indices` holds `count` uint32 values, and has room for `LANES` more. The new count is returned.
    """

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        array, count, condition, start, end = args
        byte_vector = ir.VectorType(cgutils.int8_t, _GROUP_LANES)
        index_vector = ir.VectorType(cgutils.int32_t, _GROUP_LANES)
        table_bytes = cgutils.make_bytearray(_SET_BIT_INDICES.tobytes())
        table = context.insert_unique_const(builder.module, ".set_bit_indices", table_bytes)
        table = builder.bitcast(table, cgutils.voidptr_t)
        data = context.make_array(indices)(context, builder, array).data

        one = cgutils.intp_t(1)
        length = builder.sub(end, start)
        is_full = builder.icmp_signed(">", length, cgutils.intp_t(LANES))
        lane_count = builder.select(is_full, cgutils.intp_t(LANES), length)
        bits = builder.zext(builder.bitcast(condition, ir.IntType(LANES)), cgutils.intp_t)
        bits = builder.and_(bits, builder.sub(builder.shl(one, lane_count), one))
        undefined = index_vector(ir.Undefined)
        first_lane = builder.insert_element(
            undefined, builder.trunc(start, cgutils.int32_t), cgutils.int32_t(0)
        )
        starts = builder.shuffle_vector(first_lane, undefined, index_vector(None))
        for first in range(0, LANES, _GROUP_LANES):
            byte = builder.and_(builder.lshr(bits, cgutils.intp_t(first)), cgutils.intp_t(255))
            row = builder.gep(table, [builder.mul(byte, cgutils.intp_t(_GROUP_LANES))])
            lanes = builder.load(builder.bitcast(row, byte_vector.as_pointer()), align=1)
            group_starts = builder.add(starts, index_vector([first] * _GROUP_LANES))
            values = builder.add(builder.zext(lanes, index_vector), group_starts)
            destination = builder.bitcast(builder.gep(data, [count]), index_vector.as_pointer())
            builder.store(values, destination, align=1)
            count = builder.add(count, builder.ctpop(byte))
        return count

    return types.intp(indices, types.intp, condition, types.intp, types.intp), lower


def _get_record_pointers(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
) -> list[IRValue]:
    """Return pointers to ``records[indices[start + lane]]``, from the first three arguments."""
    records = context.make_array(signature.args[0])(context, builder, args[0]).data
    records = builder.bitcast(records, _RECORD.as_pointer())
    indices = context.make_array(signature.args[1])(context, builder, args[1]).data
    pointers = []
    for lane in range(LANES):
        index = builder.load(builder.gep(indices, [builder.add(args[2], cgutils.intp_t(lane))]))
        pointers.append(builder.gep(records, [builder.zext(index, cgutils.intp_t)]))
    return pointers


def _select_lanes(
    builder: ir.IRBuilder, first: IRValue, second: IRValue, lanes: Sequence[int]
) -> IRValue:
    mask = ir.VectorType(cgutils.int32_t, len(lanes))(list(lanes))
    return builder.shuffle_vector(first, second, mask)


def _extract_record(builder: ir.IRBuilder, batch: IRValue, lane: int) -> IRValue:
    """Vector j of a batch holds the records j, j + 4, j + 8 and j + 12."""
    vector = builder.extract_value(batch, lane % RECORD_SIZE)
    start = lane - lane % RECORD_SIZE
    return _select_lanes(builder, vector, vector, range(start, start + RECORD_SIZE))


@intrinsic
def gather_batch(
    _: object, records: NumbaType, indices: NumbaType, start: NumbaType
) -> IntrinsicDefinition:
    """Read the records ``indices[start : start + LANES]``."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        pointers = _get_record_pointers(context, builder, signature, args)
        vectors = []
        for first in range(RECORD_SIZE):
            parts = [builder.load(pointer, align=1) for pointer in pointers[first::RECORD_SIZE]]
            while len(parts) > 1:
                lanes = range(2 * parts[0].type.count)
                halves = zip(parts[::2], parts[1::2], strict=True)
                parts = [_select_lanes(builder, low, high, lanes) for low, high in halves]
            vectors += parts
        return context.make_tuple(builder, _BATCH, vectors)

    return _BATCH(records, indices, types.intp), lower


@intrinsic
def scatter_batch(
    _: object, records: NumbaType, indices: NumbaType, start: NumbaType, batch: NumbaType
) -> IntrinsicDefinition:
    """Write the records ``indices[start : start + LANES]``."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        for lane, pointer in enumerate(_get_record_pointers(context, builder, signature, args)):
            builder.store(_extract_record(builder, args[3], lane), pointer, align=1)

    return types.void(records, indices, types.intp, _BATCH), lower


@intrinsic
def transfer_batch(
    _: object,
    records: NumbaType,
    gaining: NumbaType,
    losing: NumbaType,
    start: NumbaType,
    batch: NumbaType,
) -> IntrinsicDefinition:
    """Add `batch` to the records `gaining` from `start` on, and subtract it from those `losing`.

    An index may occur several times.
    """

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        array, gaining, losing, start, batch = args
        for indices, emit in ((gaining, builder.fadd), (losing, builder.fsub)):
            pointers = _get_record_pointers(context, builder, signature, (array, indices, start))
            for lane, pointer in enumerate(pointers):
                value = emit(builder.load(pointer, align=1), _extract_record(builder, batch, lane))
                builder.store(value, pointer, align=1)

    return types.void(records, gaining, gaining, types.intp, _BATCH), lower


@intrinsic
def transpose_batch(_: object, batch: NumbaType) -> IntrinsicDefinition:
    """Convert a batch to its four columns, or four columns to a batch."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        def interleave(first: IRValue, second: IRValue, offset: int) -> IRValue:
            pattern = (offset, LANES + offset, offset + 1, LANES + offset + 1)
            lanes = [start + lane for start in range(0, LANES, RECORD_SIZE) for lane in pattern]
            return builder.shuffle_vector(first, second, INT32_VECTOR(lanes))

        vectors = cgutils.unpack_tuple(builder, args[0])
        for _ in range(2):
            vectors = [
                interleave(vectors[index], vectors[index + 2], offset)
                for index in (0, 1)
                for offset in (0, 2)
            ]
        return context.make_tuple(builder, _BATCH, vectors)

    return _BATCH(_BATCH), lower
