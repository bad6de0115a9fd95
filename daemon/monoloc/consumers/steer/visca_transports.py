"""The network transports of VISCA: TCP, UDP, and UDP with Sony's header."""

import math
import select
import socket
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from monoloc.consumers.steer.camera import CameraError

REPLY_TIMEOUT_S = 0.4
REQUEST_GAP_S = 0.015  # a Sony SRG-120DH drops requests that follow its reply more closely
CONNECT_TIMEOUT_S = 1.0
MAX_PACKET_BYTES = 17


class Transport(ABC):
    """Opens its socket when first used, and again after an error."""

    def __init__(self, host: str, port: int) -> None:
        self._address = host, port
        self._socket: socket.socket | None = None
        self._last_reply_s = -math.inf

    def send_request(self, packet: bytes) -> Iterator[bytes]:
        """Send `packet`, and yield the packets received within `REPLY_TIMEOUT_S`."""
        try:
            self._socket = connection = self._socket or self._open_socket()
            yield from self._send_and_receive(connection, packet)
        except OSError as error:
            self.close()
            raise CameraError(f"is unreachable: {error.strerror or error}") from error

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _send_and_receive(self, connection: socket.socket, packet: bytes) -> Iterator[bytes]:
        self._discard_stale_replies(connection)
        self._send_packet(connection, packet)
        deadline_s = time.monotonic() + REPLY_TIMEOUT_S
        while (remaining_s := deadline_s - time.monotonic()) > 0:
            if select.select([connection], [], [], remaining_s)[0]:
                self._last_reply_s = time.monotonic()
                yield from self._receive_packets(connection)

    def _discard_stale_replies(self, connection: socket.socket) -> None:
        """Read until the socket is idle for `REQUEST_GAP_S`, for `REPLY_TIMEOUT_S` at most."""
        deadline_s = time.monotonic() + REPLY_TIMEOUT_S
        while (now_s := time.monotonic()) < deadline_s:
            wait_s = max(self._last_reply_s + REQUEST_GAP_S - now_s, 0)
            if not select.select([connection], [], [], wait_s)[0]:
                return
            self._last_reply_s = time.monotonic()
            self._receive_packets(connection)

    @abstractmethod
    def _open_socket(self) -> socket.socket: ...

    @abstractmethod
    def _send_packet(self, connection: socket.socket, packet: bytes) -> None: ...

    @abstractmethod
    def _receive_packets(self, connection: socket.socket) -> list[bytes]: ...


class TcpTransport(Transport):
    """Packets without a header, in a stream."""

    def _open_socket(self) -> socket.socket:
        self._partial_packet = b""
        connection = socket.create_connection(self._address, CONNECT_TIMEOUT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _send_packet(self, connection: socket.socket, packet: bytes) -> None:
        connection.sendall(packet)

    def _receive_packets(self, connection: socket.socket) -> list[bytes]:
        if not (stream_bytes := connection.recv(4096)):
            raise ConnectionError("it closed the connection")
        packets, self._partial_packet = _split_packets(self._partial_packet + stream_bytes)
        return packets


class UdpTransport(Transport):
    """Packets without a header, in datagrams."""

    def _open_socket(self) -> socket.socket:
        family, kind, *_, address = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)
            local_host, self._peer = probe.getsockname()[0], probe.getpeername()
        # Left unconnected, since some cameras reply from a different port.
        connection = socket.socket(family, kind)
        self._bind_socket(connection, local_host)
        return connection

    def _bind_socket(self, connection: socket.socket, local_host: str) -> None:
        connection.bind((local_host, 0))

    def _send_packet(self, connection: socket.socket, packet: bytes) -> None:
        connection.sendto(packet, self._peer)

    def _receive_packets(self, connection: socket.socket) -> list[bytes]:
        datagram, sender = connection.recvfrom(4096)
        return self._unpack_datagram(datagram) if sender[0] == self._peer[0] else []

    def _unpack_datagram(self, datagram: bytes) -> list[bytes]:
        return _split_packets(datagram)[0]


class SonyTransport(UdpTransport):
    """Datagrams under a header of type, length and sequence number.

    Sequence numbers in replies are unreliable, and ignored. A timeout may also be a sequence
    error (a NewTek PTZ1 ignores numbers over 3), so a reset follows it.
    """

    HEADER = struct.Struct(">HHI")
    COMMAND, INQUIRY, CONTROL = 0x0100, 0x0110, 0x0200
    RESET, BAD_SEQUENCE, BAD_TYPE = b"\x01", b"\x0f\x01", b"\x0f\x02"

    _sequence: int | None = None
    _unanswered_sequence: int | None = None
    _max_sequence = 2**32 - 1

    def _bind_socket(self, connection: socket.socket, local_host: str) -> None:
        # Some cameras reply only to their own port number, so bind it if it is free.
        if local_host != self._peer[0]:
            with suppress(OSError):
                return connection.bind((local_host, self._peer[1]))
        return super()._bind_socket(connection, local_host)

    def _send_and_receive(self, connection: socket.socket, packet: bytes) -> Iterator[bytes]:
        for _ in range(2):
            if self._sequence is None or self._sequence >= self._max_sequence:
                self._sequence = 0
                any(
                    reply == self.RESET
                    for reply in super()._send_and_receive(connection, self.RESET)
                )
            for reply in super()._send_and_receive(connection, packet):
                if reply == self.BAD_TYPE:
                    raise CameraError("rejects the payload type")
                if reply == self.BAD_SEQUENCE:
                    self._sequence = None
                    break
                yield reply
            else:
                self._handle_timeout()
                return
        raise CameraError("rejects the sequence numbers, even after a reset")

    def _handle_timeout(self) -> None:
        """Stay below a sequence number that has timed out twice in a row."""
        if self._sequence and self._sequence > 1:
            if self._sequence == self._unanswered_sequence:
                self._max_sequence = self._sequence - 1
            self._unanswered_sequence = self._sequence
        self._sequence = None

    def _send_packet(self, connection: socket.socket, packet: bytes) -> None:
        if packet == self.RESET:
            kind, sequence_number = self.CONTROL, 0
        else:
            kind = self.INQUIRY if packet[1] == 0x09 else self.COMMAND
            sequence_number = self._sequence = (self._sequence or 0) + 1
        super()._send_packet(
            connection, self.HEADER.pack(kind, len(packet), sequence_number) + packet
        )

    def _unpack_datagram(self, datagram: bytes) -> list[bytes]:
        return [datagram[self.HEADER.size :]]


def _split_packets(stream_bytes: bytes) -> tuple[list[bytes], bytes]:
    """Return the complete packets in `data`, and the partial packet after them."""
    *bodies, remainder = stream_bytes.split(b"\xff")
    return [body + b"\xff" for body in bodies], remainder[-MAX_PACKET_BYTES:]
