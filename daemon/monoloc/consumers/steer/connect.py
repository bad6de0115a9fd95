"""Creates the camera client for a URL."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from monoloc.consumers.password_file import read_password
from monoloc.consumers.steer.camera import PtzCamera
from monoloc.consumers.steer.settings import Settings
from monoloc.consumers.steer.visca import ViscaCamera
from monoloc.consumers.steer.visca_transports import (
    SonyTransport,
    TcpTransport,
    Transport,
    UdpTransport,
)
from monoloc.errors import InputError, quote_value, require_extra
from monoloc.redact import redact_source

PASSWORD_VARIABLE = "MONOLOC_CAMERA_PASSWORD"
DEFAULT_PORTS = {"visca+udp": 1259, "visca+tcp": 5678, "visca+sony": 52381, "onvif": 80}
_TRANSPORTS: dict[str, type[Transport]] = {
    "visca+udp": UdpTransport,
    "visca+tcp": TcpTransport,
    "visca+sony": SonyTransport,
}


def create_camera(url: str, settings: Settings, password_file: Path | None = None) -> PtzCamera:
    """Validate `url` and the presets. Nothing is sent until the camera is used."""
    try:
        parts = urlsplit(url)
        port = parts.port or DEFAULT_PORTS[parts.scheme]
        host = (parts.hostname or "").encode("idna").decode()
        if parts.scheme not in DEFAULT_PORTS or not host:
            raise ValueError
    except (KeyError, ValueError):
        schemes = ", ".join(f"{scheme}://HOST" for scheme in DEFAULT_PORTS)
        raise InputError(
            f"{redact_source(url)!r} is not a camera URL: use one of {schemes}"
        ) from None
    if parts.password is not None:
        raise InputError(
            "a password in the URL is visible to other users: "
            f"use --password-file or {PASSWORD_VARIABLE}"
        )
    if parts.scheme in _TRANSPORTS:
        first_preset, last_preset = settings.camera.preset_range
        for name in sorted(settings.presets.names):
            if not (re.fullmatch(r"\d{1,9}", name) and first_preset <= int(name) <= last_preset):
                raise InputError(
                    f"the VISCA presets of {settings.camera.profile} are "
                    f"{first_preset} to {last_preset}, not {quote_value(name)}"
                )
        return ViscaCamera(_TRANSPORTS[parts.scheme](host, port), settings.camera)

    require_extra("onvif", "httpx")
    from monoloc.consumers.steer.onvif import OnvifCamera
    from monoloc.consumers.steer.soap import SoapClient

    path = parts.path.strip("/") or "onvif/device_service"
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}/{path}"
    user = parts.username and unquote(parts.username)
    password = read_password(password_file) if password_file else os.getenv(PASSWORD_VARIABLE, "")
    return OnvifCamera(SoapClient(address, user or None, password), settings.camera)
