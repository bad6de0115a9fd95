"""Speakers, turns and headings, on the demo scene and on synthetic talker estimates."""

import weakref
from dataclasses import replace
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc.demo.script import LEFT, MIDDLE, POSITIONS, RIGHT
from monoloc.events import People, SpeakingTurn, Talker
from monoloc.fusion.estimator import _find_impossible_states
from monoloc.fusion.heading import HeadingTracker
from monoloc.fusion.parameters import SpeakerParameters
from monoloc.fusion.speakers import Speaker, SpeakerRegistry, SpeechExample
from monoloc.fusion.turn_builder import TurnBuilder
from monoloc.records import STEP_S, Box, SpeechStats, Track, VideoObservation, WeightedSum
from monoloc_kernels.fingerprint import FINGERPRINT_SIZE
from support.meeting import (
    DARK_FROM_S,
    SCENE,
    create_fusion,
    get_observations,
    is_at_position,
    pair_with_true_positions,
    run_fusion,
    transform_tracks,
)


def select_payloads(payloads, kind):
    return [payload for _, payload in payloads if isinstance(payload, kind)]


def get_speaker_ids(payloads, position):
    return [event.speaker for _, event in pair_with_true_positions(payloads, position)]


def shift_time(observations, offset_s):
    def shift_observation(observation):
        if not isinstance(observation, VideoObservation):
            return replace(observation, time_s=observation.time_s + offset_s)
        tracks = [
            replace(t, last_visible_s=t.last_visible_s + offset_s) for t in observation.tracks
        ]
        return replace(observation, time_s=observation.time_s + offset_s, tracks=tuple(tracks))

    return list(map(shift_observation, observations))


def test_each_person_keeps_one_speaker_id_in_locations_and_tracks():
    payloads = run_fusion(create_fusion(), get_observations())
    ids = {}
    for position in POSITIONS:
        known = list(filter(None, get_speaker_ids(payloads, position)))
        ids[position] = max(known, key=known.count)
        assert known.count(ids[position]) > 0.9 * len(known)
    assert len(set(ids.values())) == 3
    people = [p for p in select_payloads(payloads, People) if len(p.tracks) == 3][-1]
    for person in people.tracks:
        assert person.speaker == next(ids[p] for p in POSITIONS if is_at_position(p, person))
        assert 0 < person.box[0] < person.box[2] < 1


def test_without_voice_models_lips_still_select_the_talker_and_speaker_is_null():
    fusion = create_fusion(talker={"voice_models": False})
    payloads = run_fusion(fusion, get_observations(), until_s=DARK_FROM_S)
    assert np.mean([is_at_position(*pair) for pair in pair_with_true_positions(payloads)]) > 0.85
    assert {event.speaker for event in select_payloads(payloads, Talker)} == {None}
    assert {p.speaker for e in select_payloads(payloads, People) for p in e.tracks} == {None}


@pytest.mark.parametrize(
    ("offset_s", "clear", "is_kept"), [(3000, False, True), (4000, False, False), (99, True, False)]
)
def test_speakers_expire_after_an_hour_or_when_cleared(offset_s, clear, is_kept):
    fusion = create_fusion()
    before = run_fusion(fusion, get_observations(), until_s=DARK_FROM_S)
    if clear:
        fusion.clear_speakers()
    after = run_fusion(fusion, shift_time(get_observations(), offset_s))
    old_ids, new_ids = ({e.speaker for e in select_payloads(p, Talker)} for p in (before, after))
    assert bool(old_ids & new_ids - {None}) == is_kept


@pytest.mark.parametrize("clear", [False, True])
def test_no_voice_model_stays_in_memory_after_expiry_or_clearing(clear):
    fusion = create_fusion()
    run_fusion(fusion, get_observations())
    speakers = [weakref.ref(speaker) for speaker in fusion._tracker.registry.speakers]
    assert len(speakers) >= 3
    if clear:
        fusion.clear_speakers()
    else:
        fusion.advance_clock(100.0)
        fusion.advance_clock(4000.0)
    assert not any(speaker() for speaker in speakers)


@pytest.mark.parametrize(("own_place_ids", "expected"), [({7}, [(1, 1)]), ({7, 9}, []), ((), [])])
def test_speaker_whose_places_are_out_of_use_is_not_at_the_place_of_another_face(
    own_place_ids, expected
):
    speaker = Speaker(1, 0.0, track_id=1, place_ids=frozenset(own_place_ids))
    neighbour = Speaker(2, 0.0, track_id=2, place_ids=frozenset({8}))
    candidates = SimpleNamespace(tracks=(), places=[SimpleNamespace(id=n) for n in (8, 9)])
    assert _find_impossible_states([speaker, neighbour], candidates) == expected


def test_speaker_count_is_bounded():
    rng, registry = np.random.default_rng(0), SpeakerRegistry(SpeakerParameters(max_count=5))
    for index in range(20):
        fingerprint = rng.normal(0, 1, FINGERPRINT_SIZE).astype(np.float32)
        speech = SpeechStats(1.0, fingerprint=WeightedSum(fingerprint, 1.0))
        registry.assign_example(SpeechExample((), (), speech), index, None)
    assert len(registry.speakers) == 5
    assert registry.speakers[-1].id > 10


