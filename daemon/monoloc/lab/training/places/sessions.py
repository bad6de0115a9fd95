"""Simulates one recording session per training room, with random voices, noise and devices."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import soxr
from scipy.signal import lfilter, oaconvolve

from monoloc.errors import InputError
from monoloc.lab.data.audio_corpus import list_clips, load_noises
from monoloc.lab.simulation.audio_augmentation import apply_band_limit, apply_microphone_filter
from monoloc.lab.simulation.audio_mixing import apply_rir, draw_excerpt, scale_to_level
from monoloc.lab.simulation.utterances import (
    UTTERANCE_SAMPLES,
    apply_webcam_processing,
    collect_speech_stats,
    concatenate_utterances,
    group_speech_by_speaker,
    process_utterances,
    render_utterance,
)
from monoloc.lab.training.places.positions import (
    POSITION_COUNT,
    PRIMARY_UTTERANCE_COUNT,
    RirSequence,
    list_measured_rooms,
    sample_anechoic_positions,
    sample_measured_positions,
    sample_simulated_positions,
)
from monoloc.records import Float32Array, SpeechStats
from monoloc.terminal import track_progress

VISITOR_COUNT, UTTERANCES_PER_VISITOR = 3, 3

_SPEECH_PER_SPEAKER_S = 50.0


@dataclass(frozen=True, eq=False)
class Utterance:
    position: int
    speaker: int  # equal to `position` for its primary speaker
    stats: SpeechStats
    segments: tuple[SpeechStats, ...]  # shorter parts of the utterance


Session = list[Utterance]


def simulate_sessions(data_directory: Path, room_count: int, seed: int = 0) -> list[Session]:
    """Return `room_count` sessions: 7 in 10 simulated, 2 measured and 1 nearly anechoic."""
    clips = [
        clip
        for clip in list_clips(data_directory)
        if clip.split == "train" and clip.corpus != "an4"
    ]
    speakers = list(group_speech_by_speaker(clips, _SPEECH_PER_SPEAKER_S).values())
    if len(speakers) < POSITION_COUNT + 2:
        raise InputError(
            f"{data_directory} needs {POSITION_COUNT + 2} speakers "
            f"with {_SPEECH_PER_SPEAKER_S:g} s each"
        )
    noises = load_noises(data_directory, "train")
    samplers: list[Callable[[np.random.Generator], list[RirSequence]]] = [
        sample_simulated_positions
    ] * 7
    samplers.append(sample_anechoic_positions)
    if measured := list_measured_rooms(data_directory):
        samplers += [partial(sample_measured_positions, measured)] * 2
    rng = np.random.default_rng(seed)
    return [
        _simulate_session(samplers[index % len(samplers)](rng), speakers, noises, rng)
        for index in track_progress(range(room_count), "Simulating rooms")
    ]


def _simulate_session(
    positions: Sequence[RirSequence],
    speakers: Sequence[Float32Array],
    noises: Sequence[Float32Array],
    rng: np.random.Generator,
) -> Session:
    """Simulate each position's primary speaker, then its visitors, through one microphone."""
    voices = [
        _split_speech(speakers[speaker_index], rng)
        for speaker_index in rng.permutation(len(speakers))[: POSITION_COUNT + 2].tolist()
    ]
    labels, utterances = [], []
    for position, rirs in enumerate(positions):
        visitors = rng.permutation(np.delete(range(len(voices)), position))[:VISITOR_COUNT]
        for speaker in [position] * PRIMARY_UTTERANCE_COUNT + np.repeat(
            visitors, UTTERANCES_PER_VISITOR
        ).tolist():
            labels.append((position, speaker))
            utterances.append(
                render_utterance(next(voices[speaker]), next(rirs), rng.normal(-28, 3))
            )
    audio = concatenate_utterances(utterances)
    audio += scale_to_level(
        _generate_stationary_noise(len(audio), next(positions[0]), rng), -28 - rng.uniform(10, 45)
    )
    if rng.random() < 0.5:
        for chunk in np.array_split(audio, 24):
            if rng.random() < 0.5:
                noise = draw_excerpt(noises[int(rng.integers(len(noises)))], len(chunk), rng)
                chunk += scale_to_level(noise, -28 - rng.uniform(5, 20))
    audio = _apply_microphone(audio, rng)
    step_stats = map(
        collect_speech_stats,
        process_utterances(apply_webcam_processing(audio) if rng.random() < 0.25 else audio),
    )
    return [
        _create_utterance(*label, steps, rng)
        for label, steps in zip(labels, step_stats, strict=True)
        if steps
    ]


def _split_speech(speech: Float32Array, rng: np.random.Generator) -> Iterator[Float32Array]:
    """Return disjoint one-second excerpts of `speech`, with speed perturbation."""
    speech = soxr.resample(speech, 1, rng.uniform(0.9, 1.1), "LQ")
    count = len(speech) // UTTERANCE_SAMPLES
    return iter(
        rng.permutation(draw_excerpt(speech, count * UTTERANCE_SAMPLES, rng).reshape(count, -1))
    )


def _create_utterance(
    position: int, speaker: int, steps: list[SpeechStats], rng: np.random.Generator
) -> Utterance:
    """The segments are from the start, where the window is not yet full, the middle and the end."""
    first_length, middle_length, last_length = (
        np.exp(rng.uniform(0, np.log(16), 3)).round().astype(int)
    )
    middle = len(steps) // 3
    segments = steps[:first_length], steps[middle : middle + middle_length], steps[-last_length:]
    return Utterance(
        position,
        speaker,
        sum(steps, SpeechStats()),
        tuple(sum(segment, SpeechStats()) for segment in segments),
    )


def _generate_stationary_noise(
    length: int, rir: Float32Array, rng: np.random.Generator
) -> Float32Array:
    """Return stationary noise, optionally reverberant and with a harmonic hum."""
    noise = lfilter([1], [1, -rng.uniform(0, 0.98)], rng.standard_normal(length, np.float32))
    if rng.random() < 0.5:
        noise = oaconvolve(noise, rir[::-1], "same")
    if rng.random() < 0.3:
        cycle = np.tile(rng.normal(size=rng.integers(100, 320)), length // 100 + 1)[:length]
        noise += lfilter([1], [1, -0.9], cycle - cycle.mean()) * 0.3 * noise.std()
    return np.asarray(noise, np.float32)


def _apply_microphone(audio: Float32Array, rng: np.random.Generator) -> Float32Array:
    """Apply a random frequency response, and housing reflections that all positions share."""
    housing = rng.normal(size=128) * np.exp(-np.arange(128) / 32) * rng.choice([0, 0, 0.05, 0.12])
    housing[0] = 1
    rir = apply_microphone_filter(housing.astype(np.float32), rng)
    return apply_rir(audio, apply_band_limit(rir, rng) if rng.random() < 0.1 else rir)
