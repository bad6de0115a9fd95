import numpy as np
import pytest

from monoloc.lab.simulation.staged_video import FacePosition, VideoRenderer
from monoloc.lab.simulation.video_scenarios import (
    TABLE_POSITIONS,
    SceneState,
    create_pan_scenario,
    run_scenario,
)
from support.face_clips import create_face_clips, load_face_detector

PLAIN_WALL = np.full((480, 640), 170, np.uint8)


def observe_scenario(scenario, seconds, backdrop=None, fps=25):
    renderer = VideoRenderer(backdrop=backdrop)
    results = run_scenario(
        scenario, seconds, create_face_clips(), renderer, load_face_detector(), fps
    )
    return [result.observation for result in results]


@pytest.mark.parametrize(("degrees", "seconds"), [(60, 0.6), (-60, 2), (6, 3)])
def test_pan_sums_to_the_rotation(degrees, seconds):
    observations = observe_scenario(create_pan_scenario(degrees, seconds=seconds), seconds + 1.6)
    assert sum(item.pan_deg for item in observations) == pytest.approx(degrees, rel=0.05)


def test_pan_is_unknown_in_darkness():
    observations = observe_scenario(create_pan_scenario(20, in_darkness=True), 1.2)
    assert (observations[10].pan_deg, observations[-1].pan_deg) == (0, None)


@pytest.mark.parametrize("face_count", [1, 3])
def test_faces_that_slide_before_a_plain_wall_are_a_turn(face_count):
    def get_scene_state(time_s):
        return SceneState(TABLE_POSITIONS[:face_count], pan_deg=max(40 * (time_s - 0.6), 0))

    observations = observe_scenario(get_scene_state, 1.2, PLAIN_WALL)
    assert not any(item.turning for item in observations[:15])
    assert any(item.turning for item in observations)


@pytest.mark.parametrize(
    ("backdrop", "static_positions"), [(None, []), (PLAIN_WALL, [FacePosition(25, 2)])]
)
def test_walk_with_a_static_background_or_face_is_no_turn(backdrop, static_positions):
    def get_scene_state(time_s):
        return SceneState([FacePosition(20 * time_s - 25, 1.5), *static_positions])

    observations = observe_scenario(get_scene_state, 1.6, backdrop)
    assert not any(item.turning or item.pan_deg for item in observations)


@pytest.mark.parametrize(("degrees", "seconds"), [(40, 0.6), (4, 3)])
def test_pan_in_an_empty_room_sums_to_the_rotation(degrees, seconds):
    def get_scene_state(time_s):
        return SceneState([], pan_deg=float(np.interp(time_s, [1.2, 1.2 + seconds], [0, degrees])))

    observations = observe_scenario(get_scene_state, seconds + 2)
    assert sum(item.pan_deg for item in observations) == pytest.approx(degrees, rel=0.1)
