"""Normalised patch sampling and subpixel template alignment.

Coordinates are in pixels of the plane, whose first pixel spans 0 to 1. Borders are replicated.
"""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.image_plane import MAX_BLOCK_PX, Plane, downsample_blocks
from monoloc_kernels.jit import kernel

TEMPLATE_SIDE = 16  # samples

_CENTRE = (TEMPLATE_SIDE - 1) / 2
_MAX_ITERATIONS = 8
_DAMPING = 0.7  # central differences underestimate gradients, so full steps overshoot
_CONVERGED_STEP = 0.01  # in samples
_ALIGNMENT_MARGIN = 5  # samples on each side of the template
_ROWS_PER_BLOCK = 4


@kernel
def _crop_downsampled(
    plane: Plane, x: float, y: float, step: float, side: int
) -> tuple[Float32Array, int, int, int]:
    """Return block means that cover `side` samples without aliasing, `block_px`, top and left.

    Blocks lie on a fixed grid, so a static object gives the same means for any `x` and `y`.
    """
    _, height, width, _ = plane
    block_px = 1
    while 2 * block_px <= min(step, height, width, MAX_BLOCK_PX):
        block_px *= 2
    radius_px = side * step / 2 + block_px
    last_row, last_column = height // block_px - 1, width // block_px - 1
    top = min(max(int((y - radius_px) / block_px), 0), last_row)
    left = min(max(int((x - radius_px) / block_px), 0), last_column)
    rows = min(max(int((y + radius_px) / block_px), top), last_row) - top + 1
    columns = min(max(int((x + radius_px) / block_px), left), last_column) - left + 1
    means = downsample_blocks(plane, block_px, int(_ROWS_PER_BLOCK), top, left, rows, columns)
    return means.astype(np.float32), block_px, top, left


@kernel
def _interpolate_patch(
    image: Float32Array, x: float, y: float, step: float, side: int
) -> Float32Array:
    """Return the normalised samples, flat."""
    height, width = image.shape
    start = -0.5 - step * (side - 1) / 2
    neighbours, fractions = np.empty((side, 2), np.uint32), np.empty(side, np.float32)
    for column in range(side):
        u = min(max(x + start + column * step, 0.0), width - 1.0)
        neighbours[column, 0], neighbours[column, 1] = int(u), min(int(u) + 1, width - 1)
        fractions[column] = u - int(u)
    patch = np.empty(side * side, np.float32)
    for row in range(side):
        v = min(max(y + start + row * step, 0.0), height - 1.0)
        top, bottom = np.uint32(v), np.uint32(min(v + 1, height - 1))
        row_fraction = np.float32(v - top)
        for column in range(side):
            left, right, fraction = neighbours[column, 0], neighbours[column, 1], fractions[column]
            above = image[top, left] + (image[top, right] - image[top, left]) * fraction
            below = image[bottom, left] + (image[bottom, right] - image[bottom, left]) * fraction
            patch[np.uint64(row * side + column)] = above + (below - above) * row_fraction
    total = sum_of_squares = np.float32(0)
    for p in range(len(patch)):
        total += patch[p]
    mean = np.float32(total / len(patch))
    for p in range(len(patch)):
        patch[p] -= mean
        sum_of_squares += patch[p] * patch[p]
    gain = np.float32(1 / np.sqrt(max(float(sum_of_squares), 1.0)))
    for p in range(len(patch)):
        patch[p] *= gain
    return patch


@kernel
def sample_patch(plane: Plane, x: float, y: float, step: float, side: int) -> Float32Array:
    """Return `side` x `side` bilinear samples `step` apart, centred on (`x`, `y`).

    The patch has zero mean and unit norm, so the dot product of two patches is their normalised
    cross-correlation (NCC).
    """
    crop, block_px, top, left = _crop_downsampled(plane, x, y, step, side)
    patch = _interpolate_patch(crop, x / block_px - left, y / block_px - top, step / block_px, side)
    return patch.reshape(side, side)


@kernel
def build_alignment_filters(template: Float32Array) -> Float32Array:
    """Return four flat images whose dot products with a patch are its NCC and Gauss-Newton step.

    The step is x and y in samples, and the relative zoom. These are nearly orthogonal, so the
    Hessian is taken as diagonal.
    """
    filters = np.zeros((4, TEMPLATE_SIDE * TEMPLATE_SIDE), np.float32)
    for p in range(filters.shape[1]):
        row, column = divmod(p, TEMPLATE_SIDE)
        filters[0, p] = template[row, column]
        if 0 < row < TEMPLATE_SIDE - 1 and 0 < column < TEMPLATE_SIDE - 1:
            filters[1, p] = (template[row, column + 1] - template[row, column - 1]) / 2
            filters[2, p] = (template[row + 1, column] - template[row - 1, column]) / 2
            filters[3, p] = filters[1, p] * (column - _CENTRE) + filters[2, p] * (row - _CENTRE)
    for k in range(1, 4):
        hessian, overlap = 1e-9, 0.0
        for p in range(filters.shape[1]):
            hessian += filters[k, p] * filters[k, p]
            overlap += filters[k, p] * filters[0, p]
        for p in range(filters.shape[1]):
            filters[k, p] = _DAMPING * (overlap * filters[0, p] - filters[k, p]) / hessian
    return filters


@kernel
def align_template(
    plane: Plane, x: float, y: float, step: float, filters: Float32Array
) -> tuple[float, float, float, float]:
    """Optimise `x`, `y` and `step` by Lucas-Kanade until the patch matches the template.

    Returns x, y, step and the NCC. It converges from about two samples away.
    """
    side, ncc = int(TEMPLATE_SIDE), np.float32(0)
    crop, block_px, top, left = _crop_downsampled(plane, x, y, step, side + 2 * _ALIGNMENT_MARGIN)
    for _ in range(_MAX_ITERATIONS):
        crop_x, crop_y = x / block_px - left, y / block_px - top
        patch = _interpolate_patch(crop, crop_x, crop_y, step / block_px, side)
        ncc = sum_x = sum_y = sum_zoom = np.float32(0)
        for p in range(len(patch)):
            ncc += filters[0, p] * patch[p]
            sum_x += filters[1, p] * patch[p]
            sum_y += filters[2, p] * patch[p]
            sum_zoom += filters[3, p] * patch[p]
        shift_x, shift_y = min(max(float(sum_x), -1.0), 1.0), min(max(float(sum_y), -1.0), 1.0)
        zoom = min(max(float(sum_zoom), -0.03), 0.03)
        x += shift_x * step
        y += shift_y * step
        step *= 1 + zoom
        if abs(shift_x) + abs(shift_y) + abs(zoom) * _CENTRE < _CONVERGED_STEP:
            break
    return x, y, step, float(ncc)
