"""Handlers for the commands of the control socket."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from monoloc.control import DEFAULT_SUPPRESS_S, MAX_SUPPRESS_S
from monoloc.errors import InputError, MonolocError
from monoloc.events import Status
from monoloc.service import room_requests
from monoloc.service.control_state import ControlState
from monoloc.service.pause_file import read_pause_state, write_pause_state
from monoloc.service.room_writer import RoomWriter

STATUS_MAX_AGE_S = 3.0

_USER_PAUSE = "user"  # the owner of a pause that outlasts its connection


class Request(BaseModel, extra="forbid", allow_inf_nan=False, defer_build=True):
    command: Literal[
        "describe", "config", "status", "suppress", "heading", "pause", "resume", "borrow", "room"
    ]
    seconds: float = Field(DEFAULT_SUPPRESS_S, ge=0, le=MAX_SUPPRESS_S)
    yaw_deg: float | None = None
    request: dict[str, Any] = {}


class ControlHandler:
    def __init__(
        self,
        control_state: ControlState,
        room_writer: RoomWriter,
        describe_daemon: Callable[[], dict[str, object]],
        dump_config: Callable[[], dict[str, object]],
        room_directory: Path,
    ) -> None:
        self._room_directory = room_directory
        if read_pause_state(room_directory):
            control_state.pause(_USER_PAUSE)
        self._control_state = control_state
        self._room_writer = room_writer
        self._describe_daemon = describe_daemon
        self._dump_config = dump_config
        self._status: Status | None = None
        self._status_s = 0.0

    def record_status(self, status: Status) -> None:
        self._status, self._status_s = status, time.monotonic()

    def handle_request(self, request: Request, client: Hashable) -> object:
        """Execute `request` on the client's thread, and return a JSON-serializable result."""
        match request.command:
            case "describe":
                return self._describe_daemon() | {"paused": self._control_state.paused}
            case "config":
                return self._dump_config()
            case "status" if self._status and time.monotonic() < self._status_s + STATUS_MAX_AGE_S:
                return self._status.model_dump(mode="json")
            case "suppress":
                self._control_state.suppressed_until_s = time.monotonic() + request.seconds
            case "heading":
                if request.yaw_deg is None:
                    raise InputError("the command heading requires yaw_deg")
                self._control_state.push_heading(request.yaw_deg)
            case "pause":
                write_pause_state(self._room_directory, paused=True)
                try:
                    self._control_state.pause(_USER_PAUSE)
                finally:
                    self._control_state.request_speaker_reset()
            case "resume":
                write_pause_state(self._room_directory, paused=False)
                self._control_state.resume(_USER_PAUSE)
            case "borrow":
                self._control_state.pause(client)
            case "room":
                return self._handle_room_request(request.request)
        return None

    def release_client(self, client: Hashable) -> None:
        """Resume devices that `client` borrowed. Called whenever its connection ends."""
        self._control_state.resume(client)

    def _handle_room_request(self, request: dict[str, Any]) -> dict[str, Any]:
        def apply_request() -> tuple[dict[str, Any], Future[str | None] | None]:
            room = self._room_writer.room
            revision = room.revision
            response = room_requests.handle_request(room, request)
            return response, self._room_writer.save() if room.revision != revision else None

        response, save_future = self._control_state.run_on_fusion_thread(apply_request)
        if save_future and (save_error := save_future.result()):
            raise MonolocError(
                f"{save_error}; the daemon uses the change and keeps trying to save it"
            )
        return response
