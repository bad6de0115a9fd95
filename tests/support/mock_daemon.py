"""A mock daemon for the subscribers' tests: real sockets, scripted events."""

import itertools
import os
import queue
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import zmq
from zmq.auth import load_certificate
from zmq.auth.thread import ThreadAuthenticator

from monoloc.events import (
    CameraHealth,
    KnownPlace,
    Location,
    MicrophoneHealth,
    Person,
    RoomHealth,
    Status,
    Tracks,
    Turn,
)

TIMEOUT_S = 60
ENVELOPE = {"device": "hall", "run": "a1", "live": True, "seq": 0, "time": 1.8e9, "stream_time": 0}


def build_location(angle_deg=30.0, distance_m=2.0, **fields):
    talker = {"speaking": True, "track": 1, "confidence": 0.95}
    if angle_deg is not None:
        talker |= {"angle_sigma_deg": 0.5, "elevation_deg": 0.0, "angle_from": "camera"}
    if distance_m is not None:
        talker |= {"distance_class": "mid", "distance_sigma_m": 0.2}
    return Location(**ENVELOPE | talker | fields, angle_deg=angle_deg, distance_m=distance_m)


def build_speech_end(**fields):
    return Location(**ENVELOPE | fields, speaking=False)


def build_turn(phase="end", duration_s=2.0, **fields):
    turn = {
        "speaker": 1,
        "track": 1,
        "angle_deg": 30.0,
        "distance_class": "mid",
        "confidence": 0.95,
    }
    turn["start_time"] = fields.get("time", ENVELOPE["time"]) - duration_s
    return Turn(**ENVELOPE | turn | fields, phase=phase, duration_s=duration_s)


def build_tracks(*angles_deg, ignored_tracks=(), **fields):
    people = [
        Person(
            track=track,
            angle_deg=angle_deg,
            angle_sigma_deg=0.5,
            elevation_deg=0.0,
            distance_class="mid",
            distance_m=2.0,
            distance_sigma_m=0.2,
            speaking_probability=0.5,
            ignored=track in ignored_tracks,
        )
        for track, angle_deg in enumerate(angles_deg, 1)
    ]
    return Tracks(**ENVELOPE | fields, tracks=people)


def build_status(**fields):
    health = {
        "version": "1.0",
        "uptime_s": 5.0,
        "microphone": MicrophoneHealth(state="ok", level_dbfs=-30),
        "camera": CameraHealth(state="ok", fps=25, fov_deg=78),
        "room": RoomHealth(moved=False, places=()),
        "latency_ms": 8.0,
    }
    return Status(**ENVELOPE | health | fields)


def build_room(*place_names):
    fields = {"angle_deg": 10, "distance_m": 2, "enrolled": True, "ignored": False, "trusted": True}
    return RoomHealth(moved=False, places=[KnownPlace(name=name, **fields) for name in place_names])


class MockPublisher:
    """Sets `seq` and the given `envelope` fields on each event that it sends."""

    def __init__(self, endpoint="tcp://127.0.0.1:*", *, secret_key=None, allowed=None, **envelope):
        """With `secret_key`, it accepts only the public keys in the directory `allowed`."""
        self.context = zmq.Context()
        self.socket = self.context.socket(zmq.XPUB)
        self.socket.linger = 0
        self.socket.xpub_verbose = True
        self.authenticator = secret_key and ThreadAuthenticator(self.context)
        if self.authenticator:
            self.authenticator.start()
            self.authenticator.configure_curve(location=allowed)
            self.socket.curve_server = True
            self.socket.curve_secretkey = load_certificate(secret_key)[1]
        self.socket.bind(endpoint)
        self.endpoint = self.socket.last_endpoint.decode()
        self.envelope = envelope
        self.seq = itertools.count()

    def wait_for_subscribers(self, count=1):
        while count:
            assert self.socket.poll(TIMEOUT_S * 1000), "timed out waiting for a subscriber"
            count -= self.socket.recv()[0]

    def send(self, *events):
        for event in events:
            numbered = event.model_copy(update=self.envelope | {"seq": next(self.seq)})
            self.socket.send(numbered.model_dump_json().encode())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self.authenticator and self.authenticator.is_alive():
            self.authenticator.stop()
        self.context.destroy()


class LineReader:
    """Reads the lines of a pipe in a background thread."""

    def __init__(self, pipe):
        self.lines = []
        self._queue = queue.SimpleQueue()
        threading.Thread(target=self._read_lines, args=[pipe], daemon=True).start()

    def _read_lines(self, pipe):
        with pipe:
            for line in pipe:
                self._queue.put(line.rstrip("\n"))
        self._queue.put(None)

    def read_until(self, text):
        """Read up to the next line that contains `text`, and return it."""
        while (line := self._queue.get(timeout=TIMEOUT_S)) is not None:
            self.lines.append(line)
            if text in line:
                return line
        raise AssertionError(f"{text!r} was not printed after {self.lines}")

    def read_all(self):
        """Return every line, once the pipe has closed."""
        while (line := self._queue.get(timeout=TIMEOUT_S)) is not None:
            self.lines.append(line)
        return self.lines

    def has_line(self, text):
        """Return whether a line with `text` has been printed, without blocking."""
        while not self._queue.empty():
            self.lines.append(self._queue.get() or "")
        return any(text in line for line in self.lines)

    def find_line(self, text):
        """Return the first line that contains `text`, waiting for it if necessary."""
        return next((line for line in self.lines if text in line), None) or self.read_until(text)


@contextmanager
def start_process(*command, **environment):
    """Yield a process with the readers `.out` and `.err`, and terminate it on exit."""
    process = subprocess.Popen(
        [str(word) for word in command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )
    process.out, process.err = LineReader(process.stdout), LineReader(process.stderr)
    try:
        yield process
    finally:
        process.terminate()
        process.stdin.close()
        process.wait(TIMEOUT_S)


def start_monoloc(*arguments, **environment):
    return start_process(sys.executable, "-m", "monoloc", *arguments, **environment)


def run_monoloc(*arguments, **options):
    command = [sys.executable, "-m", "monoloc", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, **options)


def wait_until(condition):
    """Wait for `condition()` to be true, and return it."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "timed out waiting for the condition"
        time.sleep(0.01)
    return result
