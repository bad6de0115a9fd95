import cmath
import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from monoloc.config.schema import CameraConfig
from monoloc.demo.scene import DemoScene
from monoloc.records import Box
from monoloc.vision.mouth_motion import MIN_INTERVAL_S, MouthMotionEstimator
from monoloc.vision.stage import VideoStage
from monoloc_kernels import mouth_flow
from monoloc_kernels.image_plane import to_plane
from support.face_clips import load_face_detector, load_portraits

FACE = Box(50, 50, 100, 100)


def measure_opening(before, after, box=FACE, gap_s=0.04):
    estimator = MouthMotionEstimator()
    assert estimator.measure_openings(before, 0, {1: box}) == {1: None}
    return estimator.measure_openings(after, gap_s, {1: box})[1]


def warp_jaw_down(gray, drop_px):
    y, x = np.indices(gray.shape, np.float32)
    jaw = np.exp(-0.5 * ((x - 100) / 30) ** 2) / (1 + np.exp((131 - y) / 3))
    return cv2.remap(gray, x, y - drop_px * jaw, cv2.INTER_CUBIC)


def create_motion_fields():
    """Return fields with a weight of 0 at the border, and without jaw, lips or gains."""
    fields = np.zeros((mouth_flow.FIRST_GAIN + mouth_flow.GAIN_COUNT, 32, 32), np.float32)
    fields[[mouth_flow.Y, mouth_flow.X]] = (np.indices((32, 32)) - 15.5) / 16
    fields[mouth_flow.WEIGHT, 2:-2, 2:-2] = 1
    return fields.reshape(len(fields), -1)


@given(st.floats(-20, 80), st.floats(-20, 60), st.floats(0.3, 2), st.floats(-math.pi, math.pi))
def test_face_patch_matches_opencv(x, y, step_px, angle):
    image = np.random.default_rng(0).integers(0, 256, (80, 128), np.uint8)[:, :100]
    step = cmath.rect(step_px, angle)
    grid = complex(x, y) + step * (np.arange(64) + 1j * np.arange(64)[:, None])
    samples = map_coordinates(image, [grid.imag, grid.real], np.float32, order=1, mode="nearest")
    patch = mouth_flow.sample_face_patch(to_plane(image), complex(x, y), step)
    np.testing.assert_allclose(patch, cv2.pyrDown(samples).ravel(), atol=0.5)


@given(st.floats(-2.5, 2.5), st.floats(-2.5, 2.5), st.floats(-0.7, 0.7), st.floats(-0.7, 0.7))
def test_patch_warp_matches_scipy(right_px, down_px, zoom, rotation):
    patch, fields = np.random.default_rng(0).random(1024, np.float32), create_motion_fields()
    flows, warped = np.float32([right_px, down_px, zoom, rotation, 0]), np.empty_like(patch)
    mouth_flow._warp_patch(mouth_flow._pad_patch(patch), fields, flows, 1.0, 1.0, warped)
    rows, columns = np.indices((32, 32)).reshape(2, -1)
    coordinates = fields[mouth_flow.X] + 1j * fields[mouth_flow.Y]
    flow = complex(right_px, down_px) + complex(zoom, rotation) * coordinates
    expected = map_coordinates(
        patch.reshape(32, 32), [rows + flow.imag, columns + flow.real], order=1, mode="nearest"
    )
    np.testing.assert_allclose(warped, expected, atol=1e-4)


@given(st.floats(-0.8, 0.8), st.floats(-0.8, 0.8), st.floats(-10, 10))
def test_motion_kernel_recovers_known_shift_and_intensity_offset(right_px, down_px, intensity_drop):
    y, x = np.indices((32, 32), np.float32).reshape(2, -1)

    def render_pattern(x, y):
        return 100 + 40 * np.sin(x / 4) + 40 * np.cos(y / 3 + x / 9)

    before, fields = render_pattern(x, y), create_motion_fields()
    after = mouth_flow._pad_patch(render_pattern(x - right_px, y - down_px) - intensity_drop)
    jacobian = mouth_flow._build_jacobian(before, fields, 100.0)
    parameters = mouth_flow._fit_motion_model(before, after, jacobian, fields)
    assert parameters[:2] == pytest.approx([right_px, down_px], abs=0.02)
    assert parameters[-2] == pytest.approx(intensity_drop, abs=0.1)


@pytest.mark.parametrize("portrait", range(3))
def test_jaw_drop_is_measured_linearly_in_approximate_face_widths(portrait):
    closed = load_portraits()[portrait]
    opened_image = warp_jaw_down(closed, 2)
    opening = measure_opening(closed, opened_image)
    assert opening == pytest.approx(0.02, rel=0.4)  # the scale is fitted to real talkers
    assert measure_opening(opened_image, closed) == pytest.approx(-opening, rel=0.1)
    assert measure_opening(closed, warp_jaw_down(closed, 1)) == pytest.approx(opening / 2, rel=0.1)