def test_wrong_association_is_outvoted_and_its_place_is_retracted():
    def swap_mouths(observation):
        if not isinstance(observation, VideoObservation):
            return observation
        by_angle = sorted(observation.tracks, key=lambda track: track.angle_deg)
        pairs = zip(by_angle, by_angle[::-1], strict=True)
        tracks = [replace(track, mouth_opening=other.mouth_opening) for track, other in pairs]
        return replace(observation, tracks=tuple(tracks))

    fusion = create_fusion()
    lit = [observation for observation in get_observations() if observation.time_s < DARK_FROM_S]
    run_fusion(fusion, map(swap_mouths, lit), until_s=SCENE.timeline.turns[0].end_s + 0.6)
    assert [round(place.angle_deg / 10) for place in fusion.room.places] == [-2]
    for repeat in range(1, 4):
        run_fusion(fusion, shift_time(lit, repeat * DARK_FROM_S))
    dark = run_fusion(fusion, shift_time(get_observations(), 99), from_s=99 + DARK_FROM_S)
    events = pair_with_true_positions([(time_s - 99, payload) for time_s, payload in dark])
    assert np.mean([is_at_position(*pair) for pair in events]) > 0.85


def test_face_with_a_hidden_mouth_does_not_win_by_elimination():
    def hide_or_freeze(track, _):
        return replace(track, mouth_opening=None if is_at_position(MIDDLE, track) else 0.0)

    fusion = create_fusion()
    events = pair_with_true_positions(run_fusion(fusion, transform_tracks(hide_or_freeze)))
    assert {event.track for _, event in events} == {None}
    assert not fusion.room.places


def test_people_beyond_max_distance_yield_ignored_turns_and_no_location():
    far = max(POSITIONS, key=lambda position: position.distance_m)
    fusion = create_fusion(talker={"max_distance_m": 0.85 * far.distance_m})
    payloads = run_fusion(fusion, get_observations(), until_s=DARK_FROM_S)
    assert not any(is_at_position(far, event) for event in select_payloads(payloads, Talker))
    turns = select_payloads(payloads, SpeakingTurn)
    assert {turn.ignored for turn in turns if is_at_position(far, turn)} == {True}


def test_turn_events_match_the_script():
    fusion = create_fusion()
    payloads = run_fusion(fusion, get_observations()) + fusion.flush()
    ends = [turn for turn in select_payloads(payloads, SpeakingTurn) if turn.phase == "end"]
    assert len(ends) == len(SCENE.timeline.turns)
    for actual, expected in zip(ends, SCENE.timeline.turns, strict=True):
        assert is_at_position(expected.position, actual)
        assert actual.start_time == pytest.approx(expected.start_s, abs=0.5)
        assert actual.start_time + actual.duration_s == pytest.approx(
            expected.end_s + 0.3, abs=0.4
        )  # VAD release


@given(st.lists(st.tuples(st.sampled_from([None, 0, 1, 2]), st.integers(1, 40)), max_size=12))
def test_turns_alternate_between_start_and_end_and_do_not_overlap(runs):
    builder, turns = TurnBuilder(), []
    for index, track in enumerate(track for track, count in runs for _ in range(count)):
        time_s = (index + 1) * STEP_S
        if track is None:
            turns += builder.advance_clock(time_s)
        else:
            turns += builder.add_speech(Talker(speaking=True, track=track or None), False, time_s)
    turns += builder.flush()
    assert [turn.phase for turn in turns] == ["start", "end"] * (len(turns) // 2)
    assert all(len(list(pair)) == 2 for _, pair in groupby(turns, lambda turn: turn.start_time))
    for earlier, later in zip(turns[1::2], turns[2::2], strict=False):
        assert earlier.start_time + earlier.duration_s <= later.start_time + 0.01


@pytest.mark.parametrize("source", ["heading", "pan"])
def test_known_speaker_out_of_view_gets_the_bearing_from_the_new_axis(source):
    def turn_away(observation):
        if isinstance(observation, VideoObservation):
            return replace(observation, tracks=(), background_descriptor=None, pan_deg=0.0)
        return observation

    fusion = create_fusion()
    run_fusion(fusion, get_observations(), until_s=DARK_FROM_S)
    if source == "pan":
        fusion.process_video(VideoObservation(DARK_FROM_S, (), turning=True, pan_deg=80.0))
    else:
        fusion.process_heading(170.0, DARK_FROM_S)
        fusion.process_heading(-110.0, DARK_FROM_S)
    payloads = run_fusion(fusion, map(turn_away, get_observations()), from_s=DARK_FROM_S)
    for position in LEFT, RIGHT:
        events = [event for _, event in pair_with_true_positions(payloads, position)]
        located = [event for event in events if event.angle_deg is not None]
        assert len(located) > 0.8 * len(events)
        assert {(event.angle_extrapolated, event.angle_from) for event in located} == {(True, None)}
        assert np.median([event.angle_deg for event in located]) == pytest.approx(
            position.angle_deg - 80, abs=2
        )


def test_extrapolated_sigma_grows_and_an_unknown_pan_deletes_the_bearing():
    heading = HeadingTracker()
    track = Track(1, Box(0, 0, 50, 50), 10.0, 1.0, 0.0, None, 0.0, None)
    heading.process_video(VideoObservation(0.0, (track,)), [1])
    assert heading.extrapolate_position(1, 0.0, 1.0) is None
    heading.process_video(VideoObservation(1.0, (), pan_deg=-120.0), [1])
    early, late = (heading.extrapolate_position(1, 0.0, time_s) for time_s in (1.0, 100.0))
    assert early.angle_deg == 130
    assert late.angle_sigma_deg > 1.5 * early.angle_sigma_deg
    heading.process_video(VideoObservation(2.0, (), pan_deg=None), [1])
    assert heading.extrapolate_position(1, 0.0, 2.0) is None
