"""Downsampling and differencing of 8-bit images, which are read in place at any row stride."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from monoloc_kernels.block_means import BLOCK_COUNT, BLOCK_WIDTHS_PX, store_block_means
from monoloc_kernels.jit import kernel

Pixels = NDArray[np.uint8]
Plane = tuple[Pixels, int, int, int]  # flat read-only pixels, height, width and row stride

MAX_BLOCK_PX, MAX_ROW_COUNT = max(BLOCK_WIDTHS_PX), 8  # the sum of a block fits in 16 bits


def to_plane(image: Pixels) -> Plane:
    """Return a view of `image` with one numba type for all layouts, so no layout recompiles."""
    (height, width), (stride, column_stride) = image.shape, image.strides
    if column_stride == 1 and stride > width:
        pixels = as_strided(image, ((height - 1) * stride + width,), (1,))
    else:
        pixels, stride = image.ravel(), width
    pixels.setflags(write=False)
    return pixels, height, width, stride


@kernel
def downsample_blocks(
    plane: Plane, block_px: int, row_count: int, top: int, left: int, rows: int, columns: int
) -> Pixels:
    """Return the means of `rows` x `columns` square blocks, starting at block (`top`, `left`).

    At most `row_count` evenly spaced rows of each block are read. It and `block_px` are powers of
    two, up to `MAX_ROW_COUNT` and `MAX_BLOCK_PX`. The blocks must be inside the plane.
    """
    pixels, _, _, stride = plane
    row_count = min(row_count, block_px)
    row_step, area = block_px // row_count, row_count * block_px
    means = np.empty((rows, columns), np.uint8)
    for row in range(rows):
        start = ((top + row) * block_px + row_step // 2) * stride + left * block_px
        if columns >= BLOCK_COUNT:
            for group in range(0, columns, BLOCK_COUNT):
                column = min(group, columns - BLOCK_COUNT)  # the last two groups may overlap
                source, target = start + column * block_px, row * columns + column
                store_block_means(
                    pixels, source, row_step * stride, row_count, block_px, means, target
                )
            continue
        for column in range(columns):
            total = area // 2
            for y in range(row_count):
                for x in range(column * block_px, (column + 1) * block_px):
                    total += int(pixels[np.uint64(start + y * row_step * stride + x)])
            means[row, column] = total // area
    return means


@kernel
def count_changes(before: Pixels, after: Pixels, mask: Pixels, threshold: int) -> int:
    """Return the number of pixels that differ by more than `threshold` where `mask` is not 0."""
    count, limit = np.int32(0), np.uint8(threshold)
    old, new, flat_mask = before.ravel(), after.ravel(), mask.ravel()
    for p in range(len(old)):
        difference = np.uint8(max(old[p], new[p]) - min(old[p], new[p]))
        count = np.int32(count + ((difference > limit) & (flat_mask[p] != 0)))
    return int(count)


@kernel
def mark_changes(
    before: Pixels, after: Pixels, contrast_fraction: float, min_threshold: float
) -> tuple[Pixels, int]:
    """Return a mask that is 255 at the changed pixels, and their count.

    A change exceeds both `min_threshold` and `contrast_fraction` of the sigma of `after`.
    """
    mask = np.empty_like(after)
    old, new, flat_mask = before.ravel(), after.ravel(), mask.ravel()
    total = sum_of_squares = 0
    for p in range(len(new)):
        total += new[p]
        sum_of_squares += int(new[p] * new[p])
    sigma = np.sqrt(max(sum_of_squares / len(new) - (total / len(new)) ** 2, 0.0))
    count, limit = np.int32(0), np.uint8(max(contrast_fraction * sigma, min_threshold))
    for p in range(len(new)):
        is_changed = np.uint8(max(old[p], new[p]) - min(old[p], new[p])) > limit
        flat_mask[p] = 255 if is_changed else 0
        count = np.int32(count + is_changed)
    return mask, int(count)


@kernel
def compute_mean_difference(
    plane: Plane, top: int, left: int, row_step: int, crop: Pixels
) -> float:
    """Return the mean absolute difference from `crop`, whose rows are `row_step` apart."""
    pixels, _, _, stride = plane
    rows, columns = crop.shape
    total = 0
    for row in range(rows):
        start, row_total = np.uint64((top + row * row_step) * stride + left), np.int32(0)
        for column in range(columns):
            new, old = pixels[start + np.uint64(column)], crop[row, column]
            row_total = np.int32(row_total + np.uint8(max(new, old) - min(new, old)))
        total += int(row_total)
    return total / crop.size
