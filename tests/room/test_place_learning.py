import itertools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc.errors import InputError
from monoloc.records import Distance, SpeechStats
from monoloc.room import online_learning
from monoloc.room.memory import RoomMemory
from monoloc.room.place import MAX_LEARNED_EXAMPLES
from monoloc.room.serialization import decode_room, encode_room
from support.places import (
    PLACE_NAMES,
    POSITIONS,
    compute_examples,
    create_enrolled_room,
    find_best_place,
    generate_descriptor,
)

ORIGINAL_VIEW, OTHER_VIEW = generate_descriptor(0), generate_descriptor(1)


def learn_position(room: RoomMemory, position, seconds=3, *, rotation_deg=0.0, track_position=None):
    distance_m, angle_deg = POSITIONS[track_position or position]
    for speech_stats in itertools.islice(itertools.cycle(compute_examples(position)), seconds):
        room.learn_example(
            speech_stats, angle_deg + rotation_deg, 1.0, 0.0, Distance(distance_m, 0.1 * distance_m)
        )


def feed_unlabeled_speech(room: RoomMemory, position, seconds=4):
    for speech_stats in compute_examples(position, later=True)[:seconds]:
        room.update_trust_from_speech(speech_stats)


def get_place_names(room):
    return [place.name for place in room.places]


@pytest.fixture
def moved_room():
    room = create_enrolled_room("desk")
    room.update_view(ORIGINAL_VIEW, False)
    room.update_view(None, True)
    room.update_view(OTHER_VIEW, False)
    return room


def test_place_is_learned_from_three_seconds_of_speech():
    room = create_enrolled_room()
    for position in PLACE_NAMES:
        learn_position(room, position)
    angles = {place.name: place.angle_deg for place in room.places}
    for position, (_, angle_deg) in POSITIONS.items():
        speech_stats = sum(compute_examples(position, later=True)[:2], SpeechStats())
        assert angles[find_best_place(room, speech_stats)] == pytest.approx(angle_deg)


@pytest.mark.parametrize("settings", [{"learn": False}, {"method": "paper"}])
def test_learning_is_disabled_by_config(settings):
    room = create_enrolled_room(**settings)
    learn_position(room, "desk")
    assert (room.places, room.revision) == ((), 0)


def test_converging_places_merge():
    room = create_enrolled_room()
    learn_position(room, "desk", 2)
    learn_position(room, "desk", 2, rotation_deg=17)
    assert len(room.places) == 2
    learn_position(room, "desk", 20, rotation_deg=7)
    learn_position(room, "desk", 20, rotation_deg=12)
    assert len(room.places) == 1


def test_learned_place_expires_on_speech_clock_and_enrolled_place_does_not():
    room = create_enrolled_room("door")
    learn_position(room, "desk", 1)
    room.learn_example(compute_examples("sofa")[0] * 500, -20, 1, 0, None)
    assert get_place_names(room) == ["door", "place-1", "place-2"]
    room.learn_example(compute_examples("sofa")[0] * 500, -20, 1, 0, None)
    assert get_place_names(room) == ["door", "place-2"]


def test_renamed_place_does_not_expire_and_is_not_merged_or_retracted():
    room = create_enrolled_room()
    learn_position(room, "desk", 1)
    room.rename_place("place-1", "lectern")
    room.remove_examples(room.places[0].learned_examples)
    learn_position(room, "desk", 2, rotation_deg=17)
    learn_position(room, "desk", 20, rotation_deg=10)
    learn_position(room, "desk", 20, rotation_deg=5)
    for _ in range(400):
        room.learn_example(compute_examples("sofa")[0] * 500, -60, 1, 0, None)
    assert "lectern" in get_place_names(room)


def test_learning_adds_examples_to_enrolled_place_and_keeps_other_fields():
    room = create_enrolled_room("desk")
    (before,) = room.places
    learn_position(room, "desk", 40, rotation_deg=4)
    (after,) = room.places
    assert len(after.learned_examples) == MAX_LEARNED_EXAMPLES
    assert vars(replace(after, learned_examples=(), learned_s=0, last_learned_s=0)) == vars(before)


def test_learning_sets_angle_of_place_enrolled_without_one():
    room = create_enrolled_room()
    room.enroll_place("desk", compute_examples("desk", later=True), distance_m=1.2)
    learn_position(room, "desk")
    assert [(place.name, place.angle_deg) for place in room.places] == [("desk", 30)]


@pytest.mark.parametrize(("audio_position", "track_position"), [("sofa", "desk"), ("desk", "sofa")])
def test_speech_matching_ignored_place_by_audio_or_position_is_not_learned(
    audio_position, track_position
):
    room = create_enrolled_room("sofa", ignored=["sofa"])
    before = room.places
    learn_position(room, audio_position, track_position=track_position)
    assert room.places == before


@pytest.mark.parametrize("angle_deg", [None, -20])
def test_enrollment_replaces_learned_place_at_same_position(angle_deg):
    room = create_enrolled_room()
    learn_position(room, "sofa", 5)
    examples = compute_examples("sofa", later=True)
    room.enroll_place("tv", examples, distance_m=2.8, angle_deg=angle_deg, ignored=True)
    assert get_place_names(room) == ["tv"]


