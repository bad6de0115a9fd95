"""The interface of one source of evidence on who is speaking."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, Protocol

from monoloc.fusion.candidates import CandidateSet
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.records import Float64Array

# Sufficient statistics by track id or place id. They add up over the speech of one speaker.
CueStatistics = Mapping[int, Float64Array]


class CueOutput(NamedTuple):
    """The result of one segment. LLRs, if any, are per candidate against the off-screen talker."""

    llrs: Sequence[float] = ()  # new evidence, which the HMM accumulates within a turn
    current_llrs: Sequence[float] = ()  # of the present state, which is not accumulated
    statistics: CueStatistics = MappingProxyType({})


class TalkerCue(Protocol):
    """One LLR term. A cue without data for a candidate returns 0 for it."""

    name: str
    is_visual: bool  # only visual cues label places, so that a place cannot reinforce itself
    known_speaker_weight: float  # of `llrs`, for a speaker whose pooled statistics also count

    def process_segment(self, segment: SpeechSegment, candidates: CandidateSet) -> CueOutput: ...

    def compute_pooled_llrs(
        self, statistics: CueStatistics, candidates: CandidateSet
    ) -> list[float]:
        """Return each candidate's LLR from the summed `statistics` of one speaker."""
