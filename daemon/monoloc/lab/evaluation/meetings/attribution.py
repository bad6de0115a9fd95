"""Staged cases of one face and one voice, which is either that face's or another person's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from monoloc.errors import InputError
from monoloc.lab.data.audio_corpus import load_samples
from monoloc.lab.data.manifest import read_manifest
from monoloc.lab.evaluation.meetings.results import compute_mean
from monoloc.lab.evaluation.meetings.scoring import CONFIG, Case, ScoredEvent
from monoloc.lab.evaluation.meetings.script import Meeting, Participant, Turn
from monoloc.lab.simulation.staged_video import FaceClip, FacePosition
from monoloc.media.reader import MediaReader
from monoloc.records import SAMPLE_RATE_HZ, Float32Array
from monoloc.terminal import track_progress
from monoloc.vision.detection.fourier_hog import FourierHogDetector

SCORED_AFTER_S = 2.0
MAX_TURN_S = 15.0

_POSITION = FacePosition(angle_deg=5.0, distance_m=1.2)
_IDENTITY_RIR = np.ones(1, np.float32)


class _ClipRow(BaseModel):
    path: Path
    person: str
    kind: Literal["talking", "silent"] = "talking"
    split: str = "test"
    seconds: float = 0.0


def create_attribution_cases(directory: Path, split: str, max_people: int) -> list[Case]:
    """Return the cases for the clips of `split`, with up to `max_people` of each kind."""
    manifest_path = directory / "manifest.csv"
    rows = [row for row in read_manifest(manifest_path, _ClipRow) if row.split == split]
    talking = _stage_faces([row for row in rows if row.kind == "talking"], max_people)
    fidgeting = _stage_faces([row for row in rows if row.kind == "silent"], max_people)
    if len(talking) < 2:
        raise InputError(
            f"{manifest_path} has {len(talking)} talking people in split {split!r}, "
            "expected at least 2"
        )
    voices = [
        load_samples(meeting.participants[0].clip.path)[: round(MAX_TURN_S * SAMPLE_RATE_HZ)]
        for meeting in talking
    ]

    def create_case(name: str, meetings: Sequence[Meeting], *, own_voice: bool = False) -> Case:
        def add_voice(meeting: Meeting, samples: Float32Array) -> Meeting:
            turn = Turn(meeting.end_s, samples, _IDENTITY_RIR, 0 if own_voice else None)
            return replace(meeting, turns=(turn,))

        offset = 0 if own_voice else 1
        staged = [
            add_voice(meeting, voices[(i + offset) % len(voices)])
            for i, meeting in enumerate(meetings)
        ]
        return Case(staged, {f"{name}, after {SCORED_AFTER_S:g} s": _compute_attribution_rate})

    return [
        create_case("own voice attributed to a talking face (control)", talking, own_voice=True),
        create_case(
            "unrelated voice attributed to a still face",
            [replace(meeting, listeners="still") for meeting in talking],
        ),
        create_case("unrelated voice attributed to a fidgeting face", fidgeting),
        create_case("unrelated voice attributed to a talking face", talking),
    ]


def _stage_faces(rows: Sequence[_ClipRow], max_people: int) -> list[Meeting]:
    """Return a meeting without turns for the longest clip of evenly spaced people."""
    longest = {row.person: row for row in sorted(rows, key=lambda row: row.seconds)}
    people = sorted(longest)
    indices = np.linspace(0, len(people), min(len(people), max_people), endpoint=False, dtype=int)
    detector = FourierHogDetector.load(CONFIG.detector)
    meetings = []
    for seed, index in enumerate(track_progress(indices.tolist(), "Reading clips")):
        row = longest[people[index]]
        frames = list(MediaReader(row.path).read_frames())
        clip = FaceClip.from_frames(row.path, row.person, frames, detector)
        participant = Participant(clip, _POSITION, _IDENTITY_RIR)
        meetings.append(Meeting([participant], seed, listeners="mouthing"))
    return meetings


def _compute_attribution_rate(events: list[ScoredEvent]) -> float | None:
    return compute_mean(
        event.talker.track is not None
        for event in events
        if event.time_s > event.turn.onset_s + SCORED_AFTER_S
    )
