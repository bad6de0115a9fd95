"""Per-band, per-frame features that depend on the direct-to-reverberant ratio (DRR).

Reverberation reduces the modulation depth between glottal pulses and between harmonics. Every
feature is a positive ratio, so it is invariant to gain and to the microphone's frequency response.
Each band is one SIMD lane.
"""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fast_math import log
from monoloc_kernels.jit import kernel
from monoloc_kernels.matrix import multiply_matrices
from monoloc_kernels.simd import LANE_COUNT, broadcast, load, sqrt, store
from monoloc_kernels.spectra import append_samples, compute_spectrum

# State between frames: samples, LPC residual, pulse envelopes, levels, phases and spectral shapes.
History = tuple[Float32Array, ...]

BAND_COUNT = LANE_COUNT
FEATURE_COUNT = 10  # five of glottal pulses, then five of harmonics
HOP_SAMPLES = 128

_WINDOW = np.hanning(513)[:-1].astype(np.float32)
_FIRST_BIN, _BINS_PER_BAND = 3, 12  # 94 Hz to 6.1 kHz, 375 Hz per band
_LPC_ORDER = 18
_PULSE_HOP_SAMPLES, _PULSE_TAPS = 16, 64
_PULSES_PER_FRAME = HOP_SAMPLES // _PULSE_HOP_SAMPLES
_LEVEL_HISTORY_SIZE, _SHAPE_HISTORY_SIZE = 24, 9
_ZERO, _ONE, _EPSILON = np.float32(0), np.float32(1), np.float32(1e-16)

_CENTRE_BINS = _FIRST_BIN + _BINS_PER_BAND * (np.arange(BAND_COUNT) + 0.5) - 0.5
_WAVELETS = np.hanning(_PULSE_TAPS)[:, None] * np.exp(
    2j * np.pi * np.outer(np.arange(_PULSE_TAPS), _CENTRE_BINS / len(_WINDOW))
)
_FILTERS = np.hstack([_WAVELETS.real, _WAVELETS.imag]).astype(np.float32)


def create_history() -> History:
    shapes = (
        len(_WINDOW),
        HOP_SAMPLES + _PULSE_TAPS - _PULSE_HOP_SAMPLES,
        2 * _PULSES_PER_FRAME * BAND_COUNT,
        (2, _LEVEL_HISTORY_SIZE, BAND_COUNT),
        (3, 2 * _BINS_PER_BAND, BAND_COUNT),
        (_SHAPE_HISTORY_SIZE, _BINS_PER_BAND, BAND_COUNT),
    )
    return tuple(np.zeros(shape, np.float32) for shape in shapes)


