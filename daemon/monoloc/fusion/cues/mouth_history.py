"""The recent motion of each tracked mouth: the input of the activity and lip-sync cues."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from monoloc.fusion.candidates import CandidateSet
from monoloc.fusion.parameters import ActivityParameters
from monoloc.records import Float64Array, VideoObservation
from monoloc_kernels.mouth_activity import STATISTIC_COUNT, add_measurement

MAX_SPAN_S = 0.3  # between two measurements of one mouth
MOUTH_TIMEOUT_S = 0.75

_HISTORY_FRAMES = 32


@dataclass(slots=True)
class MouthState:
    measured_s: float
    activity_llr: float = 0.0  # of talker against listener, less what it shows in silence too
    mean_llr: float = 0.0  # the long-term mean, without that correction
    statistics: Float64Array = field(default_factory=lambda: np.zeros(STATISTIC_COUNT))
    # Start time, end time and speed at unit power, of the latest frames.
    frames: Float64Array = field(default_factory=lambda: np.full((_HISTORY_FRAMES, 3), -np.inf))


class MouthHistory:
    def __init__(self, parameters: ActivityParameters) -> None:
        self._model = (
            (parameters.slope, parameters.neutral_speed, parameters.min_llr, parameters.max_llr),
            (
                parameters.time_constant_s,
                parameters.mean_time_constant_s,
                parameters.baseline_time_constant_s,
            ),
        )
        self._frame_s = -math.inf
        self.states: dict[int, MouthState] = {}

    def process_video(self, observation: VideoObservation, *, speaking: bool) -> None:
        time_s, previous_s = float(observation.time_s), self._frame_s
        self._frame_s, previous_states, self.states = time_s, self.states, {}
        for track in observation.tracks:
            state = previous_states.get(track.id)
            if track.mouth_opening is not None and 0 < time_s - previous_s <= MAX_SPAN_S:
                state = state or MouthState(previous_s)
                # Repeated frames are not measured, so a measurement can span several.
                is_recent = time_s - state.measured_s <= MAX_SPAN_S
                state.activity_llr, state.mean_llr = add_measurement(
                    state.statistics,
                    state.frames,
                    state.measured_s if is_recent else previous_s,
                    time_s,
                    float(track.mouth_opening),
                    speaking,
                    *self._model,
                )
                state.measured_s = time_s
            if state:
                self.states[track.id] = state

    def get_visible_states(self, time_s: float) -> dict[int, MouthState]:
        return {k: s for k, s in self.states.items() if time_s - s.measured_s < MOUTH_TIMEOUT_S}


def map_to_candidates(
    llrs: Mapping[int, float], candidates: CandidateSet, totals: Mapping[int, float] | None = None
) -> list[float]:
    """Return each candidate's LLR from `llrs` by track id, which may be increments of `totals`.

    An ignored place shares the LLR of the best track, since a face on a display is in sync with
    its loudspeaker.
    """
    result = [0.0] * len(candidates.items)
    for index, track in enumerate(candidates.tracks, 1):
        result[index] = llrs.get(track.id, 0.0)
    if candidates.ignored_place_indices and llrs:
        totals = totals or llrs
        best_id = max(totals, key=totals.__getitem__)
        for index in candidates.ignored_place_indices:
            result[index] = llrs[best_id] if totals[best_id] > 0 else 0.0
    return result
