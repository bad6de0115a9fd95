"""Renders one-second utterances in a room, and runs the audio stage on them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from monoloc.audio.stage import AudioStage
from monoloc.audio.vad import detect_speech
from monoloc.lab.data.audio_corpus import SpeechClip, load_samples
from monoloc.lab.simulation.audio_augmentation import apply_gain_control, suppress_noise
from monoloc.lab.simulation.audio_mixing import apply_rir, scale_to_level
from monoloc.lab.simulation.rir import MOUTH, Point, Pose, SimulatedRoom, compute_bearing_deg
from monoloc.records import (
    SAMPLE_RATE_HZ,
    STEP_SAMPLES,
    AudioBlock,
    AudioObservation,
    Float32Array,
    SpeechStats,
)

UTTERANCE_SAMPLES = SAMPLE_RATE_HZ

_PAUSE_SAMPLES = 8 * STEP_SAMPLES
_LEAD_SAMPLES = 75 * STEP_SAMPLES


def group_speech_by_speaker(clips: Sequence[SpeechClip], seconds: float) -> dict[str, Float32Array]:
    """Return `seconds` of speech without pauses, for each speaker who has that much."""
    sample_count = round(seconds * SAMPLE_RATE_HZ)
    speech_by_speaker: dict[str, Float32Array] = {}
    for clip in clips:
        collected = speech_by_speaker.get(clip.speaker, np.zeros(0, np.float32))
        if len(collected) < sample_count:
            audio = scale_to_level(load_samples(clip.path), -26)
            speaking = np.repeat(detect_speech(audio), STEP_SAMPLES)
            speech_by_speaker[clip.speaker] = np.concatenate(
                (collected, audio[: len(speaking)][speaking])
            )
    return {
        speaker: audio[:sample_count]
        for speaker, audio in speech_by_speaker.items()
        if len(audio) >= sample_count
    }


def generate_moving_head_rirs(
    room: SimulatedRoom,
    position: Point,
    microphone: Pose,
    sigma_m: float,
    correlation: float,
    seed: int,
) -> Iterator[Float32Array]:
    """Yield one RIR per utterance. `correlation` is that of successive head offsets."""
    rng = np.random.default_rng(seed)
    offset = rng.normal(size=4)
    compute_rir = lru_cache(maxsize=1)(room.compute_rir)  # a stationary head has one RIR
    while True:
        offset = correlation * offset + np.sqrt(1 - correlation**2) * rng.normal(size=4)
        x, y, z = np.clip(position + sigma_m * offset[:3], 0.05, np.subtract(room.size_m, 0.05))
        yaw_deg = 200 * sigma_m * offset[3]  # 20 degrees of yaw for each 10 cm of offset
        facing_deg = compute_bearing_deg(position, microphone.position_m) + yaw_deg
        yield compute_rir(Pose((x, y, z), facing_deg, MOUTH), microphone)


def render_utterance(dry: Float32Array, rir: Float32Array, dbfs: float) -> Float32Array:
    """Return a reverberant utterance, followed by a pause for its reverberation tail."""
    return scale_to_level(apply_rir(np.pad(dry, (0, _PAUSE_SAMPLES)), rir), dbfs)


def concatenate_utterances(utterances: Iterable[Float32Array]) -> Float32Array:
    """Concatenate `utterances` after `_LEAD_SAMPLES` of silence."""
    return np.concatenate((np.zeros(_LEAD_SAMPLES, np.float32), *utterances))


def process_without_range(audio: Float32Array) -> list[AudioObservation]:
    """Return the observations of `audio` without range features, to isolate the place cue."""
    return AudioStage(with_range=False).process_block(AudioBlock(audio, 0.0))


def process_utterances(audio: Float32Array) -> list[list[AudioObservation]]:
    """Return the observations of each utterance from `concatenate_utterances`, without pauses."""
    observations = process_without_range(audio)
    starts = range(_LEAD_SAMPLES, len(audio), UTTERANCE_SAMPLES + _PAUSE_SAMPLES)
    return [
        observations[start // STEP_SAMPLES : (start + UTTERANCE_SAMPLES) // STEP_SAMPLES]
        for start in starts
    ]


def collect_speech_stats(observations: Iterable[AudioObservation]) -> list[SpeechStats]:
    return [observation.speech_stats for observation in observations if observation.speaking]


def apply_webcam_processing(samples: Float32Array) -> Float32Array:
    """Apply noise suppression of up to 20 dB, then automatic gain control."""
    return scale_to_level(apply_gain_control(suppress_noise(samples)), -23)
