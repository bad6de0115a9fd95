import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from monoloc.vision.detection.pyramid import extract_patch
from monoloc_kernels.pyramid import SCAN_SIZE_PX, build_pyramid
from monoloc_kernels.resample import halve_image, resize_image, warp_image

SIDES = st.integers(2, 90)


def create_noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@given(SIDES, SIDES, st.integers(0, 3), st.integers(0, 3))
def test_halve_image_matches_opencv(height, width, top, left):
    image = create_noise(top + 2 * height, left + 2 * width)
    expected = cv2.resize(image[top:, left:], (width, height), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(halve_image(image, top, left, height, width), expected)


@given(SIDES, SIDES, st.floats(0.53, 2))
def test_resize_image_matches_opencv(height, width, scale):
    image, new_height, new_width = (
        create_noise(height, width),
        round(height * scale),
        round(width * scale),
    )
    expected = cv2.resize(image, (new_width, new_height))
    np.testing.assert_allclose(resize_image(image, new_height, new_width), expected, atol=1)


@given(SIDES, SIDES, SIDES, *[st.complex_numbers(max_magnitude=m) for m in (150, 2, 2)])
def test_warp_image_matches_scipy_with_replicated_border(
    height, width, side, centre, x_step, y_step
):
    image, steps = create_noise(height, width), np.arange(side) - (side - 1) / 2
    points = centre - (0.5 + 0.5j) + x_step * steps + y_step * steps[:, None]
    expected = ndimage.map_coordinates(image, [points.imag, points.real], float, 1, "nearest")
    actual = warp_image(image, centre, x_step, y_step, side, side)
    np.testing.assert_allclose(actual, expected, atol=0.52)


@given(st.floats(0.5, 6), st.floats(0, 6.3), st.sampled_from([0.5, 1, 3]))
def test_extract_patch_maps_point_to_expected_position(scale, rotation, aspect):
    pixel_step, centre, gray = (
        scale * np.exp(1j * rotation),
        150.3 + 160.6j,
        np.zeros((300, 320), np.uint8),
    )
    point = 16 * (centre - (0.5 + 0.5j) + pixel_step * complex(6 / aspect**0.5, -4 * aspect**0.5))
    cv2.circle(gray, (round(point.real), round(point.imag)), round(40 * scale), (255,), -1, shift=4)
    row, column = ndimage.center_of_mass(extract_patch(gray, centre, pixel_step, 31, aspect))
    assert (column, row) == pytest.approx((15 + 6, 15 - 4), abs=0.6 + 0.3 / scale)


@given(
    st.integers(1, 9), st.integers(1, 9), st.complex_numbers(max_magnitude=1e4), st.floats(0.1, 1e3)
)
def test_extract_patch_stays_inside_an_image_of_any_size(height, width, centre, pixel_step):
    gray = np.full((height + 2, width), 255, np.uint8)[1:-1]
    gray[:] = 0
    assert not extract_patch(gray, centre, pixel_step, 20).any()


@given(st.floats(12, 60), st.sampled_from([2, 3]))
def test_pyramid_levels_cover_the_size_range_at_their_stated_scale(min_size, levels_per_octave):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (300, 1))
    levels = build_pyramid(ramp, min_size, 4 * min_size, levels_per_octave)
    octaves = (np.arange(2 * levels_per_octave) + 0.5) / levels_per_octave
    assert [level.object_size for level in levels] == pytest.approx(min_size * 2**octaves)
    for image, pixel_width, pixel_height, object_size in levels:
        assert [pixel_width, pixel_height] == pytest.approx([object_size / SCAN_SIZE_PX] * 2, 0.03)
        centres = (np.arange(image.shape[1]) + 0.5) * pixel_width
        np.testing.assert_allclose(image[5], centres - 0.5, atol=2)


def test_pyramid_rejects_a_minimum_size_of_zero():
    with pytest.raises(ValueError, match="min_size must be at least 2 px"):
        build_pyramid(create_noise(9, 9), 0.0, np.inf, 2)
