"""Trains the cascade's networks for classification and regression, on the inference kernels."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from monoloc.records import Float32Array
from monoloc.terminal import track_progress
from monoloc.vision.detection.conv_net import (
    GatherIndices,
    Layers,
    build_dense_indices,
    compute_activations,
)
from monoloc_kernels.gather_gemm import backpropagate_relu, gather_matmul
from monoloc_kernels.poses import LOGIT
from monoloc_kernels.simd import copy_aligned

# Inputs and their targets (n, outputs): 1 or 0 for the logit, NaN where there is no target.
Batch = tuple[Float32Array, Float32Array]

_LEARNING_RATE, _WEIGHT_DECAY, _MOMENTUM = 3e-3, 0.05, 0.9
_HUBER_WIDTH = 0.05


def initialize_layers(
    shapes: Iterable[tuple[int, int]], rng: np.random.Generator
) -> list[Float32Array]:
    """Return a random layer for each (input count, unit count) in `shapes`."""
    return [
        copy_aligned(rng.normal(0, input_count**-0.5, (1 + input_count, units)).astype(np.float32))
        for input_count, units in shapes
    ]


def fit_layers(
    layers: list[Float32Array],
    gather_indices: Sequence[GatherIndices],
    sample_batch: Callable[[], Batch],
    step_count: int,
) -> None:
    """Train `layers` in place, with a learning rate that decays to zero.

    Each update is the orthogonalised momentum (the Muon optimiser).
    """
    momenta = [np.zeros_like(layer) for layer in layers]
    for step in track_progress(range(step_count), "Fitting"):
        rate = _LEARNING_RATE * min((step + 1) / 20, 1, 1.5 * (1 - step / step_count))
        gradients = compute_gradients(layers, gather_indices, *sample_batch())
        for layer, momentum, gradient in zip(layers, momenta, gradients, strict=True):
            momentum *= _MOMENTUM
            momentum += gradient
            layer *= 1 - rate * _WEIGHT_DECAY
            layer -= _orthogonalize_matrix(gradient + _MOMENTUM * momentum) * (
                0.2 * rate * len(layer) ** 0.5
            )


def compute_gradients(
    layers: Layers,
    gather_indices: Sequence[GatherIndices],
    inputs: Float32Array,
    targets: Float32Array,
) -> list[Float32Array]:
    """Return the gradients of the summed loss: logistic for the logit, Huber for other outputs."""
    *activations, outputs = compute_activations(layers, gather_indices, inputs)
    errors = np.zeros_like(outputs)
    residuals = (outputs[:, : targets.shape[1]] - targets) / _HUBER_WIDTH
    errors[:, : targets.shape[1]] = 0.25 * np.nan_to_num(residuals).clip(-1, 1)
    errors[:, LOGIT] = 0.5 + 0.5 * np.tanh(outputs[:, LOGIT] / 2) - targets[:, LOGIT]

    gradients = []
    for layer, (starts, offsets), layer_input in reversed(
        [*zip(layers, gather_indices, activations, strict=True)]
    ):
        bias_gradient = np.ones(len(errors), np.float32) @ errors
        gradients.append(
            np.vstack(
                [
                    bias_gradient,
                    _multiply_gathered(layer_input, GatherIndices(offsets, starts), errors),
                ]
            )
        )
        if layer_input is not activations[0]:
            window_errors = _multiply_gathered(
                errors, build_dense_indices(*errors.shape), copy_aligned(layer[1:].T)
            )
            errors = backpropagate_relu(window_errors, layer_input, starts, offsets)
    return gradients[::-1]


def _multiply_gathered(
    activations: Float32Array, indices: GatherIndices, weights: Float32Array
) -> Float32Array:
    zero_biases = np.zeros(weights.shape[1], np.float32)
    return gather_matmul(activations.ravel(), *indices, weights, zero_biases, -np.inf)


def _orthogonalize_matrix(matrix: Float32Array) -> Float32Array:
    """Equalise the singular values, except the noisy ones under 1% of the largest."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
    gains = (np.abs(eigenvalues) + 1e-4 * eigenvalues[-1] + 1e-20) ** -0.5
    return np.asarray(matrix @ (eigenvectors * gains @ eigenvectors.T))
