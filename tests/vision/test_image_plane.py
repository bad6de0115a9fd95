import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc.vision.image_pyramid import build_image_pyramid
from monoloc_kernels.block_means import BLOCK_WIDTHS_PX
from monoloc_kernels.image_plane import (
    compute_mean_difference,
    count_changes,
    downsample_blocks,
    mark_changes,
    to_plane,
)

NOISE = np.random.default_rng(0).integers(0, 256, (200, 1500), np.uint8)
BEFORE, AFTER = NOISE[:37, :53].copy(), NOISE[50:87, :53].copy()


@pytest.mark.parametrize(
    "image", [NOISE, NOISE[3:, 5:90], NOISE.T, NOISE[::-1], NOISE[::2, ::3], NOISE[:1, :1]]
)
def test_plane_has_the_pixels_of_any_layout(image):
    means = downsample_blocks(to_plane(image), 1, 1, 0, 0, *image.shape)
    np.testing.assert_array_equal(means, image)
    assert image.flags.writeable


@pytest.mark.parametrize("block_px", BLOCK_WIDTHS_PX)
@given(st.sampled_from([1, 2, 4, 8]), st.integers(0, 2), st.integers(0, 5), st.integers(1, 40))
def test_block_means_match_numpy(block_px, row_count, top, left, columns):
    image, row_step = NOISE[:, 7:], max(block_px // row_count, 1)
    crop = image[top * block_px :, left * block_px :][: 3 * block_px, : columns * block_px]
    expected = crop[row_step // 2 :: row_step].reshape(3, -1, columns, block_px).mean(axis=(1, 3))
    actual = downsample_blocks(to_plane(image), block_px, row_count, top, left, 3, columns)
    np.testing.assert_array_equal(actual, np.floor(expected + 0.5))


def test_largest_block_does_not_overflow():
    plane = to_plane(np.full((32, 512), 255, np.uint8))
    assert downsample_blocks(plane, 32, 8, 0, 0, 1, 16).min() == 255


@given(st.integers(0, 255))
def test_change_count_matches_opencv(threshold):
    mask = NOISE[100:137, :53] // 128 * 255
    expected = np.count_nonzero(mask[cv2.absdiff(BEFORE, AFTER) > threshold])
    assert count_changes(BEFORE, AFTER, mask, threshold) == expected


@pytest.mark.parametrize(("contrast_fraction", "min_threshold"), [(0.5, 2.0), (0.1, 60.0)])
def test_change_mask_matches_opencv(contrast_fraction, min_threshold):
    expected = cv2.absdiff(BEFORE, AFTER) > max(contrast_fraction * AFTER.std(), min_threshold)
    mask, count = mark_changes(BEFORE, AFTER, contrast_fraction, min_threshold)
    np.testing.assert_array_equal(mask, 255 * expected)
    assert count == expected.sum()


def test_mean_difference_matches_opencv():
    expected = cv2.absdiff(NOISE[9:83:2, 20:73], BEFORE).mean()
    assert compute_mean_difference(to_plane(NOISE), 9, 20, 2, BEFORE) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("width", "height", "scale"), [(640, 480, 8), (1920, 1080, 16), (90, 7, 1)]
)
def test_thumbnail_of_a_smooth_image_matches_opencv(width, height, scale):
    gray = cv2.resize(NOISE[:5, :6], (width, height))
    pyramid = build_image_pyramid(gray)
    size = width // scale, height // scale
    expected = cv2.resize(gray[: size[1] * scale], size, interpolation=cv2.INTER_AREA)
    assert pyramid.thumbnail_scale == scale
    assert cv2.absdiff(pyramid.thumbnail, expected).max() <= 2
