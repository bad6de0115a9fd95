"""One step of the Silero VAD network: an STFT, four convolutions, an LSTM cell and a read-out."""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.conv1d import LINEAR, RELU, Layer, apply_conv1d
from monoloc_kernels.fast_math import exp
from monoloc_kernels.jit import kernel
from monoloc_kernels.spectra import compute_power_spectra

HIDDEN_SIZE = 128

_WINDOW = np.hanning(257)[:-1].astype(np.float32)
_HOP_SAMPLES = 128
_STRIDES = 1, 2, 2, 1
_ZERO, _ONE, _TWO = np.float32(0), np.float32(1), np.float32(2)


@kernel
def compute_mean_square(samples: Float32Array) -> float:
    total = _ZERO
    for i in range(len(samples)):
        total += samples[i] * samples[i]
    return float(total / len(samples))


@kernel
def advance_network(
    samples: Float32Array,
    gain: float,
    layers: tuple[Layer, ...],
    output_weights: Float32Array,
    state: Float32Array,
    cell_decay: float,
) -> float:
    """Return the probability of speech in `samples` times `gain`, and update `state`.

    `layers` are the convolutions, then the LSTM's gates in torch's order, from the input and the
    hidden state concatenated. `output_weights` ends with the bias. The rows of `state` are the
    LSTM's input, hidden state and cell state.
    """
    size = len(_WINDOW)
    frames = compute_power_spectra(samples, _WINDOW, _HOP_SAMPLES, size, size // 2 + 1)
    magnitudes = frames.ravel()
    for i in range(len(magnitudes)):
        magnitudes[i] = np.float32(gain) * np.sqrt(magnitudes[i])
    for index in range(len(_STRIDES)):
        frames = apply_conv1d(frames, layers[index], _STRIDES[index], RELU)
    for i in range(HIDDEN_SIZE):
        state[0, i] = frames[0, i]
        state[2, i] *= np.float32(cell_decay)
    gates = apply_conv1d(state[:2].reshape(1, -1), layers[-1], _STRIDES[-1], LINEAR).reshape(4, -1)
    logit = output_weights[HIDDEN_SIZE]
    for i in range(HIDDEN_SIZE):
        cell = _sigmoid(gates[1, i]) * state[2, i] + _sigmoid(gates[0, i]) * _tanh(gates[2, i])
        hidden = _sigmoid(gates[3, i]) * _tanh(cell)
        state[1, i], state[2, i] = hidden, cell
        logit += output_weights[i] * max(hidden, _ZERO)
    return float(_sigmoid(logit))


@kernel
def _sigmoid(x: np.float32) -> np.float32:
    return _ONE / (_ONE + exp(-x))


@kernel
def _tanh(x: np.float32) -> np.float32:
    return _TWO * _sigmoid(_TWO * x) - _ONE
