"""Samples the people, rooms and voices of staged meetings from a data directory."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monoloc.errors import InputError
from monoloc.lab.data import audio_corpus
from monoloc.lab.data.audio_corpus import RirEntry, load_samples
from monoloc.lab.evaluation.meetings.scoring import CONFIG
from monoloc.lab.evaluation.meetings.script import Meeting, Participant
from monoloc.lab.simulation import audio_mixing
from monoloc.lab.simulation.staged_video import FacePosition, load_clips
from monoloc.records import Float32Array
from monoloc.vision.detection.fourier_hog import FourierHogDetector

ANGLES_DEG = -17.0, 1.0, 18.0


class MeetingSampler:
    """The tuning and test splits have disjoint people, rooms and voices.

    The test split has every second person, the `eval_only` rooms and the `dev` speech.
    """

    def __init__(self, data_directory: Path, *, tuning: bool) -> None:
        clip_directory = data_directory / "vision" / "talkers"
        clips = load_clips(clip_directory, FourierHogDetector.load(CONFIG.detector))
        people = sorted({clip.person for clip in clips})[0 if tuning else 1 :: 2]
        self._clips = [next(clip for clip in clips if clip.person == name) for name in people]
        if len(self._clips) < 3:
            raise InputError(f"{clip_directory} has clips of fewer than 6 people")

        self._rirs = [rir for rir in audio_corpus.list_rirs(data_directory) if rir.distance_m]
        self._use = "train_ok" if tuning else "eval_only"
        split = "train" if tuning else "dev"
        speech = [clip for clip in audio_corpus.list_clips(data_directory) if clip.split == split]
        self.speech: Float32Array = audio_mixing.join_clips(speech[:: len(speech) // 16 + 1], 80)

    def sample_meeting(self, seed: int) -> tuple[Meeting, Float32Array]:
        """Return three participants at 1.2 to 2.2 m without turns, and a loudspeaker's RIR."""
        rng = np.random.default_rng(seed)
        near = [
            rir for rir in self._rirs if rir.use == self._use and 1.2 < (rir.distance_m or 0) < 2.2
        ]
        rooms = _group_by_room(near, min_source_count=4)
        layouts = rooms[seed % len(rooms)]
        layout = layouts[rng.integers(len(layouts))]
        *rirs, loudspeaker = (layout[i] for i in rng.choice(len(layout), 4, replace=False))
        return self._create_meeting(rirs, seed), load_samples(loudspeaker.path)

    def sample_distant_meeting(self, seed: int) -> Meeting:
        """Return three participants at 2 to 5.6 m in 1080p, in a room of either split."""
        far = [rir for rir in self._rirs if 2 <= (rir.distance_m or 0) <= 5.6]
        layouts = [layout for room in _group_by_room(far, min_source_count=3) for layout in room]
        farthest = max(layouts, key=lambda layout: sum(rir.distance_m or 0 for rir in layout[:3]))
        return replace(self._create_meeting(farthest[:3], seed), size=(1920, 1080))

    def _create_meeting(self, rirs: Sequence[RirEntry], seed: int) -> Meeting:
        clips = [self._clips[(seed + 2 * index) % len(self._clips)] for index in range(3)]
        participants = [
            Participant(clip, FacePosition(angle_deg, rir.distance_m or 0), load_samples(rir.path))
            for clip, angle_deg, rir in zip(clips, ANGLES_DEG, rirs, strict=True)
        ]
        return Meeting(participants, seed)


def _group_by_room(rirs: Sequence[RirEntry], min_source_count: int) -> list[list[list[RirEntry]]]:
    """Return each room's layouts. A layout is the RIRs with one microphone and condition."""
    layouts = defaultdict(list)
    for rir in rirs:
        layouts[rir.room, rir.condition, rir.mic_id].append(rir)
    rooms = defaultdict(list)
    for (room, *_), layout in layouts.items():
        if len(layout) >= min_source_count:
            rooms[room].append(layout)
    if not rooms:
        raise InputError(f"no room has RIRs from {min_source_count} sources at a usable distance")
    return list(rooms.values())
