"""Measures the VAD's false alarms on noise, and its misses on distant speech."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monoloc.audio.vad import detect_speech
from monoloc.errors import InputError
from monoloc.lab.data.alignments import SILENCE, read_alignments
from monoloc.lab.data.audio_corpus import list_clips, list_noises, list_rirs, load_samples
from monoloc.lab.evaluation.measurement import Measurement
from monoloc.lab.simulation.audio_mixing import (
    apply_rir,
    compute_level_db,
    draw_excerpt,
    scale_to_level,
)
from monoloc.records import SAMPLE_RATE_HZ, STEP_S, STEP_SAMPLES, Float32Array
from monoloc.terminal import track_progress

MIN_DISTANCE_M = 1.8
TURN_S, PAUSE_S = 3.0, 1.5
NOISE_LEVELS_DBFS = -50, -35, -20

Flags = NDArray[np.bool_]


class Case(NamedTuple):
    """The conditions of some turns of distant speech."""

    name: str
    levels_dbfs: tuple[float, float]
    snr_db: float
    turn_count: int = 3
    wait_s: float = PAUSE_S  # of noise alone, before the first
    after_louder_db: float = 0.0


CASES = (
    Case("far speech in noise at 10 dB", (-45, -20), 10),
    Case("noise at 10 dB, first turn after 30 s", (-45, -20), 10, turn_count=1, wait_s=30),
    Case("far speech at -50 dBFS, noise at 25 dB", (-50, -50), 25),
    Case("-50 dBFS, after a talker 25 dB louder", (-50, -50), 25, turn_count=1, after_louder_db=25),
)


class VadEvaluation:
    """Uses the `dev` speakers, the distant RIRs and every noise of a data directory."""

    def __init__(self, data_directory: Path) -> None:
        self._rng = np.random.default_rng(0)
        self._noises = list_noises(data_directory)
        self._rooms: dict[str, list[Path]] = defaultdict(list)
        for rir in list_rirs(data_directory):
            if (rir.distance_m or 0) >= MIN_DISTANCE_M:
                self._rooms[rir.room].append(rir.path)
        if not self._rooms:
            raise InputError(
                f"{data_directory / 'rooms'} has no RIR from {MIN_DISTANCE_M} m or more"
            )
        alignments = read_alignments(data_directory)
        segments = {
            clip.path: [
                segment for segment in alignments.get(clip.path, ()) if segment.phone != SILENCE
            ]
            for clip in list_clips(data_directory)
            if clip.split == "dev"
        }
        self._phonemes = [
            (path, clip_segments) for path, clip_segments in segments.items() if clip_segments
        ]
        if not self._phonemes:
            raise InputError(
                f"no clip of the dev split in {data_directory / 'speech'} has aligned phonemes"
            )

    def measure_errors(self) -> Iterator[Measurement]:
        by_kind = self.classify_noises()
        for kind, flags in {"all noises": np.hstack(list(by_kind.values())), **by_kind}.items():
            yield Measurement.from_outcomes(f"false alarms: {kind}", flags.tolist())
        for case in CASES:
            by_room = {
                room: list(self.classify_turns(rirs, case))
                for room, rirs in track_progress(self._rooms.items(), case.name)
            }
            yield from score_turns(case.name, chain(*by_room.values()))
            if case is CASES[0]:
                for room, turns in by_room.items():
                    yield from score_turns(f"{case.name}, {room}", turns)

    def classify_noises(self) -> dict[str, Flags]:
        """Return the VAD's decisions by noise kind, at each level, with and without an RIR."""
        flags = defaultdict(list)
        rooms = cycle(self._rooms.values())
        for noise in track_progress(self._noises, "noise and music"):
            for dbfs in NOISE_LEVELS_DBFS:
                for audio in (
                    load_samples(noise.path),
                    self._apply_random_rir(next(rooms), load_samples(noise.path)),
                ):
                    flags[noise.kind].append(detect_speech(scale_to_level(audio, dbfs)))
        return {kind: np.hstack(decisions) for kind, decisions in sorted(flags.items())}

    def classify_turns(self, rirs: Sequence[Path], case: Case) -> Iterator[tuple[Flags, Flags]]:
        """Yield the decisions and the labels of each turn's steps, in each noise."""
        for noise in self._noises:
            lead_in = np.zeros(_to_sample_count(case.wait_s), np.float32)
            if case.after_louder_db:
                lead_in = np.append(
                    lead_in, self._sample_turn()[0] * 10 ** (case.after_louder_db / 20)
                )
            signals, turn_labels = zip(
                *(self._sample_turn() for _ in range(case.turn_count)), strict=True
            )
            speech = self._apply_random_rir(rirs, np.hstack([lead_in, *signals]))
            labels = np.hstack(turn_labels)
            dbfs = self._rng.uniform(*case.levels_dbfs)
            speech *= 10 ** ((dbfs - compute_level_db(speech[len(lead_in) :][labels])) / 20)
            background = draw_excerpt(load_samples(noise.path), len(speech), self._rng)
            speaking = detect_speech(speech + scale_to_level(background, dbfs - case.snr_db))
            steps = (
                speaking[len(lead_in) // STEP_SAMPLES :],
                labels[STEP_SAMPLES // 2 :: STEP_SAMPLES],
            )
            yield from zip(*(np.split(flags, case.turn_count) for flags in steps), strict=True)

    def _sample_turn(self) -> tuple[Float32Array, Flags]:
        """Return the start of a random utterance plus a pause, and its per-sample speech labels."""
        length = _to_sample_count(TURN_S + PAUSE_S)
        path, phonemes = self._phonemes[self._rng.integers(len(self._phonemes))]
        start = phonemes[0].start
        speech = scale_to_level(load_samples(path)[start : start + _to_sample_count(TURN_S)], -26)
        labels = np.zeros(length, bool)
        for phoneme in phonemes:
            labels[: len(speech)][phoneme.start - start : phoneme.stop - start] = True
        return np.pad(speech, (0, length - len(speech))), labels

    def _apply_random_rir(self, rirs: Sequence[Path], audio: Float32Array) -> Float32Array:
        return apply_rir(audio, load_samples(rirs[self._rng.choice(len(rirs))]))


def _to_sample_count(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE_HZ / STEP_SAMPLES) * STEP_SAMPLES


def score_turns(case: str, turns: Iterable[tuple[Flags, Flags]]) -> Iterator[Measurement]:
    """Score the (decisions, labels) of each turn's steps, which include the following pause."""
    misses, onsets, releases = [], [], []
    for speaking, labels in turns:
        first_index, last_index = np.flatnonzero(labels)[[0, -1]]
        misses += (~speaking[labels]).tolist()
        onsets.append(1 + np.append(speaking[first_index:], True).argmax())
        releases.append(1 + np.append(speaking[last_index + 1 :], False).argmin())
    yield Measurement.from_outcomes(f"{case}: missed", misses)
    for name, step_counts in ("onset", onsets), ("release", releases):
        delay_ms = 1000 * STEP_S * float(np.median(step_counts))
        yield Measurement(f"{case}: median {name}", delay_ms, "ms")
