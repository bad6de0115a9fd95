"""Runs the pipeline on a staged meeting, and compares each event with the ground truth."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from monoloc.config.schema import CameraConfig, Config
from monoloc.events import Talker
from monoloc.lab.evaluation.meetings.ablation import NO_ABLATION, compute_locations
from monoloc.lab.evaluation.meetings.results import MeetingResults, MetricRow, compute_calibration
from monoloc.lab.evaluation.meetings.script import FOV_DEG, Meeting, Turn
from monoloc.pipeline.replay import generate_observations
from monoloc.pipeline.stages import Pipeline
from monoloc.room.memory import RoomMemory
from monoloc.terminal import track_progress

CONFIG = Config(camera=CameraConfig(fov_deg=FOV_DEG))
MAX_ANGLE_ERROR_DEG = 4.0


@dataclass(frozen=True)
class ScoredEvent:
    """A `location` event during speech, with its ground truth."""

    time_s: float
    talker: Talker
    turn: Turn
    is_correct: bool
    is_dark: bool


Metric = Callable[[list[ScoredEvent]], float | None]


@dataclass(frozen=True)
class Case:
    """Meetings, and the metrics of their pooled events by name."""

    meetings: list[Meeting]
    rates: dict[str, Metric]
    delays_s: dict[str, Metric] | None = None


def evaluate_cases(cases: Sequence[Case], ablations: Sequence[str]) -> MeetingResults:
    rows, outcomes = [], []
    for case in track_progress(cases, "Scoring staged meetings"):
        events: dict[str, list[ScoredEvent]] = {ablation: [] for ablation in ablations}
        for meeting in case.meetings:
            for ablation, scored in score_meeting(meeting, ablations).items():
                events[ablation] += scored
        for name, metric in (case.rates | (case.delays_s or {})).items():
            values = {ablation: metric(events[ablation]) for ablation in ablations}
            rows.append(MetricRow(name, values, "fraction" if name in case.rates else "s"))
        outcomes += [
            (event.talker.confidence or 0.0, event.is_correct) for event in events[NO_ABLATION]
        ]
    return MeetingResults(rows, {"staged": compute_calibration(outcomes)})


def score_meeting(meeting: Meeting, ablations: Sequence[str]) -> dict[str, list[ScoredEvent]]:
    """Compute the observations once, and run fusion on them for each ablation."""
    pipeline = Pipeline(CONFIG, RoomMemory(CONFIG.places))
    observations = list(generate_observations(pipeline, meeting.generate_inputs()))
    starts_s = [turn.start_s for turn in meeting.turns]
    onsets_s = [turn.onset_s for turn in meeting.turns]
    events: dict[str, list[ScoredEvent]] = {ablation: [] for ablation in ablations}
    for ablation, scored in events.items():
        for time_s, talker in compute_locations(observations, CONFIG, ablation):
            index = max(bisect_right(starts_s, time_s) - 1, 0)
            # Before the onset there is only reverberation or breath noise, which has no label.
            if talker.speaking and time_s >= onsets_s[index]:
                turn = meeting.turns[index]
                is_correct = _is_correct(meeting, talker, turn, time_s)
                is_dark = time_s > meeting.dark_from_s
                scored.append(ScoredEvent(time_s, talker, turn, is_correct, is_dark))
    return events


def compute_median_delay_s(events: Sequence[ScoredEvent]) -> float | None:
    """Return the median time from a turn's onset to its first correct event; it may be infinite."""
    delays_s: dict[int, float] = {}
    for event in events:
        delay_s = event.time_s - event.turn.onset_s if event.is_correct else math.inf
        delays_s[id(event.turn)] = min(delays_s.get(id(event.turn), math.inf), delay_s)
    return median(delays_s.values()) if delays_s else None


def _is_correct(meeting: Meeting, talker: Talker, turn: Turn, time_s: float) -> bool:
    if turn.participant_index is None or talker.angle_deg is None:
        return turn.participant_index is None and talker.angle_deg is None
    position = meeting.participants[turn.participant_index].position
    expected_deg = position.angle_deg - meeting.get_pan_deg(time_s)
    return abs(talker.angle_deg - expected_deg) < MAX_ANGLE_ERROR_DEG
