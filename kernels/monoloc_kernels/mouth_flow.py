"""Face patch sampling, Lucas-Kanade alignment of two patches, and pooled residual features.

A patch is `PATCH_SIDE` x `PATCH_SIDE` pixels, flat in row-major order. `fields` is (field, pixel),
with the rows that `X` to `FIRST_GAIN` name. The parameters of the motion model are the flows (shift
in x and y, zoom, rotation, jaw drop), then the intensities (`GAIN_COUNT` gains, offset, lips).
"""

import math

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.image_plane import Plane
from monoloc_kernels.jit import inline, kernel
from monoloc_kernels.matrix import multiply_matrices
from monoloc_kernels.simd import LANE_COUNT, broadcast, load, maximum, store

PATCH_SIDE = 32
GAIN_COUNT = 5
ROW_WINDOW_COUNT, COLUMN_WINDOW_COUNT = 8, 7
# Coordinates for zoom and rotation, the vertical flow of the jaw, the intensity change between the
# lips, the weights of the fit, and the first of the multiplicative intensity bases.
X, Y, JAW, LIPS, WEIGHT, FIRST_GAIN = range(6)

_PIXEL_COUNT = PATCH_SIDE * PATCH_SIDE
_FLOW_COUNT = 5
_OFFSET_INDEX = _FLOW_COUNT + GAIN_COUNT
_PARAMETER_COUNT = _OFFSET_INDEX + 2  # a multiple of 4, for `_project_weighted`
_MAX_FLOW_PX = 4
_PADDED_SIDE = PATCH_SIDE + 2 * _MAX_FLOW_PX
_MAX_ITERATIONS, _CONVERGED_FLOW_PX = 3, 0.02
_BRIGHTNESS_FLOOR = 5.0  # grey levels
_GRADIENT_FLOOR = 0.02  # fraction of the brightness; regularises the flow in uniform regions
_ZERO, _HALF, _TWO, _FOUR, _SIX = np.array([0, 0.5, 2, 4, 6], np.float32)


@inline
def _apply_binomial_filter(values: Float32Array, start: int, stride: int) -> np.float32:
    """Return the sum of five values weighted 1, 4, 6, 4, 1."""
    outer = values[np.uint64(start)] + values[np.uint64(start + 4 * stride)]
    inner = values[np.uint64(start + stride)] + values[np.uint64(start + 3 * stride)]
    return np.float32(outer + _FOUR * inner + _SIX * values[np.uint64(start + 2 * stride)])


@kernel
def sample_face_patch(plane: Plane, origin: complex, step: complex) -> Float32Array:
    """Sample a grid of twice the patch's side bilinearly, and halve it as `cv2.pyrDown` does.

    Sample (row, column) is at x + iy = `origin + step * (column + i row)`, where the centre of the
    first pixel is 0. Borders are replicated. The plane is at least 2 x 2 pixels.
    """
    pixels, height, width, stride = plane
    side = 2 * PATCH_SIDE
    samples = np.empty((side + 4) * side, np.float32)  # with two reflected rows on each side
    indices, quads = np.empty(side, np.uint32), np.empty(side, np.uint32)
    x_fractions, y_fractions = np.empty(side, np.float32), np.empty(side, np.float32)
    step_x, step_y = np.float32(step.real), np.float32(step.imag)
    max_x, max_y = np.float32(width - 1), np.float32(height - 1)
    max_left, max_top = np.int32(width - 2), np.int32(height - 2)
    # Only the second of the three loops is scalar.
    for row in range(side):
        start_x = np.float32(origin.real - row * step.imag)
        start_y = np.float32(origin.imag + row * step.real)
        for column in range(side):
            x = min(max(start_x + np.float32(column) * step_x, _ZERO), max_x)
            y = min(max(start_y + np.float32(column) * step_y, _ZERO), max_y)
            left, top = min(np.int32(x), max_left), min(np.int32(y), max_top)
            x_fractions[column], y_fractions[column] = x - np.float32(left), y - np.float32(top)
            indices[column] = top * stride + left
        for column in range(side):
            above, one = np.uint64(indices[column]), np.uint64(1)
            below = above + np.uint64(stride)
            upper_pair = np.uint16(pixels[above] | pixels[above + one] << 8)
            lower_pair = np.uint16(pixels[below] | pixels[below + one] << 8)
            quads[column] = upper_pair | lower_pair << 16
        for column in range(side):
            quad, fraction = quads[column], x_fractions[column]
            upper, lower = np.float32(quad & 255), np.float32(quad >> 16 & 255)
            upper += fraction * (np.float32(quad >> 8 & 255) - upper)
            lower += fraction * (np.float32(quad >> 24 & 255) - lower)
            samples[(row + 2) * side + column] = upper + y_fractions[column] * (lower - upper)
    for column in range(side):
        samples[column] = samples[4 * side + column]
        samples[side + column] = samples[3 * side + column]
        samples[(side + 2) * side + column] = samples[side * side + column]

    patch, line = np.empty(_PIXEL_COUNT, np.float32), np.empty(side + 4, np.float32)
    for row in range(PATCH_SIDE):
        for column in range(side):
            line[column + 2] = _apply_binomial_filter(samples, 2 * row * side + column, side)
        line[0], line[1], line[side + 2] = line[4], line[3], line[side]
        for column in range(PATCH_SIDE):
            total = _apply_binomial_filter(line, 2 * column, 1)
            patch[row * PATCH_SIDE + column] = total / np.float32(256)
    return patch


