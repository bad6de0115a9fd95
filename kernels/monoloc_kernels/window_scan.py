"""The cascade's sliding-window scan of an image pyramid.

A window is identified by the flat index of its centre in plane 0 of the level's cells.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fourier_hog import (
    CELL_PX,
    FIRST_CELL_PX,
    HARMONIC_ORDERS,
    compute_harmonic_cells,
)
from monoloc_kernels.gather_gemm import Indices, gather_matmul
from monoloc_kernels.jit import inline, kernel
from monoloc_kernels.poses import LOGIT, Poses, merge_poses, regress_pose
from monoloc_kernels.pyramid import PyramidLevel, build_pyramid
from monoloc_kernels.resample import Image

LEVELS_PER_OCTAVE = 2
GRID_STRIDE = 2  # in cells


class FeatureLevel(NamedTuple):
    """The harmonic cells of one pyramid level, zero-padded by `margin` cells."""

    cells: Float32Array  # (rows, planes, columns)
    margin: int
    source: PyramidLevel


class WindowMlp(NamedTuple):
    """An MLP on the cells (planes, taps) of a window, which it accepts above `threshold_logit`."""

    taps: NDArray[np.complex128]  # x + iy from the centre, in cells
    layers: tuple[Float32Array, ...]
    rotation: complex  # the x axis of the objects that it detects
    threshold_logit: float


@kernel
def scan_pyramid(
    gray: Image,
    min_size: float,
    max_size: float,
    steered_networks: tuple[tuple[WindowMlp, WindowMlp], ...],
    margin: int,
) -> Poses:
    """Return one merged pose per cluster of accepted windows, in descending order of score.

    Each of `steered_networks` is a prefilter and a proposal network, whose taps reach at most
    `margin` cells from the centre.
    """
    accepted = []
    for source in build_pyramid(gray, min_size, max_size, LEVELS_PER_OCTAVE):
        images = source.image.reshape((1, *source.image.shape))
        level = FeatureLevel(
            compute_harmonic_cells(images, HARMONIC_ORDERS, margin)[0], margin, source
        )
        grid = compute_grid_indices(level, GRID_STRIDE)
        for prefilter, network in steered_networks:
            centres = filter_windows(prefilter, level.cells, grid)
            outputs = run_mlp(network, level.cells, centres)
            windows = compute_window_poses(level, centres, network.rotation)
            for i in range(len(centres)):
                if outputs[i, LOGIT] > network.threshold_logit:
                    centre, axis = regress_pose(windows[i, 0], windows[i, 1], outputs[i])
                    accepted.append((centre, axis, outputs[i, LOGIT]))
    poses, logits = np.empty((len(accepted), 2), np.complex128), np.empty(len(accepted), np.float32)
    for i in range(len(accepted)):
        poses[i, 0], poses[i, 1], logits[i] = accepted[i]
    return merge_poses(poses, logits)


@inline
def filter_windows(network: WindowMlp, cells: Float32Array, centres: Indices) -> Indices:
    """Return the `centres` that `network` accepts."""
    outputs, accepted, count = run_mlp(network, cells, centres), np.empty_like(centres), 0
    for i in range(len(centres)):
        accepted[count] = centres[i]
        count += outputs[i, LOGIT] > network.threshold_logit
    return accepted[:count]


@inline
def run_mlp(network: WindowMlp, cells: Float32Array, centres: Indices) -> Float32Array:
    """Return the outputs (windows, units). The last layer has no ReLU."""
    values, starts = cells.reshape(1, cells.size), centres
    offsets = compute_tap_offsets(network.taps, cells.shape[-2], cells.shape[-1])
    for depth, layer in enumerate(network.layers):
        if depth:
            starts, offsets = (
                np.arange(0, values.size, values.shape[1]),
                np.arange(0, values.shape[1], 1),
            )
        lower_bound = 0.0 if depth + 1 < len(network.layers) else -np.inf
        values = gather_matmul(
            values.reshape(values.size), starts, offsets, layer[1:], layer[0], lower_bound
        )
    return values


@kernel
def compute_tap_offsets(taps: NDArray[np.complex128], planes: int, columns: int) -> Indices:
    """Return a window's flat offsets (planes * taps) in cells of shape (rows, planes, columns)."""
    offsets = np.empty(planes * len(taps), np.int64)
    for i, tap in enumerate(taps):
        for plane in range(planes):
            offsets[plane * len(taps) + i] = (int(tap.imag) * planes + plane) * columns + int(
                tap.real
            )
    return offsets


@kernel
def compute_grid_indices(level: FeatureLevel, stride: int) -> Indices:
    """Return the windows at `stride` cells in both axes."""
    rows, planes, columns = level.cells.shape
    ys, xs = (
        range(level.margin, rows - level.margin, stride),
        range(level.margin, columns - level.margin, stride),
    )
    centres, count = np.empty(len(ys) * len(xs), np.int64), 0
    for y in ys:
        for x in xs:
            centres[count], count = y * planes * columns + x, count + 1
    return centres


@kernel
def compute_window_poses(level: FeatureLevel, centres: Indices, rotation: complex) -> Poses:
    """Return the pose of each window in the full-resolution image."""
    _, planes, columns = level.cells.shape
    origin_px = FIRST_CELL_PX - CELL_PX * level.margin
    poses = np.empty((len(centres), 2), np.complex128)
    for i, centre in enumerate(centres):
        y, x = divmod(centre, planes * columns)
        x_px, y_px = CELL_PX * x + origin_px, CELL_PX * y + origin_px
        poses[i, 0] = complex(x_px * level.source.pixel_width, y_px * level.source.pixel_height)
        poses[i, 1] = level.source.object_size * rotation
    return poses
