"""`monoloc bridge`, against mosquitto and liblo's tools."""

import getpass
import json
import os
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, Client

from monoloc.client.liveness import DaemonState
from monoloc.consumers.bridge.mqtt import escape_topic_level
from monoloc.consumers.bridge.state import StateBuilder
from monoloc.consumers.bridge.url import BridgeUrl, parse_bridge_url
from monoloc.consumers.director_control import DirectorModeReceiver
from monoloc.errors import InputError
from monoloc.events import CameraHealth, MicrophoneHealth
from monoloc.lab.simulation.device_servers import find_free_port
from monoloc.service.control_server import serve_control_requests
from support.mock_daemon import (
    MockPublisher,
    build_location,
    build_speech_end,
    build_status,
    build_tracks,
    build_turn,
    run_monoloc,
    start_monoloc,
    start_process,
    wait_until,
)

MEETING = build_status(), build_tracks(30, -20), build_location(30.2, place="会议 #1/*")


@pytest.fixture
def daemon():
    with MockPublisher() as publisher:
        yield publisher


@pytest.fixture
def control_requests(tmp_path_factory, monkeypatch):
    """Serve the mock daemon's control socket, and yield the commands that it receives."""
    directory, requests = tmp_path_factory.mktemp("s"), []
    monkeypatch.setenv("MONOLOC_SOCKET_DIR", str(directory))
    description = dict.fromkeys(["room", "config_file", "endpoint", "microphone"], "")
    results = {
        "describe": description | {"pid": os.getpid(), "settings": [], "paused": False},
        "status": build_status().model_dump(mode="json"),
    }

    def handle_request(request, _):
        if request.command not in results:
            requests.append(request.model_dump(exclude_unset=True))
        return results.get(request.command)

    handler = SimpleNamespace(handle_request=handle_request, release_client=id)
    with serve_control_requests(directory, handler):
        yield requests


@contextmanager
def start_bridge(daemon, *arguments):
    with start_monoloc("bridge", *arguments, f"--endpoint={daemon.endpoint}") as bridge:
        daemon.wait_for_subscribers()
        yield bridge


@contextmanager
def start_broker(directory, port, settings="allow_anonymous true"):
    config = directory / "mosquitto.conf"
    config.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\n{settings}\n")
    with start_process("mosquitto", "-c", config) as broker:
        broker.err.read_until("running")
        yield broker


@contextmanager
def connect_client(port):
    """Yield a client whose `messages` holds the last message of each topic."""
    client = Client(CallbackAPIVersion.VERSION2)
    client.messages, subscriptions = {}, []
    client.on_message = lambda _, __, message: client.messages.update({message.topic: message})
    client.on_subscribe = lambda *_: subscriptions.append("#")
    client.connect("127.0.0.1", port)
    client.subscribe("#")
    client.loop_start()
    try:
        wait_until(lambda: subscriptions)
        yield client
    finally:
        client.disconnect()
        client.loop_stop()


def publish_until(daemon, condition, events=MEETING):
    return wait_until(lambda: daemon.send(*events) or condition())


def get_payload(client, topic):
    return client.messages[topic].payload.decode() if topic in client.messages else ""


def test_state_is_unknown_without_sensors_and_bridges_pauses():
    builder = StateBuilder(DaemonState("e", "hall", "a1", 0, 0))
    for event in *MEETING, build_turn("start"), build_speech_end():
        builder.record_event(event, 0)
    state = builder.build_state(0.5)
    assert (state["talker"]["speaking"], state["talker"]["angle_deg"]) == (True, 30)
    assert state["occupancy"] == {"occupied": True, "people": 2}

    for event in build_turn("end"), build_tracks():
        builder.record_event(event, 100)
    state = builder.build_state(100)
    assert (state["talker"]["speaking"], state["talker"]["place"]) == (False, None)
    assert state["occupancy"] == {"occupied": False, "people": 0}

    muted, dark = MicrophoneHealth(state="muted"), CameraHealth(state="dark")
    builder.record_event(build_status(microphone=muted, camera=dark), 100)
    state = builder.build_state(100)
    assert state["talker"]["speaking"] is None
    assert state["occupancy"] == {"occupied": None, "people": None}
    assert (state["health"]["ok"], state["health"]["faults"]) == (False, "microphone muted")


@given(st.text(max_size=30))
def test_escaped_name_is_one_reversible_topic_level(name):
    level = escape_topic_level(name)
    assert unquote(level) == name
    assert level.isprintable()
    assert not set(level) & set("/+#$")


def test_url_defaults_and_errors():
    expected = BridgeUrl("mqtts", "::1", 8883, "a@b", "site/room 1")
    assert parse_bridge_url("mqtts://a%40b@[::1]/site/room%201/") == expected
    for url in (
        *("localhost", "http://localhost", "osc://localhost", "mqtt://localhost:99999", "mqtt://"),
        *("mqtt://localhost/a/#", "mqtt://localhost/+", "osc://localhost:1/a", "mqtt://a..b"),
        "mqtt://user:secret@localhost",
    ):
        with pytest.raises(InputError) as error:
            parse_bridge_url(url)
        assert "secret" not in str(error.value)


