"""Autoframing of a recording into a file, with the recording's audio."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import av
from av.container import OutputContainer

from monoloc.client.frames import ColorFrame
from monoloc.consumers.autoframe.compositor import compose_frame
from monoloc.consumers.autoframe.outputs import NOMINAL_FPS
from monoloc.consumers.autoframe.settings import AutoframeSettings
from monoloc.consumers.autoframe.virtual_camera import VirtualCamera
from monoloc.events import Event
from monoloc.media import decoding
from monoloc.media.audio_tracks import select_audio_stream
from monoloc.media.encoding import H264_FILE_OPTIONS, H264Encoder, open_container
from monoloc.output import OutputFile

AUDIO_RATE_HZ = 48_000
AUDIO_BIT_RATE = 160_000
MAX_AUDIO_JITTER_S = 0.1  # a larger jump in the timestamps is a gap


class _AudioTranscoder:
    """Encodes audio frames as stereo AAC, in step with the video."""

    def __init__(self, container: OutputContainer, frames: Iterable[av.AudioFrame]) -> None:
        self._container = container
        self._stream = container.add_stream("aac", AUDIO_RATE_HZ, layout="stereo")
        self._stream.codec_context.bit_rate = AUDIO_BIT_RATE
        self._frames = _resample_audio(frames)
        self._next_pts = 0

    def write_until(self, time_s: float) -> None:
        while self._next_pts < time_s * AUDIO_RATE_HZ and (frame := next(self._frames, None)):
            pts = round((frame.time or 0) * AUDIO_RATE_HZ)
            max_jitter_s = MAX_AUDIO_JITTER_S if self._next_pts else 0  # the start is exact
            if pts - self._next_pts > max_jitter_s * AUDIO_RATE_HZ:
                self._next_pts = pts
            frame.pts, frame.time_base = self._next_pts, Fraction(1, AUDIO_RATE_HZ)
            self._next_pts += frame.samples
            self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self.write_until(float("inf"))
        self._container.mux(self._stream.encode(None))


class RecordingAutoframer:
    """Takes a replay's events and frames in the order of their stream times."""

    def __init__(
        self, settings: AutoframeSettings, video: H264Encoder, audio: _AudioTranscoder | None
    ) -> None:
        self._camera, self._size = VirtualCamera(settings), settings.video.size
        self._video, self._audio = video, audio

    def process_event(self, event: Event) -> None:
        self._camera.process_event(event, event.stream_time)

    def process_frame(self, frame: ColorFrame) -> None:
        if self._audio:
            self._audio.write_until(frame.time_s)
        panes = self._camera.compute_panes(frame.size, frame.time_s)
        self._video.write_frame(compose_frame(frame, panes, self._size), frame.time_s)


@contextmanager
def open_recording_autoframer(
    settings: AutoframeSettings,
    output: OutputFile,
    fps: float | None,
    audio_frames: Iterable[av.AudioFrame] | None,
) -> Iterator[RecordingAutoframer]:
    """`output` appears if the block ends without an exception."""
    with (
        open_container(output, in_place=False) as container,
        H264Encoder(container, settings.video.size, fps or NOMINAL_FPS, H264_FILE_OPTIONS) as video,
    ):
        audio = None if audio_frames is None else _AudioTranscoder(container, audio_frames)
        yield RecordingAutoframer(settings, video, audio)
        if audio:
            audio.flush()


def read_audio_frames(path: Path, track_number: int | None) -> Iterator[av.AudioFrame]:
    """Yield audio at its original rate and layout, with times from the start of the file."""
    with decoding.open_input(str(path.absolute())) as container:
        origin_s = (container.start_time or 0) / av.time_base
        for frame in decoding.decode_frames(
            container, select_audio_stream(container, path, track_number)
        ):
            if frame.pts is not None:
                frame.pts -= round(origin_s / frame.time_base)
            yield frame


def _resample_audio(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """A resampler accepts one input format, so each change of format starts another."""
    runs = groupby(frames, lambda frame: (frame.sample_rate, frame.format.name, frame.layout.name))
    for _, run in runs:
        resampler = av.AudioResampler("fltp", "stereo", AUDIO_RATE_HZ)
        for frame in run:
            yield from resampler.resample(frame)
        yield from resampler.resample(None)
