"""Runs the cues and the estimator on each segment, and learns speakers and places from it."""

import math
from dataclasses import replace

from monoloc.config.schema import Config
from monoloc.fusion.candidates import CandidateSet
from monoloc.fusion.cues.base import TalkerCue
from monoloc.fusion.cues.lip_sync import LipSyncCue
from monoloc.fusion.cues.mouth_activity import MouthActivityCue
from monoloc.fusion.cues.mouth_history import MouthHistory
from monoloc.fusion.cues.place import PlaceCue
from monoloc.fusion.cues.range import RangeCue
from monoloc.fusion.estimator import TalkerEstimate, TalkerEstimator
from monoloc.fusion.example_cutter import ExampleCutter
from monoloc.fusion.parameters import FusionParameters
from monoloc.fusion.place_labeler import label_example
from monoloc.fusion.segmenter import SpeechSegment
from monoloc.fusion.speaker_ids import update_speaker_id
from monoloc.fusion.speakers import Speaker, SpeakerRegistry, SpeechExample
from monoloc.records import Track, WeightedSum
from monoloc.room.memory import RoomMemory

CANDIDATE_REFRESH_S = 0.5  # unless tracks or places come or go
TURN_EXPIRY_S = 2.5  # without voice models, lips are still pooled over one turn
SECOND_TALKER_LOG_PRIOR = -0.8


