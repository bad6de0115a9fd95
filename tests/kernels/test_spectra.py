import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc_kernels.matrix import multiply_matrices
from monoloc_kernels.spectra import append_samples, compute_power_spectra, compute_spectrum


def generate_noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@given(st.integers(4, 12), st.floats(0.1, 1))
def test_spectrum_matches_numpy_at_every_size_with_any_padding(exponent, window_fraction):
    size = 2**exponent
    samples, window = generate_noise(2, int(window_fraction * size))
    real, imag = compute_spectrum(samples, window, size)
    expected = np.fft.fft(samples.astype(float) * window, size)
    np.testing.assert_allclose(real + 1j * imag, expected, atol=3e-6 * size**0.5)


@pytest.mark.parametrize(("length", "frame_count"), [(63, 0), (64, 1), (200, 9)])
def test_power_spectra_match_numpy(length, frame_count):
    signal, window = generate_noise(length), np.hamming(64).astype(np.float32)
    frames = signal[16 * np.arange(frame_count)[:, None] + np.arange(64)]
    expected = np.abs(np.fft.rfft(frames * window)) ** 2
    actual = compute_power_spectra(signal, window, 16, 64, 33)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@given(st.integers(0, 9), st.integers(1, 40), st.sampled_from([16, 48]))
def test_matrix_product_matches_numpy(row_count, inner_count, column_count):
    left, right = generate_noise(row_count, inner_count), generate_noise(inner_count, column_count)
    np.testing.assert_allclose(multiply_matrices(left, right), left @ right, atol=1e-4)


@given(st.integers(0, 50))
def test_buffer_keeps_the_newest_samples(sample_count):
    buffer, samples = generate_noise(50), generate_noise(1, sample_count)[0]
    expected = np.concatenate((buffer, samples))[-50:]
    append_samples(buffer, samples)
    np.testing.assert_array_equal(buffer, expected)
