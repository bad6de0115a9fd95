"""`monoloc view`, over HTTP and in Chromium."""

import itertools
import shutil
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import quote

import cv2
import httpx
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from monoloc.client.liveness import DaemonState
from monoloc.consumers.view.dashboard import DashboardState
from monoloc.consumers.view.server import ViewServer
from monoloc.events import CameraHealth, MicrophoneHealth, RoomHealth
from support.mock_daemon import (
    TIMEOUT_S,
    MockPublisher,
    build_location,
    build_room,
    build_speech_end,
    build_status,
    build_tracks,
    build_turn,
    run_monoloc,
    start_monoloc,
    wait_until,
)

MARKUP = '<img src=x onerror="alert(1)">'
JPEG = cv2.imencode(".jpg", np.zeros((36, 64), np.uint8))[1].tobytes()
PHONE, LAPTOP = {"width": 375, "height": 700}, {"width": 1280, "height": 800}


class RepeatingPublisher(MockPublisher):
    """Sends `events` ten times a second from its own thread, after those in `backlog`."""

    def __init__(self, *events, **envelope):
        super().__init__(**envelope)
        self.events, self.backlog = events or [build_status()], []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send_repeatedly)

    def wait_for_subscribers(self):
        if not self._thread.is_alive():
            super().wait_for_subscribers()
            self._thread.start()

    def _send_repeatedly(self):
        while not self._stop.wait(0.1):
            while self.backlog:
                self.send(self.backlog.pop(0))
            self.send(*self.events)

    def close(self):
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join()
        super().close()


@contextmanager
def start_view(*daemons, port=0, options=()):
    endpoints = (f"--endpoint={daemon.endpoint}" for daemon in daemons)
    with start_monoloc("view", f"--port={port}", *endpoints, *options) as view:
        for daemon in daemons:
            daemon.wait_for_subscribers()
        yield httpx.URL(view.err.find_line("open http").split()[-1])
    assert view.returncode == 0


def get_url(url, **headers):
    return httpx.get(url, headers=headers, trust_env=False, timeout=TIMEOUT_S)


def fetch_metrics(url):
    families = text_string_to_metric_families(get_url(url.join("metrics")).text)
    return {sample.name: sample for family in families for sample in family.samples}


def create_dashboard(*events):
    dashboard = DashboardState(DaemonState("tcp://127.0.0.1:1", "hall", "a1", 0, 0))
    for event in events:
        dashboard.record_event(event, 0)
    return dashboard


def test_timeline_has_one_entry_for_each_turn_and_expires():
    dashboard = create_dashboard(build_status(), build_turn("start", 0.5))
    assert [(t["start_age_s"], t["end_age_s"]) for t in dashboard.build_timeline(1)] == [(1.5, 0)]
    dashboard.record_event(build_turn("end", 2), 1.5)
    assert [(t["start_age_s"], t["end_age_s"]) for t in dashboard.build_timeline(9.5)] == [(10, 8)]
    assert dashboard.build_timeline(1000) == []


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (build_status(room=build_room("chair")), ["chair"]),
        (build_status(), [None]),
        (build_status(room=build_room("desk"), run="next"), []),
    ],
    ids=["renamed", "forgotten", "restarted"],
)
def test_timeline_drops_outdated_place_names(status, expected):
    events = build_status(room=build_room("desk")), build_turn(place="desk"), status
    assert [turn["place"] for turn in create_dashboard(*events).build_timeline(0)] == expected


def test_speech_time_excludes_pauses():
    dashboard = create_dashboard()
    for index, build_event in enumerate([build_location, build_speech_end] * 2):
        dashboard.record_event(build_event(stream_time=index / 2), 0)  # as one batch
    assert dashboard.speech_s == 1


