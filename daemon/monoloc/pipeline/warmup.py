"""Loads the numba kernels from their cache, or compiles them."""

import gc
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from numba.core.event import Event, Listener, install_listener

from monoloc.config.schema import CameraConfig, Config
from monoloc.media import decoding
from monoloc.pipeline.stages import Pipeline
from monoloc.room.memory import RoomMemory
from monoloc.terminal import console
from monoloc_kernels.levels import expand_to_full_range

COMPILATION_MESSAGE = "compiling for this machine: it takes a while, and later starts will be quick"


class _CacheMiss(Exception):
    pass


class _CompileListener(Listener):  # type: ignore[misc]
    """Calls `callback` once, at the first cache miss on the thread that created the listener."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._thread: threading.Thread | None = threading.current_thread()

    def on_start(self, event: Event) -> None:
        if threading.current_thread() is self._thread:
            self._thread = None
            self._callback()

    def on_end(self, event: Event) -> None:
        """Required by `Listener`."""


@contextmanager
def report_compilation() -> Iterator[None]:
    """Print `COMPILATION_MESSAGE` once if a kernel is compiled within the block."""
    with install_listener(
        "numba:compile", _CompileListener(lambda: console.print(COMPILATION_MESSAGE))
    ):
        yield


def warm_up_pipeline(pipeline: Pipeline) -> None:
    pipeline.warm_up()
    decoding.warm_up()


def warm_up_from_cache(pipeline: Pipeline) -> bool:
    """Warm up without compiling. Return False at the first cache miss."""

    def raise_cache_miss() -> None:
        raise _CacheMiss

    with (
        suppress(_CacheMiss),
        install_listener("numba:compile", _CompileListener(raise_cache_miss)),
    ):
        warm_up_pipeline(pipeline)
        return True
    return False


def prepare_pipeline(pipeline: Pipeline, config: Config, notify: Callable[[str], None]) -> None:
    """Warm up, and call `notify` first if kernels must be compiled."""
    if not warm_up_from_cache(pipeline):
        notify(COMPILATION_MESSAGE)
        fill_kernel_cache(config)
        warm_up_pipeline(pipeline)  # compiles any kernel that is still missing


def fill_kernel_cache(config: Config) -> None:
    """Compile in two subprocesses, which halves the time and frees the compiler's 90 MB."""

    def compile_in_child(group: str) -> None:
        command = [sys.executable, "-P", "-m", __name__, group]
        subprocess.run(command, input=config.model_dump_json().encode(), capture_output=True)

    if expand_to_full_range.stats.cache_path:  # type: ignore[attr-defined]
        with ThreadPoolExecutor() as executor:
            list(executor.map(compile_in_child, ("audio", "other")))


def _compile_kernel_group(group: str, config: Config) -> None:
    if group == "audio":
        config = config.model_copy(update={"camera": CameraConfig(source="none")})
        Pipeline(config, RoomMemory(config.places)).warm_up()
    else:
        decoding.warm_up()
        if config.camera.source != "none":
            Pipeline(config, RoomMemory(config.places)).video.warm_up()


if __name__ == "__main__":
    gc.disable()  # saves a tenth of the compilation time
    _compile_kernel_group(sys.argv[1], Config.model_validate_json(sys.stdin.buffer.read()))