@pytest.mark.parametrize("roll_deg", [-40, 25, 90, 180])
def test_mouth_opening_is_invariant_to_roll(roll_deg):
    closed, estimator = load_portraits()[0], MouthMotionEstimator()
    rotation = cv2.getRotationMatrix2D((99.5, 99.5), roll_deg, 1)
    for time_s, gray in (0, closed), (0.04, warp_jaw_down(closed, 2)):
        opened = estimator.measure_openings(
            cv2.warpAffine(gray, rotation, gray.shape), time_s, {1: FACE}, {1: roll_deg}
        )
    assert opened[1] == pytest.approx(0.02, rel=0.3)


@pytest.mark.parametrize(
    ("roll_deg", "zoom", "shift_px", "intensity_offset"),
    [(0, 1, (0, 2), 0), (0, 1, (2, 0), 0), (2, 1, (0, 0), 0), (0, 1.02, (0, 0), 0), (0, 1, 0, 5)],
)
def test_head_motion_and_brightness_change_give_no_mouth_opening(
    roll_deg, zoom, shift_px, intensity_offset
):
    gray = load_portraits()[0]
    motion = cv2.getRotationMatrix2D((100, 100), roll_deg, zoom)
    motion[:, 2] += shift_px
    moved = cv2.add(
        cv2.warpAffine(gray, motion, (200, 200), flags=cv2.INTER_CUBIC), intensity_offset
    )
    assert abs(measure_opening(gray, moved)) < 0.002


def test_mouth_opening_is_none_for_small_face_and_after_frame_gap():
    gray = load_portraits()[0]
    assert measure_opening(gray, gray, gap_s=0.2) == pytest.approx(0, abs=1e-4)
    assert measure_opening(gray, gray, box=Box(90, 90, 20, 20), gap_s=0.2) is None
    assert measure_opening(gray, gray, gap_s=1) is None


def measure_sequence(images, fps):
    estimator = MouthMotionEstimator()
    return [
        estimator.measure_openings(gray, index / fps, {1: FACE})[1]
        for index, gray in enumerate(images)
    ]


def render_talking_frames(frame_count):
    return [warp_jaw_down(load_portraits()[0], 3 * (index % 2)) for index in range(frame_count)]


def test_mouth_outside_the_frame_is_not_measured():
    closed = load_portraits()[0]
    assert measure_opening(closed[:130], warp_jaw_down(closed, 2)[:130]) is None


@pytest.mark.parametrize(("source_fps", "fps"), [(25, 60), (25, 120), (12, 25)])
def test_noisy_repeated_frames_give_the_openings_of_the_distinct_frames(source_fps, fps):
    distinct, rng = render_talking_frames(source_fps), np.random.default_rng(0)
    repeated = [
        distinct[index * source_fps // fps] + (rng.random((200, 200)) < 0.02).astype(np.uint8)
        for index in range(fps)
    ]
    expected = measure_sequence(distinct, source_fps)[1:]
    actual = [opening for opening in measure_sequence(repeated, fps) if opening is not None]
    # Repeats of the first frame are measured, since no difference is known to compare them with.
    initial_count = (math.ceil(fps / source_fps) - 1) // math.ceil(fps * MIN_INTERVAL_S)
    assert actual == pytest.approx([0] * initial_count + expected, abs=0.002)


def test_measurement_rate_is_limited_at_high_frame_rates():
    images = [warp_jaw_down(load_portraits()[0], index / 20) for index in range(121)]
    assert sum(opening is not None for opening in measure_sequence(images, 120)) == 30


@pytest.mark.parametrize("fps", [10, 25, 120])
def test_frozen_face_gives_zero_every_150_ms(fps):
    openings = measure_sequence(load_portraits()[:1] * fps, fps)
    indices = [index for index, opening in enumerate(openings) if opening is not None]
    assert np.diff([0, *indices, fps]).max() / fps <= 0.15
    assert [openings[index] for index in indices] == pytest.approx([0] * len(indices), abs=1e-4)


@pytest.mark.parametrize("period_px", [150, 300])
def test_rolling_flicker_bands_give_no_mouth_opening(period_px):
    rows = np.arange(200)[:, None]
    gains = [0.85 * (1 + 0.11 * np.sin(2 * np.pi * (rows / period_px + n / 3))) for n in range(4)]
    images = [(load_portraits()[0] * gain).round().astype(np.uint8) for gain in gains]
    assert np.abs(measure_sequence(images, 30)[1:]).max() < 0.002


def test_demo_mouth_opening_correlates_with_the_rendered_opening():
    scene = DemoScene(3, start_s=1)
    stage = VideoStage(CameraConfig(fov_deg=scene.fov_deg), load_face_detector())
    observations = [stage.process_frame(frame) for frame in scene.generate_frames()][10:]
    talkers = [max(item.tracks, key=lambda track: track.angle_deg) for item in observations]
    rendered = scene.timeline.mouth_openings[scene.get_turn(1).position]
    measured = [track.mouth_opening or 0.0 for track in talkers]
    assert np.corrcoef(measured, np.diff(rendered)[34:99])[0, 1] > 0.8
