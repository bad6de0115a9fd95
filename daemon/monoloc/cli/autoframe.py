"""`monoloc autoframe` and `monoloc direct`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monoloc.cli import SUBSCRIBER_PANEL
from monoloc.cli.options import Force
from monoloc.cli.subscriber_options import (
    Device,
    Endpoints,
    FollowReplay,
    Key,
    ServerKeys,
    open_subscription,
)

if TYPE_CHECKING:
    from monoloc.consumers.autoframe.settings import AutoframeSettings

app = typer.Typer()

Aspect = Annotated[
    str | None,
    typer.Option(metavar="16:9|9:16", help="Of the cropped video.", show_default="16:9"),
]


def read_autoframe_settings(
    path: Path | None, overrides: list[str] | None, aspect: str | None
) -> "AutoframeSettings":
    from monoloc.consumers.autoframe.settings import AutoframeSettings
    from monoloc.consumers.directing.settings import read_director_settings

    overrides = [*(overrides or ()), *([f"video.aspect={aspect}"] if aspect else [])]
    return read_director_settings(AutoframeSettings, "autoframe", path, overrides)


@app.command(rich_help_panel=SUBSCRIBER_PANEL)
def autoframe(
    destination: Annotated[
        str,
        typer.Argument(
            metavar="OUTPUT",
            help="A v4l2loopback device, udp://127.0.0.1:PORT, or an .mkv, .mp4 or .mov file.",
        ),
    ],
    aspect: Aspect = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Settings of autoframe: see config/autoframe.toml."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change one setting: video.max_upscale=2."),
    ] = None,
    frame_endpoint: Annotated[
        str | None,
        typer.Option(
            metavar="ENDPOINT",
            help="Where the daemon publishes frames.",
            show_default="its frames.endpoint",
        ),
    ] = None,
    force: Force = False,
    follow_replay: FollowReplay = False,
    device: Device = None,
    endpoints: Endpoints = None,
    key: Key = None,
    server_keys: ServerKeys = None,
) -> None:
    """Crop the daemon's camera to the talker. The daemon needs frames.enabled = true."""
    from monoloc.client.frames import FrameSubscription
    from monoloc.consumers.autoframe.live import find_frame_endpoint, run_autoframe
    from monoloc.consumers.autoframe.outputs import open_sink
    from monoloc.consumers.selector import DaemonSelector

    settings = read_autoframe_settings(config, overrides, aspect)
    sink_context = open_sink(destination, settings.video.size, force=force, inputs=[config])
    events = open_subscription(endpoints, key, server_keys)
    selector = DaemonSelector(device, follow_replay=follow_replay)
    is_endpoint_fixed = bool(frame_endpoint)
    frame_endpoint = frame_endpoint or find_frame_endpoint(events.endpoints[0])
    with FrameSubscription(frame_endpoint) as frames, sink_context as sink:
        run_autoframe(settings, events, selector, frames, sink, is_endpoint_fixed=is_endpoint_fixed)


@app.command(rich_help_panel=SUBSCRIBER_PANEL)
def direct(
    mode: Annotated[
        str,
        typer.Argument(
            metavar="auto|wide|hold",
            help="Follow the talker, show the whole room, or keep the current shot.",
        ),
    ],
) -> None:
    """Set the mode of the running `steer` and `autoframe` commands and services."""
    from monoloc.consumers.director_control import send_director_mode

    director_count = send_director_mode(mode.lower())
    typer.echo(f"sent {mode.lower()} to {director_count} director(s)", err=True)
