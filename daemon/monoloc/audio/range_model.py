"""Blind estimation of talker distance from reverberation, without room calibration.

A small causal network runs on every frequency band and outputs gated values per step. The gated
sums accumulate over a turn, and an output head maps them to distance and to log relative distance:
ln(distance / critical distance), which decreases linearly with the direct-to-reverberant ratio
(DRR) in dB.
"""

from collections import deque
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.audio.range_features import RangeFeatureExtractor
from monoloc.records import EMPTY_SUM, Distance, Float32Array, SpeechStats, WeightedSum
from monoloc_kernels.range_network import (
    DILATIONS,
    compute_gated_sums,
    run_output_head,
)

_ARCHIVE = ArchiveFormat("range model", 1)
# Stored array names, in the order of `RangeModel`'s fields.
_ARRAY_KEYS = (
    "entry",
    "entry_bias",
    "layers",
    "layer_biases",
    "exit",
    "exit_bias",
    "hidden",
    "hidden_bias",
    "answer",
    "answer_bias",
)

MAX_SPEECH_S = 2.4  # longest training segment; longer speech does not reduce the predicted sigma

_PRE_ROLL_STEPS = 6  # covers the onset, which the VAD misses and which is most informative


@dataclass(frozen=True, slots=True)
class RangePrediction:
    """Output of the range network for one `SpeechStats`."""

    distance: Distance
    log_relative_distance: float  # ln(distance / critical distance)
    log_relative_distance_sigma: float


@dataclass(frozen=True)
class RangeModel:
    """Weights have shape (outputs, inputs). Biases before pooling have one column per band."""

    input_weights: Float32Array
    input_bias: Float32Array
    residual_weights: (
        Float32Array  # one per `DILATIONS` entry; inputs are current, delayed and mean over bands
    )
    residual_biases: Float32Array
    pooling_weights: Float32Array  # values, then their gates
    pooling_bias: Float32Array
    hidden_weights: Float32Array
    hidden_bias: Float32Array
    output_weights: Float32Array  # log distance, log relative distance, then their log sigmas
    output_bias: Float32Array

    @classmethod
    def load(cls, path: Path) -> "RangeModel":
        arrays, _ = _ARCHIVE.load(path)
        return cls(*(np.ascontiguousarray(arrays[key], np.float32) for key in _ARRAY_KEYS))

    def save(self, path: Path) -> None:
        _ARCHIVE.save(path, dict(zip(_ARRAY_KEYS, astuple(self), strict=True)), {})

    def predict_range(self, speech_stats: SpeechStats) -> RangePrediction | None:
        """Return the prediction, or None if `speech_stats` contains no speech."""
        sums = speech_stats.reverberation
        if (
            speech_stats.seconds <= 0
            or isinstance(sums.total, float)
            or isinstance(sums.weight, float)
        ):
            return None
        scale = min(1.0, MAX_SPEECH_S / speech_stats.seconds)
        weights = self.hidden_weights, self.hidden_bias, self.output_weights, self.output_bias
        metres, log_relative_distance, sigma_m, sigma = run_output_head(
            sums.total, sums.weight, scale, *weights
        )
        return RangePrediction(Distance(metres, sigma_m), log_relative_distance, sigma)


@cache
def load_default_range_model() -> RangeModel:
    return RangeModel.load(MODELS_DIRECTORY / "range.npz")


class ReverberationExtractor:
    """Runs the range network on each speech step to produce `SpeechStats.reverberation`."""

    def __init__(self, model: RangeModel | None = None) -> None:
        model = self._model = model or load_default_range_model()
        self._weights = (
            *(model.input_weights, model.input_bias),
            *(model.residual_weights, model.residual_biases),
            *(model.pooling_weights, model.pooling_bias),
        )
        self.reset()

    def reset(self) -> None:
        self._extractor = RangeFeatureExtractor()
        self._pending: deque[Float32Array] = deque(maxlen=_PRE_ROLL_STEPS)
        self._step_count = 0
        self._history = np.zeros(
            (len(DILATIONS), max(DILATIONS), *self._model.input_bias.shape), np.float32
        )

    def extract_features(
        self, samples: Float32Array, log_mel: Float32Array, speaking: bool
    ) -> WeightedSum:
        self._pending.append(samples)
        if not speaking:
            return EMPTY_SUM
        if len(self._pending) > 1:
            samples = np.concatenate(self._pending)
        self._pending.clear()
        features = self._extractor.compute_features(samples)
        sums = compute_gated_sums(features, self._step_count, self._history, *self._weights)
        self._step_count += len(features)
        return WeightedSum(*sums)
