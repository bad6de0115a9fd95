"""Scores each 40 ms step of labelled speech against the latest `location` event.

A recording with video and postures is scored by angle, from an empty room memory. Any other is
scored by place, after each speaker's first `ENROLLMENT_STEPS` of speech have been enrolled.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from monoloc.audio.stage import process_clip
from monoloc.config.schema import Config
from monoloc.errors import InputError
from monoloc.events import Talker
from monoloc.lab.data.speaker_labels import (
    BoolArray,
    Posture,
    SpeechInterval,
    StepLabels,
    find_runs,
    read_labels,
    to_step_slice,
)
from monoloc.lab.evaluation.meetings.ablation import (
    NO_ABLATION,
    Enrollments,
    compute_locations,
)
from monoloc.lab.evaluation.meetings.results import (
    HIGH_CONFIDENCE,
    MeetingResults,
    MetricRow,
    compute_calibration,
    compute_mean,
)
from monoloc.media.reader import MediaReader, read_audio
from monoloc.pipeline.replay import generate_observations
from monoloc.pipeline.stages import Pipeline
from monoloc.records import STEP_S, STEP_SAMPLES, AudioObservation, Float32Array, Frame, Observation
from monoloc.room.memory import RoomMemory
from monoloc.terminal import track_progress
from monoloc.tools.enrollment import split_examples

DEFAULT_FOV_DEG = 70.0
ENROLLMENT_STEPS = 500

_MIN_ENROLLMENT_RUN_STEPS = 25
_LEADING_SILENCE_STEPS = 50
_SEPARATING_SILENCE_STEPS = 10

# "null" is detected speech without a position; "missed" is undetected speech.
Outcome = Literal["correct", "wrong", "null", "missed"]


class StepScore(NamedTuple):
    outcome: Outcome
    confidence: float
    is_turn_onset: bool


@dataclass
class Scores:
    """The scores of speech steps, and whether each silent step had a false alarm."""

    steps: list[StepScore] = field(default_factory=list)
    false_alarms: list[bool] = field(default_factory=list)

    def compute_metrics(self) -> dict[str, float | None]:
        confident = [step for step in self.steps if step.confidence > HIGH_CONFIDENCE]
        outcomes = "correct", "wrong", "null", "missed"
        confident_name = f"wrong among events over {HIGH_CONFIDENCE}"
        return {
            **{
                name: compute_mean(step.outcome == name for step in self.steps) for name in outcomes
            },
            "false alarms in silence": compute_mean(self.false_alarms),
            confident_name: compute_mean(step.outcome == "wrong" for step in confident),
            f"{confident_name}, in a turn's first 0.5 s": compute_mean(
                step.outcome == "wrong" for step in confident if step.is_turn_onset
            ),
        }


@dataclass(frozen=True)
class _Trial:
    """One recording under one protocol. `targets` marks the steps at which a speaker is correct."""

    protocol: str
    observations: Sequence[Observation]
    labels: StepLabels
    targets: BoolArray
    match_speakers: Callable[[Talker, int], BoolArray | None]  # None if the event has no position
    enrollments: Enrollments | None = None

    def add_scores(self, scores: Scores, config: Config, ablation: str, start_s: float) -> None:
        locations = compute_locations(self.observations, config, ablation, self.enrollments)
        events = _resample_events(locations, len(self.labels.silent))
        first_step = to_step_slice(0, start_s).stop
        for step in (first_step + np.flatnonzero(self.targets[:, first_step:].any(0))).tolist():
            event = events[step]
            is_turn_onset = bool(self.labels.turn_onset[:, step].any())
            matches = self.match_speakers(event, step) if event else None
            if event is None or matches is None:
                scores.steps.append(StepScore("null" if event else "missed", 0.0, is_turn_onset))
            else:
                outcome: Outcome = "correct" if matches[self.targets[:, step]].any() else "wrong"
                scores.steps.append(StepScore(outcome, event.confidence or 0.0, is_turn_onset))
        silent_steps = np.flatnonzero(self.labels.silent).tolist()
        scores.false_alarms += [events[step] is not None for step in silent_steps]


def evaluate_recordings(
    paths: Sequence[Path], config: Config, start_s: float, ablations: Sequence[str]
) -> MeetingResults:
    """Pool the scores of `paths` from `start_s` on, for each protocol and ablation."""
    fov_deg = config.camera.fov_deg or DEFAULT_FOV_DEG
    camera_config = config.camera.model_copy(update={"fov_deg": fov_deg})
    config = config.model_copy(update={"camera": camera_config})
    recordings = [(path, MediaReader(path), *read_labels(path)) for path in paths]
    for path, reader, *_ in recordings:
        if not reader.has_audio:
            raise InputError(f"{path} has no audio stream")
    scores: dict[str, dict[str, Scores]] = defaultdict(lambda: defaultdict(Scores))
    for path, reader, intervals, postures in track_progress(recordings, "Scoring recordings"):
        if reader.has_video and postures:
            trials = list(_create_video_trials(reader, intervals, postures, config, start_s))
        else:
            trials = [_create_place_trial(path, intervals, postures)]
        for trial in trials:
            for ablation in ablations:
                trial.add_scores(scores[trial.protocol][ablation], config, ablation, start_s)

    results = MeetingResults([], {})
    for protocol, by_ablation in scores.items():
        metrics = {name: pooled.compute_metrics() for name, pooled in by_ablation.items()}
        results.rows.extend(
            MetricRow(
                f"{protocol}: {name}", {ablation: metrics[ablation][name] for ablation in ablations}
            )
            for name in metrics[NO_ABLATION]
        )
        results.calibration[protocol] = compute_calibration(
            [
                (step.confidence, step.outcome == "correct")
                for step in by_ablation[NO_ABLATION].steps
            ]
        )
    return results


def _create_video_trials(
    reader: MediaReader,
    intervals: Sequence[SpeechInterval],
    postures: Sequence[Posture],
    config: Config,
    start_s: float,
) -> Iterator[_Trial]:
    """Yield the unmodified video, then the same with black frames from a positive `start_s`."""
    pipeline, blackout_pipeline = (Pipeline(config, RoomMemory(config.places)) for _ in range(2))
    observations: list[Observation] = []
    blackout_observations: list[Observation] = []
    for sensor_input in reader.read_interleaved():
        outputs = list(generate_observations(pipeline, [sensor_input]))
        observations += outputs
        if isinstance(sensor_input, Frame) and start_s:
            frame = (
                sensor_input
                if sensor_input.time_s < start_s
                else Frame(np.zeros_like(sensor_input.gray), sensor_input.time_s)
            )
            outputs = list(generate_observations(blackout_pipeline, [frame]))
        blackout_observations += outputs
    step_count = sum(isinstance(observation, AudioObservation) for observation in observations)
    labels = StepLabels(intervals, postures, step_count)
    half_width = math.tan(math.radians((config.camera.fov_deg or DEFAULT_FOV_DEG) / 2))

    def match_angle(event: Talker, step: int) -> BoolArray | None:
        if event.angle_deg is None:
            return None
        x = (1 - math.tan(math.radians(event.angle_deg)) / half_width) / 2
        x_min, x_max = labels.x_ranges[:, step].T
        return np.asarray((x_min <= x) & (x <= x_max))

    targets = labels.speaking & np.all(labels.seated | ~labels.speaking, axis=0)
    trial = _Trial("video", observations, labels, targets, match_angle)
    yield trial
    if start_s:
        yield replace(trial, protocol="blacked out", observations=blackout_observations)


def _create_place_trial(
    path: Path, intervals: Sequence[SpeechInterval], postures: Sequence[Posture]
) -> _Trial:
    samples = read_audio(path)
    observations = process_clip(samples)
    steps = samples[: len(observations) * STEP_SAMPLES].reshape(-1, STEP_SAMPLES)
    labels = StepLabels(intervals, postures, len(steps))
    targets = labels.speaking & labels.seated & (labels.speaking.sum(axis=0) == 1)
    silence = _select_silence(steps, labels.silent)
    place_names = [f"speaker {index}" for index in range(len(labels.speakers))]
    enrollments = {}
    for name, mask in zip(place_names, targets, strict=True):
        runs = _select_enrollment_runs(mask)
        if not runs:
            mask[:] = False
            continue
        mask[: runs[-1][1]] = False
        separator = silence[:_SEPARATING_SILENCE_STEPS]
        parts = [part for start, stop in runs for part in (steps[start:stop], separator)]
        enrollments[name] = split_examples(process_clip(np.concatenate([silence, *parts]).ravel()))
    if not enrollments:
        raise InputError(
            f"{path} has no speaker with {ENROLLMENT_STEPS * STEP_S:g} s of "
            "single-talker speech to enroll"
        )

    def match_place(event: Talker, step: int) -> BoolArray | None:
        if event.place not in place_names:
            return None
        return np.array([name == event.place for name in place_names])

    return _Trial("places", observations, labels, targets, match_place, enrollments)


def _select_enrollment_runs(mask: BoolArray) -> list[tuple[int, int]]:
    """Return the first runs that total `ENROLLMENT_STEPS`, or none if there are too few."""
    runs, remaining = [], ENROLLMENT_STEPS
    for start, stop in find_runs(mask):
        if stop - start >= _MIN_ENROLLMENT_RUN_STEPS:
            runs.append((start, min(stop, start + remaining)))
            remaining -= stop - start
            if remaining <= 0:
                return runs
    return []


def _select_silence(steps: Float32Array, silent: BoolArray) -> Float32Array:
    """Return the silent excerpt at the lower quartile of level, or zeros if there is none."""
    length = _LEADING_SILENCE_STEPS
    excerpts = [
        steps[index : index + length]
        for start, stop in find_runs(silent)
        for index in range(start, stop - length + 1, length)
    ]
    if not excerpts:
        return np.zeros((length, STEP_SAMPLES), np.float32)
    return sorted(excerpts, key=lambda excerpt: float(excerpt.std()))[len(excerpts) // 4]


def _resample_events(
    locations: Iterable[tuple[float, Talker]], step_count: int
) -> list[Talker | None]:
    """Return the latest event at the end of each step, or None outside speech."""
    by_step = {round(time_s / STEP_S) - 1: talker for time_s, talker in locations}
    events, latest = [], Talker(speaking=False)
    for step in range(step_count):
        latest = by_step.get(step, latest)
        events.append(latest if latest.speaking else None)
    return events
