"""A SIMD intrinsic that averages adjacent blocks of 8-bit pixels.

Numba's own vectorisation of these loops widens the sums to 64 bits, and is several times slower.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BLOCK_COUNT = 16
BLOCK_WIDTHS_PX = 1, 2, 4, 8, 16, 32

_BYTES = ir.VectorType(ir.IntType(8), BLOCK_COUNT)
_SUMS = ir.VectorType(ir.IntType(16), BLOCK_COUNT)


def _emit_pair_sums(builder: Any, vector: Any) -> Any:
    """Add adjacent lanes, giving half as many lanes of twice the width."""
    bit_count, count = vector.type.element.width, vector.type.count // 2
    wide = ir.VectorType(ir.IntType(2 * bit_count), count)
    pairs = builder.bitcast(vector, wide)
    low = builder.and_(pairs, wide([2**bit_count - 1] * count))
    return builder.add(low, builder.lshr(pairs, wide([bit_count] * count)))


def _emit_block_sums(builder: Any, address: Any, stride: Any, row_count: Any, width_px: int) -> Any:
    row_type = ir.VectorType(ir.IntType(8), BLOCK_COUNT * width_px)
    sums_type = ir.VectorType(ir.IntType(16), max(row_type.count // 2, BLOCK_COUNT))
    accumulator = cgutils.alloca_once_value(builder, sums_type(None))
    with cgutils.for_range(builder, row_count) as loop:
        row_address = builder.gep(address, [builder.mul(loop.index, stride)])
        row = builder.load(builder.bitcast(row_address, row_type.as_pointer()), align=1)
        row = _emit_pair_sums(builder, row) if width_px > 1 else builder.zext(row, _SUMS)
        builder.store(builder.add(builder.load(accumulator), row), accumulator)
    sums = builder.load(accumulator)
    while sums.type != _SUMS:
        sums = _emit_pair_sums(builder, sums)
        sums = builder.trunc(sums, ir.VectorType(ir.IntType(16), sums.type.count))
    return sums


def _store_block_means(
    _: Any,
    pixels: Any,
    start: Any,
    stride: Any,
    row_count: Any,
    width_px: Any,
    means: Any,
    index: Any,
) -> Any:
    """Store the rounded means of `BLOCK_COUNT` blocks at the flat `index` of `means`.

    The first block begins at `start`. Each has `row_count` rows, `stride` apart, and one of
    `BLOCK_WIDTHS_PX`. Its area is a power of two, up to 256.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def emit_address(position: int) -> Any:
            array = context.make_array(signature.args[position])
            data = array(context, builder, arguments[position]).data
            return builder.gep(data, [arguments[position + 1]])

        source, target = emit_address(0), builder.bitcast(emit_address(5), _BYTES.as_pointer())
        stride, row_count, width_px = arguments[2:5]
        area = builder.trunc(builder.mul(row_count, width_px), _SUMS.element)
        shift = builder.cttz(area, cgutils.true_bit)
        shifts, halves = (
            builder.shuffle_vector(
                builder.insert_element(_SUMS(None), value, cgutils.int32_t(0)),
                _SUMS(None),
                ir.VectorType(cgutils.int32_t, BLOCK_COUNT)(None),
            )
            for value in (shift, builder.lshr(area, area.type(1)))
        )
        for width in BLOCK_WIDTHS_PX:
            with builder.if_then(builder.icmp_signed("==", width_px, width_px.type(width))):
                sums = _emit_block_sums(builder, source, stride, row_count, width)
                rounded = builder.lshr(builder.add(sums, halves), shifts)
                builder.store(builder.trunc(rounded, _BYTES), target, align=1)

    return types.none(pixels, *[types.intp] * 4, means, types.intp), codegen


store_block_means = cast(Callable[..., None], intrinsic(_store_block_means))
