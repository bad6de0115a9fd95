"""Measures the latency, CPU and memory of `monoloc` commands, from outside their processes."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import zmq

from monoloc.client.subscription import subscribe
from monoloc.errors import MonolocError
from monoloc.events import Location, Status
from monoloc.lab.benchmark.inputs import BenchmarkInputs
from monoloc.lab.benchmark.result import CORE_PERCENT, BenchmarkResult
from monoloc.lab.simulation.device_servers import find_free_port
from monoloc.service.publisher import open_socket

_MONOLOC = sys.executable, "-m", "monoloc"
_DEFAULT_SETTINGS = "--config", os.devnull
_WARM_UP_S = 1.5


class LiveMeasurements(NamedTuple):
    """The measurements of one real-time run."""

    cpu_percent: float
    megabytes: float
    latencies_s: list[float]  # of `location` events


def measure_live_run(clip: Path, *, subscriber_count: int = 1) -> LiveMeasurements:
    """Replay `clip` in real time through the daemon's threads and socket."""
    endpoint = _allocate_endpoint()
    latencies_s, samples = [], []
    with _start_command(*_build_replay_arguments(clip, endpoint)) as daemon, ExitStack() as stack:
        process = psutil.Process(daemon.pid)
        events, *_ = [
            stack.enter_context(subscribe(endpoint, on_notice=lambda _: None))
            for _ in range(subscriber_count)
        ]
        while daemon.poll() is None:
            event = events.read(0.2)
            if isinstance(event, Location) and event.speaking:
                latencies_s.append(time.time() - event.time)
            elif isinstance(event, Status) and event.uptime_s > _WARM_UP_S:
                samples.append((event.cpu_percent or 0, process.memory_info().rss / 1e6))
    if not samples:
        raise MonolocError(f"the daemon ended with {daemon.returncode} before it was measured")
    percents, megabytes = zip(*samples, strict=True)
    return LiveMeasurements(float(np.mean(percents)), max(megabytes), latencies_s)


def benchmark_live(inputs: BenchmarkInputs) -> Iterator[BenchmarkResult]:
    single = measure_live_run(inputs.write_meeting())
    yield BenchmarkResult("daemon in real time, 640x480", single.cpu_percent, CORE_PERCENT, 5)
    latency_ms = 1000 * float(np.quantile(single.latencies_s, 0.99))
    yield BenchmarkResult("newest audio to subscriber, 99th percentile", latency_ms, "ms", 15)
    yield BenchmarkResult("resident memory", single.megabytes, "MB", 250)
    empty = measure_live_run(inputs.write_empty_room())
    yield BenchmarkResult("daemon in real time, empty and silent", empty.cpu_percent, CORE_PERCENT)
    multiple = measure_live_run(inputs.write_meeting(), subscriber_count=10)
    yield BenchmarkResult(
        "ten times the subscribers", multiple.cpu_percent / single.cpu_percent, "×", 10
    )


def benchmark_startup(inputs: BenchmarkInputs) -> Iterator[BenchmarkResult]:
    replay = _build_replay_arguments(inputs.write_meeting(), _allocate_endpoint())
    yield BenchmarkResult(
        "start to first event", min(_time_first_line_s(*replay) for _ in range(3)), "s", 1.5
    )
    no_cache = {"NUMBA_CACHE_DIR": str(inputs.directory / "kernels")}
    yield BenchmarkResult(
        "first start, with compilation", _time_first_line_s(*replay, environment=no_cache), "s", 20
    )
    yield BenchmarkResult("--help", min(_time_first_line_s("--help") for _ in range(3)), "s", 0.3)
    yield BenchmarkResult(
        "tail, until it subscribes", min(_time_subscription_s() for _ in range(3)), "s", 0.3
    )
    room = inputs.directory / "room"
    enroll = "enroll", "desk", inputs.write_enrollment_audio(), "--distance=1", "--room", room
    yield BenchmarkResult("enroll, from 10 s", _time_command_s(*enroll, *_DEFAULT_SETTINGS), "s", 2)


def benchmark_file_commands(inputs: BenchmarkInputs) -> Iterator[BenchmarkResult]:
    """Time whole commands on the meeting, start-up included."""
    meeting, output = inputs.write_meeting(), inputs.directory / "autoframe.mp4"
    for name, arguments in {
        "replay": ("replay", meeting),
        "replay --autoframe": ("replay", meeting, "--force", "--autoframe", output),
        "report": ("report", meeting),
    }.items():
        duration_s = min(_time_command_s(*arguments, *_DEFAULT_SETTINGS) for _ in range(2))
        yield BenchmarkResult(f"{name}, of {inputs.duration_s:g} s", duration_s, "s")


def _allocate_endpoint() -> str:
    return f"tcp://127.0.0.1:{find_free_port()}"


def _build_replay_arguments(clip: Path, endpoint: str) -> tuple[str | Path, ...]:
    return "replay", clip, "--realtime", "--set", f"publish.endpoint={endpoint}", *_DEFAULT_SETTINGS


@contextmanager
def _start_command(
    *arguments: str | Path, stdout: int = subprocess.DEVNULL, environment: Mapping[str, str] = {}
) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        [*_MONOLOC, *arguments],
        stdout=stdout,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **environment},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def _time_first_line_s(*arguments: str | Path, environment: Mapping[str, str] = {}) -> float:
    start_s = time.monotonic()
    with _start_command(*arguments, stdout=subprocess.PIPE, environment=environment) as process:
        if not (process.stdout and process.stdout.readline()):
            raise MonolocError(f"monoloc {arguments[0]} produced no output")
        return time.monotonic() - start_s


def _time_command_s(*arguments: str | Path) -> float:
    start_s = time.monotonic()
    with _start_command(*arguments) as process:
        if process.wait():
            raise MonolocError(f"monoloc {arguments[0]} failed")
    return time.monotonic() - start_s


def _time_subscription_s() -> float:
    with open_socket(zmq.XPUB, 1) as socket:
        socket.bind(endpoint := _allocate_endpoint())
        start_s = time.monotonic()
        with _start_command("tail", "--endpoint", endpoint):
            if not socket.poll(30_000):
                raise MonolocError("monoloc tail did not subscribe within 30 s")
            return time.monotonic() - start_s
