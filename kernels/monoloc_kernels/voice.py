"""Per-step statistics and pairwise comparisons of the voice model."""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fast_math import exp, log
from monoloc_kernels.jit import kernel

SMOOTHING_BINS = 24  # half-width of the spectral envelope estimate; 190 Hz
_MAGNITUDE_EXPONENT = np.float32(0.2)  # of power
_SOFTMAX_SCALE = np.float32(25)
_MIN_SALIENCE = np.float32(0.25)  # correlation that unvoiced frames reach
_POWER_FLOOR = np.float32(1e-12)
_DEGREES_OF_FREEDOM = np.float32(20)  # of the Student t distribution of a difference


@kernel
def compute_pitch_histogram(power: Float32Array, templates: Float32Array) -> Float32Array:
    """Return the posterior over the rows of `templates`, scaled by the degree of voicing.

    `templates` has one unit-norm harmonic comb for each pitch, shape (pitches, bins).
    """
    pitch_count, bin_count = templates.shape
    magnitudes = np.empty(bin_count + SMOOTHING_BINS, np.float32)
    for i in range(len(magnitudes)):
        magnitudes[i] = exp(_MAGNITUDE_EXPONENT * log(power[i] + _POWER_FLOOR))
    sums = np.zeros(len(magnitudes) + 1, np.float32)
    for i in range(len(magnitudes)):
        sums[i + 1] = sums[i] + magnitudes[i]
    harmonics, energy = np.empty(bin_count, np.float32), _POWER_FLOOR
    for i in range(bin_count):
        low, high = max(i - SMOOTHING_BINS, 0), i + SMOOTHING_BINS + 1
        harmonics[i] = magnitudes[i] - (sums[high] - sums[low]) / np.float32(high - low)
        energy += harmonics[i] * harmonics[i]

    saliences, peak, total = np.empty(pitch_count, np.float32), np.float32(-1), np.float32(0)
    for pitch in range(pitch_count):
        correlation = np.float32(0)
        for i in range(bin_count):
            correlation += templates[pitch, i] * harmonics[i]
        saliences[pitch] = correlation / np.sqrt(energy)
        peak = max(peak, saliences[pitch])
    for pitch in range(pitch_count):
        saliences[pitch] = exp(_SOFTMAX_SCALE * (saliences[pitch] - peak))
        total += saliences[pitch]
    for pitch in range(pitch_count):
        saliences[pitch] *= max(peak - _MIN_SALIENCE, np.float32(0)) / total
    return saliences


@kernel
def append_voiced_spectrum(
    histogram: Float32Array, log_mel: Float32Array
) -> tuple[Float32Array, float]:
    """Return `histogram` and then the mean of `log_mel` times the voicing; and the voicing."""
    frame_count, band_count = log_mel.shape
    total, voicing = np.zeros(len(histogram) + band_count, np.float32), np.float32(0)
    for pitch in range(len(histogram)):
        total[pitch] = histogram[pitch]
        voicing += histogram[pitch]
    for frame in range(frame_count):
        for band in range(band_count):
            total[len(histogram) + band] += voicing / frame_count * log_mel[frame, band]
    return total, float(voicing)


@kernel
def compare_embeddings(
    query: Float32Array, references: Float32Array, variances: Float32Array
) -> Float32Array:
    """Return the terms of a heavy-tailed PLDA score, shape (references, 5).

    An embedding's last element is its noise scale. `variances`, shape (3, axes), are those of a
    difference of embeddings: for one person, for two people, and added per unit of noise scale.
    """
    terms = np.empty((len(references), 5), np.float32)
    for row in range(len(references)):
        noise_scale = query[-1] + references[row, -1]
        same_distance = different_distance = log_determinant_ratio = np.float32(0)
        for axis in range(variances.shape[1]):
            square = (query[axis] - references[row, axis]) ** 2
            same = variances[0, axis] + noise_scale * variances[2, axis]
            different = variances[1, axis] + noise_scale * variances[2, axis]
            same_distance += square / same
            different_distance += square / different
            log_determinant_ratio += log(different / same)
        terms[row, 0] = log(_DEGREES_OF_FREEDOM + same_distance)
        terms[row, 1] = log(_DEGREES_OF_FREEDOM + different_distance)
        terms[row, 2] = log_determinant_ratio
        terms[row, 3] = np.sqrt(noise_scale)
        terms[row, 4] = 1
    return terms
