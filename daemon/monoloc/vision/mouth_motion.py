"""Measures each tracked mouth's opening between distinct frames."""

import cmath
import math
from collections.abc import Mapping
from dataclasses import dataclass

from monoloc.records import Box, Float32Array, Image
from monoloc.vision.mouth_model import (
    MOUTH_Y,
    compute_change_features,
    extract_face_patch,
    load_default_mouth_model,
)
from monoloc_kernels.image_plane import compute_mean_difference, to_plane

MIN_FACE_PX = 28
MAX_FRAME_GAP_S = 0.28
MIN_INTERVAL_S = 0.027  # admits every frame at 30 fps, with timestamp jitter
MAX_REPEAT_INTERVAL_S = 0.15  # a frozen face is measured at least this often

_MOUTH_RADIUS = 0.12  # face widths that must be inside the frame
_ROLL_TIME_CONSTANT_S = 0.4
# A frame is a repeat if its difference is below this fraction of the face's mean difference.
_REPEAT_FRACTION, _MEAN_DIFFERENCE_GAIN = 0.25, 0.2
_MAX_COMPARED_ROWS = 48


@dataclass(slots=True)
class _Reference:
    """A face in the last frame in which it was measured."""

    time_s: float
    rotation: complex  # smoothed roll as a unit vector
    patch: Float32Array
    grid: tuple[int, int, int]  # top, left and row step of `pixels`
    pixels: Image  # a copy of the box, which unlike `patch` is independent of later box jitter
    mean_difference: float


class MouthMotionEstimator:
    """Keeps each track's reference patch, for frames of one size."""

    def __init__(self) -> None:
        self._model = load_default_mouth_model()
        self._references: dict[int, _Reference] = {}
        self._time_s = -math.inf
        self.features: dict[int, Float32Array] = {}  # of the tracks measured in the latest frame

    def measure_openings(
        self,
        gray: Image,
        time_s: float,
        boxes: Mapping[int, Box],
        rolls_deg: Mapping[int, float] = {},
    ) -> dict[int, float | None]:
        """Return each track's opening since its previous measured frame, or None."""
        frame_interval_s, self._time_s = time_s - self._time_s, time_s
        previous = self._references if 0 <= frame_interval_s <= MAX_FRAME_GAP_S else {}
        self._references, self.features = {}, {}
        openings: dict[int, float | None] = dict.fromkeys(boxes)
        plane = to_plane(gray)
        for track_id, box in boxes.items():
            rotation = cmath.rect(1, -math.radians(rolls_deg.get(track_id, 0.0)))
            mean_difference = 0.0
            if reference := previous.get(track_id):
                interval_s = time_s - reference.time_s
                difference = compute_mean_difference(plane, *reference.grid, reference.pixels)
                mean_difference = reference.mean_difference
                is_repeat = difference <= _REPEAT_FRACTION * mean_difference
                is_overdue = interval_s + frame_interval_s > MAX_REPEAT_INTERVAL_S
                if interval_s < MIN_INTERVAL_S or (is_repeat and not is_overdue):
                    self._references[track_id] = reference
                    continue
                mean_difference += _MEAN_DIFFERENCE_GAIN * (difference - mean_difference)
                # The roll jumps at each redetection, so it is low-pass filtered.
                correction = cmath.phase(rotation / reference.rotation) / _ROLL_TIME_CONSTANT_S
                rotation = reference.rotation * cmath.rect(1, correction * interval_s)
            if not _is_mouth_measurable(gray, box, rotation):
                continue
            patch = extract_face_patch(plane, box, rotation)
            top, left = max(round(box.y), 0), max(round(box.x), 0)
            row_step = math.ceil(box.h / _MAX_COMPARED_ROWS)
            pixels = gray[top : round(box.y + box.h) : row_step, left : round(box.x + box.w)].copy()
            self._references[track_id] = _Reference(
                time_s, rotation, patch, (top, left, row_step), pixels, mean_difference
            )
            if reference:
                features = self.features[track_id] = compute_change_features(reference.patch, patch)
                openings[track_id] = self._model.predict_opening(features)
        return openings


def _is_mouth_measurable(gray: Image, box: Box, rotation: complex) -> bool:
    """Return whether the face is large enough and its mouth is inside the frame."""
    mouth, margin = complex(*box.centre) + rotation * box.w * MOUTH_Y * 1j, _MOUTH_RADIUS * box.w
    height, width = gray.shape
    return (
        box.w >= MIN_FACE_PX
        and margin < mouth.real < width - margin
        and margin < mouth.imag < height - margin
    )
