"""The device's heading, and the bearings of people in the fixed frame."""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from monoloc.records import Position, Projection, Track, VideoObservation

EXTERNAL_TIMEOUT_S = 1.0  # after which the image's pan is integrated again
MIN_TURN_DEG = 3.0  # a smaller change of heading leaves places trusted
MAX_SIGMA_DEG = 45.0

_DRIFT_DEG_PER_ROOT_S = 1.5  # of a person who may move while out of view
_PAN_RELATIVE_SIGMA = 0.07


class HeadingTracker:
    """Headings are unwrapped degrees, positive to the left, from an arbitrary origin."""

    def __init__(self) -> None:
        self._heading_deg = self._steady_heading_deg = 0.0
        self._external: deque[tuple[float, float]] = deque(maxlen=64)  # time and heading
        self._last_yaw_deg = 0.0
        self._projection: Projection | None = None
        # By track id: the track and the heading, when it was last visible.
        self._bearings: dict[int, tuple[Track, float]] = {}

    def process_heading(self, yaw_deg: float, time_s: float) -> bool:
        """Take an external measurement, and return whether the device has turned."""
        if self._has_external(time_s):
            self._heading_deg += math.remainder(yaw_deg - self._last_yaw_deg, 360)
        else:
            self._external.clear()
        self._last_yaw_deg = yaw_deg
        self._external.append((time_s, self._heading_deg))
        if abs(self._heading_deg - self._steady_heading_deg) < MIN_TURN_DEG:
            return False
        self._steady_heading_deg = self._heading_deg
        return True

    def process_video(self, observation: VideoObservation, kept_ids: Collection[int]) -> None:
        """Update the bearings of visible tracks. Of the others, only `kept_ids` are kept."""
        time_s = observation.time_s
        if self._has_external(time_s):
            times_s, headings_deg = np.transpose(self._external)
            heading_deg = float(np.interp(time_s, times_s, headings_deg))
        elif observation.pan_deg is None:
            self._bearings.clear()
            return
        else:
            self._heading_deg += observation.pan_deg
            heading_deg = self._steady_heading_deg = self._heading_deg
        self._projection = observation.projection or self._projection
        self._bearings = {k: bearing for k, bearing in self._bearings.items() if k in kept_ids}
        for track in observation.tracks:
            if track.last_visible_s == time_s:
                self._bearings[track.id] = track, heading_deg

    def clear_bearings(self) -> None:
        self._bearings.clear()

    def extrapolate_position(
        self, track_id: int, axis_deg: float, time_s: float
    ) -> Position | None:
        """Return where the track is now, if a turn has left it outside the field of view."""
        if (bearing := self._bearings.get(track_id)) is None:
            return None
        track, turn_deg = bearing[0], self._heading_deg - bearing[1]
        if abs(turn_deg) < MIN_TURN_DEG:
            return None
        angle_deg = math.remainder(track.angle_deg - turn_deg, 360)
        drift_deg = _DRIFT_DEG_PER_ROOT_S * math.sqrt(max(time_s - track.last_visible_s, 0.0))
        sigma_deg = math.hypot(track.angle_sigma_deg, drift_deg, _PAN_RELATIVE_SIGMA * turn_deg)
        off_axis_deg = abs(math.remainder(angle_deg - axis_deg, 360))
        half_fov_deg = self._projection.fov_deg / 2 if self._projection else 0.0
        if off_axis_deg <= half_fov_deg - MIN_TURN_DEG or sigma_deg > MAX_SIGMA_DEG:
            return None
        distance = track.distance and replace(track.distance, sigma_m=2 * track.distance.sigma_m)
        return Position(angle_deg, sigma_deg, track.elevation_deg, distance)

    def _has_external(self, time_s: float) -> bool:
        return bool(self._external) and time_s - self._external[-1][0] < EXTERNAL_TIMEOUT_S
