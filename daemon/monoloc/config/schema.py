"""The config schema: one frozen pydantic model for each TOML table."""

import re
from ipaddress import ip_address
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    field_validator,
    model_validator,
)

from monoloc.events import DEFAULT_ENDPOINT

MAX_TEXT_LENGTH = 4096


class Section(BaseModel):
    """Rejects unknown keys. A key's docstring is its comment in the default file."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    @field_validator("*")
    @classmethod
    def _validate_limits(cls, value: Any) -> Any:
        """Reject what system calls and C libraries cannot take."""
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, int) and not -(2**63) <= item < 2**63:
                raise ValueError("the integer does not fit in 64 bits")
            if isinstance(item, str | Path):
                if len(str(item)) > MAX_TEXT_LENGTH:
                    raise ValueError(f"the text is longer than {MAX_TEXT_LENGTH} characters")
                if "\0" in str(item):
                    raise ValueError("the text contains a NUL character")
            if isinstance(item, Path) and min(str(item)) < " ":
                raise ValueError("the path contains a control character: use single quotes")
        return value


class MicrophoneConfig(Section):
    """The audio input."""

    device: int | str = "default"
    """An index or part of a name from `monoloc devices`, "default", "none", "ros2://TOPIC", or
    "camera" for a network camera's own audio."""
    channel: int | None = Field(default=None, ge=1)
    """The channel to use, from 1. Unset, the first, unless another is 10 dB louder."""


MAX_PINHOLE_FOV_DEG = 130.0

Mask = tuple[float, float, float, float]


class CameraConfig(Section):
    """The video input, its lens and its mount."""

    source: int | str = Field(default=0, repr=False)
    """An index, a device path, an RTSP or HTTP URL, "ros2://TOPIC" or "none"."""
    certificate: Path | None = None
    """A PEM file to trust for an rtsps or https camera: its own certificate, or its CA's."""
    width: int = Field(1280, ge=160, le=4096)
    """The frame size to request from a webcam. 640x480 detects faces to only about 3 m."""
    height: int = Field(720, ge=120, le=4096)
    fps: float = Field(25, gt=0, le=120)
    """The frame rate to request from a webcam."""
    fov_deg: float | None = Field(None, gt=5, le=180)
    """The horizontal field of view, before any rotation. Unset, a known webcam's, or else 70."""
    fisheye: bool | None = None
    """Use the fisheye model for `fov_deg`. Unset, true above 130 degrees."""
    calibration: Path | None = None
    """A lens file from `monoloc calibrate`, ROS or OpenCV. It overrides `fov_deg` and `fisheye`."""
    equirectangular: bool = False
    """The frame is a 360-degree panorama in the equirectangular projection."""
    rotation_deg: Literal[0, 90, 180, 270] = 0
    """The clockwise rotation that makes the frame upright."""
    mirrored: bool = False
    """The upright frame is flipped horizontally, so that text reads backwards."""
    tilt_deg: float = Field(0, ge=-90, le=90)
    """The camera's pitch: positive if it points up."""
    offset_deg: float = Field(0, ge=-180, le=180)
    """The angle to report for the camera's axis: positive if it looks to the device's left."""
    masks: tuple[Mask, ...] = ()
    """Regions to black out: [[left, top, right, bottom]], as fractions of the upright frame."""

    @property
    def has_fisheye(self) -> bool:
        return (self.fov_deg or 0) > MAX_PINHOLE_FOV_DEG if self.fisheye is None else self.fisheye

    @model_validator(mode="after")
    def _validate_pinhole_fov(self) -> Self:
        if self.fov_deg == 180 and not self.has_fisheye:
            raise ValueError("fov_deg = 180 is possible only with a fisheye lens")
        return self

    @field_validator("source")
    @classmethod
    def _reject_redacted_source(cls, source: int | str) -> int | str:
        if isinstance(source, str) and re.search(r"(^|/)\*\*\*$", source.strip()):
            raise ValueError("the URL is redacted, as `monoloc config` prints it: write all of it")
        return source

    @field_validator("masks")
    @classmethod
    def _validate_masks(cls, masks: tuple[Mask, ...]) -> tuple[Mask, ...]:
        for left, top, right, bottom in masks:
            if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
                raise ValueError("a mask needs 0 <= left < right <= 1 and 0 <= top < bottom <= 1")
        return masks


