"""The file that exists during a pause, so that a restart after a crash stays paused."""

import logging
from pathlib import Path

FILE_NAME = "paused"

log = logging.getLogger(__name__)


def read_pause_state(room_directory: Path) -> bool:
    return (room_directory / FILE_NAME).exists()


def write_pause_state(room_directory: Path, *, paused: bool) -> None:
    """Log a failure: a full or read-only disk must not block a pause, a resume or a stop."""
    path = room_directory / FILE_NAME
    try:
        if paused:
            path.touch()
        elif path.exists():  # on a read-only file system, `unlink` fails for a missing file too
            path.unlink()
    except OSError as error:
        log.error("cannot %s %s: %s", "create" if paused else "delete", path, error.strerror)
