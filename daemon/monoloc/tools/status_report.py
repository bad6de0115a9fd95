"""Formats the results of `monoloc status`: one daemon in detail, or several in a table."""

from collections.abc import Sequence
from datetime import timedelta

from monoloc.client.status import StatusResult
from monoloc.events import CameraHealth, DeviceHealth, Status
from monoloc.service.log_handler import escape_unprintable

_HEADINGS = ("endpoint", "device", "daemon", "microphone", "camera", "places", "detail")
_FAULT_STATES = {"missing", "busy", "stalled", "muted", "clipping"}  # not dark or paused


def is_healthy(status: Status) -> bool:
    return not (
        _FAULT_STATES & {status.microphone.state, status.camera.state} or status.room.save_failed
    )


def format_status(status: Status) -> str:
    microphone, camera, room = status.microphone, status.camera, status.room
    rows = {
        "daemon": [
            "well" if is_healthy(status) else "UNWELL",
            status.device,
            f"version {status.version}",
            f"up {timedelta(seconds=round(status.uptime_s))}",
            _format_optional("{:.0f}% of a core", status.cpu_percent),
            _format_optional("latency {:.0f} ms", status.latency_ms),
            "suppressed" if status.suppressed else None,
            None if status.live else "not live",
        ],
        "microphone": _format_device(
            microphone, _format_optional("{:.0f} dBFS", microphone.level_dbfs)
        ),
        "camera": _format_device(
            camera,
            f"{camera.width}x{camera.height}" if camera.width else None,
            _format_optional("{:.0f} fps", camera.fps),
        ),
        "room": [
            f"{sum(place.trusted for place in room.places)} of {len(room.places)} places in use",
            room.detail,
        ],
    }
    if lens_note := _describe_assumed_fov(camera):
        rows["lens"] = [lens_note]
    return "\n".join(
        escape_unprintable(f"{subject:<12}{', '.join(filter(None, values))}")
        for subject, values in rows.items()
    )


def format_status_table(results: Sequence[StatusResult]) -> str:
    rows = [
        [escape_unprintable(cell) for cell in row] for row in (_HEADINGS, *map(_build_row, results))
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _build_row(result: StatusResult) -> tuple[str, ...]:
    if (status := result.status) is None:
        return result.endpoint, "-", "ABSENT", "-", "-", "-", result.error
    microphone, camera, room = status.microphone, status.camera, status.room
    details = (
        microphone.detail,
        camera.detail,
        room.detail,
        _describe_assumed_fov(camera),
        "suppressed" if status.suppressed else None,
        None if status.live else "not live",
    )
    return (
        result.endpoint,
        status.device,
        "well" if is_healthy(status) else "UNWELL",
        microphone.state,
        camera.state,
        f"{sum(place.trusted for place in room.places)} of {len(room.places)}",
        "; ".join(filter(None, details)),
    )


def _describe_assumed_fov(camera: CameraHealth) -> str | None:
    if camera.fov_from != "assumed" or camera.fov_deg is None:
        return None
    return f"{camera.fov_deg:.0f}° field of view assumed: set camera.fov_deg"


def _format_device(device: DeviceHealth, *readings: str | None) -> list[str | None]:
    return [
        f"{device.state} ({device.detail})" if device.detail else device.state,
        device.name,
        *readings,
        f"{device.dropped} dropped" if device.dropped else None,
        f"recoveries: {device.recoveries}" if device.recoveries else None,
    ]


def _format_optional(template: str, value: float | None) -> str | None:
    return None if value is None else template.format(value)
