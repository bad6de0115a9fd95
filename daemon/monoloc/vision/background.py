"""Background monitoring: darkness, camera motion and the periodic background descriptor."""

from dataclasses import dataclass

import cv2
import numpy as np

from monoloc.records import Box, Float32Array, Image
from monoloc.vision.background_descriptor import compute_background_descriptor
from monoloc.vision.image_pyramid import ImagePyramid
from monoloc.vision.tracking.template import are_boxes_close
from monoloc_kernels.image_plane import count_changes

DESCRIPTOR_PERIOD_S, CHANGED_DESCRIPTOR_PERIOD_S = 0.5, 0.15
MAX_DESCRIPTOR_AGE_S = 8.0  # the descriptor of an unchanged background is reused this long

_DARK_LEVEL, _DARK_FRACTION = 16, 0.995  # under 1, to tolerate indicator LEDs
_BLANK_GRADIENT_RANGE = 4, 20  # grey levels: noise-free image, noisiest image
_EDGE_THRESHOLD, _CHANGE_THRESHOLD = 10, 2  # grey levels
_CHANGED_EDGE_FRACTION = 0.25  # of the background's edges
_MAX_CORNERS, _MIN_CORNERS, _NEIGHBOUR_COUNT = 40, 6, 5
_MIN_FLOW_PX, _MIN_MOVED_FRACTION = 0.25, 0.75
_MIN_STATIC_FRACTION = 0.15  # of all corners, including those that tracking lost
_MIN_SPAN_FRACTION = 0.5  # of the image width: narrower motion may be one person
_MAX_MASK_OFFSET_WIDTHS = 0.2  # between a face and its silhouette in the mask

# Head and body, in face widths from the centre of the face.
_SILHOUETTE_RIGHT = np.array([(0.8, -1.0), (0.8, 0.6), (1.6, 1.1), (1.6, 10.0)])
_SILHOUETTE = np.vstack([_SILHOUETTE_RIGHT, _SILHOUETTE_RIGHT[::-1] * (-1, 1)])


