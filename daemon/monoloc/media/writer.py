"""Writes timestamped audio and video to one file."""

from collections.abc import Iterable
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from monoloc.media.encoding import (
    H264_FILE_OPTIONS,
    MUXER_BY_SUFFIX,
    H264Encoder,
    flush_stream,
    open_container,
)
from monoloc.output import PRIVATE_MODE, OutputFile, prepare_output
from monoloc.records import SAMPLE_RATE_HZ, AudioBlock, Float32Array, Frame, Image

MAX_SILENCE_SAMPLES = 2 * SAMPLE_RATE_HZ  # for one gap; the rest of it is a jump in timestamps


def prepare_recording(path: Path, *, force: bool, inputs: Iterable[Path | None]) -> OutputFile:
    """`prepare_output` for a `MediaWriter`: also validate the suffix."""
    output = prepare_output(path, force=force, inputs=inputs, mode=PRIVATE_MODE)
    output.select_format(list(MUXER_BY_SUFFIX))
    return output


class MediaWriter:
    """H.264 with lossless audio in `.mkv`, or with AAC in `.mp4`. Use it in a `with` block.

    `size` is the video's width and height, or None for audio only. The file's mode is 0600.
    It appears when the block ends or, if `in_place`, grows meanwhile and survives SIGKILL.
    A plain path is overwritten: for a path from the user, pass that of `prepare_recording`.
    """

    def __init__(
        self,
        output: OutputFile | Path,
        size: tuple[int, int] | None,
        *,
        with_audio: bool = True,
        fps: float = 25,
        in_place: bool = False,
    ) -> None:
        if isinstance(output, Path):
            output = OutputFile(output, force=True, mode=PRIVATE_MODE)
        self.path = output.path
        with ExitStack() as stack:
            self._container = stack.enter_context(open_container(output, in_place=in_place))
            self._video = None
            if size:
                options = H264_FILE_OPTIONS | {"g": str(round(fps) or 1)}
                options |= {"tune": "zerolatency"} if in_place else {}
                self._video = H264Encoder(self._container, size, fps, options)
            self._audio = self._add_audio() if with_audio else None
            stack.push(self._flush_audio)
            if self._video:
                stack.enter_context(self._video)
            self._exit_stack = stack.pop_all()
        self._samples_written = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._exit_stack.__exit__(*exception_info)

    def write(self, item: AudioBlock | Frame) -> None:
        if isinstance(item, Frame):
            self.write_image(item.gray, item.time_s)
        else:
            self._write_audio(item)

    def write_image(self, image: Image, time_s: float) -> None:
        """Add a gray or BGR image."""
        assert self._video is not None, "the writer was given no size"
        frame = av.VideoFrame.from_ndarray(image, "gray" if image.ndim == 2 else "bgr24")
        frame = frame.reformat(format="yuv420p", src_color_range="JPEG", dst_color_range="MPEG")
        self._video.encode_frame(frame, time_s)

    def _flush_audio(self, error_type: object, *_: object) -> None:
        if self._audio is not None:
            flush_stream(self._container, self._audio, after_error=error_type is not None)

    def _add_audio(self) -> av.AudioStream:
        codec = "flac" if self._container.format.name == "matroska" else "aac"
        stream = self._container.add_stream(codec, SAMPLE_RATE_HZ, layout="mono")
        assert isinstance(stream, av.AudioStream)
        if codec == "flac":
            stream.codec_context.format = av.AudioFormat("s32")
        return stream

    def _write_audio(self, block: AudioBlock) -> None:
        """Fill gaps with silence, so that audio and video stay in sync."""
        samples, start = block.samples, round(block.start_s * SAMPLE_RATE_HZ)
        if start - self._samples_written > MAX_SILENCE_SAMPLES:
            # Silence on both sides, since the encoder's frame that spans the jump is misdated.
            self._encode_samples(np.zeros(MAX_SILENCE_SAMPLES // 2, np.float32))
            self._samples_written = start - MAX_SILENCE_SAMPLES // 2
        missing_count = start - self._samples_written
        if abs(missing_count) > SAMPLE_RATE_HZ // 50 or self._samples_written == 0:
            samples = (
                np.pad(samples, (missing_count, 0))
                if missing_count > 0
                else samples[-missing_count:]
            )
        if len(samples):
            self._encode_samples(samples)

    def _encode_samples(self, samples: Float32Array) -> None:
        assert self._audio is not None, "the writer was created with with_audio=False"
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples)[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE_HZ, self._samples_written
        frame.time_base = Fraction(1, SAMPLE_RATE_HZ)
        self._samples_written += len(samples)
        self._container.mux(self._audio.encode(frame))
