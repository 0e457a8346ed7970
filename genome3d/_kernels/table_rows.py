"""Intrinsics that gather and scatter the rows of a table of eight columns as SIMD vectors."""

from collections.abc import Sequence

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

_ROW_WIDTH = LANES // 2  # The columns of a table. Two rows fill one vector.
_TRANSPOSE_ROUNDS = 3  # log2(_ROW_WIDTH): each round moves one bit of the column index.


@intrinsic
def gather_rows(
    _typing_context: object, table: NumbaType, row_indices: NumbaType, offset: NumbaType
) -> IntrinsicDefinition:
    """Load ``table[row_indices[offset : offset + LANES]]``, as one vector for each column."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> IRValue:
        pointers = _get_indexed_row_pointers(context, builder, signature, args)
        rows = [builder.load(pointer, align=1) for pointer in pointers]
        concatenation = INT32_VECTOR(list(range(LANES)))
        vectors = [
            builder.shuffle_vector(rows[k], rows[k + 1], concatenation) for k in range(0, LANES, 2)
        ]
        masks = [INT32_VECTOR(list(range(parity, 2 * LANES, 2))) for parity in (0, 1)]
        for _ in range(_TRANSPOSE_ROUNDS):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [builder.shuffle_vector(*pair, mask) for mask in masks for pair in pairs]
        return context.make_tuple(builder, signature.return_type, vectors)

    return_type = types.UniTuple(VectorType(table.dtype), _ROW_WIDTH)
    return return_type(table, row_indices, types.intp), lower


@intrinsic
def scatter_add_rows(
    _typing_context: object,
    table: NumbaType,
    row_indices: NumbaType,
    offset: NumbaType,
    columns: NumbaType,
) -> IntrinsicDefinition:
    """Add the vectors `columns` to the rows that `gather_rows` would load."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        vectors = cgutils.unpack_tuple(builder, args[3])
        interleaved = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
        masks = [INT32_VECTOR(interleaved[:LANES]), INT32_VECTOR(interleaved[LANES:])]
        for _ in range(_TRANSPOSE_ROUNDS):
            pairs = zip(vectors[: _ROW_WIDTH // 2], vectors[_ROW_WIDTH // 2 :], strict=True)
            vectors = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        row_mask_type = ir.VectorType(cgutils.int32_t, _ROW_WIDTH)
        pointers = _get_indexed_row_pointers(context, builder, signature, args)
        for lane, pointer in enumerate(pointers):
            row_mask = row_mask_type([lane % 2 * _ROW_WIDTH + k for k in range(_ROW_WIDTH)])
            row = builder.shuffle_vector(vectors[lane // 2], vectors[lane // 2], row_mask)
            builder.store(builder.fadd(builder.load(pointer, align=1), row), pointer, align=1)

    return types.void(table, row_indices, types.intp, columns), lower


@intrinsic
def move_row(
    _typing_context: object,
    source: NumbaType,
    source_row: NumbaType,
    target: NumbaType,
    target_row: NumbaType,
) -> IntrinsicDefinition:
    """Copy ``source[source_row]`` to ``target[target_row]``, and zero the former."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        source_pointer = _get_row_pointer(context, builder, signature.args[0], args[0], args[1])
        target_pointer = _get_row_pointer(context, builder, signature.args[2], args[2], args[3])
        builder.store(builder.load(source_pointer, align=1), target_pointer, align=1)
        builder.store(source_pointer.type.pointee(None), source_pointer, align=1)

    return types.void(source, types.intp, target, types.intp), lower


@intrinsic
def accumulate_row(
    _typing_context: object,
    target: NumbaType,
    target_row: NumbaType,
    source: NumbaType,
    source_row: NumbaType,
) -> IntrinsicDefinition:
    """Add ``source[source_row]`` to ``target[target_row]``."""

    def lower(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
    ) -> None:
        target_pointer = _get_row_pointer(context, builder, signature.args[0], args[0], args[1])
        source_pointer = _get_row_pointer(context, builder, signature.args[2], args[2], args[3])
        row_sum = builder.fadd(
            builder.load(target_pointer, align=1), builder.load(source_pointer, align=1)
        )
        builder.store(row_sum, target_pointer, align=1)

    return types.void(target, types.intp, source, types.intp), lower


def _get_row_pointer(
    context: BaseContext,
    builder: ir.IRBuilder,
    table_type: NumbaType,
    table: IRValue,
    row_index: IRValue,
) -> IRValue:
    """Return a pointer to ``table[row_index]`` as a vector of `_ROW_WIDTH` numbers."""
    data = context.make_array(table_type)(context, builder, table).data
    row_start = builder.gep(data, [builder.mul(row_index, cgutils.intp_t(_ROW_WIDTH))])
    return builder.bitcast(row_start, ir.VectorType(data.type.pointee, _ROW_WIDTH).as_pointer())


def _get_indexed_row_pointers(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[IRValue]
) -> list[IRValue]:
    """Return LANES row pointers for `args` (table, row_indices, offset). The last index repeats."""
    row_indices = context.make_array(signature.args[1])(context, builder, args[1])
    last_position = builder.sub(row_indices.nitems, cgutils.intp_t(1))
    pointers = []
    for lane in range(LANES):
        position = builder.add(args[2], cgutils.intp_t(lane))
        is_in_range = builder.icmp_signed("<", position, last_position)
        position = builder.select(is_in_range, position, last_position)
        row_index = builder.load(builder.gep(row_indices.data, [position]))
        row_index = builder.zext(row_index, cgutils.intp_t)
        pointers.append(_get_row_pointer(context, builder, signature.args[0], args[0], row_index))
    return pointers
