"""The `/humans/` topics of REP-155 that need no audio or image.

A part of a topic name cannot start with a digit, so the ids are "track7" and "speaker3".
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from monoloc.consumers.ros_bridge import geometry
from monoloc.events import Person, Talker
from monoloc.ros import messages
from monoloc.ros.domain import DomainMembership
from monoloc.ros.topics import TopicPublisher

VOICE_TIMEOUT_S = 60.0  # without speech, until a voice is no longer tracked
VOICE_LIST_INTERVAL_S = 1.0

_FACE, _VOICE = 2, 4  # the constants of hri_msgs/IdsMatch


@dataclass
class _Voice:
    is_speaking: TopicPublisher
    last_speech_s: float = -math.inf
    face_id: str | None = None
    match_confidence: float = 0.0


class HumanTopics:
    """Faces, voices and their matches. A person manager derives `/humans/persons/` from them."""

    def __init__(self, membership: DomainMembership, transforms: TopicPublisher) -> None:
        self._advertise = partial(TopicPublisher, membership)
        self._face_list = self._advertise("/humans/faces/tracked", messages.IdsList)
        self._voice_list = self._advertise("/humans/voices/tracked", messages.IdsList)
        self._matches = self._advertise("/humans/candidate_matches", messages.IdsMatch)
        self._transforms = transforms
        self._face_rois: dict[str, TopicPublisher] = {}
        self._voices: dict[str, _Voice] = {}
        self._last_voice_id = ""
        self._voice_list_due_s = -math.inf

    def publish_tracks(self, people: Sequence[Person], header: messages.Header) -> None:
        faces = {f"track{person.track}": person for person in people}
        roi_type = messages.NormalizedRegionOfInterest2D
        self._face_rois = {
            face_id: self._face_rois.get(face_id)
            or self._advertise(f"/humans/faces/{face_id}/roi", roi_type)
            for face_id in faces
        }
        self._face_list.publish(messages.IdsList(header, list(faces)))
        transforms = []
        for face_id, person in faces.items():
            if person.box:
                box = (min(max(edge, 0.0), 1.0) for edge in person.box)
                self._face_rois[face_id].publish(roi_type(header, *box, 1.0))
            if position_m := geometry.compute_position_m(person):
                transforms.append(geometry.build_transform(header, f"face_{face_id}", position_m))
        if transforms:
            self._transforms.publish(messages.TFMessage(transforms))

    def publish_speech(self, talker: Talker, header: messages.Header | None) -> None:
        if talker.speaker is None:
            self.publish_silence()
            return
        voice_id = f"speaker{talker.speaker}"
        if voice_id not in self._voices:
            topic = f"/humans/voices/{voice_id}/is_speaking"
            self._voices[voice_id] = _Voice(self._advertise(topic, messages.Bool, latched=True))
            self._voice_list_due_s = -math.inf
        self._voices[voice_id].last_speech_s = time.monotonic()
        if voice_id != self._last_voice_id and (
            previous_voice := self._voices.get(self._last_voice_id)
        ):
            previous_voice.is_speaking.publish(messages.Bool(False))
        self._last_voice_id = voice_id
        self._voices[voice_id].is_speaking.publish(messages.Bool(True))
        if talker.track is not None and talker.confidence:
            self._publish_match(voice_id, f"track{talker.track}", round(talker.confidence, 1))
        if header and (position_m := geometry.compute_position_m(talker)):
            transform = geometry.build_transform(header, f"voice_{voice_id}", position_m)
            self._transforms.publish(messages.TFMessage([transform]))

    def publish_silence(self) -> None:
        for voice in self._voices.values():
            voice.is_speaking.publish(messages.Bool(False))
            voice.match_confidence = 0.0  # so that the next turn repeats the match

    def update_voices(self, header: messages.Header) -> None:
        """Expire silent voices, and publish the list of the others if it is due."""
        if (now_s := time.monotonic()) >= self._voice_list_due_s:
            self._voice_list_due_s = now_s + VOICE_LIST_INTERVAL_S
            self._voices = {
                voice_id: voice
                for voice_id, voice in self._voices.items()
                if now_s - voice.last_speech_s < VOICE_TIMEOUT_S
            }
            self._voice_list.publish(messages.IdsList(header, list(self._voices)))

    def _publish_match(self, voice_id: str, face_id: str, confidence: float) -> None:
        voice = self._voices[voice_id]
        if voice.face_id not in (None, face_id):  # a confidence of 0 removes a match
            self._matches.publish(messages.IdsMatch(voice_id, _VOICE, voice.face_id, _FACE, 0.0))
        if (voice.face_id, voice.match_confidence) != (face_id, confidence):
            self._matches.publish(messages.IdsMatch(voice_id, _VOICE, face_id, _FACE, confidence))
        voice.face_id, voice.match_confidence = face_id, confidence
