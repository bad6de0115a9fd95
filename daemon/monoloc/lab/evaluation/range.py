"""Scores the distance from reverberation, without and with the room's range calibration."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monoloc.config.schema import DistanceConfig
from monoloc.fusion.distance import classify_distance
from monoloc.lab.evaluation.range_positions import TalkerPosition
from monoloc.records import Distance, SpeechStats
from monoloc.room.range_calibration import RangeCalibration

_REFERENCE_SIGMA_M = 0.05
_MIN_LOG_DISTANCE_RATIO = 0.2

# From a test distance and the distances of the other positions by key, the keys to calibrate on.
CalibrationSelector = Callable[[float, dict[str, float]], list[str]]
CALIBRATIONS: dict[str, CalibrationSelector | None] = {
    "none": None,
    "one other position": lambda _, others: list(others)[:1],
    "all other positions": lambda _, others: list(others),
    "other distances only": lambda distance_m, others: [
        key
        for key, other_m in others.items()
        if abs(math.log(other_m / distance_m)) > _MIN_LOG_DISTANCE_RATIO
    ],
}


class Trial(NamedTuple):
    room: str
    distance_m: float
    estimate: Distance


class RangeScores(NamedTuple):
    """If `room` is "all", every room has equal weight."""

    calibration: str
    speech: str
    room: str
    mean_error_m: float
    constant_error_m: float  # of the best constant estimate
    two_sigma_coverage: float
    class_rate: float  # of estimates that have a distance class
    class_accuracy: float | None


def evaluate_positions(
    positions: Sequence[TalkerPosition], config: DistanceConfig, *, by_room: bool
) -> Iterator[RangeScores]:
    for calibration, selector in CALIBRATIONS.items():
        for speech in "1 s", "whole":
            trials = _run_trials(positions, selector, pooled=speech == "whole")
            groups = [("all", trials)] if trials else []
            rooms = sorted({trial.room for trial in trials})
            if by_room and speech == "1 s" and len(rooms) > 1:
                groups += [
                    (room, [trial for trial in trials if trial.room == room]) for room in rooms
                ]
            for room, group in groups:
                yield RangeScores(calibration, speech, room, *_score_trials(group, config))


def _run_trials(
    positions: Sequence[TalkerPosition], selector: CalibrationSelector | None, *, pooled: bool
) -> list[Trial]:
    """Estimate each segment, or their sum if `pooled`, with calibration on other positions."""
    setups: dict[tuple[str, str], list[TalkerPosition]] = defaultdict(list)
    for position in positions:
        setups[position.room, position.setup].append(position)
    rng, trials = np.random.default_rng(0), []
    for setup in setups.values():
        calibration = RangeCalibration()
        for index, position in enumerate(setup):
            reference = Distance(position.distance_m, _REFERENCE_SIGMA_M)
            for segment in position.segments:
                calibration.add_observation(segment, reference, str(index))
        for index, position in enumerate(setup):
            order = rng.permutation(len(setup))
            others = {str(i): setup[i].distance_m for i in order if i != index}
            keys = selector(position.distance_m, others) if selector else []
            if selector and not keys:
                continue
            calibration.set_trusted_keys(keys)
            queries = [sum(position.segments, SpeechStats())] if pooled else position.segments
            estimates = filter(None, map(calibration.estimate_distance, queries))
            trials += [
                Trial(position.room, position.distance_m, estimate) for estimate in estimates
            ]
    return trials


def _score_trials(
    trials: list[Trial], config: DistanceConfig
) -> tuple[float, float, float, float, float | None]:
    _, rooms, sizes = np.unique(
        [trial.room for trial in trials], return_inverse=True, return_counts=True
    )
    weights = 1 / sizes[rooms] / len(sizes)
    expected_m = np.array([trial.distance_m for trial in trials])
    errors_m = np.abs(expected_m - [trial.estimate.metres for trial in trials])
    constant_m = np.quantile(expected_m, 0.5, method="inverted_cdf", weights=weights)
    classes = np.array([classify_distance(trial.estimate, config) or "" for trial in trials])
    expected_classes = [
        config.classes[bisect_right(config.edges_m, distance_m)] for distance_m in expected_m
    ]
    class_rate = float(weights @ (classes != ""))
    return (
        float(weights @ errors_m),
        float(weights @ np.abs(expected_m - constant_m)),
        float(weights @ (errors_m <= [2 * trial.estimate.sigma_m for trial in trials])),
        class_rate,
        float(weights @ (classes == expected_classes)) / class_rate if class_rate else None,
    )
