"""Estimates the device's rotation about the vertical axis, from the background or from faces."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from monoloc.records import Box, Image
from monoloc.vision.background import BackgroundFlow, BackgroundMonitor
from monoloc.vision.image_pyramid import ImagePyramid
from monoloc.vision.optics.geometry import Geometry

KEYFRAME_INTERVAL_S = 0.5
_MAX_KEYFRAME_PAN_DEG = 6.0  # beyond this, the sum of per-frame pans is the more accurate

_MAX_SLIDE_S = 4.0
_MIN_SLIDE_DEG = 5.0
_MIN_SINGLE_FACE_SLIDE_WIDTHS = 1.0  # a shorter displacement of one face is sway
_MAX_SLIDE_DEVIATION = 0.3  # of any face from the mean displacement, as a fraction of it
_EDGE_THRESHOLD, _STATIC_TOLERANCE = 12, 0.3  # grey levels; fraction of the edge's contrast
_MAX_STATIC_EDGE_FRACTION = 0.1


class BackgroundPanEstimator:
    """Converts background flow to degrees. Keyframes resolve pans too slow to show in one frame."""

    def __init__(self, background: BackgroundMonitor, geometry: Geometry) -> None:
        self._background, self._geometry = background, geometry
        self._keyframe: ImagePyramid | None = None
        self._keyframe_s, self._keyframe_pan_deg = -math.inf, 0.0

    def estimate_pan_deg(self, pyramid: ImagePyramid, time_s: float) -> float | None:
        """Return the pan to the left since the previous frame, or None if it is unknown."""
        background = self._background
        if background.flow is None and not background.is_static:
            self._keyframe = None
            return None
        pan_deg = self._convert_flow(background.flow) if background.flow else 0.0
        self._keyframe_pan_deg += pan_deg
        if self._keyframe:
            if time_s - self._keyframe_s < KEYFRAME_INTERVAL_S:
                return pan_deg
            is_slow = abs(self._keyframe_pan_deg) < _MAX_KEYFRAME_PAN_DEG
            if is_slow and (flow := background.measure_flow_since(self._keyframe)):
                pan_deg += self._convert_flow(flow) - self._keyframe_pan_deg
        self._keyframe, self._keyframe_s, self._keyframe_pan_deg = pyramid, time_s, 0.0
        return pan_deg

    def _convert_flow(self, flow: BackgroundFlow) -> float:
        points = np.vstack([flow.points, flow.points + flow.shifts])
        before_deg, after_deg = self._geometry.compute_angles_deg(points).reshape(2, -1)
        return float(np.median((before_deg - after_deg + 180) % 360 - 180))


@dataclass(frozen=True, slots=True)
class _SlideOrigin:
    time_s: float
    thumbnail: Image
    boxes: Mapping[int, Box]


class FaceSlideDetector:
    """Detects a probable pan before a textureless background: all faces move together.

    Any static vertical edges refute it, including those of the torso of a person who leans.
    """

    def __init__(self, geometry: Geometry, thumbnail_mask: Image) -> None:
        self._geometry = geometry
        self._is_valid = cv2.erode(thumbnail_mask, np.ones((3, 3), np.uint8)) == 255
        self._origin: _SlideOrigin | None = None

    def reset(self) -> None:
        self._origin = None

    def detect_slide(self, thumbnail: Image, time_s: float, boxes: Mapping[int, Box]) -> bool:
        """Return whether the visible `boxes`, by track id, have just completed a slide."""
        origin, has_slid = self._origin, False
        if origin and time_s - origin.time_s < _MAX_SLIDE_S:
            pairs = [(box, boxes[k]) for k, box in origin.boxes.items() if k in boxes]
            if not boxes or (pairs and not self._is_common_displacement(pairs)):
                return False
            has_slid = bool(pairs) and not self._has_static_edges(origin.thumbnail, thumbnail)
        self._origin = _SlideOrigin(time_s, thumbnail, boxes)
        return has_slid

    def _is_common_displacement(self, pairs: list[tuple[Box, Box]]) -> bool:
        min_widths = _MIN_SINGLE_FACE_SLIDE_WIDTHS if len(pairs) == 1 else 0.2
        if any(abs(old.centre[0] - new.centre[0]) < min_widths * old.w for old, new in pairs):
            return False
        bearings = self._geometry.compute_bearings([box for pair in pairs for box in pair])
        shifts_deg = [
            complex(
                math.remainder(new.angle_deg - old.angle_deg, 360),
                new.elevation_deg - old.elevation_deg,
            )
            for old, new in zip(bearings[::2], bearings[1::2], strict=True)
        ]
        mean_deg = sum(shifts_deg).real / len(shifts_deg)
        return abs(mean_deg) >= _MIN_SLIDE_DEG and all(
            abs(shift - mean_deg) <= _MAX_SLIDE_DEVIATION * abs(mean_deg) for shift in shifts_deg
        )

    def _has_static_edges(self, before: Image, after: Image) -> bool:
        """Horizontal edges are ignored, since a pan leaves them unchanged."""
        old, new = (cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=1 / 4) for image in (before, after))
        is_edge = (np.abs(old) > _EDGE_THRESHOLD) & self._is_valid
        is_static = is_edge & (np.abs(new - old) < _STATIC_TOLERANCE * np.abs(old))
        return bool(is_static.sum() > _MAX_STATIC_EDGE_FRACTION * is_edge.sum())
