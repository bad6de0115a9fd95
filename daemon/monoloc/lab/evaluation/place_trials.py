"""Generates trials: enrollment examples and test utterances from known positions."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monoloc.errors import InputError
from monoloc.lab.data import audio_corpus
from monoloc.lab.data.audio_corpus import RirEntry, load_samples
from monoloc.lab.simulation import audio_mixing, utterances
from monoloc.lab.simulation.rir import Pose, SimulatedRoom
from monoloc.records import SAMPLE_RATE_HZ, AudioObservation, Float32Array, SpeechStats
from monoloc.tools.enrollment import split_examples

ENROLLMENT_S = 30
TESTS_PER_PLACE = 40

_POSITIONS_M = [(2.0, 0.8, 1.2), (2.0, 2.4, 1.2), (3.2, 0.8, 1.2), (3.2, 2.4, 1.2)]
_HEAD_SIGMA_M = 0.08
_LINE_STEP_M = 0.03

RirSequence = Iterator[Float32Array]  # one RIR per utterance
Steps = list[AudioObservation]  # one utterance


@dataclass(frozen=True)
class Enrollment:
    examples: list[list[SpeechStats]]  # for each place
    voices: list[int]
    new_voices: list[int]  # speakers absent from `examples`


@dataclass(frozen=True)
class Trial:
    """For each place, its enrollment examples and its test utterances."""

    examples: list[list[SpeechStats]]
    tests: list[list[Steps]]


@dataclass(frozen=True)
class Condition:
    snr_db: float = 30
    real_noise: bool = False  # in test utterances only; otherwise white noise
    webcam: bool = False


class TrialGenerator:
    """Uses the `dev` speakers, the `eval_only` rooms and the test noises."""

    def __init__(self, data_directory: Path) -> None:
        clips = [clip for clip in audio_corpus.list_clips(data_directory) if clip.split == "dev"]
        speech = utterances.group_speech_by_speaker(clips, 2 * ENROLLMENT_S)
        if len(speech) < 6:
            raise InputError(f"{data_directory} needs 6 dev speakers with 60 s of speech each")
        self._test_speech = [audio[ENROLLMENT_S * SAMPLE_RATE_HZ :] for audio in speech.values()]
        self._enrollment_speech = [
            audio_mixing.join_clips(
                (clip for clip in clips if clip.speaker == speaker), ENROLLMENT_S
            )
            for speaker in speech
        ]
        self._noises = audio_corpus.load_noises(data_directory, "test")
        self._rng = np.random.default_rng(0)
        self._rooms = defaultdict(list)
        for rir in audio_corpus.list_rirs(data_directory):
            if rir.use == "eval_only":
                self._rooms[rir.room].append(rir)

    def list_measured_rooms(self) -> dict[str, list[RirEntry]]:
        """Return the RIRs of the middle microphone, for each room with over 3 known positions."""
        rooms = {}
        for name, rirs in self._rooms.items():
            microphones = sorted({rir.mic_id for rir in rirs})
            selected = [rir for rir in rirs if rir.mic_id == microphones[len(microphones) // 2]]
            if len(selected) > 3 and all(
                None not in (rir.distance_m, rir.azimuth_deg) for rir in selected
            ):
                rooms[name] = selected
        return rooms

    def list_moved_microphones(self, positions: Sequence[RirEntry]) -> dict[str, list[RirEntry]]:
        """Return the RIRs of the same sources at each microphone with a lower `mic_id`."""
        selected: dict[str, dict[str, RirEntry]] = defaultdict(dict)
        for rir in self._rooms[positions[0].room]:
            selected[rir.mic_id][rir.source_id] = rir
        return {
            microphone: [rirs[position.source_id] for position in positions]
            for microphone, rirs in sorted(selected.items(), reverse=True)
            if microphone < positions[0].mic_id
            and all(position.source_id in rirs for position in positions)
        }

    def create_enrollment(
        self, positions: Sequence[RirEntry], *, webcam: bool = False
    ) -> Enrollment:
        """Enroll every position, cycling through half of the speakers."""
        speakers = self._rng.permutation(len(self._test_speech))
        enrolling, others = np.array_split(speakers, 2)
        examples = []
        for position, speaker in zip(positions, itertools.cycle(enrolling)):
            audio = audio_mixing.apply_rir(
                self._enrollment_speech[speaker], load_samples(position.path)
            )
            audio = audio_mixing.scale_to_level(self._add_noise(audio, Condition()), -26)
            selected = utterances.process_without_range(
                utterances.apply_webcam_processing(audio) if webcam else audio
            )
            examples.append(split_examples(selected))
        return Enrollment(examples, enrolling.tolist(), others.tolist())

    def create_static_trial(
        self,
        enrollment: Enrollment,
        positions: Sequence[RirEntry],
        condition: Condition,
        *,
        new_voices: bool = True,
    ) -> Trial:
        voices = enrollment.new_voices if new_voices else enrollment.voices
        tests = [
            self._render_tests(itertools.repeat(load_samples(position.path)), voices, condition)
            for position in positions
        ]
        return Trial(enrollment.examples, tests)

    def sample_simulated_positions(self) -> list[RirSequence]:
        """Return four positions in a room of 6.3 by 3.2 m with an RT60 of 0.35 s."""
        room = SimulatedRoom((6.3, 3.2, 2.7), 0.35, seed=self._draw_seed())
        microphone = Pose((0.4, self._rng.uniform(1.1, 1.5), 1.0))
        return [
            utterances.generate_moving_head_rirs(
                room, position, microphone, _HEAD_SIGMA_M, 0, self._draw_seed()
            )
            for position in _POSITIONS_M
        ]

    def sample_measured_positions(self) -> Iterator[list[RirSequence]]:
        """Yield four positions on each line of RIRs 3 cm apart. Heads move only along it."""
        for line in self._rooms.values():
            if len(line) >= 100 and len({rir.source_id for rir in line}) == 1:
                yield [
                    self._generate_line_rirs(line, (position + 0.5) * len(line) / 4)
                    for position in range(4)
                ]

    def create_moving_trial(self, positions: Sequence[RirSequence], *, new_voices: bool) -> Trial:
        """Enroll each position with its own speaker, whose head moves between utterances."""
        speakers = self._rng.permutation(len(self._test_speech))
        condition = Condition(snr_db=25)
        examples, tests = [], []
        for position, speaker in zip(positions, speakers, strict=False):
            excerpts = np.split(self._enrollment_speech[speaker], ENROLLMENT_S)
            selected = map(
                utterances.collect_speech_stats,
                self._process_utterances(excerpts, position, condition),
            )
            examples.append([sum(steps, SpeechStats()) for steps in selected if len(steps) > 5])
            voices = speakers[len(positions) :] if new_voices else [speaker]
            tests.append(self._render_tests(position, voices, condition))
        return Trial(examples, tests)

    def _render_tests(
        self, position: RirSequence, speakers: Iterable[int], condition: Condition
    ) -> list[Steps]:
        voices = itertools.islice(itertools.cycle(speakers), TESTS_PER_PLACE)
        dry = [
            audio_mixing.draw_excerpt(
                self._test_speech[voice], utterances.UTTERANCE_SAMPLES, self._rng
            )
            for voice in voices
        ]
        return self._process_utterances(dry, position, condition)

    def _process_utterances(
        self, excerpts: Sequence[Float32Array], position: RirSequence, condition: Condition
    ) -> list[Steps]:
        rendered = [
            utterances.render_utterance(dry, next(position), self._rng.uniform(-40, -20))
            for dry in excerpts
        ]
        rendered = [self._add_noise(utterance, condition) for utterance in rendered]
        if condition.webcam:
            rendered = [utterances.apply_webcam_processing(utterance) for utterance in rendered]
        return utterances.process_utterances(utterances.concatenate_utterances(rendered))

    def _add_noise(self, audio: Float32Array, condition: Condition) -> Float32Array:
        noise = self._rng.standard_normal(len(audio), np.float32)
        if condition.real_noise:
            noise = self._noises[self._rng.integers(len(self._noises))]
        return audio_mixing.add_noise(audio, noise, condition.snr_db, self._rng)

    def _generate_line_rirs(self, line: Sequence[RirEntry], centre: float) -> RirSequence:
        while True:
            step = round(self._rng.normal(centre, _HEAD_SIGMA_M / _LINE_STEP_M))
            yield load_samples(line[min(max(step, 0), len(line) - 1)].path)

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**31))


def compute_separation_m(first: RirEntry, second: RirEntry) -> float:
    positions = [
        (position.distance_m or 0) * np.exp(1j * math.radians(position.azimuth_deg or 0))
        for position in (first, second)
    ]
    return float(abs(positions[0] - positions[1]))
