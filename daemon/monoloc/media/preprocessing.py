"""Converts a device's or file's samples to the mono signal that the audio stage takes."""

import av
import numpy as np

from monoloc.records import SAMPLE_RATE_HZ, Float32Array

MAX_SAMPLE = 1e5  # beyond any real signal, and far from overflow when squared
OFFSET_TIME_CONSTANT_S = 2.0
POWER_TIME_CONSTANT_S = 0.5
SWITCH_RATIO = 10.0  # of power: two working microphones never differ by so much


class AudioPreprocessor:
    """Zeroes invalid samples, selects a channel, removes its DC offset and resamples it.

    Channels are not mixed, since spaced microphones would comb-filter the spectrum and
    inverted ones cancel. The first is kept until another is far louder.
    """

    def __init__(self, rate_hz: int, channels: int) -> None:
        self.rate_hz = rate_hz
        self.channel = 0
        self._elapsed_s = 0.0
        self._offsets = [0.0] * channels
        self._powers = np.zeros(channels, np.float32)
        # FFmpeg's resampler delays by 1 ms; soxr's, up to 40 ms.
        self._resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE_HZ)

    def process_samples(self, samples: Float32Array) -> Float32Array:
        """Return mono at `SAMPLE_RATE_HZ`. `samples`, (channels, samples), is modified in place."""
        if not np.vdot(samples, samples) < MAX_SAMPLE**2:
            np.copyto(samples, 0, where=~(np.abs(samples) < MAX_SAMPLE))
        sample_count = samples.shape[1]
        duration_s = sample_count / self.rate_hz
        self._elapsed_s += duration_s

        weight = self._compute_weight(duration_s, OFFSET_TIME_CONSTANT_S)
        self._offsets = [
            offset + weight * (total / sample_count - offset)
            for offset, total in zip(self._offsets, samples.sum(axis=1).tolist(), strict=True)
        ]
        if len(samples) > 1:
            self._select_channel(samples, self._compute_weight(duration_s, POWER_TIME_CONSTANT_S))

        mono: Float32Array = samples[self.channel] - self._offsets[self.channel]
        if self.rate_hz == SAMPLE_RATE_HZ:
            return mono
        frame = av.AudioFrame("flt", "mono", len(mono))
        frame.planes[0].update(mono)  # type: ignore[arg-type]
        frame.sample_rate = self.rate_hz
        return _concatenate_frames(self._resampler.resample(frame))

    def flush(self) -> Float32Array:
        """Return the samples that the resampler still buffers."""
        return _concatenate_frames(self._resampler.resample(None))

    def _select_channel(self, samples: Float32Array, weight: float) -> None:
        centered = samples - np.array(self._offsets, np.float32)[:, None]
        self._powers += weight * (np.vecdot(centered, centered) / samples.shape[1] - self._powers)
        loudest = int(self._powers.argmax())
        if self._powers[loudest] > SWITCH_RATIO * self._powers[self.channel]:
            self.channel = loudest

    def _compute_weight(self, duration_s: float, time_constant_s: float) -> float:
        """Return a block's weight in a moving average, which is uniform for `time_constant_s`."""
        return min(1.0, duration_s / min(self._elapsed_s, time_constant_s))


def _concatenate_frames(frames: list[av.AudioFrame]) -> Float32Array:
    parts = [
        np.frombuffer(memoryview(frame.planes[0]), np.float32, frame.samples) for frame in frames
    ]
    return np.concatenate(parts) if parts else np.zeros(0, np.float32)
