"""Validates the arrays that a caller pushes into `Localizer`, and converts them to records."""

import math
from numbers import Real
from typing import cast

import cv2
import numpy as np
from numpy.typing import ArrayLike

from monoloc.errors import InputError, quote_value
from monoloc.media.decoding import MAX_FRAME_PIXELS
from monoloc.media.preprocessing import AudioPreprocessor
from monoloc.media.reader import MAX_RATE_HZ, MIN_RATE_HZ
from monoloc.records import MIN_GAP_S, SAMPLE_RATE_HZ, STEP_S, AudioBlock, Float32Array, Image

MAX_CHANNEL_COUNT = 64
MIN_FRAME_SIDE_PX = 32
MAX_OVERLAP_S = 1.0

_DRIFT_TIME_CONSTANT_S = 2.0
_MIN_DRIFT_S = 0.001
_MAX_CORRECTION_S = STEP_S / 4  # keeps the times of successive steps increasing
_INTEGER_TYPES = np.uint8, np.int8, np.int16, np.int32
_GRAY_CONVERSIONS = {3: cv2.COLOR_BGR2GRAY, 4: cv2.COLOR_BGRA2GRAY}


class ArgumentError(InputError, ValueError):
    """An invalid argument of `Localizer`."""


def validate_number(name: str, value: object) -> float:
    if not isinstance(value, (float, int, Real)) or not math.isfinite(value):
        raise ArgumentError(f"{name} is {quote_value(value)}, expected a finite number")
    return float(value)


def validate_sample_rate(sample_rate_hz: object) -> int:
    rate_hz = validate_number("sample_rate_hz", sample_rate_hz)
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise ArgumentError(
            f"sample_rate_hz is {rate_hz:g}, expected {MIN_RATE_HZ} to {MAX_RATE_HZ}"
        )
    return round(rate_hz)


def convert_image(image: ArrayLike) -> Image:
    """Return a grayscale copy, so that the caller can reuse its buffer."""
    array = np.asarray(image)
    if array.dtype != np.uint8:
        raise ArgumentError(f"image has dtype {array.dtype}, expected uint8")
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ArgumentError(
            f"image has shape {array.shape}, expected (height, width) or (height, width, 3)"
        )
    height, width = array.shape[:2]
    if min(height, width) < MIN_FRAME_SIDE_PX or height * width > MAX_FRAME_PIXELS:
        raise ArgumentError(
            f"image has shape {array.shape}, expected at least {MIN_FRAME_SIDE_PX} pixels a side "
            f"and at most {MAX_FRAME_PIXELS} pixels"
        )
    if array.ndim == 3 and array.shape[2] in _GRAY_CONVERSIONS:
        return cast(Image, cv2.cvtColor(array, _GRAY_CONVERSIONS[array.shape[2]]))
    return array.reshape(height, width).copy()


def convert_samples(samples: ArrayLike, channel: int | None) -> Float32Array:
    """Return a float copy of shape (channels, samples). `channel` selects one, counted from 1."""
    array = np.asarray(samples)
    if array.dtype.kind != "f" and array.dtype.type not in _INTEGER_TYPES:
        raise ArgumentError(
            f"samples has dtype {array.dtype}, expected a float type, int16, int32, int8 or uint8"
        )
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2 or not 1 <= array.shape[1] <= MAX_CHANNEL_COUNT:
        raise ArgumentError(
            f"samples has shape {array.shape}, expected (count,) or (count, channels) "
            f"with 1 to {MAX_CHANNEL_COUNT} channels"
        )
    if channel is not None:
        if channel > array.shape[1]:
            raise ArgumentError(
                f"samples has {array.shape[1]} channels, but microphone.channel is {channel}"
            )
        array = array[:, channel - 1 : channel]
    converted = np.array(array.T, np.float32, order="C")
    if array.dtype.kind != "f":
        converted /= 2 ** (8 * array.itemsize - 1)
    if array.dtype.kind == "u":
        converted -= 1
    return converted


class AudioTimeline:
    """Dates audio by its sample count, and follows the timestamps' drift but not their jitter."""

    def __init__(self) -> None:
        self._format: tuple[int, int] | None = None  # sample rate and channel count
        self._start_s = 0.0  # of the current run of contiguous audio
        self._input_count = self._output_count = 0

    def build_block(self, samples: Float32Array, rate_hz: int, time_s: float) -> AudioBlock:
        """Preprocess non-empty `samples`, of shape (channels, samples), that start at `time_s`."""
        channel_count, sample_count = samples.shape
        drift_s = math.inf
        if self._format:
            drift_s = time_s - self._start_s - self._input_count / self._format[0]
        if drift_s < -MAX_OVERLAP_S:
            raise ArgumentError(
                f"time_s is {-drift_s:.2f} s before the end of the audio already pushed: "
                f"check that it is in seconds, and that sample_rate_hz is {rate_hz}"
            )
        after_gap = False
        if drift_s > MIN_GAP_S or self._format != (rate_hz, channel_count):
            after_gap = self._format is not None
            self._format = rate_hz, channel_count
            self._preprocessor = AudioPreprocessor(rate_hz, channel_count)
            self._start_s = time_s - min(drift_s, 0)
            self._input_count = self._output_count = 0
        elif abs(drift_s) > _MIN_DRIFT_S:
            correction_s = drift_s * min(1, sample_count / rate_hz / _DRIFT_TIME_CONSTANT_S)
            self._start_s += min(max(correction_s, -_MAX_CORRECTION_S), _MAX_CORRECTION_S)
        mono = self._preprocessor.process_samples(samples)
        block = AudioBlock(mono, self._start_s + self._output_count / SAMPLE_RATE_HZ, after_gap)
        self._input_count += sample_count
        self._output_count += len(mono)
        return block
