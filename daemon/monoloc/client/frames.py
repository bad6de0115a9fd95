"""Colour frames from a daemon on this machine that has `frames.enabled` set.

A frame is a ZeroMQ message of two parts: `FRAME_HEADER`, then limited-range I420 planes.
"""

import hashlib
import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import zmq
from numpy.typing import NDArray

from monoloc.config.schema import Config
from monoloc.errors import InputError, quote_value

FRAME_HEADER = struct.Struct("<dHH")  # Unix capture time, width, height
MAX_QUEUED_FRAME_COUNT = 2
MAX_MESSAGE_BYTES = 4096 * 4096 * 3 // 2

Plane = NDArray[np.uint8]


def get_frame_endpoint(config: Config, socket_directory: Path) -> str:
    """Return `frames.endpoint`, by default a socket that is named after the event endpoint."""
    name = hashlib.sha256(config.publish.endpoint.encode()).hexdigest()[:8]
    return config.frames.endpoint or f"ipc://{socket_directory}/{name}.frames"


@dataclass(frozen=True, slots=True)
class ColorFrame:
    """An upright, masked frame with even width and height."""

    yuv420: Plane  # shape (height * 3 // 2, width)
    time_s: float

    @property
    def size(self) -> tuple[int, int]:
        return self.yuv420.shape[1], self.yuv420.shape[0] * 2 // 3


def split_planes(yuv420: Plane) -> tuple[Plane, Plane, Plane]:
    """Return views of the Y, U and V planes of a contiguous I420 image."""
    height, width = yuv420.shape[0] * 2 // 3, yuv420.shape[1]
    u_plane, v_plane = yuv420[height:].reshape(2, height // 2, width // 2)
    return yuv420[:height], u_plane, v_plane


class FrameSubscription:
    """Receives frames from `endpoint`, as a context manager. It reconnects after a restart."""

    def __init__(self, endpoint: str) -> None:
        self.endpoint, self._socket = endpoint, _connect_socket(endpoint)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def change_endpoint(self, endpoint: str) -> None:
        if endpoint != self.endpoint:
            previous_socket = self._socket
            self.endpoint, self._socket = endpoint, _connect_socket(endpoint)
            previous_socket.close()

    def receive_latest(self, timeout_s: float) -> ColorFrame | None:
        """Return the newest frame and drop older ones, or None after `timeout_s`."""
        parts = None
        while self._socket.poll(0 if parts else math.ceil(max(timeout_s, 0) * 1000)):
            parts = self._socket.recv_multipart(copy=False)
        if parts is None:
            return None
        if len(parts) == 2 and len(parts[0]) == FRAME_HEADER.size:
            time_s, width, height = FRAME_HEADER.unpack(parts[0].bytes)
            if 0 < width * height * 3 == 2 * len(parts[1]) and width % 2 == height % 2 == 0:
                planes = np.frombuffer(parts[1].buffer, np.uint8)
                return ColorFrame(planes.reshape(-1, width), time_s)
        raise InputError(f"{self.endpoint} sends no frames: expected the daemon's frames.endpoint")


def _connect_socket(endpoint: str) -> "zmq.Socket[bytes]":
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
    socket.set(zmq.RCVHWM, MAX_QUEUED_FRAME_COUNT)
    socket.set(zmq.MAXMSGSIZE, MAX_MESSAGE_BYTES)
    socket.set(zmq.LINGER, 0)
    socket.set(zmq.IPV6, endpoint.startswith("tcp://["))
    socket.subscribe(b"")
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise InputError(
            f"cannot connect to the frame endpoint {quote_value(endpoint)}: {error.strerror}"
        ) from None
    return socket
