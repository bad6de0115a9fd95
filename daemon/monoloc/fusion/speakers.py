"""Online speaker clustering from audio alone. Nothing here is stored or published but the id.

A cluster is one voice from one position. It holds the features of its examples, a voice embedding
and the cue statistics of all its turns. One person at two positions is two clusters with one id.
"""

import itertools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from monoloc.audio.voice_model import VoiceEmbedding, load_default_voice_model
from monoloc.fusion.cues.base import CueStatistics
from monoloc.fusion.parameters import SpeakerParameters
from monoloc.fusion.score_normalizer import ScoreNormalizer
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.records import Float64Array, SpeechStats, Track
from monoloc.room.matcher import compute_template_llrs
from monoloc.room.place import subsample_by_age
from monoloc.room.place_model import PlaceFeatures, load_default_place_model
from monoloc.room.place_templates import PlaceTemplates

_MIN_STATISTIC = 0.02  # smaller sums have decayed, as those of a departed track do
_MIN_MERGE_EXAMPLES = 3
_MERGE_TIME_CONSTANT_S = 6.0
_POOLING_TIME_CONSTANT_S = 30.0

Statistics = dict[str, dict[int, Float64Array]]  # by cue name, then track id or place id


def add_statistics(total: Statistics, cue_name: str, addition: CueStatistics) -> None:
    sums = total.setdefault(cue_name, {})
    for key, value in addition.items():
        sums[key] = sums[key] + value if key in sums else value


@dataclass(eq=False)
class SpeechExample:
    """About 1 s of one talker's speech, with the tracks in view at its start and its end."""

    first_tracks: tuple[Track, ...]
    last_tracks: tuple[Track, ...] = ()
    speech_stats: SpeechStats = field(default_factory=SpeechStats)
    statistics: Statistics = field(default_factory=dict)


@dataclass(eq=False)
class Speaker:
    own_id: int
    last_speech_s: float
    track_id: int | None = None  # with which the visual cues last associated it firmly
    predates_turn: bool = False  # the device has turned since its last speech
    seconds: float = 0.0
    recent_s: float = 0.0  # decays with the speech of others
    features: tuple[PlaceFeatures, ...] = ()
    recent_speech: SpeechStats = field(default_factory=SpeechStats)
    statistics: Statistics = field(default_factory=dict)
    pooled_speech: SpeechStats = field(default_factory=SpeechStats)  # for the voice and the range
    embedding: VoiceEmbedding | None = None
    pending_examples: deque[SpeechExample] = field(default_factory=lambda: deque(maxlen=8))
    stored_examples: list[SpeechStats] = field(default_factory=list)  # those in the room memory
    place_ids: frozenset[int] = frozenset()  # of the places that hold `stored_examples`
    id: int = field(init=False)  # published; that of another cluster if both are one person
    templates: PlaceTemplates = field(init=False)

    def __post_init__(self) -> None:
        self.id = self.own_id

    def add_speech(self, speech: SpeechStats) -> None:
        self.predates_turn = False
        self.seconds += speech.seconds
        self.recent_s += speech.seconds
        self.recent_speech = self.recent_speech.add_with_decay(speech, _MERGE_TIME_CONSTANT_S)
        self.pooled_speech = self.pooled_speech.add_with_decay(speech, _POOLING_TIME_CONSTANT_S)
        self.embedding = load_default_voice_model().compute_embedding(self.pooled_speech)

    def add_features(self, features: tuple[PlaceFeatures, ...]) -> None:
        self.features = subsample_by_age(self.features + features, seed=round(self.seconds * 25))
        self.templates = PlaceTemplates.from_examples(self.features)

    def add_statistics(self, statistics: Statistics, decay: float = 1.0) -> None:
        self.statistics = {
            name: {k: decay * v for k, v in sums.items() if np.abs(v).max() > _MIN_STATISTIC}
            for name, sums in self.statistics.items()
        }
        for name, sums in statistics.items():
            add_statistics(self.statistics, name, sums)


def compute_voice_llrs(speech: SpeechStats, speakers: Sequence[Speaker]) -> dict[Speaker, float]:
    """Return the LLR that `speech` has the voice of each speaker, where both are voiced."""
    model = load_default_voice_model()
    references = {s: s.embedding for s in speakers if s.embedding is not None}
    if not references or (embedding := model.compute_embedding(speech)) is None:
        return {}
    llrs = model.compute_llrs(embedding, list(references.values()))
    return dict(zip(references, llrs.tolist(), strict=True))


