"""The base class of live sources: a capture thread that reopens the device after a fault."""

import ctypes
import math
import platform
import queue
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from functools import cache
from typing import Generic, TypeVar

from monoloc.capture.source import Clock
from monoloc.errors import InputError
from monoloc.events import DeviceState

Item = TypeVar("Item")

RETRY_INTERVAL_S = 0.5
STALL_TIMEOUT_S = 0.8  # without data, until the state is `stalled`
REOPEN_TIMEOUT_S = 2.0  # without data, until the device is reopened
OPEN_TIMEOUT_S = 10.0


class DeviceError(InputError):
    """The device is unavailable. Opening it is retried after `retry_s`."""

    def __init__(self, state: DeviceState, detail: str, retry_s: float = RETRY_INTERVAL_S) -> None:
        super().__init__(detail)
        self.state = state
        self.retry_s = retry_s


class LiveSource(ABC, Generic[Item]):
    """Only the capture thread accesses the device, since any call to a hung device may block."""

    def __init__(self, kind: str, clock: Clock, wait_for_device: bool, queue_length: int) -> None:
        self._kind = kind
        self._clock = clock
        self._wait_for_device = wait_for_device
        self._thread = threading.Thread(target=self._run_capture_loop, name=kind, daemon=True)
        self._condition = threading.Condition()  # guards the queue and the flags
        self._queue: deque[Item] = deque(maxlen=queue_length)
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()  # cheaper than a condition
        self._first_attempt_done = threading.Event()
        self._is_closed = self._is_paused = self._holds_device = False
        self._has_reader = False  # before the first read, nothing is queued or counted as dropped
        self._fault: DeviceError | None = None
        self._delivered_s: float | None = None
        self._resumed_s = -math.inf
        self._dropped_count = self._recovery_count = 0

    @property
    def ended(self) -> bool:
        return self._is_closed

    @property
    def fault(self) -> DeviceError | None:
        return self._fault

    def start(self) -> None:
        redirect_native_stderr()
        if self._thread.ident is None:  # a camera's microphone may have started it
            self._thread.start()
        is_done = self._first_attempt_done.wait(
            RETRY_INTERVAL_S if self._wait_for_device else OPEN_TIMEOUT_S
        )
        fault = (
            self._fault
            if is_done
            else DeviceError("stalled", f"opening the {self._kind} timed out")
        )
        if fault is not None and not self._wait_for_device:
            self.close()
            raise fault

    def pause(self) -> None:
        with self._condition:
            self._is_paused = True
            self._queue.clear()
            self._condition.notify_all()

    def resume(self) -> None:
        with self._condition:
            if self._is_paused:
                self._is_paused, self._resumed_s = False, self._clock()
            self._condition.notify_all()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._wakeups.put(None)
            self._condition.notify_all()
        self._first_attempt_done.set()
        if self._thread.is_alive():
            self._thread.join(0.4)

    @abstractmethod
    def _run_capture(self) -> None:
        """Open the device and `_enqueue_item` while `_is_active`, or raise `DeviceError`."""

    @property
    def _is_active(self) -> bool:
        return not (self._is_paused or self._is_closed)

    def _enqueue_item(self, item: Item, *, is_skipped: bool = False) -> None:
        """Queue `item`. A full queue is emptied: one long gap harms less than many short ones."""
        with self._condition:
            if self._fault is not None or (
                self._first_attempt_done.is_set() and self._get_idle_time_s() > REOPEN_TIMEOUT_S
            ):
                self._recovery_count += 1
            self._fault, self._delivered_s = None, self._clock()
            if self._is_active and self._has_reader and not is_skipped:
                if len(self._queue) == self._queue.maxlen:
                    self._dropped_count += len(self._queue)
                    self._queue.clear()
                self._queue.append(item)
                if self._wakeups.empty():
                    self._wakeups.put(None)
        if not self._first_attempt_done.is_set():
            self._first_attempt_done.set()

    def _dequeue_item(self, timeout_s: float) -> Item | None:
        self._has_reader, deadline_s = True, time.monotonic() + timeout_s
        while not (self._queue or self._is_closed):
            try:
                self._wakeups.get(timeout=max(deadline_s - time.monotonic(), 0))
            except queue.Empty:
                break
        with self._condition:
            return self._queue.popleft() if self._queue else None

    def _get_fault_state(
        self, timeout_s: float = STALL_TIMEOUT_S
    ) -> tuple[DeviceState, str | None] | None:
        """Return the state and its cause; None while data arrives."""
        if self._is_paused and not self._holds_device:
            return "paused", None
        if (fault := self._fault) is not None:
            return fault.state, str(fault)
        if self._delivered_s is None:
            if not self._is_paused and self._clock() - self._resumed_s < REOPEN_TIMEOUT_S:
                return "paused", None
            return "stalled", f"the {self._kind} is being opened"
        if self._get_idle_time_s() > timeout_s:
            return "stalled", f"the {self._kind} has stopped delivering"
        return None

    def _get_idle_time_s(self) -> float:
        since_s = self._delivered_s
        return 0.0 if since_s is None else self._clock() - since_s

    def _run_capture_loop(self) -> None:
        while self._wait_until_active():
            try:
                self._run_capture()
            except DeviceError as fault:
                self._set_fault(fault)
                self._wait_while_active(fault.retry_s)

    def _set_fault(self, fault: DeviceError) -> None:
        """Report `fault` until the next item. A copy, since a traceback keeps the device open."""
        self._fault = DeviceError(fault.state, str(fault), fault.retry_s)
        self._first_attempt_done.set()

    def _wait_while_active(self, timeout_s: float) -> bool:
        """Return False as soon as the source is paused or closed; True after `timeout_s`."""
        with self._condition:
            return not self._condition.wait_for(lambda: not self._is_active, timeout_s)

    def _wait_until_active(self) -> bool:
        """Block while paused. Return False once closed."""
        with self._condition:
            if self._is_paused:
                self._holds_device, self._delivered_s = False, None
                self._first_attempt_done.set()
            self._condition.wait_for(lambda: self._is_closed or not self._is_paused)
            self._holds_device = not self._is_closed
            return self._holds_device


@cache
def redirect_native_stderr() -> None:
    """Keep ALSA, PortAudio and libjpeg, which print at every fault, out of the log.

    glibc lets a program assign C's `stderr`. Python writes to the descriptor directly.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        if null_file := libc.fopen(b"/dev/null", b"we"):
            ctypes.c_void_p.in_dll(libc, "stderr").value = null_file