def test_range_calibration_uses_only_trusted_places():
    speech_stats = sum(compute_examples("desk", later=True), SpeechStats())
    room = create_enrolled_room()
    uncorrected = room.range_calibration.estimate_distance(speech_stats)
    learn_position(room, "desk")
    assert room.range_calibration.estimate_distance(speech_stats) != uncorrected
    room.update_view(None, True)
    assert room.range_calibration.estimate_distance(speech_stats) == uncorrected


def test_move_distrusts_places_and_original_view_restores_them(moved_room: RoomMemory):
    health = moved_room.get_health()
    assert (health.moved, [place.trusted for place in health.places]) == (True, [False])
    assert moved_room.compute_place_llrs(compute_examples("desk")[0]) == {}
    learn_position(moved_room, "sofa")
    assert get_place_names(moved_room) == ["place-1"]
    moved_room.update_view(ORIGINAL_VIEW, False)
    assert get_place_names(moved_room) == ["desk"]


def test_health_reports_move_until_room_is_relearned(moved_room: RoomMemory):
    learned = create_enrolled_room()
    learned.update_view(ORIGINAL_VIEW, False)
    learn_position(learned, "desk")
    learned.update_view(OTHER_VIEW, False)
    learn_position(learned, "sofa", 10)
    assert learned.get_health().moved
    for room in learned, moved_room:
        learn_position(room, "sofa", 70)
    assert (learned.get_health().moved, learned.get_health().detail) == (False, None)
    assert moved_room.get_health().moved  # enrolled "desk" is still distrusted


def test_missing_or_blank_view_is_not_a_move():
    room = create_enrolled_room("desk")
    room.update_view(ORIGINAL_VIEW, False)
    revision = room.revision
    for blank_view in None, 0 * ORIGINAL_VIEW, ORIGINAL_VIEW:
        room.update_view(blank_view, False)
    assert (get_place_names(room), room.revision) == (["desk"], revision)


def test_audio_match_after_mismatch_restores_places_without_view(moved_room: RoomMemory):
    feed_unlabeled_speech(moved_room, "door")
    assert get_place_names(moved_room) == []
    feed_unlabeled_speech(moved_room, "desk")
    assert get_place_names(moved_room) == ["desk"]


def test_rotated_device_stays_distrusted_despite_audio_match(moved_room: RoomMemory):
    feed_unlabeled_speech(moved_room, "desk", 6)
    learn_position(moved_room, "desk", rotation_deg=-25)
    assert get_place_names(moved_room) == ["place-1"]


def test_background_change_is_not_a_move_if_audio_and_angle_match(moved_room: RoomMemory):
    learn_position(moved_room, "desk")
    moved_room.update_view(OTHER_VIEW, False)
    assert (get_place_names(moved_room), moved_room.get_health().moved) == (["desk"], False)


@pytest.mark.parametrize(
    ("devices", "cause"), [(("b", "wide"), "microphone"), (("a", "tele"), "lens")]
)
def test_places_from_other_devices_are_distrusted(devices, cause):
    room = create_enrolled_room("desk")
    room.bind_devices("a", "wide")
    room.bind_devices(*devices)
    room.bind_devices(None, None)
    learn_position(room, "desk")
    assert get_place_names(room) == ["place-1"]
    assert f"another {cause}" in room.get_health().detail
    room.bind_devices("a", "wide")
    assert get_place_names(room) == ["desk"]


def test_place_count_is_bounded_and_enrollment_over_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(online_learning, "MAX_PLACES", 3)
    room = create_enrolled_room("desk", "sofa")
    for rotation_deg in range(0, 100, 10):
        learn_position(room, "door", 1, rotation_deg=rotation_deg)
    assert len(room.places) == 3
    room.enroll_place("third", compute_examples("sofa"), distance_m=9)
    assert get_place_names(room) == ["desk", "sofa", "third"]
    with pytest.raises(InputError, match="limit of 3 places"):
        room.enroll_place("fourth", compute_examples("sofa"), distance_m=1)


OPERATIONS = {
    "learn": lambda room, position, n: learn_position(room, position, 1, rotation_deg=4 * n),
    "speech": lambda room, position, n: feed_unlabeled_speech(room, position, 3),
    "turn": lambda room, position, n: room.update_view(None, True),
    "view": lambda room, position, n: room.update_view(generate_descriptor(n), False),
    "bind": lambda room, position, n: room.bind_devices(position, None),
    "enroll": lambda room, position, n: room.enroll_place(
        position, compute_examples(position)[:2], distance_m=1 + n
    ),
    "forget": lambda room, position, n: room.remove_places(*get_place_names(room)[:1]),
}


@given(
    st.lists(
        st.tuples(
            st.sampled_from(list(OPERATIONS)), st.sampled_from(list(PLACE_NAMES)), st.integers(0, 2)
        ),
        max_size=25,
    )
)
def test_room_round_trips_after_any_operation_sequence(history):
    room = create_enrolled_room()
    for operation, position, number in history:
        OPERATIONS[operation](room, position, number)
        arrays, metadata = encode_room(room.create_snapshot())
        assert encode_room(decode_room(arrays, metadata))[1] == metadata
    assert set(metadata["range_correction"] if history else ()) <= {
        str(place.id) for place in room.create_snapshot().places
    }
    assert set(room.compute_place_llrs(compute_examples("desk")[0])) == set(get_place_names(room))
