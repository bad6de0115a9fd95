"""Inference for a multilayer perceptron (MLP), shared by the jaw model and the place model."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.conv1d import apply_mlp, pack_layer


class Mlp:
    """Dense layers with a ReLU between them, and one linear output."""

    def __init__(self, layers: Iterable[tuple[Float32Array, Float32Array]]) -> None:
        """Each of `layers` is its weights, shape (inputs, outputs), and its biases."""
        packed = []
        padding = 0  # the kernel appends zero outputs, which the next layer must accept as inputs
        for weights, biases in layers:
            packed.append(pack_layer(np.pad(weights.T, ((0, 0), (0, padding))), biases))
            padding = packed[-1][1].shape[1] - len(biases)
        self._layers = tuple(packed)

    def compute_outputs(self, inputs: NDArray[np.floating]) -> Float32Array:
        """Return one value for each row of `inputs`, shape (rows, inputs)."""
        return apply_mlp(np.ascontiguousarray(inputs, np.float32), self._layers)
