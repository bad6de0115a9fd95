"""Gather-GEMM network layers and their backward pass.

Window i of `values` is `values[starts[i] + offsets]`, read in place. That form covers a dense
layer, a convolution and, with starts and offsets swapped, the gradient of their weights.
"""

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.gemm_tile import define_tiled_product
from monoloc_kernels.jit import kernel
from monoloc_kernels.simd import HAS_AVX512, LANE_COUNT, allocate_aligned, load, store

Indices = NDArray[np.int64]

_BLOCK_INPUTS = 128  # cache block: its weights stay in L1 from one tile to the next
_TILE_WINDOWS = 8 if HAS_AVX512 else 6  # the accumulators must fit in the registers
_accumulate_16_units = define_tiled_product(_TILE_WINDOWS, 16)
_accumulate_32_units = define_tiled_product(_TILE_WINDOWS, 32)
_accumulate_48_units = define_tiled_product(_TILE_WINDOWS, 48)
_accumulate_64_units_of_one_window = define_tiled_product(1, 64)


@kernel
def gather_matmul(
    values: Float32Array,
    starts: Indices,
    offsets: Indices,
    weights: Float32Array,
    biases: Float32Array,
    lower_bound: float,
) -> Float32Array:
    """Return `max(windows @ weights + biases, lower_bound)`.

    The unit count must be a multiple of `LANE_COUNT`.
    """
    window_count, input_count, unit_count = len(starts), len(offsets), len(biases)
    assert weights.shape == (input_count, unit_count) and unit_count % LANE_COUNT == 0
    sums = allocate_aligned((window_count + _TILE_WINDOWS) * unit_count)
    for window in range(window_count + _TILE_WINDOWS):
        for unit in range(0, unit_count, LANE_COUNT):
            store(sums, window * unit_count + unit, load(biases, unit))
    for first in range(0, input_count, _BLOCK_INPUTS):
        end = min(first + _BLOCK_INPUTS, input_count)
        bound = lower_bound if end == input_count else -np.inf
        block = sums, values, starts, offsets, weights, first, end, bound
        if window_count == 1 and unit_count % 64 == 0:
            _accumulate_64_units_of_one_window(*block)
        elif HAS_AVX512 and unit_count % 48 == 0:
            _accumulate_48_units(*block)
        elif HAS_AVX512 and unit_count % 32 == 0:
            _accumulate_32_units(*block)
        else:
            _accumulate_16_units(*block)
    return sums[: window_count * unit_count].reshape(window_count, unit_count)


@kernel
def backpropagate_relu(
    gradients: Float32Array, values: Float32Array, starts: Indices, offsets: Indices
) -> Float32Array:
    """Scatter-add `gradients` (windows, offsets) to the inputs, masked by `values > 0`.

    `offsets` must consist of contiguous runs of `LANE_COUNT`.
    """
    sums = np.zeros(values.size, np.float32)
    for window in range(len(starts)):
        for i in range(0, len(offsets), LANE_COUNT):
            index = starts[window] + offsets[i]
            store(sums, index, load(sums, index) + load(gradients, window * len(offsets) + i))
    flat = values.reshape(-1)
    for i in range(len(sums)):
        sums[i] *= np.float32(flat[i] > 0)
    return sums.reshape(values.shape)
