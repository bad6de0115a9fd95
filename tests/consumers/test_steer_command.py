"""`monoloc steer` as a process, between a publisher and a camera."""

import re
import socket
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from monoloc import paths
from monoloc.client.liveness import DaemonState
from monoloc.config.loader import read_settings
from monoloc.consumers.autoframe.settings import AutoframeSettings
from monoloc.consumers.directing.settings import read_director_settings
from monoloc.consumers.director_control import DirectorModeReceiver, send_director_mode
from monoloc.consumers.selector import DaemonSelector
from monoloc.consumers.steer.loop import add_stream_times
from monoloc.consumers.steer.settings import Mount, Settings
from monoloc.consumers.steer.visca import to_nibbles
from monoloc.errors import InputError, MonolocError
from monoloc.tools.systemd_units import render_unit
from support.mock_daemon import (
    TIMEOUT_S,
    MockPublisher,
    build_location,
    build_status,
    build_tracks,
    run_monoloc,
    start_monoloc,
    wait_until,
)
from support.ptz_cameras import MockViscaCamera

CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"
NO_DELAY_OPTIONS = "--set=directing.cut_after_s=0.1", "--set=directing.min_hold_s=0"


def test_live_events_move_the_camera_and_replayed_events_do_not():
    with (
        MockViscaCamera("sony") as camera,
        MockPublisher() as daemon,
        start_monoloc(
            "steer", camera.url, "--endpoint", daemon.endpoint, *NO_DELAY_OPTIONS
        ) as steer,
    ):
        daemon.wait_for_subscribers()
        for _ in range(25):
            daemon.send(build_location(-45, live=False, run="demo"))
            time.sleep(0.01)
        steer.err.find_line("--follow-replay")
        wait_until(lambda: daemon.send(build_location(30)) or camera.moves)
    assert camera.moves[0] == "81 01 06 02 18 14 0F 0E 05 00 00 00 00 00 FF"
    assert steer.returncode == 0


def test_dry_run_prints_moves_for_recorded_events_and_sends_nothing(tmp_path):
    events = [build_location(30, stream_time=step / 25, live=False) for step in range(100)]
    events += [build_status(stream_time=second, live=False) for second in range(4, 20)]
    (tmp_path / "room.toml").write_text("\ufeff[Mount]\r\nyaw_deg = 10\r\n", "utf-8")
    with MockViscaCamera("udp") as camera:
        options = "--dry-run", "--events=-", f"--config={tmp_path}/room.toml"
        output = subprocess.check_output(
            [sys.executable, "-m", "monoloc", "steer", camera.url, *options],
            input="\n".join(event.model_dump_json() for event in events),
            text=True,
        )
    assert output.splitlines() == [
        "    1.5 s  pan 20.0° left, tilt 0.0° up, zoom 1.6x  (new talker)",
        "   14.0 s  pan 10.0° right, tilt 0.0° up, zoom 1.0x  (nobody to show)",
    ]
    assert not camera.commands


def test_recorded_events_of_two_devices_require_the_device_option():
    events = [build_location(30, device=name) for name in ("hall", "lab")]
    assert [event.device for _, event in add_stream_times(events, "lab")] == ["lab"]
    for device, cause in (None, "choose with --device"), ("attic", "none of the events"):
        with pytest.raises(InputError, match=cause):
            list(add_stream_times(events, device))


def test_direct_command_sets_the_mode_of_a_running_steer(tmp_path, monkeypatch):
    monkeypatch.setenv("MONOLOC_SOCKET_DIR", str(tmp_path))
    with (
        MockViscaCamera("udp") as camera,
        MockPublisher() as daemon,
        start_monoloc("steer", camera.url, "--endpoint", daemon.endpoint) as steer,
    ):
        wait_until(lambda: list(tmp_path.glob("*.director")))
        assert run_monoloc("direct", "Wide").returncode == 0
        steer.err.find_line("wide mode")
        wait_until(lambda: camera.moves)
    assert camera.moves[0] == "81 01 06 02 18 14 00 00 00 00 00 00 00 00 FF"
    assert not list(tmp_path.iterdir())


