"""Converts a device's buffers to the timestamped blocks that the audio stage takes."""

import math
from dataclasses import dataclass

import numpy as np

from monoloc.capture.meters import LevelMeter
from monoloc.media.clock_offset import ClockOffsetEstimator
from monoloc.media.preprocessing import AudioPreprocessor
from monoloc.records import MIN_GAP_S, SAMPLE_RATE_HZ, STEP_SAMPLES, AudioBlock, Float32Array


@dataclass(frozen=True, slots=True)
class AudioBuffer:
    """The samples of one device callback."""

    samples: Float32Array  # (samples, channels)
    rate_hz: int
    stream_id: int  # changes when the device is opened, or loses an unknown number of samples
    index: int  # counts dropped buffers too
    arrival_s: float


class BlockBuilder:
    """Preprocesses buffers, and timestamps them by their sample count and the stream clock."""

    def __init__(self) -> None:
        self.meter = LevelMeter()
        self._previous: AudioBuffer | None = None
        self._end_s = -math.inf

    def build_block(self, buffer: AudioBuffer) -> AudioBlock:
        previous, self._previous = self._previous, buffer
        is_new_stream = previous is None or buffer.stream_id != previous.stream_id
        if is_new_stream:
            self._preprocessor = AudioPreprocessor(buffer.rate_hz, buffer.samples.shape[1])
            self._offset_estimator = ClockOffsetEstimator(window_s=3)
        channels = np.ascontiguousarray(buffer.samples.T)
        samples = self._preprocessor.process_samples(channels)
        self.meter.add_samples(channels[self._preprocessor.channel], buffer.rate_hz)
        if is_new_stream:
            # Pad for the resampler's delay, or each step would wait for the next buffer.
            samples = np.pad(samples, (-len(samples) % STEP_SAMPLES, 0))

        duration_s = len(samples) / SAMPLE_RATE_HZ
        device_time_s = buffer.index * len(buffer.samples) / buffer.rate_hz
        end_s = device_time_s + self._offset_estimator.update_offset_s(
            device_time_s, buffer.arrival_s
        )
        has_gap = is_new_stream or end_s - duration_s > self._end_s + MIN_GAP_S
        self._end_s = max(end_s, self._end_s + duration_s / 10)  # strictly increasing
        return AudioBlock(
            samples, self._end_s - duration_s, after_gap=has_gap and previous is not None
        )
