"""`monoloc run` as a process, with real PortAudio and a real MJPEG stream."""

import json
import os
import shlex
import signal
import socket
import stat
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest
import zmq
from typer.testing import CliRunner

from monoloc import control
from monoloc.cli import build_app
from monoloc.client.frames import FRAME_HEADER, get_frame_endpoint
from monoloc.config.schema import Config, PlacesConfig
from monoloc.demo.scene import DemoScene
from monoloc.errors import InputError, MonolocError
from monoloc.lab.simulation.device_servers import MjpegServer, PulseServer, find_free_port
from monoloc.paths import get_default_room_directory
from monoloc.room.store import load_room
from monoloc.service.control_server import MAX_REQUEST_BYTES
from monoloc.service.daemon import Daemon
from monoloc.tools.device_access import Installation
from support.device_servers import needs_mjpeg, needs_pulse, write_test_clip
from support.mock_daemon import TIMEOUT_S, run_monoloc, start_monoloc, wait_until


@contextmanager
def subscribe_plain(endpoint):
    """A plain pyzmq subscriber, as a function that waits for an event of a type and condition."""
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvtimeo, subscriber.linger = 2000 * TIMEOUT_S, 0
        subscriber.subscribe(b"")
        subscriber.connect(endpoint)

        def wait_for_event(kind, condition=lambda event: True):
            while (event := subscriber.recv_json())["type"] != kind or not condition(event):
                wait_for_event.skipped.append(event)
            return event

        wait_for_event.skipped = []
        yield wait_for_event


def has_states(microphone, camera):
    return lambda it: (it["microphone"]["state"], it["camera"]["state"]) == (microphone, camera)


@pytest.fixture
def endpoint():
    return f"tcp://127.0.0.1:{find_free_port()}"


@pytest.fixture
def config(tmp_path, endpoint):
    """A daemon with no microphone, and a looped file for a camera."""
    write_test_clip(tmp_path / "card.mkv")
    path = tmp_path / "monoloc.toml"
    path.write_text(
        f'microphone.device = "none"\ncamera.source = "card.mkv"\npublish.endpoint = "{endpoint}"\n'
    )
    return path


@pytest.fixture(scope="class")
def running_setup(tmp_path_factory):
    """One daemon on real devices, which all `device_setup` tests share to save start-up time."""
    directory = tmp_path_factory.mktemp("d")
    clip = DemoScene(4.4, start_s=0.9).save(directory / "scene.mkv")  # the talker at +18°
    endpoint = f"ipc://{directory}/events"
    frames_endpoint = get_frame_endpoint(Config(publish={"endpoint": endpoint}), directory)
    with PulseServer(clip) as pulse, MjpegServer(clip) as camera:
        settings = [
            "camera.source=" + camera.url.replace("://", "://admin:hunter2@"),
            "camera.fov_deg=60",
            f"publish.endpoint={endpoint}",
            "frames.enabled=true",
            "places.learn=false",
        ]
        options = ["--config", os.devnull, "--room", directory / "room"]
        options += [f"--set={setting}" for setting in settings]
        with start_monoloc(
            "run", *options, **pulse.env, MONOLOC_SOCKET_DIR=str(directory)
        ) as process:
            yield SimpleNamespace(
                directory=directory,
                clip=clip,
                endpoint=endpoint,
                frames_endpoint=frames_endpoint,
                pulse=pulse,
                camera=camera,
                process=process,
            )


@pytest.fixture
def device_setup(running_setup, monkeypatch):
    """The shared daemon, with a new subscription. A test must leave its devices working."""
    monkeypatch.setenv("MONOLOC_SOCKET_DIR", str(running_setup.directory))
    with subscribe_plain(running_setup.endpoint) as running_setup.wait_for_event:
        running_setup.status = wait_until(lambda: control.find_daemon() and get_healthy_status())
        yield running_setup


def get_healthy_status():
    status = control.require().status()
    return status if status and has_states("ok", "ok")(status) else None


