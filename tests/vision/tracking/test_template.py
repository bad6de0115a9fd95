import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc.vision.tracking.template import Template, create_centred_box
from monoloc_kernels.image_plane import to_plane
from monoloc_kernels.template_align import sample_patch
from support.face_clips import load_portraits

FACE = create_centred_box(100.0, 100.0, 100.0, 100.0)


def warp_portrait(dx, dy, zoom=1.0):
    """Return the plane of the first portrait, scaled about its face, translated and dimmed."""
    x, y = np.subtract(FACE.centre, 0.5) * (1 - zoom)
    warp = np.array([[zoom, 0, x + dx], [0, zoom, y + dy]])
    return to_plane(cv2.warpAffine(load_portraits()[0], warp, (400, 300)) // 2 + 20)


@given(st.floats(-5, 45), st.floats(-5, 35))
def test_sample_patch_matches_opencv(x, y):
    image = np.random.default_rng(0).integers(0, 256, (30, 40), np.uint8)
    patch = sample_patch(to_plane(image), x, y, 1.0, 16)
    padded = cv2.copyMakeBorder(image, *[20] * 4, cv2.BORDER_REPLICATE)
    expected = cv2.getRectSubPix(padded, (16, 16), (x + 19.5, y + 19.5), patchType=cv2.CV_32F)
    expected -= expected.mean()
    np.testing.assert_allclose(patch, expected / np.linalg.norm(expected), atol=1e-3)


@pytest.mark.parametrize("block_px", [2, 4])
def test_sample_patch_averages_blocks_against_aliasing(block_px):
    image = np.random.default_rng(0).integers(0, 256, (160, 160), np.uint8)
    means = cv2.resize(np.float32(image), None, None, 1 / block_px, 1 / block_px, cv2.INTER_AREA)
    reduced = np.uint8(means + 0.5)
    np.testing.assert_allclose(
        sample_patch(to_plane(image), 20.3 * block_px, 17.0 * block_px, 1.5 * block_px, 16),
        sample_patch(to_plane(reduced), 20.3, 17.0, 1.5, 16),
        atol=1e-4,
    )


@given(st.floats(-6, 6), st.floats(-6, 6), st.floats(0.95, 1.05))
def test_refine_match_recovers_small_motion_within_0_01_widths(dx, dy, zoom):
    match = Template(to_plane(load_portraits()[0]), FACE).refine_match(
        warp_portrait(dx, dy, zoom), FACE
    )
    assert match.box.centre == pytest.approx(np.add(FACE.centre, (dx, dy)), abs=1)
    assert match.box.w == pytest.approx(FACE.w * zoom, abs=1.5)
    assert match.ncc > 0.95


def test_search_match_finds_displacement_over_one_width():
    match = Template(to_plane(load_portraits()[0]), FACE).search_match(warp_portrait(130, 40), FACE)
    assert match.box.centre == pytest.approx((230, 140), abs=1)


def test_uniform_image_has_zero_ncc():
    blank = to_plane(np.full((300, 300), 80, np.uint8))
    assert Template(to_plane(load_portraits()[0]), FACE).search_match(
        blank, FACE
    ).ncc == pytest.approx(0)
