"""Running measurements of a source, for its health."""

import math
from collections import deque

import numpy as np

from monoloc.events import DeviceState
from monoloc.records import Float32Array

SILENCE_DBFS = -100.0  # below any microphone's noise floor
FULL_SCALE = 0.99
MAX_CLIPPED_FRACTION = 0.002
MEASUREMENT_S = 0.8


class LevelMeter:
    """Level and clipping. One thread adds; any thread may read."""

    def __init__(self) -> None:
        self.level_dbfs: float | None = None
        self._is_clipping = False
        self._blocks: list[Float32Array] = []
        self._duration_s = 0.0

    def add_samples(self, samples: Float32Array, rate_hz: float) -> None:
        """Keep `samples`, which must not change, until the next measurement."""
        self._blocks.append(samples)
        self._duration_s += len(samples) / rate_hz
        if self._duration_s >= MEASUREMENT_S:
            samples, self._blocks, self._duration_s = np.concatenate(self._blocks), [], 0.0
            self.level_dbfs = round(10 * math.log10(float(samples.var()) + 1e-12), 1)
            clipped_count = int(np.count_nonzero(np.abs(samples) >= FULL_SCALE))
            self._is_clipping = clipped_count > MAX_CLIPPED_FRACTION * len(samples)

    def get_state(self) -> tuple[DeviceState, str | None]:
        if self._is_clipping:
            return "clipping", "the audio reaches full scale: lower the input gain"
        if self.level_dbfs is not None and self.level_dbfs < SILENCE_DBFS:
            return "muted", "the microphone delivers digital silence"
        return "ok", None


class FrameRateMeter:
    """Frames per second. One thread adds; any thread may read."""

    def __init__(self) -> None:
        self.fps: float | None = None
        self._times_s: deque[float] = deque()

    def add_frame(self, time_s: float) -> None:
        times_s = self._times_s
        times_s.append(time_s)
        while len(times_s) > 2 and time_s - times_s[0] > 2:
            times_s.popleft()
        if time_s - times_s[0] > 0.4:
            self.fps = round((len(times_s) - 1) / (time_s - times_s[0]), 1)