@kernel
def _pad_patch(patch: Float32Array) -> Float32Array:
    padded = np.empty(_PADDED_SIDE * _PADDED_SIDE, np.float32)
    for row in range(_PADDED_SIDE):
        source = min(max(row - _MAX_FLOW_PX, 0), PATCH_SIDE - 1) * PATCH_SIDE
        target = row * _PADDED_SIDE
        store(padded, target, broadcast(patch[source]))
        store(padded, target + _PADDED_SIDE - LANE_COUNT, broadcast(patch[source + PATCH_SIDE - 1]))
        for column in range(0, PATCH_SIDE, LANE_COUNT):
            store(padded, target + _MAX_FLOW_PX + column, load(patch, source + column))
    return padded


@inline
def _compute_offset_range(shift: float, spread: float) -> tuple[int, int]:
    """Return the integer offsets that enclose `shift` ± `spread`, within the padding."""
    low = min(max(math.floor(shift - spread), -_MAX_FLOW_PX), _MAX_FLOW_PX)
    return low, min(max(math.ceil(shift + spread), low), _MAX_FLOW_PX)


@kernel
def _warp_patch(
    padded: Float32Array,
    fields: Float32Array,
    flows: Float32Array,
    scale: float,
    jaw_scale: float,
    warped: Float32Array,
) -> None:
    """Sample `padded` bilinearly at each pixel plus `scale` times the flow, into `warped`.

    The flow is small, so a sum over integer offsets with triangular weights is faster than gathers.
    `X`, `Y` and `JAW` are within ±1.
    """
    shift_x, shift_y, zoom, rotation = flows[0], flows[1], flows[2], flows[3]
    spread, jaw = abs(scale) * (abs(zoom) + abs(rotation)), jaw_scale * flows[4]
    low_x, high_x = _compute_offset_range(scale * shift_x, spread)
    low_y, high_y = _compute_offset_range(scale * shift_y, spread + abs(jaw))
    zero, one = broadcast(0), broadcast(1)
    for p in range(0, _PIXEL_COUNT, LANE_COUNT):
        x, y = load(fields, X * _PIXEL_COUNT + p), load(fields, Y * _PIXEL_COUNT + p)
        dx = broadcast(scale) * (broadcast(shift_x) + broadcast(zoom) * x - broadcast(rotation) * y)
        dy = broadcast(scale) * (broadcast(shift_y) + broadcast(zoom) * y + broadcast(rotation) * x)
        dy = dy + broadcast(jaw) * load(fields, JAW * _PIXEL_COUNT + p)
        dx = zero - maximum(zero - maximum(dx, broadcast(low_x)), broadcast(-high_x))
        dy = zero - maximum(zero - maximum(dy, broadcast(low_y)), broadcast(-high_y))
        centre = (p // PATCH_SIDE + _MAX_FLOW_PX) * _PADDED_SIDE + p % PATCH_SIDE + _MAX_FLOW_PX
        total = zero
        for row in range(low_y, high_y + 1):
            line = zero
            for column in range(low_x, high_x + 1):
                distance = dx - broadcast(column)
                weight = maximum(one - maximum(distance, zero - distance), zero)
                line = line + weight * load(padded, centre + row * _PADDED_SIDE + column)
            distance = dy - broadcast(row)
            total = total + line * maximum(one - maximum(distance, zero - distance), zero)
        store(warped, p, total)


@kernel
def _build_jacobian(patch: Float32Array, fields: Float32Array, brightness: float) -> Float32Array:
    """Return the derivatives of `patch` by each parameter: (parameter, pixel)."""
    jacobian = np.empty((_PARAMETER_COUNT, _PIXEL_COUNT), np.float32)
    for p in range(PATCH_SIDE):
        last = _PIXEL_COUNT - PATCH_SIDE + p
        jacobian[0, p] = jacobian[1, p] = jacobian[0, last] = jacobian[1, last] = 0
    for p in range(_PIXEL_COUNT - 2 * PATCH_SIDE):
        centre = p + PATCH_SIDE
        jacobian[0, centre] = _HALF * (patch[centre + 1] - patch[centre - 1])
        jacobian[1, centre] = _HALF * (patch[centre + PATCH_SIDE] - patch[p])
    for p in range(_PIXEL_COUNT):
        gradient_x, gradient_y, x, y = jacobian[0, p], jacobian[1, p], fields[X, p], fields[Y, p]
        jacobian[2, p] = gradient_x * x + gradient_y * y
        jacobian[3, p] = gradient_y * x - gradient_x * y
    for p in range(_PIXEL_COUNT):
        jacobian[4, p] = jacobian[1, p] * fields[JAW, p]
    for k in range(GAIN_COUNT):
        for p in range(_PIXEL_COUNT):
            gain = fields[FIRST_GAIN + k, p] * np.float32(1 / brightness)
            jacobian[_FLOW_COUNT + k, p] = gain * patch[p]
    for p in range(_PIXEL_COUNT):
        jacobian[_OFFSET_INDEX, p], jacobian[_OFFSET_INDEX + 1, p] = 1, fields[LIPS, p]
    return jacobian


@kernel
def _project_weighted(
    jacobian: Float32Array, fields: Float32Array, image: Float32Array, sums: Float32Array
) -> None:
    """Set `sums`, a multiple of 4 long, to the weighted dot products of `jacobian` with `image`."""
    for block in range(len(sums) // 4):
        k = 4 * block
        first = second = third = fourth = _ZERO
        for p in range(_PIXEL_COUNT):
            value = fields[WEIGHT, p] * image[p]
            first += value * jacobian[k, p]
            second += value * jacobian[k + 1, p]
            third += value * jacobian[k + 2, p]
            fourth += value * jacobian[k + 3, p]
        sums[k], sums[k + 1], sums[k + 2], sums[k + 3] = first, second, third, fourth


@inline
def _invert_in_place(matrix: Float32Array) -> None:
    """Gauss-Jordan in place; `matrix` is positive definite, so it needs no pivoting."""
    for pivot in range(_PARAMETER_COUNT):
        scale = np.float32(1) / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        for column in range(_PARAMETER_COUNT):
            matrix[pivot, column] *= scale
        for row in range(_PARAMETER_COUNT):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(_PARAMETER_COUNT):
                    matrix[row, column] -= factor * matrix[pivot, column]


@kernel
def _fit_motion_model(
    previous: Float32Array, padded: Float32Array, jacobian: Float32Array, fields: Float32Array
) -> Float32Array:
    """Return the parameters that best explain `previous` as a warped and relit `padded`."""
    hessian = np.empty((_PARAMETER_COUNT, _PARAMETER_COUNT), np.float32)
    inverse, sums = np.empty_like(hessian), np.empty(_PARAMETER_COUNT, np.float32)
    for i in range(_PARAMETER_COUNT):
        _project_weighted(jacobian, fields, jacobian[i], sums[: i // 4 * 4 + 4])
        for j in range(i + 1):
            hessian[i, j] = hessian[j, i] = inverse[i, j] = inverse[j, i] = sums[j]
        inverse[i, i] += 1  # regularisation: a uniform patch gives zero parameters
    _invert_in_place(inverse)

    parameters = np.zeros(_PARAMETER_COUNT, np.float32)
    residual = np.empty(_PIXEL_COUNT, np.float32)
    for _ in range(_MAX_ITERATIONS):
        _warp_patch(padded, fields, parameters, 1.0, 1.0, residual)
        for p in range(_PIXEL_COUNT):
            residual[p] = previous[p] - residual[p]
        _project_weighted(jacobian, fields, residual, sums)
        # The intensities are linear, so they are subtracted after the projection.
        for k in range(_FLOW_COUNT, _PARAMETER_COUNT):
            for i in range(_PARAMETER_COUNT):
                sums[i] -= hessian[k, i] * parameters[k]
        max_flow_step = _ZERO
        for i in range(_PARAMETER_COUNT):
            step = _ZERO
            for k in range(_PARAMETER_COUNT):
                step += inverse[i, k] * sums[k]
            parameters[i] += step
            if i < _FLOW_COUNT:
                max_flow_step = max(max_flow_step, abs(step))
        if max_flow_step < _CONVERGED_FLOW_PX:
            break
    return parameters


@kernel
def _pool_features(
    residual: Float32Array,
    image: Float32Array,
    brightness: float,
    row_windows: Float32Array,
    column_windows: Float32Array,
) -> Float32Array:
    """Regress `residual` on the vertical derivatives of `image` in each window."""
    # Sobel derivatives: a horizontal binomial filter, then vertical differences.
    smooth = np.empty(_PIXEL_COUNT, np.float32)
    smooth[0], smooth[-1] = image[0], image[-1]
    for p in range(_PIXEL_COUNT - 2):  # it wraps between rows, where the windows are near zero
        smooth[p + 1] = (image[p] + _TWO * image[p + 1] + image[p + 2]) / _FOUR
    products = np.empty((PATCH_SIDE, 5 * PATCH_SIDE), np.float32)
    for p in range(0, _PIXEL_COUNT, LANE_COUNT):
        row, column = divmod(p, PATCH_SIDE)
        above = load(smooth, p - PATCH_SIDE if row else p + PATCH_SIDE)
        below = load(smooth, p + PATCH_SIDE if row < PATCH_SIDE - 1 else p - PATCH_SIDE)
        slope = (below - above) * broadcast(0.5)
        curvature = below + above - broadcast(2) * load(smooth, p)
        error, start = load(residual, p), row * 5 * PATCH_SIDE + column
        store(products, start, error)
        store(products, start + PATCH_SIDE, error * slope)
        store(products, start + 2 * PATCH_SIDE, slope * slope)
        store(products, start + 3 * PATCH_SIDE, error * curvature)
        store(products, start + 4 * PATCH_SIDE, curvature * curvature)
    row_sums = multiply_matrices(row_windows, products).reshape(-1, PATCH_SIDE)
    sums = multiply_matrices(row_sums, column_windows).reshape(ROW_WINDOW_COUNT, 5, LANE_COUNT)
    features = np.empty((3, ROW_WINDOW_COUNT, COLUMN_WINDOW_COUNT), np.float32)
    floor = np.float32((brightness * _GRADIENT_FLOOR) ** 2)
    for i in range(ROW_WINDOW_COUNT):
        for j in range(COLUMN_WINDOW_COUNT):
            features[0, i, j] = sums[i, 0, j] / brightness
            features[1, i, j] = sums[i, 1, j] / (sums[i, 2, j] + floor)
            features[2, i, j] = sums[i, 3, j] / (sums[i, 4, j] + floor)
    return features


@kernel
def compute_mouth_features(
    previous: Float32Array,
    current: Float32Array,
    fields: Float32Array,
    row_windows: Float32Array,
    column_windows: Float32Array,
) -> Float32Array:
    """Return darkening, vertical flow and vertical stretch: (3, row window, column window).

    They describe the residual after removing the rigid flows, the gains and the offset. The jaw and
    the lips are fitted only so that they do not bias the rest. `row_windows` is (window, row), and
    `column_windows` is (column, window), zero-padded to `LANE_COUNT`. Each window has unit sum.
    """
    total = _ZERO
    for p in range(_PIXEL_COUNT):
        total += previous[p]
    brightness = total / _PIXEL_COUNT + _BRIGHTNESS_FLOOR
    jacobian, padded = _build_jacobian(previous, fields, brightness), _pad_patch(current)
    parameters = _fit_motion_model(previous, padded, jacobian, fields)

    # Both patches are warped halfway, so that interpolation blurs them equally.
    residual, mean = np.empty_like(previous), np.empty_like(previous)
    _warp_patch(padded, fields, parameters, 0.5, 0.0, mean)
    _warp_patch(_pad_patch(previous), fields, parameters, -0.5, 0.0, residual)
    for p in range(_PIXEL_COUNT):
        residual[p], mean[p] = residual[p] - mean[p], _HALF * (residual[p] + mean[p])
    for k in range(_FLOW_COUNT, _OFFSET_INDEX + 1):
        parameter = parameters[k]
        for p in range(_PIXEL_COUNT):
            residual[p] -= parameter * jacobian[k, p]
    return _pool_features(residual, mean, brightness, row_windows, column_windows)
