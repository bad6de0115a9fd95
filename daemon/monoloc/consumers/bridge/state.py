"""The state that a bridge publishes, independent of the protocol. Unknown values are None."""

import math
from typing import Any

from monoloc.client.liveness import DaemonState
from monoloc.consumers.room_state import RoomState
from monoloc.events import Event, Location, Tracks

OCCUPANCY_HOLD_S = 60.0

State = dict[str, dict[str, Any]]  # by group, then by field

_TALKER_FIELDS = "speaker", "track", "place", "distance_class"
_TALKER_DECIMALS = {"angle_deg": 0, "distance_m": 1, "confidence": 1}  # so jitter sends nothing


class StateBuilder:
    def __init__(self, daemon: DaemonState) -> None:
        self.room = RoomState(daemon)
        self._presence_time_s = -math.inf

    def record_event(self, event: Event, now_s: float) -> None:
        self.room.record_event(event, now_s)
        if (isinstance(event, Tracks) and self.room.count_people(now_s)) or (
            isinstance(event, Location) and event.speaking
        ):
            self._presence_time_s = now_s

    def build_state(self, now_s: float) -> State:
        return {
            "talker": self._build_talker(now_s),
            "occupancy": self._build_occupancy(now_s),
            "health": self._build_health(),
        }

    def _build_talker(self, now_s: float) -> dict[str, Any]:
        talker = self.room.get_talker(now_s)
        fields: dict[str, Any] = {
            "speaking": True if talker else False if self.room.has_audio else None
        }
        fields |= {name: getattr(talker, name, None) for name in _TALKER_FIELDS}
        for name, decimal_count in _TALKER_DECIMALS.items():
            value = getattr(talker, name, None)
            fields[name] = None if value is None else round(value, decimal_count) + 0.0  # no -0.0
        return fields

    def _build_occupancy(self, now_s: float) -> dict[str, Any]:
        status, people_count = self.room.status, self.room.count_people(now_s)
        has_video = status is not None and status.camera.state == "ok"
        people_count = people_count if has_video or people_count else None
        is_occupied = None if people_count is None else False  # silence alone proves nothing
        if self.room.daemon.alive and now_s - self._presence_time_s < OCCUPANCY_HOLD_S:
            is_occupied = True
        return {"occupied": is_occupied, "people": people_count}

    def _build_health(self) -> dict[str, Any]:
        status = self.room.status if self.room.daemon.alive else None
        faults = self.room.list_faults()
        return {
            "ok": False if faults else status and True,
            "faults": ", ".join(fault.label for fault in faults),
            "microphone": status and status.microphone.state,
            "camera": status and status.camera.state,
            "suppressed": status and status.suppressed,
        }
