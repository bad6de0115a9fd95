"""Discovers an ONVIF camera's service addresses, PTZ profile and coordinate space."""

import math
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

from monoloc.consumers.steer.camera import CameraError
from monoloc.consumers.steer.soap import NAMESPACES, SoapClient

_SPACES = "http://www.onvif.org/ver10/tptz"
GENERIC_SPACE = f"{_SPACES}/PanTiltSpaces/PositionGenericSpace"
SPHERICAL_SPACE = f"{_SPACES}/PanTiltSpaces/SphericalPositionSpace"
GENERIC_ZOOM_SPACE = f"{_SPACES}/ZoomSpaces/PositionGenericSpace"

# By service: the body of `GetProfiles`, and the path of a profile's PTZ configuration.
# Media2 returns only the types of configuration that are requested.
_MEDIA_SERVICES = {
    "media": ("", "PTZConfiguration"),
    "media2": ("<Type>PTZ</Type>", "Configurations/PTZ"),
}

Range = tuple[float, float]


@dataclass(frozen=True)
class PtzNode:
    """The capabilities of the PTZ node of one media profile."""

    profile_token: str
    space: str
    x_range: Range
    y_range: Range
    has_zoom: bool


def discover_ptz_node(soap: SoapClient) -> PtzNode:
    """Fill in `soap.paths`, and describe the PTZ node of the first profile that has one."""
    soap.read_clock()
    # Older cameras lack `GetServices`. Newer ones may lack `GetCapabilities` or the first Media.
    try:
        token, configuration = _find_ptz_profile(soap, _request_capabilities(soap))
    except CameraError as capabilities_error:
        try:
            addresses = _request_services(soap)
        except CameraError:
            raise capabilities_error from None
        token, configuration = _find_ptz_profile(soap, addresses)
    nodes = soap.send_request("ptz", "GetNodes")
    node_token = configuration.findtext("NodeToken", "").strip()
    node = next(
        (element for element in nodes.iter("PTZNode") if element.get("token") == node_token), nodes
    )
    has_zoom = node.find(".//AbsoluteZoomPositionSpace") is not None
    if node.find(".//SupportedPTZSpaces") is None:
        has_zoom |= configuration.find("DefaultAbsoluteZoomPositionSpace") is not None
    for space in node.iterfind(".//AbsolutePanTiltPositionSpace"):
        if (uri := space.findtext("URI", "").strip()).startswith(SPHERICAL_SPACE):
            return PtzNode(
                token, uri, _parse_range(space, "XRange"), _parse_range(space, "YRange"), has_zoom
            )
    return PtzNode(token, GENERIC_SPACE, (-1, 1), (-1, 1), has_zoom)


def _request_capabilities(soap: SoapClient) -> dict[str, str | None]:
    reply = soap.send_request("device", "GetCapabilities", "<Category>All</Category>")
    return {"media": reply.findtext(".//Media/XAddr"), "ptz": reply.findtext(".//PTZ/XAddr")}


def _request_services(soap: SoapClient) -> dict[str, str | None]:
    reply = soap.send_request(
        "device", "GetServices", "<IncludeCapability>false</IncludeCapability>"
    )
    addresses = {
        service.findtext("Namespace", "").strip(): service.findtext("XAddr")
        for service in reply.iter("Service")
    }
    return {service: addresses.get(NAMESPACES[service]) for service in (*_MEDIA_SERVICES, "ptz")}


def _find_ptz_profile(soap: SoapClient, addresses: dict[str, str | None]) -> tuple[str, Element]:
    """Return the profile's token and its PTZ configuration, given each service's address."""
    try:
        # Only the path: behind NAT, the host in a camera's addresses is wrong.
        paths = {service: urlsplit(url.strip()).path for service, url in addresses.items() if url}
    except ValueError:
        raise CameraError("gives an invalid service address") from None
    if "ptz" not in paths:
        raise CameraError("offers no ONVIF PTZ service")
    soap.paths |= paths
    last_error = CameraError("has no ONVIF profile with a PTZ configuration")
    for service, (body, configuration_path) in _MEDIA_SERVICES.items():
        if service not in paths:
            continue
        try:
            reply = soap.send_request(service, "GetProfiles", body)
        except CameraError as error:
            last_error = error
            continue
        for profile in reply.iterfind(".//Profiles[@token]"):
            if (configuration := profile.find(configuration_path)) is not None:
                return profile.attrib["token"], configuration
    raise last_error


def _parse_range(space: Element, axis: str) -> Range:
    with suppress(ValueError):
        low, high = (float(space.findtext(f"{axis}/{end}", "")) for end in ("Min", "Max"))
        if low <= high and low < math.inf and high > -math.inf:  # -INF to INF means no limits
            return low, high
    raise CameraError(f"reports an invalid {axis}")
