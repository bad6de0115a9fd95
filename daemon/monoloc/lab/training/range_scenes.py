"""Generates the range network's training examples: random talkers, rooms and microphones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft

from monoloc.audio.range_model import MAX_SPEECH_S
from monoloc.lab.simulation.audio_augmentation import (
    apply_band_limit,
    apply_gain_control,
    apply_microphone_filter,
    sample_log_uniform,
    suppress_noise,
)
from monoloc.lab.simulation.audio_mixing import add_noise, apply_rir, draw_excerpt, scale_to_level
from monoloc.lab.simulation.rir import Pose, SimulatedRoom, compute_bearing_deg
from monoloc.records import SAMPLE_RATE_HZ, STEP_S, STEP_SAMPLES, Float32Array

SCENE_STEPS = round(MAX_SPEECH_S / STEP_S)
_EXAMPLE_SAMPLES = SCENE_STEPS * STEP_SAMPLES
_LEAD_IN_SAMPLES = SAMPLE_RATE_HZ // 2  # lets the reverberation build up before an example
_WALL_MARGIN_M = 0.1


@dataclass(frozen=True)
class RangeExample:
    """A microphone signal and its ground truth."""

    samples: Float32Array
    distance_m: float
    critical_distance_m: float  # of this room, source and microphone together
    reverberation_s: float


def generate_examples(
    speakers: Sequence[Float32Array],
    noises: Sequence[Float32Array],
    rng: Generator,
    rt60_scale: float = 1.0,
) -> Iterator[RangeExample]:
    """Yield examples indefinitely, from the close-talk speech of each of `speakers`.

    `rt60_scale` scales the typical reverberation time of the rooms.
    """
    weights = np.sqrt([len(speech) for speech in speakers])
    babble = [_generate_babble(speakers, rng) for _ in range(len(noises) // 2 + 1)]
    interferers = [
        apply_rir(noise, _sample_rir(rng, rt60_scale)[3]) for noise in (*noises, *babble)
    ]
    stationary_noises = [_generate_stationary_noise(rng) for _ in range(40)]
    while True:
        room, distance_m, critical_m, rir = _sample_rir(rng, rt60_scale)
        speech = _sample_speech(speakers[rng.choice(len(speakers), p=weights / weights.sum())], rng)
        audio = apply_rir(speech, apply_microphone_filter(rir, rng))[_LEAD_IN_SAMPLES:]
        if rng.random() < 0.95:
            audio = add_noise(
                audio,
                stationary_noises[rng.integers(len(stationary_noises))],
                rng.uniform(12, 55),
                rng,
            )
        if rng.random() < 0.35:
            audio = add_noise(
                audio, interferers[rng.integers(len(interferers))], rng.uniform(3, 30), rng
            )
        yield RangeExample(
            _apply_device_processing(audio, rng), distance_m, critical_m, room.reverberation_s
        )


def _sample_rir(
    rng: Generator, rt60_scale: float
) -> tuple[SimulatedRoom, float, float, Float32Array]:
    """Return a random room, a distance in it, the critical distance and the RIR."""
    room, source, microphone = _sample_layout(rng, rt60_scale)
    distance_m = float(np.linalg.norm(np.subtract(source.position_m, microphone.position_m)))
    # Each unit of directivity is worth about 3 dB of direct sound over reverberant.
    critical_m = room.critical_distance_m * 1.4 ** (source.directivity + microphone.directivity)
    if rng.random() < 0.02:  # anechoic: the signal has no distance information
        return room, sample_log_uniform(0.15, 3, rng), 6.0, np.ones(1, np.float32)
    return room, distance_m, critical_m, room.compute_rir(source, microphone)


def _sample_layout(rng: Generator, rt60_scale: float) -> tuple[SimulatedRoom, Pose, Pose]:
    distance_m = (
        sample_log_uniform(0.1, 0.6, rng) if rng.random() < 0.05 else rng.lognormal(0.55, 0.52)
    )
    distance_m = min(distance_m, 10)
    while True:
        room = _sample_room(rng, rt60_scale)
        microphone_m = np.append(
            rng.uniform(_WALL_MARGIN_M, np.subtract(room.size_m[:2], _WALL_MARGIN_M)),
            rng.uniform(0.8, 1.7),
        )
        rise_m = np.clip(
            rng.uniform(1.05, 1.75) - microphone_m[2], -0.6 * distance_m, 0.6 * distance_m
        )
        for azimuth in rng.uniform(0, 2 * np.pi, 4):
            horizontal_m = np.sqrt(distance_m**2 - rise_m**2) * np.array(
                [np.cos(azimuth), np.sin(azimuth)]
            )
            mouth = microphone_m + np.append(horizontal_m, rise_m)
            if np.all((mouth > 0.4) & (mouth < np.subtract(room.size_m, 0.4))):
                yaw_deg = rng.normal(0, 25) if rng.random() < 0.92 else rng.uniform(-180, 180)
                facing_deg = compute_bearing_deg(tuple(mouth), tuple(microphone_m)) + yaw_deg
                source = Pose(tuple(mouth), facing_deg, rng.uniform(0.8, 2.4))
                aim_deg = np.degrees(azimuth) + rng.normal(0, 30)
                return (
                    room,
                    source,
                    Pose(tuple(microphone_m), aim_deg, max(0, rng.uniform(-0.8, 0.8))),
                )


def _sample_room(rng: Generator, rt60_scale: float) -> SimulatedRoom:
    area_m2, aspect = np.clip(rng.lognormal(np.log(27), 0.75), 4, 250), rng.uniform(1, 2)
    height_m = 2.2 + rng.uniform(0.02, 0.2) * np.sqrt(area_m2)
    typical_rt60_s = rt60_scale * 0.45 * (area_m2 * height_m / 80) ** 0.3
    return SimulatedRoom(
        (np.sqrt(area_m2 * aspect), np.sqrt(area_m2 / aspect), height_m),
        reverberation_s=min(typical_rt60_s * rng.lognormal(0, 0.38), 1.6),
        seed=int(rng.integers(2**32)),
        scattering=rng.uniform(0.05, 0.6),
        bass_ratio=rng.lognormal(0.15, 0.25),
        treble_ratio=rng.uniform(0.45, 1.0),
        absorbing=tuple(rng.lognormal(0, 0.7, 6)),
        table_height_m=0.74 if rng.random() < 0.3 else None,
    )


def _sample_speech(speech: Float32Array, rng: Generator) -> Float32Array:
    """Return a random excerpt of `speech`, with speed perturbation."""
    speed = rng.integers(17, 24) / 20
    excerpt = draw_excerpt(speech, int((_LEAD_IN_SAMPLES + _EXAMPLE_SAMPLES) * speed) + 8, rng)
    return np.asarray(soxr.resample(excerpt, speed, 1, "LQ")[: _LEAD_IN_SAMPLES + _EXAMPLE_SAMPLES])


def _generate_babble(speakers: Sequence[Float32Array], rng: Generator) -> Float32Array:
    talkers = rng.integers(len(speakers), size=rng.integers(4, 12))
    return np.asarray(sum(draw_excerpt(speakers[i], 20 * SAMPLE_RATE_HZ, rng) for i in talkers))


def _generate_stationary_noise(rng: Generator) -> Float32Array:
    """Return stationary noise with a random spectral slope."""
    spectrum = fft.rfft(rng.standard_normal(2**17, np.float32))
    frequencies_hz = fft.rfftfreq(2**17, 1 / SAMPLE_RATE_HZ)
    return np.asarray(
        fft.irfft(spectrum / (frequencies_hz + 60) ** rng.uniform(0, 1.2)), np.float32
    )


def _apply_device_processing(audio: Float32Array, rng: Generator) -> Float32Array:
    """Randomly apply the processing of webcams and sound servers."""
    audio = scale_to_level(audio, rng.uniform(-50, -18))
    if rng.random() < 0.25:
        audio = suppress_noise(
            audio,
            hop=int(rng.choice([128, 160, 256])),
            smoothing=rng.uniform(0, 0.7),
            oversubtraction=sample_log_uniform(1.5, 12, rng),
            dereverberation=rng.uniform(0, 0.3) if rng.random() < 0.25 else 0.0,
            min_gain=sample_log_uniform(0.005, 0.3, rng),
        )
    if rng.random() < 0.2:
        audio = apply_gain_control(audio, sample_log_uniform(0.03, 1, rng), rng.uniform(0.15, 0.45))
    if rng.random() < 0.06:
        audio = apply_band_limit(audio, rng)
    limit = np.abs(audio).max() * (rng.uniform(0.2, 1) if rng.random() < 0.05 else 1)
    return np.asarray(np.round(np.clip(audio, -limit, limit) * 2**15) / 2**15, np.float32)
