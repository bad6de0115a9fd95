"""The content of a report: speakers, their turns and their positions."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from typing import NamedTuple, TypeVar

Value = TypeVar("Value", bound=Hashable)

UNKNOWN_SPEAKER = "unknown"


class ReportTurn(NamedTuple):
    """Times are seconds from the start of the input. `identity` is None for an unknown talker."""

    start_s: float
    end_s: float
    identity: Hashable | None
    ignored: bool = False
    place: str | None = None
    angle_deg: float | None = None
    distance_m: float | None = None

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


@dataclass(frozen=True)
class ReportSpeaker:
    name: str
    turns: Sequence[ReportTurn]

    @property
    def talk_time_s(self) -> float:
        return sum(turn.duration_s for turn in self.turns)

    @property
    def summary(self) -> ReportTurn:
        return summarize_turns(self.turns)


@dataclass(frozen=True)
class Report:
    speakers: Sequence[ReportSpeaker]
    duration_s: float
    start_time: float | None = None  # Unix seconds

    def list_turns(self) -> list[tuple[str, ReportTurn]]:
        """Return each turn with its speaker's name, in order of start time."""
        turns = ((speaker.name, turn) for speaker in self.speakers for turn in speaker.turns)
        return sorted(turns, key=lambda named_turn: named_turn[1].start_s)


def group_by_speaker(turns: Iterable[ReportTurn]) -> list[ReportSpeaker]:
    """Return one speaker for each identity, numbered in order of first speech."""
    groups = defaultdict(list)
    for turn in sorted(turns, key=lambda turn: turn.start_s):
        groups[turn.ignored, turn.identity].append(turn)
    names = {False: map("speaker_{}".format, count(1)), True: map("ignored_{}".format, count(1))}
    return [
        ReportSpeaker(
            UNKNOWN_SPEAKER if identity is None and not ignored else next(names[ignored]), group
        )
        for (ignored, identity), group in groups.items()
    ]


def summarize_turns(turns: Sequence[ReportTurn]) -> ReportTurn:
    """Return the first turn with the place, angle and distance that last longest in `turns`."""
    return turns[0]._replace(
        place=find_mode((turn.place, turn.duration_s) for turn in turns),
        angle_deg=compute_median((turn.angle_deg, turn.duration_s) for turn in turns),
        distance_m=compute_median((turn.distance_m, turn.duration_s) for turn in turns),
    )


def find_mode(weighted_values: Iterable[tuple[Value | None, float]]) -> Value | None:
    """Return the value with the largest total weight. None values are skipped."""
    totals: dict[Value, float] = defaultdict(float)
    for value, weight in weighted_values:
        if value is not None:
            totals[value] += weight
    return max(totals, key=totals.__getitem__, default=None)


def compute_median(weighted_values: Iterable[tuple[float | None, float]]) -> float | None:
    """Return the weighted median. None values are skipped."""
    pairs = sorted((value, weight) for value, weight in weighted_values if value is not None)
    cumulative_weights = list(accumulate(weight for _, weight in pairs))
    if not (pairs and cumulative_weights[-1]):
        return None
    return pairs[bisect_left(cumulative_weights, cumulative_weights[-1] / 2)][0]
