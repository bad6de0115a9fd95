"""A 16-lane float32 SIMD type for numba, so that kernels keep accumulators in registers.

Numba vectorises simple loops, but spills the accumulators of nested ones. `Lanes` is LLVM's generic
`<16 x float>`: one AVX-512 register, two of AVX2 or four of NEON. It supports +, -, * and /. Arrays
must be C-contiguous; indices are flat and are not bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from monoloc_kernels.jit import kernel

LANE_COUNT = 16
# With AVX-512 the registers hold 32 `Lanes`; with AVX2 or NEON they hold 8.
HAS_AVX512 = "+avx512f" in (
    get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)

FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
INT_VECTOR = ir.VectorType(ir.IntType(32), LANE_COUNT)


class Lanes(types.Type):  # type: ignore[misc]
    """The numba type of a SIMD vector."""


LANES = Lanes("Lanes")
register_model(Lanes)(
    lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, FLOAT_VECTOR)
)


def copy_aligned(array: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a copy aligned to a cache line, so that no vector load crosses two."""
    buffer = np.empty(array.size + LANE_COUNT, np.float32)
    offset = -buffer.ctypes.data // buffer.itemsize % LANE_COUNT
    copy = buffer[offset : offset + array.size].reshape(array.shape)
    copy[...] = array
    return copy


@kernel
def allocate_aligned(count: int) -> NDArray[np.float32]:
    """Return `count` uninitialised floats aligned to a cache line, with one vector to spare."""
    buffer = np.empty(count + 2 * LANE_COUNT, np.float32)
    offset = -np.int64(buffer.ctypes.data) // buffer.itemsize % LANE_COUNT
    return buffer[offset : offset + count]


def typed_intrinsic(typing: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typing))


def emit_address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), pointee.as_pointer())


def emit_broadcast(builder: Any, value: Any) -> Any:
    vector_type = ir.VectorType(value.type, LANE_COUNT)
    first = builder.insert_element(vector_type(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, INT_VECTOR(None))


@typed_intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """Broadcast `value` to every lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit_broadcast(builder, arguments[0])

    return LANES(types.float32), codegen


@typed_intrinsic
def load_broadcast(_: Any, floats: Any, index: Any) -> Any:
    """Broadcast the float32 at `index` to every lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = emit_address(context, builder, signature, arguments, ir.FloatType())
        return emit_broadcast(builder, builder.load(address))

    return LANES(floats, types.intp), codegen


@typed_intrinsic
def load(_: Any, floats: Any, index: Any) -> Any:
    """Load 16 float32 starting at `index`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            emit_address(context, builder, signature, arguments, FLOAT_VECTOR), align=4
        )

    return LANES(floats, types.intp), codegen


@typed_intrinsic
def load_as_floats(_: Any, values: Any, index: Any) -> Any:
    """Load 16 float32 or signed integers starting at `index`, as floats."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(context.get_data_type(values.dtype), LANE_COUNT)
        address = emit_address(context, builder, signature, arguments, vector)
        loaded = builder.load(address, align=1)
        return loaded if vector == FLOAT_VECTOR else builder.sitofp(loaded, FLOAT_VECTOR)

    return LANES(values, types.intp), codegen


@typed_intrinsic
def load_strided_uint8(_: Any, pixels: Any, index: Any) -> Any:
    """Load 16 uint8 at a stride of 4, starting at `index`, as floats. Reads 64 bytes."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = ir.VectorType(ir.IntType(32), LANE_COUNT)  # little-endian: the first byte is lowest
        loaded = builder.load(emit_address(context, builder, signature, arguments, words), align=1)
        return builder.sitofp(builder.and_(loaded, words([255] * LANE_COUNT)), FLOAT_VECTOR)

    return LANES(pixels, types.intp), codegen


@typed_intrinsic
def store(_: Any, floats: Any, index: Any, lanes: Any) -> Any:
    """Store 16 float32 starting at `index`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = emit_address(context, builder, signature, arguments, FLOAT_VECTOR)
        builder.store(arguments[2], address, align=4)

    return types.none(floats, types.intp, LANES), codegen


@typed_intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    """Return the square root of each lane."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR])
        function = cgutils.get_or_insert_function(
            builder.module, function_type, f"llvm.sqrt.v{LANE_COUNT}f32"
        )
        return builder.call(function, arguments)

    return LANES(LANES), codegen


def _create_selection(comparison: str) -> Callable[..., Any]:
    """Return an intrinsic that takes each lane from the first operand where `comparison` holds."""

    @typed_intrinsic
    def select_lanes(_: Any, first: Any, second: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *arguments), *arguments)

        return LANES(LANES, LANES), codegen

    return select_lanes


maximum, minimum = _create_selection(">"), _create_selection("<")


@typed_intrinsic
def reciprocal_sqrt(_: Any, lanes: Any) -> Any:
    """Return 1 / sqrt of each positive lane, by a refined estimate where that is faster."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR])
        function = cgutils.get_or_insert_function(
            builder.module, function_type, f"llvm.sqrt.v{LANE_COUNT}f32"
        )
        root = builder.call(function, arguments, fastmath=["fast"])
        return builder.fdiv(FLOAT_VECTOR([1.0] * LANE_COUNT), root, flags=["fast"])

    return LANES(LANES), codegen


@typed_intrinsic
def store_uint8(_: Any, pixels: Any, index: Any, lanes: Any) -> Any:
    """Round 16 lanes in [0, 255] and store them as uint8, starting at `index`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte_vector = ir.VectorType(ir.IntType(8), LANE_COUNT)
        rounded = builder.fptosi(
            builder.fadd(arguments[2], FLOAT_VECTOR([0.5] * LANE_COUNT)), INT_VECTOR
        )
        address = emit_address(context, builder, signature, arguments, byte_vector)
        builder.store(builder.trunc(rounded, byte_vector), address, align=1)

    return types.none(pixels, types.intp, LANES), codegen


@typed_intrinsic
def rotate_lanes(_: Any, lanes: Any) -> Any:
    """Return lanes 1 to 15, then lane 0."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.shuffle_vector(
            *arguments, *arguments, INT_VECTOR([*range(1, LANE_COUNT), 0])
        )

    return LANES(LANES), codegen


@typed_intrinsic
def truncate(_: Any, lanes: Any) -> Any:
    """Round each lane towards zero. The results must fit in int32."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(builder.fptosi(arguments[0], INT_VECTOR), FLOAT_VECTOR)

    return LANES(LANES), codegen


def _register_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=["contract"])

    type_callable(operation)(lambda _: lambda a, b: LANES if a == b == LANES else None)
    lower_builtin(operation, Lanes, Lanes)(codegen)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")
