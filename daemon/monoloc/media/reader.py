"""Reads audio, video and image files."""

import heapq
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TypeVar, cast

import av
import cv2
import numpy as np
from av.container import InputContainer

from monoloc.errors import InputError
from monoloc.media import decoding
from monoloc.media.audio_tracks import describe_audio_track, select_audio_stream
from monoloc.media.preprocessing import AudioPreprocessor
from monoloc.records import (
    MIN_GAP_S,
    SAMPLE_RATE_HZ,
    STEP_SAMPLES,
    AudioBlock,
    Float32Array,
    Frame,
    Image,
    get_arrival_time_s,
)

Converted = TypeVar("Converted")

MIN_RATE_HZ, MAX_RATE_HZ = 4_000, 384_000
MAX_IMAGE_PIXELS = 120_000_000
MAX_CLIP_S = 3600  # for `read_audio`; a `MediaReader` streams, and has no limit
MAX_GAP_S = 600.0  # a longer jump in the audio's timestamps alone is a discontinuity, not a gap


def read_audio(path: Path | str) -> Float32Array:
    """Return a file's audio: mono, at `SAMPLE_RATE_HZ`."""
    parts, sample_count = [], 0
    for chunk in _read_audio_chunks(Path(path), chunk_s=10):
        parts.append(chunk.samples)
        sample_count += len(chunk.samples)
        if sample_count > MAX_CLIP_S * SAMPLE_RATE_HZ:
            raise InputError(f"{path} is longer than the limit of {MAX_CLIP_S // 60} minutes")
    if not parts:
        raise InputError(f"{path} has no audio that can be decoded")
    return np.concatenate(parts)


def read_image(path: Path | str, *, color: bool = False) -> Image:
    """Return an image file's pixels, upright: gray, or BGR if `color`."""
    try:
        encoded = np.fromfile(path, np.uint8)
        image = cv2.imdecode(encoded, cv2.IMREAD_COLOR if color else cv2.IMREAD_GRAYSCALE)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except cv2.error:
        image = None
    if image is None or image.shape[0] * image.shape[1] > MAX_IMAGE_PIXELS:
        raise InputError(
            f"{path} is corrupt, over {MAX_IMAGE_PIXELS // 10**6} megapixels, "
            "or not a JPEG, PNG, WebP, BMP or TIFF image"
        )
    return cast(Image, image)


class MediaReader:
    """A video or audio file, read as a stream. The file `audio` replaces its audio.

    `audio_track` counts from 1, in the file that the audio comes from; None selects its default.
    Time counts from the start of each file. Every iterator opens the file anew.
    """

    def __init__(
        self, path: Path | str, audio: Path | str | None = None, *, audio_track: int | None = None
    ) -> None:
        self.path = Path(path)
        self._audio_path = Path(audio or path)
        self._audio_track = audio_track
        with _open_file(self.path) as container:
            video = decoding.find_video_stream(container)
            self.has_video = video is not None
            self.has_audio = bool(container.streams.audio)
            self.duration_s = _get_duration_s(container)
            self.fps = float(video.average_rate) if video and video.average_rate else None
            if video is not None:
                codec = video.codec_context
                decoding.check_frame_size(codec.width, codec.height, path)
            elif any(not stream.codec_context for stream in container.streams.video):
                raise InputError(f"{path}: FFmpeg has no decoder for its video")
        if audio is not None or audio_track is not None:
            with _open_file(self._audio_path) as container:
                select_audio_stream(container, self._audio_path, audio_track)
                self.has_audio = True
                self.duration_s = max(self.duration_s or 0, _get_duration_s(container) or 0) or None
        if not (self.has_audio or self.has_video):
            raise InputError(f"{path} has neither audio nor video")

    @property
    def audio_track_description(self) -> str | None:
        """For example "audio track 2 of 3 (eng, Commentary)". None unless there are several."""
        if not self.has_audio:
            return None
        with _open_file(self._audio_path) as container:
            stream = select_audio_stream(container, self._audio_path, self._audio_track)
            return describe_audio_track(container, stream)

    def read_blocks(self) -> Iterator[AudioBlock]:
        """Yield the audio, in blocks of at most `STEP_SAMPLES`."""
        if not self.has_audio:
            return
        for chunk in _read_audio_chunks(
            self._audio_path, 0.4, self._audio_track, self._find_video_end_s
        ):
            for first in range(0, len(chunk.samples), STEP_SAMPLES):
                yield AudioBlock(
                    chunk.samples[first : first + STEP_SAMPLES],
                    chunk.start_s + first / SAMPLE_RATE_HZ,
                    chunk.after_gap and first == 0,
                )

    def _find_video_end_s(self) -> float:
        """Return the time of the last frame, without decoding; 0 if there is no video."""
        with _open_file(self.path) as container:
            if (stream := decoding.find_video_stream(container)) is None:
                return 0.0
            packets = container.demux(stream)
            times_s = (float(each.pts * each.time_base) for each in packets if each.pts is not None)
            return max(times_s, default=0.0) - _get_origin_s(container)

    def read_frames(self) -> Iterator[Frame]:
        """Yield the frames, each with its own timestamp."""
        for frame, time_s in self.read_converted_frames(lambda frame: frame):
            yield Frame(decoding.to_gray(frame), time_s, partial(decoding.to_yuv420, frame))

    def read_color_frames(self) -> Iterator[tuple[Image, float]]:
        """Yield the frames of `read_frames` as BGR, each with its time."""
        return self.read_converted_frames(decoding.to_bgr)

    def read_interleaved(self) -> Iterator[AudioBlock | Frame]:
        """Yield audio and frames in the order in which devices would deliver them."""
        return heapq.merge(self.read_frames(), self.read_blocks(), key=get_arrival_time_s)

    def read_converted_frames(
        self, convert: Callable[[av.VideoFrame], Converted]
    ) -> Iterator[tuple[Converted, float]]:
        """Yield `convert(frame)` and the time of each frame."""
        with _open_file(self.path) as container:
            if (stream := decoding.find_video_stream(container)) is None:
                return
            origin_s = _get_origin_s(container)
            period_s = 1 / float(stream.guessed_rate or 25)
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
            latest_s = -math.inf
            for frame in decoding.decode_frames(container, stream):
                decoding.check_frame_size(frame.width, frame.height, self.path)
                if 0.02 < abs(pixel_aspect - 1) < 1.5:
                    frame = frame.reformat(round(frame.width * pixel_aspect), frame.height)
                time_s = -math.inf if frame.pts is None else frame.time - origin_s
                # Raw streams have no timestamps, and those of concatenated files restart.
                latest_s = max(0.0, time_s if time_s > latest_s else latest_s + period_s)
                yield convert(frame), latest_s
            if latest_s < 0:
                raise InputError(f"{self.path} is corrupt: none of its frames can be decoded")