class DetectorConfig(Section):
    """The object detector."""

    model: Path | None = None
    """A model from `monoloc train detector`. Unset, the shipped face model."""
    min_size_px: int = Field(24, ge=12, le=4096)
    """The minimum object width to detect."""
    any_roll: bool = False
    """Search at every angle of roll, not only near upright."""


class PlacesConfig(Section):
    """Recognition of places, the stored talker positions, from audio."""

    method: Literal["fingerprint", "paper"] = "fingerprint"
    """Either "fingerprint" (the ATF and the fine spectrum) or "paper" (an SVM on the ATF)."""
    learn: bool = True
    """Learn new places from speech that the camera attributes to a face."""


class TalkerConfig(Section):
    """Which sources can be reported as the talker."""

    ignore_angles_deg: tuple[tuple[float, float], ...] = ()
    """Ranges of angle that never yield a talker, such as [[20, 35]] for a television."""
    max_distance_m: PositiveFloat | None = None
    """The maximum talker distance, as for a glass wall. Unset, no limit."""
    voice_models: bool = True
    """Cluster speech into speakers, in memory only. Without, `speaker` is null."""

    @field_validator("ignore_angles_deg")
    @classmethod
    def _sort_range_bounds(
        cls, ranges: tuple[tuple[float, float], ...]
    ) -> tuple[tuple[float, float], ...]:
        return tuple((min(bounds), max(bounds)) for bounds in ranges)


class DistanceConfig(Section):
    """The distance classes."""

    classes: tuple[str, ...] = ("near", "mid", "far")
    """The class names, nearest first."""
    edges_m: tuple[PositiveFloat, ...] = (1.25, 2.5)
    """The boundaries between the classes."""

    @model_validator(mode="after")
    def _validate_edges(self) -> Self:
        if len(self.edges_m) != len(self.classes) - 1:
            raise ValueError(
                f"{len(self.classes)} classes need {len(self.classes) - 1} edges_m, "
                f"not {len(self.edges_m)}"
            )
        if any(near >= far for near, far in pairwise(self.edges_m)):
            raise ValueError(f"edges_m must rise, and {list(self.edges_m)} do not")
        return self


def _normalize_endpoint(endpoint: str) -> str:
    scheme, _, address = endpoint.strip().partition("://")
    if scheme.lower() == "ipc" and address:
        return f"ipc://{address}"
    tcp = re.fullmatch(r"(.+):(\d{1,5})", address)
    if scheme.lower() != "tcp" or tcp is None or not 0 < int(tcp[2]) < 2**16:
        raise ValueError("an endpoint is like tcp://127.0.0.1:5570 or ipc://PATH")
    # ZeroMQ binds addresses and interfaces, but no host names.
    return f"tcp://{'127.0.0.1' if tcp[1].lower() == 'localhost' else tcp[1]}:{tcp[2]}"


def _is_local_endpoint(endpoint: str) -> bool:
    if endpoint.startswith("ipc://"):
        return True
    host = endpoint.removeprefix("tcp://").rpartition(":")[0]
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "lo"


def _validate_local_endpoint(endpoint: str) -> str:
    if not _is_local_endpoint(endpoint):
        raise ValueError("images are only sent on loopback or ipc")
    return endpoint


Endpoint = Annotated[str, AfterValidator(_normalize_endpoint)]
LocalEndpoint = Annotated[Endpoint, AfterValidator(_validate_local_endpoint)]


