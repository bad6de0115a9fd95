import itertools
from dataclasses import replace
from functools import cache
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc.config.schema import CameraConfig
from monoloc.lab.simulation import video_scenarios
from monoloc.lab.simulation.staged_video import FacePosition, VideoRenderer
from monoloc.lab.simulation.video_scenarios import TABLE_POSITIONS, SceneState
from monoloc.records import Frame
from monoloc.vision import stage as stage_module
from monoloc.vision.optics.lens_file import write_lens
from monoloc.vision.stage import VideoStage
from support.face_clips import create_face_clips, load_face_detector, load_portraits


@cache
def get_renderer(size=(640, 480)):
    return VideoRenderer(size)


def run_script(script, seconds, fps=25, size=(640, 480)):
    return list(
        video_scenarios.run_scenario(
            script, seconds, create_face_clips(), get_renderer(size), load_face_detector(), fps
        )
    )


def render_table_scene(size=(640, 480)):
    return get_renderer(size).render_frame(
        [(clip, 0, s) for clip, s in zip(create_face_clips(), TABLE_POSITIONS, strict=True)]
    )


def process_frames(images, **camera):
    stage = VideoStage(CameraConfig(**camera), load_face_detector())
    return [stage.process_frame(Frame(gray, n / 25)) for n, gray in enumerate(images)]


def get_sorted_angles(observation):
    return sorted((track.angle_deg for track in observation.tracks), reverse=True)


@pytest.mark.parametrize(
    "position", [FacePosition(-25, 0.9, 8), FacePosition(28, 1.8, -10), FacePosition(3, 3.0)]
)
def test_static_face_has_accurate_position_and_low_jitter(position):
    tracks = [
        result.find_track(0) for result in run_script(lambda _: SceneState([position]), 1.5)[15:]
    ]
    last = tracks[-1]
    assert last.angle_deg == pytest.approx(position.angle_deg, abs=0.5)
    assert last.elevation_deg == pytest.approx(position.elevation_deg, abs=0.7)
    assert last.distance.metres == pytest.approx(position.distance_m, rel=0.13)
    assert np.std([track.angle_deg for track in tracks]) < 0.1


def test_distance_is_unbiased_at_the_edge_of_a_wide_lens():
    def estimate_distance_m(angle_deg):
        frame_spec, wide_renderer = (
            SceneState([FacePosition(angle_deg, 1.3)]),
            VideoRenderer((1280, 720), 125),
        )
        *_, result = video_scenarios.run_scenario(
            lambda _: frame_spec, 1, create_face_clips(), wide_renderer, load_face_detector()
        )
        return result.find_track(0).distance.metres

    assert estimate_distance_m(50) == pytest.approx(estimate_distance_m(0), rel=0.1)


def test_moving_face_is_tracked_without_lag():
    results = run_script(lambda time_s: SceneState([FacePosition(35 * time_s - 25, 2)]), 1.4)[12:]
    assert max(abs(t.find_track(0).angle_deg - t.angles_deg[0]) for t in results) < 35 * 0.02


@pytest.mark.parametrize("fps", [25, 10])
@pytest.mark.parametrize("scenario", video_scenarios.TRACKING_SCENARIOS)
def test_track_ids_are_stable_in_every_scenario(scenario, fps):
    assert video_scenarios.has_stable_ids(
        run_script(video_scenarios.TRACKING_SCENARIOS[scenario], video_scenarios.SCENARIO_S, fps)
    )


@pytest.mark.parametrize("occlusion_start_s", [0.4, 0.5, 0.6, 0.7, 0.8])
def test_new_track_stays_listed_after_occlusion(occlusion_start_s):
    def get_scene_state(time_s):
        return SceneState(
            TABLE_POSITIONS, cover=(0.4, 0, 1, 1) if 0 <= time_s - occlusion_start_s < 1 else None
        )

    results = run_script(get_scene_state, 3.2)
    assert {
        len(result.observation.tracks) for result in results if result.observation.time_s > 2.3
    } == {3}


@pytest.mark.parametrize("arrival_s", [0.3, 0.4, 0.5])
def test_new_face_on_tile_boundary_is_tracked_within_400_ms(arrival_s):
    positions = [FacePosition(0, 5.0)]
    results = run_script(
        lambda t: SceneState(positions * (t >= arrival_s)), arrival_s + 0.4, size=(1280, 720)
    )
    assert results[-1].find_track(0)


