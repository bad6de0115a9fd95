"""Executes the commands that a control system sends."""

import logging
import queue
import threading

from monoloc import control
from monoloc.client.discovery import find_local_daemon
from monoloc.client.liveness import DaemonState
from monoloc.consumers.director_control import send_director_mode
from monoloc.errors import InputError, MonolocError, quote_value

MAX_QUEUED_COMMAND_COUNT = 16

log = logging.getLogger(__name__)


class CommandExecutor:
    """Runs commands in order on its own thread, since a control request can block for seconds."""

    def __init__(self) -> None:
        self.daemon: DaemonState | None = None
        self._queue = queue.Queue[tuple[str, str]](MAX_QUEUED_COMMAND_COUNT)
        threading.Thread(target=self._process_queue, name="commands", daemon=True).start()

    def submit_command(self, name: str, argument: str) -> None:
        try:
            self._queue.put_nowait((name, argument.strip().lower()))
        except queue.Full:
            log.warning("dropping command %s: the queue is full", quote_value(name))

    def _process_queue(self) -> None:
        while True:
            name, argument = self._queue.get()
            try:
                self._execute_command(name, argument)
            except (MonolocError, OSError) as error:
                log.warning("command %s failed: %s", quote_value(name), error)

    def _execute_command(self, name: str, argument: str) -> None:
        match name:
            case "pause" | "resume" if argument in ("0", "0.0", "false", "off"):
                return  # a button's release
            case "pause":
                self._find_daemon().pause()
            case "resume":
                self._find_daemon().resume()
            case "suppress":
                seconds = _parse_seconds(argument)
                self._find_daemon().suppress(seconds)
            case "mode":
                send_director_mode(argument)
            case _:
                raise InputError("expected pause, resume, suppress or mode")
        log.info("command %s %s: done", name, quote_value(argument))

    def _find_daemon(self) -> control.DaemonClient:
        if self.daemon is None:
            raise MonolocError("no daemon is publishing")
        return find_local_daemon(self.daemon.run)


def _parse_seconds(argument: str) -> float:
    try:
        seconds = float(argument or control.DEFAULT_SUPPRESS_S)
    except ValueError:
        seconds = -1
    if not 0 <= seconds <= control.MAX_SUPPRESS_S:
        raise InputError(
            f"seconds is {quote_value(argument)}, expected 0 to {control.MAX_SUPPRESS_S}"
        )
    return seconds
