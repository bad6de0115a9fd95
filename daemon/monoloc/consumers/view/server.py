"""Serves the live page, its state, the camera preview and the metrics.

The page polls. A browser allows six connections to a host, which streams would exhaust.
"""

import asyncio
import logging
import os
import re
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from ipaddress import ip_address
from itertools import islice
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import generate_latest
from pydantic_core import to_json

from monoloc.client.liveness import DaemonState
from monoloc.client.subscription import Subscription
from monoloc.consumers.view.dashboard import DashboardState
from monoloc.consumers.view.metrics import MetricsCollector
from monoloc.consumers.view.preview import PreviewReceiver, is_local_endpoint
from monoloc.errors import InputError

PAGE_DIRECTORY = Path(__file__).parent / "page"
CLEANUP_INTERVAL_S = 0.5
RECEIVE_INTERVAL_S = 0.2
MAX_BATCH_SIZE = 5000

_LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


class ViewServer:
    def __init__(self, subscription: Subscription, host_names: Collection[str]) -> None:
        self._subscription = subscription
        self._host_names = _LOOPBACK_NAMES | {name.lower() for name in host_names}
        self._dashboards: dict[DaemonState, DashboardState] = {}
        self._previews: dict[str, PreviewReceiver] = {}  # by endpoint

    async def serve(self, host: str, port: int) -> None:
        """Run until SIGINT or SIGTERM."""
        app = web.Application(middlewares=[self._check_host_header])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/", _get_page)
        app.router.add_get("/state", self._get_state)
        app.router.add_get("/preview", self._get_preview)
        app.router.add_get("/metrics", self._get_metrics)
        app.router.add_static("/page", PAGE_DIRECTORY)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        tasks = asyncio.gather(self._receive_events(), self._remove_stale_entries())
        for signal_number in signal.SIGINT, signal.SIGTERM:
            signal.signal(signal_number, lambda *_: tasks.cancel())
        try:
            await _start_site(runner, host, port)
            await tasks
        except asyncio.CancelledError:
            pass
        finally:
            tasks.cancel()
            with suppress(asyncio.CancelledError):
                await tasks
            await runner.cleanup()

    async def _receive_events(self) -> None:
        """Read in batches, since waking the event loop costs more than processing an event."""
        while True:
            await asyncio.sleep(RECEIVE_INTERVAL_S)
            self._record_pending_events()

    def _record_pending_events(self) -> None:
        for message in islice(iter(lambda: self._subscription.receive(0), None), MAX_BATCH_SIZE):
            if message.daemon not in self._dashboards:
                self._dashboards[message.daemon] = DashboardState(message.daemon)
            self._dashboards[message.daemon].record_event(message.event, time.monotonic())

    async def _remove_stale_entries(self) -> None:
        """Drop the former names of renamed daemons, and previews that no tab requests."""
        while True:
            await asyncio.sleep(CLEANUP_INTERVAL_S)
            for daemon in self._dashboards.keys() - self._subscription.daemons:
                del self._dashboards[daemon]
            for endpoint, receiver in list(self._previews.items()):
                if receiver.is_idle(time.monotonic()):
                    self._previews.pop(endpoint).close()

    @web.middleware
    async def _check_host_header(
        self, request: web.Request, handler: Handler
    ) -> web.StreamResponse:
        """Prevent DNS rebinding, by which any web site could read the page."""
        name = re.sub(r":\d+$", "", request.headers.get("Host", "")).strip("[]").lower()
        own_address = request.get_extra_info("sockname", [None])[0]
        if name != own_address and name not in self._host_names:
            raise web.HTTPForbidden(text="Unknown host name: see `monoloc view --allow-host`.\n")
        return await handler(request)

    async def _get_state(self, request: web.Request) -> web.Response:
        """Return a summary of every daemon, and the details of the selected one."""
        self._record_pending_events()
        now_s, dashboard = time.monotonic(), self._select_dashboard(request)
        state: dict[str, Any] = {
            "daemons": [
                _build_summary(listed_dashboard, now_s)
                for listed_dashboard in self._dashboards.values()
            ],
            "missing": self._subscription.missing,
            "selected": None,
        }
        if dashboard:
            state["selected"] = _build_summary(dashboard, now_s) | {
                "status": dashboard.room.status if dashboard.daemon.alive else None,
                "tracks": (tracks := dashboard.room.get_tracks(now_s)) and tracks.tracks,
                "levels": list(dashboard.levels_dbfs),
                "turns": dashboard.build_timeline(now_s),
                "has_preview": bool(self._get_preview_endpoint(dashboard, request)),
            }
        body = to_json(state, inf_nan_mode="null")
        return web.Response(body=body, content_type="application/json")

    def _select_dashboard(self, request: web.Request) -> DashboardState | None:
        """Return the daemon that the query names or, without a name, the only one."""
        dashboards = list(self._dashboards.values())
        if key := request.query.get("daemon"):
            return next((dashboard for dashboard in dashboards if dashboard.key == key), None)
        is_only = len(dashboards) == len(self._subscription.endpoints) == 1
        return dashboards[0] if is_only else None

    def _get_preview_endpoint(self, dashboard: DashboardState, request: web.Request) -> str | None:
        """Frames never leave a machine, so the daemon and the browser must both be local."""
        daemon, status = dashboard.daemon, dashboard.room.status
        if not (daemon.alive and status and status.camera.state in ("ok", "dark")):
            return None
        if not (status.preview and ip_address(request.remote or "::").is_loopback):
            return None
        is_behind_proxy = any(
            peer is not daemon and peer.alive and peer.endpoint == daemon.endpoint
            for peer in self._subscription.daemons
        )
        is_local = is_local_endpoint(daemon.endpoint) and is_local_endpoint(status.preview)
        return status.preview if is_local and not is_behind_proxy else None

    async def _get_preview(self, request: web.Request) -> web.Response:
        dashboard = self._select_dashboard(request)
        if not (dashboard and (endpoint := self._get_preview_endpoint(dashboard, request))):
            raise web.HTTPNotFound(text="This daemon has no preview for this browser.\n")
        if endpoint not in self._previews:
            self._previews[endpoint] = PreviewReceiver(endpoint)
        if (jpeg := self._previews[endpoint].get_jpeg(time.monotonic())) is None:
            raise web.HTTPNoContent
        return web.Response(body=jpeg, content_type="image/jpeg")

    async def _get_metrics(self, _: web.Request) -> web.Response:
        self._record_pending_events()
        dashboards, missing = self._dashboards.values(), self._subscription.missing
        body = generate_latest(MetricsCollector(dashboards, missing, time.monotonic()))
        content_type = "text/plain; version=0.0.4; charset=utf-8"
        return web.Response(body=body, headers={"Content-Type": content_type})


def _build_summary(dashboard: DashboardState, now_s: float) -> dict[str, Any]:
    daemon, room = dashboard.daemon, dashboard.room
    return {
        "key": dashboard.key,
        "device": daemon.device,
        "endpoint": daemon.endpoint,
        "run": room.run,
        "alive": daemon.alive,
        "restarts": daemon.restarts,
        "lost": daemon.lost,
        "live": room.status and room.status.live,
        "suppressed": room.status and room.status.suppressed,
        "faults": room.list_faults(),
        "talker": room.get_talker(now_s),
        "turn": room.get_open_turn(now_s),
        "people_count": room.count_people(now_s),
    }


async def _start_site(runner: web.AppRunner, host: str, port: int) -> None:
    site = web.TCPSite(runner, host, port)
    try:
        await site.start()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"cannot serve on {host} port {port}: {reason}") from error
    log.info("open %s", site.name)


async def _get_page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(PAGE_DIRECTORY / "index.html")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
