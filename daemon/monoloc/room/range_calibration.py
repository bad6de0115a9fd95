"""Per-room calibration of the range network from known talker distances.

The network estimates log relative distance, ln(distance / critical distance), which is linear in
the direct-to-reverberant ratio (DRR) in dB. The critical distance is unknown, so log relative
distance is regressed on known log distance and the line is inverted. Regression in this direction
keeps its slope when most talkers are at one distance.
"""

import math
from collections.abc import Collection
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

from monoloc.audio.range_model import RangeModel, load_default_range_model
from monoloc.records import Distance, SpeechStats
from monoloc_kernels.range_calibration import compute_posterior_moments, fit_robust_line

MAX_KEYS = 128
MAX_OBSERVATIONS = 16  # per key; the newest are kept

# Priors, tuned on simulated rooms and three measured rooms (see docs/figures.md).
_PRIOR_LOG_M, _PRIOR_LOG_SIGMA = 0.5, 0.5
# Intercept at `_PRIOR_LOG_M`, and slope.
_LINE_PRIOR, _LINE_PRIOR_SIGMA = (0.0, 0.9), (0.3, 0.22)
_POSITION_SIGMA = 0.15  # of log relative distance, between positions at one distance
_UTTERANCE_SIGMA_FRACTION = 0.65  # part of the network's sigma that varies between utterances
_PRIOR_PSEUDO_COUNT = 3  # weight of the priors, in known positions
_MIN_PRIOR_LOG_SIGMA = 0.2  # lower bound for the fitted prior on talker distance
_OUTLIER_FRACTION = 0.2  # talkers whose distance follows the default prior
_STUDENT_DOF = 4  # degrees of freedom of Student's t, for robustness to wrong distances

_LOG_M_GRID = np.linspace(math.log(0.05), math.log(20), 80)
_MIN_LOG_SIGMA = 0.1  # a posterior truncated by the grid underestimates sigma

_Bounded = Annotated[float, Field(gt=-50, lt=50)]
# Log metres, log relative distance, then their sigmas.
_Observation = tuple[_Bounded, _Bounded, _Bounded, _Bounded]
_METADATA_ADAPTER = TypeAdapter(
    Annotated[
        dict[str, Annotated[list[_Observation], Field(min_length=1, max_length=MAX_OBSERVATIONS)]],
        Field(max_length=MAX_KEYS),
    ]
)


def warm_up() -> None:
    """Compile the kernels, so that the first calibrated estimate has normal latency."""
    compute_posterior_moments(_fit_line(*np.ones((3, 1))), 0.0, 1.0)


