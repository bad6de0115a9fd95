"""The video stage: converts each frame to tracks with direction, distance and mouth motion."""

import itertools
import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from monoloc.config.schema import CameraConfig
from monoloc.errors import InputError
from monoloc.events import FovSource
from monoloc.records import Box, Float32Array, Frame, Image, Track, VideoObservation
from monoloc.vision.background import BackgroundMonitor
from monoloc.vision.detection.base import ObjectDetector
from monoloc.vision.idle_gate import IdleGate
from monoloc.vision.image_pyramid import ImagePyramid, build_image_pyramid
from monoloc.vision.mouth_motion import MouthMotionEstimator
from monoloc.vision.optics import webcam_fov
from monoloc.vision.optics.equirectangular import EquirectangularGeometry
from monoloc.vision.optics.geometry import CameraGeometry, Geometry, orient_and_mask
from monoloc.vision.optics.lens import Lens
from monoloc.vision.optics.lens_file import parse_lens, read_lens
from monoloc.vision.pan import BackgroundPanEstimator, FaceSlideDetector
from monoloc.vision.track_builder import TrackBuilder
from monoloc.vision.tracking.scan_scheduler import ScanScheduler
from monoloc.vision.tracking.template import Template
from monoloc.vision.tracking.tracker import Tracker
from monoloc.vision.tracking.tracker_parameters import TrackerParameters
from monoloc_kernels.image_plane import count_changes, mark_changes

log = logging.getLogger(__name__)

DARK_TRACK_TIMEOUT_S = 0.2  # how long a track stays listed in darkness
MAX_LOAD = 0.5  # processing time as a fraction of the frame interval
MAX_SLOWDOWN = 8.0


class VideoStage:
    """Reads no clock, so the same frames always give the same observations."""

    def __init__(self, camera: CameraConfig, detector: ObjectDetector) -> None:
        self._camera, self._detector = camera, detector
        self._calibrated_lens = read_lens(camera.calibration) if camera.calibration else None
        self._track_ids = itertools.count(1)
        self._stream: _StreamState | None = None
        self._time_s, self._elapsed_s = -math.inf, 0.0
        self._slowdown = 1.0
        self.device_name: str | None = None  # selects a known webcam's lens at the first frame
        self.device_lens: Mapping[str, Any] | None = None  # a ROS `camera_info` message, likewise
        self.fov_from: FovSource | None = None

    @property
    def fov_deg(self) -> float | None:
        """The horizontal field of view of the upright frame; None before the first frame."""
        return self._stream.geometry.fov_deg if self._stream else None

    @property
    def next_frame_s(self) -> float:
        """Frames before this time are ignored, so a source need not decode them."""
        return self._stream.idle_gate.next_sample_s if self._stream else -math.inf

    @property
    def mouth_features(self) -> Mapping[int, Float32Array]:
        """The inputs of the mouth model in the latest frame, by track id."""
        return self._stream.mouths.features if self._stream else {}

    def orient_and_mask(self, image: Image) -> Image:
        """Convert a raw grayscale or colour frame to the coordinates of track boxes."""
        return orient_and_mask(image, self._camera)

    def warm_up(self) -> None:
        """Compile every kernel, so that no frame waits for JIT compilation."""
        self._detector.warm_up()
        gray, box = np.zeros((64, 64), np.uint8), Box(8.0, 8.0, 48.0, 48.0)
        pyramid = build_image_pyramid(gray)
        Template(pyramid.plane, box).refine_match(pyramid.plane, box)
        count_changes(gray, gray, gray, 0)
        mark_changes(gray, gray, 0.0, 0.0)
        mouth_estimator = MouthMotionEstimator()
        for time_s in 0.0, 0.2:
            mouth_estimator.measure_openings(gray, time_s, {0: box})

    def record_step_duration(self, duration_s: float) -> None:
        """Record how long `process_frame` took. Above `MAX_LOAD`, scans are throttled."""
        excess_s = min(duration_s, 2 * self._elapsed_s) - MAX_LOAD * self._elapsed_s
        self._slowdown = min(max(self._slowdown * math.exp(excess_s), 1.0), MAX_SLOWDOWN)

    def process_frame(self, frame: Frame) -> VideoObservation:
        stream, time_s = self._get_or_create_stream(frame.gray.shape), frame.time_s
        self._elapsed_s, self._time_s = _compute_elapsed_s(self._time_s, time_s), time_s
        if stream.idle_gate.can_skip(frame.gray, time_s):
            is_dark = stream.background.is_dark
            return self._build_observation(stream, (), is_dark, None if is_dark else 0.0)
        elapsed_s, stream.processed_s = _compute_elapsed_s(stream.processed_s, time_s), time_s
        pyramid = stream.build_pyramid(self.orient_and_mask(frame.gray))
        background, tracker = stream.background, stream.tracker

        background.process_frame(pyramid)
        tracker.update_tracks(pyramid, time_s, elapsed_s, background.flow)
        visible_boxes = tracker.visible_boxes
        if detections := stream.scheduler.scan_due_tiles(
            pyramid, elapsed_s, visible_boxes, self._slowdown
        ):
            tracker.create_tentative_tracks(detections, pyramid)
            visible_boxes = tracker.visible_boxes
        descriptor = background.poll_descriptor(time_s, visible_boxes)

        states = tracker.active_tracks
        boxes = {k: state.box for k, state in states.items() if state.seen_s == time_s}
        pan_deg = stream.pan_estimator.estimate_pan_deg(pyramid, time_s)
        turning = background.flow is not None
        if pan_deg:
            stream.slide_detector.reset()
        elif stream.slide_detector.detect_slide(pyramid.thumbnail, time_s, boxes):
            pan_deg, turning = None, True
        dark = background.is_dark and not boxes
        if dark:
            states = {
                track_id: state
                for track_id, state in states.items()
                if time_s - state.seen_s <= DARK_TRACK_TIMEOUT_S
            }
        if not (states or visible_boxes) and background.is_settled:
            stream.idle_gate.set_reference(frame.gray, time_s)
        face_boxes = boxes if self._detector.info.is_face else {}
        rolls_deg = {track_id: state.roll_deg for track_id, state in states.items()}
        openings = stream.mouths.measure_openings(pyramid.gray, time_s, face_boxes, rolls_deg)
        tracks = stream.track_builder.build_tracks(states, openings, time_s)
        return self._build_observation(stream, tracks, dark, pan_deg, turning, descriptor)

    def _build_observation(
        self,
        stream: "_StreamState",
        tracks: tuple[Track, ...],
        dark: bool,
        pan_deg: float | None,
        turning: bool = False,
        descriptor: Float32Array | None = None,
    ) -> VideoObservation:
        return VideoObservation(
            self._time_s,
            tracks,
            dark=dark,
            background_descriptor=descriptor,
            turning=turning,
            throttled=self._slowdown > 1.5,
            projection=stream.geometry,
            size=stream.upright_size,
            pan_deg=pan_deg,
        )

    def _get_or_create_stream(self, shape: tuple[int, ...]) -> "_StreamState":
        if self._stream is None or self._stream.shape != shape:
            height, width = shape
            lens, self.fov_from = self._select_lens((width, height))
            self._stream = _StreamState(shape, lens, self._camera, self._detector, self._track_ids)
        return self._stream

    def _select_lens(self, size: tuple[int, int]) -> tuple[Lens | None, FovSource]:
        camera = self._camera
        if camera.equirectangular:
            return None, "config"
        if self._calibrated_lens:
            return self._calibrated_lens.adapt_to_size(size), "calibration"
        if camera.fov_deg:
            return Lens.from_fov(size, camera.fov_deg, camera.has_fisheye), "config"
        if self.device_lens:
            try:
                lens = parse_lens(self.device_lens, "camera_info")
                return lens.adapt_to_size(size), "calibration"
            except InputError as error:  # an uncalibrated ROS driver publishes zeros
                log.warning("Ignoring %s", error)
        if fov_deg := webcam_fov.find_webcam_fov_deg(self.device_name or "", size):
            lens = Lens.from_fov(size, fov_deg)
            return replace(lens, focal_sigma=webcam_fov.FOCAL_SIGMA), "device_name"
        return Lens.from_fov(size, None, camera.has_fisheye), "assumed"


