"""Running statistics of one mouth's speed, in face widths per second."""

import math

from monoloc_kernels.arrays import Float64Array
from monoloc_kernels.jit import kernel

STATISTIC_COUNT = 5

_FRAME_S = 0.04
_NOISE_SPEED = 0.03  # slower motion is not scaled up to unit power
_POWER_TIME_CONSTANT_S = 1.0


@kernel
def add_measurement(
    statistics: Float64Array,
    frames: Float64Array,
    start_s: float,
    end_s: float,
    opening: float,
    speaking: bool,
    llr_model: tuple[float, float, float, float],
    time_constants_s: tuple[float, float, float],
) -> tuple[float, float]:
    """Update `statistics`, and append start, end and unit-power speed to the rows of `frames`.

    Returns the activity LLR less what this mouth shows while nobody is `speaking`, and the mean of
    the raw LLR. `llr_model` is the slope, neutral speed, minimum and maximum; `time_constants_s`
    are those of the speed, of the mean LLR and of the baseline.
    """
    duration_s, mean_speed, power, mean_llr, baseline_llr = statistics
    slope, neutral_speed, min_llr, max_llr = llr_model
    speed_time_s, mean_time_s, baseline_time_s = time_constants_s
    span_s = end_s - start_s
    duration_s += span_s
    # Within a longer span, opening and closing partly cancel.
    speed = opening / span_s * math.sqrt(max(span_s / _FRAME_S, 1.0))
    gain = span_s / min(max(speed_time_s, 2.5 * span_s), duration_s)
    mean_speed += gain * (abs(speed) - mean_speed)
    power += span_s / min(_POWER_TIME_CONSTANT_S, duration_s) * (speed * speed - power)
    llr = min(max(slope * math.log(mean_speed / neutral_speed + 0.06), min_llr), max_llr)
    mean_llr += span_s / min(mean_time_s, duration_s) * (llr - mean_llr)
    if not speaking:
        baseline_llr += span_s / baseline_time_s * (llr - baseline_llr)
    for index, value in enumerate((duration_s, mean_speed, power, mean_llr, baseline_llr)):
        statistics[index] = value

    normalized = 2 * math.tanh(speed / math.sqrt(power + _NOISE_SPEED**2) / 1.5)
    for column, value in enumerate((start_s, end_s, normalized)):
        for row in range(len(frames) - 1):
            frames[row, column] = frames[row + 1, column]
        frames[-1, column] = value
    return max(llr - max(baseline_llr, 0.0), min(llr, 0.0)), mean_llr