@dataclass(frozen=True, slots=True)
class BackgroundFlow:
    """Sparse optical flow of the background between two frames, in full-resolution pixels."""

    points: Float32Array
    shifts: Float32Array

    def interpolate_shift(self, x: float, y: float) -> tuple[float, float]:
        """Return the median shift of the nearest points, which needs no lens or motion model."""
        nearest = np.argsort(np.hypot(*(self.points - (x, y)).T))[:_NEIGHBOUR_COUNT]
        dx, dy = np.sort(self.shifts[nearest], axis=0)[_NEIGHBOUR_COUNT // 2].tolist()
        return dx, dy


@dataclass(frozen=True, slots=True)
class _CachedDescriptor:
    values: Float32Array
    pyramid: ImagePyramid
    expiry_s: float


class BackgroundMonitor:
    """Monitors the thumbnails of one stream. `mask_pyramid` is 255 outside `camera.masks`."""

    def __init__(self, mask_pyramid: ImagePyramid) -> None:
        mask = mask_pyramid.thumbnail
        self._valid_mask = np.uint8(255) * (
            (mask == 255) & (_compute_morphological_gradient(mask) == 0)
        )
        self._background_mask = self._valid_mask
        self._masked_boxes: list[Box] = []
        self._edge_mask, self._edge_count = np.zeros_like(mask), 0
        self._previous: ImagePyramid | None = None
        self._current, self._has_frame = mask_pyramid, False
        self._descriptor: _CachedDescriptor | None = None
        self._descriptor_time_s, self._descriptor_period_s = -np.inf, 0.0
        self._is_changing = False
        self.is_dark = False
        self.is_static = True  # false if the camera moved, or if that cannot be determined
        self.flow: BackgroundFlow | None = None

    @property
    def is_settled(self) -> bool:
        """Whether processing an unchanged frame would change no output."""
        if self.is_dark:
            return not self.is_static
        return self._descriptor is not None and not self._is_changing

    def process_frame(self, pyramid: ImagePyramid) -> None:
        """Update `is_dark` and `is_static`, and set `flow` if the camera moved."""
        previous = self._current if self._has_frame else None
        self._previous, self._current, self._has_frame = previous, pyramid, True
        was_stable = not self.is_dark and self.flow is None
        self._is_changing = not (previous and was_stable) or self._has_changed(previous)
        self.flow, self.is_static = None, True
        if not self._is_changing:
            return
        self.is_dark, self._descriptor = self._detect_darkness(), None
        if self.is_dark:
            self.is_static = False
        elif previous:
            self.flow, self.is_static = self._measure_flow(previous)
        has_stabilised = not (was_stable or self.is_dark or self.flow)
        self._descriptor_period_s = 0.0 if has_stabilised else CHANGED_DESCRIPTOR_PERIOD_S

    def measure_flow_since(self, earlier: ImagePyramid) -> BackgroundFlow | None:
        """Return the flow from `earlier` to the current frame, if the camera moved."""
        return self._measure_flow(earlier)[0] if self._has_changed(earlier) else None

    def poll_descriptor(self, time_s: float, face_boxes: list[Box]) -> Float32Array | None:
        """Return the background descriptor if one is due and the image is lit and static."""
        if time_s - self._descriptor_time_s < self._descriptor_period_s or not self._previous:
            return None
        self._descriptor_time_s, self._descriptor_period_s = time_s, DESCRIPTOR_PERIOD_S
        cached = self._descriptor if self._edge_count else None  # only edges show a change
        if cached and time_s < cached.expiry_s and not self._has_changed(cached.pyramid):
            if not self._are_faces_masked(face_boxes):
                self._update_masks(face_boxes)
            return cached.values
        self._update_masks(face_boxes)
        self._descriptor = None
        self.is_dark = self._detect_darkness()  # gradual dimming does not trigger `_has_changed`
        if self.is_dark or self.flow is not None:
            return None
        values = compute_background_descriptor(
            self._current.flow_level, self._previous.flow_level, self._background_mask
        )
        if not self._is_changing:  # cells that differ from the previous frame are omitted
            self._descriptor = _CachedDescriptor(
                values, self._current, time_s + MAX_DESCRIPTOR_AGE_S
            )
        return values

    def _are_faces_masked(self, face_boxes: list[Box]) -> bool:
        return len(face_boxes) == len(self._masked_boxes) and all(
            are_boxes_close(box, masked, _MAX_MASK_OFFSET_WIDTHS * box.w)
            for box, masked in zip(face_boxes, self._masked_boxes, strict=True)
        )

    def _update_masks(self, face_boxes: list[Box]) -> None:
        self._background_mask, self._masked_boxes = self._valid_mask.copy(), face_boxes
        for box in face_boxes:
            polygon = (box.centre + _SILHOUETTE * box.w) / self._current.thumbnail_scale
            cv2.fillPoly(self._background_mask, [polygon.round().astype(np.int32)], 0)
        is_edge = _compute_morphological_gradient(self._current.thumbnail) > _EDGE_THRESHOLD
        self._edge_mask = self._background_mask * is_edge
        self._edge_count = int(np.count_nonzero(self._edge_mask))

    def _has_changed(self, earlier: ImagePyramid) -> bool:
        """Return whether enough edge pixels changed to justify the expensive checks."""
        change_count = count_changes(
            earlier.thumbnail, self._current.thumbnail, self._edge_mask, _CHANGE_THRESHOLD
        )
        return change_count > _CHANGED_EDGE_FRACTION * self._edge_count

    def _detect_darkness(self) -> bool:
        thumbnail, valid = self._current.thumbnail, self._valid_mask > 0
        intensities, gradient = thumbnail[valid], _compute_morphological_gradient(thumbnail)[valid]
        is_dim = np.count_nonzero(intensities < _DARK_LEVEL) >= _DARK_FRACTION * intensities.size
        # For pure sensor noise, the maximum gradient is under three times the median.
        return bool(
            is_dim or gradient.max() <= np.clip(3 * np.median(gradient), *_BLANK_GRADIENT_RANGE)
        )

    def _measure_flow(self, earlier: ImagePyramid) -> tuple[BackgroundFlow | None, bool]:
        """Track background corners by pyramidal Lucas-Kanade with a forward-backward check.

        Returns the flow, and whether the background is static. The flow is None unless most
        corners moved and they span `_MIN_SPAN_FRACTION` of the width.
        """
        previous, current = earlier.flow_level, self._current.flow_level
        normalised = cv2.convertScaleAbs(
            current, alpha=float(previous.mean() / max(current.mean(), 1))
        )
        mask = cv2.resize(
            self._background_mask, previous.shape[::-1], interpolation=cv2.INTER_NEAREST
        )
        starts = cv2.goodFeaturesToTrack(
            previous, _MAX_CORNERS, 0.02, max(previous.shape) / 14, mask=mask
        )
        if starts is None:
            return None, False
        ends, forward_ok, _ = cv2.calcOpticalFlowPyrLK(
            previous, normalised, starts, None, winSize=(9, 9)
        )
        returns, backward_ok, _ = cv2.calcOpticalFlowPyrLK(
            normalised, previous, ends, None, winSize=(9, 9)
        )
        consistent = np.logical_and(forward_ok, backward_ok)[:, 0] & (
            np.hypot(*(returns - starts)[:, 0].T) < 0.5
        )
        points, shifts = starts[consistent, 0], (ends - starts)[consistent, 0]
        moved = np.hypot(*shifts.T) > _MIN_FLOW_PX
        if moved.sum() < max(_MIN_CORNERS, _MIN_MOVED_FRACTION * len(moved)):
            return None, int(np.sum(~moved)) >= _MIN_STATIC_FRACTION * len(starts)
        if np.ptp(points[moved, 0]) < _MIN_SPAN_FRACTION * previous.shape[1]:
            return None, False
        scale = len(self._current.gray) / len(previous)
        return BackgroundFlow(*np.array([points[moved], shifts[moved]], np.float32) * scale), False


def _compute_morphological_gradient(thumbnail: Image) -> Image:
    """Return the intensity range in each 3 x 3 neighbourhood."""
    return np.asarray(cv2.morphologyEx(thumbnail, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))
