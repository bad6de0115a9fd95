"""The state of one track: box, velocity and their uncertainties.

The template moves the box in every frame, with no lag and little noise. Detections, noisy but free
of drift, correct it a few times per second through a Kalman filter.
"""

import math
from dataclasses import dataclass

from monoloc.records import Box
from monoloc.vision.detection.base import Detection
from monoloc.vision.tracking.template import (
    Template,
    TemplateMatch,
    create_centred_box,
    translate_box,
)
from monoloc.vision.tracking.tracker_parameters import TrackerParameters
from monoloc_kernels.image_plane import Plane


@dataclass(slots=True)
class _ScalarKalmanFilter:
    """The variance of a one-dimensional Kalman filter; the caller holds the mean."""

    variance: float

    def update_gain(
        self, innovation: float, process_sigma: float, measurement_sigma: float
    ) -> float:
        """Run one predict and update step on the variance, and return the Kalman gain."""
        # An innovation beyond three sigmas means that the template slipped: inflate the variance.
        self.variance += process_sigma**2 + max((innovation / 3) ** 2 - measurement_sigma**2, 0)
        gain = self.variance / (self.variance + measurement_sigma**2)
        self.variance *= 1 - gain
        return gain


class TrackState:
    """A track, which is tentative until the tracker assigns its `id`."""

    def __init__(
        self,
        detection: Detection,
        plane: Plane,
        time_s: float,
        parameters: TrackerParameters,
    ) -> None:
        self._parameters = parameters
        self.id: int | None = None
        self.box = self._seen_box = self._detected_box = detection.box
        self.roll_deg = detection.roll_deg
        self.template = Template(plane, self.box)
        self.created_s = self.seen_s = self.redetected_s = time_s
        self.logit_margin = 0.0  # of the latest redetection, over the detector's threshold
        self.score = 0.0  # time integral of `logit_margin`
        self._velocity = 0.0, 0.0  # pixels per second, excluding camera motion
        self._centre_filter = _ScalarKalmanFilter((2 * parameters.detection_centre_sigma) ** 2)
        self._size_filter = _ScalarKalmanFilter((2 * parameters.detection_size_sigma) ** 2)

    @property
    def size_sigma(self) -> float:
        """The sigma of the log width."""
        return math.sqrt(self._size_filter.variance)

    def compute_centre_sigma(self, time_s: float) -> float:
        """Return the sigma of the centre in widths, which grows during occlusion."""
        occlusion_sigma = (time_s - self.seen_s) * (0.5 + self._speed / 3)
        return math.hypot(self._parameters.detection_centre_sigma, occlusion_sigma)

    def predict(self, time_s: float, elapsed_s: float, camera_shift: tuple[float, float]) -> None:
        """Advance the box by `camera_shift` and, while coasting, by its velocity."""
        dx, dy = camera_shift
        if dx or dy:
            self.translate(dx, dy)
        is_moving = self._speed > self._parameters.min_coast_widths_per_s
        if is_moving and time_s - self.seen_s < self._parameters.max_coast_s:
            vx, vy = self._velocity
            self.box = translate_box(self.box, vx * elapsed_s, vy * elapsed_s)

    def translate(self, dx: float, dy: float) -> None:
        """Shift the coordinates of all boxes, which leaves the velocity unchanged."""
        self.box, self._seen_box, self._detected_box = (
            translate_box(box, dx, dy) for box in (self.box, self._seen_box, self._detected_box)
        )

    def apply_match(self, match: TemplateMatch, time_s: float) -> None:
        """Move the box to the template `match` and update the velocity."""
        (x, y), (old_x, old_y) = match.box.centre, self._seen_box.centre
        elapsed_s = time_s - self.seen_s
        # A new track averages over its age only.
        history_s = min(self._parameters.velocity_time_constant_s, self.seen_s - self.created_s)
        time_constant_s = history_s + elapsed_s + 1e-3
        vx, vy = self._velocity
        self._velocity = (
            vx + (x - old_x - vx * elapsed_s) / time_constant_s,
            vy + (y - old_y - vy * elapsed_s) / time_constant_s,
        )
        is_rigid = match.ncc > self._parameters.min_rigid_ncc
        self.box = self._seen_box = (
            match.box if is_rigid else create_centred_box(x, y, self.box.w, self.box.h)
        )
        self.seen_s = time_s

    def apply_detection(
        self, detection: Detection, ncc: float, plane: Plane, time_s: float
    ) -> None:
        """Apply the Kalman update for `detection`, and resample the template."""
        (x, y), (detected_x, detected_y) = self.box.centre, detection.box.centre
        parameters = self._parameters
        noise_factor = 2.0 if self.logit_margin < parameters.weak_logit_margin else 1.0
        slip_sigma = parameters.process_sigma_per_ncc_loss * (1 - ncc)
        centre_gain = self._centre_filter.update_gain(
            innovation=math.hypot(detected_x - x, detected_y - y) / self.box.w,
            process_sigma=parameters.process_sigma + slip_sigma,
            measurement_sigma=parameters.detection_centre_sigma * noise_factor,
        )
        zoom_sigma = abs(math.log(self.box.w / self._detected_box.w)) / 2
        yaw_ratio = (detection.yaw_deg or 0) / parameters.size_variance_doubling_yaw_deg
        yaw_factor = math.hypot(1, yaw_ratio)
        log_scale = math.log(detection.box.w / self.box.w)
        log_scale *= self._size_filter.update_gain(
            innovation=log_scale,
            process_sigma=parameters.process_sigma + zoom_sigma,
            measurement_sigma=parameters.detection_size_sigma * noise_factor * yaw_factor,
        )
        w, h = self.box.w * math.exp(log_scale), self.box.h * math.exp(log_scale)
        self.box = self._seen_box = create_centred_box(
            x + centre_gain * (detected_x - x), y + centre_gain * (detected_y - y), w, h
        )
        self.roll_deg, self._detected_box = detection.roll_deg, self.box
        self.template = Template(plane, self.box)
        self.seen_s = time_s

    def compute_drift_widths(self, box: Box) -> float:
        return math.dist(box.centre, self._detected_box.centre) / self.box.w

    def compute_path_distance_widths(self, box: Box) -> float:
        """Return the distance of `box` from the segment between last detection and prediction."""
        start, end, point = (complex(*b.centre) for b in (self._detected_box, self.box, box))
        fraction = min(max(((point - start) / (end - start)).real, 0), 1) if end != start else 0
        return abs(point - start - fraction * (end - start)) / self.box.w

    @property
    def _speed(self) -> float:
        return math.hypot(*self._velocity) / self.box.w
