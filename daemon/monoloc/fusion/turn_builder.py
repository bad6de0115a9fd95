"""Groups the talker estimates of successive steps into speaking turns."""

from dataclasses import dataclass, field
from typing import Any, Literal

from monoloc.events import SpeakingTurn, Talker
from monoloc.records import STEP_S

START_DELAY_S = 0.5  # lets the estimate settle; also the least speech that takes over a turn
MIN_TURN_S = 0.25
MAX_PAUSE_S = 1.0
MAX_ANGLE_CHANGE_DEG = 12.0

_COPIED_FIELDS = "speaker", "track", "place", "angle_deg", "distance_class", "confidence"


@dataclass
class _Turn:
    start_s: float
    ignored: bool
    end_s: float = 0.0
    is_announced: bool = False
    values: dict[str, Any] = field(default_factory=dict)  # the latest known ones

    def add_step(self, talker: Talker, time_s: float) -> None:
        self.end_s = time_s
        fields = vars(talker)
        for name in _COPIED_FIELDS:
            if fields[name] is not None:
                self.values[name] = fields[name]

    def conflicts_with(self, talker: Talker, ignored: bool) -> bool:
        """Compare by the most reliable identifier that both have. Unknown matches anyone."""
        if ignored != self.ignored:
            return True
        for name in "track", "place", "speaker":
            if name in self.values and (value := getattr(talker, name)) is not None:
                return bool(value != self.values[name])
        if talker.angle_deg is None or "angle_deg" not in self.values:
            return False
        return bool(abs(talker.angle_deg - self.values["angle_deg"]) > MAX_ANGLE_CHANGE_DEG)

    def build_payload(self, phase: Literal["start", "end"]) -> SpeakingTurn:
        return SpeakingTurn(
            phase=phase,
            start_time=self.start_s,
            duration_s=round(self.end_s - self.start_s, 2),
            ignored=self.ignored,
            **self.values,
        )


class TurnBuilder:
    def __init__(self) -> None:
        self._turn: _Turn | None = None
        self._next: _Turn | None = None  # another talker, who has yet to hold the floor

    def add_speech(self, talker: Talker, ignored: bool, time_s: float) -> list[SpeakingTurn]:
        """Take the estimate for one speech step that ends at `time_s`."""
        payloads = self.advance_clock(time_s - STEP_S)
        turn = self._turn = self._turn or _Turn(time_s - STEP_S, ignored)
        if not turn.conflicts_with(talker, ignored):
            self._next = None
            turn.add_step(talker, time_s)
        elif not turn.is_announced:  # its first estimates were wrong
            turn.ignored, turn.values = ignored, {}
            turn.add_step(talker, time_s)
        else:
            following = self._next = self._next or _Turn(time_s - STEP_S, ignored)
            following.ignored = ignored
            following.add_step(talker, time_s)
            if time_s - following.start_s >= START_DELAY_S:
                payloads += _end_turn(turn)
                turn, self._turn, self._next = following, following, None
        if not turn.is_announced and time_s - turn.start_s >= START_DELAY_S:
            turn.is_announced = True
            payloads.append(turn.build_payload("start"))
        return payloads

    def advance_clock(self, time_s: float) -> list[SpeakingTurn]:
        """End the turn if `time_s` is over `MAX_PAUSE_S` after its last speech."""
        latest = self._next or self._turn
        return self.flush() if latest and time_s - latest.end_s > MAX_PAUSE_S else []

    def flush(self) -> list[SpeakingTurn]:
        turns, self._turn, self._next = (self._turn, self._next), None, None
        return [payload for turn in turns if turn for payload in _end_turn(turn)]


def _end_turn(turn: _Turn) -> list[SpeakingTurn]:
    if turn.is_announced:
        return [turn.build_payload("end")]
    if turn.end_s - turn.start_s < MIN_TURN_S:
        return []
    return [turn.build_payload("start"), turn.build_payload("end")]
