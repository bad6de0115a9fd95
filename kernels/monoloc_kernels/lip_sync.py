"""Cross-correlation of measured and predicted mouth speed over a grid of lags."""

import numpy as np

from monoloc_kernels.arrays import Float64Array
from monoloc_kernels.jit import inline, kernel

_MAX_SAMPLE_SPAN_S = 0.07  # a longer frame interval is still one sample
_MIN_LAG_WEIGHT = 1e-3  # no lag is ruled out: a camera's delay changes with its exposure


@inline
def _interpolate(times_s: Float64Array, values: Float64Array, time_s: float) -> float:
    index = len(times_s) - 1
    while index > 1 and times_s[index - 1] > time_s:
        index -= 1
    fraction = (time_s - times_s[index - 1]) / max(times_s[index] - times_s[index - 1], 1e-6)
    return float(values[index - 1] + max(fraction, 0.0) * (values[index] - values[index - 1]))


@kernel
def correlate_lags(
    frames: Float64Array,
    times_s: Float64Array,
    openings: Float64Array,
    lags_s: Float64Array,
    read_until_s: Float64Array,
    samples_per_s: float,
) -> Float64Array:
    """Return the sums of measured times predicted speed, and of predicted squared: (2, lags).

    Rows of `frames` are start time, end time and measured speed. The predicted speed is the slope
    of `openings` over `times_s`. At each lag, only the frames after `read_until_s` whose audio has
    arrived are used, and `read_until_s` is advanced in place.
    """
    sums = np.zeros((2, len(lags_s)))
    for lag in range(len(lags_s)):
        for frame in range(len(frames)):
            start_s, end_s, speed = frames[frame, 0], frames[frame, 1], frames[frame, 2]
            if end_s <= read_until_s[lag] or end_s - lags_s[lag] > times_s[-1]:
                continue
            read_until_s[lag] = end_s
            change = _interpolate(times_s, openings, end_s - lags_s[lag]) - _interpolate(
                times_s, openings, start_s - lags_s[lag]
            )
            predicted = change / (end_s - start_s)
            weight = samples_per_s * min(end_s - start_s, _MAX_SAMPLE_SPAN_S)
            sums[0, lag] += weight * predicted * speed
            sums[1, lag] += weight * predicted * predicted
    return sums


@kernel
def compute_log_mean_ratio(
    sums: Float64Array, lag_weights: Float64Array, gains: Float64Array, gain_weights: Float64Array
) -> float:
    """Return the log of the Gaussian likelihood ratio of `sums`, averaged over lag and gain."""
    total = 1e-300
    for lag in range(len(lag_weights)):
        for index in range(len(gains)):
            llr = gains[index] * (sums[0, lag] - gains[index] * sums[1, lag] / 2)
            total += lag_weights[lag] * gain_weights[index] * np.exp(min(llr, 600.0))
    return float(np.log(total))


@kernel
def update_recent_sums(
    recent: Float64Array, new: Float64Array, decay: float, lag_weights: Float64Array, gain: float
) -> tuple[float, float]:
    """Decay `recent` and add `new`. Return its log mean ratio before and after the addition."""
    gains, gain_weights = np.full(1, gain), np.full(1, 1.0)
    for index in np.ndindex(recent.shape):
        recent[index] *= decay
    before = compute_log_mean_ratio(recent, lag_weights, gains, gain_weights)
    for index in np.ndindex(recent.shape):
        recent[index] += new[index]
    return before, compute_log_mean_ratio(recent, lag_weights, gains, gain_weights)


@kernel
def update_lag_posterior(
    sums: Float64Array,
    log_prior: Float64Array,
    chance_llr: float,
    llrs: Float64Array,
    weights: Float64Array,
) -> None:
    """Write each lag's LLR at its best gain, and its posterior from the part above `chance_llr`."""
    peak, total = -np.inf, 0.0
    for lag in range(len(llrs)):
        llrs[lag] = max(sums[0, lag], 0.0) ** 2 / (2 * sums[1, lag] + 20)
        weights[lag] = log_prior[lag] + 1.5 * max(llrs[lag] - chance_llr, 0.0)
        peak = max(peak, weights[lag])
    for lag in range(len(llrs)):
        weights[lag] = np.exp(weights[lag] - peak) + _MIN_LAG_WEIGHT
        total += weights[lag]
    for lag in range(len(llrs)):
        weights[lag] /= total
