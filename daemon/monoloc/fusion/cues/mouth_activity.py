"""Mouth activity cue: rules out a still mouth at once. Chewing also counts as motion."""

import numpy as np

from monoloc.fusion.candidates import CandidateSet
from monoloc.fusion.cues.base import CueOutput, CueStatistics
from monoloc.fusion.cues.mouth_history import MouthHistory, map_to_candidates
from monoloc.fusion.parameters import ActivityParameters
from monoloc.fusion.segmenter import SpeechSegment


class MouthActivityCue:
    """Statistics: the duration, and the time integral of the activity LLR."""

    name, is_visual, known_speaker_weight = "mouth_activity", True, 1.0

    def __init__(self, mouths: MouthHistory, parameters: ActivityParameters) -> None:
        self._mouths, self._parameters = mouths, parameters
        self.llrs: dict[int, float] = {}  # by track id, at the latest segment

    def process_segment(self, segment: SpeechSegment, candidates: CandidateSet) -> CueOutput:
        states = self._mouths.get_visible_states(segment.end_s)
        self.llrs = {k: state.activity_llr for k, state in states.items()}
        if not states:
            return CueOutput()
        seconds = segment.speech_stats.seconds
        current = map_to_candidates(self.llrs, candidates)
        # Only stillness accumulates: lasting motion is no proof of being the audible talker.
        weight = seconds / self._parameters.correlation_time_s
        llrs = [weight * llr if llr < 0 else 0.0 for llr in current]
        statistics = {k: np.array((seconds, seconds * llr)) for k, llr in self.llrs.items()}
        return CueOutput(llrs, current, statistics)

    def compute_pooled_llrs(
        self, statistics: CueStatistics, candidates: CandidateSet
    ) -> list[float]:
        parameters, llrs = self._parameters, {}
        for track_id, sums in statistics.items():
            seconds, total = sums.tolist()
            weight = min(parameters.pooled_weight_per_s * seconds, parameters.max_pooled_weight)
            mean_llr = total / seconds
            llrs[track_id] = min(weight * mean_llr, parameters.max_pooled_llr)
            if state := self._mouths.states.get(track_id):
                # A mouth that is otherwise still does not move during this speech by chance.
                contrast = min(mean_llr - state.mean_llr, 2 * (mean_llr + 0.5))
                llr = min(
                    weight * parameters.contrast_weight * contrast, parameters.max_contrast_llr
                )
                llrs[track_id] += max(llr, 0.0)
        return map_to_candidates(llrs, candidates)
