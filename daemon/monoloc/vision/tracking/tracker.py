"""Multi-object tracking: track creation, confirmation, association and deletion.

A detection starts a tentative track. Once later frames confirm it, it takes the id of a nearby lost
track or a new id. A track's score is the time integral of the detector's logit margin over its
threshold: a high-scoring face is confirmed quickly and survives a long occlusion, while a marginal
one is confirmed late and dropped early.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from monoloc.records import Box
from monoloc.vision.background import BackgroundFlow
from monoloc.vision.detection.base import Detection, ObjectDetector
from monoloc.vision.image_pyramid import ImagePyramid
from monoloc.vision.tracking.template import TemplateMatch, translate_box
from monoloc.vision.tracking.track_state import TrackState
from monoloc.vision.tracking.tracker_parameters import TrackerParameters


@dataclass(slots=True)
class _Association:
    """A proposed assignment of a track to a box in the current frame."""

    track: TrackState
    match: TemplateMatch
    detection: Detection | None

    @property
    def box(self) -> Box:
        return (self.detection or self.match).box


class Tracker:
    """Maintains the tracks of one stream with a constant frame size.

    With `period_px`, the frame is a panorama that repeats after so many columns. Tracks are kept
    in its central period.
    """

    def __init__(
        self,
        detector: ObjectDetector,
        track_ids: Iterator[int],
        parameters: TrackerParameters,
        period_px: int | None = None,
    ) -> None:
        self._parameters, self._period_px = parameters, period_px
        self._detector, self._track_ids = detector, track_ids
        self._tracks: list[TrackState] = []
        self._shape: tuple[int, ...] = (0, 0)
        self._time_s = -math.inf

    @property
    def active_tracks(self) -> dict[int, TrackState]:
        """The confirmed tracks that are visible or briefly occluded, by id."""
        confirmed = {
            track.id: track
            for track in self._tracks
            if track.id is not None and self._is_active(track)
        }
        return dict(sorted(confirmed.items()))

    @property
    def visible_boxes(self) -> list[Box]:
        return [track.box for track in self._tracks if track.seen_s == self._time_s]

    def update_tracks(
        self, pyramid: ImagePyramid, time_s: float, elapsed_s: float, flow: BackgroundFlow | None
    ) -> None:
        """Predict, associate, score, confirm and delete tracks for a new frame."""
        parameters = self._parameters
        previous_s, self._time_s, self._shape = self._time_s, time_s, pyramid.gray.shape
        associations = []
        for track in self._tracks:
            camera_shift = flow.interpolate_shift(*track.box.centre) if flow else (0, 0)
            track.predict(time_s, elapsed_s, camera_shift)
            if self._period_px and (dx := self._compute_wrap_shift(track.box, self._shape[1] / 2)):
                track.translate(dx, 0)
            is_retry_due = time_s - track.redetected_s > parameters.min_redetection_interval_s
            is_due = (track.seen_s == previous_s or is_retry_due) and self._is_active(track)
            if is_due and (association := self._propose_association(track, pyramid)):
                associations.append(association)
        self._resolve_associations(associations, pyramid)
        for track in self._tracks:
            if track.seen_s < time_s:
                track.logit_margin = parameters.miss_logit_margin
            track.score = min(track.score + track.logit_margin * elapsed_s, parameters.max_score)
        for track in [track for track in self._tracks if track.id is None]:
            if self._is_confirmable(track):
                self._confirm_track(track)
        self._tracks = [track for track in self._tracks if self._is_retained(track)]

    def create_tentative_tracks(self, detections: list[Detection], pyramid: ImagePyramid) -> None:
        """Start a tentative track for each detection that overlaps no visible track."""
        for detection in sorted(detections, key=lambda detection: -detection.score):
            is_tracked = any(self._is_overlapping(detection.box, box) for box in self.visible_boxes)
            if not is_tracked and len(self._tracks) < self._parameters.max_track_count:
                self._tracks.append(
                    TrackState(detection, pyramid.plane, self._time_s, self._parameters)
                )

    def _propose_association(self, track: TrackState, pyramid: ImagePyramid) -> _Association | None:
        """Match the template, and redetect if the NCC is low or a redetection is due."""
        match = track.template.refine_match(pyramid.plane, track.box)
        is_reliable = track.id is not None and match.ncc >= self._parameters.reliable_ncc
        if match.ncc < self._parameters.reliable_ncc:
            searched = track.template.search_match(pyramid.plane, track.box)
            if searched.ncc > match.ncc + self._parameters.min_search_ncc_gain:
                match = searched
        if match.ncc < self._parameters.min_ncc:
            match = TemplateMatch(track.box, 0.0)
        interval_s = self._compute_redetection_interval_s(track, match.ncc)
        if is_reliable and self._time_s - track.redetected_s < interval_s:
            return _Association(track, match, None)
        detection = self._detector.redetect(pyramid.gray, match.box, track.roll_deg)
        track.redetected_s, track.logit_margin = self._time_s, self._compute_logit_margin(detection)
        if detection:
            is_valid = track.logit_margin > 0 or match.ncc >= self._parameters.min_ncc
        else:  # a template that drifts without a detection is following the occluder
            drift_widths = track.compute_drift_widths(match.box)
            is_valid = is_reliable and drift_widths < self._parameters.max_drift_widths
        return _Association(track, match, detection) if is_valid else None

    def _compute_redetection_interval_s(self, track: TrackState, ncc: float) -> float:
        parameters = self._parameters
        if track.logit_margin < 0:  # its score falls until the next redetection
            return parameters.min_redetection_interval_s
        age_limit_s = parameters.max_redetection_age_fraction * (self._time_s - track.created_s)
        return min(
            max(
                parameters.redetection_scale_s / (1.001 - ncc),
                parameters.min_redetection_interval_s,
            ),
            max(age_limit_s, parameters.new_track_redetection_interval_s),
            parameters.max_redetection_interval_s,
        )

    def _resolve_associations(
        self, associations: list[_Association], pyramid: ImagePyramid
    ) -> None:
        """Assign greedily, confirmed tracks first and then by NCC, skipping overlaps."""
        assigned_boxes: list[Box] = []
        for association in sorted(
            associations, key=lambda item: (item.track.id is None, -item.match.ncc)
        ):
            if any(self._is_overlapping(association.box, box) for box in assigned_boxes):
                continue
            if association.match.ncc >= self._parameters.min_ncc:
                association.track.apply_match(association.match, self._time_s)
            if association.detection:
                association.track.apply_detection(
                    association.detection, association.match.ncc, pyramid.plane, self._time_s
                )
            assigned_boxes.append(association.track.box)

    def _is_confirmable(self, track: TrackState) -> bool:
        """A sequential test: any steady margin above the threshold passes it eventually."""
        parameters, age_s = self._parameters, track.seen_s - track.created_s
        penalty = parameters.tentative_logit_penalty * min(age_s, parameters.max_tentative_s)
        min_score = parameters.confirmation_score + penalty
        return age_s >= parameters.min_tentative_s and track.score > min_score

    def _confirm_track(self, tentative: TrackState) -> None:
        lost = [
            track for track in self._tracks if track.id is not None and track.seen_s < self._time_s
        ]
        nearest = min(
            lost,
            key=lambda track: self._compute_reassociation_cost(track, tentative.box),
            default=None,
        )
        if nearest is not None and self._compute_reassociation_cost(nearest, tentative.box) < 1:
            self._tracks.remove(nearest)
            tentative.id, tentative.score = nearest.id, max(nearest.score, tentative.score)
        else:
            tentative.id = next(self._track_ids)

    def _compute_reassociation_cost(self, lost: TrackState, box: Box) -> float:
        """Return the normalised position and scale distance; under 1, `box` may be `lost`."""
        box = translate_box(box, self._compute_wrap_shift(box, lost.box.centre[0]), 0)
        occluded_s = min(self._time_s - lost.seen_s, 1.0)
        position_gate, scale_gate = 1.5 + 2 * occluded_s, 0.4 + 0.2 * occluded_s
        return math.hypot(
            lost.compute_path_distance_widths(box) / position_gate,
            math.log(box.w / lost.box.w) / scale_gate,
        )

    def _compute_wrap_shift(self, box: Box, target_x: float) -> float:
        """Return the multiple of the period that moves `box` nearest to `target_x`."""
        period_px = self._period_px
        return period_px * round((target_x - box.centre[0]) / period_px) if period_px else 0

    def _is_overlapping(self, a: Box, b: Box) -> bool:
        """Return whether the centre of either box lies inside the other."""
        (ax, ay), (bx, by) = a.centre, b.centre
        if self._period_px:
            ax += self._compute_wrap_shift(a, bx)
        return abs(ax - bx) < max(a.w, b.w) / 2 and abs(ay - by) < max(a.h, b.h) / 2

    def _is_active(self, track: TrackState) -> bool:
        (x, y), (height, width) = track.box.centre, self._shape
        is_supported = track.id is None or track.score > 0
        is_recent = self._time_s - track.seen_s <= self._parameters.max_occlusion_s
        return is_supported and is_recent and 0 <= x <= width and 0 <= y <= height

    def _is_retained(self, track: TrackState) -> bool:
        if track.id is None:
            is_young = self._time_s - track.created_s < self._parameters.max_tentative_s
            return track.seen_s == self._time_s and (is_young or track.score > 0)
        return self._time_s - track.seen_s < self._parameters.id_retention_s

    def _compute_logit_margin(self, detection: Detection | None) -> float:
        if detection is None:
            return self._parameters.miss_logit_margin
        return _compute_logit(detection.score) - _compute_logit(self._detector.info.threshold)


def _compute_logit(probability: float) -> float:
    return math.log((probability + 1e-7) / (1 - probability + 1e-7))
