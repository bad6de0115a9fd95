"""Resampling of C-contiguous uint8 images: halving, resizing and affine warps.

A point is x + iy in pixels from the image's top left corner.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.jit import inline, kernel
from monoloc_kernels.simd import (
    INT_VECTOR,
    LANE_COUNT,
    LANES,
    allocate_aligned,
    broadcast,
    emit_address,
    emit_broadcast,
    load,
    load_strided_uint8,
    maximum,
    minimum,
    store,
    store_uint8,
    truncate,
    typed_intrinsic,
)

Image = NDArray[np.uint8]

_MAX_BILINEAR_STEP_PX = 1.6  # a larger step aliases, so the source is halved first
_WEIGHT_STEPS = 2048  # OpenCV quantises the weights of a resize
_BLOCK_ROWS = 8  # of a warp; their intermediate arrays stay in L1
_RING_ROWS = 8  # of a resize: two groups of four source rows
_LANE_INDICES = np.arange(LANE_COUNT, dtype=np.float32)


@kernel
def halve_image(image: Image, top: int, left: int, height: int, width: int) -> Image:
    """Return the means of `height` by `width` blocks of 2 x 2 pixels from (`left`, `top`)."""
    halved = np.empty((height, width), np.uint8)
    for y in range(height):
        upper, lower = image[top + 2 * y, left:], image[top + 2 * y + 1, left:]
        for x in range(width):
            # An unsigned index avoids numba's negative-index check.
            even, odd = np.uint64(2 * x), np.uint64(2 * x + 1)
            halved[y, x] = np.uint16(upper[even] + upper[odd] + lower[even] + lower[odd] + 2) >> 2
    return halved


@kernel
def resize_image(image: Image, height: int, width: int) -> Image:
    """Resize bilinearly, with the rounding of `cv2.resize`. `image` has at least 2 x 2 pixels."""
    lefts, x_weights = _compute_neighbours(image.shape[1], width)
    tops, y_weights = _compute_neighbours(image.shape[0], height)
    resized = np.empty(height * width + LANE_COUNT, np.uint8)  # stores overrun a row
    pitch, last_row = (width + LANE_COUNT - 1) // LANE_COUNT * LANE_COUNT, len(image) - 1
    # A word holds one column of four source rows, so that a scalar load moves four pixels.
    words, neighbours = np.empty(image.shape[1], np.uint32), np.empty(2 * pitch + 1, np.uint32)
    neighbour_bytes = neighbours.view(np.uint8)
    rows, next_row = allocate_aligned(_RING_ROWS * pitch), 0  # at `width`, in 1/128 grey levels
    for y in range(height):
        while next_row <= tops[y] + 1:
            a, b = image[next_row], image[min(next_row + 1, last_row)]
            c, d = image[min(next_row + 2, last_row)], image[min(next_row + 3, last_row)]
            for x in range(len(words)):
                words[x] = a[x] | b[x] << 8 | c[x] << 16 | d[x] << 24
            for x in range(width):
                index = np.uint64(lefts[x])
                left, right = words[index], words[index + np.uint64(1)]
                neighbours[x], neighbours[np.uint64(pitch + x)] = left, right
            for byte in range(4):
                for x in range(0, width, LANE_COUNT):
                    first = load_strided_uint8(neighbour_bytes, 4 * x + byte)
                    second = load_strided_uint8(neighbour_bytes, 4 * (pitch + x) + byte)
                    blended = (first + (second - first) * load(x_weights, x)) * broadcast(128)
                    store(rows, (next_row + byte) % _RING_ROWS * pitch + x, truncate(blended))
            next_row += 4
        top, bottom = tops[y] % _RING_ROWS * pitch, (tops[y] + 1) % _RING_ROWS * pitch
        top_weight, bottom_weight = broadcast((1 - y_weights[y]) / 32), broadcast(y_weights[y] / 32)
        for x in range(0, width, LANE_COUNT):  # both terms are in quarter grey levels
            upper = truncate(load(rows, top + x) * top_weight)
            lower = truncate(load(rows, bottom + x) * bottom_weight)
            store_uint8(resized, y * width + x, (upper + lower) * broadcast(0.25))
    return resized[: height * width].reshape(height, width)


@kernel
def _compute_neighbours(source_length: int, length: int) -> tuple[NDArray[np.int64], Float32Array]:
    """Return the first source index of each resized pixel, and the weight of the next one."""
    indices, weights = np.empty(length, np.int64), np.zeros(length + LANE_COUNT, np.float32)
    for i in range(length):
        position = np.float32((i + 0.5) * source_length / length - 0.5)
        clamped = min(max(np.float64(position), 0.0), source_length - 1.0)
        indices[i] = min(int(clamped), source_length - 2)
        weights[i] = round((clamped - indices[i]) * _WEIGHT_STEPS) / _WEIGHT_STEPS
    return indices, weights


@kernel
def warp_image(
    image: Image, centre: complex, x_step: complex, y_step: complex, height: int, width: int
) -> Image:
    """Sample a grid around `centre`, with the given vectors from one pixel to the next.

    The border is replicated. An image under 2 x 2 pixels gives zeros.
    """
    warped = np.zeros(height * width + LANE_COUNT, np.uint8)  # stores overrun a row
    source_height, source_width = image.shape
    if min(source_height, source_width) < 2:
        return warped[: height * width].reshape(height, width)
    origin = centre - (0.5 + 0.5j) - (0.5 * (width - 1)) * x_step - (0.5 * (height - 1)) * y_step
    count = _BLOCK_ROWS * width + LANE_COUNT
    indices, words = np.empty(count, np.uint32), np.empty(count + 1, np.uint32)
    x_weights, y_weights = allocate_aligned(count), allocate_aligned(count)
    neighbours = words.view(np.uint8)  # 2 x 2 source pixels for each pixel of a block
    for top in range(0, height, _BLOCK_ROWS):
        row_count = min(_BLOCK_ROWS, height - top)
        for row in range(row_count):
            start, steps = origin + (top + row) * y_step, load(_LANE_INDICES, 0)
            for i in range(row * width, (row + 1) * width, LANE_COUNT):
                x = broadcast(start.real) + steps * broadcast(x_step.real)
                y = broadcast(start.imag) + steps * broadcast(x_step.imag)
                lefts, x_fractions = _split_coordinates(x, source_width)
                tops, y_fractions = _split_coordinates(y, source_height)
                _store_flat_indices(indices, i, tops, lefts, source_width)
                store(x_weights, i, x_fractions)
                store(y_weights, i, y_fractions)
                steps = steps + broadcast(LANE_COUNT)
        for i in range(row_count * width):  # on many processors, faster than gather instructions
            lower_pair = _load_pair(image, indices[i] + source_width)
            words[i] = _load_pair(image, indices[i]) | lower_pair << 16
        for i in range(0, row_count * width, LANE_COUNT):
            upper = _interpolate_pairs(neighbours, 4 * i, load(x_weights, i))
            lower = _interpolate_pairs(neighbours, 4 * i + 2, load(x_weights, i))
            store_uint8(warped, top * width + i, upper + (lower - upper) * load(y_weights, i))
    return warped[: height * width].reshape(height, width)


@kernel
def warp_patch(
    image: Image, centre: complex, pixel_step: complex, side_px: int, aspect: float
) -> Image:
    """Return a square patch around `centre`, without aliasing.

    One patch pixel to the right is the vector `pixel_step` in `image`. With `aspect` (height over
    width), the source ROI has that aspect ratio and the same area.
    """
    anisotropy, block_px = math.sqrt(aspect), 1
    while abs(pixel_step) > _MAX_BILINEAR_STEP_PX * block_px and 4 * block_px <= min(image.shape):
        block_px *= 2
    if block_px > 1:
        # Align the crop to blocks, so a static object gives the same pixels for any `centre`.
        half_px = side_px / 2 * max(anisotropy, 1 / anisotropy)
        radius = half_px * (abs(pixel_step.real) + abs(pixel_step.imag)) / block_px + 2
        centre, pixel_step = centre * (1 / block_px), pixel_step * (1 / block_px)
        top, height = _compute_span(centre.imag, radius, image.shape[0] // block_px)
        left, width = _compute_span(centre.real, radius, image.shape[1] // block_px)
        centre, top_px, left_px = centre - complex(left, top), block_px * top, block_px * left
        while block_px > 1:
            block_px //= 2
            image = halve_image(image, top_px, left_px, block_px * height, block_px * width)
            top_px = left_px = 0
    x_step, y_step = pixel_step * (1 / anisotropy), pixel_step * (1j * anisotropy)
    return warp_image(image, centre, x_step, y_step, side_px, side_px)


@inline
def _compute_span(centre: float, radius: float, length: int) -> tuple[int, int]:
    """Return the start and the size (at least 2) of `centre` ± `radius` within `length`."""
    first = min(max(int(centre - radius), 0), length - 2)
    return first, min(max(int(centre + radius) + 1, first + 2), length) - first


@inline
def _split_coordinates(coordinates: Any, length: int) -> tuple[Any, Any]:
    """Return the first neighbour's index within `length` pixels, and the next one's weight."""
    clamped = minimum(maximum(coordinates, broadcast(0.0)), broadcast(length - 1))
    first = truncate(minimum(clamped, broadcast(length - 2)))
    return first, clamped - first


@inline
def _interpolate_pairs(neighbours: Image, index: int, weights: Any) -> Any:
    left = load_strided_uint8(neighbours, index)
    return left + (load_strided_uint8(neighbours, index + 1) - left) * weights


@typed_intrinsic
def _store_flat_indices(
    _: Any, indices: Any, index: Any, rows: Any, columns: Any, width: Any
) -> Any:
    """Store `rows * width + columns` as 32-bit integers, which float32 would round."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, columns = (builder.fptosi(lanes, INT_VECTOR) for lanes in arguments[2:4])
        flat = builder.add(builder.mul(rows, emit_broadcast(builder, arguments[4])), columns)
        builder.store(
            flat, emit_address(context, builder, signature, arguments, INT_VECTOR), align=4
        )

    return types.none(indices, types.intp, LANES, LANES, types.int32), codegen


@typed_intrinsic
def _load_pair(_: Any, image: Any, index: Any) -> Any:
    """Load the pixel at the flat `index` and the next as one little-endian uint16."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            emit_address(context, builder, signature, arguments, ir.IntType(16)), align=1
        )

    return types.uint16(image, types.intp), codegen
