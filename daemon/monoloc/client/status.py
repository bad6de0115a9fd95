"""Fetches the `status` of every daemon at some endpoints, or on this machine."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from monoloc import control
from monoloc.client.discovery import list_local_daemons
from monoloc.client.keys import KeyFile
from monoloc.client.liveness import Notice
from monoloc.client.subscription import subscribe
from monoloc.errors import MonolocError
from monoloc.events import Status

STATUS_PERIOD_S = 1.25  # one second, and a margin for jitter
POLL_INTERVAL_S = 0.1


@dataclass(frozen=True)
class StatusResult:
    """A daemon's status, or the reason why `endpoint` gave none."""

    endpoint: str
    status: Status | None = None
    error: str = ""


def fetch_statuses(
    endpoints: Sequence[str], key: KeyFile | None, server_keys: Sequence[KeyFile], timeout_s: float
) -> list[StatusResult]:
    """Return at least one result for each endpoint, in order.

    Without `endpoints`, running daemons are queried on their control sockets, which need no key.
    """
    if not endpoints and (daemons := list_local_daemons()):
        deadline_s = time.monotonic() + timeout_s
        return [
            _request_status(endpoint, daemon, deadline_s) for endpoint, daemon in daemons.items()
        ]
    return _receive_statuses(endpoints, key, server_keys, timeout_s)


def _request_status(endpoint: str, daemon: control.DaemonClient, deadline_s: float) -> StatusResult:
    with suppress(MonolocError, OSError):
        while (fields := daemon.status()) is None and time.monotonic() < deadline_s:
            time.sleep(POLL_INTERVAL_S)
        if fields is not None:
            return StatusResult(endpoint, Status.model_validate(fields))
    return StatusResult(endpoint, error=f"{daemon} is still starting, or has hung")


def _receive_statuses(
    endpoints: Sequence[str], key: KeyFile | None, server_keys: Sequence[KeyFile], timeout_s: float
) -> list[StatusResult]:
    """Listen to each endpoint for one whole period, since a proxy may carry several daemons."""
    notices: list[Notice] = []
    statuses: dict[str, dict[tuple[str, str], Status]] = {}  # by endpoint, then by device and run
    with subscribe(
        *endpoints, types=["status"], key=key, server_keys=server_keys, on_notice=notices.append
    ) as subscription:
        timeout_at_s = time.monotonic() + timeout_s
        deadlines_s: dict[str, float] = {}
        while any(
            time.monotonic() < deadlines_s.get(endpoint, timeout_at_s)
            for endpoint in subscription.endpoints
        ):
            message = subscription.receive(POLL_INTERVAL_S)
            if message and isinstance(status := message.event, Status):
                endpoint = message.daemon.endpoint
                deadlines_s.setdefault(endpoint, time.monotonic() + STATUS_PERIOD_S)
                statuses.setdefault(endpoint, {})[status.device, status.run] = status
    unreadable_endpoints = {notice.endpoint for notice in notices if notice.kind == "unreadable"}
    results = []
    for endpoint in subscription.endpoints:
        if endpoint in statuses:
            results += [
                StatusResult(endpoint, status) for _, status in sorted(statuses[endpoint].items())
            ]
        elif endpoint in unreadable_endpoints:
            results.append(StatusResult(endpoint, error=f"the events on {endpoint} are unreadable"))
        else:
            error = f"no daemon published on {endpoint} within {timeout_s:g} s"
            results.append(StatusResult(endpoint, error=error))
    return results
