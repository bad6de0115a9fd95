"""The contract of `ObjectDetector`. Add each implementation to `DETECTOR_FACTORIES`."""

from itertools import count

import cv2
import numpy as np
import pytest

from monoloc.config.schema import CameraConfig
from monoloc.demo.renderer import EYE_DISTANCE_M, PORTRAIT_M
from monoloc.records import Box, Frame
from monoloc.vision.detection.base import Detection, DetectorInfo, ObjectDetector
from monoloc.vision.image_pyramid import build_image_pyramid
from monoloc.vision.stage import VideoStage
from monoloc.vision.tracking.tracker import Tracker
from monoloc.vision.tracking.tracker_parameters import TrackerParameters
from support.face_clips import load_face_detector, load_portraits

DETECTOR_FACTORIES = {"fourier_hog": load_face_detector}
STUB_BOX = Box(50.0, 50.0, 100.0, 100.0)


@pytest.fixture(params=DETECTOR_FACTORIES)
def detector(request) -> ObjectDetector:
    return DETECTOR_FACTORIES[request.param]()


@pytest.mark.parametrize("side_px", [100, 200])
@pytest.mark.parametrize("portrait_index", range(3))
def test_face_box_is_a_square_of_2_6_eye_distances(
    detector: ObjectDetector, portrait_index, side_px
):
    gray = cv2.resize(load_portraits()[portrait_index], (side_px, side_px))
    eye_distance_px = side_px * EYE_DISTANCE_M / PORTRAIT_M
    (detection,) = detector.detect(gray, min_size_px=24)
    for box in detection.box, detector.redetect(gray, detection.box).box:
        assert box.h == pytest.approx(box.w)
        assert box.w / eye_distance_px == pytest.approx(2.6, rel=0.1)


def test_score_is_a_probability_in_descending_order(detector: ObjectDetector):
    gray = np.hstack(load_portraits())
    scores = [detection.score for detection in detector.detect(gray, min_size_px=24, threshold=0)]
    assert scores == sorted(scores, reverse=True)
    assert all(0 <= score <= 1 for score in scores)
    assert 0 < detector.info.threshold < 1
    assert sum(score >= detector.info.threshold for score in scores) == 3


class StubDetector:
    """Has only the members of `ObjectDetector`, and always detects `STUB_BOX`."""

    info = DetectorInfo(
        min_size_px=60, threshold=0.5, width_m=0.165, is_face=True, estimates_roll=False
    )

    def detect(self, gray, *, min_size_px, max_size_px=None, threshold=None, excluded_boxes=()):
        is_in_range = min_size_px <= STUB_BOX.w < (max_size_px or np.inf)
        return [self.redetect(gray, STUB_BOX)] if is_in_range else []

    def redetect(self, gray, box, roll_deg=0.0):
        return Detection(STUB_BOX, 0.9999, 0.0, None)

    def warm_up(self):
        pass


def test_video_stage_needs_only_the_protocol():
    stage = VideoStage(CameraConfig(fov_deg=60), StubDetector())
    stage.warm_up()
    for index in range(5):
        observation = stage.process_frame(Frame(load_portraits()[0], index / 25))
    (track,) = observation.tracks
    assert track.box.centre == pytest.approx(STUB_BOX.centre, abs=0.1)
    assert track.distance.metres == pytest.approx(0.286, rel=0.01)


@pytest.mark.parametrize(("min_tentative_s", "expected_count"), [(0.07, 1), (0.5, 0)])
def test_tracker_parameters_set_the_confirmation_delay(min_tentative_s, expected_count):
    detector, pyramid = StubDetector(), build_image_pyramid(load_portraits()[0])
    tracker = Tracker(detector, count(1), TrackerParameters(min_tentative_s=min_tentative_s))
    for index in range(5):
        tracker.update_tracks(pyramid, index / 25, 1 / 25, None)
        tracker.create_tentative_tracks(detector.detect(pyramid.gray, min_size_px=60), pyramid)
    assert len(tracker.active_tracks) == expected_count