class TalkerTracker:
    def __init__(self, config: Config, room: RoomMemory, parameters: FusionParameters) -> None:
        self._config, self._room, self._parameters = config, room, parameters
        self.mouths = MouthHistory(parameters.activity)
        self.lip_sync = LipSyncCue(self.mouths, parameters.lip_sync)
        self._activity = MouthActivityCue(self.mouths, parameters.activity)
        self._place_cue = PlaceCue(room, parameters.place)
        cues: list[TalkerCue] = [
            self.lip_sync,
            self._activity,
            self._place_cue,
            RangeCue(room, parameters.range),
        ]
        self._cues = [cue for cue in cues if cue.name not in parameters.disabled_cues]
        expiry_s = parameters.speaker.expiry_s if config.talker.voice_models else TURN_EXPIRY_S
        self.registry = SpeakerRegistry(replace(parameters.speaker, expiry_s=expiry_s))
        self.speaker_ids: dict[int, int] = {}  # by the id of the associated track
        self._estimator = TalkerEstimator(self._cues, self.registry, parameters)
        self._cutter = ExampleCutter(parameters.speaker)
        self._candidates = CandidateSet((), (), frozenset(), config, parameters.prior)
        self._candidates_s = self._segment_end_s = -math.inf
        self._previous_speaker: Speaker | None = None
        self._confident_talker: tuple[object, object] = None, None

    def process_segment(self, segment: SpeechSegment, tracks: tuple[Track, ...]) -> TalkerEstimate:
        self.advance_clock(segment.end_s - segment.speech_stats.seconds)
        self._segment_end_s = segment.end_s
        candidates = self._update_candidates(tracks, segment.end_s)
        outputs = {cue.name: cue.process_segment(segment, candidates) for cue in self._cues}
        estimate = self._estimator.estimate_talker(segment, candidates, outputs)
        self._place_cue.update_impostors(candidates, estimate.candidate_posteriors)
        if not estimate.is_uncertain and self._detect_talker_change(estimate):
            self._cutter.flush()  # it holds the end of one turn and the start of the next
            self._previous_speaker = None
        self._learn_example(self._cutter.add_segment(segment, tracks, outputs))
        return estimate if self._config.talker.voice_models else estimate._replace(speaker_id=None)

    def advance_clock(self, time_s: float) -> None:
        """End the current example after a pause, and remove expired speakers."""
        if self.registry.remove_expired(time_s):
            self._release_removed_speakers()
        if time_s - self._segment_end_s > self._parameters.speaker.max_example_pause_s:
            self._learn_example(self._cutter.flush())
            self._previous_speaker = None

    def discard_unlearned_speech(self) -> None:
        self._cutter.flush()
        for speaker in self.registry.speakers:
            speaker.pending_examples.clear()

    def process_device_turn(self) -> None:
        self.discard_unlearned_speech()
        for speaker in self.registry.speakers:
            speaker.predates_turn = True

    def get_last_track_id(self, speaker_id: int | None) -> int | None:
        return max(
            (k for k, value in self.speaker_ids.items() if value == speaker_id), default=None
        )

    def clear_speakers(self) -> None:
        self.discard_unlearned_speech()
        self.registry.clear_speakers()
        self._release_removed_speakers()

    def compute_place_llrs(self, speaker: Speaker | None) -> dict[int, float]:
        """Return the LLR by place id, from the last second and from all turns of `speaker`."""
        pooled = self._compute_pooled_place_llrs(speaker) if speaker else {}
        return {k: llr + pooled.get(k, 0.0) for k, llr in self._place_cue.recent_llrs.items()}

    def compute_lip_probability(self, track_id: int) -> float:
        """Return the probability that a track speaks, from its mouth alone, as in an overlap."""
        log_odds = SECOND_TALKER_LOG_PRIOR + self._activity.llrs.get(track_id, -math.inf)
        return 0.5 + 0.5 * math.tanh((log_odds + self.lip_sync.recent_llrs.get(track_id, 0.0)) / 2)

    def _release_removed_speakers(self) -> None:
        """Drop every reference to a removed speaker, so that its voice model is freed."""
        self._update_speaker_ids()
        self._estimator.update_priors(self._candidates)
        self._previous_speaker, self._confident_talker = None, (None, None)

    def _compute_pooled_place_llrs(self, speaker: Speaker) -> dict[int, float]:
        return self._place_cue.compute_place_llrs(speaker.statistics.get(PlaceCue.name, {}))

    def _update_candidates(self, tracks: tuple[Track, ...], time_s: float) -> CandidateSet:
        visible = self.mouths.get_visible_states(time_s)
        hidden = frozenset(t.id for t in tracks if t.has_mouth and t.id not in visible)
        old = self._candidates
        if (
            old.places is not self._room.places
            or old.hidden_mouth_ids != hidden
            or [t.id for t in old.tracks] != [t.id for t in tracks]
            or (tracks and time_s - self._candidates_s > CANDIDATE_REFRESH_S)
        ):
            self._candidates_s = time_s
            self._candidates = CandidateSet(
                tracks, self._room.places, hidden, self._config, self._parameters.prior
            )
        return self._candidates

    def _detect_talker_change(self, estimate: TalkerEstimate) -> bool:
        talker = estimate.speaker and estimate.speaker.id, estimate.talker.key[0]
        previous, self._confident_talker = self._confident_talker, talker
        pairs = zip(previous, talker, strict=True)
        return any(old is not None and new is not None and old != new for old, new in pairs)

    def _learn_example(self, example: SpeechExample | None) -> None:
        if example is None:
            return
        if not self._config.talker.voice_models:
            example.speech_stats = replace(example.speech_stats, voice=WeightedSum())
        self._room.update_trust_from_speech(example.speech_stats)
        speaker = self.registry.assign_example(example, self._segment_end_s, self._previous_speaker)
        self._previous_speaker = speaker
        if speaker is None:
            return
        candidates = self._candidates
        posteriors = self._estimator.compute_association(speaker, candidates, visual_only=True)
        place_llrs = self._compute_pooled_place_llrs(speaker)
        label_example(self._room, example, speaker, candidates, posteriors, place_llrs)
        visible_ids = {track.id for track in candidates.tracks}
        update_speaker_id(speaker, self.registry.speakers, visible_ids, self._parameters.speaker)
        self._update_speaker_ids()

    def _update_speaker_ids(self) -> None:
        if self._config.talker.voice_models:
            speakers = sorted(self.registry.speakers, key=lambda speaker: speaker.seconds)
            self.speaker_ids = {s.track_id: s.id for s in speakers if s.track_id is not None}
