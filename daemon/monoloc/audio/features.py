"""Front end: log mel spectra and MFCCs, with a 32 ms window and an 8 ms hop."""

import numpy as np

from monoloc.records import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from monoloc_kernels.hmm import MFCC_COUNT
from monoloc_kernels.matrix import multiply_matrices
from monoloc_kernels.spectra import append_samples, compute_log_band_powers

WINDOW_SAMPLES = 512
HOP_SAMPLES = 128
HOP_S = HOP_SAMPLES / SAMPLE_RATE_HZ
FRAMES_PER_STEP = STEP_SAMPLES // HOP_SAMPLES
MEL_BAND_COUNT = 32
POWER_FLOOR = 1e-13  # added to every band; below 16-bit quantisation noise

# The filterbank ends at 6 kHz, the Nyquist frequency of the paper's 12 kHz sample rate.
_EDGES_HZ = np.geomspace(700 + 60, 700 + 6000, MEL_BAND_COUNT + 2) - 700
BAND_CENTRES_HZ = _EDGES_HZ[1:-1]

_OVERLAP_SAMPLES = WINDOW_SAMPLES - HOP_SAMPLES
_WINDOW = np.hamming(WINDOW_SAMPLES).astype(np.float32)


def _build_mel_filterbank() -> Float32Array:
    """Return triangular filters, shape (bins, bands), whose outputs sum to the mean square."""
    bins_hz = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE_HZ)
    bins_hz = bins_hz[bins_hz < _EDGES_HZ[-1]]
    triangles = [np.interp(bins_hz, _EDGES_HZ[b : b + 3], [0, 1, 0]) for b in range(MEL_BAND_COUNT)]
    scale = 2 / (WINDOW_SAMPLES * np.sum(_WINDOW**2))
    return np.ascontiguousarray(np.transpose(triangles) * scale, np.float32)


_MEL_FILTERBANK = _build_mel_filterbank()

# Rows 1 to 16 of the orthonormal DCT-II. Row 0 (c0) is the level, which is omitted.
DCT_MATRIX = np.asarray(
    np.sqrt(2 / MEL_BAND_COUNT)
    * np.cos(
        np.pi
        / MEL_BAND_COUNT
        * np.outer(np.arange(MEL_BAND_COUNT) + 0.5, np.arange(1, MFCC_COUNT + 1))
    ),
    np.float32,
)


class LogMelExtractor:
    """Computes the rows of `compute_log_mel` one step at a time."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._buffer = np.zeros(_OVERLAP_SAMPLES + STEP_SAMPLES, np.float32)

    def process_step(self, samples: Float32Array) -> Float32Array:
        append_samples(self._buffer, samples)
        return _compute_frames(self._buffer)


def compute_log_mel(samples: Float32Array) -> Float32Array:
    """Return ln(mel power), shape (hops, bands). Row `n` is the window that ends with hop `n`."""
    return _compute_frames(np.concatenate((np.zeros(_OVERLAP_SAMPLES), samples), dtype=np.float32))


def _compute_frames(signal: Float32Array) -> Float32Array:
    return compute_log_band_powers(signal, _WINDOW, HOP_SAMPLES, _MEL_FILTERBANK, POWER_FLOOR)


def compute_mfcc(log_mel: Float32Array) -> Float32Array:
    """Return MFCCs 1 to 16, shape (frames, 16)."""
    return multiply_matrices(np.ascontiguousarray(log_mel, np.float32), DCT_MATRIX)
