"""Speech statistics from known distances, recorded or convolved."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from monoloc.audio.stage import process_clip
from monoloc.errors import InputError
from monoloc.lab.data import audio_corpus
from monoloc.lab.data.audio_corpus import RirEntry, load_samples
from monoloc.lab.data.manifest import read_manifest
from monoloc.lab.simulation import audio_mixing
from monoloc.lab.simulation.audio_mixing import add_noise, draw_excerpt
from monoloc.lab.simulation.utterances import (
    UTTERANCE_SAMPLES,
    apply_webcam_processing,
    group_speech_by_speaker,
)
from monoloc.records import STEP_S, Float32Array, SpeechStats
from monoloc.terminal import track_progress

MIN_DISTANCE_M, MAX_DISTANCE_M = 0.5, 3.5

_SEGMENT_STEPS = round(1 / STEP_S)
_SPEECH_SAMPLES = 7 * UTTERANCE_SAMPLES // 2  # three segments, with a margin for VAD misses
_MIN_POSITIONS_PER_ROOM = 40  # smaller rooms are repeated with other speakers


@dataclass(frozen=True)
class TalkerPosition:
    """One talker at one position."""

    room: str
    setup: str  # a calibration applies to one microphone and room condition
    distance_m: float
    segments: list[SpeechStats]  # of one second each


class Recording(BaseModel, frozen=True, allow_inf_nan=False):
    """A row of a user's manifest: one talker at a fixed position."""

    path: Path
    distance_m: float = Field(ge=0.05, le=20)
    room: str = "room"


def load_recorded_positions(manifest: Path) -> list[TalkerPosition]:
    positions = []
    for row in track_progress(read_manifest(manifest, Recording), "Reading recordings"):
        segments = _compute_segments(load_samples(row.path))
        if not segments:
            raise InputError(f"{row.path} has less than 1 s of speech")
        positions.append(TalkerPosition(row.room, "", row.distance_m, segments))
    return positions


def generate_convolved_positions(
    data_directory: Path, excluded_rooms: Collection[str]
) -> Iterator[tuple[str, list[TalkerPosition]]]:
    """Yield each condition's positions, from held-out speakers and noises in measured rooms."""
    rirs = audio_corpus.list_rirs(data_directory)
    if unknown := set(excluded_rooms) - {rir.room for rir in rirs}:
        raise InputError(f"{data_directory / 'rooms'} has no room called {min(unknown)!r}")
    rirs = [
        rir
        for rir in rirs
        if MIN_DISTANCE_M <= (rir.distance_m or 0) <= MAX_DISTANCE_M
        and rir.room not in excluded_rooms
    ]
    if not rirs:
        raise InputError(
            f"{data_directory / 'rooms'} has no RIR from {MIN_DISTANCE_M} to {MAX_DISTANCE_M} m"
        )
    clips = [clip for clip in audio_corpus.list_clips(data_directory) if clip.split != "train"]
    voices = list(group_speech_by_speaker(clips, 30).values())
    if not voices:
        raise InputError(f"{data_directory / 'speech'} has no test speaker with 30 s of speech")
    noises = audio_corpus.load_noises(data_directory, "test")
    rng = np.random.default_rng(0)

    def add_test_noise(audio: Float32Array, snr_db: float) -> Float32Array:
        return add_noise(audio, noises[rng.integers(len(noises))], snr_db, rng)

    conditions: dict[str, Callable[[Float32Array], Float32Array]] = {
        "noise at 30 dB": partial(add_test_noise, snr_db=30),
        "noise at 10 dB": partial(add_test_noise, snr_db=10),
        "20 dB, suppressed, gain control": lambda audio: apply_webcam_processing(
            add_test_noise(audio, 20)
        ),
    }
    for name, apply_condition in conditions.items():
        positions = []
        for rir, setup in track_progress(_assign_setups(rirs), name):
            dry = draw_excerpt(voices[rng.integers(len(voices))], _SPEECH_SAMPLES, rng)
            audio = audio_mixing.apply_rir(
                np.pad(dry, (UTTERANCE_SAMPLES // 2, 0)), load_samples(rir.path)
            )
            segments = _compute_segments(
                apply_condition(audio_mixing.scale_to_level(audio, rng.uniform(-45, -20)))
            )
            room = f"{rir.dataset} {rir.room}".strip()
            positions.append(TalkerPosition(room, setup, rir.distance_m or 0, segments))
        yield name, [position for position in positions if position.segments]


def _assign_setups(rirs: list[RirEntry]) -> list[tuple[RirEntry, str]]:
    counts = Counter(rir.room for rir in rirs)
    return [
        (rir, f"{rir.condition} {rir.mic_id} {repeat}")
        for rir in rirs
        for repeat in range(max(1, _MIN_POSITIONS_PER_ROOM // counts[rir.room]))
    ]


def _compute_segments(audio: Float32Array) -> list[SpeechStats]:
    steps = [
        observation.speech_stats for observation in process_clip(audio) if observation.speaking
    ]
    ends = range(_SEGMENT_STEPS, len(steps) + 1, _SEGMENT_STEPS)
    return [sum(steps[end - _SEGMENT_STEPS : end], SpeechStats()) for end in ends]
