"""Short scenarios that test the tracker, and their rendering for the video stage."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from monoloc.config.schema import CameraConfig
from monoloc.lab.simulation.staged_video import FaceClip, FacePosition, VideoRenderer
from monoloc.records import Frame, Image, Track, VideoObservation
from monoloc.room.sensor_setup import is_same_view
from monoloc.vision.detection.fourier_hog import FourierHogDetector
from monoloc.vision.stage import VideoStage

SENSOR_NOISE_SIGMA = 2.0  # grey levels
EXPOSURE_S = 0.02  # sets the motion blur of a pan
LIT, DARK = (1.0, 1.0), (0.005, 0.005)


@dataclass(frozen=True)
class SceneState:
    """The scene at one time. Clips are assigned to `positions` in order."""

    positions: Sequence[FacePosition]
    pan_deg: float = 0.0
    frozen: bool = False  # the clips show their first frame
    light_gains: tuple[float, float] = LIT  # gain at the left and the right edge
    cover: tuple[float, float, float, float] | None = None  # occluder, in frame fractions


Scenario = Callable[[float], SceneState]


@dataclass(frozen=True)
class FrameResult:
    """One frame's ground truth and the video stage's output."""

    observation: VideoObservation
    angles_deg: list[float]  # of each face, from the camera's axis
    cpu_s: float

    def find_track(self, face_index: int) -> Track | None:
        """Return the visible track nearest to face `face_index`, if one is within 3 degrees."""
        if face_index >= len(self.angles_deg):
            return None
        errors = {
            abs(track.angle_deg - self.angles_deg[face_index]): track
            for track in self.observation.tracks
            if track.last_visible_s == self.observation.time_s
        }
        return errors[min(errors)] if errors and min(errors) < 3 else None


def run_scenario(
    scenario: Scenario,
    seconds: float,
    clips: Sequence[FaceClip],
    renderer: VideoRenderer,
    detector: FourierHogDetector,
    fps: float = 25.0,
) -> Iterator[FrameResult]:
    """Run `scenario` through a new video stage that has the renderer's field of view."""
    stage = VideoStage(CameraConfig(fov_deg=renderer.lens.fov_deg), detector)
    rng = np.random.default_rng(0)
    width, height = renderer.lens.size
    noise = rng.normal(128, SENSOR_NOISE_SIGMA, (height + 64, width + 64)).round().astype(np.uint8)
    for time_s in (np.arange(round(seconds * fps)) / fps).tolist():
        state = scenario(time_s)
        clip_s = 0.0 if state.frozen else time_s
        faces = [
            (clip, clip_s, position) for clip, position in zip(clips, state.positions, strict=False)
        ]
        gray = _apply_light_and_cover(renderer.render_frame(faces, state.pan_deg), state)
        blur_rad = math.radians(abs(state.pan_deg - scenario(time_s - EXPOSURE_S).pan_deg))
        if blur_rad:
            cv2.blur(gray, (1 + 2 * round(blur_rad * renderer.lens.focal_px[0] / 2), 1), dst=gray)
        x, y = rng.integers(64, size=2)
        cv2.addWeighted(gray, 1, noise[y : y + height, x : x + width], 1, -128, dst=gray)
        start_s = time.thread_time()
        observation = stage.process_frame(Frame(gray, time_s))
        cpu_s = time.thread_time() - start_s
        yield FrameResult(
            observation,
            [
                clip.get_angle_deg(clip_time_s, position) - state.pan_deg
                for clip, clip_time_s, position in faces
            ],
            cpu_s,
        )


def _apply_light_and_cover(gray: Image, state: SceneState) -> Image:
    if state.cover:
        left, top, right, bottom = (np.array(state.cover) * (gray.shape[::-1] * 2)).astype(int)
        gray[top:bottom, max(left, 0) : max(right, 0)] = 150
    if state.light_gains != LIT:
        gray = (gray * np.linspace(*state.light_gains, gray.shape[1], dtype=np.float32)).astype(
            np.uint8
        )
    return gray


TABLE_POSITIONS = FacePosition(22, 1.2), FacePosition(0, 1.8), FacePosition(-20, 2.6)


def stage_pause(time_s: float) -> SceneState:
    return SceneState(TABLE_POSITIONS, frozen=time_s > 1)


def stage_mouth_occlusion(time_s: float) -> SceneState:
    return SceneState(TABLE_POSITIONS, cover=(0.45, 0.49, 0.55, 0.7) if 1 <= time_s < 2.5 else None)


