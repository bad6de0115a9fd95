"""Publishes full-resolution colour frames on `frames.endpoint`, while there is a subscriber."""

import logging
import threading
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import zmq

from monoloc.client.frames import (
    FRAME_HEADER,
    MAX_QUEUED_FRAME_COUNT,
    ColorFrame,
    get_frame_endpoint,
)
from monoloc.config.schema import Config
from monoloc.paths import get_socket_directory
from monoloc.pipeline.color_frames import decode_upright_yuv420
from monoloc.records import Frame
from monoloc.service.publisher import bind_socket, open_socket

POLL_INTERVAL_S = 0.2

log = logging.getLogger(__name__)


class FrameServer:
    """A context manager that binds the endpoint. Colour is decoded on its own thread."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._pending: deque[tuple[Frame, float]] = deque(maxlen=1)
        self._wakeup = threading.Event()
        self._has_subscriber = False
        self._is_closing = False
        self._has_logged_error = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            socket = stack.enter_context(open_socket(zmq.XPUB, MAX_QUEUED_FRAME_COUNT))
            endpoint = get_frame_endpoint(self._config, get_socket_directory())
            bind_socket(socket, endpoint, "frames.endpoint")
            if self._config.frames.endpoint is None:
                path = Path(endpoint.removeprefix("ipc://"))
                path.chmod(0o660)
                stack.callback(path.unlink, missing_ok=True)
            self._thread = threading.Thread(
                target=self._serve_frames, args=[socket], name="frames", daemon=True
            )
            self._thread.start()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closing = True
        self._wakeup.set()
        self._thread.join()
        self._exit_stack.close()

    def offer_frame(self, frame: Frame, unix_time_s: float) -> None:
        """Queue `frame` in place of any unsent one. Never blocks."""
        if self._has_subscriber:
            self._pending.append((frame, unix_time_s))
            self._wakeup.set()

    def _serve_frames(self, socket: zmq.Socket[bytes]) -> None:
        while not self._is_closing:
            self._wakeup.wait(POLL_INTERVAL_S)
            self._wakeup.clear()
            while socket.poll(0):
                # XPUB reports the first subscription to the empty prefix, and the last one's end.
                if (message := socket.recv()) in (b"\0", b"\1"):
                    self._has_subscriber = message == b"\1"
            if self._pending:
                self._send_frame(socket, *self._pending.pop())

    def _send_frame(self, socket: zmq.Socket[bytes], frame: Frame, unix_time_s: float) -> None:
        try:
            color_frame = ColorFrame(decode_upright_yuv420(frame, self._config.camera), unix_time_s)
        except Exception:  # a corrupt frame must not end the thread
            if not self._has_logged_error:
                log.exception("cannot decode a colour frame")
            self._has_logged_error = True
            return
        header = FRAME_HEADER.pack(unix_time_s, *color_frame.size)
        socket.send_multipart([header, color_frame.yuv420.data], copy=False)
