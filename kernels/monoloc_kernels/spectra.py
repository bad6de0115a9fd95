"""The FFT of windowed frames, callable from other kernels. Arrays are float32."""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fast_math import log
from monoloc_kernels.jit import kernel
from monoloc_kernels.matrix import multiply_matrices
from monoloc_kernels.simd import LANE_COUNT, broadcast, load, load_broadcast, store

MAX_FFT_SIZE = 4096

_MAX_VECTOR_COUNT = MAX_FFT_SIZE // LANE_COUNT
_BIT_REVERSED = np.array([int(f"{n:08b}"[::-1], 2) for n in range(_MAX_VECTOR_COUNT)], np.uint8)
_DFT = np.fft.fft(np.eye(LANE_COUNT))
# The stage that joins two transforms of size `h` has its factors at indices `h` to `2 * h`.
_TWIDDLES = np.concatenate([[0], *(np.exp(-1j * np.pi * np.r_[: 2**n] / 2**n) for n in range(12))])
_DFT_REAL, _DFT_IMAG, _TWIDDLES_REAL, _TWIDDLES_IMAG = (
    part.astype(np.float32) for part in (_DFT.real, _DFT.imag, _TWIDDLES.real, _TWIDDLES.imag)
)


@kernel
def compute_spectrum(samples: Float32Array, window: Float32Array, size: int) -> Float32Array:
    """Return the DFT of the first samples times `window`, zero-padded: real and imaginary rows.

    `size` is a power of two, from 16 to `MAX_FFT_SIZE`. This is radix-2 decimation in time, with
    the first four stages replaced by a 16-point DFT, so that every butterfly is a whole vector.
    """
    frame = np.zeros(size, np.float32)
    for i in range(len(window)):
        frame[i] = samples[i] * window[i]
    spectrum = np.empty((2, size), np.float32)
    vector_count = size // LANE_COUNT
    for first in range(vector_count):
        real = imag = broadcast(np.float32(0))
        for n in range(LANE_COUNT):
            sample = load_broadcast(frame, first + n * vector_count)
            real = real + sample * load(_DFT_REAL, n * LANE_COUNT)
            imag = imag + sample * load(_DFT_IMAG, n * LANE_COUNT)
        index = LANE_COUNT * _BIT_REVERSED[first * (_MAX_VECTOR_COUNT // vector_count)]
        store(spectrum, index, real)
        store(spectrum, size + index, imag)

    half = LANE_COUNT
    while half < size:
        for offset in range(0, half, LANE_COUNT):
            cos, sin = load(_TWIDDLES_REAL, half + offset), load(_TWIDDLES_IMAG, half + offset)
            for even in range(offset, size, 2 * half):
                odd = even + half
                real, imag = load(spectrum, odd), load(spectrum, size + odd)
                odd_real, odd_imag = real * cos - imag * sin, real * sin + imag * cos
                real, imag = load(spectrum, even), load(spectrum, size + even)
                store(spectrum, even, real + odd_real)
                store(spectrum, size + even, imag + odd_imag)
                store(spectrum, odd, real - odd_real)
                store(spectrum, size + odd, imag - odd_imag)
        half *= 2
    return spectrum


@kernel
def compute_power_spectra(
    signal: Float32Array, window: Float32Array, hop: int, size: int, bin_count: int
) -> Float32Array:
    """Return |DFT|² of each full window of `signal`, `hop` apart, shape (frames, `bin_count`)."""
    powers = np.empty(((len(signal) - len(window)) // hop + 1, bin_count), np.float32)
    for n in range(len(powers)):
        spectrum = compute_spectrum(signal[n * hop :], window, size)
        for i in range(bin_count):
            powers[n, i] = spectrum[0, i] * spectrum[0, i] + spectrum[1, i] * spectrum[1, i]
    return powers


@kernel
def compute_log_band_powers(
    signal: Float32Array, window: Float32Array, hop: int, filterbank: Float32Array, floor: float
) -> Float32Array:
    """Return ln(`floor` + power) by frame and band. `filterbank` has shape (low bins, bands)."""
    powers = compute_power_spectra(signal, window, hop, len(window), len(filterbank))
    bands = multiply_matrices(powers, filterbank)
    values = bands.ravel()
    for i in range(len(values)):
        values[i] = log(values[i] + np.float32(floor))
    return bands


@kernel
def append_samples(buffer: Float32Array, samples: Float32Array) -> None:
    """Shift `samples` into the end of `buffer`, which is at least as long."""
    kept_count = len(buffer) - len(samples)
    assert kept_count >= 0
    kept, end = buffer[len(samples) :].copy(), buffer[kept_count:]
    for i in range(kept_count):
        buffer[i] = kept[i]
    for i in range(len(samples)):
        end[i] = samples[i]
