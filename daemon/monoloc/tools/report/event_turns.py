"""Builds a report from events alone, by the speaker, track and place that they name."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from monoloc.errors import InputError, quote_value
from monoloc.events import Event, Location, Turn
from monoloc.tools.report.model import (
    Report,
    ReportTurn,
    compute_median,
    find_mode,
    group_by_speaker,
)
from monoloc.tools.turn_inference import TurnInferrer

REPORTED_TYPES = "location", "turn", "status"

_MAX_LOCATION_COUNT = 500  # a turn's position is the median of its last 20 s


class Identifiers(NamedTuple):
    """Speaker and track ids are unique only within one run of the daemon."""

    run: str
    speaker: int | None
    track: int | None


class TurnCollector:
    """Collects the turns of one run, on its clock. Without `turn` events, it infers them."""

    def __init__(self) -> None:
        self._locations: deque[Location] = deque(maxlen=_MAX_LOCATION_COUNT)
        self._inferrer: TurnInferrer | None = TurnInferrer()
        self._open_turn: Turn | None = None
        self._turns: dict[float, ReportTurn] = {}  # by start time, since saved logs may overlap

    def process_event(self, event: Event) -> None:
        if self._inferrer and event.type == "turn":
            self._inferrer, self._turns = None, {}
        for turn in self._inferrer.process_event(event) if self._inferrer else ():
            self._add_turn(turn, turn.duration_s)
        if event.type == "location" and event.speaking:
            self._locations.append(event)
        elif event.type == "turn":
            if self._open_turn and self._open_turn.start_time != event.start_time:
                self._end_open_turn(event.start_time)
            self._open_turn = event if event.phase == "start" else None
            if event.phase == "end":
                self._add_turn(event, event.duration_s)

    def flush(self) -> list[ReportTurn]:
        """Return all turns."""
        for turn in self._inferrer.flush() if self._inferrer else ():
            self._add_turn(turn, turn.duration_s)
        self._end_open_turn(math.inf)
        return list(self._turns.values())

    def _end_open_turn(self, next_start_time: float) -> None:
        """A turn without an `end` event lasts until the last location before the next turn."""
        if (turn := self._open_turn) and turn.start_time not in self._turns:
            times = (location.time for location in self._locations)
            end_time = max((time for time in times if time <= next_start_time), default=-math.inf)
            self._add_turn(turn, max(turn.duration_s, end_time - turn.start_time))

    def _add_turn(self, turn: Turn, duration_s: float) -> None:
        if (end_time := turn.start_time + duration_s) <= turn.start_time:
            return
        locations = [
            location
            for location in self._locations
            if not turn.ignored and turn.start_time < location.time <= end_time
        ]
        angle_deg = compute_median((location.angle_deg, 1) for location in locations)
        self._turns[turn.start_time] = ReportTurn(
            turn.start_time,
            end_time,
            Identifiers(turn.run, turn.speaker, turn.track),
            turn.ignored,
            turn.place,
            turn.angle_deg if angle_deg is None else angle_deg,
            compute_median((location.distance_m, 1) for location in locations),
        )


def build_event_report(events: Iterable[Event], device: str | None = None) -> Report:
    """Report on the events of `device`, which may be None if there is only one.

    Times count from the earliest event, or from the start of a replay's recording.
    """
    collectors: dict[str, TurnCollector] = defaultdict(TurnCollector)
    devices: set[str] = set()
    origin_time, end_time = math.inf, -math.inf
    for event in events:
        devices.add(event.device)
        if device in (None, event.device):
            collectors[event.run].process_event(event)
            origin_time = min(origin_time, event.time - (0 if event.live else event.stream_time))
            end_time = max(end_time, event.time)
    if not devices:
        raise InputError("the input has no location, turn or status events")
    if not collectors or (device is None and len(devices) > 1):
        raise InputError(f"--device must select one of {quote_value(sorted(devices))}")
    turns = [turn for collector in collectors.values() for turn in collector.flush()]
    origin_time = min([origin_time, *(turn.start_s for turn in turns)])
    turns = [
        turn._replace(start_s=turn.start_s - origin_time, end_s=turn.end_s - origin_time)
        for turn in _resolve_identities(turns)
    ]
    return Report(group_by_speaker(turns), end_time - origin_time, origin_time)


def _resolve_identities(turns: Sequence[ReportTurn]) -> list[ReportTurn]:
    """Replace each turn's `Identifiers` by one identity for each person.

    A track stands for the speaker id that it had longest, or else for its usual place. A speaker
    id stands for its usual track, which merges the ids of one face. A turn that has only a place
    belongs to whoever spoke longest from there.
    """
    speakers_by_track, places_by_track, tracks_by_speaker = (defaultdict(list) for _ in range(3))
    for turn in turns:
        if isinstance(turn.identity, Identifiers) and not turn.ignored:
            run, speaker, track = turn.identity
            speakers_by_track[run, track].append((speaker, turn.duration_s))
            places_by_track[run, track].append((turn.place, turn.duration_s))
            tracks_by_speaker[run, speaker].append((track, turn.duration_s))
    track_speakers = {key: find_mode(values) for key, values in speakers_by_track.items()}
    track_places = {key: find_mode(values) for key, values in places_by_track.items()}
    speaker_tracks = {key: _find_majority(values) for key, values in tracks_by_speaker.items()}

    def identify_by_ids(turn: ReportTurn) -> Hashable | None:
        if turn.ignored or not isinstance(turn.identity, Identifiers):
            return None
        run, speaker, track = turn.identity
        if speaker is not None:
            track = speaker_tracks[run, speaker]
        if track is None:
            return None if speaker is None else Identifiers(run, speaker, None)
        if (speaker := track_speakers[run, track]) is not None:
            return Identifiers(run, speaker, None)
        return track_places[run, track] or Identifiers(run, None, track)

    identities = list(map(identify_by_ids, turns))
    identities_by_place = defaultdict(list)
    for turn, identity in zip(turns, identities, strict=True):
        if turn.place is not None:
            identities_by_place[turn.place].append((identity, turn.duration_s))
    owners = {place: find_mode(values) for place, values in identities_by_place.items()}
    return [
        turn._replace(identity=identity or owners.get(turn.place or "") or turn.place)
        for turn, identity in zip(turns, identities, strict=True)
    ]


def _find_majority(weighted_ids: Sequence[tuple[int | None, float]]) -> int | None:
    """Return the id that has over half of the total weight, that of None included."""
    mode = find_mode(weighted_ids)
    margin = sum(weight if value == mode else -weight for value, weight in weighted_ids)
    return mode if margin > 0 else None
