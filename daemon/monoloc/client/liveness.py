"""Tracks the liveness, restarts and event losses of each daemon from its events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from monoloc.events import Envelope

LIVENESS_TIMEOUT_S = 3.0  # three periods of `status`

NoticeKind = Literal["missing", "silent", "back", "restarted", "namesake", "lost", "unreadable"]


@dataclass(frozen=True)
class Notice:
    """A change in the state of a connection."""

    kind: NoticeKind
    endpoint: str
    device: str | None = None
    count: int = 0
    """How many events were lost."""
    detail: str | None = None
    """Why an event is unreadable."""

    def __str__(self) -> str:
        daemon = f"{self.device!r} at {self.endpoint}"
        return {
            "missing": f"no events from {self.endpoint}: is it running, with matching keys?",
            "silent": f"{daemon} has gone silent",
            "back": f"{daemon} is publishing",
            "restarted": f"{daemon} has restarted",
            "namesake": f"two daemons are called {daemon}: set publish.device on each",
            "lost": f"lost {self.count} of the events from {daemon}",
            "unreadable": f"skipping unreadable events from {self.endpoint}: {self.detail}",
        }[self.kind]


@dataclass(eq=False)
class DaemonState:
    """One device name at one endpoint, across restarts."""

    endpoint: str
    device: str
    run: str
    seq: int
    last_event_s: float
    alive: bool = True
    lost: int = 0
    restarts: int = 0
    previous_run: str | None = None
    has_namesake: bool = False


class LivenessMonitor:
    """Calls `on_notice` once for each change."""

    def __init__(
        self,
        endpoints: Iterable[str],
        on_notice: Callable[[Notice], object],
        now_s: float,
        *,
        count_losses: bool = True,
    ) -> None:
        self.daemons: dict[tuple[str, str], DaemonState] = {}
        self.missing: set[str] = set()
        self._pending_since_s = dict.fromkeys(endpoints, now_s)
        self._replaced_endpoints: set[str] = set()
        self._newest_daemons: dict[str, DaemonState] = {}  # by endpoint
        self._proxy_endpoints: set[str] = set()  # those that have carried concurrent daemons
        self._unreadable_endpoints: set[str] = set()
        self._on_notice = on_notice
        self._count_losses = count_losses

    def record_event(self, endpoint: str, event: Envelope, now_s: float) -> DaemonState:
        """Return the state of the daemon that sent `event`."""
        self._pending_since_s.pop(endpoint, None)
        daemon = self.daemons.get((endpoint, event.device))
        daemon = daemon or self._relocate_daemon(event.device, endpoint)
        if daemon is None:
            return self._add_daemon(
                DaemonState(endpoint, event.device, event.run, event.seq, now_s)
            )
        if daemon is not self._newest_daemons[endpoint]:
            self._proxy_endpoints.add(endpoint)
        was_alive, daemon.alive, daemon.last_event_s = daemon.alive, True, now_s
        if event.run != daemon.run:
            self._change_run(daemon, event.run)
        else:
            if not was_alive:
                self._on_notice(Notice("back", endpoint, daemon.device))
            if self._count_losses and (lost := event.seq - daemon.seq - 1) > 0:
                daemon.lost += lost
                self._on_notice(Notice("lost", endpoint, daemon.device, lost))
        daemon.seq = event.seq
        return daemon

    def record_unreadable_frame(self, endpoint: str, detail: str) -> None:
        if endpoint not in self._unreadable_endpoints:
            self._unreadable_endpoints.add(endpoint)
            self._on_notice(Notice("unreadable", endpoint, detail=detail))

    def replace_endpoint(self, old_endpoint: str, new_endpoint: str, now_s: float) -> None:
        """Expect at `new_endpoint` the daemon that was expected at `old_endpoint`."""
        self._replaced_endpoints = (self._replaced_endpoints | {old_endpoint}) - {new_endpoint}
        self._pending_since_s.pop(old_endpoint, None)
        if old_endpoint in self.missing:
            self.missing.remove(old_endpoint)
            self.missing.add(new_endpoint)
        if not self.daemons:
            self._pending_since_s[new_endpoint] = now_s

    def check_timeouts(self, now_s: float) -> None:
        """Call this only when no frame is queued, or a slow reader causes false timeouts."""
        for endpoint, since_s in list(self._pending_since_s.items()):
            if now_s - since_s > LIVENESS_TIMEOUT_S:
                del self._pending_since_s[endpoint]
                self.missing.add(endpoint)
                self._on_notice(Notice("missing", endpoint))
        for daemon in self.daemons.values():
            if daemon.alive and now_s - daemon.last_event_s > LIVENESS_TIMEOUT_S:
                daemon.alive = False
                self._on_notice(Notice("silent", daemon.endpoint, daemon.device))
        self._remove_renamed_daemons()

    def _remove_renamed_daemons(self) -> None:
        """An endpoint that never had concurrent daemons has only one: its newest name."""
        has_live_daemon = any(daemon.alive for daemon in self.daemons.values())
        for key, daemon in list(self.daemons.items()):
            if daemon.alive or daemon.endpoint in self._proxy_endpoints:
                continue
            has_moved = has_live_daemon and daemon.endpoint in self._replaced_endpoints
            if has_moved or daemon is not self._newest_daemons[daemon.endpoint]:
                del self.daemons[key]

    def _add_daemon(self, daemon: DaemonState) -> DaemonState:
        self.daemons[daemon.endpoint, daemon.device] = daemon
        self._newest_daemons[daemon.endpoint] = daemon
        if daemon.endpoint in self.missing:
            self.missing.remove(daemon.endpoint)
            self._on_notice(Notice("back", daemon.endpoint, daemon.device))
        return daemon

    def _relocate_daemon(self, device: str, endpoint: str) -> DaemonState | None:
        for old_endpoint in self._replaced_endpoints:
            if daemon := self.daemons.pop((old_endpoint, device), None):
                daemon.endpoint = endpoint
                self.daemons[endpoint, device] = self._newest_daemons[endpoint] = daemon
                return daemon
        return None

    def _change_run(self, daemon: DaemonState, run: str) -> None:
        # A run id that recurs had never ended: two daemons behind a proxy share a name.
        if not daemon.has_namesake:
            daemon.has_namesake = run == daemon.previous_run
            daemon.restarts += -1 if daemon.has_namesake else 1
            kind: NoticeKind = "namesake" if daemon.has_namesake else "restarted"
            self._on_notice(Notice(kind, daemon.endpoint, daemon.device))
        daemon.previous_run, daemon.run = daemon.run, run
