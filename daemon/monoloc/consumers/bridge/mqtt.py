"""The MQTT transport: retained state, a last will, and turns."""

import json
import logging
import re
import ssl
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from monoloc.consumers.bridge.home_assistant import build_discovery_messages, compute_node_id
from monoloc.consumers.bridge.loop import CommandHandler
from monoloc.consumers.bridge.state import State
from monoloc.consumers.bridge.url import BridgeUrl
from monoloc.errors import InputError, quote_value
from monoloc.events import Turn

KEEPALIVE_S = 10  # the broker publishes the will after 1.5 times this
MAX_RECONNECT_DELAY_S = 5
CLOSE_TIMEOUT_S = 2.0
MAX_QUEUED_MESSAGE_COUNT = 200
MAX_NAME_LENGTH = 256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class MqttSettings:
    url: BridgeUrl
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    has_discovery: bool = False


def escape_topic_level(name: str) -> str:
    """Percent-encode all but letters, digits, spaces and `_.-`, so no name is a wildcard."""
    return re.sub(r"[^\w .-]", lambda match: quote(match[0], safe=""), name[:MAX_NAME_LENGTH])


class MqttTransport:
    """Connects at once, so that a wrong password is reported before any daemon runs.

    The will's topic depends on the device name, so a new name makes a new connection.
    """

    def __init__(self, settings: MqttSettings, on_command: CommandHandler | None) -> None:
        self._settings, self._on_command = settings, on_command
        self._connection = _BrokerConnection(settings, settings.url.prefix, on_command)
        self._has_published = False

    def poll(self) -> None:
        # Later rejections are retried: a restarting broker may not have its credentials yet.
        if (rejection := self._connection.rejection) and not self._has_published:
            raise InputError(rejection)

    def send_state(self, device: str, state: State, *, is_online: bool) -> None:
        prefix = self._settings.url.prefix or f"monoloc/{escape_topic_level(device)}"
        if prefix != self._connection.prefix:
            self._connection.close()
            self._connection = _BrokerConnection(self._settings, prefix, self._on_command)
        payloads: dict[str, str] = {}
        if self._settings.has_discovery:
            payloads |= build_discovery_messages(
                device, prefix, has_commands=bool(self._on_command)
            )
        for group, fields in state.items():
            payloads[f"{prefix}/{group}"] = json.dumps(fields, ensure_ascii=False)
        payloads[f"{prefix}/availability"] = "online" if is_online else "offline"
        self._has_published |= self._connection.update_retained(payloads)

    def send_turn(self, turn: Turn) -> None:
        prefix = self._connection.prefix
        self._connection.publish(f"{prefix}/turn", turn.model_dump_json())
        if turn.place:
            topic = f"{prefix}/turn/place/{escape_topic_level(turn.place)}"
            self._connection.publish(topic, turn.phase)

    def close(self) -> None:
        self._connection.close()


class _BrokerConnection:
    """One paho client, which reconnects by itself. Its callbacks run on paho's thread."""

    def __init__(
        self, settings: MqttSettings, prefix: str | None, on_command: CommandHandler | None
    ) -> None:
        self.prefix = prefix
        self.rejection: str | None = None
        self._url, self._on_command = settings.url, on_command
        self._retained: dict[str, str] = {}
        self._has_reconnected = threading.Event()
        self._last_warning: str | None = None
        self._is_closing = False
        # A stable id ends a half-open session at once, so its will cannot follow our `online`.
        client_id = compute_node_id(prefix) if prefix else ""
        self._client = client = Client(CallbackAPIVersion.VERSION2, client_id)
        client.max_queued_messages_set(MAX_QUEUED_MESSAGE_COUNT)
        client.reconnect_delay_set(1, MAX_RECONNECT_DELAY_S)
        client.username_pw_set(self._url.username, settings.password)
        if self._url.scheme == "mqtts":
            client.tls_set_context(_create_tls_context(settings.ca_file))
        if prefix:
            client.will_set(f"{prefix}/availability", "offline", qos=1, retain=True)
        client.on_connect = lambda _client, _data, _flags, reason, _: self._handle_connack(reason)
        client.on_connect_fail = lambda *_: self._handle_connect_error(sys.exception())
        client.on_disconnect = lambda *_: self._handle_disconnect()
        client.on_message = lambda _client, _data, message: self._handle_message(message)
        client.connect_async(self._url.host, self._url.port, KEEPALIVE_S)
        client.loop_start()

    def update_retained(self, payloads: dict[str, str]) -> bool:
        """Publish the changed payloads, or all after a reconnect. Return whether connected."""
        if not self._client.is_connected():
            return False
        if self._has_reconnected.is_set():
            self._has_reconnected.clear()
            self._retained = {}
        for topic, payload in payloads.items():
            # QoS 0, since paho would resend an outdated QoS 1 message after a reconnect.
            if self._retained.get(topic) != payload:
                self._client.publish(topic, payload, retain=True)
        self._retained = payloads
        return True

    def publish(self, topic: str, payload: str) -> None:
        """Drop the message while disconnected: a late turn would trigger the wrong action."""
        if self._client.is_connected():
            self._client.publish(topic, payload, qos=1)

    def close(self) -> None:
        self._is_closing = True
        if self.prefix and self._client.is_connected():  # a clean disconnect discards the will
            delivery = self._client.publish(
                f"{self.prefix}/availability", "offline", 1, retain=True
            )
            with suppress(RuntimeError, ValueError):  # disconnected, or the queue is full
                delivery.wait_for_publish(CLOSE_TIMEOUT_S)
        self._client.disconnect()
        self._client.loop_stop()

    def _handle_connack(self, reason: ReasonCode) -> None:
        if reason.is_failure:
            message = f"the broker at {self._url} rejected the connection: {reason}"
            if reason in ("Not authorized", "Bad user name or password"):
                self.rejection = f"{message}: check the URL's user and --password-file"
            self._warn_once(message)
            return
        self.rejection = self._last_warning = None
        self._has_reconnected.set()
        if self.prefix:
            log.info("connected to %s, publishing under %s", self._url, quote_value(self.prefix))
        if self.prefix and self._on_command:
            self._client.subscribe(f"{self.prefix}/command/+", qos=1)

    def _handle_connect_error(self, error: BaseException | None) -> None:
        if isinstance(error, ssl.SSLCertVerificationError):
            self.rejection = (
                f"cannot verify the certificate of {self._url}: {error.verify_message}: "
                "check the host name and --ca-file"
            )
        self._warn_once(
            f"cannot connect to {self._url}: {getattr(error, 'strerror', None) or error}"
        )

    def _handle_disconnect(self) -> None:
        if not (self._is_closing or self._last_warning):
            self._warn_once(f"the broker at {self._url} closed the connection")

    def _handle_message(self, message: MQTTMessage) -> None:
        name = message.topic.rpartition("/")[2]
        if message.retain:  # it would run again at each reconnect
            log.warning("ignoring the retained command %s", quote_value(name))
        elif self._on_command:
            self._on_command(name, message.payload.decode(errors="replace"))

    def _warn_once(self, warning: str) -> None:
        if warning != self._last_warning:
            self._last_warning = warning
            log.warning("%s", warning)


def _create_tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError:
        raise InputError(f"--ca-file {ca_file} contains no PEM certificate") from None
    except OSError as error:
        raise InputError(f"cannot read --ca-file {ca_file}: {error.strerror}") from None
