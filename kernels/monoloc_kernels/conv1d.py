"""1-D convolution layer. A dense layer is the special case of one tap."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.jit import kernel
from monoloc_kernels.simd import (
    LANE_COUNT,
    broadcast,
    copy_aligned,
    load,
    load_as_floats,
    load_broadcast,
    maximum,
    store,
)

# Weights, shape (output blocks, taps, inputs, block size); and each output's scale and bias.
Layer = tuple[NDArray[Any], Float32Array]

RELU, LINEAR = 0.0, -np.inf  # activations, as values of `floor`

_BLOCK_SIZE = 4 * LANE_COUNT


def pack_layer(weights: Float32Array, biases: Float32Array, *, quantize: bool = False) -> Layer:
    """Pack `weights`, shape (outputs, inputs[, taps]), padding outputs to a multiple of 64.

    `quantize` stores them as int16, which halves the memory traffic of a large layer.
    """
    weights, scales = np.atleast_3d(weights), np.ones(len(biases))
    if quantize:
        scales = np.abs(weights).max(axis=(1, 2), initial=1e-20) / np.iinfo(np.int16).max
        weights = np.rint(weights / scales[:, None, None])
    padding = 0, -len(biases) % _BLOCK_SIZE
    blocks = np.pad(weights, (padding, (0, 0), (0, 0))).reshape(-1, _BLOCK_SIZE, *weights.shape[1:])
    blocks = blocks.transpose(0, 3, 2, 1)
    packed = np.ascontiguousarray(blocks, np.int16) if quantize else copy_aligned(blocks)
    return packed, np.pad(np.array((scales, biases), np.float32), ((0, 0), padding))


@kernel
def apply_conv1d(frames: Float32Array, layer: Layer, stride: int, floor: float) -> Float32Array:
    """Convolve `frames`, shape (time, inputs), with zero padding, and clip below at `floor`."""
    weights, affine = layer
    blocks, taps, inputs, _ = weights.shape
    outputs = blocks * _BLOCK_SIZE
    assert frames.shape[1] == inputs
    result = np.empty(((len(frames) - 1) // stride + 1, outputs), np.float32)
    for block in range(blocks):
        for t in range(len(result)):
            first = t * stride - taps // 2
            a = b = c = d = broadcast(np.float32(0))
            for i in range(max(first, 0) * inputs, min(first + taps, len(frames)) * inputs):
                x = load_broadcast(frames, i)
                offset = ((block * taps - first) * inputs + i) * _BLOCK_SIZE
                a = a + x * load_as_floats(weights, offset)
                b = b + x * load_as_floats(weights, offset + LANE_COUNT)
                c = c + x * load_as_floats(weights, offset + 2 * LANE_COUNT)
                d = d + x * load_as_floats(weights, offset + 3 * LANE_COUNT)
            for index, total in enumerate((a, b, c, d)):
                column = block * _BLOCK_SIZE + index * LANE_COUNT
                total = total * load(affine, column) + load(affine, outputs + column)
                store(result, t * outputs + column, maximum(total, broadcast(np.float32(floor))))
    return result


@kernel
def apply_mlp(inputs: Float32Array, layers: tuple[Layer, ...]) -> Float32Array:
    """Return the first output for each row of `inputs`, with a ReLU between the dense `layers`."""
    for index in range(len(layers)):
        inputs = apply_conv1d(inputs, layers[index], 1, RELU if index < len(layers) - 1 else LINEAR)
    return inputs[:, 0]