def stage_full_occlusion(time_s: float) -> SceneState:
    return SceneState(TABLE_POSITIONS, cover=(0.4, 0, 1, 1) if 1 <= time_s < 2 else None)


def stage_occluded_walk(time_s: float) -> SceneState:
    """A walk at 0.5 m/s, occluded for one second."""
    return SceneState([FacePosition(-27 + 14 * time_s, 2)], cover=(0.42, 0, 0.58, 1))


def stage_crossing(time_s: float) -> SceneState:
    return SceneState([FacePosition(-26 + 13 * time_s, 1.7), FacePosition(26 - 13 * time_s, 2.1)])


def stage_passing(time_s: float) -> SceneState:
    return SceneState([FacePosition(-26 + 13 * time_s, 1.2), FacePosition(0, 2.2)])


def stage_pan(time_s: float) -> SceneState:
    """A pan at 60 degrees per second until faces leave the frame, and back."""
    return SceneState(
        TABLE_POSITIONS, pan_deg=float(np.interp(time_s, [1, 1.5, 2.5, 3], [0, 30, -30, 0]))
    )


def stage_darkness(time_s: float) -> SceneState:
    return SceneState(TABLE_POSITIONS, light_gains=DARK if 1 <= time_s < 3 else LIT)


# Each lasts `SCENARIO_S`, with every face visible at the start and at the end.
SCENARIO_S = 4.0
TRACKING_SCENARIOS: dict[str, Scenario] = {
    "a pause": stage_pause,
    "a hand over the face": stage_mouth_occlusion,
    "hidden for a second": stage_full_occlusion,
    "walking behind a pillar": stage_occluded_walk,
    "two people cross": stage_crossing,
    "one passes before another": stage_passing,
    "panning at 60°/s": stage_pan,
    "two seconds of darkness": stage_darkness,
}


def stage_lighting_change(time_s: float) -> SceneState:
    return SceneState(TABLE_POSITIONS, light_gains=LIT if time_s < 1 else (0.6, 0.15))


def stage_passer_by(time_s: float) -> SceneState:
    """A face crosses near enough to fill half the frame's width."""
    return SceneState([*TABLE_POSITIONS[:2], FacePosition(70 * time_s - 105, 0.5)])


def create_pan_scenario(
    degrees: float, *, seconds: float = 0.1, in_darkness: bool = False
) -> Scenario:
    return lambda time_s: SceneState(
        TABLE_POSITIONS,
        pan_deg=float(np.interp(time_s, [1, 1 + seconds], [0, degrees])),
        light_gains=DARK if in_darkness and 0.8 < time_s < 1.5 else LIT,
    )


# Each lasts `MOTION_SCENARIO_S`. In the first three, the device does not move.
MOTION_SCENARIO_S = 2.5
MOTION_SCENARIOS: dict[str, Scenario] = {
    "a light switch": stage_lighting_change,
    "a passer-by": stage_passer_by,
    "a spell of darkness": create_pan_scenario(0, in_darkness=True),
    "a bump of 2°": create_pan_scenario(2),
    "a creep of 5° in 1 s": create_pan_scenario(5, seconds=1),
    "a turn of 5° in the dark": create_pan_scenario(5, in_darkness=True),
    "a turn of 15° in the dark": create_pan_scenario(15, in_darkness=True),
}


def is_motion_detected(results: Sequence[FrameResult]) -> bool:
    """Return whether a frame was `turning`, or a background descriptor differs from the first."""
    descriptors = [
        result.observation.background_descriptor
        for result in results
        if result.observation.background_descriptor is not None
    ]
    is_turning = any(result.observation.turning for result in results)
    return is_turning or any(
        is_same_view(descriptors[0], descriptor) is False for descriptor in descriptors
    )


def has_stable_ids(results: Sequence[FrameResult]) -> bool:
    """Return whether each face ends with its first track id, and no other id occurs."""
    face_indices = range(len(results[0].angles_deg))
    first_id, last_id = (
        [
            next(
                (
                    track.id
                    for result in ordered_results
                    if (track := result.find_track(face_index))
                ),
                None,
            )
            for face_index in face_indices
        ]
        for ordered_results in (results, results[:-4:-1])
    )
    all_ids = {track.id for result in results for track in result.observation.tracks}
    return first_id == last_id and None not in first_id and len(all_ids) == len(face_indices)
