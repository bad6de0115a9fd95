import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monoloc.config.dump import to_overrides, to_toml
from monoloc.config.limits import check_toml_limits
from monoloc.config.loader import load_config, restore_config
from monoloc.config.schema import Config
from monoloc.errors import InputError
from monoloc.paths import get_user_config_file

CONFIG_DIRECTORY = Path(__file__).parents[2] / "config"
KEYS = [f"{table}.{key}" for table, section in Config() for key, _ in section]


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def test_default_toml_matches_the_schema():
    regenerate = "monoloc config --default > config/default.toml"
    assert (CONFIG_DIRECTORY / "default.toml").read_text() == to_toml(Config()), regenerate
    assert load_config(CONFIG_DIRECTORY / "default.toml") == Config()


@pytest.mark.parametrize("name", ["robot", "meeting-room"])
def test_example_config_loads(name):
    assert load_config(CONFIG_DIRECTORY / f"{name}.toml").publish.device == name


def test_set_overrides_file_and_file_overrides_defaults():
    write_file(get_user_config_file(), "[camera]\nfov_deg = 90\nwidth = 640\n")
    camera = load_config(None, ["camera.fov_deg=78", "camera.source=rtsp://cam/a?b=c"]).camera
    assert (camera.fov_deg, camera.width, camera.height) == (78, 640, 720)
    assert camera.source == "rtsp://cam/a?b=c"


def test_file_with_bom_crlf_and_mixed_case_loads(tmp_path):
    text = '\ufeff[Camera]\r\nFOV-deg = "78"\r\nSource = "None"\r\n\r\n[LOG]\r\nformat = "JSON"\r\n'
    clean = ["camera.fov_deg=78", "camera.source=none", "log.format=json"]
    assert load_config(write_file(tmp_path / "é é.toml", text)) == load_config(None, clean)


def test_relative_paths_resolve_against_file_or_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = 'publish.secret_key = "a.key_secret"\npublish.allowed_keys = ["keys/b.key"]'
    config = load_config(write_file(Path("etc/monoloc.toml"), text), ["detector.model=face.npz"])
    assert config.publish.secret_key == tmp_path / "etc/a.key_secret"
    assert config.publish.allowed_keys == (tmp_path / "etc/keys/b.key",)
    assert config.detector.model == tmp_path / "face.npz"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("camera.fov=78", "did you mean camera.fov_deg"),
        ("camrea.source=0", "did you mean camera.source"),
        ("microphone.fov_deg=78", "did you mean camera.fov_deg"),
        ("camera.fov_deg=wide", "camera.fov_deg = 'wide'"),
        ("camera.fov_deg=nan", "camera.fov_deg"),
        ("camera.fov_deg", "key=value"),
        ("camera.source=rtsp://camera:554/***", "redacted"),
        ("publish.endpoint=tcp://\udce9:1", "not UTF-8"),
        ("publish.allowed_keys=a.key", r"= '.*a\.key': this takes a list"),
        ("publish.endpoint=5570", "tcp://127.0.0.1:5570"),
        ("detector.min_size_px=5000", "4096"),
        ("publish.endpoint=tcp://*:5570", "monoloc keygen"),
        ("publish.endpoint=tcp://[::]:5570", "monoloc keygen"),
        ("publish.secret_key=a.key_secret", "allowed_keys"),
        ("preview.endpoint=tcp://0.0.0.0:5571", "loopback"),
    ],
)
def test_invalid_setting_error_names_the_cause(override, message):
    with pytest.raises(InputError, match=message):
        load_config(None, [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[camera]\nsource = /dev/video0", "line 2"),
        ("[camera]\nwidth =\xa0640", r"line 2.*width =\\xa0640"),
        ("camera.source = rtsp://me:secret@cam", r"= rtsp://cam/\*\*\*'$"),
        ("[camera]\nwidth = 640\nWidth = 800", "camera.width is set twice"),
        ("fov_deg = 78", "did you mean camera.fov_deg"),
        ("#" * 2**21, "too large"),
    ],
    ids=["syntax", "no-break space", "password", "twice", "no table", "huge"],
)
def test_invalid_file_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"bad\.toml: .*{message}"):
        load_config(write_file(tmp_path / "bad.toml", text))


def test_endpoint_without_keys_is_accepted_if_insecure_or_local():
    assert load_config(None, ["publish.endpoint=tcp://*:1", "publish.insecure=true"])
    local = load_config(None, ["publish.endpoint=TCP://localhost:1"])
    assert local.publish.endpoint == "tcp://127.0.0.1:1"


