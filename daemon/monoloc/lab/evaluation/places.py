"""Measures place identification, and the rejection of positions that are not enrolled."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, field_validator

from monoloc.config.schema import Config
from monoloc.errors import InputError
from monoloc.events import Talker
from monoloc.fusion.stage import FusionStage
from monoloc.lab.data.audio_corpus import RirEntry
from monoloc.lab.data.manifest import read_manifest
from monoloc.lab.evaluation.measurement import Measurement
from monoloc.lab.evaluation.place_trials import (
    ENROLLMENT_S,
    Condition,
    Trial,
    TrialGenerator,
    compute_separation_m,
)
from monoloc.lab.simulation.utterances import collect_speech_stats, process_without_range
from monoloc.media.reader import read_audio
from monoloc.records import STEP_S, AudioObservation, SpeechStats
from monoloc.room.memory import RoomMemory
from monoloc.terminal import track_progress
from monoloc.tools.enrollment import extract_file_examples

_STEPS_PER_S = round(1 / STEP_S)
_ROUND_COUNT = 3


class _RecordingRow(BaseModel):
    """A row of a user's manifest. A test whose `place` has no enrollment row expects null."""

    path: Path
    place: str = ""
    use: Literal["enrol", "enroll", "test"]

    @field_validator("use", mode="before")
    @classmethod
    def _normalize_case(cls, use: str) -> str:
        return use.lower()


def evaluate_recordings(config: Config, manifest: Path) -> Iterator[Measurement]:
    rows = read_manifest(manifest, _RecordingRow)
    spelling = {row.place.casefold(): row.place for row in reversed(rows)}
    rows = [row.model_copy(update={"place": spelling[row.place.casefold()]}) for row in rows]
    enrollments = [row for row in rows if row.use != "test"]
    if not 0 < len(enrollments) < len(rows):
        raise InputError(f"{manifest} needs rows whose use is enrol, and rows whose use is test")
    room = _create_room(
        config,
        {
            place: extract_file_examples([row.path for row in enrollments if row.place == place])
            for place in dict.fromkeys(row.place for row in enrollments)
        },
    )
    enrolled_names = {place.name for place in room.places}
    outcomes: dict[str | None, list[bool]] = {}
    for row in track_progress([row for row in rows if row.use == "test"], "Scoring recordings"):
        expected = row.place if row.place in enrolled_names else None
        events = _compute_events(config, room, process_without_range(read_audio(row.path)))
        sampled = events[_STEPS_PER_S - 1 :: _STEPS_PER_S]
        outcomes.setdefault(expected, []).extend(event.place == expected for event in sampled)
    for place, is_correct in outcomes.items():
        name = f"{place}: named" if place else "anywhere else: null"
        yield Measurement.from_outcomes(name, is_correct)


def evaluate_data(config: Config, data_directory: Path) -> Iterator[Measurement]:
    generator = TrialGenerator(data_directory)
    for room, positions in generator.list_measured_rooms().items():
        for result in _evaluate_static_talkers(config, generator, positions):
            yield result._replace(name=f"{room}, {len(positions)} positions, {result.name}")
    yield from _evaluate_moving_talkers(config, generator)


def _evaluate_static_talkers(
    config: Config, generator: TrialGenerator, positions: Sequence[RirEntry]
) -> Iterator[Measurement]:
    quiet, noisy = Condition(), Condition(snr_db=10, real_noise=True)
    create_trial = generator.create_static_trial
    enrollments = [generator.create_enrollment(positions) for _ in range(_ROUND_COUNT)]
    first_enrollment = enrollments[0]
    clean = [create_trial(enrollment, positions, quiet) for enrollment in enrollments]
    for enrollment_s in 30, 10:
        yield from _score_trials(f"{enrollment_s} s of enrollment", config, clean, enrollment_s)
    yield from _score_trials(
        "noise at 10 dB", config, [create_trial(first_enrollment, positions, noisy)]
    )
    webcam_enrollment = generator.create_enrollment(positions, webcam=True)
    webcam_trial = create_trial(webcam_enrollment, positions, replace(noisy, webcam=True))
    yield from _score_trials("noise at 10 dB, webcam processing", config, [webcam_trial])
    for microphone, rirs in generator.list_moved_microphones(positions).items():
        case = f"microphone moved from {positions[0].mic_id} to {microphone}"
        yield from _score_trials(case, config, [create_trial(first_enrollment, rirs, quiet)])
    same_voices = [create_trial(first_enrollment, positions, quiet, new_voices=False)]
    for voices, trials in ("new", clean), ("enrolled", same_voices):
        for name, outcomes in {
            "one place": _test_rejection(config, trials, positions, 1),
            "all other places": _test_rejection(config, trials, positions, None),
            "one place of 3 s": _test_rejection(config, trials[:1], positions, 1, enrollment_s=3),
        }.items():
            yield Measurement.from_outcomes(f"null 1 m from {name}, {voices} voices", outcomes)


