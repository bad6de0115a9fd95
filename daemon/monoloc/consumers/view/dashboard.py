"""The history and the counters of one daemon, for the live page and the metrics."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from monoloc.client.liveness import DaemonState
from monoloc.consumers.room_state import RoomState
from monoloc.events import Event, KnownPlace, Location, Status, Turn

HISTORY_S = 300.0
MAX_TURN_COUNT = 1000
LEVEL_COUNT = 60
RENAME_TOLERANCE_DEG = 2.0
RENAME_TOLERANCE_M = 0.3


@dataclass
class TimelineEntry:
    turn: Turn
    place: str | None  # follows renames
    start_s: float  # on this machine's monotonic clock


@dataclass
class TurnTotals:
    count: int = 0
    duration_s: float = 0.0


class DashboardState:
    def __init__(self, daemon: DaemonState) -> None:
        self.key = f"{daemon.device}@{daemon.endpoint}"  # stable across restarts of either side
        self.daemon = daemon
        self.room = RoomState(daemon)
        self.event_counts: Counter[str] = Counter()
        self.speech_s = 0.0
        self.turn_totals: defaultdict[tuple[str | None, bool], TurnTotals] = defaultdict(TurnTotals)
        """By place and `ignored`."""
        self.levels_dbfs: deque[float | None] = deque(maxlen=LEVEL_COUNT)
        self._timeline: deque[TimelineEntry] = deque(maxlen=MAX_TURN_COUNT)
        self._location_time_s = 0.0

    def record_event(self, event: Event, now_s: float) -> None:
        self.event_counts[event.type] += 1
        if event.run != self.room.run:  # speaker and track ids start again
            self._timeline.clear()
        match event:
            case Status():
                self.levels_dbfs.append(event.microphone.level_dbfs)
                if previous := self.room.status:
                    self._update_place_names(previous.room.places, event.room.places)
            case Location():
                if self.room.get_talker(now_s, bridge_pauses=False):
                    self.speech_s += max(event.stream_time - self._location_time_s, 0)
                self._location_time_s = event.stream_time
            case Turn():
                self._record_turn(event, now_s - (event.time - event.start_time))
        self.room.record_event(event, now_s)

    def build_timeline(self, now_s: float) -> list[dict[str, Any]]:
        """Return the turns of the last `HISTORY_S`, with their times in seconds before now."""
        open_turn, rows = self.room.get_open_turn(now_s), []
        for entry in self._timeline:
            start_age_s = now_s - entry.start_s
            end_age_s = 0 if entry.turn is open_turn else start_age_s - entry.turn.duration_s
            if end_age_s < HISTORY_S:
                rows.append(
                    entry.turn.model_dump(include={"speaker", "track", "ignored"})
                    | {"place": entry.place}
                    | {"start_age_s": round(start_age_s, 2), "end_age_s": round(end_age_s, 2)}
                )
        return rows

    def _record_turn(self, turn: Turn, start_s: float) -> None:
        if turn.phase == "end":
            totals = self.turn_totals[turn.place, turn.ignored]
            totals.count += 1
            totals.duration_s += turn.duration_s
            if self._timeline and self._timeline[-1].turn.phase == "start":
                self._timeline.pop()
        self._timeline.append(TimelineEntry(turn, turn.place, start_s))

    def _update_place_names(
        self, old_places: Sequence[KnownPlace], new_places: Sequence[KnownPlace]
    ) -> None:
        """Events carry no place id, so a new name at a removed name's position is a rename."""
        old_names, new_names = (
            {place.name for place in old_places},
            {place.name for place in new_places},
        )
        added = [place for place in new_places if place.name not in old_names]
        for removed in (place for place in old_places if place.name not in new_names):
            new_name = next(
                (place.name for place in added if _has_same_position(place, removed)), None
            )
            for entry in self._timeline:
                if entry.place == removed.name:
                    entry.place = new_name
            for is_ignored in False, True:
                self.turn_totals.pop((removed.name, is_ignored), None)


def _has_same_position(first: KnownPlace, second: KnownPlace) -> bool:
    return all(
        value == other if value is None or other is None else abs(value - other) <= tolerance
        for value, other, tolerance in (
            (first.angle_deg, second.angle_deg, RENAME_TOLERANCE_DEG),
            (first.distance_m, second.distance_m, RENAME_TOLERANCE_M),
        )
    )