@needs_pulse
@needs_mjpeg
class TestRealDevices:
    def test_faces_are_tracked_at_their_angles(self, device_setup):
        event = device_setup.wait_for_event("tracks", lambda event: len(event["tracks"]) == 3)
        angles_deg = sorted(person["angle_deg"] for person in event["tracks"])
        assert angles_deg == pytest.approx([-20, -2, 18], abs=2)
        assert event["live"]

    def test_color_frames_are_served_with_unix_time(self, device_setup):
        with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
            subscriber.rcvtimeo = 1000 * TIMEOUT_S
            subscriber.subscribe(b"")
            subscriber.connect(device_setup.frames_endpoint)
            header, planes = subscriber.recv_multipart()
        time_s, width, height = FRAME_HEADER.unpack(header)
        assert (width, height, len(planes)) == (640, 480, 640 * 480 * 3 // 2)
        assert time_s == pytest.approx(time.time(), abs=TIMEOUT_S)

    def test_enrolled_place_locates_the_talker_until_the_camera_recovers(self, device_setup):
        wait_for_event, room = device_setup.wait_for_event, device_setup.directory / "room"
        result = run_monoloc("enroll", "desk", device_setup.clip, "--distance=0.95", "--angle=18")
        assert str(room) in result.stderr
        assert load_room(room, PlacesConfig()).get_health().places[0].enrolled

        device_setup.camera.kill()
        try:
            status = wait_for_event("status", has_states("ok", "missing"))
            talker = wait_for_event("location", lambda event: event["angle_from"] == "place")
            assert run_monoloc("status").returncode == 1
        finally:
            device_setup.camera.start()
        assert (talker["place"], talker["distance_class"]) == ("desk", "near")
        assert talker["angle_deg"] == pytest.approx(18, abs=2)
        assert wait_for_event("status", has_states("ok", "ok"))["camera"]["recoveries"] >= 1
        assert "/***" in device_setup.process.err.find_line("is missing")
        assert "hunter2" not in json.dumps(status)

    def test_no_talker_is_reported_while_suppressed(self, device_setup):
        wait_for_event = device_setup.wait_for_event
        control.require().suppress(600)
        wait_for_event("status", lambda event: event["suppressed"])
        wait_for_event.skipped.clear()
        wait_for_event("status")
        control.require().suppress(0.1)
        assert not any(event.get("speaking") for event in wait_for_event.skipped)
        wait_for_event("location", lambda event: event["speaking"])

    def test_pause_releases_the_microphone(self, device_setup):
        control.require().pause()
        wait_until(lambda: device_setup.pulse.run_pactl("list", "short", "source-outputs") == "")
        control.require().resume()
        device_setup.wait_for_event("status", has_states("ok", "ok"))

    def test_reload_starts_a_new_run_and_leaks_no_thread(self, device_setup):
        process, run = psutil.Process(device_setup.process.pid), device_setup.status["run"]
        thread_count = process.num_threads()
        process.send_signal(signal.SIGHUP)
        device_setup.wait_for_event("location", lambda event: event["run"] != run)
        wait_until(lambda: process.num_threads() <= thread_count)

    def test_sigterm_exits_with_0_while_the_devices_are_frozen(self, device_setup):
        """Ends the shared daemon, so it must be the last test of the class."""
        device_setup.pulse.suspend(), device_setup.camera.suspend()
        device_setup.process.terminate()
        assert device_setup.process.wait(TIMEOUT_S) == 0
        assert "hunter2" not in "".join(device_setup.process.err.read_all())


def test_systemd_notifications_and_config_reloads(tmp_path, config, endpoint):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "notify"))
        systemd.settimeout(2 * TIMEOUT_S)

        def wait_for_notification(word):
            while word not in systemd.recv(1000).decode():
                pass

        def reload_config(addition):
            config.write_text(original + addition)
            daemon.send_signal(signal.SIGHUP)
            wait_for_notification("RELOADING=1\nMONOTONIC_USEC="), wait_for_notification("READY=1")
            return wait_until(control.require().status)

        original = config.read_text()
        with start_monoloc("run", "--config", config, NOTIFY_SOCKET=address) as daemon:
            wait_for_notification("READY=1"), wait_for_notification("WATCHDOG=1")
            first = control.require().status()
            control.require().pause()

            assert reload_config("camera.fov = 78")["run"] == first["run"]
            assert "camera.fov_deg" in daemon.err.read_until("keeping the old config")

            for addition, cause in [
                ("camera.masks = " + "[" * 1000, "nested"),
                ("a." * 20_000 + "a = 1", "dotted key"),
                ("camera.width = " + "9" * 5000, "longer than"),
                (r'detector.model = "\u0000"', "NUL"),
            ]:
                assert reload_config(addition)["run"] == first["run"]
                assert cause in daemon.err.read_until("keeping the old config")

            with socket.create_server(("127.0.0.1", 0)) as other:
                busy_endpoint = f"tcp://127.0.0.1:{other.getsockname()[1]}"
                reload_config(f'preview.enabled = true\npreview.endpoint = "{busy_endpoint}"')
            assert busy_endpoint in daemon.err.read_until("keeping the old config")

            status = reload_config('publish.device = "hall"')
            assert (status["device"], status["camera"]["state"]) == ("hall", "paused")
            assert run_monoloc("status", "--endpoint", endpoint).returncode == 0

            daemon.send_signal(signal.SIGINT)
            wait_for_notification("STOPPING=1")
            assert daemon.wait(TIMEOUT_S) == 0
            assert control.list_daemons() == []