def _evaluate_moving_talkers(config: Config, generator: TrialGenerator) -> Iterator[Measurement]:
    for voices, is_new in ("enrolled", False), ("new", True):
        trials = [
            generator.create_moving_trial(generator.sample_simulated_positions(), new_voices=is_new)
            for _ in range(2 * _ROUND_COUNT)
        ]
        case = f"4 simulated positions, moving heads, {voices} voices"
        yield from _score_trials(case, config, trials)
        yield Measurement.from_outcomes(
            f"{case}: null at the position left out", _test_leave_one_out(config, trials)
        )
        measured = [
            generator.create_moving_trial(positions, new_voices=is_new)
            for positions in generator.sample_measured_positions()
        ]
        case = f"4 measured positions, moving heads, {voices} voices"
        yield from _score_trials(case, config, measured)
    for speech_s, enrollment_s in (0.12, 30), (0.32, 30), (1, 1), (1, 3), (1, 10):
        case = f"simulated, new voices, {speech_s} s after {enrollment_s} s of enrollment"
        yield from _score_trials(case, config, trials, enrollment_s, speech_s)
    for count in 3, 10, 100:
        yield Measurement(f"one match, {count} places", _time_match_us(config, trials, count), "µs")


def _create_room(config: Config, examples: Mapping[str, Sequence[SpeechStats]]) -> RoomMemory:
    """Disable learning, so that test speech does not adapt the places."""
    room = RoomMemory(config.places.model_copy(update={"learn": False}))
    for name, place_examples in examples.items():
        room.enroll_place(name, place_examples, distance_m=2)
    return room


def _enroll_trial(
    config: Config, trial: Trial, indices: Iterable[int], enrollment_s: float = ENROLLMENT_S
) -> RoomMemory:
    """Enroll the places at `indices`, each from its first `enrollment_s` and named by its index."""
    examples = {}
    for index in indices:
        count = round(len(trial.examples[index]) * enrollment_s / ENROLLMENT_S)
        examples[str(index)] = trial.examples[index][: max(1, count)]
    return _create_room(config, examples)


def _compute_events(
    config: Config, room: RoomMemory, observations: Iterable[AudioObservation]
) -> list[Talker]:
    """Return the event at each speech step, from a new fusion stage without video."""
    fusion = FusionStage(config, room)
    payloads = (timed.payload for step in observations for timed in fusion.process_audio(step))
    return [payload for payload in payloads if isinstance(payload, Talker) and payload.speaking]


def _compute_final_event(
    config: Config, room: RoomMemory, utterance: list[AudioObservation], speech_s: float = 1
) -> Talker:
    """Return the last event within `speech_s` of speech."""
    events = _compute_events(config, room, utterance)[: round(speech_s / STEP_S)]
    return events[-1] if events else Talker(speaking=False)


def _score_trials(
    case: str,
    config: Config,
    trials: Iterable[Trial],
    enrollment_s: float = ENROLLMENT_S,
    speech_s: float = 1,
) -> Iterator[Measurement]:
    is_correct, is_confident_error = [], []
    for trial in trials:
        room = _enroll_trial(config, trial, range(len(trial.examples)), enrollment_s)
        for index, tests in enumerate(trial.tests):
            for event in (_compute_final_event(config, room, test, speech_s) for test in tests):
                is_correct.append(event.place == str(index))
                is_error = event.place not in (None, str(index))
                is_confident_error.append(is_error and (event.confidence or 0) > 0.9)
    yield Measurement.from_outcomes(f"{case}: correct", is_correct)
    yield Measurement.from_outcomes(f"{case}: wrong and over 0.9", is_confident_error)


def _test_rejection(
    config: Config,
    trials: Iterable[Trial],
    positions: Sequence[RirEntry],
    max_place_count: int | None,
    enrollment_s: float = ENROLLMENT_S,
) -> Iterator[bool]:
    """Yield whether each test gets null, with the nearest places beyond 1 m enrolled."""
    for trial in trials:
        for position, tests in zip(positions, trial.tests, strict=True):
            by_distance = sorted(
                (compute_separation_m(position, other), index)
                for index, other in enumerate(positions)
            )
            if indices := [index for distance_m, index in by_distance if distance_m >= 1]:
                room = _enroll_trial(config, trial, indices[:max_place_count], enrollment_s)
                yield from (
                    _compute_final_event(config, room, test).place is None for test in tests
                )


def _test_leave_one_out(config: Config, trials: Iterable[Trial]) -> Iterator[bool]:
    """Yield whether each test gets null, with every position enrolled except its own."""
    for trial in trials:
        for index, tests in enumerate(trial.tests):
            room = _enroll_trial(config, trial, (i for i in range(len(trial.tests)) if i != index))
            yield from (_compute_final_event(config, room, test).place is None for test in tests)


def _time_match_us(config: Config, trials: Sequence[Trial], place_count: int) -> float:
    places = [examples for trial in trials for examples in trial.examples]
    room = _create_room(config, {str(i): places[i % len(places)] for i in range(place_count)})
    utterances = [utterance for tests in trials[0].tests for utterance in tests]
    queries = [sum(collect_speech_stats(utterance), SpeechStats()) for utterance in utterances] * 5
    room.compute_place_llrs(queries[0])
    start_s = time.thread_time()
    for query in queries:
        room.compute_place_llrs(query)
    return 1e6 * (time.thread_time() - start_s) / len(queries)
