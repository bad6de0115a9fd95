"""The base class of audio sources that receive timestamped packets of any size."""

import math

import av
import numpy as np

from monoloc.capture.block_builder import AudioBuffer
from monoloc.capture.device import DeviceError
from monoloc.capture.microphone import LiveAudioSource
from monoloc.capture.source import Clock
from monoloc.config.schema import MicrophoneConfig
from monoloc.media.reader import MAX_RATE_HZ, MIN_RATE_HZ
from monoloc.records import MIN_GAP_S, STEP_S, Float32Array

QUEUE_DURATION_S = 2.0  # a network delivers in bursts, and one packet may hold a second


class RemoteMicrophone(LiveAudioSource):
    """Splits and joins decoded packets into buffers of one step."""

    def __init__(
        self, config: MicrophoneConfig, name: str, clock: Clock, wait_for_device: bool
    ) -> None:
        super().__init__(config, clock, wait_for_device, QUEUE_DURATION_S)
        self._name = name
        self._format: tuple[int, str, str] | None = None
        self._end_s = -math.inf
        self._stream_id = 0

    def _enqueue_frame(
        self, frame: av.AudioFrame, end_s: float, max_jitter_s: float = MIN_GAP_S
    ) -> None:
        """`end_s` is the stream time of the end of `frame`. Raises `DeviceError` for its format."""
        rate_hz, channel_count = frame.sample_rate, frame.layout.nb_channels
        frame_format = rate_hz, frame.format.name, frame.layout.name
        gap_s = end_s - frame.samples / rate_hz - self._end_s
        if frame_format != self._format or gap_s > max_jitter_s:
            self._check_format(rate_hz, channel_count)
            self._format, self._rate_hz = frame_format, rate_hz
            self._float_converter = av.AudioResampler("flt")
            self._pending: Float32Array = np.empty((0, channel_count), np.float32)
            self._stream_id, self._buffer_index = self._stream_id + 1, 0
        self._end_s = end_s

        converted = self._float_converter.resample(frame)
        parts = [each.to_ndarray().reshape(-1, channel_count) for each in converted]
        pending = np.concatenate([self._pending, *parts], dtype=np.float32)
        step_sample_count = round(STEP_S * rate_hz)
        while len(pending) >= step_sample_count:
            samples, pending = pending[:step_sample_count], pending[step_sample_count:]
            time_s = end_s - len(pending) / rate_hz
            samples = self._select_channel(samples)
            self._enqueue_item(
                AudioBuffer(samples, rate_hz, self._stream_id, self._buffer_index, time_s)
            )
            self._buffer_index += 1
        self._pending = pending

    def _check_format(self, rate_hz: int, channel_count: int) -> None:
        if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
            raise DeviceError("missing", f"{self._name}: {rate_hz} Hz is outside 4 to 384 kHz")
        self._check_channel_count(channel_count)