def test_control_socket_validates_requests_and_second_daemon_is_rejected(config, endpoint):
    with (
        subscribe_plain(endpoint) as wait_for_event,
        start_monoloc("run", "--config", config) as process,
    ):
        wait_for_event("status")
        daemon = control.require()
        assert (daemon.config_file, daemon.room) == (config, get_default_room_directory())
        assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660

        second = run_monoloc("run", "--config", config)
        assert second.returncode == 2
        (line,) = second.stderr.splitlines()
        assert str(daemon.room) in line
        assert endpoint in line

        with pytest.raises(InputError, match="seconds"):
            daemon.suppress(-1)
        with pytest.raises(InputError, match="yaw_deg"):
            daemon.set_heading(float("nan"))
        with socket.socket(socket.AF_UNIX) as client, client.makefile() as replies:
            client.connect(str(daemon.socket))
            client.sendall(b'\xff nonsense\n{"command": "borrow"}\n')
            assert json.loads(replies.readline())["bad_input"]
            assert json.loads(replies.readline()) == {"result": None}
            for line, cause in [
                (b" " * MAX_REQUEST_BYTES + b' {"command": "pause"}', "over 16 MB"),
                (b"[" * 1000, "recursion"),
                (b"[" + b"[]," * 10**6, "items"),
            ]:
                client.sendall(line + b"\n")
                assert cause in json.loads(replies.readline())["error"]
            daemon.resume()
            assert control.require().paused
        wait_until(lambda: not control.require().paused)

        process.kill()
        process.wait()
        assert control.find_daemon() is None


@needs_mjpeg
def test_commands_use_the_running_config_while_its_file_is_invalid(tmp_path, config, monkeypatch):
    def invoke_cli(*arguments):
        return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)

    clip = DemoScene(4.4, start_s=0.9).save(tmp_path / "scene.mkv")
    monkeypatch.setattr("monoloc.cli.calibrate._FACE_CAPTURE_S", 0.5)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # `record` would keep SIGTERM
    with MjpegServer(clip) as camera:
        source = "camera.source=" + camera.url.replace("://", "://admin:hunter2@")
        with start_monoloc("run", "--config", config, "--set", source, "--set=camera.fov_deg=60"):
            wait_until(lambda: (daemon := control.find_daemon()) and daemon.status())
            installation = Installation.find(None, ["camera.fps=5"], None)
            assert installation.overrides == (source, "camera.fov_deg=60", "camera.fps=5")
            arguments = shlex.join(installation.build_config_arguments())
            assert arguments.startswith(f"--config {config} --set 'camera.source=http://")
            assert "hunter2" not in arguments + repr(control.require())

            config.write_text("[camera")
            assert Installation.find(None, ["camera.fps=5"], None) == installation
            assert "Enrolled tv" in invoke_cli("enroll", "tv", clip, "--ignore").stderr
            assert json.loads(invoke_cli("room", "list", "--json").stdout)["name"] == "tv"
            doctor = invoke_cli("doctor", "--seconds=1")
            assert doctor.exit_code == 0
            assert f"the file fails to load: {config}" in doctor.stderr
            assert (
                invoke_cli("calibrate", "--distance=1", "--out", tmp_path / "lens").exit_code == 0
            )
            messages = invoke_cli("record", tmp_path / "out.mkv", "--seconds=0.5").stderr
    assert "hunter2" not in messages
    replay_command = shlex.split(messages.partition("To reproduce it: monoloc")[2])
    assert "camera.fov_deg=60.0" in replay_command
    assert invoke_cli(*replay_command).exit_code == 0


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("camera.fov=70", "camera.fov_deg"), ("camera.source=/no/camera", "/no/camera")],
)
def test_startup_error_is_one_line_with_exit_status_2(config, setting, cause):
    result = run_monoloc("run", "--config", config, "--set", setting)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert cause in line


def test_daemon_exits_when_its_terminal_closes(config, endpoint):
    primary, secondary = os.openpty()
    command = [sys.executable, "-m", "monoloc", "run", "--config", config]
    with (
        subscribe_plain(endpoint) as wait_for_event,
        subprocess.Popen(command, stderr=secondary) as daemon,
    ):
        try:
            wait_for_event("status")
            os.close(primary), os.close(secondary)
            daemon.send_signal(signal.SIGHUP)
            assert daemon.wait(TIMEOUT_S) == 0
        finally:
            daemon.kill()


@pytest.mark.parametrize("crashes", [False, True])
def test_pause_outlasts_a_thread_crash_but_not_a_clean_stop(tmp_path, monkeypatch, crashes):
    def run_config(daemon, _):
        control.require().pause()
        supervisor = daemon._supervisor
        supervisor.spawn_thread("video", (lambda: 1 / 0) if crashes else supervisor.stopping.set)
        supervisor.stopping.wait(TIMEOUT_S)

    monkeypatch.setattr(Daemon, "_run_config", run_config)
    room = tmp_path / "room"
    with pytest.raises(MonolocError, match="video thread died") if crashes else nullcontext():
        Daemon(Path(os.devnull), [], room, Mock(), wait=False).run()
    assert (room / "paused").exists() == crashes