@pytest.mark.parametrize("arrival_index", [*range(20, 34, 2), *range(100, 105)])
def test_motionless_face_in_an_idle_scene_is_tracked_within_400_ms(arrival_index):
    empty = get_renderer().render_frame([])
    occupied = get_renderer().render_frame([(create_face_clips()[0], 0, FacePosition(5, 3.0))])
    assert process_frames([empty] * arrival_index + [occupied] * 11)[-1].tracks


def test_single_frame_detections_are_never_confirmed():
    results = run_script(
        lambda time_s: SceneState(TABLE_POSITIONS * (round(time_s * 25) % 3 == 0)), 2
    )
    assert not any(result.observation.tracks for result in results)


def test_occluded_track_has_growing_sigma_and_no_mouth_then_expires():
    results = run_script(lambda time_s: SceneState(TABLE_POSITIONS[:1] * (time_s < 1)), 3.2)
    (visible,), (occluded,) = results[24].observation.tracks, results[45].observation.tracks
    assert any(result.find_track(0).mouth_opening is not None for result in results[22:25])
    assert occluded.mouth_opening is None
    assert (occluded.id, occluded.last_visible_s) == (visible.id, visible.last_visible_s)
    assert occluded.angle_sigma_deg > 2 * visible.angle_sigma_deg
    assert not results[-1].observation.tracks


@pytest.mark.parametrize("intensity", [2, 130])
def test_dark_or_covered_lens_is_reported_and_ends_tracks(intensity):
    observations = process_frames(
        [render_table_scene()] * 10 + [np.full((480, 640), intensity, np.uint8)] * 7
    )
    assert [observation.dark for observation in observations] == [False] * 10 + [True] * 7
    assert len(observations[9].tracks) == 3
    assert not observations[-1].tracks
    assert all(observation.background_descriptor is None for observation in observations[10:])


def test_mask_excludes_face_and_covered_lens_is_still_detected():
    observations = process_frames(
        [render_table_scene()] * 5 + [np.full((480, 640), 130, np.uint8)], masks=[(0, 0, 0.4, 1)]
    )
    assert get_sorted_angles(observations[4]) == pytest.approx([0, -20], abs=0.5)
    assert observations[5].dark


def test_rotated_and_mirrored_camera_gives_the_same_angles(tmp_path):
    lens = get_renderer().lens
    write_lens(tmp_path / "lens", replace(lens, size=(480, 640), centre_px=lens.centre_px[::-1]))
    observations = process_frames(
        [render_table_scene().T] * 5, rotation_deg=90, mirrored=True, calibration=tmp_path / "lens"
    )
    assert get_sorted_angles(observations[-1]) == pytest.approx(
        get_sorted_angles(process_frames([render_table_scene()] * 5)[-1]), abs=0.01
    )


def test_angles_are_preserved_after_frame_size_change(tmp_path):
    write_lens(tmp_path / "lens", get_renderer().lens)
    larger = cv2.resize(render_table_scene(), (960, 720))
    observations = process_frames(
        [render_table_scene()] * 5 + [larger] * 5, calibration=tmp_path / "lens"
    )
    assert get_sorted_angles(observations[-1]) == pytest.approx([22, 0, -20], abs=0.5)


def test_assumed_lens_increases_sigmas():
    assumed, configured = (
        max(
            process_frames([render_table_scene()] * 5, fov_deg=fov)[-1].tracks,
            key=lambda track: track.angle_deg,
        )
        for fov in (None, 70)
    )
    assert assumed.angle_sigma_deg > 4 * configured.angle_sigma_deg
    assert assumed.distance.sigma_m > 1.8 * configured.distance.sigma_m