class SpeakerRegistry:
    """`speakers` is replaced whenever a cluster is created, changed or removed."""

    def __init__(self, parameters: SpeakerParameters) -> None:
        self._parameters = parameters
        self._ids = itertools.count(1)
        self.clear_speakers()

    def clear_speakers(self) -> None:
        self._normalizer = ScoreNormalizer[Speaker](self._parameters.match)
        self._set_speakers([])

    def remove_expired(self, time_s: float) -> bool:
        """Remove the clusters unheard for `expiry_s`, and return whether there were any."""
        cutoff_s = time_s - self._parameters.expiry_s
        if self._oldest_speech_s >= cutoff_s:
            return False
        self._set_speakers([s for s in self.speakers if s.last_speech_s >= cutoff_s])
        self._normalizer.retain_keys(self.speakers)
        return True

    def compute_segment_llrs(self, segment: SpeechSegment) -> Float64Array:
        """Return the HMM emissions: 0 for a new speaker, then one for each of `speakers`."""
        if not (self._templates and segment.features):
            return np.zeros(1 + len(self.speakers))
        seconds = segment.speech_stats.seconds
        by_speaker = self._compute_llrs(segment.features, seconds)
        return np.array([0.0, *self._normalizer.compute_emissions(by_speaker, seconds).values()])

    def update_impostors(self, posteriors: Sequence[float]) -> None:
        """Take the posteriors after the last segment, in the order of its emissions."""
        pairs = zip(self.speakers, posteriors[1:], strict=True)
        self._normalizer.update_impostors({s: 1 - posteriors[0] - p for s, p in pairs})

    def assign_example(
        self, example: SpeechExample, time_s: float, previous: Speaker | None
    ) -> Speaker | None:
        """Add `example` to a known or new speaker, unless ambiguous. `previous` spoke before it."""
        parameters, speech = self._parameters, example.speech_stats
        features = load_default_place_model().normalizer.compute_features(speech)
        if features is None:
            return None
        llrs = self._compute_example_llrs(features, speech)
        if previous in llrs:
            llrs[previous] += parameters.continuity_llr
        speaker = max(llrs, key=llrs.__getitem__, default=None)
        if speaker is None or llrs[speaker] < parameters.create_llr:
            if speech.seconds < 0.75 * parameters.example_s:
                return None
            speaker = Speaker(next(self._ids), time_s)
        elif llrs[speaker] < parameters.assign_llr:
            return None
        others = [other for other in self.speakers if other is not speaker]
        for other in (*others, speaker):
            other.recent_s *= math.exp(-speech.seconds / parameters.prior_time_constant_s)
        speaker.last_speech_s = time_s
        speaker.add_speech(speech)
        speaker.add_features((features,))
        decay = math.exp(-speech.seconds / parameters.evidence_time_constant_s)
        speaker.add_statistics(example.statistics, decay)
        speakers = self.speakers if speaker in self.speakers else [*self.speakers, speaker]
        if duplicate := self._find_duplicate(speaker):
            _merge_speaker(speaker, duplicate)
            speakers = [other for other in speakers if other is not duplicate]
        if len(speakers) > parameters.max_count:
            evicted = min(others, key=lambda s: s.last_speech_s + 60 * min(s.seconds, 30))
            speakers = [other for other in speakers if other is not evicted]
        self._set_speakers(speakers)
        return speaker

    def _compute_llrs(self, features: PlaceFeatures, seconds: float) -> dict[Speaker, float]:
        if self._templates is None:
            return {}
        llrs = compute_template_llrs(self._templates, features, seconds)
        return dict(zip(self.speakers, llrs, strict=True))

    def _compute_example_llrs(
        self, features: PlaceFeatures, speech: SpeechStats
    ) -> dict[Speaker, float]:
        """Return the LLR by position. A different voice lowers it, as for two mirrored seats."""
        parameters = self._parameters
        llrs = {
            speaker: llr - self._normalizer.compute_excess_llr(speaker, speech.seconds)
            for speaker, llr in self._compute_llrs(features, speech.seconds).items()
        }
        for speaker, llr in compute_voice_llrs(speech, self.speakers).items():
            # After a turn, an old fingerprint can be that of another seat.
            weight = (
                parameters.turned_voice_weight if speaker.predates_turn else parameters.voice_weight
            )
            llrs[speaker] += weight * min(llr, 0.0)
        return llrs

    def _find_duplicate(self, speaker: Speaker) -> Speaker | None:
        """Return the other cluster that the recent speech of `speaker` matches, if any."""
        if len(speaker.features) < _MIN_MERGE_EXAMPLES:
            return None
        speech = speaker.recent_speech
        features = load_default_place_model().normalizer.compute_features(speech)
        if features is None:
            return None
        llrs = self._compute_example_llrs(features, speech)
        llrs.pop(speaker, None)
        best = max(llrs, key=llrs.__getitem__, default=None)
        return best if best and llrs[best] > self._parameters.merge_llr else None

    def _set_speakers(self, speakers: list[Speaker]) -> None:
        self.speakers = list(speakers)
        self._oldest_speech_s = min((s.last_speech_s for s in speakers), default=math.inf)
        templates = [speaker.templates for speaker in speakers]
        self._templates = PlaceTemplates.from_templates(templates) if templates else None
        weights = [self._parameters.new_speaker_prior_s]
        weights += [s.recent_s + min(s.seconds, 30.0) / 6 for s in speakers]
        self.priors: Float64Array = np.array(weights) / sum(weights)  # a new speaker's first


def _merge_speaker(speaker: Speaker, duplicate: Speaker) -> None:
    """Add `duplicate` to `speaker`, under the id of the one with more speech."""
    if is_smaller := speaker.seconds < duplicate.seconds:
        speaker.own_id, speaker.id = duplicate.own_id, duplicate.id
    if speaker.track_id is None or (is_smaller and duplicate.track_id is not None):
        speaker.track_id = duplicate.track_id
    speaker.stored_examples += duplicate.stored_examples
    speaker.place_ids |= duplicate.place_ids
    speaker.seconds += duplicate.seconds
    speaker.recent_s += duplicate.recent_s
    speaker.pooled_speech += duplicate.pooled_speech
    speaker.add_features(duplicate.features)
    speaker.add_statistics(duplicate.statistics)
