"""Spectral fingerprint of the room impulse response (RIR) from a talker to the microphone.

Reflections act as a comb filter, whose fine structure is below the resolution of MFCCs. It is
constant for a stationary talker, while the fine structure of speech averages out. A fingerprint is
the spectral fine structure followed by the spectral envelope, both as level-normalised ln(power).
Room memory stores fingerprints, so changing their definition changes the stored format.
"""

import numpy as np

from monoloc.records import EMPTY_SUM, SAMPLE_RATE_HZ, Float32Array, WeightedSum
from monoloc_kernels.fingerprint import (
    BAND_BINS,
    FINE_STRUCTURE_BINS,
    POWER_BIN_COUNT,
    compute_weighted_fingerprint,
    update_noise_floor,
)
from monoloc_kernels.spectra import append_samples, compute_power_spectra

WINDOW_SAMPLES = 4096
FINE_STRUCTURE_HZ = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE_HZ)[BAND_BINS:][
    :FINE_STRUCTURE_BINS
]

# Asymmetric window: long for frequency resolution, weighted to recent samples for low latency.
_WINDOW = np.concatenate((np.hanning(6144)[:3072] ** 0.5, np.hanning(2048)[1024:]), dtype="f4")
_NOISE_UPDATE_STEPS = 8  # long enough that the window contains no speech


class FingerprintExtractor:
    """Extracts fingerprints during speech, and tracks the noise floor during non-speech.

    Bins near the noise floor are down-weighted, because stationary noise matches every place.
    """

    def __init__(self) -> None:
        self._noise_floor = np.full(FINE_STRUCTURE_BINS, -np.inf, np.float32)
        self.reset()

    def reset(self) -> None:
        self._buffer = np.zeros(WINDOW_SAMPLES, np.float32)
        self._non_speech_steps = 0

    def extract_features(
        self, samples: Float32Array, log_mel: Float32Array, speaking: bool
    ) -> WeightedSum:
        append_samples(self._buffer, samples)
        self._non_speech_steps = 0 if speaking else self._non_speech_steps + 1
        if self._non_speech_steps % _NOISE_UPDATE_STEPS:
            return EMPTY_SUM
        size = WINDOW_SAMPLES
        power = compute_power_spectra(self._buffer, _WINDOW, size, size, POWER_BIN_COUNT)[0]
        if speaking:
            return WeightedSum(*compute_weighted_fingerprint(power, self._noise_floor))
        update_noise_floor(power, self._noise_floor)
        return EMPTY_SUM