def test_scans_are_throttled_under_load_and_recover(monkeypatch):
    detector, scans = load_face_detector(), []
    monkeypatch.setattr(detector, "detect", lambda gray, **sizes: scans.append(gray) or [])
    stage, gray = VideoStage(CameraConfig(), detector), render_table_scene()
    frame_indices = itertools.count()

    def run_stage(seconds, step_s):
        scans.clear()
        for index in itertools.islice(frame_indices, 25 * seconds):
            observation = stage.process_frame(Frame(np.roll(gray, 5 * index, 1), index / 25))
            stage.record_step_duration(step_s)
        return observation.throttled, len(scans)

    throttled, normal_scan_count = run_stage(10, 0.005)
    assert not throttled
    throttled, throttled_scan_count = run_stage(10, 0.06)
    assert throttled
    assert throttled_scan_count < normal_scan_count / 3
    assert not run_stage(8, 0.005)[0]


def test_strided_read_only_frames_give_the_same_tracks():
    gray = render_table_scene()
    strided = np.pad(gray, ((0, 0), (0, 64)))[:, :640]
    strided.setflags(write=False)
    tracks = process_frames([strided] * 8)[-1].tracks
    assert len(tracks) == 3
    assert tracks == process_frames([gray] * 8)[-1].tracks


def test_caller_may_reuse_the_frame_buffer():
    def fill_buffer(images):
        buffer = np.empty_like(images[0])
        for image in images:
            buffer[:] = image
            yield buffer

    images = [np.roll(render_table_scene(), 3 * index, 1) for index in range(10)]
    actual, expected = process_frames(fill_buffer(images))[-1], process_frames(images)[-1]
    assert expected.turning
    assert (actual.tracks, actual.pan_deg) == (expected.tracks, expected.pan_deg)


def test_static_empty_scene_is_skipped_but_keeps_its_descriptors(monkeypatch):
    pyramid_spy = Mock(wraps=stage_module.build_image_pyramid)
    monkeypatch.setattr(stage_module, "build_image_pyramid", pyramid_spy)
    observations = [result.observation for result in run_script(lambda _: SceneState([]), 6)]
    assert pyramid_spy.call_count < len(observations) / 5
    assert sum(item.background_descriptor is not None for item in observations) >= 11
    assert {(item.pan_deg, item.dark, item.turning) for item in observations[2:]} == {
        (0, False, False)
    }


@given(st.integers(1, 300), st.integers(1, 300))
def test_any_frame_size_is_accepted(height, width):
    noise = np.random.default_rng(0).integers(0, 256, (10, height, width), np.uint8)
    assert not any(observation.tracks for observation in process_frames(noise // 8))


@pytest.mark.parametrize(
    ("device_name", "camera", "expected"),
    [
        ("Integrated Camera", {}, (70, "assumed")),
        ("Logitech Webcam C930e", {}, (66.3, "device_name")),
        ("Logitech Webcam C930e", {"fov_deg": 50}, (50, "config")),
    ],
)
def test_stage_reports_the_source_of_the_field_of_view(device_name, camera, expected):
    stage = VideoStage(CameraConfig(**camera), load_face_detector())
    stage.device_name = device_name
    stage.process_frame(Frame(render_table_scene(), 0.0))
    assert (round(stage.fov_deg, 1), stage.fov_from) == expected


def test_motionless_face_with_a_score_just_above_the_threshold_is_tracked(monkeypatch):
    detector, redetect = load_face_detector(), load_face_detector().redetect
    monkeypatch.setattr(detector, "redetect", lambda *a: replace(redetect(*a), score=0.8))
    frame = np.full((2160, 3840), 110, np.uint8)
    frame[900:1160, 2000:2260] = cv2.resize(load_portraits()[0], (260, 260))
    assert len(process_frames([frame] * 85)[-1].tracks) == 1


@pytest.mark.parametrize(
    ("focal_px", "camera", "expected"),
    [
        (320, {}, (90, "calibration")),
        (320, {"fov_deg": 50}, (50, "config")),
        (0, {}, (70, "assumed")),
    ],
)
def test_device_lens_is_used_unless_uncalibrated_or_overridden(focal_px, camera, expected):
    stage = VideoStage(CameraConfig(**camera), load_face_detector())
    matrix = [focal_px, 0, 319.5, 0, focal_px, 239.5, 0, 0, 1]
    stage.device_lens = {"width": 640, "height": 480, "k": matrix, "d": [], "distortion_model": ""}
    assert stage.process_frame(Frame(render_table_scene(), 0.0)).size == (640, 480)
    assert (round(stage.fov_deg, 1), stage.fov_from) == expected