@pytest.mark.needs("mosquitto")
def test_mqtt_state_is_retained_restored_after_a_broker_restart_and_has_a_will(daemon, tmp_path):
    port, prefix = find_free_port(), "monoloc/hall%2F%2B"
    daemon.envelope["device"] = "hall/+"

    def is_online(client):
        return get_payload(client, f"{prefix}/availability") == "online"

    with start_bridge(daemon, f"mqtt://127.0.0.1:{port}", "--home-assistant") as bridge:
        bridge.err.read_until("Connection refused")
        with start_broker(tmp_path, port), connect_client(port) as client:
            publish_until(daemon, lambda: is_online(client))
            daemon.send(build_turn(place="会议 #1/*"))
            topic = f"{prefix}/turn/place/会议 %231%2F%2A"
            assert wait_until(lambda: get_payload(client, topic)) == "end"
            assert json.loads(get_payload(client, f"{prefix}/turn"))["duration_s"] == 2
        with start_broker(tmp_path, port), connect_client(port) as client:
            publish_until(daemon, lambda: is_online(client))
            bridge.kill()
            wait_until(lambda: get_payload(client, f"{prefix}/availability") == "offline")
            with connect_client(port) as late_client:
                topics = {topic for topic, message in client.messages.items() if message.payload}
                wait_until(lambda: late_client.messages.keys() >= topics)
    assert all(message.retain for message in late_client.messages.values())
    values = {}
    for topic in filter(lambda topic: topic.startswith("homeassistant/"), late_client.messages):
        config = json.loads(get_payload(late_client, topic))
        field = config["value_template"].strip("{ }").removeprefix("value_json.")
        values[config["name"]] = json.loads(get_payload(late_client, config["state_topic"]))[field]
    assert (values["Talker place"], values["People"], values["Camera"]) == ("会议 #1/*", 2, "ok")


@pytest.mark.needs("mosquitto")
def test_mqtt_commands_need_the_option_and_are_never_retained(daemon, tmp_path, control_requests):
    port = find_free_port()
    url = f"mqtt://127.0.0.1:{port}"
    with start_broker(tmp_path, port), connect_client(port) as client:
        client.publish("on/command/resume", "1", retain=True)
        with (
            start_bridge(daemon, f"{url}/off") as passive_bridge,
            start_bridge(daemon, f"{url}/on", "--allow-commands") as bridge,
            DirectorModeReceiver() as director,
        ):
            publish_until(daemon, lambda: {"on/health", "off/health"} <= client.messages.keys())
            bridge.err.find_line("ignoring the retained command 'resume'")
            client.publish("off/command/resume")
            for name, payload in (
                ("suppress", "nan"),
                ("pause", ""),
                ("suppress", 2),
                ("mode", "Wide"),
            ):
                client.publish(f"on/command/{name}", payload)
            wait_until(lambda: director.poll_mode() == "wide")
            bridge.err.find_line("seconds is 'nan', expected 0 to 3600")
        wait_until(lambda: get_payload(client, "off/availability") == "offline")
    assert control_requests == [{"command": "pause"}, {"command": "suppress", "seconds": 2}]
    assert (bridge.returncode, passive_bridge.returncode) == (0, 0)


@pytest.mark.needs("mosquitto", "mosquitto_passwd", "openssl")
def test_mqtts_verifies_the_certificate_and_sends_the_password(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in (
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=broker "
        "-addext subjectAltName=IP:127.0.0.1",
        "mosquitto_passwd -c -b users hall s3cret",
    ):
        subprocess.run(command.split(), check=True, capture_output=True)
    (tmp_path / "right").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    (tmp_path / "wrong").write_text("other\n")
    port = find_free_port()
    url = f"mqtts://hall@127.0.0.1:{port}/room"
    with start_broker(tmp_path, port, "certfile ca.pem\nkeyfile key.pem\npassword_file users"):
        with start_bridge(daemon, url, "--ca-file=ca.pem", "--password-file=right") as bridge:
            bridge.err.read_until("connected to")
        for options, expected in (
            (["--password-file=right"], "cannot verify the certificate"),
            (["--ca-file=ca.pem", "--password-file=wrong"], "Not authorized"),
        ):
            result = run_monoloc("bridge", url, f"--endpoint={daemon.endpoint}", *options)
            assert (result.returncode, expected in result.stderr.splitlines()[-1]) == (2, True)


def find_free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.needs("oscdump", "oscsend")
def test_osc_sends_state_and_turns_and_receives_commands(daemon, control_requests):
    port, listen_port = find_free_udp_port(), find_free_udp_port()
    options = "--allow-commands", f"--listen=osc://127.0.0.1:{listen_port}"
    with start_process("oscdump", "-L", port) as dump:
        with start_bridge(daemon, f"osc://127.0.0.1:{port}", *options) as bridge:
            daemon.send(build_turn(place="replayed", live=False))
            publish_until(daemon, lambda: dump.out.has_line("/monoloc/talker/angle_deg f 30.0"))
            daemon.send(build_turn("start", 0.5, place="a b/*", speaker=None))
            dump.out.find_line('/monoloc/turn/start Nsfsfi Nil "a b/*" 30.000000 "mid" 0.500000 0')
            dump.out.find_line("/monoloc/turn/place/a%20b%2F%2A i 1")
            dump.out.find_line("/monoloc/occupancy/people i 2")
            for command in "pause f 0", "reboot", "resume", "suppress f 1.5":
                address, *arguments = f"/monoloc/command/{command}".split()
                oscsend = "oscsend", "127.0.0.1", str(listen_port), address
                subprocess.run([*oscsend, *arguments], check=True)
            bridge.err.find_line("command suppress")
        dump.out.find_line("/monoloc/online i 0")
    assert control_requests == [{"command": "resume"}, {"command": "suppress", "seconds": 1.5}]
    assert not dump.out.has_line("replayed")


def test_ignored_people_do_not_occupy_the_room():
    builder = StateBuilder(DaemonState("e", "hall", "a1", 0, 0))
    for event in build_status(), build_tracks(10, ignored_tracks=[1]):
        builder.record_event(event, 0)
    assert builder.build_state(0)["occupancy"] == {"occupied": False, "people": 0}
    builder.record_event(build_tracks(10, 20, ignored_tracks=[1]), 0)
    assert builder.build_state(0)["occupancy"] == {"occupied": True, "people": 1}
