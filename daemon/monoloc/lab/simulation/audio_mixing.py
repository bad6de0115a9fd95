"""Sets the level of speech, convolves it with RIRs, and adds noise."""

from collections.abc import Iterable

import numpy as np
from scipy.signal import oaconvolve

from monoloc.errors import InputError
from monoloc.lab.data.audio_corpus import SpeechClip, load_samples
from monoloc.records import SAMPLE_RATE_HZ, Float32Array


def join_clips(clips: Iterable[SpeechClip], seconds: float) -> Float32Array:
    """Concatenate `clips` at equal level, and return the first `seconds`."""
    sample_count = round(seconds * SAMPLE_RATE_HZ)
    signals = []
    for clip in clips:
        signals.append(scale_to_level(load_samples(clip.path), -26.0))
        if sum(map(len, signals)) >= sample_count:
            return np.concatenate(signals)[:sample_count]
    raise InputError(f"the clips have less than the required {seconds:g} s of speech")


def apply_rir(samples: Float32Array, rir: Float32Array) -> Float32Array:
    """Convolve `samples` with `rir`, keeping their length and removing the propagation delay."""
    magnitude = np.abs(rir)
    direct_index = int(np.argmax(magnitude >= 0.5 * magnitude.max()))
    convolved = oaconvolve(samples, rir)
    return np.asarray(convolved[direct_index : direct_index + len(samples)], np.float32)


def compute_level_db(samples: Float32Array) -> float:
    """Return the RMS level in dBFS."""
    return float(10 * np.log10(np.mean(np.square(samples, dtype=np.float64)) + 1e-20))


def scale_to_level(samples: Float32Array, dbfs: float) -> Float32Array:
    return samples * np.float32(10 ** ((dbfs - compute_level_db(samples)) / 20))


def draw_excerpt(samples: Float32Array, length: int, rng: np.random.Generator) -> Float32Array:
    """Return `length` samples from a random offset, wrapping at the end."""
    return samples[(rng.integers(len(samples)) + np.arange(length)) % len(samples)]


def add_noise(
    samples: Float32Array, noise: Float32Array, snr_db: float, rng: np.random.Generator
) -> Float32Array:
    """Add a random excerpt of `noise` to `samples`, at `snr_db`."""
    return samples + scale_to_level(
        draw_excerpt(noise, len(samples), rng), compute_level_db(samples) - snr_db
    )
