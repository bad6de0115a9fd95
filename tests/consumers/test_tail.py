import json

from monoloc.consumers.tail import ChangeDetector, TalkerFilter, format_event
from monoloc.events import CameraHealth
from support.mock_daemon import (
    MockPublisher,
    build_location,
    build_speech_end,
    build_status,
    build_tracks,
    build_turn,
    run_monoloc,
    start_monoloc,
)


def test_positive_angle_is_formatted_as_left():
    assert "30° left, mid 2.0 m at desk" in format_event(build_location(30, place="desk")).plain
    assert "#1 30° left, mid 2.0 m; #2 10° right" in format_event(build_tracks(30, -10)).plain
    assert "0° ahead" in format_event(build_location(-0.3)).plain
    assert "angle unknown" in format_event(build_location(None, None)).plain


def test_control_characters_in_names_are_replaced():
    line = format_event(build_location(place="[red]a\x1b[2J\x9b\r\nb", device="\x1b]0;x\x07")).plain
    assert line.isprintable()
    assert "[red]a" in line


def test_change_detector_ignores_repeated_events():
    dark = CameraHealth(state="dark")
    cases = [
        (build_location(30), True),
        (build_status(), True),
        (build_location(33), False),
        (build_location(36), True),
        (build_location(36, distance_class="far"), True),
        (build_status(uptime_s=6), False),
        (build_status(camera=dark), True),
        (build_status(camera=dark, run="again"), True),
        (build_tracks(1, 2), True),
        (build_tracks(3, 4), False),
        (build_speech_end(), True),
    ]
    changes = ChangeDetector()
    assert [changes.has_changed("hall", event) for event, _ in cases] == [new for _, new in cases]


def test_filter_accepts_matching_talkers_and_their_speech_end():
    talker_filter = TalkerFilter(classes=["mid"], places=["Desk"])
    events = [
        build_location(place="door"),
        build_speech_end(),
        build_location(place="desk", distance_class="far"),
        build_location(place="desk"),
        build_speech_end(),
    ]
    assert [talker_filter.accept_event("hall", event) for event in events] == [
        False,
        False,
        False,
        True,
        True,
    ]


def test_tail_follows_several_daemons_and_reports_missing_and_restarted_ones(tmp_path):
    with MockPublisher(device="hall") as hall, MockPublisher(device="lab") as lab:
        endpoints = hall.endpoint, lab.endpoint, f"ipc://{tmp_path}/nobody"
        with start_monoloc("tail", *(f"--endpoint={each}" for each in endpoints)) as tail:
            hall.wait_for_subscribers(), lab.wait_for_subscribers()
            phrase = *[build_location(30)] * 5, build_speech_end()
            hall.send(*phrase, build_turn("start"), *phrase, build_turn(duration_s=4.2))
            assert "4.2 s  30° left" in tail.out.read_until("")
            lab.send(build_turn(angle_deg=-20), build_status(run="again"))
            assert " lab " in tail.out.read_until("20° right")
            assert sum("30° left" in line for line in tail.out.lines) == 1
            tail.err.find_line(f"'lab' at {lab.endpoint} has restarted")
            tail.err.find_line(f"no events from {endpoints[2]}")
        assert tail.returncode == 0


def test_json_prints_every_matching_event():
    with (
        MockPublisher() as hall,
        start_monoloc("tail", "--json", "--class=mid", "--endpoint", hall.endpoint) as tail,
    ):
        hall.wait_for_subscribers()
        hall.send(
            build_status(),
            build_location(30),
            build_location(9, distance_class="far"),
            build_location(30),
            build_speech_end(),
        )
        tail.out.read_until('"speaking":false')
    assert [json.loads(line)["angle_deg"] for line in tail.out.lines] == [30, 30, None]


def build_old_log():
    """Return 12 s of events as 0.1.0 saved them: two turns, the first with a 0.5 s pause."""
    lines = []
    for index in range(120):
        times = {"stream_time": index / 10, "time": 1.8e9 + 0.04 + index / 10}
        if index <= 20 or 25 <= index <= 40:
            event = build_location(30, place="desk" if index > 5 else None, **times)
        elif index >= 100:
            event = build_location(-20, track=2, **times)
        else:
            event = build_speech_end(**times) if index in (21, 41) else build_tracks(**times)
        new_fields = {"speaker", "angle_extrapolated", "distance_probabilities"}
        lines.append(event.model_dump_json(exclude=new_fields) + "\n")
    return "".join(lines)


def test_turns_are_inferred_from_an_old_log_and_json_is_unchanged(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    (path := tmp_path / "old.jsonl").write_text(build_old_log())
    assert run_monoloc("tail", path, "--type=turn").stdout.splitlines() == [
        "2027-01-15 08:00:00 hall  turn        4.0 s  30° left, mid at desk  #1  confidence 95%",
        "2027-01-15 08:00:10 hall  turn        1.9 s  20° right, mid  #2  confidence 95%",
    ]
    assert run_monoloc("tail", "-", "--json", input=build_old_log()).stdout == build_old_log()


def test_saved_turns_are_filtered_by_device_and_not_duplicated(tmp_path):
    events = [
        *(build_location(device="lab", stream_time=index / 10) for index in range(20)),
        build_turn(device="lab", stream_time=3, place="speaker", ignored=True),
        build_turn(device="hall"),
    ]
    path = tmp_path / "events.jsonl"
    path.write_text("".join(event.model_dump_json() + "\n" for event in events))
    [line] = run_monoloc("tail", path, "--device=Lab").stdout.splitlines()
    assert "lab  turn        2.0 s  30° left, mid at speaker  speaker 1  #1  ignored" in line
    result = run_monoloc("tail", path, "--device=attic")
    assert (result.returncode, "no event is from 'attic'" in result.stderr) == (2, True)
