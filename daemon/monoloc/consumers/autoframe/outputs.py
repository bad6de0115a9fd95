"""The destinations of live output: a V4L2 device, a UDP stream on loopback, or a file."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from ipaddress import ip_address
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import av

from monoloc.client.frames import Plane
from monoloc.errors import InputError, quote_value
from monoloc.media.encoding import H264Encoder, open_container
from monoloc.media.writer import prepare_recording
from monoloc.output import OutputFile
from monoloc.redact import redact_source

NOMINAL_FPS = 30  # frames carry their own timestamps
TS_DATAGRAM_BYTES = 7 * 188

_H264_OPTIONS = {"preset": "ultrafast", "tune": "zerolatency", "crf": "23", "g": str(NOMINAL_FPS)}
_V4L2_MUXER = "v4l2"
_V4L2_PATH_PREFIXES = ("/dev/video", "/dev/v4l/")
_V4L2_HINT = "expected a v4l2loopback device: sudo modprobe v4l2loopback exclusive_caps=1"


class VideoSink(Protocol):
    def write_frame(self, yuv420: Plane, time_s: float) -> None: ...


def open_sink(
    destination: str, size: tuple[int, int], *, force: bool, inputs: Iterable[Path | None] = ()
) -> AbstractContextManager[VideoSink]:
    """Validate `destination`. It is opened when the result is entered."""
    if "://" in destination:
        return _open_stream(_build_stream_url(destination), size)
    path = Path(destination)
    if str(path.resolve()).startswith(_V4L2_PATH_PREFIXES):
        return _open_device(path, size)
    return _open_file(prepare_recording(path, force=force, inputs=inputs), size)


class _RawVideoSink:
    def __init__(self, container: av.container.OutputContainer, size: tuple[int, int]) -> None:
        self._container = container
        self._stream = container.add_stream("rawvideo", NOMINAL_FPS)
        codec = self._stream.codec_context
        codec.width, codec.height = size
        codec.pix_fmt = "yuv420p"
        container.start_encoding()

    def write_frame(self, yuv420: Plane, time_s: float) -> None:
        self._container.mux(self._stream.encode(av.VideoFrame.from_numpy_buffer(yuv420, "yuv420p")))


@contextmanager
def _open_device(path: Path, size: tuple[int, int]) -> Iterator[VideoSink]:
    try:
        with av.open(str(path.absolute()), "w", _V4L2_MUXER) as container:
            yield _RawVideoSink(container, size)
    except av.FFmpegError as error:
        hint = "join the group 'video'" if isinstance(error, PermissionError) else _V4L2_HINT
        raise InputError(f"cannot write video to {path} ({error.strerror}): {hint}") from None


@contextmanager
def _open_stream(url: str, size: tuple[int, int]) -> Iterator[VideoSink]:
    with (
        av.open(url, "w", "mpegts", container_options={"flush_packets": "1"}) as container,
        H264Encoder(container, size, NOMINAL_FPS, _H264_OPTIONS) as encoder,
    ):
        yield encoder


@contextmanager
def _open_file(output: OutputFile, size: tuple[int, int]) -> Iterator[VideoSink]:
    with (
        open_container(output, in_place=True) as container,
        H264Encoder(container, size, NOMINAL_FPS, _H264_OPTIONS) as encoder,
    ):
        yield encoder


def _build_stream_url(url: str) -> str:
    """Return the FFmpeg URL for `udp://HOST:PORT`, where HOST must be a loopback address."""
    try:
        parts = urlsplit(url)
        address = ip_address("127.0.0.1" if parts.hostname == "localhost" else parts.hostname or "")
        if parts.scheme != "udp" or not address.is_loopback or not parts.port or parts.query:
            raise ValueError
    except ValueError:
        raise InputError(
            f"the output is {quote_value(redact_source(url))}, "
            "expected a stream on loopback such as udp://127.0.0.1:5580"
        ) from None
    host = f"[{address}]" if address.version == 6 else address
    return f"udp://{host}:{parts.port}?pkt_size={TS_DATAGRAM_BYTES}&localaddr={address}"
