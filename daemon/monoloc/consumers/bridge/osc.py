"""The OSC transport, over UDP: one address for each value."""

import logging
import socket
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from pythonosc.osc_message import OscMessage, ParseError
from pythonosc.osc_message_builder import OscMessageBuilder

from monoloc.consumers.bridge.loop import CommandHandler
from monoloc.consumers.bridge.state import State
from monoloc.consumers.bridge.url import BridgeUrl
from monoloc.errors import InputError, MonolocError, quote_value
from monoloc.events import Turn

REFRESH_INTERVAL_S = 5.0  # UDP loses datagrams, and a receiver may start later
MAX_TEXT_LENGTH = 256
MAX_COMMAND_BYTES = 1024
MAX_COMMANDS_PER_POLL = 8

_COMMAND_PREFIX = "/monoloc/command/"
_TURN_FIELDS = "speaker", "place", "angle_deg", "distance_class", "duration_s", "ignored"

log = logging.getLogger(__name__)


def build_datagram(address: str, *arguments: Any) -> bytes:
    """Booleans become 0 and 1, since T and F are optional in OSC 1.0. None becomes nil."""
    builder = OscMessageBuilder(address)
    for argument in arguments:
        if isinstance(argument, str):  # a NUL would end the string
            builder.add_arg(argument[:MAX_TEXT_LENGTH].replace("\0", "\ufffd"))
        else:
            builder.add_arg(int(argument) if isinstance(argument, bool) else argument)
    return builder.build().dgram


class OscTransport:
    """Sends to `url`. With `on_command`, it also receives commands at `listen_url`."""

    def __init__(
        self, url: BridgeUrl, listen_url: BridgeUrl, on_command: CommandHandler | None
    ) -> None:
        self._url, self._on_command = url, on_command
        self._sender, self._address = _create_socket(url)
        self._receiver = _bind_socket(listen_url) if on_command else None
        self._sent_values: dict[str, Any] = {}
        self._next_refresh_s = 0.0
        self._last_errno: int | None = None
        log.info("sending OSC to %s", url)

    def poll(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(MAX_COMMANDS_PER_POLL):
                if self._receiver:
                    self._handle_datagram(self._receiver.recv(MAX_COMMAND_BYTES))

    def send_state(self, device: str, state: State, *, is_online: bool) -> None:
        if (now_s := time.monotonic()) >= self._next_refresh_s:
            self._sent_values, self._next_refresh_s = {}, now_s + REFRESH_INTERVAL_S
        values: dict[str, Any] = {"device": device, "online": is_online}
        for group, fields in state.items():
            values |= {f"{group}/{name}": value for name, value in fields.items()}
        for path, value in values.items():
            if path not in self._sent_values or self._sent_values[path] != value:
                self._send_message(path, value)
        self._sent_values = values

    def send_turn(self, turn: Turn) -> None:
        self._send_message(f"turn/{turn.phase}", *(getattr(turn, name) for name in _TURN_FIELDS))
        if turn.place:
            name = quote(turn.place[:MAX_TEXT_LENGTH], safe="")
            self._send_message(f"turn/place/{name}", turn.phase == "start")

    def close(self) -> None:
        self._send_message("online", False)
        self._sender.close()
        if self._receiver:
            self._receiver.close()

    def _send_message(self, path: str, *arguments: Any) -> None:
        try:
            self._sender.sendto(build_datagram(f"/monoloc/{path}", *arguments), self._address)
        except OSError as error:
            if error.errno != self._last_errno:
                log.warning("cannot send to %s: %s", self._url, error.strerror)
            self._last_errno = error.errno
        else:
            self._last_errno = None

    def _handle_datagram(self, datagram: bytes) -> None:
        try:
            message = OscMessage(datagram) if OscMessage.dgram_is_message(datagram) else None
        except (ParseError, UnicodeDecodeError):
            message = None
        if message is None:
            log.warning("ignoring a datagram that is not a single OSC message")
        elif not message.address.startswith(_COMMAND_PREFIX):
            log.warning(
                "ignoring %s: expected %s...", quote_value(message.address), _COMMAND_PREFIX
            )
        elif self._on_command:
            argument = str(message.params[0]) if message.params else ""
            self._on_command(message.address.removeprefix(_COMMAND_PREFIX), argument)


def _create_socket(url: BridgeUrl) -> tuple[socket.socket, Any]:
    """Return a non-blocking socket and the address of `url`. Most OSC software is IPv4 only."""
    try:
        results = socket.getaddrinfo(url.host, url.port, type=socket.SOCK_DGRAM)
    except OSError as error:
        # A service is restarted after a temporary failure, but not after an `InputError`.
        error_type = MonolocError if error.errno == socket.EAI_AGAIN else InputError
        raise error_type(f"cannot resolve {quote_value(url.host)}: {error.strerror}") from None
    family, *_, address = min(results, key=lambda result: result[0] != socket.AF_INET)
    udp_socket = socket.socket(family, socket.SOCK_DGRAM)
    udp_socket.setblocking(False)
    return udp_socket, address


def _bind_socket(url: BridgeUrl) -> socket.socket:
    udp_socket, address = _create_socket(url)
    try:
        udp_socket.bind(address)
    except OSError as error:
        udp_socket.close()
        raise InputError(f"cannot listen on {url}: {error.strerror}") from None
    log.info("receiving commands on %s", url)
    return udp_socket
