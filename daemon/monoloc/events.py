"""The events on the wire: one ZeroMQ frame of compact JSON that starts with its type.

Angles are degrees, positive to the device's left and upward. What is unknown is None.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5570"

DistanceCue = Literal["face", "place", "range"]
FovSource = Literal["calibration", "config", "device_name", "assumed"]
DeviceState = Literal[
    "ok", "off", "paused", "missing", "busy", "stalled", "muted", "clipping", "dark"
]


def _allow_missing(*names: str) -> ConfigDict:
    """Events saved by 0.1.0 lack these fields, and must still fit the schema."""

    def mark_optional(schema: dict[str, Any]) -> None:
        schema["required"] = [name for name in schema["required"] if name not in names]

    return ConfigDict(json_schema_extra=mark_optional)


class Record(BaseModel):
    """Readers ignore fields that they do not know, so that a release can add some."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )


class Envelope(Record):
    """The fields that every event starts with."""

    type: str
    v: Literal[1] = 1
    device: str
    """The daemon's name: its host's, unless configured."""
    run: str
    """Changes at each start of the daemon."""
    live: bool
    """False in the demo and in replay."""
    seq: int
    """Counts the run's events, of all types together, from 0."""
    time: float
    """Unix seconds of the event's newest audio or frame."""
    stream_time: float
    """The same moment, in seconds since the stream began."""


class Talker(Record):
    """Who is speaking, and where."""

    model_config = _allow_missing("speaker", "angle_extrapolated", "distance_probabilities")

    speaking: bool
    speaker: int | None = None
    """A person's id, kept across pauses and moves. It expires after an hour without speech."""
    track: int | None = None
    """The talker's id in `tracks` events, if in view."""
    angle_deg: float | None = None
    angle_sigma_deg: float | None = None
    elevation_deg: float | None = None
    angle_from: Literal["camera", "place"] | None = None
    angle_time: float | None = None
    """Unix seconds of the frame behind the angle."""
    angle_extrapolated: bool = False
    """The talker is out of view, and the angle is extrapolated from the device's heading."""
    distance_class: str | None = None
    distance_probabilities: dict[str, float] | None = None
    """The probability of each distance class, by name."""
    distance_m: float | None = None
    """The straight line to the talker."""
    distance_sigma_m: float | None = None
    distance_from: tuple[DistanceCue, ...] = ()
    place: str | None = None
    """The known place that the talker is at."""
    confidence: float | None = None
    """The probability that this is the right talker."""


class Person(Record):
    """A person in view."""

    model_config = _allow_missing("speaker", "box", "ignored")

    track: int
    angle_deg: float
    angle_sigma_deg: float
    elevation_deg: float
    distance_class: str | None
    distance_m: float | None
    distance_sigma_m: float | None
    speaking_probability: float | None
    speaker: int | None = None
    """The `speaker` of `location` events that this person has been associated with."""
    box: tuple[float, float, float, float] | None = None
    """Left, top, right and bottom, in fractions of the upright frame."""
    ignored: bool = False
    """The person is at an ignored angle, or beyond `talker.max_distance_m`."""


class People(Record):
    """Everyone in view."""

    tracks: tuple[Person, ...]


class SpeakingTurn(Record):
    """One talker's speech, with short pauses bridged."""

    phase: Literal["start", "end"]
    speaker: int | None = None
    start_time: float
    """Unix seconds at which the turn began."""
    duration_s: float
    """So far, or in all at the end."""
    track: int | None = None
    place: str | None = None
    angle_deg: float | None = None
    distance_class: str | None = None
    confidence: float | None = None
    ignored: bool = False
    """The source is an ignored place or angle, such as the far end of a call."""


class DeviceHealth(Record):
    state: DeviceState
    name: str | None = None
    detail: str | None = None
    """Why the state is not `ok`."""
    dropped: int = 0
    """Audio blocks or frames lost since the start."""
    recoveries: int = 0
    """How often capture has resumed after a fault."""


class MicrophoneHealth(DeviceHealth):
    rate_hz: float | None = None
    level_dbfs: float | None = None


class CameraHealth(DeviceHealth):
    model_config = _allow_missing("fov_from", "offset_deg")

    fps: float | None = None
    width: int | None = None
    height: int | None = None
    fov_deg: float | None = None
    fov_from: FovSource | None = None
    """Where `fov_deg` comes from. `assumed` widens the sigmas: set `camera.fov_deg`."""
    offset_deg: float | None = None
    """The angle of the camera's axis."""
    turning: bool = False
    """The whole image moved in the last second."""
    throttled: bool = False
    """Detection of new faces is slowed to limit CPU load."""
    lag_ms: float | None = None
    """The delay of the video after the audio, estimated from lip sync."""


class KnownPlace(Record):
    name: str
    angle_deg: float | None
    distance_m: float | None
    enrolled: bool
    ignored: bool
    trusted: bool


class RoomHealth(Record):
    moved: bool
    """The device has been moved, and the places from before are not in use."""
    places: tuple[KnownPlace, ...]
    detail: str | None = None
    """Why places are distrusted, or cannot be saved."""
    save_failed: bool = False
    """The last attempt to save the room memory failed."""


class Health(Record):
    """The state of the daemon."""

    version: str
    uptime_s: float
    microphone: MicrophoneHealth
    camera: CameraHealth
    room: RoomHealth
    suppressed: bool = False
    latency_ms: float | None = None
    """The maximum delay from the newest audio to its published event in the last second."""
    cpu_percent: float | None = None
    """Of one core, over the last second."""
    preview: str | None = None
    """The endpoint, on the daemon's own machine, that serves preview images, if enabled."""


class Location(Talker, Envelope):
    """25 times a second during speech, and once with `speaking` false when it ends."""

    type: Literal["location"] = "location"


class Tracks(People, Envelope):
    """10 times a second while there is video."""

    type: Literal["tracks"] = "tracks"


class Status(Health, Envelope):
    """Every second; also the daemon's heartbeat."""

    type: Literal["status"] = "status"


class Turn(SpeakingTurn, Envelope):
    """Once shortly after a turn starts, and once after it ends."""

    type: Literal["turn"] = "turn"


Payload = Talker | People | Health | SpeakingTurn
Event = Annotated[Location | Tracks | Status | Turn, Field(discriminator="type")]
