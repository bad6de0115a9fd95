"""Place cue: how well the speech matches the stored examples of each place."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from monoloc.fusion.candidates import CandidateSet
from monoloc.fusion.cues.base import CueOutput, CueStatistics
from monoloc.fusion.parameters import PlaceCueParameters
from monoloc.fusion.score_normalizer import ScoreNormalizer
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.room.memory import RoomMemory


class PlaceCue:
    """Statistics: the duration, and the sum of the segments' LLRs."""

    name, is_visual = "place", False

    def __init__(self, room: RoomMemory, parameters: PlaceCueParameters) -> None:
        self._room, self._parameters = room, parameters
        self.known_speaker_weight = parameters.known_speaker_weight
        self._normalizer = ScoreNormalizer[int](parameters.match)
        self.recent_llrs: dict[int, float] = {}  # by place id, over about the last second

    def process_segment(self, segment: SpeechSegment, candidates: CandidateSet) -> CueOutput:
        if not candidates.places:
            return CueOutput()
        seconds = segment.speech_stats.seconds
        by_name = self._room.compute_place_llrs(segment.speech_stats, segment.features)
        by_id = {p.id: by_name[p.name] for p in candidates.places if p.name in by_name}
        llrs = self._normalizer.compute_emissions(by_id, seconds)
        if self._room.config.method == "paper" and candidates.tracks and llrs:
            best = max(llrs.values())  # a closed-set score says which place, but not whether any
            llrs = {place_id: llr - best for place_id, llr in llrs.items()}
        decay = math.exp(-seconds - segment.pause_s)
        self.recent_llrs = {k: decay * self.recent_llrs.get(k, 0.0) + v for k, v in llrs.items()}
        statistics = {k: np.array((seconds, llr)) for k, llr in llrs.items()}
        return CueOutput(self._map_to_candidates(llrs, candidates, 0.0), statistics=statistics)

    def update_impostors(self, candidates: CandidateSet, posteriors: Sequence[float]) -> None:
        """Take the posterior of each candidate, after the segment that was last processed."""
        impostors = dict.fromkeys((place.id for place in candidates.places), 1 - posteriors[0])
        for candidate, posterior in zip(candidates.items, posteriors, strict=True):
            for place in candidate.places:
                impostors[place.id] -= posterior
        self._normalizer.update_impostors(impostors)

    def compute_pooled_llrs(
        self, statistics: CueStatistics, candidates: CandidateSet
    ) -> list[float]:
        llrs = self.compute_place_llrs(statistics)
        return self._map_to_candidates(llrs, candidates, self._parameters.min_bounded_llr)

    def compute_place_llrs(self, statistics: CueStatistics) -> dict[int, float]:
        """Return the pooled LLR by place id. It saturates, because segments share their bias."""
        parameters = self._parameters
        llrs = {}
        for place_id, sums in statistics.items():
            seconds, total = sums.tolist()
            llrs[place_id] = parameters.pooled_weight * total / (seconds + parameters.pooled_half_s)
        return llrs

    def _map_to_candidates(
        self, llrs: Mapping[int, float], candidates: CandidateSet, min_llr: float
    ) -> list[float]:
        """`min_llr` bounds the LLR of a track that the place must not override."""
        parameters, result = self._parameters, [0.0]
        for candidate in candidates.items[1 : 1 + len(candidates.tracks)]:
            llr = max([llrs.get(place.id, 0.0) for place in candidate.places], default=0.0)
            if candidate.track and llr < 0:  # a talker who leans away no longer matches
                llr *= 1 - (1 - parameters.track_weight_at_edge) * candidate.place_offset**2
                # The SVM errs too often, and an object has no lip sync to set against a mismatch.
                if self._room.config.method == "paper" or not candidate.track.has_mouth:
                    llr = max(llr, min_llr)
            result.append(llr)
        return result + [llrs.get(place.id, 0.0) for place in candidates.places]
