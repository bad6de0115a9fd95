"""The voice model: whether two speech segments are from one person, wherever they were spoken.

Its features are the pitch histogram, the cepstrum of voiced frames and the ATF. Linear discriminant
analysis (LDA) removes the directions in which they vary with position, and probabilistic LDA (PLDA)
scores the difference of two embeddings, in which the room and the microphone cancel.
Voice statistics and embeddings are never stored or published.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NewType, Self

import numpy as np

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.audio.features import MEL_BAND_COUNT
from monoloc.audio.pitch import PITCHES_HZ, WINDOW_SAMPLES, estimate_pitch
from monoloc.records import EMPTY_SUM, Float32Array, SpeechStats, WeightedSum
from monoloc_kernels.hmm import MFCC_COUNT
from monoloc_kernels.spectra import append_samples
from monoloc_kernels.voice import append_voiced_spectrum, compare_embeddings

VoiceEmbedding = NewType("VoiceEmbedding", Float32Array)  # the LDA axes, then the noise scale

_ARCHIVE = ArchiveFormat("voice model", version=1)
_ARRAY_KEYS = "projection", "variances", "calibration"
_PITCH_COUNT = len(PITCHES_HZ)
_VOICING_PER_S = 5.0  # summed over the steps of one second of distant speech
_MIN_VOICING = 0.05
_NOISE_EXPONENT = -0.75  # above -1, because consecutive steps are correlated

# Averages pitch bins in pairs, with a Gaussian kernel of 3% in frequency.
_PITCH_SMOOTHING = np.exp(
    -0.5 * np.square((np.arange(_PITCH_COUNT) - np.arange(0.5, _PITCH_COUNT, 2)[:, None]) / 1.5)
).astype(np.float32)

# Square root of the pitch histogram, its cumulative sum, voiced log mel spectrum, ATF.
FEATURE_GROUP_SIZES = len(_PITCH_SMOOTHING), len(_PITCH_SMOOTHING), MEL_BAND_COUNT, MFCC_COUNT


class VoiceExtractor:
    """Extracts the pitch posterior and the log mel spectrum, both weighted by voicing."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._buffer = np.zeros(WINDOW_SAMPLES, np.float32)

    def extract_features(
        self, samples: Float32Array, log_mel: Float32Array, speaking: bool
    ) -> WeightedSum:
        append_samples(self._buffer, samples)
        if not speaking:
            return EMPTY_SUM
        return WeightedSum(*append_voiced_spectrum(estimate_pitch(self._buffer), log_mel))


def compute_voice_features(speech_stats: SpeechStats) -> Float32Array | None:
    """Return the features and then their noise scale, or None without voiced speech."""
    voice, atf = speech_stats.voice.mean, speech_stats.atf.mean
    voicing = float(speech_stats.voice.weight)
    if voice is None or atf is None or voicing < _MIN_VOICING:
        return None
    histogram = _PITCH_SMOOTHING.dot(voice[:_PITCH_COUNT])
    histogram /= histogram.sum()
    spectrum = voice[_PITCH_COUNT:]
    noise_scale = min(speech_stats.seconds, voicing / _VOICING_PER_S) ** _NOISE_EXPONENT
    return np.concatenate(
        (np.sqrt(histogram), histogram.cumsum(), spectrum - spectrum.mean(), atf, [noise_scale]),
        dtype=np.float32,
    )


@dataclass(frozen=True, eq=False)
class VoiceModel:
    projection: Float32Array  # (features + 1, axes + 1); passes the noise scale through
    variances: Float32Array  # see `compare_embeddings`
    calibration: Float32Array  # weights of the terms of `compare_embeddings`

    def compute_embedding(self, speech_stats: SpeechStats) -> VoiceEmbedding | None:
        """Return None if `speech_stats` contains no voiced speech."""
        features = compute_voice_features(speech_stats)
        return None if features is None else VoiceEmbedding(features.dot(self.projection))

    def compute_llrs(
        self, query: VoiceEmbedding, references: Sequence[VoiceEmbedding]
    ) -> Float32Array:
        """Return the LLR of the same person against another person, for each of `references`."""
        matrix = np.array(references, np.float32).reshape(-1, len(query))
        llrs: Float32Array = compare_embeddings(query, matrix, self.variances).dot(self.calibration)
        return llrs

    def save(self, path: Path) -> None:
        arrays = self.projection, self.variances, self.calibration
        _ARCHIVE.save(path, dict(zip(_ARRAY_KEYS, arrays, strict=True)), {})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, _ = _ARCHIVE.load(path)
        return cls(*(np.ascontiguousarray(arrays[key], np.float32) for key in _ARRAY_KEYS))


@cache
def load_default_voice_model() -> VoiceModel:
    return VoiceModel.load(MODELS_DIRECTORY / "voice.npz")
