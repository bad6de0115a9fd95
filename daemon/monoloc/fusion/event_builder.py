"""Builds the payloads of `location` and `tracks` events."""

from collections.abc import Mapping
from typing import Any

from monoloc.config.schema import Config, DistanceConfig
from monoloc.events import People, Talker
from monoloc.fusion.candidates import OFFSCREEN, Candidate, is_ignored
from monoloc.fusion.distance import classify_distance, compute_class_probabilities, fuse_distances
from monoloc.fusion.estimator import TalkerEstimate
from monoloc.fusion.parameters import FilterParameters
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.records import NO_SPEECH, Box, Distance, Position, SpeechStats, Track, VideoObservation
from monoloc.room.memory import RoomMemory
from monoloc.room.place import Place

# Hysteresis: a track's place is reported above the first LLR, until it falls below the second.
PLACE_ENTER_LLR, PLACE_EXIT_LLR = 1.5, -1.5
RANGE_TIME_CONSTANT_S = 4.0  # lets the range follow a moving talker
DISTANCE_INTERVAL_S = 0.22
NEW_TURN_AFTER_S = 0.6


class LocationBuilder:
    """Builds talker payloads, with hysteresis on distance class and place within a turn."""

    def __init__(
        self, config: DistanceConfig, room: RoomMemory, transitions: FilterParameters
    ) -> None:
        self._config, self._room, self._transitions = config, room, transitions
        self._talker = OFFSCREEN
        self._speaker_id: int | None = None
        self._confidence = self._speech_end_s = self._distance_due_s = 0.0
        self._range_stats = NO_SPEECH
        self._class: str | None = None
        self._place: Place | None = None
        self._extrapolated: Position | None = None
        self._distance_fields: dict[str, Any] = {}

    def update_talker(
        self,
        estimate: TalkerEstimate,
        segment: SpeechSegment,
        place_llrs: Mapping[int, float],
        extrapolated: Position | None,
    ) -> None:
        """Take a new estimate. `extrapolated` is the position of a speaker who is out of view."""
        talker, stats = estimate.talker, segment.speech_stats
        is_new_source = segment.pause_s > NEW_TURN_AFTER_S or (
            self._speaker_id is not None and estimate.speaker_id not in (None, self._speaker_id)
        )
        if is_new_source or talker.key != self._talker.key:
            self._class, self._place, self._distance_due_s = None, None, 0.0
            if is_new_source or OFFSCREEN.key not in (talker.key, self._talker.key):
                self._range_stats = NO_SPEECH
        self._range_stats = self._range_stats.add_with_decay(
            SpeechStats(stats.seconds, reverberation=stats.reverberation), RANGE_TIME_CONSTANT_S
        )
        previous_place, self._place = self._place, self._select_place(talker, place_llrs)
        self._talker, self._extrapolated = talker, extrapolated
        self._speaker_id, self._confidence = estimate.speaker_id, estimate.confidence
        self._speech_end_s = segment.end_s
        if segment.end_s >= self._distance_due_s or self._place is not previous_place:
            self._distance_due_s = segment.end_s + DISTANCE_INTERVAL_S
            self._update_distance(estimate.speaker.pooled_speech if estimate.speaker else NO_SPEECH)

    def build_payload(self, tracks: tuple[Track, ...], time_s: float) -> Talker:
        """Return the latest talker estimate, with the angle from the newest `tracks`."""
        fields: dict[str, Any] = {}
        if selected := self._talker.track:
            track = {track.id: track for track in tracks}.get(selected.id, selected)
            fields = _build_angle_fields(track)
            fields.update(track=track.id, angle_from="camera", angle_time=track.last_visible_s)
        elif self._place and self._place.angle_deg is not None:
            fields = _build_angle_fields(self._place) | {"angle_from": "place"}
        elif self._extrapolated:
            fields = _build_angle_fields(self._extrapolated) | {"angle_extrapolated": True}
        if fields or self._place:
            # In a bridged pause, the next talker may already have begun.
            change = self._transitions.compute_change_probability(0, time_s - self._speech_end_s)
            fields["confidence"] = _round_optional(self._confidence * (1 - change))
        fields |= self._distance_fields
        place_name = self._place.name if self._place else None
        fields.update(speaking=True, speaker=self._speaker_id, place=place_name)
        return Talker.model_validate(fields)

    def _update_distance(self, pooled: SpeechStats) -> None:
        face, place = self._talker.track or self._extrapolated, self._place
        # A learned place's distance came from face size, so it is not independent of the track's.
        adds_distance = place and (place.enrolled or not (face and face.distance))
        range_stats = pooled if pooled.seconds > self._range_stats.seconds else self._range_stats
        distance, cues = fuse_distances(
            {
                "face": face.distance if face else None,
                "place": place.distance if place and adds_distance else None,
                "range": self._room.range_calibration.estimate_distance(range_stats),
            }
        )
        self._class = classify_distance(distance, self._config, self._class)
        probabilities = None
        if distance:
            values = compute_class_probabilities(distance, self._config)
            probabilities = dict(
                zip(self._config.classes, (round(p, 3) for p in values), strict=True)
            )
        self._distance_fields = _build_distance_fields(distance, self._class) | {
            "distance_from": cues,
            "distance_probabilities": probabilities,
        }

    def _select_place(self, talker: Candidate, place_llrs: Mapping[int, float]) -> Place | None:
        best = max(talker.places, key=lambda place: place_llrs.get(place.id, 0.0), default=None)
        if best is None or talker.track is None:
            return best
        is_current = self._place is not None and self._place.id == best.id
        min_llr = PLACE_EXIT_LLR if is_current else PLACE_ENTER_LLR
        return best if place_llrs.get(best.id, 0.0) > min_llr else None


