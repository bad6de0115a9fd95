"""`monoloc run`: the live pipeline with a room memory, a control socket and config reloads."""

import gc
import logging
import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from monoloc import control
from monoloc.capture.sources import open_sources
from monoloc.config.dump import to_overrides
from monoloc.config.loader import load_config
from monoloc.config.schema import Config
from monoloc.errors import InputError, MonolocError
from monoloc.events import Event, Status
from monoloc.paths import find_default_config_file
from monoloc.pipeline.stages import Pipeline
from monoloc.room.memory import RoomMemory
from monoloc.room.store import RoomLockedError, load_room, lock_room
from monoloc.service.control_handler import ControlHandler
from monoloc.service.control_server import serve_control_requests
from monoloc.service.control_state import ControlState
from monoloc.service.event_logger import EventLogger
from monoloc.service.live_runner import LiveRunner
from monoloc.service.log_handler import LogHandler
from monoloc.service.pause_file import write_pause_state
from monoloc.service.publisher import CurveKeys
from monoloc.service.room_writer import RoomWriter
from monoloc.service.sd_notify import notify_systemd
from monoloc.service.supervisor import Supervisor
from monoloc.version import __version__

log = logging.getLogger(__name__)


def validate_config_files(config: Config) -> None:
    """Raise unless the model, the lens and the keys that `config` names can be used."""
    Pipeline(config, RoomMemory(config.places))
    CurveKeys.read(config.publish)


def _lock_and_load_room(stack: ExitStack, directory: Path, config: Config) -> RoomMemory:
    try:
        stack.enter_context(lock_room(directory))
        return load_room(directory, config.places)
    except RoomLockedError as error:
        owner = control.find_daemon(directory)
        raise RoomLockedError(
            f"{error}: pid {owner.pid}, on {owner.endpoint}" if owner else error
        ) from None
    except OSError as error:
        raise InputError(
            f"cannot store the room memory in {directory} ({error.strerror}): choose another --room"
        ) from None


class Daemon:
    """Owns the state that persists across reloads, and starts a `LiveRunner` for each config."""

    def __init__(
        self,
        config_file: Path | None,
        overrides: Sequence[str],
        room_directory: Path,
        log_handler: LogHandler,
        *,
        wait: bool,
    ) -> None:
        config_file = config_file or find_default_config_file()
        self._config_file = config_file and config_file.absolute()
        self._overrides = overrides
        self._room_directory = room_directory.resolve()
        self._log_handler = log_handler
        self._wait_for_devices = wait
        self._config = load_config(self._config_file, overrides)
        self._next_config: Config | None = None
        self._supervisor = Supervisor()
        self._control_state = ControlState()
        self._event_logger = EventLogger()
        self._is_ready = False
        log_handler.configure(self._config.log)

    def run(self) -> None:
        """Run until SIGINT or SIGTERM. Must be called from the main thread."""
        started_on_terminal = sys.stderr.isatty()

        def on_hangup() -> None:
            if started_on_terminal and not sys.stderr.isatty():  # the terminal was closed
                self._supervisor.stopping.set()
            else:
                self._supervisor.spawn_thread("reload", self._validate_new_config)

        self._supervisor.run(
            "fusion",
            self._run_until_stopped,
            on_progress=lambda: notify_systemd(WATCHDOG=1),
            on_hangup=on_hangup,
        )
        # Not in `_run_until_stopped`, which also returns normally when another thread crashes.
        write_pause_state(self._room_directory, paused=False)

    def _run_until_stopped(self) -> None:
        with ExitStack() as stack:
            room = _lock_and_load_room(stack, self._room_directory, self._config)
            self._room_writer = RoomWriter(self._room_directory, room)
            self._control_handler = ControlHandler(
                self._control_state,
                self._room_writer,
                self._describe_daemon,
                self._dump_config,
                self._room_directory,
            )
            stack.enter_context(serve_control_requests(self._room_directory, self._control_handler))
            self._run_config(self._config)
            while self._next_config and not self._supervisor.stopping.is_set():
                self._switch_config(self._next_config)
            notify_systemd(STOPPING=1)
            if problem := self._room_writer.save().result():
                log.error("%s", problem)

    def _run_config(self, config: Config) -> None:
        """Run until the daemon stops, or a validated new config is pending."""
        self._config, self._is_ready = config, False
        self._log_handler.configure(config.log)
        if (room := self._room_writer.room).config != config.places:
            self._room_writer.room = RoomMemory(config.places, room.create_snapshot())
        runner = LiveRunner(
            config,
            Pipeline(config, self._room_writer.room),
            lambda clock: open_sources(config, clock, self._wait_for_devices),
            self._supervisor,
            live=True,
            on_event=self._handle_event,
            should_stop=lambda: self._next_config is not None,
            control_state=self._control_state,
            room_writer=self._room_writer,
        )
        runner.run()

    def _handle_event(self, event: Event) -> None:
        if isinstance(event, Status):
            self._control_handler.record_status(event)
            if not self._is_ready:
                self._report_ready()
        self._event_logger.log_event(event)

    def _report_ready(self) -> None:
        status = f"publishing on {self._config.publish.endpoint}"
        paths = f"config {self._config_file or 'defaults'}, room {self._room_directory}"
        log.info("monoloc %s is %s (%s)", __version__, status, paths)
        self._is_ready = True
        notify_systemd(READY=1, STATUS=status)

    def _validate_new_config(self) -> None:
        """Load and validate the config file, while the current pipeline keeps running."""
        notify_systemd(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
        try:
            config = load_config(self._config_file, self._overrides)
            validate_config_files(config)
            self._next_config = config
        except Exception as error:  # an unexpected error must not stop the daemon either
            cause = error if isinstance(error, MonolocError) else repr(error)
            log.error("keeping the old config: %s", cause)
            if self._is_ready:
                notify_systemd(READY=1)

    def _switch_config(self, config: Config) -> None:
        previous, self._next_config = self._config, None
        gc.collect()  # the last run's cycles hold threads, and `gc.freeze` would leak them
        try:
            self._run_config(config)
        except InputError as error:  # a busy device or endpoint is detected only on opening
            log.error("keeping the old config: %s", error)
            self._wait_for_devices = True
            self._run_config(previous)

    def _dump_config(self) -> dict[str, object]:
        """Return the config with the camera's password, which commands that borrow it need."""
        return {
            "tables": self._config.model_dump(mode="json", exclude_unset=True),
            "overrides": list(self._overrides),
        }

    def _describe_daemon(self) -> dict[str, object]:
        return {
            "pid": os.getpid(),
            "room": str(self._room_directory),
            "config_file": self._config_file and str(self._config_file),
            "settings": to_overrides(self._config),
            "endpoint": self._config.publish.endpoint,
            "microphone": str(self._config.microphone.device),
        }
