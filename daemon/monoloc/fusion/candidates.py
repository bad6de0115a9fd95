"""Talker candidates: each track, each place, and an off-screen talker at no known place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monoloc.config.schema import Config
from monoloc.fusion.distance import compute_z_score
from monoloc.fusion.parameters import PriorParameters
from monoloc.records import DEFAULT_DISTANCE, Float64Array, Track
from monoloc.room.place import Place

PLACE_RADIUS_M = 0.15
AT_PLACE_SIGMAS = 2.5

CandidateKey = tuple[int | None, int | None]  # track id, or else place id


@dataclass(frozen=True, slots=True)
class Candidate:
    """A track with its nearby places, a place alone, or (neither) the off-screen talker."""

    track: Track | None = None
    places: tuple[Place, ...] = ()
    ignored: bool = False
    place_offset: float = 0.0  # of the track from the nearest of `places`; 1 at its edge

    @property
    def key(self) -> CandidateKey:
        if self.track is not None:
            return self.track.id, None
        return None, self.places[0].id if self.places else None


OFFSCREEN = Candidate()


class CandidateSet:
    """The candidates at one time and their prior weights: `OFFSCREEN`, tracks, then places."""

    def __init__(
        self,
        tracks: Sequence[Track],
        places: Sequence[Place],
        hidden_mouth_ids: frozenset[int],
        config: Config,
        prior: PriorParameters,
    ) -> None:
        self.tracks, self.places, self.hidden_mouth_ids = tracks, places, hidden_mouth_ids
        self.items = [OFFSCREEN]
        # A weight is absolute, or relative to the off-screen prior, which depends on the speaker.
        weights = [(0.0, 1.0)]
        occupied: set[Place] = set()
        for track in tracks:
            offsets = {p: offset for p in places if (offset := _compute_offset(track, p)) < 1}
            occupied.update(place for place in offsets if place.angle_deg is not None)
            nearby = tuple(place for place in offsets if not place.ignored)
            offset = min([offsets[place] for place in nearby], default=1.0)
            self.items.append(Candidate(track, nearby, is_ignored(track, config), offset))
            if not track.has_mouth:  # no lip sync can ever confirm it
                weights.append((0.0, 1 / prior.offscreen))
            elif track.id in hidden_mouth_ids:
                weights.append((0.0, prior.hidden_mouth))
            else:
                weights.append((1.0, 0.0))
        empty = prior.svm_empty_place if config.places.method == "paper" else prior.empty_place
        for place in places:
            self.items.append(Candidate(None, (place,), place.ignored or is_ignored(place, config)))
            if not tracks:
                weights.append((0.0, 1.0))
            elif place.ignored:
                weights.append((0.0, prior.ignored_place))
            else:
                weights.append((prior.occupied_place if place in occupied else empty, 0.0))
        self.keys = [candidate.key for candidate in self.items]
        self.ignored_place_indices = [
            index for index, place in enumerate(places, 1 + len(tracks)) if place.ignored
        ]
        self._weights: Float64Array = np.array(weights)

    def compute_prior_weights(self, offscreen_prior: float) -> Float64Array:
        return self._weights[:, 0] + offscreen_prior * self._weights[:, 1]


def is_ignored(source: Track | Place, config: Config) -> bool:
    """Return whether `source` is at an ignored angle, or beyond the maximum distance."""
    angle_deg, max_distance_m = source.angle_deg, config.talker.max_distance_m
    if max_distance_m and source.distance and source.distance.metres > max_distance_m:
        return True
    return angle_deg is not None and any(
        low <= angle_deg <= high for low, high in config.talker.ignore_angles_deg
    )


def _compute_offset(track: Track, place: Place) -> float:
    """Return the normalised offset: < 1 if the known angle and distance agree."""
    measured, known = track.distance, place.distance
    sigmas = compute_z_score(measured, known) if measured and known else 0.0
    if place.angle_deg is None:
        return sigmas / AT_PLACE_SIGMAS
    radius_deg = math.degrees(PLACE_RADIUS_M / (measured or known or DEFAULT_DISTANCE).metres)
    # A learned angle was measured with the same lens, so the lens error cancels.
    sigma_deg = math.hypot(radius_deg, track.angle_sigma_deg) if place.enrolled else radius_deg
    difference_deg = abs(math.remainder(track.angle_deg - place.angle_deg, 360))
    return max(sigmas, difference_deg / sigma_deg) / AT_PLACE_SIGMAS
