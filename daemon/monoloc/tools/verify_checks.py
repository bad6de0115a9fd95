"""Compares the positions that a daemon reported with the true ones, and infers the cause."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

import numpy as np
from scipy.optimize import least_squares

from monoloc.config.schema import CameraConfig
from monoloc.events import CameraHealth, Event, Location, Status, Tracks
from monoloc.records import Float64Array
from monoloc.tools.doctor_checks import GATED_DBFS, MAX_LAG_S, CheckResult, Severity

MAX_ANGLE_ERROR_DEG = 5.0
MAX_DISTANCE_ERROR = 0.25  # relative
MIN_LOCATED_FRACTION = 0.5
MIN_ANGLE_SPAN_DEG = 20.0  # with less, the field of view cannot be told from an offset
MAX_SCALE_ERROR = 0.1  # of angles, relative

_LAG_FIX = "set camera.source to the camera's low-delay or MJPEG stream"


@dataclass(frozen=True)
class PositionResult:
    """A true position, and the medians of what was reported during speech from it."""

    true_angle_deg: float
    true_distance_m: float
    angle_deg: float | None
    distance_m: float | None
    located_fraction: float | None  # of the speech; None if there was none
    face_angle_deg: float | None  # the talker's, or else that of the only face in view
    has_face: bool

    @classmethod
    def from_events(cls, angle_deg: float, distance_m: float, events: Sequence[Event]) -> Self:
        speech = [event for event in events if isinstance(event, Location) and event.speaking]
        located = [event for event in speech if event.angle_deg is not None]
        start_s = speech[0].stream_time if speech else -math.inf
        views = [
            event.tracks
            for event in events
            if isinstance(event, Tracks) and event.stream_time >= start_s
        ]
        face_angles_deg = [event.angle_deg for event in located if event.angle_from == "camera"]
        if not face_angles_deg and speech:
            face_angles_deg = [tracks[0].angle_deg for tracks in views if len(tracks) == 1]
        return cls(
            angle_deg,
            distance_m,
            _compute_median([event.angle_deg for event in located]),
            _compute_median([event.distance_m for event in located or speech]),
            len(located) / len(speech) if speech else None,
            _compute_median(face_angles_deg),
            any(views),
        )

    @property
    def angle_error_deg(self) -> float | None:
        if self.angle_deg is None:
            return None
        return math.remainder(self.angle_deg - self.true_angle_deg, 360)

    @property
    def distance_error(self) -> float | None:
        return None if self.distance_m is None else self.distance_m / self.true_distance_m - 1

    @property
    def is_located(self) -> bool:
        return (self.located_fraction or 0) >= MIN_LOCATED_FRACTION

    @property
    def has_accurate_angle(self) -> bool:
        error_deg = self.angle_error_deg
        return error_deg is not None and abs(error_deg) <= MAX_ANGLE_ERROR_DEG

    @property
    def has_accurate_distance(self) -> bool:
        return self.distance_error is not None and abs(self.distance_error) <= MAX_DISTANCE_ERROR

    @property
    def passed(self) -> bool:
        return self.is_located and self.has_accurate_angle and self.has_accurate_distance


def diagnose_results(
    results: Sequence[PositionResult], statuses: Sequence[Status], camera: CameraConfig
) -> list[CheckResult]:
    """Return the likely causes of errors. The installation passes if none is a "problem"."""
    causes = list(_check_geometry(results, statuses[-1].camera, camera))
    located = [result for result in results if result.is_located]
    if not causes and _compute_span_deg(located) >= MIN_ANGLE_SPAN_DEG:
        causes += _check_remaining_errors(located)
    return [*causes, *_check_coverage(results), *_check_signals(statuses)]


def _check_geometry(
    results: Sequence[PositionResult], health: CameraHealth, camera: CameraConfig
) -> Iterator[CheckResult]:
    visible = [result for result in results if result.face_angle_deg is not None]
    if _compute_span_deg(visible) < MIN_ANGLE_SPAN_DEG:
        return
    is_pinhole = not (camera.has_fisheye or camera.equirectangular)
    scale, offset_deg, residual_deg = _fit_angles(visible, camera.offset_deg, is_pinhole)
    if residual_deg > MAX_ANGLE_ERROR_DEG:
        return
    severity: Severity = "warning" if all(result.passed for result in visible) else "problem"
    if scale < 0:
        fix = f"set camera.mirrored = {str(not camera.mirrored).lower()}"
        yield CheckResult(severity, "mirror", "left and right are swapped", fix)
    if abs(abs(scale) - 1) > MAX_SCALE_ERROR and health.fov_deg:
        fov_deg = 2 * float(_scale_angles(np.array(health.fov_deg / 2), abs(scale), is_pinhole))
        text = f"the field of view is about {fov_deg:.0f}°, not {health.fov_deg:.0f}°"
        fix = "run `monoloc calibrate`, and set camera.calibration"
        if not (camera.calibration or camera.rotation_deg % 180) and fov_deg <= 180:
            fix = f"set camera.fov_deg = {fov_deg:.0f}, or run `monoloc calibrate`"
        yield CheckResult(severity, "lens", text, fix)
    if abs(offset_deg - camera.offset_deg) > MAX_ANGLE_ERROR_DEG / 2:
        text = f"the camera's axis is at {offset_deg:+.0f}°, not {camera.offset_deg:+.0f}°"
        yield CheckResult(severity, "offset", text, f"set camera.offset_deg = {offset_deg:.0f}")


def _fit_angles(
    results: Sequence[PositionResult], axis_deg: float, is_pinhole: bool
) -> tuple[float, float, float]:
    """Fit true angle = offset + the face's angle from the axis, with the focal length rescaled.

    Return the scale, which is negative for a mirrored frame, the offset and the largest residual.
    """
    true_deg = np.array([result.true_angle_deg for result in results])
    off_axis_deg = np.array(
        [math.remainder((result.face_angle_deg or 0) - axis_deg, 360) for result in results]
    )

    def compute_residuals_deg(parameters: Float64Array) -> Float64Array:
        scale, offset_deg = parameters
        errors_deg = offset_deg + _scale_angles(off_axis_deg, scale, is_pinhole) - true_deg
        return np.asarray((errors_deg + 180) % 360 - 180)

    fit = least_squares(compute_residuals_deg, [0.0, axis_deg])
    return float(fit.x[0]), math.remainder(fit.x[1], 360), float(np.abs(fit.fun).max())


def _scale_angles(angles_deg: Float64Array, scale: float, is_pinhole: bool) -> Float64Array:
    if not is_pinhole:
        return scale * angles_deg
    return np.asarray(np.degrees(np.arctan(scale * np.tan(np.radians(angles_deg)))))


def _check_remaining_errors(located: Sequence[PositionResult]) -> Iterator[CheckResult]:
    if not all(result.has_accurate_angle for result in located):
        fix = "repeat with one person in view, and check camera.rotation_deg and camera.tilt_deg"
        yield CheckResult("problem", "angle", "the errors fit no single lens or mount", fix)
    elif not all(result.has_accurate_distance for result in located):
        fix = "measure from the camera to the face; if that is right, run `monoloc calibrate`"
        yield CheckResult("problem", "distance", "angles are accurate, but distances are not", fix)


def _check_coverage(results: Sequence[PositionResult]) -> Iterator[CheckResult]:
    if _compute_span_deg(results) < MIN_ANGLE_SPAN_DEG:
        fix = f"repeat with two or more positions at least {MIN_ANGLE_SPAN_DEG:.0f}° apart"
        yield CheckResult("problem", "positions", "they do not test the field of view", fix)
    for number, result in enumerate(results, 1):
        if result.located_fraction is None:
            text, fix = "no speech was detected", "check microphone.device with `monoloc doctor`"
        elif result.is_located:
            continue
        elif result.has_face:
            text, fix = "no face in view matches the speech", f"add light, or {_LAG_FIX}"
        else:
            text, fix = "no face was detected", "add light, or raise camera.width and camera.height"
        yield CheckResult("problem", f"position {number}", text, fix)


def _check_signals(statuses: Sequence[Status]) -> Iterator[CheckResult]:
    lag_ms = next(
        (status.camera.lag_ms for status in reversed(statuses) if status.camera.lag_ms is not None),
        0,
    )
    if lag_ms > 1000 * MAX_LAG_S:
        yield CheckResult("problem", "lag", f"video lags audio by {lag_ms:.0f} ms", _LAG_FIX)
    elif lag_ms < -1000 * MAX_LAG_S:
        fix = "set microphone.device to a wired microphone without audio processing"
        yield CheckResult("problem", "lag", f"audio lags video by {-lag_ms:.0f} ms", fix)
    levels_dbfs = [
        status.microphone.level_dbfs
        for status in statuses
        if status.microphone.level_dbfs is not None
    ]
    if levels_dbfs and min(levels_dbfs) < GATED_DBFS < max(levels_dbfs):
        fix = "switch it off, or set microphone.device to the unprocessed input"
        yield CheckResult("problem", "gating", "noise suppression silences the pauses", fix)


def _compute_span_deg(results: Sequence[PositionResult]) -> float:
    angles_deg = [result.true_angle_deg for result in results]
    return max(angles_deg, default=0) - min(angles_deg, default=0)


def _compute_median(values: Sequence[float | None]) -> float | None:
    known_values = [value for value in values if value is not None]
    return median(known_values) if known_values else None
