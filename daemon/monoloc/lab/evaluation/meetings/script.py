"""A staged meeting: talker clips at known positions, each convolved with a measured RIR."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import cv2
import numpy as np

from monoloc.lab.data.audio_corpus import load_samples
from monoloc.lab.simulation.audio_mixing import apply_rir, draw_excerpt, scale_to_level
from monoloc.lab.simulation.staged_video import (
    FaceClip,
    FacePosition,
    VideoRenderer,
    render_backdrop,
)
from monoloc.records import (
    SAMPLE_RATE_HZ,
    STEP_SAMPLES,
    AudioBlock,
    Float32Array,
    Frame,
    get_arrival_time_s,
)

FOV_DEG = 60.0
TURN_SAMPLES = 4 * SAMPLE_RATE_HZ
SPEECH_DBFS, NOISE_DBFS = -28.0, -58.0
SENSOR_NOISE_SIGMA = 2.0  # grey levels
SWAY_M = 0.015


@dataclass(frozen=True)
class Participant:
    clip: FaceClip
    position: FacePosition
    rir: Float32Array


@dataclass(frozen=True)
class Turn:
    start_s: float
    samples: Float32Array  # before convolution
    rir: Float32Array
    participant_index: int | None  # None for a loudspeaker
    clip_offset_s: float = 0.0
    is_first: bool = False  # of this participant

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / SAMPLE_RATE_HZ

    @cached_property
    def onset_s(self) -> float:
        """The time of the first 10 ms frame within 15 dB of the loudest."""
        hop = SAMPLE_RATE_HZ // 100
        frames = self.samples[: len(self.samples) // hop * hop].reshape(-1, hop)
        power = np.square(frames).sum(axis=1)
        return self.start_s + int(np.argmax(power > power.max() / 30)) / 100


@dataclass(frozen=True)
class Meeting:
    """A "still" listener sways on the last frame of its turn; a "mouthing" one keeps playing."""

    participants: Sequence[Participant]
    seed: int
    turns: tuple[Turn, ...] = ()
    listeners: Literal["still", "mouthing"] = "still"
    size: tuple[int, int] = (640, 480)
    fps: float = 25
    camera_lag_s: float = 0.0
    dark_from_s: float = math.inf
    pan_start_s: float = math.inf
    pan_deg: float = 20.0

    @property
    def end_s(self) -> float:
        return self.turns[-1].end_s + 0.6 if self.turns else 1.0

    def get_pan_deg(self, time_s: float) -> float:
        return self.pan_deg * min(max((time_s - self.pan_start_s) / 0.4, 0), 1)

    def add_turns(self, duration_s: float, speech: Float32Array | None = None) -> Self:
        """Return a copy with `duration_s` more of turns, from `speech` or else from the clips."""
        rng = np.random.default_rng([self.seed, len(self.turns)])
        meeting, until_s = self, self.end_s + duration_s
        while meeting.end_s < until_s:
            previous = meeting.turns[-1].participant_index if meeting.turns else None
            index = int(rng.choice([i for i in range(len(self.participants)) if i != previous]))
            participant = self.participants[index]
            start_s = meeting.end_s - rng.uniform(0, 0.5)
            offset_s = meeting._get_clip_time_s(index, start_s)
            if speech is None:
                start_index = round(offset_s * SAMPLE_RATE_HZ)
                samples = load_samples(participant.clip.path)[
                    start_index : start_index + TURN_SAMPLES
                ]
            else:
                samples = draw_excerpt(speech, TURN_SAMPLES, rng)
            is_first = all(turn.participant_index != index for turn in meeting.turns)
            turn = Turn(start_s, samples, participant.rir, index, offset_s, is_first)
            meeting = replace(meeting, turns=(*meeting.turns, turn))
        return meeting

    def add_loudspeaker_turn(self, speech: Float32Array, rir: Float32Array) -> Self:
        rng = np.random.default_rng([self.seed, len(self.turns)])
        samples = draw_excerpt(speech, TURN_SAMPLES, rng)
        return replace(self, turns=(*self.turns, Turn(self.end_s, samples, rir, None)))

    def generate_inputs(self) -> Iterator[AudioBlock | Frame]:
        return heapq.merge(self._generate_frames(), self._generate_blocks(), key=get_arrival_time_s)

    def _get_clip_time_s(self, index: int, time_s: float) -> float:
        """Return the playback time of a clip, which runs during its turns and then restarts."""
        started = [
            turn
            for turn in self.turns
            if turn.participant_index == index and turn.start_s <= time_s
        ]
        if not started:
            return 0.0
        turn = started[-1]
        clip_time_s = turn.clip_offset_s + min(time_s, turn.end_s) - turn.start_s
        is_near_end = clip_time_s > self.participants[index].clip.duration_s - 1.5
        return 0.0 if time_s >= turn.end_s and is_near_end else clip_time_s

    def _get_face_state(self, index: int, time_s: float) -> tuple[FaceClip, float, FacePosition]:
        participant = self.participants[index]
        sway_deg = math.degrees(SWAY_M / participant.position.distance_m)
        position = replace(
            participant.position,
            angle_deg=participant.position.angle_deg + sway_deg * math.sin(1.3 * time_s + index),
            elevation_deg=sway_deg / 2 * math.sin(2.9 * time_s + 2 * index),
        )
        is_talking = any(
            turn.participant_index == index and turn.start_s <= time_s < turn.end_s
            for turn in self.turns
        )
        if self.listeners == "mouthing" and not is_talking:
            return participant.clip, time_s + index, position
        return participant.clip, self._get_clip_time_s(index, time_s), position

    def _generate_frames(self) -> Iterator[Frame]:
        rng = np.random.default_rng(self.seed)
        renderer = VideoRenderer(self.size, FOV_DEG, render_backdrop(self.seed))
        width, height = self.size
        noise = rng.normal(0, SENSOR_NOISE_SIGMA, (2 * height, width)).round().astype(np.int8)
        dark_image = np.full((height, width), 4, np.uint8)
        for time_s in np.arange(0, self.end_s, 1 / self.fps).tolist():
            scene_s = time_s - self.camera_lag_s
            faces = [self._get_face_state(i, scene_s) for i in range(len(self.participants))]
            is_lit = scene_s < self.dark_from_s
            pan_deg = self.get_pan_deg(scene_s)
            image = renderer.render_frame(faces, pan_deg) if is_lit else dark_image
            frame_noise = noise[(row := rng.integers(height)) : row + height]
            yield Frame(np.asarray(cv2.add(image, frame_noise, dtype=cv2.CV_8U), np.uint8), time_s)

    def _generate_blocks(self) -> Iterator[AudioBlock]:
        rng = np.random.default_rng(self.seed)
        noise = rng.standard_normal(round(self.end_s * SAMPLE_RATE_HZ), "f")
        mixture = scale_to_level(noise, NOISE_DBFS)
        for turn in self.turns:
            reverberant = apply_rir(np.pad(turn.samples, (0, SAMPLE_RATE_HZ // 2)), turn.rir)
            start_index = round(turn.start_s * SAMPLE_RATE_HZ)
            mixture[start_index : start_index + len(reverberant)] += scale_to_level(
                reverberant, SPEECH_DBFS + rng.uniform(-4, 4)
            )
        for start_index in range(0, len(mixture), STEP_SAMPLES):
            yield AudioBlock(
                mixture[start_index : start_index + STEP_SAMPLES], start_index / SAMPLE_RATE_HZ
            )