class PublishConfig(Section):
    """The event socket."""

    endpoint: Endpoint = DEFAULT_ENDPOINT
    """The ZeroMQ endpoint to bind. One that other machines can reach needs the keys below."""
    device: str | None = None
    """This daemon's name in its events. Unset, the host name."""
    secret_key: Path | None = None
    """This daemon's NAME.key_secret from `monoloc keygen`. It turns CURVE encryption on."""
    allowed_keys: tuple[Path, ...] = ()
    """The NAME.key file of each client that may subscribe under CURVE."""
    insecure: bool = False
    """Allow a non-local endpoint without keys: any client can subscribe."""

    @model_validator(mode="after")
    def _validate_curve_keys(self) -> Self:
        if bool(self.secret_key) != bool(self.allowed_keys):
            raise ValueError("CURVE needs both secret_key and allowed_keys (`monoloc keygen`)")
        if not (_is_local_endpoint(self.endpoint) or self.secret_key or self.insecure):
            raise ValueError(
                f"other machines can reach {self.endpoint}: set publish.secret_key and "
                "publish.allowed_keys (`monoloc keygen`), or publish.insecure = true"
            )
        return self


class PreviewConfig(Section):
    """The preview image of `monoloc view`."""

    enabled: bool = False
    """Send images to programs on this machine, while one is subscribed."""
    endpoint: LocalEndpoint = "tcp://127.0.0.1:5571"
    """The ZeroMQ endpoint to bind: loopback or ipc only."""


class FramesConfig(Section):
    """Full-resolution colour frames for `monoloc autoframe`."""

    enabled: bool = False
    """Send frames to programs on this machine, while one is subscribed."""
    endpoint: LocalEndpoint | None = None
    """A loopback or ipc endpoint. Unset, a socket beside the control socket, with its access."""


class HeadingConfig(Section):
    """The yaw of a device that turns."""

    source: str | None = None
    """A "ros2://TOPIC" of odometry or an IMU, or "ros2://TOPIC#JOINT". Unset, the image's pan."""

    @field_validator("source")
    @classmethod
    def _validate_scheme(cls, source: str | None) -> str | None:
        if source is not None and not re.fullmatch(r"ros2://.+", source):
            raise ValueError('expected "ros2://TOPIC"')
        return source


class RosConfig(Section):
    """The DDS domain of "ros2://" sources."""

    network: bool = False
    """Accept topics from other machines. If false, DDS uses the loopback interface only."""
    domain: int | None = Field(default=None, ge=0, le=232)
    """The domain id. Unset, ROS_DOMAIN_ID, or else 0."""


class LogConfig(Section):
    """The daemon's log on stderr."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    """From "debug" to "error". "warning" omits the speaking turns."""
    format: Literal["text", "json"] = "text"
    """Either "text" or "json", one object per line."""


class Config(Section):
    """All settings, by table."""

    microphone: MicrophoneConfig = MicrophoneConfig()
    camera: CameraConfig = CameraConfig()
    heading: HeadingConfig = HeadingConfig()
    ros: RosConfig = RosConfig()
    detector: DetectorConfig = DetectorConfig()
    places: PlacesConfig = PlacesConfig()
    talker: TalkerConfig = TalkerConfig()
    distance: DistanceConfig = DistanceConfig()
    publish: PublishConfig = PublishConfig()
    preview: PreviewConfig = PreviewConfig()
    frames: FramesConfig = FramesConfig()
    log: LogConfig = LogConfig()

    @model_validator(mode="after")
    def _replace_camera_url(self) -> Self:
        """Keep a camera's URL, and so its password, in `camera.source` alone."""
        device = str(self.microphone.device).strip()
        if "://" in device and not device.lower().startswith("ros2://"):
            if device != str(self.camera.source).strip():
                raise ValueError(
                    "a URL in microphone.device must be a ros2 topic, or equal to camera.source"
                )
            microphone = self.microphone.model_copy(update={"device": "camera"})
            object.__setattr__(self, "microphone", microphone)
        return self
