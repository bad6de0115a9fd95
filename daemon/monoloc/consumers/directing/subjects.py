"""The people that a shot can show, and a registry of those who are present."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple, Self

from monoloc.events import Person, Talker

# Replaces an unknown distance in geometry, but never in the zoom.
FALLBACK_DISTANCE_M = 2.5
MIN_PRESENCE_S = 0.5  # a shorter track may be a false detection
VISIBILITY_TIMEOUT_S = 3.0  # then the last box is too old for a close-up
PRESENCE_TIMEOUT_S = 10.0  # bridges occlusions and turned heads in the group shot


class Subject(NamedTuple):
    """A person's position. The fields are those of the events, and None if unknown."""

    angle_deg: float | None = None
    angle_sigma_deg: float | None = None
    elevation_deg: float | None = None
    distance_m: float | None = None
    distance_sigma_m: float | None = None
    track: int | None = None
    place: str | None = None
    box: tuple[float, float, float, float] | None = None
    person_id: int | None = None  # from `PresenceRegistry`

    @classmethod
    def from_event(cls, source: Talker | Person) -> Self:
        return cls(
            source.angle_deg,
            source.angle_sigma_deg,
            source.elevation_deg,
            source.distance_m,
            source.distance_sigma_m,
            source.track,
            place=source.place.casefold() if isinstance(source, Talker) and source.place else None,
            box=source.box if isinstance(source, Person) else None,
        )

    def is_near(self, other: "Subject", dead_band_m: float) -> bool:
        """Compare directions or, if one is unknown, places."""
        if self.angle_deg is None or other.angle_deg is None:
            return self.place is not None and self.place == other.place
        band_deg = math.degrees(math.atan2(dead_band_m, self.distance_m or FALLBACK_DISTANCE_M))
        band_deg = max(band_deg, 2 * (self.angle_sigma_deg or 0))
        vertical_deg = 0.0
        if self.elevation_deg is not None and other.elevation_deg is not None:
            vertical_deg = other.elevation_deg - self.elevation_deg
        horizontal_deg = math.remainder(other.angle_deg - self.angle_deg, 360)
        return math.hypot(horizontal_deg, vertical_deg) < band_deg


@dataclass(slots=True)
class _Entry:
    subject: Subject
    first_seen_s: float
    last_seen_s: float


class PresenceRegistry:
    """Assigns each person an id that survives a lost track and a new one at the same position."""

    def __init__(self, dead_band_m: float) -> None:
        self._dead_band_m = dead_band_m
        self._entries: list[_Entry] = []
        self._person_ids = count()

    @property
    def people(self) -> tuple[Subject, ...]:
        return tuple(
            entry.subject
            for entry in self._entries
            if entry.last_seen_s - entry.first_seen_s >= MIN_PRESENCE_S
        )

    def update_people(self, tracks: Iterable[Person], now_s: float) -> None:
        people = (person for person in tracks if not person.ignored)
        subjects = {person.track: Subject.from_event(person) for person in people}
        by_track = {
            entry.subject.track: entry for entry in self._entries if entry.subject.track in subjects
        }
        lost = [entry for entry in self._entries if entry.subject.track not in subjects]
        for track, subject in subjects.items():
            if (entry := by_track.get(track)) is None:
                if entry := self._find_near(subject, lost):
                    lost.remove(entry)
                else:
                    entry = _Entry(Subject(person_id=next(self._person_ids)), now_s, now_s)
                    self._entries.append(entry)
            entry.subject = subject._replace(person_id=entry.subject.person_id)
            entry.last_seen_s = now_s

    def remove_expired(self, now_s: float) -> None:
        self._entries = [
            entry for entry in self._entries if now_s - entry.last_seen_s < PRESENCE_TIMEOUT_S
        ]

    def find_person(self, subject: Subject) -> Subject | None:
        """Return the current state of the person with the track, or else position, of `subject`."""
        entry = next(
            (entry for entry in self._entries if entry.subject.track == subject.track), None
        )
        entry = entry or self._find_near(subject, self._entries)
        return entry.subject if entry else None

    def is_visible(self, person: Subject, now_s: float) -> bool:
        return any(
            entry.subject.person_id == person.person_id
            and now_s - entry.last_seen_s < VISIBILITY_TIMEOUT_S
            for entry in self._entries
        )

    def _find_near(self, subject: Subject, entries: Iterable[_Entry]) -> _Entry | None:
        candidates = (
            entry for entry in entries if entry.subject.is_near(subject, self._dead_band_m)
        )
        return max(candidates, key=lambda entry: entry.last_seen_s, default=None)