class TracksBuilder:
    """Builds the payload for all tracks, with hysteresis on each distance class."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._classes: dict[int, str | None] = {}

    def build_payload(
        self, video: VideoObservation, speaking: Mapping[int, float], speakers: Mapping[int, int]
    ) -> People:
        """`speaking` holds probabilities and `speakers` speaker ids, both by track id."""
        previous_classes, self._classes, people = self._classes, {}, []
        for track in video.tracks:
            distance_class = self._classes[track.id] = classify_distance(
                track.distance, self._config.distance, previous_classes.get(track.id)
            )
            fields = _build_angle_fields(track)
            fields |= _build_distance_fields(track.distance, distance_class)
            fields["track"], fields["speaker"] = track.id, speakers.get(track.id)
            fields["speaking_probability"] = _round_optional(speaking.get(track.id))
            fields["box"] = video.size and _to_fractions(track.box, *video.size)
            fields["ignored"] = is_ignored(track, self._config)
            people.append(fields)
        return People.model_validate({"tracks": people})


def _to_fractions(box: Box, width: int, height: int) -> list[float]:
    edges = box.x / width, box.y / height, (box.x + box.w) / width, (box.y + box.h) / height
    return [0.0 if edge < 0 else 1.0 if edge > 1 else round(edge * 1e4) / 1e4 for edge in edges]


def _round_optional(value: float | None) -> float | None:
    """Round to two decimals. `round(value, 2)` converts to a string and back, which is slow."""
    return None if value is None else round(value * 100) / 100


def _build_angle_fields(source: Track | Place | Position) -> dict[str, Any]:
    return {
        "angle_deg": _round_optional(source.angle_deg),
        "angle_sigma_deg": _round_optional(source.angle_sigma_deg),
        "elevation_deg": _round_optional(source.elevation_deg),
    }


def _build_distance_fields(distance: Distance | None, name: str | None) -> dict[str, Any]:
    return {
        "distance_class": name,
        "distance_m": _round_optional(distance.metres) if distance else None,
        "distance_sigma_m": _round_optional(distance.sigma_m) if distance else None,
    }
