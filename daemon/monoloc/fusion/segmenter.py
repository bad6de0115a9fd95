"""Splits speech into the segments on which talker estimation runs, and bridges pauses."""

import math
from dataclasses import dataclass
from functools import cached_property

from monoloc.records import NO_SPEECH, STEP_S, AudioObservation, SpeechStats
from monoloc.room.place_model import PlaceFeatures, load_default_place_model

CONFIDENT_SEGMENT_STEPS = 3  # estimating at every step costs more, and helps only at a change
PAUSE_THRESHOLD = 0.38  # probability of speech
MAX_BRIDGE_STEPS = 10
BRIDGE_THRESHOLD = 0.9  # only clear speech earns a bridge, so that a cough gets none


@dataclass(frozen=True)
class SpeechSegment:
    """One or a few speech steps, assumed to have a single talker."""

    speech_stats: SpeechStats
    end_s: float
    pause_s: float = 0.0  # non-speech since the previous segment

    @cached_property
    def features(self) -> PlaceFeatures | None:
        """The input of place and speaker matching, computed once for both."""
        return load_default_place_model().normalizer.compute_features(self.speech_stats)


class SpeechSegmenter:
    def __init__(self) -> None:
        self._speech_stats = NO_SPEECH
        self._end_s = -math.inf
        self._pause_s = 0.0
        self._bridge_steps = 0
        self.speaking = False  # stays true through a pause within a turn

    def process_audio(
        self, observation: AudioObservation, *, is_uncertain: bool
    ) -> SpeechSegment | None:
        """Return the segment that `observation` ends: one step if uncertain or after a pause."""
        if observation.speech_probability > BRIDGE_THRESHOLD and observation.speaking:
            self._bridge_steps = min(self._bridge_steps + 1, MAX_BRIDGE_STEPS)
        self.speaking = observation.speaking or self._bridge_steps > 0
        if not observation.speaking:
            self._bridge_steps = max(self._bridge_steps - 1, 0)
            return self._flush_segment()
        gap_s, self._end_s = observation.time_s - self._end_s - STEP_S, observation.time_s
        follows_pause = gap_s > STEP_S / 2
        if follows_pause:
            self._pause_s += gap_s
        if observation.speech_probability < PAUSE_THRESHOLD:
            self._pause_s += STEP_S
        pending = self._speech_stats
        self._speech_stats = observation.speech_stats
        if pending.seconds:
            self._speech_stats += pending
        is_full = self._speech_stats.seconds > (CONFIDENT_SEGMENT_STEPS - 0.5) * STEP_S
        return self._flush_segment() if is_full or is_uncertain or follows_pause else None

    def end_speech(self) -> None:
        """Discard pending speech and the bridge, because the audio stopped or is suppressed."""
        self._speech_stats = NO_SPEECH
        self._bridge_steps = 0

    def _flush_segment(self) -> SpeechSegment | None:
        if not self._speech_stats.seconds:
            return None
        segment = SpeechSegment(self._speech_stats, self._end_s, self._pause_s)
        self._speech_stats, self._pause_s = NO_SPEECH, 0.0
        return segment
