"""Usage errors name the cause, without the password of a URL."""

import sys

import pytest
from typer.testing import CliRunner

from monoloc.cli import build_app
from monoloc.errors import InputError

URL = "rtsp://admin:s3cret@camera/stream?token=t0ken"


@pytest.mark.parametrize(
    "arguments",
    [[URL], ["run", URL], ["room", URL], ["tail", "--type", URL], ["run", "--set", "a=", URL]],
)
def test_usage_error_redacts_a_url(arguments):
    result = CliRunner().invoke(build_app(), arguments, env={"COLUMNS": "200"})
    assert (result.exit_code, "rtsp://camera/***" in result.output) == (2, True)
    assert "s3cret" not in result.output
    assert "t0ken" not in result.output


def test_usage_error_without_a_url_is_unchanged():
    result = CliRunner().invoke(build_app(), ["view", "many"])
    assert (result.exit_code, "(many)" in result.output) == (2, True)


def test_system_unit_for_an_installation_in_a_home_directory_is_rejected(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/home/ada/venv/bin/monoloc"])
    assert "/home/ada/venv/bin" in CliRunner().invoke(build_app(), ["unit", "user"]).stdout
    with pytest.raises(InputError, match="install in /opt/monoloc"):
        CliRunner().invoke(build_app(), ["unit"], catch_exceptions=False)