class RangeCalibration:
    """Each key is one position, and is one regression point whatever its observation count."""

    def __init__(self, model: RangeModel | None = None) -> None:
        self._model = model or load_default_range_model()
        self._observations: dict[str, list[_Observation]] = {}
        self._trusted_keys: frozenset[str] | None = None
        self._summaries: dict[str, tuple[float, float, float]] = {}
        self._posterior_table: NDArray[np.float64] | None = None

    def add_observation(
        self, speech_stats: SpeechStats, known_distance: Distance, key: str
    ) -> None:
        """Record speech at `known_distance`. Evict the least recently used key over the limit."""
        prediction = self._model.predict_range(speech_stats)
        if prediction is None:
            return
        log_sigma = min(known_distance.sigma_m / known_distance.metres, 10.0)
        latest = (
            math.log(known_distance.metres),
            prediction.log_relative_distance,
            log_sigma,
            prediction.log_relative_distance_sigma,
        )
        self._store_observations(
            key, [*self._observations.pop(key, ()), latest][-MAX_OBSERVATIONS:]
        )
        if len(self._observations) > MAX_KEYS:
            self.remove_key(next(iter(self._observations)))

    def scale_distances(self, key: str, factor: float) -> None:
        """Multiply the known distances of `key` by `factor`."""
        if observations := self._observations.get(key):
            shift = math.log(factor)
            self._store_observations(key, [(row[0] + shift, *row[1:]) for row in observations])

    def remove_key(self, key: str) -> None:
        self._observations.pop(key, None)
        self._summaries.pop(key, None)
        self._posterior_table = None

    def set_trusted_keys(self, keys: Collection[str]) -> None:
        """Restrict the fit to `keys`. The observations of other keys are kept."""
        if self._trusted_keys != frozenset(keys):
            self._trusted_keys, self._posterior_table = frozenset(keys), None

    def estimate_distance(self, speech_stats: SpeechStats) -> Distance | None:
        """Return the distance, uncalibrated if no key is trusted, or None without speech."""
        prediction = self._model.predict_range(speech_stats)
        if prediction is None:
            return None
        if self._posterior_table is None:
            keys = self._summaries.keys() if self._trusted_keys is None else self._trusted_keys
            summaries = [summary for key, summary in self._summaries.items() if key in keys]
            if not summaries:
                return prediction.distance
            self._posterior_table = _fit_line(*np.transpose(summaries))
        variance = (_UTTERANCE_SIGMA_FRACTION * prediction.log_relative_distance_sigma) ** 2
        log_m, log_sigma = compute_posterior_moments(
            self._posterior_table, prediction.log_relative_distance, variance
        )
        metres = math.exp(log_m)
        return Distance(metres, metres * max(log_sigma, _MIN_LOG_SIGMA))

    def to_metadata(self) -> dict[str, Any]:
        return dict(self._observations)

    @classmethod
    def from_metadata(cls, metadata: object) -> Self:
        """Invert `to_metadata`. Raise `ValueError` if `metadata` is invalid."""
        calibration = cls()
        for key, observations in _METADATA_ADAPTER.validate_python(metadata).items():
            calibration._store_observations(key, observations)
        return calibration

    def _store_observations(self, key: str, observations: list[_Observation]) -> None:
        log_m, log_relative_distance, log_sigma, sigma = np.median(observations, axis=0).tolist()
        # Speech error is independent per observation; face size error is a constant bias.
        distance_variance = (_LINE_PRIOR[1] * log_sigma) ** 2
        speech_variance = (_UTTERANCE_SIGMA_FRACTION * sigma) ** 2 / len(observations)
        self._observations[key] = observations
        self._summaries[key] = log_m, log_relative_distance, distance_variance + speech_variance
        self._posterior_table = None


def _fit_line(
    log_m: NDArray[np.float64],
    log_relative_distance: NDArray[np.float64],
    variance: NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the table for `compute_posterior_moments`."""
    line, covariance, position_variance = fit_robust_line(
        np.column_stack((log_m - _PRIOR_LOG_M, log_relative_distance, variance)),
        _LINE_PRIOR,
        _LINE_PRIOR_SIGMA,
        (_POSITION_SIGMA, _PRIOR_PSEUDO_COUNT),
        _STUDENT_DOF,
    )
    grid = np.vander(_LOG_M_GRID - _PRIOR_LOG_M, 2, increasing=True)
    predictive_variance = position_variance + np.sum(grid @ covariance * grid, axis=1)
    return np.column_stack((_LOG_M_GRID, _fit_prior(log_m), grid @ line, predictive_variance))


def _fit_prior(log_m: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the prior on `_LOG_M_GRID`: a fit to `log_m`, mixed with the default prior."""
    count = _PRIOR_PSEUDO_COUNT + len(log_m)
    centre = (_PRIOR_PSEUDO_COUNT * _PRIOR_LOG_M + log_m.sum()) / count
    variance = (_PRIOR_PSEUDO_COUNT * _PRIOR_LOG_SIGMA**2 + np.sum((log_m - centre) ** 2)) / count
    fitted = _compute_student_density(centre, max(math.sqrt(variance), _MIN_PRIOR_LOG_SIGMA))
    default = _compute_student_density(_PRIOR_LOG_M, _PRIOR_LOG_SIGMA)
    return (1 - _OUTLIER_FRACTION) * fitted + _OUTLIER_FRACTION * default


def _compute_student_density(centre: float, log_sigma: float) -> NDArray[np.float64]:
    """Return the unnormalised Student's t density at each of `_LOG_M_GRID`."""
    squared_z = ((_LOG_M_GRID - centre) / log_sigma) ** 2
    return np.asarray((1 + squared_z / _STUDENT_DOF) ** (-(_STUDENT_DOF + 1) / 2) / log_sigma)
