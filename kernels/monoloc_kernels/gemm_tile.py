"""The inner loops of the gather-GEMM, unrolled into LLVM IR for each shape of register tile."""

from collections.abc import Callable
from itertools import product
from typing import Any

from numba import types
from numba.core import cgutils

from monoloc_kernels.simd import FLOAT_VECTOR, LANE_COUNT, emit_broadcast, typed_intrinsic


def define_tiled_product(tile_windows: int, tile_units: int) -> Callable[..., Any]:
    """Return an intrinsic that keeps `tile_windows` by `tile_units` sums in registers.

    It adds the products of inputs `first` to `end` to `sums` (windows, units), then applies the
    lower `bound`. `tile_units` must divide the unit count, and `sums` must hold whole tiles.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, values, starts, offsets, weights = (
            context.make_array(array_type)(context, builder, array)
            for array_type, array in zip(signature.args[:5], arguments[:5], strict=True)
        )
        first, end, bound = arguments[5:]
        index_type, unit_count = first.type, builder.extract_value(weights.shape, 1)
        last_window, bounds = (
            builder.sub(starts.nitems, index_type(1)),
            emit_broadcast(builder, bound),
        )

        def emit_load(pointer: Any, index: Any) -> Any:
            return builder.load(builder.gep(pointer, [index]))

        def emit_row_addresses(matrix: Any, row: Any, unit: Any) -> list[Any]:
            start = builder.gep(matrix.data, [builder.add(builder.mul(row, unit_count), unit)])
            return [
                builder.bitcast(builder.gep(start, [index_type(i)]), FLOAT_VECTOR.as_pointer())
                for i in range(0, tile_units, LANE_COUNT)
            ]

        def emit_window_address(window: Any) -> Any:
            clamped = builder.select(
                builder.icmp_signed("<", window, last_window), window, last_window
            )
            return builder.gep(values.data, [emit_load(starts.data, clamped)])

        def emit_tile(first_window: Any, unit: Any) -> None:
            windows = [builder.add(first_window, index_type(i)) for i in range(tile_windows)]
            window_addresses = [emit_window_address(window) for window in windows]
            addresses = [a for window in windows for a in emit_row_addresses(sums, window, unit)]
            totals = [
                cgutils.alloca_once_value(builder, builder.load(a, align=4)) for a in addresses
            ]
            with cgutils.for_range(builder, end, start=first) as loop:
                offset = emit_load(offsets.data, loop.index)
                weight_row = emit_row_addresses(weights, loop.index, unit)
                vectors = [builder.load(address, align=4) for address in weight_row]
                inputs = [emit_broadcast(builder, emit_load(a, offset)) for a in window_addresses]
                for total, factors in zip(totals, product(inputs, vectors), strict=True):
                    term = builder.fmul(*factors, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )
            for address, total in zip(addresses, map(builder.load, totals), strict=True):
                is_above = builder.fcmp_ordered(">", total, bounds)
                builder.store(builder.select(is_above, total, bounds), address, align=4)

        zero, unit_step, window_step = map(index_type, (0, tile_units, tile_windows))
        with (
            cgutils.for_range_slice(builder, zero, unit_count, unit_step) as (unit, _),
            cgutils.for_range_slice(builder, zero, starts.nitems, window_step) as (window, _),
        ):
            emit_tile(window, unit)

    @typed_intrinsic
    def accumulate_product(
        _: Any,
        sums: Any,
        values: Any,
        starts: Any,
        offsets: Any,
        weights: Any,
        first: Any,
        end: Any,
        bound: Any,
    ) -> Any:
        arrays = sums, values, starts, offsets, weights
        return types.none(*arrays, types.intp, types.intp, types.float32), codegen

    return accumulate_product
