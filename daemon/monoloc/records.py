"""The records that flow from the devices, through the stages, into fusion.

Every time is a capture time, in seconds since the stream began, on one monotonic clock.
Angles are degrees, positive to the device's left and upward.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Image = NDArray[np.uint8]

SAMPLE_RATE_HZ = 16_000
STEP_SAMPLES = 640
STEP_S = STEP_SAMPLES / SAMPLE_RATE_HZ
MIN_GAP_S = 0.1  # a longer jump in timestamps is lost audio, not jitter


@dataclass(frozen=True, slots=True)
class AudioBlock:
    """Finite mono samples at `SAMPLE_RATE_HZ`, full scale 1, of any length."""

    samples: Float32Array
    start_s: float
    after_gap: bool = False  # samples were lost just before this block


@dataclass(frozen=True, slots=True)
class Frame:
    """A gray image, shape (height, width), as the camera delivered it."""

    gray: Image
    time_s: float
    decode_yuv420: Callable[[], Image] | None = None  # the colour frame as I420 planes, on demand


@dataclass(frozen=True, slots=True)
class WeightedSum:
    """A weighted mean kept as its two sums, so that segments add up."""

    total: Float32Array | float = 0.0
    weight: Float32Array | float = 0.0  # one for all elements, or one each

    def __add__(self, other: WeightedSum) -> WeightedSum:
        if other is EMPTY_SUM or self is EMPTY_SUM:
            return self if other is EMPTY_SUM else other
        return WeightedSum(self.total + other.total, self.weight + other.weight)

    def __mul__(self, factor: float) -> WeightedSum:
        if self is EMPTY_SUM:
            return self
        return WeightedSum(self.total * factor, self.weight * factor)

    @property
    def mean(self) -> Float32Array | None:
        """The mean, or None if the weight is zero."""
        if not np.count_nonzero(self.weight):
            return None
        return np.asarray(self.total / (self.weight + 1e-30), np.float32)


EMPTY_SUM = WeightedSum()  # shared, so that arithmetic can skip it


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class SpeechStats:
    """Sufficient statistics of a speech segment. Add to concatenate; multiply to decay."""

    seconds: float = 0.0
    atf: WeightedSum = EMPTY_SUM  # the numerator and denominator of Eq. 16
    fingerprint: WeightedSum = EMPTY_SUM
    reverberation: WeightedSum = EMPTY_SUM
    voice: WeightedSum = EMPTY_SUM  # never stored or published

    def __add__(self, other: SpeechStats) -> SpeechStats:
        return SpeechStats(
            self.seconds + other.seconds,
            self.atf + other.atf,
            self.fingerprint + other.fingerprint,
            self.reverberation + other.reverberation,
            self.voice + other.voice,
        )

    def __mul__(self, factor: float) -> SpeechStats:
        return SpeechStats(
            self.seconds * factor,
            self.atf * factor,
            self.fingerprint * factor,
            self.reverberation * factor,
            self.voice * factor,
        )

    def add_with_decay(self, later: SpeechStats, time_constant_s: float) -> SpeechStats:
        """Return the sum, with this one decayed exponentially by the duration of `later`."""
        if not self.seconds:
            return later
        is_young = self.seconds < time_constant_s / 4
        return (self if is_young else self * math.exp(-later.seconds / time_constant_s)) + later


NO_SPEECH = SpeechStats()


@dataclass(frozen=True, slots=True)
class AudioObservation:
    """The audio stage's output for one step of `STEP_S`."""

    time_s: float  # of the newest sample
    speaking: bool  # holds through the gaps between words
    speech_probability: float
    log_mel: Float32Array  # (5, bands): natural log of mel power, one row for each 8 ms
    speech_stats: SpeechStats  # empty unless speaking
    after_gap: bool = False


@dataclass(frozen=True, slots=True)
class Distance:
    """A straight line from the device, with one standard deviation."""

    metres: float
    sigma_m: float


DEFAULT_DISTANCE = Distance(2.0, 1.1)  # of a talker of whom nothing is known


@dataclass(frozen=True, slots=True)
class Box:
    """An upright rectangle in a frame's pixels, by its top left corner."""

    x: float
    y: float
    w: float
    h: float
    centre: tuple[float, float] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "centre", (self.x + self.w / 2, self.y + self.h / 2))


@dataclass(frozen=True, slots=True)
class Track:
    """One person in view, or briefly occluded."""

    id: int
    box: Box  # in the upright frame
    angle_deg: float
    angle_sigma_deg: float
    elevation_deg: float
    distance: Distance | None  # None if the object's real size is unknown
    last_visible_s: float  # the last frame in which it was not occluded
    mouth_opening: float | None  # in face widths since the previous measurement; None if unmeasured
    has_mouth: bool = True  # false for the objects of a custom detector


@dataclass(frozen=True, slots=True)
class Position:
    """A point as seen from the device."""

    angle_deg: float
    angle_sigma_deg: float
    elevation_deg: float | None
    distance: Distance | None


class Projection(Protocol):
    """The lens and mount through which the positions of tracks were computed."""

    @property
    def description(self) -> str:
        """The text that the room memory stores for them."""

    @property
    def fov_deg(self) -> float:
        """The horizontal field of view of the upright frame."""

    def reproject(self, position: Position, fov_deg: float, fisheye: bool) -> Position:
        """Correct a `position` that was computed from the same pixels with another lens."""


@dataclass(frozen=True, slots=True)
class VideoObservation:
    """The video stage's output for one frame."""

    time_s: float
    tracks: tuple[Track, ...]
    dark: bool = False  # too dark or too uniform for detection
    # Present in some frames: see `vision.background_descriptor`.
    background_descriptor: Float32Array | None = None
    turning: bool = False  # the whole image is moving
    throttled: bool = False  # scanning for new objects is slowed to limit CPU use
    projection: Projection | None = None
    size: tuple[int, int] | None = None  # width and height of the upright frame
    pan_deg: float | None = 0.0  # to the left, since the previous frame; None if it is unknown


def get_arrival_time_s(item: AudioBlock | Frame) -> float:
    """Return when a device would have delivered `item`, rounded so that ties are exact."""
    if isinstance(item, Frame):
        return round(item.time_s, 6)
    return round(item.start_s + len(item.samples) / SAMPLE_RATE_HZ, 6)


Observation = AudioObservation | VideoObservation
