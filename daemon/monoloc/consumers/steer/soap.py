"""The SOAP client for ONVIF, with authentication and compensation of clock skew."""

import base64
import hashlib
import logging
import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

import httpx

from monoloc.consumers.steer.camera import CameraError
from monoloc.consumers.steer.soap_response import limit_response, parse_response
from monoloc.errors import InputError

TIMEOUT_S = 3.0
MIN_LOGGED_SKEW = timedelta(seconds=5)
MAX_SKEW = timedelta(days=200 * 365)

NAMESPACES = {
    "device": "http://www.onvif.org/ver10/device/wsdl",
    "media": "http://www.onvif.org/ver10/media/wsdl",
    "media2": "http://www.onvif.org/ver20/media/wsdl",
    "ptz": "http://www.onvif.org/ver20/ptz/wsdl",
}
_WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"
_ENVELOPE_TEMPLATE = """<?xml version="1.0" encoding="UTF-8"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" \
xmlns:tt="http://www.onvif.org/ver10/schema"><s:Header>{header}</s:Header>\
<s:Body><{action} xmlns="{namespace}">{body}</{action}></s:Body></s:Envelope>"""
_TOKEN_TEMPLATE = """<Security xmlns="{wss}-wssecurity-secext-1.0.xsd"><UsernameToken>\
<Username>{user}</Username>\
<Password Type="{wss}-username-token-profile-1.0#PasswordDigest">{digest}</Password>\
<Nonce EncodingType="{wss}-soap-message-security-1.0#Base64Binary">{nonce}</Nonce>\
<Created xmlns="{wss}-wssecurity-utility-1.0.xsd">{created}</Created>\
</UsernameToken></Security>"""

log = logging.getLogger(__name__)


class SoapClient:
    """Authenticates with a UsernameToken, or with HTTP Digest after a challenge."""

    def __init__(self, url: str, user: str | None, password: str) -> None:
        self.paths = {"device": httpx.URL(url).path}
        self._url = httpx.URL(url)
        self._http = httpx.Client(
            timeout=TIMEOUT_S,
            trust_env=False,
            headers={"Accept-Encoding": "identity"},
            event_hooks={"response": [lambda response: limit_response(response, TIMEOUT_S)]},
        )
        self._user, self._password = user, password
        self._digest: httpx.DigestAuth | None = None
        self._skew = timedelta()
        self._has_authenticated = False

    def send_request(self, service: str, action: str, body: str = "") -> Element:
        """Return the response tree, without namespace prefixes."""
        response = self._post_request(service, action, body, self._build_token())
        if _is_auth_failure(response) and self._user:
            if "digest" in response.headers.get("WWW-Authenticate", "").lower():
                self._digest = httpx.DigestAuth(self._user, self._password)
            else:
                self._digest = None
                self.read_clock()  # a reboot may have reset it
            response = self._post_request(service, action, body, self._build_token())
        if _is_auth_failure(response):
            # Retrying a wrong password would lock the account.
            message = "rejects the login: check the user in the URL, the password and its clock"
            raise (
                CameraError(message)
                if self._has_authenticated
                else InputError(f"the camera {message}")
            )
        self._has_authenticated |= service == "ptz"
        reply = parse_response(response)
        if response.is_error or reply.find("Body/Fault") is not None:
            reason = reply.findtext("Body/Fault/Reason/Text") or f"HTTP {response.status_code}"
            raise CameraError(f"rejects {action}: {reason.strip()[:200]!r}")
        return reply

    def read_clock(self) -> None:
        """Measure the camera's clock skew, since token timestamps must match its clock."""
        clock = parse_response(self._post_request("device", "GetSystemDateAndTime", "", header=""))
        with suppress(ValueError, OverflowError):
            year, month, day, hour, minute, second = (
                int(clock.findtext(f".//UTCDateTime//{unit}", ""))
                for unit in ("Year", "Month", "Day", "Hour", "Minute", "Second")
            )
            skew = datetime(year, month, day, hour, minute, second, 0, UTC) - datetime.now(UTC)
            if abs(skew) > MAX_SKEW:
                return
            if abs(skew - self._skew) > MIN_LOGGED_SKEW:
                log.info(
                    "the camera's clock has a skew of %+.0f s: compensating", skew.total_seconds()
                )
            self._skew = skew

    def close(self) -> None:
        self._http.close()

    def _post_request(self, service: str, action: str, body: str, header: str) -> httpx.Response:
        namespace = NAMESPACES[service]
        content_type = f'application/soap+xml; charset=utf-8; action="{namespace}/{action}"'
        try:
            return self._http.post(
                self._url.copy_with(path=self.paths[service]),
                content=_ENVELOPE_TEMPLATE.format(
                    header=header, action=action, namespace=namespace, body=body
                ),
                headers={"Content-Type": content_type},
                auth=self._digest or httpx.USE_CLIENT_DEFAULT,
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CameraError(f"is unreachable: {error}") from error
        except (LookupError, ValueError, NotImplementedError) as error:  # from `httpx.DigestAuth`
            self._digest = None  # it would reuse the challenge
            raise CameraError(f"sends an unusable HTTP header: {error!r:.200}") from error

    def _build_token(self) -> str:
        if self._user is None or self._digest:
            return ""
        nonce = os.urandom(16)
        created = f"{datetime.now(UTC) + self._skew:%Y-%m-%dT%H:%M:%SZ}"
        digest = hashlib.sha1(nonce + created.encode() + self._password.encode()).digest()
        return _TOKEN_TEMPLATE.format(
            wss=_WSS,
            user=escape(self._user),
            digest=base64.b64encode(digest).decode(),
            nonce=base64.b64encode(nonce).decode(),
            created=created,
        )


def _is_auth_failure(response: httpx.Response) -> bool:
    fault_codes = b"NotAuthorized", b"FailedAuthentication", b"InvalidSecurity", b"MessageExpired"
    return response.status_code == 401 or any(code in response.content for code in fault_codes)
