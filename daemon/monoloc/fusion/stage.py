"""Fusion stage: combines audio and video observations by capture time into event payloads."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monoloc.audio.voice_model import VoiceEmbedding, load_default_voice_model
from monoloc.config.schema import Config
from monoloc.events import Payload, Talker
from monoloc.fusion.estimator import TalkerEstimate
from monoloc.fusion.event_builder import LocationBuilder, TracksBuilder
from monoloc.fusion.heading import HeadingTracker
from monoloc.fusion.parameters import FusionParameters
from monoloc.fusion.segmenter import PAUSE_THRESHOLD, SpeechSegment, SpeechSegmenter
from monoloc.fusion.talker_tracker import TalkerTracker
from monoloc.fusion.turn_builder import TurnBuilder
from monoloc.records import NO_SPEECH, AudioObservation, Track, VideoObservation
from monoloc.room.memory import RoomMemory
from monoloc_kernels.lip_sync import compute_log_mean_ratio

TRACKS_INTERVAL_S = 0.1
VIDEO_TIMEOUT_S = 1.0
AUDIO_TIMEOUT_S = 0.5


class TimedPayload(NamedTuple):
    """An event's payload and its capture time."""

    time_s: float
    payload: Payload


def warm_up() -> None:
    """Compile or load the kernels that only a known speaker would reach."""
    compute_log_mean_ratio(np.zeros((2, 1)), *np.ones((3, 1)))
    model = load_default_voice_model()
    embedding = VoiceEmbedding(np.ones(model.projection.shape[1], np.float32))
    model.compute_llrs(embedding, [embedding])


class FusionStage:
    """Clocked by audio: each speech step yields a payload that uses the newest video frame."""

    def __init__(
        self, config: Config, room: RoomMemory, parameters: FusionParameters | None = None
    ) -> None:
        parameters = parameters or FusionParameters()
        self.room = room
        self._axis_deg = config.camera.offset_deg
        self._segmenter = SpeechSegmenter()
        self._tracker = TalkerTracker(config, room, parameters)
        self._heading = HeadingTracker()
        self._tracks_builder = TracksBuilder(config)
        self._location_builder = LocationBuilder(config.distance, room, parameters.filter)
        self._turn_builder = TurnBuilder()
        self._video = VideoObservation(-math.inf, ())
        self._estimate: TalkerEstimate | None = None
        self._speech_reported = False
        self._now_s = self._tracks_due_s = 0.0
        self._last_audio_s = self._suppressed_until_s = -math.inf

    @property
    def suppressed(self) -> bool:
        return self._now_s < self._suppressed_until_s

    @property
    def camera_lag_s(self) -> float | None:
        return self._tracker.lip_sync.lag_s

    def suppress_until(self, until_s: float) -> None:
        """Disable talker reports and learning until `until_s`."""
        self._suppressed_until_s = until_s

    def clear_speakers(self) -> None:
        """Delete all voice models, and the bearings that belong to them."""
        self._tracker.clear_speakers()
        self._heading.clear_bearings()
        self._estimate = None

    def process_heading(self, yaw_deg: float, time_s: float) -> None:
        """Take the device's yaw, positive to the left of any fixed direction."""
        if self._heading.process_heading(yaw_deg, time_s):
            self.room.update_view(None, turning=True)
            self._tracker.process_device_turn()

    def process_video(self, observation: VideoObservation) -> list[TimedPayload]:
        if observation.projection and observation.projection is not self._video.projection:
            self.room.set_projection(observation.projection)
        self._video = observation
        self._tracker.mouths.process_video(observation, speaking=self._segmenter.speaking)
        self._heading.process_video(observation, self._tracker.speaker_ids)
        self.room.update_view(observation.background_descriptor, observation.turning)
        if observation.turning:
            self._tracker.process_device_turn()
        if observation.time_s < self._tracks_due_s:
            return []
        self._tracks_due_s = max(self._tracks_due_s + TRACKS_INTERVAL_S, observation.time_s)
        people = self._tracks_builder.build_payload(
            observation, self._compute_speaking_probabilities(), self._tracker.speaker_ids
        )
        return [TimedPayload(observation.time_s, people)]

    def process_audio(self, observation: AudioObservation) -> list[TimedPayload]:
        time_s = self._now_s = self._last_audio_s = observation.time_s
        if self.suppressed:  # treat as non-speech
            self._segmenter.end_speech()
            self._tracker.discard_unlearned_speech()
            observation = AudioObservation(time_s, False, 0.0, observation.log_mel, NO_SPEECH)
        tracks = self._video.tracks if time_s - self._video.time_s < VIDEO_TIMEOUT_S else ()
        self._tracker.lip_sync.process_audio(observation)
        is_uncertain = self._estimate is None or self._estimate.is_uncertain
        if segment := self._segmenter.process_audio(observation, is_uncertain=is_uncertain):
            self._process_segment(segment, tracks)
        elif not observation.speaking:
            self._tracker.advance_clock(time_s)
        if not self._segmenter.speaking or self._estimate is None:
            self._estimate = None
            return self._add_timestamps(
                [*self._end_speech(), *self._turn_builder.advance_clock(time_s)]
            )
        talker, ignored = (
            self._location_builder.build_payload(tracks, time_s),
            self._estimate.ignored,
        )
        payloads: list[Payload] = self._end_speech() if ignored else [talker]
        self._speech_reported = not ignored
        if observation.speech_probability > PAUSE_THRESHOLD:
            payloads += self._turn_builder.add_speech(talker, ignored, time_s)
        return self._add_timestamps(payloads)

    def advance_clock(self, time_s: float) -> list[TimedPayload]:
        """Advance to `time_s` without audio, and end speech after `AUDIO_TIMEOUT_S`."""
        self._now_s = time_s
        if time_s - self._last_audio_s <= AUDIO_TIMEOUT_S:
            return []
        self._tracker.advance_clock(time_s)
        return self.flush()

    def flush(self) -> list[TimedPayload]:
        """End any ongoing speech at the end of the audio stream."""
        self._segmenter.end_speech()
        self._estimate = None
        return self._add_timestamps([*self._end_speech(), *self._turn_builder.flush()])

    def _process_segment(self, segment: SpeechSegment, tracks: tuple[Track, ...]) -> None:
        estimate = self._estimate = self._tracker.process_segment(segment, tracks)
        extrapolated = None
        if estimate.talker.track is None:
            track_id = self._tracker.get_last_track_id(estimate.speaker_id)
            if track_id is not None:
                extrapolated = self._heading.extrapolate_position(
                    track_id, self._axis_deg, segment.end_s
                )
        place_llrs = self._tracker.compute_place_llrs(estimate.speaker)
        self._location_builder.update_talker(estimate, segment, place_llrs, extrapolated)

    def _end_speech(self) -> list[Payload]:
        was_reported, self._speech_reported = self._speech_reported, False
        return [Talker(speaking=False)] if was_reported else []

    def _add_timestamps(self, payloads: Iterable[Payload]) -> list[TimedPayload]:
        return [TimedPayload(self._now_s, payload) for payload in payloads]

    def _compute_speaking_probabilities(self) -> dict[int, float]:
        """Return each track's speaking probability. In overlapped speech the sum exceeds 1."""
        if self.suppressed or self._video.time_s - self._last_audio_s > AUDIO_TIMEOUT_S:
            return {}
        speaking = {track.id: 0.0 for track in self._video.tracks}
        if self._estimate and not self._estimate.ignored:
            for track_id, posterior in self._estimate.track_posteriors.items():
                speaking[track_id] = max(posterior, self._tracker.compute_lip_probability(track_id))
        return speaking
