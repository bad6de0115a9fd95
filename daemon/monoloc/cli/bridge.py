"""`monoloc bridge`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monoloc.cli import SUBSCRIBER_PANEL
from monoloc.cli.subscriber_options import (
    Device,
    Endpoints,
    FollowReplay,
    Key,
    ServerKeys,
    open_subscription,
)
from monoloc.errors import InputError, require_extra

if TYPE_CHECKING:
    from monoloc.consumers.bridge.loop import Transport

DEFAULT_LISTEN_URL = "osc://127.0.0.1:5590"

app = typer.Typer()


@app.command(rich_help_panel=SUBSCRIBER_PANEL)
def bridge(
    url_text: Annotated[
        str,
        typer.Argument(
            metavar="URL", help="mqtt://USER@HOST:PORT/PREFIX, mqtts://... or osc://HOST:PORT."
        ),
    ],
    allow_commands: Annotated[
        bool,
        typer.Option("--allow-commands", help="Accept pause, resume, suppress and mode commands."),
    ] = False,
    password_file: Annotated[
        Path | None, typer.Option(help="MQTT: a file with the password of the URL's user.")
    ] = None,
    ca_file: Annotated[
        Path | None,
        typer.Option(help="MQTT: the broker's CA certificate.", show_default="the system's CAs"),
    ] = None,
    has_discovery: Annotated[
        bool, typer.Option("--home-assistant", help="MQTT: publish Home Assistant discovery.")
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="OSC: where to receive commands.", show_default=DEFAULT_LISTEN_URL
        ),
    ] = None,
    follow_replay: FollowReplay = False,
    endpoints: Endpoints = None,
    device: Device = None,
    key: Key = None,
    server_keys: ServerKeys = None,
) -> None:
    """Send turns, talker position, occupancy and health to MQTT or OSC."""
    from monoloc.consumers.bridge.commands import CommandExecutor
    from monoloc.consumers.bridge.loop import run_bridge
    from monoloc.consumers.bridge.url import parse_bridge_url
    from monoloc.consumers.selector import DaemonSelector

    url, listen_url = parse_bridge_url(url_text), parse_bridge_url(listen or DEFAULT_LISTEN_URL)
    is_osc = url.scheme == "osc"
    for is_invalid, message in (
        (password_file and not url.username, "--password-file needs a URL like mqtt://USER@HOST"),
        (ca_file and url.scheme != "mqtts", "--ca-file needs an mqtts:// URL"),
        (has_discovery and is_osc, "--home-assistant needs an mqtt:// or mqtts:// URL"),
        (listen and not (is_osc and allow_commands), "--listen needs OSC and --allow-commands"),
        (listen_url.scheme != "osc", "--listen needs an osc:// URL"),
    ):
        if is_invalid:
            raise InputError(message)
    require_extra(*(("osc", "pythonosc") if is_osc else ("mqtt", "paho")))

    executor = CommandExecutor() if allow_commands else None
    on_command = executor.submit_command if executor else None
    with open_subscription(endpoints, key, server_keys) as subscription:
        transport: Transport
        if is_osc:
            from monoloc.consumers.bridge.osc import OscTransport

            transport = OscTransport(url, listen_url, on_command)
        else:
            from monoloc.consumers.bridge.mqtt import MqttSettings, MqttTransport
            from monoloc.consumers.password_file import read_password

            password = read_password(password_file) if password_file else None
            settings = MqttSettings(url, password, ca_file, has_discovery)
            transport = MqttTransport(settings, on_command)
        with closing(transport):
            selector = DaemonSelector(device, follow_replay=follow_replay)
            run_bridge(subscription, selector, transport, executor)
