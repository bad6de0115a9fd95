"""`monoloc status`."""

from typing import Annotated

import typer

from monoloc.cli import SETUP_PANEL
from monoloc.cli.subscriber_options import Endpoints, Key, ServerKeys
from monoloc.errors import MonolocError

app = typer.Typer()


@app.command(rich_help_panel=SETUP_PANEL)
def status(
    endpoints: Endpoints = None,
    key: Key = None,
    server_keys: ServerKeys = None,
    timeout_s: Annotated[
        float, typer.Option("--timeout", min=0, max=3600, help="Seconds to wait for the daemon.")
    ] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print the status events.")] = False,
) -> None:
    """Check the health of one daemon or several. Exits with 0 if all are healthy, else with 1."""
    from monoloc.client.status import fetch_statuses
    from monoloc.tools.status_report import format_status, format_status_table, is_healthy

    results = fetch_statuses(endpoints or (), key, server_keys or (), timeout_s)
    statuses = [result.status for result in results if result.status]
    errors = [result.error for result in results if not result.status]
    if as_json:
        for event in statuses:
            print(event.model_dump_json())
    elif len(results) > 1:
        print(format_status_table(results))
    elif statuses:
        print(format_status(statuses[0]))
    if errors and (as_json or len(results) == 1):
        raise MonolocError("; ".join(errors))
    raise typer.Exit(0 if not errors and all(map(is_healthy, statuses)) else 1)
