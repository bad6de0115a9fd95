"""Parses an event and rejects implausible numbers.

The limits apply to readers only. The models have none, so the daemon cannot fail on its own values.
"""

from collections.abc import Collection, Iterable
from itertools import repeat
from typing import Any, Literal, get_args

from pydantic import ValidationError
from pydantic_core import from_json

from monoloc.errors import format_validation_error
from monoloc.events import Envelope, Event, Location, Status, Tracks, Turn

EventType = Literal["location", "tracks", "status", "turn"]

EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)

# By field name. They are wide: a clock may be unset, and a lens or its sigma may be far off.
_LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("time", "angle_time", "start_time"), (-1e10, 1e11)),
    **dict.fromkeys(("stream_time", "uptime_s"), (-1e10, 1e10)),
    **dict.fromkeys(("distance_m", "distance_sigma_m"), (0, 1e6)),
    **dict.fromkeys(("confidence", "speaking_probability", "distance_probabilities"), (0, 1)),
    "duration_s": (0, 1e10),
    "box": (-10, 10),  # a face at the edge extends past the frame
    "angle_deg": (-360, 360),
    "angle_sigma_deg": (0, 3600),
    "elevation_deg": (-90, 90),
    "fov_deg": (0, 360),
}
_DEFAULT_LIMITS = (-1e15, 1e15)

_MODEL_BY_TYPE: dict[str, type[Location | Tracks | Status | Turn]] = {
    "location": Location,
    "tracks": Tracks,
    "status": Status,
    "turn": Turn,
}


class UnreadableEventError(ValueError):
    """The message is one line that names the cause."""


def parse_event(
    frame: bytes, types: Collection[str] = EVENT_TYPES
) -> tuple[Envelope, Event | None]:
    """Return the envelope of `frame`, and the whole event if its type is in `types`."""
    try:
        fields = from_json(frame, allow_inf_nan=False)
    except ValueError as error:
        raise UnreadableEventError(f"invalid JSON: {error}") from None
    if not isinstance(fields, dict):
        raise UnreadableEventError("expected a JSON object")
    event_type, event = str(fields.get("type")), None
    try:
        if event_type in types:
            event = _MODEL_BY_TYPE[event_type].model_validate(fields)
        envelope = event or Envelope.model_validate(fields)
    except ValidationError as error:
        raise UnreadableEventError(format_validation_error(error)) from None
    _check_limits(vars(envelope).items())
    return envelope, event


def _check_limits(fields: Iterable[tuple[str, Any]]) -> None:
    """Compares exact types, since `isinstance` would take most of the parsing time."""
    for name, value in fields:
        value_type = type(value)
        if value_type is float or value_type is int:
            low, high = _LIMITS.get(name, _DEFAULT_LIMITS)
            if not low <= value <= high:  # also true for NaN
                raise UnreadableEventError(f"{name} is outside {low:g} to {high:g}")
        elif value is None or value_type is str or value_type is bool:
            continue
        elif value_type is tuple:
            _check_limits(zip(repeat(name), value))
        elif value_type is dict:
            _check_limits(zip(repeat(name), value.values()))
        else:
            _check_limits(vars(value).items())
