"""Converts the tracker's states to `Track` records, with direction and distance."""

import math
from collections.abc import Mapping

from monoloc.records import Box, Distance, Track
from monoloc.vision.detection.base import DetectorInfo
from monoloc.vision.optics.geometry import Bearing, Geometry
from monoloc.vision.tracking.template import are_boxes_close, translate_box
from monoloc.vision.tracking.track_state import TrackState

BEARING_TOLERANCE_PX = 0.2  # a box that moved less keeps its bearing

# Relative sigmas of the object's physical width.
_FACE_WIDTH_SIGMA, _OBJECT_WIDTH_SIGMA = 0.09, 0.04


class TrackBuilder:
    """Builds the tracks of one stream, whose frames are extended by `margin_px` on each side."""

    def __init__(self, info: DetectorInfo, geometry: Geometry, margin_px: int) -> None:
        self._info, self._geometry, self._margin_px = info, geometry, margin_px
        width_sigma = _FACE_WIDTH_SIGMA if info.is_face else _OBJECT_WIDTH_SIGMA
        self._constant_distance_sigma = math.hypot(width_sigma, geometry.focal_sigma)
        self._bearings: dict[int, tuple[Box, Bearing]] = {}

    def build_tracks(
        self, states: Mapping[int, TrackState], openings: Mapping[int, float | None], time_s: float
    ) -> tuple[Track, ...]:
        """Return one track per state. Both mappings are by track id."""
        previous, self._bearings, tracks = self._bearings, {}, []
        for track_id, state in states.items():
            entry = previous.get(track_id)
            if not (entry and are_boxes_close(entry[0], state.box, BEARING_TOLERANCE_PX)):
                entry = state.box, self._geometry.compute_bearings([state.box])[0]
            self._bearings[track_id] = entry
            tracks.append(
                self._build_track(track_id, state, entry[1], openings.get(track_id), time_s)
            )
        return tuple(tracks)

    def _build_track(
        self,
        track_id: int,
        state: TrackState,
        bearing: Bearing,
        opening: float | None,
        time_s: float,
    ) -> Track:
        distance = None
        if self._info.width_m is not None:
            metres = self._info.width_m * bearing.distance_widths
            relative_sigma = math.hypot(self._constant_distance_sigma, state.size_sigma)
            distance = Distance(metres, metres * relative_sigma)
        box_sigma_deg = state.compute_centre_sigma(time_s) * bearing.width_deg
        return Track(
            track_id,
            translate_box(state.box, -self._margin_px, 0) if self._margin_px else state.box,
            bearing.angle_deg,
            math.hypot(box_sigma_deg, bearing.lens_sigma_deg),
            bearing.elevation_deg,
            distance,
            state.seen_s,
            opening,
            self._info.is_face,
        )
