"""Prometheus metrics of each daemon. An unknown value has no sample."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import Metric

from monoloc.consumers.view.dashboard import DashboardState
from monoloc.events import DeviceState

_HELP = {
    "up": "Whether the daemon is publishing.",
    "events_total": "Events received.",
    "lost_events_total": "Events dropped before this process received them.",
    "restarts_total": "Observed restarts of the daemon.",
    "speech_seconds_total": "Duration of speech, without pauses and ignored sources.",
    "turns_total": "Finished turns, by place.",
    "talk_seconds_total": "Duration of finished turns, by place.",
    "info": "The daemon's version, and whether it senses a real room.",
    "uptime_seconds": "Time since the daemon started.",
    "latency_seconds": "The maximum latency from audio to event in the last second.",
    "cpu_ratio": "The daemon's CPU time, as a fraction of one core.",
    "sensor_state": "1 for the state that the microphone or camera is in.",
    "sensor_dropped_total": "Audio blocks or frames lost.",
    "sensor_recoveries_total": "Times that capture resumed after a fault.",
    "microphone_level_dbfs": "The audio level.",
    "camera_fps": "Frames per second.",
    "places": "Known places.",
    "moved": "Whether the device has been moved away from its places.",
    "save_failed": "Whether the room memory could not be saved.",
    "people": "People in view who are not ignored.",
    "speaking": "Whether speech is detected.",
    "talker_angle_degrees": "The talker's angle, positive to the left.",
    "talker_distance_meters": "The talker's distance.",
}

Sample = tuple[str, float | None, dict[str, str]]


@dataclass(frozen=True)
class MetricsCollector:
    """A collector for `prometheus_client.generate_latest`."""

    dashboards: Collection[DashboardState]
    missing_endpoints: Collection[str]
    now_s: float

    def collect(self) -> Iterator[Metric]:
        families = {name: _create_family(name) for name in _HELP}
        for endpoint in self.missing_endpoints:
            families["up"].add_sample("monoloc_up", {"endpoint": endpoint, "device": ""}, 0)
        for dashboard in self.dashboards:
            source = {"endpoint": dashboard.daemon.endpoint, "device": dashboard.daemon.device}
            for name, value, labels in _collect_samples(dashboard, self.now_s):
                if value is not None:
                    families[name].add_sample(f"monoloc_{name}", source | labels, value)
        yield from families.values()


def _create_family(name: str) -> Metric:
    metric_type = "counter" if name.endswith("_total") else "gauge"
    return Metric(f"monoloc_{name.removesuffix('_total')}", _HELP[name], metric_type)


def _collect_samples(dashboard: DashboardState, now_s: float) -> Iterator[Sample]:
    daemon, status = dashboard.daemon, dashboard.room.status
    yield "up", daemon.alive, {}
    yield "lost_events_total", daemon.lost, {}
    yield "restarts_total", daemon.restarts, {}
    yield "speech_seconds_total", dashboard.speech_s, {}
    for event_type, count in dashboard.event_counts.items():
        yield "events_total", count, {"type": event_type}
    for (place, is_ignored), totals in dashboard.turn_totals.items():
        labels = {"place": place or "", "ignored": str(is_ignored).lower()}
        yield "turns_total", totals.count, labels
        yield "talk_seconds_total", totals.duration_s, labels
    if status is None or not daemon.alive:
        return
    yield "info", 1, {"version": status.version, "live": str(status.live).lower()}
    yield "uptime_seconds", status.uptime_s, {}
    yield "latency_seconds", status.latency_ms and status.latency_ms / 1000, {}
    yield "cpu_ratio", status.cpu_percent and status.cpu_percent / 100, {}
    for sensor, health in ("microphone", status.microphone), ("camera", status.camera):
        for state in get_args(DeviceState):
            yield "sensor_state", health.state == state, {"sensor": sensor, "state": state}
        yield "sensor_dropped_total", health.dropped, {"sensor": sensor}
        yield "sensor_recoveries_total", health.recoveries, {"sensor": sensor}
    yield "microphone_level_dbfs", status.microphone.level_dbfs, {}
    yield "camera_fps", status.camera.fps, {}
    yield "places", len(status.room.places), {}
    yield "moved", status.room.moved, {}
    yield "save_failed", status.room.save_failed, {}
    talker = dashboard.room.get_talker(now_s, bridge_pauses=False)
    yield "people", dashboard.room.count_people(now_s), {}
    yield "speaking", talker is not None if dashboard.room.has_audio else None, {}
    if talker:
        yield "talker_angle_degrees", talker.angle_deg, {}
        yield "talker_distance_meters", talker.distance_m, {}
