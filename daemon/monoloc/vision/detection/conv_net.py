"""The cascade's dense and convolutional layers, in the form that the gather-GEMM takes."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from monoloc.records import Float32Array
from monoloc_kernels.gather_gemm import Indices, gather_matmul
from monoloc_kernels.simd import copy_aligned

Layers = Sequence[Float32Array]  # each (1 + inputs, units), biases first


class GatherIndices(NamedTuple):
    """Window i of a layer's input is at the flat indices `starts[i] + offsets`."""

    starts: Indices
    offsets: Indices


def prepare_layers(layers: Layers, shapes: Sequence[tuple[int, int]]) -> tuple[Float32Array, ...]:
    """Check `layers` against `shapes` (inputs, units) and return cache-aligned copies."""
    actual = [layer.shape for layer in layers]
    expected = [(1 + inputs, units) for inputs, units in shapes]
    if actual != expected:
        raise ValueError(f"layer shapes are {actual}, expected {expected}")
    return tuple(map(copy_aligned, layers))


def build_dense_indices(row_count: int, input_count: int) -> GatherIndices:
    """Return the gather indices of a dense layer: one window per row."""
    return GatherIndices(np.arange(row_count) * input_count, np.arange(input_count))


def compute_activations(
    layers: Layers, layer_indices: Sequence[GatherIndices], inputs: Float32Array
) -> list[Float32Array]:
    """Return the inputs, then each layer's output (windows, units). The last layer has no ReLU."""
    values = [inputs.ravel()]
    for layer, indices in zip(layers, layer_indices, strict=True):
        lower_bound = 0.0 if len(values) < len(layers) else -inf
        values.append(gather_matmul(values[-1].ravel(), *indices, layer[1:], layer[0], lower_bound))
    return values


def build_conv_indices(grid: Indices, kernel_size: int, stride: int) -> tuple[GatherIndices, int]:
    """Return the gather indices of an unpadded convolution, and the side of its output.

    `grid` holds the flat indices (n, rows, columns, channels) of square images.
    """
    corners = grid[
        :, : grid.shape[1] - kernel_size + 1 : stride, : grid.shape[2] - kernel_size + 1 : stride, 0
    ]
    return GatherIndices(
        corners.flatten(), grid[0, :kernel_size, :kernel_size].flatten()
    ), corners.shape[1]
