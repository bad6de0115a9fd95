"""Finds the endpoint of this machine's daemon: a running one's, else the configured one."""

import fcntl
import logging
import math
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from monoloc import control
from monoloc.config.loader import load_config
from monoloc.errors import InputError, MonolocError
from monoloc.events import DEFAULT_ENDPOINT, Envelope

LOOKUP_INTERVAL_S = 1.0

_LOOPBACK_FOR_WILDCARD = {"*": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_SIOCGIFADDR = 0x8915
_IFREQ = struct.Struct("16s4x4s16x")  # the interface's name and IPv4 address

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Lookup:
    start_times: dict[str, float]  # the Unix start time of each running daemon, by endpoint
    configured_endpoint: str
    config_error: str | None


class LocalEndpointFinder:
    """Tracks `endpoint` while the local daemon starts, stops or changes its endpoint.

    A daemon that ran at the same time as the selected one senses another room, and is never
    selected: a restart must not make a subscriber change rooms.
    """

    def __init__(self) -> None:
        self._excluded_endpoints: set[str] = set()
        self._last_event_time = -math.inf
        self._config_error: str | None = None
        self._thread: threading.Thread | None = None
        self._results: list[_Lookup] = []
        self._next_lookup_s = time.monotonic() + LOOKUP_INTERVAL_S
        lookup = _look_up_daemons()
        if (endpoint := self._select_endpoint(lookup, None)) is None:
            raise InputError(
                f"{len(lookup.start_times)} daemons are running: "
                f"choose an endpoint from {', '.join(lookup.start_times)}"
            )
        self.endpoint = endpoint

    def record_event(self, envelope: Envelope) -> None:
        self._results = []  # a lookup that began before this event is out of date
        if envelope.live:
            self._last_event_time = min(envelope.time, time.time())

    def poll_endpoint(self, now_s: float) -> str | None:
        """Return `endpoint` if it has changed. Call this while no daemon is alive.

        Lookups run in a thread, since a daemon that has hung blocks them for seconds.
        """
        if self._results:
            endpoint = self._select_endpoint(self._results.pop(), self.endpoint)
            if endpoint and endpoint != self.endpoint:
                self.endpoint = endpoint
                return endpoint
        elif now_s >= self._next_lookup_s and not (self._thread and self._thread.is_alive()):
            self._next_lookup_s, results = now_s + LOOKUP_INTERVAL_S, self._results
            self._thread = threading.Thread(
                target=lambda: results.append(_look_up_daemons()), name="discovery", daemon=True
            )
            self._thread.start()
        return None

    def _select_endpoint(self, lookup: _Lookup, current: str | None) -> str | None:
        """Return None if the choice is ambiguous, or if only excluded endpoints remain."""
        self._excluded_endpoints |= {
            endpoint
            for endpoint, start_time in lookup.start_times.items()
            if start_time < self._last_event_time and endpoint != current
        }
        running = lookup.start_times.keys() - self._excluded_endpoints
        if not running:
            if lookup.config_error not in (None, self._config_error):
                log.warning("using %s: %s", DEFAULT_ENDPOINT, lookup.config_error)
            self._config_error = lookup.config_error
            is_excluded = lookup.configured_endpoint in self._excluded_endpoints
            return None if is_excluded else lookup.configured_endpoint
        only_endpoint = next(iter(running)) if len(running) == 1 else None
        for endpoint in current, lookup.configured_endpoint, DEFAULT_ENDPOINT, only_endpoint:
            if endpoint in running:
                self._excluded_endpoints |= running - {endpoint}
                return endpoint
        return None


def list_local_daemons() -> dict[str, control.DaemonClient]:
    """Return the running daemons that this user may control, by the endpoint to connect to."""
    return {
        to_connect_endpoint(daemon.endpoint, Path(f"/proc/{daemon.pid}/cwd")): daemon
        for daemon in control.list_daemons()
    }


def find_local_daemon(run: str) -> control.DaemonClient:
    """Return the daemon whose events have the id `run`, which no other room's daemon has."""
    for daemon in control.list_daemons():
        if (daemon.status() or {}).get("run") == run:
            return daemon
    raise MonolocError("the daemon has no control socket that this user can reach")


def to_connect_endpoint(bind_endpoint: str, working_directory: Path | None = None) -> str:
    """Resolve what only `bind` accepts: a wildcard, an interface name, a relative ipc path."""
    scheme, _, address = bind_endpoint.partition("://")
    if scheme == "ipc":
        if working_directory and not address.startswith(("/", "@")):
            with suppress(OSError):  # another user's process, or no /proc
                return f"ipc://{working_directory.readlink() / address}"
        return bind_endpoint
    host, _, port = address.rpartition(":")
    return f"tcp://{_LOOPBACK_FOR_WILDCARD.get(host) or _resolve_interface(host)}:{port}"


def _resolve_interface(host: str) -> str:
    """Return the address of the network interface named `host`, or else `host`."""
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        reply = fcntl.ioctl(probe, _SIOCGIFADDR, _IFREQ.pack(host.encode(), b""))
        return socket.inet_ntoa(_IFREQ.unpack(reply)[1])
    return host


def _look_up_daemons() -> _Lookup:
    start_times = {}
    with suppress(MonolocError, OSError):  # a daemon has hung, or has just stopped
        for endpoint, daemon in list_local_daemons().items():
            start_times[endpoint] = daemon.socket.stat().st_mtime
    try:
        return _Lookup(start_times, to_connect_endpoint(load_config(None).publish.endpoint), None)
    except InputError as error:
        return _Lookup(start_times, DEFAULT_ENDPOINT, str(error))
