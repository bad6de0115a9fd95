"""`monoloc tail`."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from monoloc.cli import SUBSCRIBER_PANEL
from monoloc.cli.subscriber_options import (
    Endpoints,
    Key,
    ServerKeys,
    configure_process,
    open_subscription,
)
from monoloc.errors import InputError, quote_value

if TYPE_CHECKING:
    from monoloc.client.parsing import EventType
    from monoloc.consumers.tail import SourcedEvent

app = typer.Typer()


class EventTypeOption(StrEnum):
    turn = "turn"
    location = "location"
    tracks = "tracks"
    status = "status"


@app.command(rich_help_panel=SUBSCRIBER_PANEL)
def tail(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]", help="Saved events as JSON Lines, or - for stdin.", show_default=False
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the events unchanged, as JSON Lines.")
    ] = False,
    print_all: Annotated[
        bool | None,
        typer.Option(
            "--all/--changes",
            help="Print every event, or only turns and changes.",
            show_default="--changes; with --json, --all",
        ),
    ] = None,
    types: Annotated[
        list[EventTypeOption] | None,
        typer.Option("--type", case_sensitive=False, help="Only this type. Can be repeated."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", help="Only talkers of this distance class. Can be repeated."),
    ] = None,
    places: Annotated[
        list[str] | None,
        typer.Option("--place", help="Only talkers at this place. Can be repeated."),
    ] = None,
    devices: Annotated[
        list[str] | None,
        typer.Option("--device", help="Only the daemon of this name. Can be repeated."),
    ] = None,
    endpoints: Endpoints = None,
    key: Key = None,
    server_keys: ServerKeys = None,
) -> None:
    """Print the turns and changes of running daemons, or of saved events."""
    from rich.console import Console

    from monoloc.consumers.place_names import PlaceNameChecker
    from monoloc.consumers.tail import ChangeDetector, SourcedEvent, TalkerFilter, format_event

    is_summary = not (as_json or print_all)
    print_all = as_json if print_all is None else print_all
    types = types or _get_default_types(is_summary, bool(classes or places))
    parsed_types = cast("set[EventType]", {"status", *(option.value for option in types)})
    events: Iterable[SourcedEvent]
    if path is None:
        messages = iter(open_subscription(endpoints, key, server_keys, parsed_types).receive, None)
        events = (
            SourcedEvent(message.daemon, message.event, message.frame) for message in messages
        )
    elif endpoints or key or server_keys:
        raise InputError("FILE cannot be combined with --endpoint, --key or --server-key")
    else:
        configure_process()
        events = _read_saved_events(path, parsed_types, is_summary)

    talker_filter, changes = TalkerFilter(classes or (), places or ()), ChangeDetector()
    checker = PlaceNameChecker("--place", places or (), strict=False)
    console = Console(soft_wrap=True)
    for sender, event, frame in _select_devices(events, devices or []):
        if event.type == "status":
            checker.check_status(event)
        is_turn_start = event.type == "turn" and event.phase == "start"
        if event.type not in types or (is_summary and is_turn_start):
            continue
        has_changed = changes.has_changed(sender, event)
        if not (talker_filter.accept_event(sender, event) and (print_all or has_changed)):
            continue
        if as_json:
            typer.echo(frame)
        elif console.is_terminal:
            console.print(format_event(event))
        else:  # rendering would take most of the time
            typer.echo(format_event(event).plain)


def _read_saved_events(
    path: Path, types: "set[EventType]", is_summary: bool
) -> "Iterator[SourcedEvent]":
    from monoloc.client.saved_events import read_events, read_events_with_frames
    from monoloc.consumers.tail import SourcedEvent

    if is_summary and "turn" in types:
        from monoloc.tools.turn_inference import insert_inferred_turns

        events = insert_inferred_turns(read_events(path, types | {"location"}))
        return (SourcedEvent(event.device, event, b"") for event in events)
    pairs = read_events_with_frames(path, types)
    return (SourcedEvent(event.device, event, frame) for event, frame in pairs)


def _get_default_types(is_summary: bool, has_talker_filter: bool) -> list[EventTypeOption]:
    if has_talker_filter:
        return [EventTypeOption.turn if is_summary else EventTypeOption.location]
    return [option for option in EventTypeOption if not (is_summary and option == "location")]


def _select_devices(events: "Iterable[SourcedEvent]", names: list[str]) -> "Iterator[SourcedEvent]":
    """Yield the events of the devices in `names`, or all if it is empty."""
    from monoloc.consumers.tail import matches_name

    has_match, skipped_names = False, set()
    for sourced_event in events:
        device = sourced_event.event.device
        if matches_name(device, names):
            has_match = True
            yield sourced_event
        elif not has_match and device not in skipped_names:
            skipped_names.add(device)
            typer.echo(f"--device: skipping {quote_value(device)}", err=True)
    if names and not has_match:
        raise InputError(f"--device: no event is from {', '.join(map(quote_value, names))}")
