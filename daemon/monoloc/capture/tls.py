"""Certificates of `rtsps://` and `https://` cameras.

FFmpeg reports every TLS failure as "Input/output error", so a handshake by `ssl` finds the cause.
"""

import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from monoloc.capture.device import DeviceError
from monoloc.errors import InputError
from monoloc.redact import redact_source

DEFAULT_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
HANDSHAKE_TIMEOUT_S = 2.0
RETRY_INTERVAL_S = 5.0


def create_context(certificate: Path | None) -> ssl.SSLContext:
    """Return a context that trusts the PEM file `certificate`, or else the system's CAs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if certificate is None:
        context.load_default_certs()
        return context
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.load_verify_locations(certificate)
    except ssl.SSLError:
        raise InputError(f"camera.certificate {certificate} holds no PEM certificate") from None
    except OSError as error:
        detail = f"cannot read camera.certificate {certificate}: {error.strerror}"
        raise InputError(detail) from None
    return context


def build_tls_options(url: str, certificate: Path | None) -> dict[str, str]:
    """Return FFmpeg's options for `url`. Raises `DeviceError` if `certificate` does not match."""
    if _get_tls_address(url) is None:
        return {}
    if certificate is None:
        # PyAV's wheels look for the system's CAs only where Red Hat keeps them.
        ca_file = ssl.get_default_verify_paths().cafile
        return {"tls_verify": "1"} | ({"ca_file": ca_file} if ca_file else {})
    options = {"tls_verify": "1", "ca_file": str(certificate)}
    if pinned_name := verify_peer(url, certificate):
        options["verifyhost"] = pinned_name
    return options


def verify_peer(url: str, certificate: Path | None) -> str | None:
    """Raise `DeviceError` if the camera's certificate is rejected; ignore other failures.

    A camera's own certificate seldom names its address. If `certificate` is that very
    certificate, it identifies the camera, and the name that it does hold is returned.
    """
    if (address := _get_tls_address(url)) is None:
        return None
    try:
        if certificate is not None:
            peer_der, peer = _perform_handshake(address, certificate, check_hostname=False)
            peer_base64 = "".join(ssl.DER_cert_to_PEM_cert(peer_der).split()).encode()
            if peer_base64 in b"".join(certificate.read_bytes().split()):
                return _get_subject_name(peer)
        _perform_handshake(address, certificate, check_hostname=True)
    except ssl.SSLCertVerificationError as error:
        detail = (
            f"camera {redact_source(url)} has an untrusted TLS certificate "
            f"({error.verify_message}): set camera.certificate to a valid PEM copy of it"
        )
        raise DeviceError("missing", detail, RETRY_INTERVAL_S) from None
    except InputError as error:
        raise DeviceError("missing", str(error), RETRY_INTERVAL_S) from None
    except (OSError, UnicodeError):
        pass  # FFmpeg reports an unreachable camera
    return None


def _get_tls_address(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url)
        if parts.scheme in DEFAULT_PORTS and parts.hostname:
            return parts.hostname, parts.port or DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass
    return None


def _perform_handshake(
    address: tuple[str, int], certificate: Path | None, *, check_hostname: bool
) -> tuple[bytes, dict[str, Any]]:
    """Return the peer's verified certificate, as DER and as fields."""
    context = create_context(certificate)
    context.check_hostname = check_hostname
    with (
        socket.create_connection(address, HANDSHAKE_TIMEOUT_S) as connection,
        context.wrap_socket(connection, server_hostname=address[0]) as tls_socket,
    ):
        return tls_socket.getpeercert(binary_form=True) or b"", tls_socket.getpeercert() or {}


def _get_subject_name(peer: dict[str, Any]) -> str | None:
    """Return a name that passes a host name check: alternative names override the common name."""
    fields = [*peer.get("subjectAltName", ()), *(field for rdn in peer["subject"] for field in rdn)]
    names = (value for key, value in fields if key in ("DNS", "IP Address", "commonName"))
    return next(names, None)