def test_send_director_mode_reaches_every_receiver_and_removes_stale_sockets(tmp_path, monkeypatch):
    monkeypatch.setenv("MONOLOC_SOCKET_DIR", str(tmp_path))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stale:
        stale.bind(str(tmp_path / "0.director"))
    with DirectorModeReceiver() as first, DirectorModeReceiver() as second:
        assert send_director_mode("hold") == 2
        assert first.poll_mode() == second.poll_mode() == "hold"
        with pytest.raises(InputError, match="expected auto, wide, hold"):
            send_director_mode("zoom")
    with pytest.raises(MonolocError, match="no director is running"):
        send_director_mode("auto")
    assert not list(tmp_path.iterdir())


def test_send_director_mode_reaches_the_socket_directory_of_a_service(
    tmp_path_factory, monkeypatch
):
    runtime_directory = tmp_path_factory.mktemp("r")
    monkeypatch.setattr(paths, "SYSTEM_SOCKET_DIRECTORY", runtime_directory / "monoloc")
    unit = render_unit("subscriber").replace("%t", str(runtime_directory)).replace("%i", "a")
    [directory] = re.findall("MONOLOC_SOCKET_DIR=(.*)", unit)
    assert {f"RuntimeDirectory={Path(directory).name}", "Group=monoloc"} <= set(unit.splitlines())
    monkeypatch.setenv("MONOLOC_SOCKET_DIR", directory)
    with DirectorModeReceiver() as service:
        monkeypatch.delenv("MONOLOC_SOCKET_DIR")
        assert (send_director_mode("wide"), service.poll_mode()) == (1, "wide")


@pytest.mark.parametrize(
    ("model", "command"), [(Settings, "steer"), (AutoframeSettings, "autoframe")]
)
def test_example_settings_load_and_a_daemon_config_is_identified(model, command):
    assert (
        read_director_settings(model, command, CONFIG_DIRECTORY / f"{command}.toml", []) == model()
    )
    with pytest.raises(InputError, match=f"of the daemon.*config/{command}.toml"):
        read_director_settings(model, command, CONFIG_DIRECTORY / "meeting-room.toml", [])


def test_preset_keys_are_case_insensitive():
    shots = "presets.shots=[{ Preset = 1, PLACE = 'desk' }]"
    settings = read_settings(Settings, None, [shots, "presets.wide=0"])
    assert settings.presets.places == {"desk"}


@pytest.mark.parametrize("is_repeated", [False, True])
def test_guided_alignment_prints_the_mount_or_replaces_it(is_repeated, tmp_path):
    config_file = tmp_path / "room.toml"
    old_table = "".join(f"{key} = 3\n" for key in Mount.model_fields)
    config_file.write_text(f"[mount]\n{old_table}" if is_repeated else "")
    options = "--align", f"--config={config_file}", *["--force"] * is_repeated

    def publish_until(event, until):
        wait_until(lambda: daemon.send(event) or steer.err.has_line(until))

    with (
        MockViscaCamera("tcp") as camera,
        MockPublisher() as daemon,
        start_monoloc("steer", camera.url, *options, "--endpoint", daemon.endpoint) as steer,
    ):
        for step, angle_deg in enumerate([30, 15, -15, -30], 1):
            steer.err.find_line(f"{step} of 4")
            camera.position = to_nibbles(round((10 - angle_deg) * 14.4), 4) + bytes(4)
            print(file=steer.stdin, flush=True)
            publish_until(
                build_tracks(angle_deg), until=f"{step + 1} of 4" if step < 4 else "Aligned"
            )
        assert steer.wait(TIMEOUT_S) == 0
    mount = tomllib.loads(config_file.read_text() + "\n".join(steer.out.read_all()))["mount"]
    assert mount == pytest.approx(dict.fromkeys(mount, 0) | {"yaw_deg": 10}, abs=0.1)


def test_selector_accepts_a_successor_and_rejects_concurrent_daemons():
    def build_message(name):
        return SimpleNamespace(event=build_status(device=name), daemon=daemons[name])

    daemons = {name: DaemonState("e", name, "run", 0, 0) for name in ("hall", "lab")}
    with_device, without_device = (
        DaemonSelector(device, follow_replay=False) for device in ("lab", None)
    )
    assert [
        with_device.accept_message(build_message(name)) for name in ("hall", "lab", "hall")
    ] == [
        False,
        True,
        False,
    ]
    assert all(without_device.accept_message(build_message(name)) for name in ("hall", "lab"))
    with pytest.raises(InputError, match="--device"):
        without_device.accept_message(build_message("hall"))
