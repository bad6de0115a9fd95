"""Every command that writes a file protects existing files and its inputs in the same way."""

import importlib
import json
import os

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner
from zmq import curve_public
from zmq.auth import load_certificate

from monoloc.cli import build_app
from monoloc.errors import InputError
from monoloc.media.reader import MediaReader
from monoloc.paths import find_default_config_file
from monoloc.room.store import save_room
from support.device_servers import TEST_PATTERN, write_test_clip
from support.limits import run_monoloc
from support.places import create_enrolled_room

# Each command, and a file that it writes.
COMMANDS = {
    "replay clip.mkv --render out.mp4": "out.mp4",
    "detect a.png --draw .": "a.boxes.jpg",
    "demo --save out.mp4": "out.mp4",
    "record out.mkv": "out.mkv",
    "calibrate a.png": "lens.yaml",
    "keygen hall": "hall.key_secret",
    "room plot --room room": "room.png",
    "bench clip.mkv --chart out.png": "out.png",
    "train detector boxes.csv": "detector.npz",
    "train demo boxes.csv voices": "scene.npz",
    "train jaw --data .": "jaw.npz",
    "train merge --meetings boxes.csv": "merge.npz",
    "train mouth --clips boxes.csv": "mouth.npz",
    "train places --data .": "places.npz",
    "train range --data .": "range.npz",
    "train speech --data .": "phones.npz",
    "evaluate paper --data . --out .": "fig11.png",
    "evaluate rotation --plot out.svg": "out.svg",
    "evaluate loudspeaker speakers": "speakers/loudspeaker007.jpg",
}


def invoke_cli(command):
    return CliRunner().invoke(build_app(), command.split(), catch_exceptions=False)


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    write_test_clip(directory / "clip.mkv")
    save_room(directory / "room", create_enrolled_room("desk").create_snapshot())
    cv2.imwrite(directory / "a.png", TEST_PATTERN)
    (directory / "boxes.csv").write_text("path,x,y,w,h\na.png,1,1,20,20\n")
    (directory / "noise").mkdir()
    (directory / "noise/manifest.csv").write_text("path\n../clip.mkv\n")
    return {path.relative_to(directory): data for path, data in read_tree(directory).items()}


@pytest.fixture(autouse=True)
def working_directory(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path, content in inputs.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
    # The check precedes any use of torch, which the tests do not install.
    range_command = importlib.import_module("monoloc.cli.train.range")
    monkeypatch.setattr(range_command, "require_extra", lambda *_: None)


@pytest.mark.parametrize(("command", "name"), COMMANDS.items())
def test_existing_output_is_rejected_before_the_work_starts(tmp_path, command, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("old")
    before = read_tree(tmp_path)
    with pytest.raises(InputError, match=f"^{name} exists.*--force"):
        invoke_cli(command)
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize(
    "command",
    [
        "replay clip.mkv --render clip.mkv",
        "replay a.png --audio clip.mkv --render clip.mkv",
        "replay clip.mkv --room room --render room/room.npz",
        "record clip.mkv --set camera.source=clip.mkv",
        "record {config}",
        "calibrate . --out a.png",
        "calibrate a.png --out {config}",
        "calibrate a.png --room room --out room/room.npz",
        "calibrate a.png --set detector.model=boxes.csv --out boxes.csv",
        "room plot --room room room/room.npz",
        "bench clip.mkv --chart clip.mkv",
        "train detector boxes.csv --out boxes.csv",
        "train detector boxes.csv --out a.png",
        "train detector noise/manifest.csv --tune boxes.csv --out a.png",
        "train detector noise/manifest.csv --backgrounds . --out a.png",
        "train demo boxes.csv voices --out a.png",
        "train jaw --data . --out clip.mkv",
        "train places --data . --out noise/manifest.csv",
        "train range --data . --out clip.mkv",
        "train speech --data . --out clip.mkv",
    ],
)
def test_input_is_not_overwritten_even_with_force(tmp_path, command):
    before = read_tree(tmp_path)
    with pytest.raises(InputError, match="would overwrite the input"):
        invoke_cli(f"{command} --force".format(config=find_default_config_file()))
    assert read_tree(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "name", "signature"),
    [
        ("replay clip.mkv --render out.mp4", "out.mp4", b"ftyp"),
        ("demo --seconds 0.2 --save out.mp4", "out.mp4", b"ftyp"),
        ("detect a.png --draw .", "a.boxes.jpg", b"JFIF"),
        ("room plot --room room", "room.png", b"PNG"),
        ("evaluate loudspeaker . --count 1", "loudspeaker000.jpg", b"JFIF"),
    ],
)
def test_force_replaces_the_output(tmp_path, command, name, signature):
    (tmp_path / name).write_text("old")
    assert invoke_cli(f"{command} --force").exit_code == 0
    assert signature in (tmp_path / name).read_bytes()[:16]


def test_keygen_with_force_writes_a_new_matching_pair():
    old_key, new_key = (invoke_cli("keygen hall --force").stdout.strip().encode() for _ in range(2))
    public, secret = load_certificate("hall.key_secret")
    assert old_key != new_key == public == curve_public(secret)
    assert load_certificate("hall.key") == (public, None)


def test_images_of_the_same_name_get_distinct_outputs(tmp_path):
    cv2.imwrite("a.jpg", TEST_PATTERN)
    invoke_cli("detect a.png a.jpg --draw marked")
    assert sorted(path.name for path in tmp_path.glob("marked/*")) == [
        "a.boxes.jpg",
        "a.boxes2.jpg",
    ]


@pytest.mark.parametrize(
    ("command", "name", "block_count"),
    [
        ("keygen hall", "hall.key", 0),
        ("calibrate a.png", "lens.yaml", 0),
        ("demo --seconds 1 --save out.mp4", "out.mp4", 8),
        ("demo --seconds 1 --save clip.mkv --force", "clip.mkv", 8),
    ],
)
def test_full_disk_is_one_line_and_changes_nothing(tmp_path, command, name, block_count):
    before = read_tree(tmp_path)
    result = run_monoloc(*command.split(), max_file_blocks=block_count)
    assert result.stderr.decode() == f"monoloc: cannot write {name}: File too large\n"
    assert result.returncode == 2
    assert read_tree(tmp_path) == before


def test_render_to_stdout_is_a_clean_video_and_the_events_move_to_stderr(tmp_path):
    result = run_monoloc("replay", "clip.mkv", "--render", "/dev/stdout", check=True)
    (tmp_path / "piped.mkv").write_bytes(result.stdout)
    assert len([*MediaReader("piped.mkv").read_frames()]) == len(
        [*MediaReader("clip.mkv").read_frames()]
    )
    assert b'{"type":' not in result.stdout
    assert json.loads(result.stderr.splitlines()[-1])["live"] is False


def test_plot_to_redirected_stdout_and_render_to_the_null_device(tmp_path):
    with (tmp_path / "redirected").open("wb") as file:
        run_monoloc("room", "plot", "--room=room", "/dev/stdout", stdout=file, check=True)
    assert np.std(cv2.imread("redirected")) > 10
    assert '"type":"status"' in invoke_cli(f"replay clip.mkv --render {os.devnull}").stdout
