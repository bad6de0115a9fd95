"""Lip-sync cue: correlates each mouth's speed with the jaw speed predicted from the audio.

The lag of the video behind the audio is unknown, so statistics are kept for each lag in `LAGS_S`
and LLRs are averaged over its posterior.
"""

import math
from typing import NamedTuple

import numpy as np

from monoloc.fusion.candidates import CandidateSet
from monoloc.fusion.cues.base import CueOutput, CueStatistics
from monoloc.fusion.cues.jaw_model import JawMotionPredictor
from monoloc.fusion.cues.mouth_history import MouthHistory, map_to_candidates
from monoloc.fusion.parameters import LipSyncParameters
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.records import AudioObservation, Float64Array
from monoloc_kernels.lip_sync import (
    compute_log_mean_ratio,
    correlate_lags,
    update_lag_posterior,
    update_recent_sums,
)

LAGS_S = np.linspace(-0.4, 0.4, 41)
UPDATE_INTERVAL_S = 0.11

_LAG_LOG_PRIOR = np.interp(LAGS_S, (-0.25, -0.12, 0.08, 0.18), (-2.0, 0.0, 0.0, -2.0))
_JAW_SPEED_RMS = 0.65  # of the jaw model's output in reverberant speech
_RECENT_TIME_CONSTANT_S = 2.0


class _TrackSums(NamedTuple):
    """The state of one visible mouth, by lag."""

    read_until_s: Float64Array  # the end of the last frame that was correlated
    recent: Float64Array


class LipSyncCue:
    """Statistics, shape (2, lags): the cross-correlation, and the predicted speed's energy."""

    name, is_visual, known_speaker_weight = "lip_sync", True, 1.0

    def __init__(self, mouths: MouthHistory, parameters: LipSyncParameters) -> None:
        self._mouths, self._parameters = mouths, parameters
        self._jaw = JawMotionPredictor()
        self._gains, self._gain_priors = np.array((parameters.gains, parameters.gain_priors))
        self._updated_s = -math.inf
        self._tracks: dict[int, _TrackSums] = {}
        self._lag_sums: Float64Array = np.zeros((2, len(LAGS_S)))
        self._lag_llrs = np.zeros(len(LAGS_S))
        self._lag_weights = np.exp(_LAG_LOG_PRIOR) / np.exp(_LAG_LOG_PRIOR).sum()
        self.recent_llrs: dict[int, float] = {}  # by track id, whoever else is speaking

    @property
    def lag_s(self) -> float | None:
        """The lag of the video behind the audio, once it is significant."""
        is_significant = self._lag_llrs.max() > self._parameters.min_lag_z_score**2 / 2
        return float(LAGS_S[self._lag_llrs.argmax()]) if is_significant else None

    def process_audio(self, observation: AudioObservation) -> None:
        self._jaw.process_audio(
            observation, enabled=observation.speaking and bool(self._mouths.states)
        )

    def process_segment(self, segment: SpeechSegment, candidates: CandidateSet) -> CueOutput:
        elapsed_s = segment.end_s - self._updated_s
        if elapsed_s < UPDATE_INTERVAL_S:
            return CueOutput()
        self._updated_s = segment.end_s
        states = self._mouths.get_visible_states(segment.end_s)
        self._tracks = {k: self._tracks.get(k) or _create_track_sums() for k in states}
        self.recent_llrs = {}
        if not states:
            return CueOutput()
        parameters, (times_s, openings) = self._parameters, self._jaw.predict_trajectory()
        openings /= _JAW_SPEED_RMS
        decay = math.exp(-min(elapsed_s / _RECENT_TIME_CONSTANT_S, 20))
        speech_s = min(elapsed_s, 2 * UPDATE_INTERVAL_S)
        self._lag_sums *= math.exp(-speech_s / parameters.lag_time_constant_s)
        llrs, statistics = {}, {}
        for track_id, state in states.items():
            read_until_s, recent = self._tracks[track_id]
            new = statistics[track_id] = correlate_lags(
                state.frames, times_s, openings, LAGS_S, read_until_s, parameters.samples_per_s
            )
            # The predictive LLR: an unknown lag is paid for once, and not in every segment.
            before, after = update_recent_sums(
                recent, new, decay, self._lag_weights, parameters.filter_gain
            )
            llrs[track_id], self.recent_llrs[track_id] = after - before, after
            if state.activity_llr > 0:  # listeners add only noise, so no talker label is needed
                self._lag_sums += new
        update_lag_posterior(
            self._lag_sums,
            _LAG_LOG_PRIOR,
            parameters.chance_lag_llr,
            self._lag_llrs,
            self._lag_weights,
        )
        return CueOutput(
            map_to_candidates(llrs, candidates, self.recent_llrs), statistics=statistics
        )

    def compute_pooled_llrs(
        self, statistics: CueStatistics, candidates: CandidateSet
    ) -> list[float]:
        llrs = {
            track_id: compute_log_mean_ratio(
                sums, self._lag_weights, self._gains, self._gain_priors
            )
            for track_id, sums in statistics.items()
        }
        return map_to_candidates(llrs, candidates)


def _create_track_sums() -> _TrackSums:
    return _TrackSums(np.full(len(LAGS_S), -np.inf), np.zeros((2, len(LAGS_S))))
