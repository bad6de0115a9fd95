"""`monoloc room`: manages the places of a room memory."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monoloc.cli import SETUP_PANEL
from monoloc.cli.options import ConfigFile, Force, Overrides, RoomDirectory
from monoloc.errors import InputError, require_extra

if TYPE_CHECKING:
    from monoloc.tools.room_client import RoomClient

app = typer.Typer(name="room", rich_help_panel=SETUP_PANEL)

AsJson = Annotated[bool, typer.Option("--json", help="One line of JSON for each place.")]


def _open_room(context: typer.Context) -> "RoomClient":
    """Open the room that the options select, before or after the subcommand."""
    from monoloc.terminal import console
    from monoloc.tools.room_client import RoomClient

    level_params = [level.params for level in (context.parent, context) if level]
    directory, config_file = (
        next((Path(params[key]) for params in reversed(level_params) if params.get(key)), None)
        for key in ("room_directory", "config_file")
    )
    overrides = [override for params in level_params for override in params.get("overrides") or ()]
    room = RoomClient(directory, config_file, overrides)
    if directory and not (room.daemon or directory.exists()):
        raise InputError(f"there is no room memory at {directory}")
    console.print(f"Using {room}.")
    return room


@app.callback(invoke_without_command=True)
def list_by_default(
    context: typer.Context,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room_directory: RoomDirectory = None,
) -> None:
    """List, rename, forget, check and plot the places of the room memory."""
    if context.invoked_subcommand is None:
        list_places(context)


@app.command("list")
def list_places(
    context: typer.Context,
    as_json: AsJson = False,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room_directory: RoomDirectory = None,
) -> None:
    """Show every place, and whether it is trusted."""
    from monoloc.tools.room_report import print_places

    print_places(*_open_room(context).read(), as_json=as_json)


@app.command("rename")
def rename_place(
    context: typer.Context,
    name: str,
    new_name: str,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room_directory: RoomDirectory = None,
) -> None:
    """Rename a place."""
    from monoloc.service.room_requests import RenameRequest

    _open_room(context).apply_request(RenameRequest(name=name, new_name=new_name))


@app.command("forget")
def forget_places(
    context: typer.Context,
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME...")] = None,
    forget_all: Annotated[bool, typer.Option("--all", help="Forget every place.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="With --all at a terminal: do not ask first.")
    ] = False,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room_directory: RoomDirectory = None,
) -> None:
    """Delete places and their acoustic features."""
    from monoloc.service.room_requests import ForgetRequest

    if bool(names) == forget_all:
        raise InputError("give either the places to forget, or --all")
    room = _open_room(context)
    names = names or [place.name for place in room.read()[0].places]
    if forget_all and names and not force and sys.stdin and sys.stdin.isatty():
        typer.confirm(f"Forget all {len(names)} places in {room.directory}?", abort=True, err=True)
    room.apply_request(ForgetRequest(names=names))


@app.command("check")
def check_places(
    context: typer.Context,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room_directory: RoomDirectory = None,
) -> None:
    """Cross-validate the trusted places: print each one's recall and confusions."""
    from monoloc.room.cross_validation import cross_validate_places
    from monoloc.tools.room_report import print_cross_validation

    room = _open_room(context)
    print_cross_validation(cross_validate_places(room.config.places, room.get_trusted_places()))


@app.command("plot")
def plot_room(
    context: typer.Context,
    image: Annotated[Path, typer.Argument(help="A PNG, SVG or PDF file.")] = Path("room.png"),
    force: Force = False,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room_directory: RoomDirectory = None,
) -> None:
    """Draw the trusted places from above, beside their fingerprints."""
    require_extra("plot", "matplotlib")
    from monoloc.output import prepare_output
    from monoloc.tools.room_plot import plot_places

    room = _open_room(context)
    output = prepare_output(image, force=force, inputs=room.installation.list_inputs())
    plot_places(room.get_trusted_places(), output)
