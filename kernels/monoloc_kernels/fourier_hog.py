"""Fourier HOG fields: gradient harmonics |d| exp(i m θ), pooled into cells and normalised.

An image is processed in vertical strips, whose SIMD lanes run along the cells of a row. A band is
the `CELL_PX` pixel rows between two cell centres, and a phase is one such pixel column.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.jit import inline, kernel
from monoloc_kernels.simd import (
    LANE_COUNT,
    allocate_aligned,
    broadcast,
    load,
    load_strided_uint8,
    reciprocal_sqrt,
    rotate_lanes,
    store,
)

CELL_PX = 4
FIRST_CELL_PX = 5  # from the image edge to the centre of the first cell
HARMONIC_ORDERS = 1, 2, 3, 4  # of the cascade
NOISE_FLOOR = 1.5  # grey levels per two pixels; regularises the contrast normalisation

Quad = tuple[Any, Any, Any, Any]  # one vector for each pixel row of a band

_BLUR_RADIUS = 2  # cells, of the contrast normalisation
_STRIP_CELLS = LANE_COUNT - 1  # a cell spans two lanes


@kernel
def compute_harmonic_cells(
    images: NDArray[np.uint8], orders: tuple[int, ...], margin: int
) -> Float32Array:
    """Return the fields (n, rows, planes, columns) of `images` (n, height, width).

    Plane 0 is order m = 0; planes 2m - 1 and 2m are the real and imaginary parts of order m, with θ
    measured from x towards y. A cell is a triangular mean over 8 x 8 pixels, divided by the local
    mean of plane 0. The result is zero-padded by `margin` cells.

    `orders` is (1, 2, ...). Its length is part of its type, so the loops over planes unroll.
    """
    image_count, height, width = images.shape
    rows, columns = (height - 2) // CELL_PX - 1, (width - 2) // CELL_PX - 1
    planes, padded_rows, padded_columns = (
        2 * len(orders) + 1,
        rows + 2 * margin,
        columns + 2 * margin,
    )
    strip_count = (columns + _STRIP_CELLS - 1) // _STRIP_CELLS
    pitch = strip_count * _STRIP_CELLS + 2 * _BLUR_RADIUS + 1
    cell_count = image_count * padded_rows * planes * padded_columns
    cells = np.zeros(cell_count + LANE_COUNT, np.float32)  # stores overrun a row

    source = images.reshape(image_count, height * width)
    pixels = np.zeros(height * width + 2 * CELL_PX * LANE_COUNT, np.uint8)  # loads overrun a row
    pooled = allocate_aligned(strip_count * rows * planes * LANE_COUNT)
    energy = np.zeros(
        (rows + 2 * _BLUR_RADIUS) * pitch + LANE_COUNT, np.float32
    )  # plane 0, zero-padded
    blurred = allocate_aligned(rows * pitch)
    gains = allocate_aligned(strip_count * LANE_COUNT)
    mask = np.zeros(pitch, np.float32)  # 1 for the lanes that hold a column
    mask[:columns] = 1

    for n in range(image_count):
        for i in range(height * width):
            pixels[i] = source[n, i]
        for strip in range(strip_count):
            left, start = strip * _STRIP_CELLS, strip * rows * planes * LANE_COUNT
            _pool_strip(pixels, width, CELL_PX * left, rows, orders, pooled, start)
            for row in range(rows):
                inside = load(pooled, start + row * planes * LANE_COUNT) * load(mask, left)
                store(energy, (row + _BLUR_RADIUS) * pitch + _BLUR_RADIUS + left, inside)
        for i in range(0, rows * pitch, LANE_COUNT):
            store(blurred, i, _apply_binomial_filter(energy, i, pitch))
        for row in range(rows):
            first = (n * padded_rows + margin + row) * planes * padded_columns + margin
            for strip in range(strip_count):
                left = strip * _STRIP_CELLS
                contrast = _apply_binomial_filter(blurred, row * pitch + left, 1)
                gain = load(mask, left) / (contrast + broadcast(NOISE_FLOOR))
                store(gains, strip * LANE_COUNT, gain)
            # In ascending order, so that each store replaces the overrun of the one before.
            for plane in range(planes):
                for strip in range(strip_count):
                    lanes = load(pooled, ((strip * rows + row) * planes + plane) * LANE_COUNT)
                    index = first + plane * padded_columns + strip * _STRIP_CELLS
                    store(cells, index, lanes * load(gains, strip * LANE_COUNT))
    return cells[:cell_count].reshape(image_count, padded_rows, planes, padded_columns)


@kernel
def _pool_strip(
    pixels: NDArray[np.uint8],
    width: int,
    left_px: int,
    rows: int,
    orders: tuple[int, ...],
    pooled: Float32Array,
    start: int,
) -> None:
    """Write one strip's cells (rows, planes, lanes) to `pooled`, from index `start`."""
    # Both are (planes, phases, lanes): the vertical sums above a band, and those below it so far.
    planes, plane_step = 2 * len(orders) + 1, CELL_PX * LANE_COUNT
    sums, carry = allocate_aligned(planes * plane_step), allocate_aligned(planes * plane_step)
    for index in range(0, len(carry), LANE_COUNT):
        store(carry, index, broadcast(0.0))
    for band in range(rows + 1):
        for phase in range(CELL_PX):
            pixel = (CELL_PX * band + 1) * width + left_px + phase + 1
            dx, dy, magnitude, twice_cos = _transpose_quads(
                _compute_gradient(pixels, pixel, width),
                _compute_gradient(pixels, pixel + width, width),
                _compute_gradient(pixels, pixel + 2 * width, width),
                _compute_gradient(pixels, pixel + 3 * width, width),
            )
            index, zero = phase * LANE_COUNT, broadcast(0.0)
            _accumulate_band(magnitude, sums, carry, index)
            # Chebyshev's recurrence gives each order from the two before it.
            real, previous = dx, magnitude
            for plane in range(1, planes, 2):
                _accumulate_band(real, sums, carry, index + plane * plane_step)
                real, previous = _multiply_subtract(twice_cos, real, previous), real
            imaginary, previous = dy, (zero, zero, zero, zero)
            for plane in range(2, planes, 2):
                _accumulate_band(imaginary, sums, carry, index + plane * plane_step)
                imaginary, previous = _multiply_subtract(twice_cos, imaginary, previous), imaginary
        for plane in range(planes if band else 0):
            index = start + ((band - 1) * planes + plane) * LANE_COUNT
            store(pooled, index, _pool_phases(sums, plane * plane_step))