@kernel
def compute_range_features(
    samples: Float32Array, frame_count: int, history: History
) -> Float32Array:
    """Return the log features, shape (frames, features, bands), after `frame_count` frames."""
    frame, residual, envelopes, levels, phases, shapes = history
    features = np.empty((len(samples) // HOP_SAMPLES, FEATURE_COUNT, BAND_COUNT), np.float32)
    for n in range(len(features)):
        frame_index = frame_count + n
        append_samples(frame, samples[n * HOP_SAMPLES : (n + 1) * HOP_SAMPLES])
        append_samples(residual, _compute_lpc_residual(frame))
        pulse_features, harmonic_features = features[n, :5], features[n, 5:]
        _compute_pulse_features(residual, envelopes, pulse_features)
        _compute_harmonic_features(frame, frame_index, phases, shapes, harmonic_features)
        _normalize_level(pulse_features, frame_index, levels[0])
        _normalize_level(harmonic_features, frame_index, levels[1])
    values = features.ravel()
    for i in range(len(values)):
        values[i] = log(values[i])
    return features


@kernel
def _normalize_level(features: Float32Array, frame_index: int, levels: Float32Array) -> None:
    """Divide the first row of `features` by its sum over the ring buffer `levels`."""
    level, total = load(features, 0), broadcast(_ZERO)
    store(levels, frame_index % _LEVEL_HISTORY_SIZE * BAND_COUNT, level)
    for offset in range(0, levels.size, BAND_COUNT):
        total = total + load(levels, offset)
    store(features, 0, level / total + broadcast(1e-6))


@kernel
def _compute_lpc_residual(frame: Float32Array) -> Float32Array:
    """Return the central `HOP_SAMPLES` of the LPC residual of the pre-emphasised `frame`."""
    size = len(_WINDOW)
    emphasized, windowed = np.zeros(size, np.float32), np.zeros(size + _LPC_ORDER, np.float32)
    for i in range(size - 1):  # the window's first value is 0
        emphasized[i + 1] = frame[i + 1] - np.float32(0.9) * frame[i]
        windowed[i + 1] = emphasized[i + 1] * _WINDOW[i + 1]
    autocorrelation, taps = np.zeros(_LPC_ORDER + 1), np.zeros(_LPC_ORDER + 1)
    for lag in range(_LPC_ORDER + 1):
        total, shifted = _ZERO, windowed[lag:]
        for i in range(size):
            total += windowed[i] * shifted[i]
        autocorrelation[lag] = total

    taps[0], error = 1.0, autocorrelation[0] * 1.0001 + 1e-18
    for order in range(1, _LPC_ORDER + 1):  # Levinson-Durbin recursion
        reflection = 0.0
        for i in range(order):
            reflection -= taps[i] * autocorrelation[order - i]
        reflection /= error
        error *= 1 - reflection * reflection
        for i in range(order // 2 + 1):
            low, high = taps[i], taps[order - i]
            taps[i], taps[order - i] = low + reflection * high, high + reflection * low

    residual, first = np.empty(HOP_SAMPLES, np.float32), (size - HOP_SAMPLES) // 2
    for offset in range(0, HOP_SAMPLES, LANE_COUNT):
        lanes = broadcast(_ZERO)
        for lag in range(_LPC_ORDER + 1):
            lanes = lanes + broadcast(taps[lag]) * load(emphasized, first + offset - lag)
        store(residual, offset, lanes)
    return residual


@kernel
def _compute_pulse_features(
    residual: Float32Array, envelopes: Float32Array, features: Float32Array
) -> None:
    """Write each band envelope's level, modulation depth, roughness and two band correlations."""
    windows = np.empty((_PULSES_PER_FRAME, _PULSE_TAPS), np.float32)
    for n in range(_PULSES_PER_FRAME):
        for tap in range(0, _PULSE_TAPS, LANE_COUNT):
            store(windows, n * _PULSE_TAPS + tap, load(residual, n * _PULSE_HOP_SAMPLES + tap))
    filtered, half = multiply_matrices(windows, _FILTERS), len(envelopes) // 2
    level = total = square_sum = roughness = broadcast(_ZERO)
    for offset in range(0, half, BAND_COUNT):
        real, imag = load(filtered, 2 * offset), load(filtered, 2 * offset + BAND_COUNT)
        power = real * real + imag * imag + broadcast(_EPSILON)
        store(envelopes, offset, load(envelopes, half + offset))
        store(envelopes, half + offset, sqrt(sqrt(power)))
        level = level + power
    for offset in range(0, len(envelopes), BAND_COUNT):
        value = load(envelopes, offset)
        slope = value - load(envelopes, max(offset - BAND_COUNT, 0))
        total, square_sum = total + value, square_sum + value * value
        roughness = roughness + slope * slope
    depth = broadcast(1.002) - total * total / (broadcast(2 * _PULSES_PER_FRAME) * square_sum)
    store(features, 0, level)
    store(features, BAND_COUNT, depth)
    store(features, 2 * BAND_COUNT, roughness / square_sum + broadcast(0.002))

    scale = broadcast(_ONE) / sqrt(roughness + broadcast(_EPSILON))
    slopes, neighbours = np.empty(BAND_COUNT, np.float32), np.empty(BAND_COUNT, np.float32)
    with_neighbour = with_mean = broadcast(1.5)
    for offset in range(BAND_COUNT, len(envelopes), BAND_COUNT):
        slope = (load(envelopes, offset) - load(envelopes, offset - BAND_COUNT)) * scale
        store(slopes, 0, slope)
        slope_sum = _ZERO
        for band in range(BAND_COUNT):
            neighbours[band] = slopes[band ^ 2]  # ±750 Hz
            slope_sum += slopes[band]
        with_neighbour = with_neighbour - slope * load(neighbours, 0)
        with_mean = with_mean - slope * broadcast(slope_sum / BAND_COUNT)
    store(features, 3 * BAND_COUNT, with_neighbour)
    store(features, 4 * BAND_COUNT, with_mean)


@kernel
def _compute_harmonic_features(
    frame: Float32Array,
    frame_index: int,
    phases: Float32Array,
    shapes: Float32Array,
    features: Float32Array,
) -> None:
    """Write each band's level, harmonic depth, NCC with two past frames and phase coherence.

    `phases` (real rows, then imaginary rows) and `shapes` are ring buffers by frame.
    """
    spectrum, size = compute_spectrum(frame, _WINDOW, len(_WINDOW)), _BINS_PER_BAND * BAND_COUNT
    phase, shape = phases[frame_index % 3], shapes[frame_index % _SHAPE_HISTORY_SIZE]
    previous, second_previous = phases[(frame_index - 1) % 3], phases[(frame_index - 2) % 3]
    for row in range(_BINS_PER_BAND):
        for band in range(BAND_COUNT):
            index = _FIRST_BIN + band * _BINS_PER_BAND + row
            phase[row, band] = spectrum[0, index]
            phase[_BINS_PER_BAND + row, band] = spectrum[1, index]

    level = total = square_sum = curvature_real = curvature_imag = broadcast(_ZERO)
    for offset in range(0, size, BAND_COUNT):
        real, imag = load(phase, offset), load(phase, size + offset)
        power = real * real + imag * imag + broadcast(_EPSILON)
        magnitude = sqrt(power)
        store(phase, offset, real / magnitude)
        store(phase, size + offset, imag / magnitude)
        store(shape, offset, sqrt(magnitude))
        level, total = level + power, total + load(shape, offset)
        square_sum = square_sum + magnitude
        # The second difference of phase: this value, times the older phase, over the previous².
        cos, sin = load(second_previous, offset), load(second_previous, size + offset)
        real, imag = real * cos - imag * sin, real * sin + imag * cos
        cos, sin = load(previous, offset), load(previous, size + offset)
        cos, sin = cos * cos - sin * sin, (cos + cos) * sin
        curvature_real = curvature_real + real * cos + imag * sin
        curvature_imag = curvature_imag + imag * cos - real * sin

    mean = total / broadcast(_BINS_PER_BAND)
    depth = square_sum - total * mean + broadcast(0.002) * square_sum
    scale = broadcast(_ONE) / sqrt(depth)
    short_lag_shape = shapes[(frame_index - 2) % _SHAPE_HISTORY_SIZE]
    long_lag_shape = shapes[(frame_index - 8) % _SHAPE_HISTORY_SIZE]
    short_lag, long_lag = broadcast(1.2), broadcast(1.5)
    for offset in range(0, size, BAND_COUNT):
        value = (load(shape, offset) - mean) * scale
        store(shape, offset, value)
        short_lag = short_lag - value * load(short_lag_shape, offset)
        long_lag = long_lag - value * load(long_lag_shape, offset)
    coherence = sqrt(curvature_real * curvature_real + curvature_imag * curvature_imag) / square_sum
    rows = level, depth / square_sum, short_lag, long_lag, broadcast(1.01) - coherence
    for row, lanes in enumerate(rows):
        store(features, row * BAND_COUNT, lanes)
