"""Inference kernels of the range network.

`RangeModel` documents the weights.
"""

import math

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fast_math import exp, log
from monoloc_kernels.jit import kernel
from monoloc_kernels.matrix import multiply_matrices
from monoloc_kernels.range_features import BAND_COUNT
from monoloc_kernels.simd import broadcast, load, maximum, store

DILATIONS = (1, 2, 4)  # delay of each residual layer, in steps
BAND_GROUP_COUNT = 4
PRIOR_WEIGHT = 0.5

_POOLED_STEPS = 3  # at an onset; earlier steps only fill the history
_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def _add_relu(state: Float32Array, residual: Float32Array, bias: Float32Array) -> None:
    for offset in range(0, state.size, BAND_COUNT):
        activation = maximum(load(residual, offset) + load(bias, offset), broadcast(_ZERO))
        store(state, offset, load(state, offset) + activation)


@kernel
def compute_gated_sums(
    features: Float32Array,
    step_count: int,
    history: Float32Array,
    input_weights: Float32Array,
    input_bias: Float32Array,
    residual_weights: Float32Array,
    residual_biases: Float32Array,
    pooling_weights: Float32Array,
    pooling_bias: Float32Array,
) -> tuple[Float32Array, Float32Array]:
    """Return the sums of gated values and of gates by band group, over the last `_POOLED_STEPS`.

    `features` has shape (steps, features, bands), and follows `step_count` earlier steps. `history`
    is a ring buffer of each layer's inputs.
    """
    size, value_count = input_bias.size, pooling_bias.size // 2
    group_size = BAND_COUNT // BAND_GROUP_COUNT
    total = np.zeros(value_count // group_size, np.float32)
    weight = np.zeros(value_count // group_size, np.float32)
    inputs = np.empty((3 * len(input_bias), BAND_COUNT), np.float32)
    for step in range(len(features)):
        state = np.zeros(input_bias.shape, np.float32)
        _add_relu(state, multiply_matrices(input_weights, features[step]), input_bias)
        for layer in range(len(DILATIONS)):
            delayed = history[layer, (step_count + step) % DILATIONS[layer]]
            for unit in range(len(state)):
                mean, offset = _ZERO, unit * BAND_COUNT
                for band in range(BAND_COUNT):
                    mean += state[unit, band] / np.float32(BAND_COUNT)
                store(inputs, offset, load(state, offset))
                store(inputs, size + offset, load(delayed, offset))
                store(inputs, 2 * size + offset, broadcast(mean))
                store(delayed, offset, load(state, offset))
            residual = multiply_matrices(residual_weights[layer], inputs)
            _add_relu(state, residual, residual_biases[layer])
        if step < len(features) - _POOLED_STEPS:
            continue
        outputs, biases = multiply_matrices(pooling_weights, state).ravel(), pooling_bias.ravel()
        gates, gate_biases = outputs[value_count:], biases[value_count:]
        for i in range(value_count):
            gates[i] = _ONE / (_ONE + exp(np.float32(-2) * (gates[i] + gate_biases[i])))
        for i in range(value_count):
            total[i // group_size] += gates[i] * (outputs[i] + biases[i])
            weight[i // group_size] += gates[i]
    return total, weight


@kernel
def run_output_head(
    total: Float32Array,
    weight: Float32Array,
    scale: float,
    hidden_weights: Float32Array,
    hidden_bias: Float32Array,
    output_weights: Float32Array,
    output_bias: Float32Array,
) -> tuple[float, float, float, float]:
    """Return metres, log relative distance and their sigmas, from the sums times `scale`."""
    size = len(total)
    pooled = np.empty(2 * size, np.float32)
    for i in range(size):
        total_weight = np.float32(weight[i] * scale + PRIOR_WEIGHT)
        pooled[i], pooled[size + i] = total[i] * scale / total_weight, log(total_weight)
    out = np.zeros(4, np.float32)
    for unit in range(len(hidden_bias)):
        activation = hidden_bias[unit]
        for i in range(2 * size):
            activation += hidden_weights[unit, i] * pooled[i]
        for i in range(len(out)):
            out[i] += output_weights[i, unit] * max(activation, _ZERO)
    for i in range(len(out)):
        out[i] += output_bias[i]
    return math.exp(out[0]), out[1], math.exp(out[0] + out[2]), math.exp(out[3])
