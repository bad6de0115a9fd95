"""The shot policy and the PTZ geometry, on scripted events."""

import math
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc.consumers.steer.align import AlignmentSample, fit_mount
from monoloc.consumers.steer.camera import Pose, Preset
from monoloc.consumers.steer.framing import compute_bearing, compute_pose
from monoloc.consumers.steer.loop import plan_moves
from monoloc.consumers.steer.settings import Mount, Settings
from monoloc.errors import InputError
from support.mock_daemon import (
    build_location,
    build_room,
    build_speech_end,
    build_status,
    build_tracks,
    build_turn,
)

STEP_S = 0.04
WIDE = Pose(0, 0, 1)
LEFT, RIGHT, CENTER = (
    build_location(30),
    build_location(-20, track=2),
    build_location(5, 3.5, track=3),
)
SILENCE, NO_EVENT = build_status(), None


def build_timed_events(*script):
    """Expand pairs of a duration in seconds and an event that repeats for that long."""
    events = [event for seconds, event in script for _ in range(round(seconds / STEP_S))]
    return [(step * STEP_S, event) for step, event in enumerate(events)]


def plan_script(*script, **settings):
    return list(plan_moves(build_timed_events(*script), Settings(**settings)))


def get_pans_deg(moves):
    return [round(move.shot.pan_deg) for move in moves]


def test_stationary_talker_yields_one_move_after_cut_after_s():
    rng = random.Random(1)
    script = []
    for sentence in range(30):
        for _ in range(25):
            distance_m = rng.choice([None, rng.gauss(2, 0.2), rng.gauss(2, 0.2)])
            script.append((0.08, build_location(rng.gauss(30, 1.5), distance_m, track=sentence)))
        script += [(STEP_S, build_speech_end()), (rng.uniform(0.2, 3), SILENCE)]
    (move,) = plan_script(*script)
    assert move.time_s == pytest.approx(1.5, abs=0.1)
    assert move.shot.pan_deg == pytest.approx(30, abs=1)


@pytest.mark.parametrize(
    "interruption",
    [
        (0.5, RIGHT),
        (1.2, RIGHT),
        (1.9, build_location(-20, confidence=0.5)),
        (1.9, build_location(None, None)),
    ],
)
def test_short_interruption_yields_no_move(interruption):
    assert plan_script((3, SILENCE), interruption, (15, SILENCE)) == []
    assert get_pans_deg(plan_script((15, LEFT), interruption, (15, LEFT))) == [30]


def test_cut_is_delayed_until_min_hold_s():
    first, second = plan_script((1.6, LEFT), (9, RIGHT))
    assert second.time_s - first.time_s == pytest.approx(4, abs=0.1)
    assert get_pans_deg([first, second]) == [30, -20]


def test_turn_that_ends_within_min_hold_s_yields_no_move():
    assert get_pans_deg(plan_script((1.6, LEFT), (2, RIGHT), (6, SILENCE))) == [30]


def test_exchange_yields_one_shot_of_both_until_a_monologue():
    second = build_location(10, 3)
    moves = plan_script(
        (12, build_location(25, 3)),
        *[(1.2, second), (1.6, build_location(25, 3))] * 10,
        (12, second),
    )
    assert [move.reason for move in moves] == ["new talker", "quick exchange", "solo"]
    single, both, _ = (move.shot for move in moves)
    assert (both.pan_deg, 1 < both.zoom < single.zoom) == (pytest.approx(17.5), True)


@pytest.mark.parametrize(
    ("ending", "wait_s"),
    [
        (SILENCE, 10),
        (NO_EVENT, 3),
        (build_location(None), 2),
        (build_location(-20, confidence=0.5), 2),
        (build_location(-20, confidence=None), 2),
        (build_status(suppressed=True), 2),
    ],
)
def test_close_up_ends_once_after_the_timeout_of_each_cause(ending, wait_s):
    _, wide = plan_script((5, LEFT), (40, ending))
    assert (wide.shot, wide.time_s) == (WIDE, pytest.approx(5 + wait_s, abs=0.1))


def build_far_end_turn(phase, duration_s):
    return build_turn(phase, duration_s, ignored=True)


def test_group_shot_excludes_ignored_people():
    (move,) = plan_script((12, build_tracks(30, 10, -35, ignored_tracks=[3])))
    assert move.shot == plan_script((12, build_tracks(30, 10)))[0].shot
    assert plan_script((12, build_tracks(-35, ignored_tracks=[1]))) == []


def test_far_end_turn_selects_the_group_after_group_after_s():
    people = build_tracks(30, 10)
    script = [(1, people), (6, LEFT), (0.48, people), (STEP_S, build_far_end_turn("start", 0.5))]
    _, group = plan_script(*script, (20, people))
    assert (group.reason, group.time_s) == ("far end", pytest.approx(7 + 2, abs=0.1))
    assert group.shot.pan_deg == pytest.approx(20)
    short_turn = (1, people), (STEP_S, build_far_end_turn("end", 0.7)), (5, people)
    assert get_pans_deg(plan_script(*script, *short_turn)) == [30]


def test_silence_frames_the_people_present_and_refits_when_one_enters():
    pair, trio = plan_script((30, build_tracks(30, 20)), (30, build_tracks(30, 20, 0)))
    assert (pair.time_s, trio.time_s) == pytest.approx((10, 33.5), abs=0.1)
    assert get_pans_deg([pair, trio]) == [25, 15]
    assert pair.shot.zoom > trio.shot.zoom