@inline
def _compute_gradient(pixels: NDArray[np.uint8], index: int, width: int) -> Quad:
    """Return dx, dy, the magnitude and 2 cos θ."""
    dx = load_strided_uint8(pixels, index + 1) - load_strided_uint8(pixels, index - 1)
    dy = load_strided_uint8(pixels, index + width) - load_strided_uint8(pixels, index - width)
    square = dx * dx + (dy * dy + broadcast(1e-12))
    reciprocal = reciprocal_sqrt(square)
    return dx, dy, square * reciprocal, (dx + dx) * reciprocal


@inline
def _transpose_quads(a: Quad, b: Quad, c: Quad, d: Quad) -> tuple[Quad, Quad, Quad, Quad]:
    return (
        (a[0], b[0], c[0], d[0]),
        (a[1], b[1], c[1], d[1]),
        (a[2], b[2], c[2], d[2]),
        (a[3], b[3], c[3], d[3]),
    )


@inline
def _multiply_subtract(a: Quad, b: Quad, c: Quad) -> Quad:
    return a[0] * b[0] - c[0], a[1] * b[1] - c[1], a[2] * b[2] - c[2], a[3] * b[3] - c[3]


@inline
def _add_ramp(total: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Add one half of the triangular window, whose weights sum to 32."""
    return total + a + broadcast(3.0) * b + broadcast(5.0) * c + broadcast(7.0) * d


@inline
def _accumulate_band(rows: Quad, sums: Float32Array, carry: Float32Array, index: int) -> None:
    a, b, c, d = rows
    store(sums, index, _add_ramp(load(carry, index), d, c, b, a))
    store(carry, index, _add_ramp(broadcast(-0.0), a, b, c, d))


@inline
def _pool_phases(sums: Float32Array, index: int) -> Any:
    a, b = load(sums, index), load(sums, index + LANE_COUNT)
    c, d = load(sums, index + 2 * LANE_COUNT), load(sums, index + 3 * LANE_COUNT)
    right_half = rotate_lanes(_add_ramp(broadcast(-0.0), d, c, b, a))
    return _add_ramp(right_half, a, b, c, d) * broadcast(1 / 32**2)


@inline
def _apply_binomial_filter(values: Float32Array, index: int, stride: int) -> Any:
    outer = load(values, index) + load(values, index + 4 * stride)
    inner = load(values, index + stride) + load(values, index + 3 * stride)
    middle = load(values, index + 2 * stride)
    return broadcast(1 / 16) * outer + broadcast(4 / 16) * inner + broadcast(6 / 16) * middle
