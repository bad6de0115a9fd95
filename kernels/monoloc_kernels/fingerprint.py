"""Fine structure and envelope of one power spectrum, weighted for averaging over time."""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fast_math import exp, log
from monoloc_kernels.jit import kernel

BAND_BINS = 32  # fine structure and envelope both skip the first band, which has mains hum
FINE_STRUCTURE_BINS, ENVELOPE_BANDS = 1024, 56
FINGERPRINT_SIZE = FINE_STRUCTURE_BINS + ENVELOPE_BANDS
POWER_BIN_COUNT = (1 + ENVELOPE_BANDS) * BAND_BINS

_FINE_STRUCTURE_BANDS = FINE_STRUCTURE_BINS // BAND_BINS
_POWER_EXPONENT = np.float32(0.3)  # a bin's weight is its power to this exponent
_POWER_FLOOR = np.float32(1e-12)
_MAX_NOISE_FALL, _MAX_NOISE_RISE = 1.0, 0.4
_NOISE_MARGIN = 2.0
_ONE = np.float32(1)


@kernel
def _compute_log_spectra(power: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return ln(power) of the fine structure bins, and its moving average over ±1 band."""
    log_power = np.empty(FINE_STRUCTURE_BINS + 2 * BAND_BINS, np.float32)
    for i in range(len(log_power)):
        log_power[i] = log(power[i] + _POWER_FLOOR)
    smoothed = np.empty(FINE_STRUCTURE_BINS, np.float32)
    total = 0.0
    for i in range(2 * BAND_BINS):
        total += log_power[i]
    for i in range(FINE_STRUCTURE_BINS):
        total += log_power[i + 2 * BAND_BINS] - log_power[i]
        smoothed[i] = total / (2 * BAND_BINS)
    return log_power[BAND_BINS:-BAND_BINS], smoothed


@kernel
def update_noise_floor(power: Float32Array, noise_floor: Float32Array) -> None:
    """Move `noise_floor`, in ln(power) and -inf at first, toward non-speech `power` plus margin."""
    log_power, smoothed = _compute_log_spectra(power)
    for i in range(FINE_STRUCTURE_BINS):
        floor = smoothed[i] if noise_floor[i] == -np.inf else noise_floor[i]
        error = log_power[i] + _NOISE_MARGIN - floor
        noise_floor[i] = floor + min(max(error, -_MAX_NOISE_FALL), _MAX_NOISE_RISE)


@kernel
def compute_weighted_fingerprint(
    power: Float32Array, noise_floor: Float32Array
) -> tuple[Float32Array, Float32Array]:
    """Return the weighted fingerprint and its weights.

    Bins near `noise_floor`, in ln(power), are attenuated by a Wiener gain.
    """
    total, weight = np.empty(FINGERPRINT_SIZE, np.float32), np.empty(FINGERPRINT_SIZE, np.float32)
    log_power, smoothed = _compute_log_spectra(power)
    for i in range(FINE_STRUCTURE_BINS):
        snr_gain = _ONE / (_ONE + exp(noise_floor[i] - smoothed[i]))
        weight[i] = exp(_POWER_EXPONENT * smoothed[i]) * snr_gain
        total[i] = (log_power[i] - smoothed[i]) * snr_gain * weight[i]

    envelope, level = total[FINE_STRUCTURE_BINS:], np.float32(0)
    for band in range(ENVELOPE_BANDS):
        band_power = np.float32(0)
        for i in range(BAND_BINS):
            band_power += power[(band + 1) * BAND_BINS + i] + _POWER_FLOOR
        envelope[band] = log(band_power)
        if band < _FINE_STRUCTURE_BANDS:
            level += envelope[band] / np.float32(_FINE_STRUCTURE_BANDS)
    for i in range(FINE_STRUCTURE_BINS, FINGERPRINT_SIZE):
        weight[i] = exp(_POWER_EXPONENT * level)
        total[i] = (total[i] - level) * weight[i]
    return total, weight
