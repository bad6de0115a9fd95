"""The architecture of the verifier, the cascade's last stage: a CNN on the cells of one patch."""

import numpy as np

from monoloc.vision.detection.conv_net import (
    GatherIndices,
    Layers,
    build_conv_indices,
    prepare_layers,
)
from monoloc_kernels.fourier_hog import HARMONIC_ORDERS
from monoloc_kernels.simd import LANE_COUNT
from monoloc_kernels.verifier import RADIUS_CELLS, Verifier

# Kernel size, stride and output channels.
_CONV_LAYERS = (3, 1, 32), (3, 2, 32), (3, 1, 48), (4, 1, 64), (1, 1, LANE_COUNT)


def build_verifier(layers: Layers, aspect: float) -> Verifier:
    starts, offsets = zip(*build_verifier_indices(1), strict=True)
    return Verifier(prepare_layers(layers, get_verifier_shapes()), starts, offsets, aspect)


def get_verifier_shapes() -> list[tuple[int, int]]:
    """Return (input count, unit count) for each layer."""
    layer_indices = build_verifier_indices(1)
    return [
        (len(indices.offsets), units)
        for indices, (*_, units) in zip(layer_indices, _CONV_LAYERS, strict=True)
    ]


def build_verifier_indices(patch_count: int) -> list[GatherIndices]:
    """Return each layer's gather indices for a batch of `patch_count` patches."""
    rows, plane_count = 2 * RADIUS_CELLS + 1, 2 * len(HARMONIC_ORDERS) + 1
    grid = (
        np.arange(patch_count * rows * plane_count * rows)
        .reshape(patch_count, rows, plane_count, rows)
        .swapaxes(2, 3)
    )
    layer_indices = []
    for kernel_size, stride, units in _CONV_LAYERS:
        indices, rows = build_conv_indices(grid, kernel_size, stride)
        grid = np.arange(len(indices.starts) * units).reshape(patch_count, rows, rows, units)
        layer_indices.append(indices)
    return layer_indices
