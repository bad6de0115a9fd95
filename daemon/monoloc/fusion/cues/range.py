"""Range cue: how well the distance from reverberation agrees with each candidate's."""

import math

from monoloc.fusion.candidates import Candidate, CandidateSet
from monoloc.fusion.cues.base import CueOutput, CueStatistics
from monoloc.fusion.distance import compute_log_density
from monoloc.fusion.parameters import RangeCueParameters
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.records import DEFAULT_DISTANCE, Distance, SpeechStats
from monoloc.room.memory import RoomMemory

WINDOW_S = 1.0  # shorter speech gives too large a sigma
MAX_PAUSE_S = 0.4


class RangeCue:
    """Has no pooled statistics: a speaker's range errors do not average out."""

    name, is_visual, known_speaker_weight = "range", False, 1.0

    def __init__(self, room: RoomMemory, parameters: RangeCueParameters) -> None:
        self._room, self._parameters = room, parameters
        self._window = SpeechStats()

    def process_segment(self, segment: SpeechSegment, candidates: CandidateSet) -> CueOutput:
        if segment.pause_s > MAX_PAUSE_S:
            self._window = SpeechStats()
        stats = segment.speech_stats
        self._window += SpeechStats(stats.seconds, reverberation=stats.reverberation)
        if self._window.seconds < WINDOW_S:
            return CueOutput()
        window, self._window = self._window, SpeechStats()
        if (estimated := self._room.range_calibration.estimate_distance(window)) is None:
            return CueOutput()
        weight = window.seconds / self._parameters.correlation_time_s
        return CueOutput([weight * self._compute_llr(estimated, c) for c in candidates.items])

    def compute_pooled_llrs(
        self, statistics: CueStatistics, candidates: CandidateSet
    ) -> list[float]:
        return [0.0] * len(candidates.items)

    def _compute_llr(self, estimated: Distance, candidate: Candidate) -> float:
        source = candidate.track or next((p for p in candidate.places if not p.ignored), None)
        if source is None or source.distance is None:
            return 0.0
        llr = compute_log_density(estimated, source.distance)
        llr -= compute_log_density(estimated, DEFAULT_DISTANCE)
        outlier = self._parameters.outlier_probability
        return math.log(outlier + (1 - outlier) * math.exp(min(llr, self._parameters.max_llr)))