def test_metrics_host_check_and_port_conflict():
    with (
        RepeatingPublisher(build_status(), build_location(30, None), device='a"\\\nb') as daemon,
        start_view(daemon, options=["--allow-host=Wall"]) as url,
    ):
        daemon.backlog += [build_turn(phase, 2, place="desk") for phase in ("start", "end") * 2]
        wait_until(lambda: getattr(fetch_metrics(url).get("monoloc_turns_total"), "value", 0) == 2)
        wait_until(lambda: "monoloc_talker_angle_degrees" in fetch_metrics(url))
        samples = fetch_metrics(url)
        assert samples["monoloc_up"].labels["device"] == 'a"\\\nb'
        assert samples["monoloc_talker_angle_degrees"].value == 30
        assert samples["monoloc_latency_seconds"].value == 0.008
        talk_time = samples["monoloc_talk_seconds_total"]
        assert (talk_time.labels["place"], talk_time.value) == ("desk", 4)
        assert "monoloc_talker_distance_meters" not in samples

        daemon.envelope["device"] = "renamed"
        assert url.host == "127.0.0.1"
        for host, code in [("localhost:1", 200), ("wall", 200), ("localhost.example", 403)]:
            for path in "", "state", "metrics", "page/main.js":
                assert get_url(url.join(path), Host=host).status_code == code
        assert get_url(url.join("preview").copy_set_param("daemon", "x")).status_code == 404
        second = run_monoloc("view", f"--port={url.port}", f"--endpoint={daemon.endpoint}")
        assert (second.returncode, "already in use" in second.stderr) == (2, True)
        wait_until(lambda: 'device="a' not in get_url(url.join("metrics")).text)


@pytest.mark.parametrize(("address", "expected"), [("127.0.0.1", True), ("192.0.2.7", False)])
def test_preview_is_served_to_loopback_only(address, expected):
    dashboard = create_dashboard(build_status(preview="ipc://p"))
    server = ViewServer(SimpleNamespace(daemons=[dashboard.daemon]), [])
    endpoint = server._get_preview_endpoint(dashboard, SimpleNamespace(remote=address))
    assert bool(endpoint) == expected


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        no_internet = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        expect.set_options(timeout=TIMEOUT_S * 1000)
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[no_internet]
        )


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(viewport=LAPTOP) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
    assert not errors


def get_boxes(page, selector):
    script = "(nodes) => nodes.map((node) => node.getBoundingClientRect().toJSON())"
    return page.locator(selector).evaluate_all(script)


@pytest.mark.needs("chromium")
def test_page_shows_faults_and_an_unknown_talker(page):
    name, alert, pill = (page.locator(f"#{id_}") for id_ in ("talker-name", "alert", "state"))
    with RepeatingPublisher() as hall:
        with start_view(hall) as url:
            page.goto(str(url))
            expect(name).to_have_text("Nobody is speaking")
            page.evaluate("""() => {
                window.mutations = [];
                new MutationObserver((records) => mutations.push(...records)).observe(state, {
                    childList: true, characterData: true, attributes: true, subtree: true,
                });
            }""")
            hall.events = [build_status(uptime_s=77)]
            expect(page.locator("#health")).to_contain_text("77 s")
            assert page.evaluate("mutations.length") == 0

            for fields, label in [
                ({"microphone": MicrophoneHealth(state="muted")}, "microphone muted"),
                ({"microphone": MicrophoneHealth(state="paused")}, "microphone paused"),
                ({"camera": CameraHealth(state="missing")}, "camera missing"),
                ({"room": RoomHealth(moved=True, places=())}, "device moved"),
                ({"room": RoomHealth(moved=False, places=(), save_failed=True)}, "not saved"),
            ]:
                hall.events = [build_status(**fields)]
                expect(alert).to_contain_text(label)
                expect(page.locator("nav a.bad")).to_contain_text(label)
                expect(name).to_have_text("Unknown")

            hall.events = build_status(), build_location(-0.2, place="desk", distance_class=None)
            expect(name).to_have_text("desk")
            expect(page.locator("#talker")).to_contain_text("0° ahead")
            assert "null" not in page.inner_text("body")
            hall.events = build_status(), build_location(speaker=4)  # the same track, elsewhere
            expect(name).to_have_text("Speaker 4")
            expect(page.locator("#distance-class")).to_have_text("mid")
        expect(pill).to_have_text("Reconnecting")
        expect(name).to_have_text("Unknown")
        expect(page.locator("nav a.good")).to_have_count(0)
        with start_view(hall, port=url.port):
            expect(pill).to_have_text("Live")
            hall.events = []
            expect(alert).to_have_text("hall: not publishing")


