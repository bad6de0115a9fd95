"""Input features of the jaw model."""

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.jit import kernel

_DYNAMIC_RANGE = np.float32(11)  # natural log of power: 48 dB


@kernel
def compute_context_features(contexts: Float32Array) -> Float32Array:
    """Return level-normalised inputs from log mel `contexts`, shape (contexts, frames, bands).

    Each context is averaged over 2 frames by 2 bands. Its features are the deviations from each
    band's mean, and then those means.
    """
    row_count, column_count = contexts.shape[1] // 2, contexts.shape[2] // 2
    features = np.zeros((len(contexts), row_count + 1, column_count), np.float32)
    for n in range(len(contexts)):
        context, cells, peak = contexts[n], features[n], np.float32(-np.inf)
        for row in range(row_count):
            for column in range(column_count):
                t, band = 2 * row, 2 * column
                total = context[t, band] + context[t + 1, band]
                total += context[t, band + 1] + context[t + 1, band + 1]
                cells[row, column] = total / 4
                peak = max(peak, cells[row, column])
        for column in range(column_count):
            mean = np.float32(0)
            for row in range(row_count):
                cells[row, column] = max(cells[row, column] - peak, -_DYNAMIC_RANGE)
                mean += cells[row, column] / np.float32(row_count)
            for row in range(row_count):
                cells[row, column] = (cells[row, column] - mean) / np.float32(1.5)
            cells[row_count, column] = (mean + 5) / 2
    return features.reshape(len(contexts), (row_count + 1) * column_count)
