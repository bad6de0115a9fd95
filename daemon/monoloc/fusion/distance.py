"""Fuses distance cues and classifies the result.

Distance errors are proportional to distance, so all computation is in the log domain.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import pairwise

from monoloc.config.schema import DistanceConfig
from monoloc.events import DistanceCue
from monoloc.records import Distance

OUTLIER_SIGMAS = 2.5
HYSTERESIS = math.exp(0.06)  # a class is kept until the distance is this factor past its edge
MIN_CLASS_PROBABILITY = 0.8
# At or below this log sigma the class is correct over 80% of the time, including talkers on a class
# edge, for whom either adjacent class is more useful than null.
MAX_UNGATED_LOG_SIGMA = 0.2


def compute_log_sigma(distance: Distance) -> float:
    """Return the standard deviation of ln(distance)."""
    return max(distance.sigma_m / distance.metres, 1e-3)


def compute_z_score(one: Distance, other: Distance) -> float:
    return abs(math.log(one.metres / other.metres)) / math.hypot(
        compute_log_sigma(one), compute_log_sigma(other)
    )


def compute_log_density(one: Distance, other: Distance) -> float:
    """Return the log density, up to a constant, that both measure the same distance."""
    variance = compute_log_sigma(one) ** 2 + compute_log_sigma(other) ** 2
    return -(math.log(one.metres / other.metres) ** 2 / variance + math.log(variance)) / 2


def fuse_distances(
    cues: Mapping[DistanceCue, Distance | None],
) -> tuple[Distance | None, tuple[DistanceCue, ...]]:
    """Return the inverse-variance weighted mean, and the cues used.

    `cues` are ordered by reliability. A cue `OUTLIER_SIGMAS` or more from the first is rejected.
    """
    known = {cue: distance for cue, distance in cues.items() if distance is not None}
    if not known:
        return None, ()
    anchor = next(iter(known.values()))
    used = {cue: d for cue, d in known.items() if compute_z_score(d, anchor) < OUTLIER_SIGMAS}
    precision = sum(compute_log_sigma(d) ** -2 for d in used.values())
    metres = math.exp(
        sum(math.log(d.metres) / compute_log_sigma(d) ** 2 for d in used.values()) / precision
    )
    return Distance(metres, metres / math.sqrt(precision)), tuple(used)


def compute_class_probabilities(distance: Distance, config: DistanceConfig) -> list[float]:
    """Return the probability of each class, nearest first."""
    cumulative = [0.0, *_compute_cdf(distance, config.edges_m), 1.0]
    return [high - low for low, high in pairwise(cumulative)]


def classify_distance(
    distance: Distance | None, config: DistanceConfig, previous: str | None = None
) -> str | None:
    """Return the class of `distance`, or None if uncertain. `previous` is kept near an edge."""
    if distance is None:
        return None
    bounds_m = (0.0, *config.edges_m, math.inf)
    index, margin = bisect_right(config.edges_m, distance.metres), 1.0
    if previous is not None:
        previous_index = config.classes.index(previous)
        low_m, high_m = bounds_m[previous_index : previous_index + 2]
        if low_m / HYSTERESIS < distance.metres < high_m * HYSTERESIS:
            index, margin = previous_index, HYSTERESIS
    if compute_log_sigma(distance) > MAX_UNGATED_LOG_SIGMA:
        low, high = _compute_cdf(distance, (bounds_m[index] / margin, bounds_m[index + 1] * margin))
        if high - low < MIN_CLASS_PROBABILITY:
            return None
    return config.classes[index]


def _compute_cdf(distance: Distance, bounds_m: Iterable[float]) -> list[float]:
    """Return the log-normal probability that `distance` is under each of `bounds_m`."""
    scale = -1 / (math.sqrt(2) * compute_log_sigma(distance))
    return [m and math.erfc(scale * math.log(m / distance.metres)) / 2 for m in bounds_m]
