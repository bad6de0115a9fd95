"""The ONVIF PTZ client."""

import logging
import math
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from monoloc.consumers.steer.camera import CameraError, Pose, Preset, Shot, clamp
from monoloc.consumers.steer.onvif_discovery import (
    GENERIC_SPACE,
    GENERIC_ZOOM_SPACE,
    SPHERICAL_SPACE,
    PtzNode,
    Range,
    discover_ptz_node,
)
from monoloc.consumers.steer.profiles import CameraProfile
from monoloc.consumers.steer.soap import SoapClient

MAX_COORDINATE = 360

log = logging.getLogger(__name__)


class OnvifCamera:
    """Uses the spherical space if there is one, or else maps the profile's limits to ±1.

    ONVIF specifies no zoom curve. A linear one is assumed, which errs towards a wider shot.
    """

    def __init__(self, soap: SoapClient, profile: CameraProfile) -> None:
        self._soap = soap
        self._profile = profile
        self._node: PtzNode | None = None
        self._x_range_deg = _apply_sign(profile.pan_limits_deg, profile.pan_sign)
        self._y_range_deg = _apply_sign(profile.tilt_limits_deg, profile.tilt_sign)

    @property
    def has_zoom(self) -> bool:
        return self._node is None or self._node.has_zoom

    def move_to(self, shot: Shot) -> None:
        if isinstance(shot, Preset):
            self._call_ptz(
                "GotoPreset", f"<PresetToken>{escape(self._find_preset_token(shot))}</PresetToken>"
            )
            return
        node, profile = self._get_node(), self._profile
        x, y = shot.pan_deg * profile.pan_sign, shot.tilt_deg * profile.tilt_sign
        if node.space == GENERIC_SPACE:
            x, y = (
                _map_range(x, self._x_range_deg, (-1, 1)),
                _map_range(y, self._y_range_deg, (-1, 1)),
            )
        x, y = clamp(x, node.x_range), clamp(y, node.y_range)
        position = f'<tt:PanTilt x="{x:.5f}" y="{y:.5f}" space={quoteattr(node.space)}/>'
        if node.has_zoom:  # a node without zoom rejects the whole move
            zoom = _map_range(shot.zoom, (1, profile.max_zoom), (0, 1))
            position += f'<tt:Zoom x="{zoom:.5f}" space="{GENERIC_ZOOM_SPACE}"/>'
        self._call_ptz("AbsoluteMove", f"<Position>{position}</Position>")

    def read_pose(self) -> Pose:
        status, profile = self._call_ptz("GetStatus"), self._profile
        try:
            pan_tilt = status.findall(".//Position/PanTilt")[0]
            x, y = _read_coordinate(pan_tilt, "x"), _read_coordinate(pan_tilt, "y")
            zoom = 0.0
            if self.has_zoom:
                zoom = _read_coordinate(status.findall(".//Position/Zoom")[0], "x", math.inf)
        except (IndexError, KeyError, ValueError):
            raise CameraError("reports no position, so manual control cannot be detected") from None
        if not pan_tilt.get("space", GENERIC_SPACE).startswith(SPHERICAL_SPACE):
            x, y = (
                _map_range(x, (-1, 1), self._x_range_deg),
                _map_range(y, (-1, 1), self._y_range_deg),
            )
        zoom = _map_range(clamp(zoom, (0, 1)), (0, 1), (1, profile.max_zoom))
        return Pose(x * profile.pan_sign, y * profile.tilt_sign, zoom)

    def close(self) -> None:
        self._soap.close()

    def _call_ptz(self, action: str, body: str = "") -> Element:
        token = escape(self._get_node().profile_token)
        return self._soap.send_request("ptz", action, f"<ProfileToken>{token}</ProfileToken>{body}")

    def _find_preset_token(self, preset: Preset) -> str:
        presets = self._call_ptz("GetPresets").findall(".//Preset[@token]")
        tokens = {element.findtext("Name", ""): element.attrib["token"] for element in presets}
        if preset.name in (element.attrib["token"] for element in presets):
            return preset.name
        if preset.name not in tokens:
            raise CameraError(f"has no {preset}, only {list(tokens)}")
        return tokens[preset.name]

    def _get_node(self) -> PtzNode:
        if self._node:
            return self._node
        self._node = discover_ptz_node(self._soap)
        if self._node.space == GENERIC_SPACE:
            log.info(
                "the camera has no spherical space: assuming a range of %g° to %g° of pan "
                "and %g° to %g° of tilt, from [camera]",
                *self._profile.pan_limits_deg,
                *self._profile.tilt_limits_deg,
            )
        return self._node


def _read_coordinate(vector: Element, axis: str, limit: float = MAX_COORDINATE) -> float:
    if not abs(value := float(vector.attrib[axis])) <= limit:  # also true for NaN
        raise ValueError(f"{axis} is {value}")
    return value


def _apply_sign(limits: Range, sign: int) -> Range:
    low, high = sorted(limit * sign for limit in limits)
    return low, high


def _map_range(value: float, source: Range, target: Range) -> float:
    return target[0] + (value - source[0]) * (target[1] - target[0]) / (source[1] - source[0])
