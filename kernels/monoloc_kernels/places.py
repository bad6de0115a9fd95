"""Similarity of a speech segment to the stored examples of the best-matching places."""

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fast_math import log
from monoloc_kernels.fingerprint import FINE_STRUCTURE_BINS
from monoloc_kernels.jit import kernel

EchoArray = NDArray[np.int8]  # (..., BAND_COUNT * DELAY_COUNT)
IndexArray = NDArray[np.int64]
PlaceArrays = tuple[EchoArray, EchoArray, IndexArray, Float32Array, Float32Array, Float32Array]

BAND_COUNT, DELAY_COUNT = 16, 64
BAND_NORM = 200  # L2 norm of each band of an `EchoArray`
BAND_GROUP_COUNT = 4
MARGIN_BINS = DELAY_COUNT // 4  # overlap of the lapped transform on each side of a band

_ECHO_SIZE = BAND_COUNT * DELAY_COUNT


@kernel
def split_bands(fingerprint: Float32Array) -> Float32Array:
    """Split the fine structure into bands with margins, zero-padded at both ends."""
    bands = np.zeros((BAND_COUNT, DELAY_COUNT + 2 * MARGIN_BINS), np.float32)
    for band in range(BAND_COUNT):
        first = band * DELAY_COUNT - MARGIN_BINS
        source, target = (
            fingerprint[max(first, 0) : FINE_STRUCTURE_BINS],
            bands[band, max(-first, 0) :],
        )
        for i in range(min(len(source), len(target))):
            target[i] = source[i]
    return bands


@kernel
def standardise_echoes(
    echoes: Float32Array, mean: Float32Array, scale: Float32Array
) -> tuple[EchoArray, Float32Array]:
    """Standardise `echoes`, shape (bands, delays), in place, and quantise it to int8.

    Each quantised band has norm `BAND_NORM`. Also returns each band group's mean log norm before
    that scaling.
    """
    quantized = np.empty(_ECHO_SIZE, np.int8)
    log_norms = np.zeros(BAND_GROUP_COUNT, np.float32)
    for band in range(BAND_COUNT):
        energy = np.float32(1e-6)
        for i in range(DELAY_COUNT):
            echoes[band, i] = (echoes[band, i] - mean[band, i]) * scale[band, i]
            energy += echoes[band, i] * echoes[band, i]
        log_norms[band * BAND_GROUP_COUNT // BAND_COUNT] += log(energy) * (
            BAND_GROUP_COUNT / BAND_COUNT / 2
        )
        gain = np.float32(BAND_NORM / np.sqrt(energy))
        for i in range(DELAY_COUNT):
            value = np.int32(np.rint(echoes[band, i] * gain))
            quantized[band * DELAY_COUNT + i] = min(max(value, np.int32(-127)), np.int32(127))
    return quantized, log_norms


@kernel
def _compute_band_dot(echoes: EchoArray, rows: EchoArray, row: int, band: int) -> np.int32:
    total = np.int32(0)  # the casts prevent widening to 64 bits, which vectorises badly
    for i in range(np.uint64(DELAY_COUNT)):
        index = np.uint64(band * DELAY_COUNT) + i
        total = np.int32(total + np.int32(echoes[index]) * np.int32(rows[row, index]))
    return total


@kernel
def select_top_templates(echoes: EchoArray, templates: EchoArray, max_count: int) -> IndexArray:
    """Return the indices of the `max_count` templates with the largest dot products, descending."""
    products = np.empty(len(templates), np.int64)
    for row in range(len(templates)):
        total = np.int32(0)
        for i in range(_ECHO_SIZE):
            total = np.int32(total + np.int32(echoes[i]) * np.int32(templates[row, i]))
        products[row] = total
    rows = np.zeros(min(max_count, len(templates)), np.int64)
    for rank in range(len(rows)):
        for row in range(len(templates)):
            if products[row] > products[rows[rank]]:
                rows[rank] = row
        products[rows[rank]] = -(2**31)
    return rows


@kernel
def compare_examples(
    echoes: EchoArray,
    examples: EchoArray,
    starts: IndexArray,
    gains: Float32Array,
    rows: IndexArray,
    result: Float32Array,
) -> None:
    """Summarise the dot products of `echoes` with the examples of each place in `rows`.

    Place `p` has the examples `starts[p]` to `starts[p + 1]`. Each row of `result` starts with
    three blocks of `BAND_COUNT` values: the mean, the largest and the second largest dot product
    over bands 0 to `b`, each multiplied by the place's `gains`. With one example, the second
    largest equals the largest.
    """
    products = np.empty(BAND_COUNT, np.float32)
    for rank in range(len(rows)):
        first, end = starts[rows[rank]], starts[rows[rank] + 1]
        summary = result[rank]
        for band in range(BAND_COUNT):
            summary[band] = 0
            summary[BAND_COUNT + band] = summary[2 * BAND_COUNT + band] = -np.inf
        for example in range(first, end):
            cumulative = np.int32(0)
            for band in range(BAND_COUNT):
                cumulative += _compute_band_dot(echoes, examples, example, band)
                products[band] = cumulative
            for band in range(BAND_COUNT):
                best, product = summary[BAND_COUNT + band], products[band]
                second = product if end - first == 1 else min(best, product)
                summary[band] += product / np.float32(end - first)
                summary[BAND_COUNT + band] = max(best, product)
                summary[2 * BAND_COUNT + band] = max(summary[2 * BAND_COUNT + band], second)
        for i in range(3 * BAND_COUNT):
            summary[i] *= gains[rows[rank], i]


@kernel
def compare_features(
    query: tuple[EchoArray, Float32Array, Float32Array, float],
    places: PlaceArrays,
    pooling_weights: Float32Array,
    max_count: int,
) -> tuple[IndexArray, Float32Array]:
    """Return the indices of the best `max_count` places, and their comparison vectors.

    A vector starts as the place's row of `base_comparisons`, and takes the summary of
    `compare_examples`. It ends with the query's `log_norms` and `log_seconds`, one unchanged value,
    and ln(1 + squared envelope distance) for each row of `pooling_weights`.
    """
    echoes, log_norms, envelope, log_seconds = query
    templates, examples, starts, gains, envelopes, base_comparisons = places
    rows = select_top_templates(echoes, templates, max_count)
    result = np.empty((len(rows), base_comparisons.shape[1]), np.float32)
    for rank in range(len(rows)):
        for column in range(result.shape[1]):
            result[rank, column] = base_comparisons[rows[rank], column]
    compare_examples(echoes, examples, starts, gains, rows, result)
    for rank in range(len(rows)):
        seconds_column = -len(pooling_weights) - 2
        result[rank, seconds_column] = log_seconds
        for group in range(BAND_GROUP_COUNT):
            result[rank, seconds_column - BAND_GROUP_COUNT + group] = log_norms[group]
        for pool_index in range(len(pooling_weights)):
            total = np.float32(1)
            for axis in range(pooling_weights.shape[1]):
                difference = envelope[axis] - envelopes[rows[rank], axis]
                total += pooling_weights[pool_index, axis] * difference * difference
            result[rank, pool_index - len(pooling_weights)] = log(total)
    return rows, result
