"""Labels of a recorded meeting: NAME.rttm and the optional NAME.postures.csv beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, NonNegativeFloat, ValidationError, model_validator

from monoloc.errors import InputError, format_validation_error
from monoloc.lab.data.manifest import read_lines, read_manifest
from monoloc.records import STEP_S

BoolArray = NDArray[np.bool_]

MAX_SPEAKER_COUNT = 64
SILENCE_COLLAR_STEPS = 12
TURN_ONSET_STEPS = round(0.5 / STEP_S)

_SEATED_POSTURES = "sit", "take_notes"
_SEAT_COUNT = 4  # equal columns of the frame, `seat1` on the left


class SpeechInterval(BaseModel, allow_inf_nan=False):
    """A SPEAKER line of an RTTM file."""

    start_s: NonNegativeFloat
    duration_s: NonNegativeFloat
    speaker: str


class Posture(BaseModel, allow_inf_nan=False):
    """`x_min` and `x_max` are fractions of the frame width, by default those of `seat`."""

    start_s: float
    end_s: float
    speaker: str
    posture: str = "sit"
    seat: str | None = Field(None, pattern=f"^seat[1-{_SEAT_COUNT}]$")
    x_min: float | None = None
    x_max: float | None = None

    @model_validator(mode="after")
    def _validate_x_range(self) -> Self:
        if self.seat is None and None in (self.x_min, self.x_max):
            raise ValueError("expected either seat, or x_min and x_max")
        return self

    @property
    def x_range(self) -> tuple[float, float]:
        if self.x_min is not None and self.x_max is not None:
            return self.x_min, self.x_max
        seat_number = int(str(self.seat)[-1])
        return (seat_number - 1) / _SEAT_COUNT, seat_number / _SEAT_COUNT


class _MeetingRow(BaseModel):
    path: Path
    split: str = "train"


def list_training_meetings(manifest: Path) -> list[Path]:
    return [row.path for row in read_manifest(manifest, _MeetingRow) if row.split == "train"]


def read_rttm(path: Path) -> list[SpeechInterval]:
    intervals = []
    for line_number, fields in enumerate(map(str.split, read_lines(path)), 1):
        if fields[:1] == ["SPEAKER"]:
            indices = {"start_s": 3, "duration_s": 4, "speaker": 7}
            values = {name: fields[index] for name, index in indices.items() if index < len(fields)}
            try:
                intervals.append(SpeechInterval.model_validate(values))
            except ValidationError as error:
                message = format_validation_error(error)
                raise InputError(f"{path}, line {line_number}: {message}") from error
    speaker_count = len({interval.speaker for interval in intervals})
    if not 1 <= speaker_count <= MAX_SPEAKER_COUNT:
        raise InputError(
            f"{path} has SPEAKER lines for {speaker_count} speakers, "
            f"expected 1 to {MAX_SPEAKER_COUNT}"
        )
    return intervals


def read_labels(recording_path: Path) -> tuple[list[SpeechInterval], list[Posture]]:
    postures_path = recording_path.with_suffix(".postures.csv")
    postures = read_manifest(postures_path, Posture) if postures_path.exists() else []
    return read_rttm(recording_path.with_suffix(".rttm")), postures


def to_step_slice(start_s: float, end_s: float) -> slice:
    return slice(max(round(start_s / STEP_S), 0), max(round(end_s / STEP_S), 0))


def find_runs(mask: BoolArray) -> list[tuple[int, int]]:
    """Return the start and stop index of each run of True."""
    edges = np.flatnonzero(np.diff(np.pad(mask, 1))).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class StepLabels:
    """Arrays indexed by speaker and step. Without postures, every speaker counts as seated."""

    def __init__(
        self, intervals: Sequence[SpeechInterval], postures: Sequence[Posture], step_count: int
    ) -> None:
        self.speakers = sorted({interval.speaker for interval in intervals})
        shape = len(self.speakers), step_count
        self.speaking = np.zeros(shape, bool)
        self.seated = np.full(shape, not postures)
        self.x_ranges = np.zeros((*shape, 2))
        for interval in intervals:
            steps = to_step_slice(interval.start_s, interval.start_s + interval.duration_s)
            self.speaking[self.speakers.index(interval.speaker), steps] = True
        for row in postures:
            if row.speaker in self.speakers:
                index = self.speakers.index(row.speaker), to_step_slice(row.start_s, row.end_s)
                self.seated[index] = row.posture in _SEATED_POSTURES
                self.x_ranges[index] = row.x_range

        self.silent = np.ones(step_count, bool)
        for start, stop in find_runs(np.any(self.speaking, axis=0)):
            self.silent[max(start - SILENCE_COLLAR_STEPS, 0) : stop + SILENCE_COLLAR_STEPS] = False

        # A turn starts with a speaker's interval if the previous interval was another speaker's.
        self.turn_onset = np.zeros(shape, bool)
        starts = [(run[0], i) for i, mask in enumerate(self.speaking) for run in find_runs(mask)]
        previous_index = None
        for start, speaker_index in sorted(starts):
            if speaker_index != previous_index:
                self.turn_onset[speaker_index, start : start + TURN_ONSET_STEPS] = True
            previous_index = speaker_index
        self.turn_onset &= self.speaking
