"""The current state of one daemon's room, for the live page and the bridge.

Times are on this machine's monotonic clock, so the daemon's clock may be wrong.
"""

import math
from dataclasses import dataclass

from monoloc.client.liveness import DaemonState
from monoloc.events import Event, Location, Status, Tracks, Turn

MAX_EVENT_AGE_S = 1.0
TURN_TIMEOUT_S = 3.0  # ends a turn without `location` events, in case its `end` event was lost


@dataclass(frozen=True)
class Fault:
    label: str
    detail: str | None = None


class RoomState:
    def __init__(self, daemon: DaemonState) -> None:
        self.daemon = daemon
        self._reset(daemon.run)

    def _reset(self, run: str) -> None:
        self.run = run
        self.status: Status | None = None
        self._tracks: Tracks | None = None
        self._talker: Location | None = None
        self._turn: Turn | None = None
        self._is_speaking = False
        self._tracks_time_s = self._speech_time_s = -math.inf

    def record_event(self, event: Event, now_s: float) -> None:
        if event.run != self.run:
            self._reset(event.run)
        match event:
            case Status():
                self.status = event
                if not self.has_audio:
                    self._turn = None
            case Tracks():
                self._tracks, self._tracks_time_s = event, now_s
            case Location():
                self._is_speaking = event.speaking
                if event.speaking:
                    self._talker, self._speech_time_s = event, now_s
            case Turn(phase="start"):
                self._turn, self._speech_time_s = event, now_s
            case Turn() if self._turn and self._turn.start_time <= event.start_time:
                self._turn = None

    @property
    def has_audio(self) -> bool:
        """Whether the absence of speech events means silence."""
        state = self.status and self.status.microphone.state
        return self.daemon.alive and state in ("ok", "clipping")

    def get_open_turn(self, now_s: float) -> Turn | None:
        turn = self._turn if self.daemon.alive else None
        is_recent = now_s - self._speech_time_s < TURN_TIMEOUT_S
        return turn if turn and (turn.ignored or is_recent) else None

    def get_talker(self, now_s: float, *, bridge_pauses: bool = True) -> Location | None:
        if self._is_speaking and now_s - self._speech_time_s < MAX_EVENT_AGE_S:
            return self._talker
        turn = self.get_open_turn(now_s)
        return self._talker if bridge_pauses and turn and not turn.ignored else None

    def get_tracks(self, now_s: float) -> Tracks | None:
        return self._tracks if now_s - self._tracks_time_s < MAX_EVENT_AGE_S else None

    def count_people(self, now_s: float) -> int | None:
        """Return the number of people in view who are not ignored, or None without `tracks`."""
        tracks = self.get_tracks(now_s)
        return sum(not person.ignored for person in tracks.tracks) if tracks else None

    def list_faults(self) -> list[Fault]:
        """Return what needs an operator's attention. A dark or disabled camera does not."""
        if not self.daemon.alive:
            return [Fault("not publishing")]
        faults = []
        if self.daemon.has_namesake:
            faults.append(Fault("duplicate name", "set publish.device on each daemon"))
        if self.status is None:
            return faults
        microphone, camera, room = self.status.microphone, self.status.camera, self.status.room
        if microphone.state != "ok":
            faults.append(Fault(f"microphone {microphone.state}", microphone.detail))
        if camera.state not in ("ok", "off", "dark"):
            faults.append(Fault(f"camera {camera.state}", camera.detail))
        if room.moved:
            faults.append(Fault("device moved", "its places are not in use"))
        if room.save_failed:
            faults.append(Fault("room memory not saved", room.detail))
        return faults
