"""Sets the mode of running directors: `monoloc steer` and `monoloc autoframe`.

Each director binds one Unix datagram socket. A datagram holds the name of a mode.
"""

import logging
import secrets
import socket
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self, get_args

from monoloc import paths
from monoloc.errors import InputError, MonolocError, quote_value

DirectorMode = Literal["auto", "wide", "hold"]
DIRECTOR_MODES: tuple[DirectorMode, ...] = get_args(DirectorMode)

_SOCKET_SUFFIX = ".director"
_MAX_DATAGRAM_BYTES = 16
_MODE_BY_DATAGRAM = {mode.encode(): mode for mode in DIRECTOR_MODES}

log = logging.getLogger(__name__)


def send_director_mode(mode: str) -> int:
    """Set `mode` on each director that this user may control. Return their count. Never blocks."""
    if mode not in DIRECTOR_MODES:
        raise InputError(f"mode is {quote_value(mode)}, expected {', '.join(DIRECTOR_MODES)}")
    director_count = 0
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        for path in _list_director_sockets():
            try:
                sender.sendto(mode.encode(), str(path))
                director_count += 1
            except ConnectionRefusedError:  # a stale socket of a killed process
                with suppress(OSError):
                    path.unlink()
            except OSError as error:
                log.warning("cannot send the mode to %s: %s", path, error.strerror or error)
    if not director_count:
        raise MonolocError(
            "no director is running: start `monoloc steer` or `monoloc autoframe`, "
            "or join the group monoloc if one runs as a service"
        )
    return director_count


def _list_director_sockets() -> set[Path]:
    """Each service of the subscriber unit has its own directory, beside the system daemon's."""
    system_directory = paths.SYSTEM_SOCKET_DIRECTORY
    service_directories = system_directory.parent.glob(f"{system_directory.name}-subscriber-*")
    directories = paths.get_socket_directory(), *service_directories
    return {path for directory in directories for path in directory.glob(f"*{_SOCKET_SUFFIX}")}


class DirectorModeReceiver:
    """The director's socket, as a context manager. If it cannot be bound, the mode stays auto."""

    def __init__(self) -> None:
        self._mode: DirectorMode = "auto"
        self._path: Path | None = None

    def __enter__(self) -> Self:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        try:
            path = paths.get_socket_directory() / f"{secrets.token_hex(4)}{_SOCKET_SUFFIX}"
            path.parent.mkdir(mode=0o750, exist_ok=True)
            self._socket.bind(str(path))
            self._path = path
            path.chmod(0o660)
        except OSError as error:
            log.warning("cannot receive modes (%s): set MONOLOC_SOCKET_DIR to a directory", error)
        return self

    def __exit__(self, *_: object) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)
        self._socket.close()

    def poll_mode(self) -> DirectorMode:
        """Return the last mode received, without blocking."""
        with suppress(BlockingIOError):
            while self._path:
                mode = _MODE_BY_DATAGRAM.get(self._socket.recv(_MAX_DATAGRAM_BYTES), self._mode)
                if mode != self._mode:
                    log.info("mode: %s", mode)
                self._mode = mode
        return self._mode