def test_wide_mode_cuts_at_once_and_hold_mode_blocks_cuts_until_auto():
    timed_events = build_timed_events((14, LEFT), (26, RIGHT))
    schedule = (2, "auto"), (6, "wide"), (4, "auto"), (18, "hold"), (10, "auto")
    modes = (mode for _, mode in build_timed_events(*schedule))
    moves = list(plan_moves(timed_events, Settings(), lambda: next(modes)))
    assert get_pans_deg(moves) == [30, 0, 30, -20]
    assert [move.time_s for move in moves] == pytest.approx([1.5, 2, 8, 30], abs=0.1)


def test_walking_talker_yields_wide_shot_then_close_up():
    walk = [(STEP_S, build_location(30 - 0.8 * step)) for step in range(100)]
    assert get_pans_deg(plan_script((6, LEFT), *walk, (8, build_location(-50)))) == [30, 0, -50]


def test_large_distance_change_updates_the_zoom():
    far, near = plan_script((6, build_location(0, 5)), (6, build_location(0, 2)))
    assert far.shot.zoom > 1.5 * near.shot.zoom


@given(
    st.lists(
        st.tuples(st.floats(0.1, 6), st.sampled_from([LEFT, RIGHT, CENTER, SILENCE, NO_EVENT])),
        max_size=12,
    )
)
def test_consecutive_moves_differ_and_respect_min_hold_s(script):
    for earlier, later in pairwise(plan_script(*script)):
        assert later.time_s - earlier.time_s >= 4
        assert later.shot != earlier.shot


def test_preset_precedence_is_place_then_angle_then_wide():
    presets = {
        "wide": 0,
        "shots": [{"preset": 2, "angles_deg": [40, 10]}, {"preset": 1, "place": "Lectern"}],
    }
    script = [
        build_location(30),
        build_location(12),
        build_location(12, place="lectern"),
        build_location(-20),
        build_location(None, place="lectern"),
    ]
    silent = build_status(room=build_room("lectern"))
    moves = plan_script(*((12, each) for each in script), (12, silent), presets=presets)
    assert [move.shot for move in moves] == [Preset(name) for name in "21010"]


def test_parallax_depends_on_offset_and_distance():
    settings = Settings(mount={"left_m": 1, "up_m": 0.5})
    pose = compute_pose([build_location(30, 2, distance_sigma_m=0)], settings)
    assert pose.pan_deg == pytest.approx(0, abs=1e-6)
    assert pose.tilt_deg == pytest.approx(-math.degrees(math.atan2(0.5, math.sqrt(3))))
    assert compute_pose([build_location(0, 1)], settings).pan_deg == pytest.approx(-45)
    facing_back = Mount(forward_m=4, yaw_deg=180, sensor_tilt_deg=-10)
    bearing = compute_bearing(facing_back, 0, 10, 3)
    assert (bearing.pan_deg, bearing.tilt_deg, bearing.range_m) == pytest.approx((0, 0, 1))


def test_zoom_depends_on_distance_and_sigmas():
    def compute_zoom(distance_m=4, angle_sigma_deg=0, distance_sigma_m=0):
        sigmas = {"angle_sigma_deg": angle_sigma_deg, "distance_sigma_m": distance_sigma_m}
        return compute_pose([build_location(30, distance_m, **sigmas)], Settings()).zoom

    assert 2 * 4 * math.tan(math.radians(30)) / compute_zoom() == pytest.approx(1.2)
    assert compute_zoom() > compute_zoom(angle_sigma_deg=1) > compute_zoom(angle_sigma_deg=4)
    assert compute_zoom() > compute_zoom(distance_sigma_m=0.3) > compute_zoom(distance_sigma_m=1)
    assert compute_zoom(None) == pytest.approx(1)


@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(0, 500), st.floats(0, 50))
def test_pose_is_within_camera_limits(angle_deg, elevation_deg, distance_m, sigma):
    talker = build_location(
        angle_deg, distance_m, elevation_deg=elevation_deg, distance_sigma_m=sigma
    )
    shot = compute_pose(
        [talker], Settings(camera={"profile": "sony-evi-d100"}, mount={"forward_m": 1})
    )
    assert abs(shot.pan_deg) <= 100
    assert abs(shot.tilt_deg) <= 25
    assert 1 <= shot.zoom <= 20


def build_samples(mount, scale=1.0):
    positions = [(25, 2, 1.2), (20, -3, 3.5), (-22, 5, 3.2), (-28, 0, 1.4)]
    bearings = [compute_bearing(mount, *position) for position in positions]
    return [
        AlignmentSample(*position, Pose(scale * bearing.pan_deg, bearing.tilt_deg))
        for position, bearing in zip(positions, bearings, strict=True)
    ]


@pytest.mark.parametrize(
    "mount",
    [
        Mount(left_m=0.8, up_m=0.6, yaw_deg=-7, sensor_tilt_deg=-9),
        Mount(forward_m=5, left_m=-0.5, up_m=1, yaw_deg=170),
        Mount(forward_m=2, left_m=3, yaw_deg=-90),
    ],
)
def test_fit_mount_converges_for_each_wall(mount):
    fitted_mount, _ = fit_mount(build_samples(mount), Mount())
    expected, bearing = compute_bearing(mount, 5, 0, 2.2), compute_bearing(fitted_mount, 5, 0, 2.2)
    assert (bearing.pan_deg, bearing.tilt_deg) == pytest.approx(
        (expected.pan_deg, expected.tilt_deg), abs=0.5
    )


def test_fit_mount_keeps_fixed_keys_and_rejects_wrong_profile():
    mount = Mount(left_m=0.8, yaw_deg=4)
    assert fit_mount(build_samples(mount), Mount(left_m=0.75))[0].left_m == 0.75
    with pytest.raises(InputError, match="only 0° apart"):
        fit_mount(build_samples(mount)[:1] * 4, Mount())
    with pytest.raises(InputError, match="no mounting fits"):
        fit_mount(build_samples(mount, scale=51.2 / 14.4), Mount())
