"""A place: a stored talker position with example speech features from that position."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from monoloc.errors import InputError
from monoloc.records import DEFAULT_DISTANCE, Distance, Float32Array, SpeechStats, WeightedSum

Example = TypeVar("Example")

MAX_ENROLLED_EXAMPLES, MAX_LEARNED_EXAMPLES = 50, 32
MAX_NAME_LENGTH = 64
STATED_ANGLE_SIGMA_DEG = 3.0

_PLACE_RADIUS_M = 0.3
_DISTANCE_RATIO = 1.5  # tolerance for distances from face size, which varies
_MAX_POSITION_WEIGHT_S = 30.0
_MAX_LEARNED_S = 300.0
_LIFETIME_PER_LEARNED_S = 600.0


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class FingerprintOnlyExample(SpeechStats):
    """An example whose ATF is from another phoneme model. The ATF is stored but not matched."""

    stored_atf: Float32Array
    phone_model_checksum: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Place:
    """Immutable, so that a snapshot of the room is a tuple of references."""

    id: int  # stable across renames
    name: str
    setup_id: int  # see `room.sensor_setup`
    angle_deg: float | None
    angle_sigma_deg: float
    elevation_deg: float | None
    distance: Distance | None
    ignored: bool = False
    enrolled_examples: tuple[SpeechStats, ...] = ()
    learned_examples: tuple[SpeechStats, ...] = ()  # labelled by lip sync
    learned_s: float = 0.0
    last_learned_s: float = 0.0  # see `PlaceRegistry.speech_clock_s`

    @property
    def enrolled(self) -> bool:
        return bool(self.enrolled_examples)

    @property
    def is_permanent(self) -> bool:
        """Whether the user enrolled or named it, and so may refer to it."""
        return self.enrolled or not re.fullmatch(r"place-\d+", self.name)

    @property
    def has_stated_angle(self) -> bool:
        """Whether the angle was given at enrollment, and not supplied by the camera later."""
        return self.enrolled and self.angle_sigma_deg == STATED_ANGLE_SIGMA_DEG

    @property
    def examples(self) -> tuple[SpeechStats, ...]:
        return self.enrolled_examples + self.learned_examples

    @property
    def expires_at_s(self) -> float:
        """Expiry time on the speech clock. The lifetime is proportional to `learned_s`."""
        return self.last_learned_s + self.learned_s * _LIFETIME_PER_LEARNED_S

    def compute_separation(self, other: Place) -> float:
        """Return the normalised distance to `other`: < 1 is one position, inf without angles."""
        if self.angle_deg is None or other.angle_deg is None:
            return math.inf
        azimuth_difference_deg = math.remainder(self.angle_deg - other.angle_deg, 360)
        elevation_difference_deg = 0.0
        if self.elevation_deg is not None and other.elevation_deg is not None:
            elevation_difference_deg = self.elevation_deg - other.elevation_deg
        distance = self.distance or other.distance
        metres = (distance or DEFAULT_DISTANCE).metres
        lateral = (
            math.radians(math.hypot(azimuth_difference_deg, elevation_difference_deg))
            * metres
            / _PLACE_RADIUS_M
        )
        return math.hypot(lateral, self.compute_radial_separation(other))

    def compute_radial_separation(self, other: Place) -> float:
        """Return the component of `compute_separation` along the line of sight."""
        if self.distance is None or other.distance is None:
            return 0.0
        return abs(math.log(self.distance.metres / other.distance.metres, _DISTANCE_RATIO))

    def merge_place(self, other: Place) -> Place:
        """Return this place with the learned data of `other` added. Enrolled data is kept."""
        examples = self.learned_examples + other.learned_examples
        merged = replace(
            self,
            learned_examples=subsample_by_age(examples, seed=round(other.last_learned_s * 25)),
            learned_s=min(self.learned_s + other.learned_s, _MAX_LEARNED_S),
            last_learned_s=max(self.last_learned_s, other.last_learned_s),
        )
        if self.angle_deg is None or other.angle_deg is None:
            return replace(merged, angle_deg=other.angle_deg, angle_sigma_deg=other.angle_sigma_deg)
        if self.enrolled:
            return merged
        own_weight_s, other_weight_s = (
            min(place.learned_s, _MAX_POSITION_WEIGHT_S) for place in (self, other)
        )
        weight = other_weight_s / (own_weight_s + other_weight_s)
        angle_deg, angle_sigma_deg = _mix_gaussians(
            (self.angle_deg, self.angle_sigma_deg), (other.angle_deg, other.angle_sigma_deg), weight
        )
        distance = self.distance or other.distance
        if self.distance and other.distance:
            own_distance, other_distance = (
                (d.metres, d.sigma_m) for d in (self.distance, other.distance)
            )
            distance = Distance(*_mix_gaussians(own_distance, other_distance, weight))
        elevation_deg = self.elevation_deg
        if elevation_deg is not None and other.elevation_deg is not None:
            elevation_deg += weight * (other.elevation_deg - elevation_deg)
        return replace(
            merged,
            angle_deg=angle_deg,
            angle_sigma_deg=angle_sigma_deg,
            elevation_deg=elevation_deg,
            distance=distance,
        )


def normalize_name(name: str) -> str:
    """Return `name` stripped and in Unicode NFC. Raise `InputError` if it is invalid."""
    name = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(
            f"a place name must be 1 to {MAX_NAME_LENGTH} printable characters, not {name[:80]!r}"
        )
    return name


def is_valid_example(speech_stats: SpeechStats) -> bool:
    """Return whether `speech_stats` has a positive duration and a finite ATF and fingerprint."""
    features = speech_stats.atf.mean, speech_stats.fingerprint.mean
    return speech_stats.seconds > 0 and all(
        feature is not None and np.isfinite(feature).all() for feature in features
    )


def to_example(speech_stats: SpeechStats) -> SpeechStats:
    """Return the ATF and fingerprint of `speech_stats`, weighted by duration instead of power."""
    seconds = speech_stats.seconds
    atf, fingerprint = (
        np.asarray(feature.mean) * seconds
        for feature in (speech_stats.atf, speech_stats.fingerprint)
    )
    return SpeechStats(seconds, WeightedSum(atf, seconds), WeightedSum(fingerprint, seconds))


def _mix_gaussians(
    first: tuple[float, float], second: tuple[float, float], weight: float
) -> tuple[float, float]:
    """Return (mean, sigma) of a two-Gaussian mixture in which `second` has `weight`."""
    difference = second[0] - first[0]
    variance = (1 - weight) * (first[1] ** 2 + weight * difference**2) + weight * second[1] ** 2
    return first[0] + weight * difference, math.sqrt(variance)


def subsample_evenly(examples: Sequence[SpeechStats]) -> tuple[SpeechStats, ...]:
    """Return at most `MAX_ENROLLED_EXAMPLES` evenly spaced examples."""
    count = min(len(examples), MAX_ENROLLED_EXAMPLES)
    return tuple(examples[n * len(examples) // count] for n in range(count))


def subsample_by_age(examples: tuple[Example, ...], seed: int) -> tuple[Example, ...]:
    """Return at most `MAX_LEARNED_EXAMPLES` examples, with ages from seconds to hours.

    Newer examples are more likely to be evicted. Eviction is random and ignores the features,
    because a rule that favours diversity would accumulate mislabelled examples.
    """
    if (excess_count := len(examples) - MAX_LEARNED_EXAMPLES) <= 0:
        return examples
    eviction_weights = np.arange(1, len(examples) + 1) ** 2.0
    evicted = (
        np.random.default_rng(seed)
        .choice(
            len(eviction_weights),
            excess_count,
            replace=False,
            p=eviction_weights / eviction_weights.sum(),
        )
        .tolist()
    )
    return tuple(example for n, example in enumerate(examples) if n not in evicted)
