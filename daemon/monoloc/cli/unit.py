"""`monoloc unit`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from monoloc.cli import SETUP_PANEL
from monoloc.errors import InputError

app = typer.Typer()


class UnitKind(StrEnum):
    system = "system"
    user = "user"
    subscriber = "subscriber"


@app.command("unit", rich_help_panel=SETUP_PANEL)
def print_unit(
    kind: Annotated[
        UnitKind, typer.Argument(help="The daemon for a machine or a desktop, or a subscriber.")
    ] = UnitKind.system,
) -> None:
    """Print a systemd unit that runs this installation of monoloc."""
    from monoloc.tools import systemd_units

    script = Path(sys.argv[0] if Path(sys.argv[0]).name == "monoloc" else sys.executable)
    directory = script.absolute().parent
    if kind != UnitKind.user and any(map(directory.is_relative_to, ("/home", "/root", "/tmp"))):
        raise InputError(f"a system unit cannot access {directory}: install in /opt/monoloc")
    print(systemd_units.render_unit(kind.value, str(directory)), end="")
