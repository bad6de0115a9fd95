"""Input features of the range network: see `monoloc_kernels.range_features`."""

import numpy as np

from monoloc.records import STEP_SAMPLES, Float32Array
from monoloc_kernels.range_features import (
    BAND_COUNT,
    FEATURE_COUNT,
    HOP_SAMPLES,
    compute_range_features,
    create_history,
)

FEATURES_PER_STEP = FEATURE_COUNT * STEP_SAMPLES // HOP_SAMPLES


class RangeFeatureExtractor:
    """Streaming extractor. Its output is independent of how many steps each call receives."""

    def __init__(self) -> None:
        self._frame_count = 0
        self._history = create_history()

    def compute_features(self, samples: Float32Array) -> Float32Array:
        """Return the log features, shape (steps, `FEATURES_PER_STEP`, `BAND_COUNT`)."""
        samples = np.ascontiguousarray(samples, np.float32)
        features = compute_range_features(samples, self._frame_count, self._history)
        self._frame_count += len(features)
        return features.reshape(-1, FEATURES_PER_STEP, BAND_COUNT)
