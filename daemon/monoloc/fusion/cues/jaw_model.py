"""Predicts jaw motion from audio with a small MLP on the log mel spectrum."""

from collections import deque
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.audio.features import FRAMES_PER_STEP, HOP_S, MEL_BAND_COUNT, WINDOW_SAMPLES
from monoloc.mlp import Mlp
from monoloc.records import SAMPLE_RATE_HZ, STEP_S, AudioObservation, Float32Array, Float64Array
from monoloc_kernels.jaw import compute_context_features

CONTEXT_FRAMES = 36
LOOKAHEAD_FRAMES = 10  # context frames after the predicted instant, since lips lead audio
DELAY_S = LOOKAHEAD_FRAMES * HOP_S + WINDOW_SAMPLES / SAMPLE_RATE_HZ / 2

_HISTORY_STEPS = 32
_ARCHIVE = ArchiveFormat("jaw model", 1)


def compute_jaw_features(contexts: Float32Array) -> Float32Array:
    """Return the MLP inputs from log mel `contexts`, shape (contexts, frames, bands)."""
    return compute_context_features(np.ascontiguousarray(contexts, np.float32))


@dataclass(frozen=True)
class JawModel:
    """MLP weights. Each layer has shape (1 + inputs, units), with the biases in row 0."""

    layers: tuple[Float32Array, ...]

    def predict_opening_speeds(self, contexts: Float32Array) -> Float32Array:
        """Return the standardised opening speed `DELAY_S` before the end of each context."""
        return self._network.compute_outputs(compute_jaw_features(contexts))

    @cached_property
    def _network(self) -> Mlp:
        return Mlp((layer[1:], layer[0]) for layer in self.layers)

    def save(self, path: Path) -> None:
        _ARCHIVE.save(path, {f"layer{n}": layer for n, layer in enumerate(self.layers)}, {})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, _ = _ARCHIVE.load(path)
        return cls(tuple(arrays[f"layer{n}"] for n in range(len(arrays))))


@cache
def load_default_jaw_model() -> JawModel:
    return JawModel.load(MODELS_DIRECTORY / "jaw.npz")


class JawMotionPredictor:
    """Predicted jaw opening over the last `_HISTORY_STEPS` steps; constant in non-speech."""

    def __init__(self) -> None:
        self._model = load_default_jaw_model()
        silence = np.full((FRAMES_PER_STEP, MEL_BAND_COUNT), -30, np.float32)
        steps = CONTEXT_FRAMES // FRAMES_PER_STEP + 1
        self._spectra = deque([silence] * steps, maxlen=steps)
        self._times_s = deque([-1.0] * _HISTORY_STEPS, maxlen=_HISTORY_STEPS)
        self._speeds = deque([0.0] * _HISTORY_STEPS, maxlen=_HISTORY_STEPS)
        self._step_count = 0
        # Step numbers with their spectra, held until needed so that inference is batched.
        self._pending: deque[tuple[int, tuple[Float32Array, ...]]] = deque(maxlen=_HISTORY_STEPS)

    def process_audio(self, observation: AudioObservation, *, enabled: bool) -> None:
        self._spectra.append(observation.log_mel)
        self._times_s.append(observation.time_s - DELAY_S + STEP_S / 2)
        self._speeds.append(0.0)
        if enabled:
            self._pending.append((self._step_count, tuple(self._spectra)))
        self._step_count += 1

    def predict_trajectory(self) -> tuple[Float64Array, Float64Array]:
        """Return the steps' times and the integrated speed. Only its differences are meaningful."""
        if self._pending:
            steps, spectra = zip(*self._pending, strict=True)
            self._pending.clear()
            contexts = np.concatenate([*chain(*spectra)]).reshape(len(steps), -1, MEL_BAND_COUNT)
            speeds = self._model.predict_opening_speeds(contexts[:, -CONTEXT_FRAMES:])
            for step, speed in zip(steps, speeds.tolist(), strict=True):
                if step >= self._step_count - _HISTORY_STEPS:
                    self._speeds[step - self._step_count] = speed
        return np.array(self._times_s), np.array(self._speeds).cumsum() * STEP_S
