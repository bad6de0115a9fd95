"""Output containers and H.264 encoding."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import OutputContainer
from numpy.typing import NDArray

from monoloc.output import OutputFile

MUXER_BY_SUFFIX = {"mkv": "matroska", "mp4": "mp4", "mov": "mov"}
H264_FILE_OPTIONS = {"preset": "veryfast", "crf": "20", "bf": "0"}

_TIME_BASE = Fraction(1, 1000)
# These make a file valid at every moment, with under a second of it held back in memory.
_INCREMENTAL_OPTIONS = {"flush_packets": "1", "max_interleave_delta": "500000"}
_MATROSKA_CLUSTER_OPTIONS = {"cluster_time_limit": "250"}
_MP4_FRAGMENT_OPTIONS = {"movflags": "delay_moov+default_base_moof", "frag_duration": "250000"}


@contextmanager
def open_container(output: OutputFile, *, in_place: bool) -> Iterator[OutputContainer]:
    """The file appears when the block ends or, if `in_place`, grows and survives SIGKILL."""
    muxer = MUXER_BY_SUFFIX[output.select_format(list(MUXER_BY_SUFFIX))]
    options = {}
    if in_place or output.is_stream:
        options = _INCREMENTAL_OPTIONS | (
            _MATROSKA_CLUSTER_OPTIONS if muxer == "matroska" else _MP4_FRAGMENT_OPTIONS
        )
    with output.open_in_place() if in_place else output.open() as file:
        # FFmpeg writes to the descriptor itself, so that no buffer of Python's holds data back.
        url = f"pipe:{file.fileno()}" if output.is_stream else f"file:{Path(file.name).absolute()}"
        container = av.open(url, "w", muxer, container_options=options)
        try:
            yield container
        except BaseException:
            with suppress(av.FFmpegError):  # a second failure must not hide the first
                container.close()
            raise
        container.close()


def flush_stream(
    container: OutputContainer, stream: av.VideoStream | av.AudioStream, *, after_error: bool
) -> None:
    """Write what the encoder holds. `after_error`, a second failure is not reported."""
    try:
        container.mux(stream.encode(None))
    except av.FFmpegError:
        if not after_error:
            raise


class H264Encoder:
    """A video stream of `container`, as a context manager that flushes the encoder."""

    def __init__(
        self,
        container: OutputContainer,
        size: tuple[int, int],
        fps: float,
        options: Mapping[str, str],
    ) -> None:
        self._container = container
        rate = Fraction(round(fps * 100), 100)
        self._stream = container.add_stream("libx264", rate, dict(options))
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)  # 4:2:0 needs even sides
        codec.time_base = _TIME_BASE
        self._last_pts = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        flush_stream(self._container, self._stream, after_error=error_type is not None)

    def write_frame(self, yuv420: NDArray[np.uint8], time_s: float) -> None:
        """Add limited-range I420 planes."""
        self.encode_frame(av.VideoFrame.from_numpy_buffer(yuv420, "yuv420p"), time_s)

    def encode_frame(self, frame: av.VideoFrame, time_s: float) -> None:
        self._last_pts = max(self._last_pts + 1, round(time_s / _TIME_BASE))
        frame.pts, frame.time_base = self._last_pts, _TIME_BASE
        self._container.mux(self._stream.encode(frame))
