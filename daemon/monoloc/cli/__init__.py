"""The `monoloc` command.

Each module here with an `app` adds its commands. They import heavy libraries inside their
functions, so that `--help` and `tail` start at once.
"""

import gc
import os
import pkgutil
import re
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from monoloc.errors import InputError, MonolocError
from monoloc.redact import redact_text
from monoloc.version import __version__

SENSING_PANEL, SUBSCRIBER_PANEL = "Sense", "Subscribe"
SETUP_PANEL, EVALUATION_PANEL = "Set up", "Train and evaluate"

GC_THRESHOLD = 20_000  # the default of 700 spends a tenth of the start on the imports' objects
LIBRARY_SETTINGS = {
    # Idle worker threads spin, which costs more than they gain on small matrices.
    "OMP_NUM_THREADS": "1",
    "OMP_THREAD_LIMIT": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "OPENCV_IO_MAX_IMAGE_PIXELS": "120000000",
    "OPENCV_LOG_LEVEL": "OFF",  # errors are reported as one line by monoloc
}


# `--help` lists these modules' commands first, in this order.
_HELP_ORDER = (
    *("demo", "run", "replay", "report", "detect", "control"),
    *("tail", "view", "steer", "autoframe", "bridge", "ros2", "schema"),
    *("devices", "doctor", "verify", "status", "config", "calibrate", "enroll", "room", "record"),
    *("unit", "keygen"),
)


# Typer does not export the base class of its usage errors.
_UsageError: Any = typer.BadParameter.__base__


class _RedactingGroup(TyperGroup):
    """A usage error quotes the rejected argument, which may be a URL with a password."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except _UsageError as error:
            error.message = redact_text(error.message)
            raise


def add_commands(app: typer.Typer, package: str, only: str | None = None) -> None:
    """Add the commands of every module in `package` to `app`, or those of the module `only`."""
    names = [
        module_info.name for module_info in pkgutil.iter_modules(import_module(package).__path__)
    ]
    names.sort(key=lambda name: (*_HELP_ORDER, name).index(name))
    for name in [only] if only in names else names:
        module = import_module(f"{package}.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, rich_help_panel=module.app.rich_help_panel)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Who is speaking, at what angle and how far away, from one microphone and one camera."""


def build_app(only: str | None = None) -> typer.Typer:
    app = typer.Typer(
        cls=_RedactingGroup,
        callback=_handle_global_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    add_commands(app, __name__, only)
    return app


def main() -> None:
    for name, value in LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    gc.set_threshold(GC_THRESHOLD)
    try:
        if sys.platform == "win32":
            raise InputError("Windows is unsupported: monoloc needs Linux or macOS")
        build_app(*sys.argv[1:2])(prog_name="monoloc")
    except (MonolocError, OSError) as error:
        cause = re.sub(r"^\[Errno \d+\] ", "", str(error))
        print(f"monoloc: {redact_text(cause)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | OSError) else 1)
