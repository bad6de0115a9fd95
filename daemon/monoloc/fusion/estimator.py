"""Estimates the talker: which speaker is this, and which candidate is that speaker?"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monoloc.fusion.candidates import OFFSCREEN, Candidate, CandidateSet
from monoloc.fusion.cues.base import CueOutput, TalkerCue
from monoloc.fusion.parameters import FusionParameters
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.fusion.speakers import Speaker, SpeakerRegistry
from monoloc.fusion.turn_filter import TurnFilter
from monoloc.records import Float64Array
from monoloc_kernels.talker_hmm import compute_likelihoods, compute_marginals

MIN_POSTERIOR = 0.5  # selected only if more probable than all others together
MAX_UNCONFIRMED_CONFIDENCE = 0.89  # a higher one needs the cautious filter to agree
MAX_CONFIDENCE = 0.99  # allows for model error
MIN_CONFIDENT_EXAMPLES = 8  # a place with 3 s of speech matches 7 to 19% of other positions


class TalkerEstimate(NamedTuple):
    talker: Candidate
    confidence: float  # of the most probable candidate
    speaker: Speaker | None
    speaker_id: int | None
    ignored: bool  # the source is an ignored place or angle
    track_posteriors: dict[int, float]  # by track id
    is_uncertain: bool
    candidate_posteriors: list[float]


class TalkerEstimator:
    def __init__(
        self, cues: Sequence[TalkerCue], registry: SpeakerRegistry, parameters: FusionParameters
    ) -> None:
        self._cues, self._registry, self._parameters = cues, registry, parameters
        self._known_speaker_weights = np.array([cue.known_speaker_weight for cue in cues], float)
        self._filter, self._confidence_filter = TurnFilter(), TurnFilter()
        self._priors_key: tuple[object, object] = None, None
        self._impossible_states: list[tuple[int, int]] = []
        self._associations: dict[Speaker, tuple[float, Float64Array]] = {}

    def estimate_talker(
        self, segment: SpeechSegment, candidates: CandidateSet, outputs: Mapping[str, CueOutput]
    ) -> TalkerEstimate:
        """Advance the filter by `segment`, for which each cue has given its output."""
        speakers = self._registry.speakers
        if self._priors_key[0] is not candidates or self._priors_key[1] is not speakers:
            self.update_priors(candidates)
        count = len(candidates.items)
        zeros, ordered = [0.0] * count, [outputs[cue.name] for cue in self._cues]
        llrs = np.array([output.llrs or zeros for output in ordered]).reshape(-1, count)
        current_llrs = np.array([o.current_llrs for o in ordered if o.current_llrs] or [zeros])
        speaker_llrs = self._registry.compute_segment_llrs(segment)
        likelihoods = compute_likelihoods(llrs, self._known_speaker_weights, speaker_llrs)
        for state in self._impossible_states:
            likelihoods[state] = 0.0
        change_probability = self._parameters.filter.compute_change_probability(
            segment.speech_stats.seconds, segment.pause_s
        )
        rate_per_s = self._parameters.filter.confidence_change_rate_per_s
        extra = rate_per_s * segment.speech_stats.seconds * (1 - change_probability)
        joint = self._filter.update(self._priors, likelihoods, change_probability)
        cautious = self._confidence_filter.update(
            self._priors, likelihoods, change_probability + extra
        )
        marginals = compute_marginals(joint, current_llrs).tolist()
        by_candidate, by_speaker = marginals[:count], marginals[count:]
        self._registry.update_impostors(by_speaker)
        best_index = by_candidate.index(max(by_candidate))
        confidence = compute_marginals(cautious, current_llrs).item(best_index)
        return _select_talker(by_candidate, by_speaker, confidence, speakers, candidates)

    def compute_association(
        self, speaker: Speaker, candidates: CandidateSet, *, visual_only: bool = False
    ) -> Float64Array:
        """Return the posterior of the candidate that `speaker` is, from all of its turns."""
        prior, llrs = self._parameters.prior, np.zeros(len(candidates.items))
        for cue in self._cues:
            if cue.is_visual or not visual_only:
                llrs += cue.compute_pooled_llrs(speaker.statistics.get(cue.name, {}), candidates)
        settled = min(speaker.seconds / prior.settled_s, 1.0)
        offscreen_prior = prior.offscreen * (prior.settled_offscreen / prior.offscreen) ** settled
        weights = candidates.compute_prior_weights(offscreen_prior)
        if visual_only:
            llrs[1 + len(candidates.tracks) :] = -np.inf  # a place looks like an off-screen talker
        weights *= np.exp(llrs - llrs.max())
        return weights / float(weights.sum())

    def update_priors(self, candidates: CandidateSet) -> None:
        """Recompute the prior of each pair of speaker and candidate."""
        speakers, prior = self._registry.speakers, self._parameters.prior
        cached = self._associations if self._priors_key[0] is candidates else {}
        self._associations = {
            s: cached[s]
            if s in cached and cached[s][0] == s.seconds
            else (s.seconds, self.compute_association(s, candidates))
            for s in speakers
        }
        new = candidates.compute_prior_weights(prior.offscreen)
        new /= new.sum()
        rows = np.array([new, *(association for _, association in self._associations.values())])
        rows += prior.association_floor * (new - rows)
        self._priors = rows * self._registry.priors[:, None]
        self._priors_key = candidates, speakers
        self._impossible_states = _find_impossible_states(speakers, candidates)
        for turn_filter in self._filter, self._confidence_filter:
            turn_filter.set_states([None, *speakers], candidates.keys)


def _find_impossible_states(
    speakers: Sequence[Speaker], candidates: CandidateSet
) -> list[tuple[int, int]]:
    """Return the states that put a speaker whose places are out of use at another face's place.

    The fingerprints of two seats can be similar. After the device has moved, a speaker who is not
    yet relearned would otherwise be located at its neighbour's seat.
    """
    columns = {p.id: i for i, p in enumerate(candidates.places, 1 + len(candidates.tracks))}
    return [
        (row, columns[place_id])
        for row, speaker in enumerate(speakers, 1)
        if speaker.place_ids and speaker.place_ids.isdisjoint(columns)
        for other in speakers
        if speaker.id != other.id and speaker.track_id != other.track_id
        for place_id in other.place_ids.intersection(columns)
    ]


def _select_talker(
    by_candidate: list[float],
    by_speaker: list[float],
    confidence: float,
    speakers: Sequence[Speaker],
    candidates: CandidateSet,
) -> TalkerEstimate:
    ranked = list(zip(by_candidate, candidates.items, strict=True))
    posterior = max(by_candidate)
    talker = candidates.items[by_candidate.index(posterior)]
    by_id: dict[int, float] = {}
    for speaker, probability in zip(speakers, by_speaker[1:], strict=True):
        by_id[speaker.id] = by_id.get(speaker.id, 0.0) + probability
    best_index = by_speaker.index(max(by_speaker))
    best = speakers[best_index - 1] if best_index else None
    best = best if best and by_id[best.id] > MIN_POSTERIOR else None
    is_new_place = not talker.track and any(
        len(place.examples) < MIN_CONFIDENT_EXAMPLES for place in talker.places
    )
    max_confidence = MAX_UNCONFIRMED_CONFIDENCE if is_new_place else MAX_CONFIDENCE
    return TalkerEstimate(
        talker if posterior > MIN_POSTERIOR else OFFSCREEN,
        min(max(confidence, min(posterior, MAX_UNCONFIRMED_CONFIDENCE)), max_confidence),
        best,
        best.id if best else None,
        sum([p for p, candidate in ranked if candidate.ignored]) > MIN_POSTERIOR,
        {c.track.id: p for p, c in ranked if c.track and not c.ignored},
        (posterior < 0.95 and len(ranked) > 1) or by_speaker[best_index] < 0.7,
        by_candidate,
    )
