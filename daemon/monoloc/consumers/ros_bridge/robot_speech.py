"""Suppresses the daemon while a ROS topic says that the robot is speaking."""

import logging
import math
import threading
import time
from functools import lru_cache
from typing import Self

from monoloc import control
from monoloc.client.discovery import find_local_daemon
from monoloc.consumers.selector import DaemonSelector
from monoloc.errors import MonolocError
from monoloc.ros import messages
from monoloc.ros.domain import DomainMembership
from monoloc.ros.topics import TopicSubscriber

POLL_INTERVAL_S = 0.1
RENEWAL_INTERVAL_S = 0.5
LEASE_S = 2.0  # suppression ends by itself if the bridge dies
REVERBERATION_S = 0.3  # suppression continues for this long after the speech

log = logging.getLogger(__name__)


class RobotSpeechSuppressor:
    """A context manager with its own thread, since a control request may block."""

    def __init__(self, membership: DomainMembership, topic: str, selector: DaemonSelector) -> None:
        self._subscriber = TopicSubscriber(membership, topic, [messages.Bool], 10, latched=True)
        self._selector = selector
        self._find_daemon = lru_cache(maxsize=1)(find_local_daemon)
        self._has_warned = False
        self._is_closing = False
        self._thread = threading.Thread(target=self._follow_topic, name="suppress", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self._thread.join(control.TIMEOUT_S)

    def _follow_topic(self) -> None:
        is_speaking, renewal_due_s = False, -math.inf
        while not self._is_closing:
            values = [message.data for message in self._subscriber.read(POLL_INTERVAL_S)]
            was_speaking = is_speaking or any(values)
            # A publisher that exits in mid-speech must not suppress the daemon for good.
            is_speaking = values[-1] if values else is_speaking and self._subscriber.has_publisher
            if is_speaking and time.monotonic() >= renewal_due_s:
                renewal_due_s = time.monotonic() + RENEWAL_INTERVAL_S
                self._suppress_daemon(LEASE_S)
            elif was_speaking and not is_speaking:
                renewal_due_s = -math.inf
                self._suppress_daemon(REVERBERATION_S)

    def _suppress_daemon(self, duration_s: float) -> None:
        if (daemon := self._selector.daemon) is None:
            return
        try:
            self._find_daemon(daemon.run).suppress(duration_s)
            self._has_warned = False
        except (MonolocError, OSError) as error:
            if not self._has_warned:
                log.warning("cannot suppress %r while the robot speaks: %s", daemon.device, error)
            self._has_warned = True