@pytest.mark.needs("chromium")
def test_page_on_a_phone_with_several_rooms(page):
    page.set_viewport_size(PHONE)
    with (
        RepeatingPublisher(device=MARKUP) as first,
        RepeatingPublisher(device=MARKUP) as second,
        start_view(first, second) as url,
    ):
        page.goto(str(url))
        expect(page.locator("#overview a[href]")).to_have_count(2)
        expect(page.locator("#details")).to_be_hidden()
        assert min(box["height"] for box in get_boxes(page, "nav a")) >= 44

        tab = page.locator("nav a", has_text=first.endpoint)
        tab.press("Enter")
        first.backlog.append(build_turn(place=MARKUP))
        first.events = build_status(room=build_room(MARKUP)), build_location(30, place=MARKUP)
        expect(tab).to_have_class("good speaking")
        expect(page.locator("#talker-name")).to_have_text(MARKUP)
        assert tab.evaluate("(node) => node === document.activeElement")
        [head], [lens] = get_boxes(page, ".speaking .head"), get_boxes(page, ".lens")
        assert head["right"] < lens["left"]
        expect(page.locator(".speaker")).to_have_text(MARKUP)
        assert page.locator(".speaker").evaluate("(node) => node.scrollWidth <= node.clientWidth")
        expect(page.locator("img[src=x]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        page.goto(f"{url}#{quote('attic@tcp://127.0.0.1:1')}")
        expect(page.locator("#alert")).to_have_text("attic at tcp://127.0.0.1:1 is not publishing.")
        expect(page.locator("#talker-name")).to_have_text("Unknown")


@pytest.mark.needs("chromium")
def test_map_and_timeline_fit_twelve_talkers_on_a_laptop(page):
    def add_camera_offset(route):
        state = route.fetch().json()
        state["selected"]["status"]["camera"]["offset_deg"] = 60
        route.fulfill(json=state)

    names = [f"seat {index}" for index in range(12)]
    with RepeatingPublisher(build_status(room=build_room(*names))) as hall, start_view(hall) as url:
        page.goto(str(url))
        expect(page.locator("#timeline")).to_have_text("No turns received in the last 5 minutes.")
        hall.backlog += [build_turn(place=name) for name in names]
        expect(page.locator(".speaker")).to_have_text(names)
        assert get_boxes(page, ".speaker")[-1]["bottom"] <= LAPTOP["height"]
        expect(page.locator("#map .name")).to_have_count(12)
        for a, b in itertools.combinations(get_boxes(page, "#map text"), 2):
            width = min(a["right"], b["right"]) - max(a["left"], b["left"])
            height = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(width, height) <= 1

        page.route("**/state?*", add_camera_offset)
        wait_until(
            lambda: get_boxes(page, ".field")[0]["right"] < get_boxes(page, ".lens")[0]["right"]
        )
        page.unroute_all(behavior="ignoreErrors")


@pytest.mark.needs("chromium")
def test_preview_loads_in_seven_tabs_with_labels_and_hides_when_stale(page):
    def wait_for_preview(tab):
        wait_until(lambda: camera.socket.send(JPEG) or tab.is_visible("#preview"))

    tracks = build_tracks(30)
    person = tracks.tracks[0].model_copy(update={"box": (0.1, 0.2, 0.3, 0.5)})
    tracks = tracks.model_copy(update={"tracks": (person,)})
    with MockPublisher() as camera:
        events = build_status(preview=camera.endpoint), tracks, build_location(place="会议桌")
        with RepeatingPublisher(*events) as hall, start_view(hall) as url:
            tabs = [page, *(page.context.new_page() for _ in range(6))]
            for tab in tabs:
                tab.goto(str(url))
            wait_for_preview(tabs[-1])
            for tab in tabs[1:]:
                tab.close()
            expect(page.locator("#boxes")).to_have_text("会议桌")
            expect(page.locator("#preview")).to_be_hidden()
            wait_for_preview(page)
            hall.events = [
                build_status(preview=camera.endpoint, camera=CameraHealth(state="paused"))
            ]
            wait_until(lambda: camera.socket.send(JPEG) or page.is_hidden("#preview"))
