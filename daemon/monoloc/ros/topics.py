"""Publishers and subscribers of ROS 2 topics."""

import logging
from collections.abc import Sequence
from typing import Any

from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication
from cyclonedds.core import (
    InstanceState,
    Policy,
    Qos,
    ReadCondition,
    SampleState,
    ViewState,
    WaitSet,
)
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from monoloc.ros.domain import DomainMembership
from monoloc.ros.type_hash import compute_type_hash, get_type_name, to_ros_type_name

PUBLISHER_DEPTH = 10
DISCOVERY_BATCH_SIZE = 64
_ANY_SAMPLE = SampleState.Any | ViewState.Any | InstanceState.Any

log = logging.getLogger(__name__)


class TopicPublisher:
    """Reliable, and never blocks. If `latched`, late subscribers get the last message."""

    def __init__(
        self, membership: DomainMembership, topic: str, message_type: Any, *, latched: bool = False
    ) -> None:
        self._membership, self._is_latched = membership, latched
        qos = _build_qos(message_type, PUBLISHER_DEPTH, reliable=True, latched=latched)
        participant = membership.participant
        self._writer = DataWriter(participant, Topic(participant, f"rt{topic}", message_type), qos)

    def publish(self, message: object) -> None:
        """Skip the serialization, which is slow, if no subscriber can receive `message`."""
        if self._is_latched or self._writer.get_publication_matched_status().current_count:
            self._writer.write(message)


class TopicSubscriber:
    """Adopts the publisher's QoS, and its type if that is one of `message_types`.

    Keeps the newest `depth` messages. If `latched`, it also asks for a publisher's last message.
    """

    def __init__(
        self,
        membership: DomainMembership,
        topic: str,
        message_types: Sequence[Any],
        depth: int,
        *,
        latched: bool = False,
    ) -> None:
        self.topic = topic
        self.message_type: Any = None
        self.type_error: str | None = None  # set while the publisher has an unsupported type
        self._membership = membership
        self._message_types = dict(
            zip(map(get_type_name, message_types), message_types, strict=True)
        )
        self._depth = depth
        self._is_reliable, self._is_latched = True, latched
        self._reader: Any = None
        self._discovery = BuiltinDataReader(membership.participant, BuiltinTopicDcpsPublication)
        self._create_wait_set()

    @property
    def has_publisher(self) -> bool:
        reader = self._reader
        return reader is not None and reader.get_subscription_matched_status().current_count > 0

    def read(self, timeout_s: float = 0) -> list[Any]:
        """Return the pending messages, oldest first. May return none before `timeout_s`."""
        if timeout_s > 0:
            self._wait_set.wait(round(timeout_s * 1e9))
        for publication in self._discovery.take(DISCOVERY_BATCH_SIZE):
            if publication.sample_info.valid_data and publication.topic_name == f"rt{self.topic}":
                self._adopt_publication(publication)
        if self._reader is None:
            return []
        try:
            samples = self._reader.take(self._depth)
        except UnicodeDecodeError:
            log.debug("%s: dropping a message with a string that is not UTF-8", self.topic)
            return []
        return [sample for sample in samples if sample.sample_info.valid_data]

    def describe_silence(self) -> str:
        """Explain why no messages arrive."""
        if self.has_publisher:
            return f"no messages arrive on the ROS topic {self.topic}"
        return self.type_error or (
            f"the ROS topic {self.topic} has no publisher in {self._membership}"
        )

    def _adopt_publication(self, publication: Any) -> None:
        type_name = to_ros_type_name(publication.type_name)
        if (message_type := self._message_types.get(type_name)) is None:
            expected = " or ".join(self._message_types)
            self.type_error = f"the ROS topic {self.topic} is {type_name!r}, expected {expected}"
            return
        # A reader matches only the publishers that offer at least what it requests.
        is_reliable = self._is_reliable and Policy.Reliability.BestEffort not in publication.qos
        is_latched = self._is_latched and Policy.Durability.TransientLocal in publication.qos
        self.type_error, settings = None, (message_type, is_reliable, is_latched)
        if settings != (self.message_type, self._is_reliable, self._is_latched):
            self.message_type, self._is_reliable, self._is_latched = settings
            participant = self._membership.participant
            topic = Topic(participant, f"rt{self.topic}", message_type)
            qos = _build_qos(message_type, self._depth, reliable=is_reliable, latched=is_latched)
            self._reader = DataReader(participant, topic, qos)
            self._create_wait_set()

    def _create_wait_set(self) -> None:
        self._wait_set = WaitSet(self._membership.participant)
        for reader in self._discovery, self._reader:
            if reader is not None:
                self._wait_set.attach(ReadCondition(reader, _ANY_SAMPLE))


def _build_qos(message_type: Any, depth: int, *, reliable: bool, latched: bool) -> Any:
    reliability = Policy.Reliability
    return Qos(
        reliability.Reliable(max_blocking_time=0) if reliable else reliability.BestEffort,
        Policy.History.KeepLast(depth),
        Policy.Durability.TransientLocal if latched else Policy.Durability.Volatile,
        Policy.Userdata(f"typehash={compute_type_hash(message_type)};".encode()),
    )
