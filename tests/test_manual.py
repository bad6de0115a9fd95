"""The manual's links, commands and config keys exist."""

import re
import tomllib
from pathlib import Path

import pytest
import typer

from monoloc.cli import build_app
from monoloc.config.schema import Config
from monoloc.consumers.steer.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
COMMAND_PATTERN = re.compile(r"(?:^|`|\| )monoloc ([a-z][^`|#>\n]*)")

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_commands(page):
    """Return the words after `monoloc` in each shell block and each code span."""
    text = page.read_text().replace("\\\n", " ")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    lines += re.findall(r"`monoloc [^`]+`", text.replace("\n", " "))
    return [command.split() for line in lines for command in COMMAND_PATTERN.findall(line)]


@pytest.fixture(scope="module")
def root_command():
    return typer.main.get_command(build_app())


@for_each_page
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


@for_each_page
def test_commands_and_their_options_exist(page, root_command):
    for words in list_commands(page):
        command = root_command
        while hasattr(command, "commands") and words and words[0] != "...":
            command = command.commands[words.pop(0)]
        options = {name for param in command.params for name in param.opts + param.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= options


@for_each_page
def test_config_keys_exist(page):
    text = page.read_text()
    keys = set(re.findall(r"(?:`|--set )(\w+)\.(\w+)(?:`| ?=)", text))
    for block in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        keys |= {(table, key) for table, values in tomllib.loads(block).items() for key in values}
    known_keys = {
        (table, key)
        for model in (Config, Settings)
        for table, field in model.model_fields.items()
        for key in field.annotation.model_fields
    }
    tables = {table for table, _ in known_keys}
    status_fields = {("camera", "name")}
    assert {key for key in keys if key[0] in tables} <= known_keys | status_fields