@given(st.sampled_from(KEYS) | st.text(), st.text() | st.sampled_from(["[]", "{a=1}", "-1", "~x"]))
def test_any_override_is_accepted_or_rejected_in_one_line(key, value):
    try:
        assert isinstance(
            load_config(CONFIG_DIRECTORY / "default.toml", [f"{key}={value}"]), Config
        )
    except InputError as error:
        assert "\n" not in str(error)


@given(
    name=st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1),
    fov_deg=st.floats(6, 179),
)
def test_toml_dump_round_trips(tmp_path_factory, name, fov_deg):
    config = Config(publish={"device": name}, camera={"fov_deg": fov_deg})
    path = write_file(tmp_path_factory.getbasetemp() / "shown.toml", to_toml(config))
    assert load_config(path) == config


def test_to_overrides_omits_passwords():
    config = load_config(None, ["camera.source=rtsp://me:secret@cam", "camera.masks=[[0,0,1,1]]"])
    assert to_overrides(config) == ["camera.masks=[[0.0, 0.0, 1.0, 1.0]]"]


def test_dumped_config_is_restored_with_its_password_and_overrides():
    original = [
        "camera.source=rtsp://me:secret@cam",
        "camera.masks=[[0,0,1,1]]",
        "detector.model=m",
    ]
    tables = load_config(None, original).model_dump(mode="json", exclude_unset=True)
    expected = load_config(None, [*original, "camera.fps=5"])
    assert restore_config(tables, ["camera.fps=5"]) == expected


@pytest.mark.parametrize("source", ["file", "--set"])
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("camera.masks = " + "[" * 1000 + "]" * 1000, "nested more than 8 deep"),
        ("camera.masks = " + "{a=" * 1000, "nested more than 8 deep"),
        ("camera.masks = {" + "'a'." * 20_000 + "a = 1}", "more than 8 parts"),
        ("camera.masks = [" + "1," * 60_000 + "]", "more than 50000"),
        ("a." * 20_000 + "a = 1", "more than 8 parts|unknown key"),
        ("camera.width = " + "9" * 5000, "longer than 100|camera.width"),
        ("camera.fps = 0x" + "f" * 5000, "longer than 100|camera.fps"),
        ("camera.source = " + "9" * 5000, "longer than"),
        (f"camera.rotation_deg = '{'9' * 5000}'", "camera.rotation_deg"),
        (f"detector.min_size_px = '{'9' * 400}'", "less than or equal to 4096"),
        (f"microphone.device = {2**63}", "64 bits"),
        (r'detector.model = "a\u0000b"', "NUL"),
        (r'camera.source = "a\u0000b"', "NUL"),
        (r'publish.allowed_keys = ["a\u0000b"]', "NUL"),
        (r'camera.calibration = "C:\new.yaml"', "control character"),
    ],
    ids=lambda text: text[:24],
)
def test_setting_past_a_limit_is_rejected_in_one_short_line(tmp_path, source, setting, cause):
    with pytest.raises(InputError, match=cause) as raised:
        if source == "file":
            load_config(write_file(tmp_path / "bad.toml", setting))
        else:
            load_config(None, [setting])
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 400


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_limits_do_not_apply_to_strings_and_comments(tmp_path, quote):
    name = "[{a.b" * 30 + "9" * 200
    path = write_file(tmp_path / "a.toml", f"# it's {name}\npublish.device = {quote}{name}{quote}")
    assert load_config(path).publish.device == name


TOML_FRAGMENTS = [*"[]{}.,=#\"'\\\n a1", '"""', "'''", "[" * 600, "9" * 5000, r"\u0000"]


@settings(max_examples=200)
@given(st.sampled_from(KEYS), st.lists(st.sampled_from(TOML_FRAGMENTS)).map("".join))
def test_any_file_is_accepted_or_rejected_in_one_line(tmp_path_factory, key, text):
    path = write_file(tmp_path_factory.getbasetemp() / "fuzzed.toml", f"{key} = {text}")
    try:
        assert isinstance(load_config(path), Config)
    except InputError as error:
        assert str(error).isprintable()


@settings(max_examples=200)
@given(st.sampled_from(['"', "'", '"""', "'''"]), st.text("\"'\\#\n[", max_size=5))
def test_no_valid_string_hides_later_nesting_from_the_limit(quote, content):
    text = f"a = [{quote}{content}{quote}, {'[' * 9}{']' * 9}]"
    try:
        is_nested = tomllib.loads(text)["a"][-1] == [[[[[[[[[]]]]]]]]]
    except tomllib.TOMLDecodeError:
        is_nested = False
    if is_nested:
        with pytest.raises(InputError, match="nested"):
            check_toml_limits(text)
