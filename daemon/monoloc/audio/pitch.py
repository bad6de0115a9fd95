"""Pitch estimation by correlating the spectrum with harmonic combs."""

import numpy as np

from monoloc.records import SAMPLE_RATE_HZ, Float32Array
from monoloc_kernels.spectra import compute_power_spectra
from monoloc_kernels.voice import SMOOTHING_BINS, compute_pitch_histogram

WINDOW_SAMPLES = 1024
PITCHES_HZ = np.geomspace(65, 420, 96)

_DFT_SAMPLES = 2 * WINDOW_SAMPLES
_WINDOW = np.hanning(WINDOW_SAMPLES).astype(np.float32)
_BINS_HZ = np.fft.rfftfreq(_DFT_SAMPLES, 1 / SAMPLE_RATE_HZ)[:224]  # up to 1.75 kHz
_HARMONIC_SIGMA_HZ = 14.0  # width of the window's main lobe


def _build_comb_templates() -> Float32Array:
    """Return one zero-mean, unit-norm comb for each pitch, shape (pitches, bins)."""
    pitches_hz = PITCHES_HZ[:, None]
    harmonics_hz = np.maximum(np.rint(_BINS_HZ / pitches_hz), 1) * pitches_hz
    # Higher harmonics are wider, because pitch changes within the window.
    sigmas_hz = np.hypot(_HARMONIC_SIGMA_HZ, 0.012 * harmonics_hz)
    combs = np.exp(-0.5 * np.square((_BINS_HZ - harmonics_hz) / sigmas_hz))
    combs -= np.sqrt(2 * np.pi) * sigmas_hz / pitches_hz
    combs *= (_BINS_HZ > 60) / np.sqrt(_BINS_HZ + 300)
    return np.asarray(combs / np.linalg.norm(combs, axis=1, keepdims=True), np.float32)


_COMB_TEMPLATES = _build_comb_templates()


def estimate_pitch(samples: Float32Array) -> Float32Array:
    """Return the posterior over `PITCHES_HZ` of `WINDOW_SAMPLES` samples, scaled by voicing."""
    bin_count = len(_BINS_HZ) + SMOOTHING_BINS
    power = compute_power_spectra(samples, _WINDOW, WINDOW_SAMPLES, _DFT_SAMPLES, bin_count)[0]
    return compute_pitch_histogram(power, _COMB_TEMPLATES)