@contextmanager
def _open_file(path: Path) -> Iterator[InputContainer]:
    if re.match(r"\w+:/", str(path)) and not path.exists():
        raise InputError("expected a file, not a URL: save the stream with `monoloc record`")
    if path.is_fifo():
        raise InputError(f"{path} is a pipe, which can be read only once: save it to a file")
    try:
        # Absolute, so that FFmpeg does not parse a name with a colon as a protocol.
        with decoding.open_input(str(path.absolute())) as container:
            yield container
    except (av.InvalidDataError, av.EOFError) as error:
        raise InputError(f"{path} is corrupt, or is not an audio or video file") from error
    except av.FFmpegError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _get_origin_s(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def _get_duration_s(container: InputContainer) -> float | None:
    return container.duration / av.time_base if container.duration else None


def _read_audio_chunks(
    path: Path,
    chunk_s: float,
    track_number: int | None = None,
    find_video_end_s: Callable[[], float] = lambda: 0.0,
) -> Iterator[AudioBlock]:
    """Yield the file's preprocessed audio, in blocks of about `chunk_s`.

    A jump of over `MAX_GAP_S` is removed, unless it leads to a time that the video reaches too.
    """
    find_video_end_s = cache(find_video_end_s)
    with _open_file(path) as container:
        origin_s = _get_origin_s(container)
        frames = decoding.decode_frames(
            container, select_audio_stream(container, path, track_number)
        )
        frame = next(frames, None)
        if frame is None:
            raise InputError(f"{path} has no audio that can be decoded")
        end_s, after_gap = 0.0, False
        while frame is not None:  # one iteration for each contiguous sequence of one format
            jump_s = 0 if frame.time is None else frame.time - origin_s - end_s
            if jump_s < -MAX_GAP_S or (jump_s > MAX_GAP_S and end_s + jump_s > find_video_end_s()):
                origin_s, jump_s = origin_s + jump_s, 0
            start_s = end_s + max(0, jump_s)
            if not MIN_RATE_HZ <= frame.sample_rate <= MAX_RATE_HZ:
                raise InputError(f"{path}: {frame.sample_rate} Hz is outside 4 to 384 kHz")
            sequence = _FrameSequence(frame, frames)
            sample_count = 0
            for samples in sequence.read_samples(chunk_s):
                if len(samples):
                    yield AudioBlock(samples, start_s + sample_count / SAMPLE_RATE_HZ, after_gap)
                    sample_count, after_gap = sample_count + len(samples), False
            frame, end_s, after_gap = (
                sequence.next_frame,
                start_s + sample_count / SAMPLE_RATE_HZ,
                True,
            )


class _FrameSequence:
    """Audio frames up to a gap, or a change of rate, format or channels."""

    def __init__(self, first: av.AudioFrame, rest: Iterator[av.AudioFrame]) -> None:
        self._first, self._rest = first, rest
        self.next_frame: av.AudioFrame | None = None

    def read_samples(self, chunk_s: float) -> Iterator[Float32Array]:
        rate_hz, channels = self._first.sample_rate, self._first.layout.nb_channels
        preprocessor = AudioPreprocessor(rate_hz, channels)
        float_converter = av.AudioResampler("flt", frame_size=round(chunk_s * rate_hz))
        for frame in self._read_frames():
            for chunk in float_converter.resample(frame):
                interleaved = chunk.to_ndarray().reshape(-1, channels)
                yield preprocessor.process_samples(np.array(interleaved.T, np.float32, order="C"))
        yield preprocessor.flush()

    def _read_frames(self) -> Iterator[av.AudioFrame | None]:
        """Ends with None, which flushes a resampler."""
        audio_format = _get_format(self._first)
        expected_s = (self._first.time or 0) + self._first.samples / self._first.sample_rate
        yield self._first
        for frame in self._rest:
            lead_s = 0 if frame.time is None else frame.time - expected_s
            if _get_format(frame) != audio_format or not -MAX_GAP_S <= lead_s <= MIN_GAP_S:
                self.next_frame = frame
                break
            if -2 * MIN_GAP_S < lead_s < -MIN_GAP_S:
                continue  # the audio clock ran fast, and would drift from the video
            expected_s += frame.samples / frame.sample_rate
            yield frame
        yield None


def _get_format(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name