def _compute_elapsed_s(earlier_s: float, time_s: float) -> float:
    return min(max(time_s - earlier_s, 0.0), 1.0)


class _StreamState:
    """The state that is reset when the frame size changes. Without `lens`, it is a panorama."""

    def __init__(
        self,
        shape: tuple[int, ...],
        lens: Lens | None,
        camera: CameraConfig,
        detector: ObjectDetector,
        track_ids: Iterator[int],
    ) -> None:
        mask = orient_and_mask(np.full(shape, 255, np.uint8), camera)
        self.shape, self.upright_size = shape, (mask.shape[1], mask.shape[0])
        self.geometry: Geometry
        if lens:
            self.geometry, self.margin_px, period_px = CameraGeometry(lens, camera), 0, None
        else:
            panorama = EquirectangularGeometry(self.upright_size, camera)
            self.geometry, self.margin_px, period_px = panorama, panorama.margin_px, mask.shape[1]
        mask_pyramid = self.build_pyramid(mask)
        self.background = BackgroundMonitor(mask_pyramid)
        self.pan_estimator = BackgroundPanEstimator(self.background, self.geometry)
        self.slide_detector = FaceSlideDetector(self.geometry, mask_pyramid.thumbnail)
        self.scheduler = ScanScheduler(detector, mask_pyramid.gray.shape)
        self.tracker = Tracker(detector, track_ids, TrackerParameters(), period_px)
        self.mouths = MouthMotionEstimator()
        self.track_builder = TrackBuilder(detector.info, self.geometry, self.margin_px)
        self.idle_gate = IdleGate()
        self.processed_s = -math.inf  # of the latest frame that `idle_gate` did not skip

    def build_pyramid(self, upright: Image) -> ImagePyramid:
        """Return the pyramid of `upright`, extended by `margin_px` of wraparound on each side."""
        if self.margin_px:
            upright = np.pad(upright, ((0, 0), (self.margin_px, self.margin_px)), "wrap")
        return build_image_pyramid(upright)
