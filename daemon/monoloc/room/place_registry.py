"""Registry of all places of a room, trusted or not: ids, names and eviction."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from monoloc.errors import InputError
from monoloc.records import Position, Projection, SpeechStats
from monoloc.room import online_learning
from monoloc.room.place import Place, normalize_name
from monoloc.room.range_calibration import RangeCalibration


class PlaceRegistry:
    """Removing a place also removes its observations from the range calibration."""

    def __init__(self, places: Iterable[Place], calibration: RangeCalibration) -> None:
        self._by_id = {place.id: place for place in places}
        self._last_id = max(self._by_id, default=0)
        self._calibration = calibration

    def __iter__(self) -> Iterator[Place]:
        return iter(self._by_id.values())

    @property
    def speech_clock_s(self) -> float:
        """The speech clock: total seconds of speech learned, over all places."""
        return max((place.last_learned_s for place in self), default=0.0)

    def get_unused_id(self) -> int:
        """Ids are not reused within a run, because fusion keeps statistics by id."""
        return self._last_id + 1

    def get_unused_name(self) -> str:
        names = {place.name for place in self}
        return next(name for n in itertools.count(1) if (name := f"place-{n}") not in names)

    def get_by_name(self, name: str) -> Place:
        by_name = {place.name: place for place in self}
        if place := by_name.get(normalize_name(name)):
            return place
        known_names = ", ".join(by_name) or "none"
        raise InputError(f"no place is called {name!r} (known places: {known_names})")

    def rename_place(self, name: str, new_name: str) -> None:
        place, new_name = self.get_by_name(name), normalize_name(new_name)
        if any(other.name == new_name for other in self if other is not place):
            raise InputError(f"a place called {new_name!r} already exists")
        self._by_id[place.id] = replace(place, name=new_name)

    def reproject_place(
        self, place: Place, projection: Projection, fov: tuple[float, bool]
    ) -> None:
        """Convert the position of `place`, measured with field of view `fov`, to `projection`."""
        if place.angle_deg is None or place.has_stated_angle:
            return
        old = Position(place.angle_deg, place.angle_sigma_deg, place.elevation_deg, place.distance)
        new = projection.reproject(old, *fov)
        distance = old.distance if place.enrolled else new.distance
        if old.distance and distance:
            self._calibration.scale_distances(str(place.id), distance.metres / old.distance.metres)
        self._by_id[place.id] = replace(
            place,
            angle_deg=new.angle_deg,
            angle_sigma_deg=new.angle_sigma_deg,
            elevation_deg=new.elevation_deg,
            distance=distance,
        )

    def reserve_name(self, name: str) -> None:
        """Remove any place called `name`. Raise `InputError` if enrolling it exceeds the limit."""
        if (
            sum(place.is_permanent and place.name != name for place in self)
            >= online_learning.MAX_PLACES
        ):
            raise InputError(
                f"the limit of {online_learning.MAX_PLACES} places is reached: "
                "run `monoloc room forget`"
            )
        self.remove_places([place for place in self if place.name == name])

    def store_place(self, place: Place, duplicates: Iterable[Place]) -> Place:
        """Store `place` merged with `duplicates`, then evict expired and excess places."""
        for duplicate in duplicates:
            place = place if place.ignored else place.merge_place(duplicate)
            self.remove_places([duplicate])
        self._by_id[place.id], self._last_id = place, max(self._last_id, place.id)
        self.remove_places(
            online_learning.select_evictions(self._by_id.values(), self.speech_clock_s, place)
        )
        return place

    def remove_examples(self, examples: Iterable[SpeechStats]) -> None:
        removed = set(examples)
        for place in list(self):
            kept = tuple(e for e in place.learned_examples if e not in removed)
            if not (kept or place.enrolled):
                self.remove_places([] if place.is_permanent else [place])
            elif len(kept) < len(place.learned_examples):
                learned_s = place.learned_s * len(kept) / len(place.learned_examples)
                reduced = replace(place, learned_examples=kept, learned_s=learned_s)
                if not (kept or place.has_stated_angle):  # its angle came from those examples
                    reduced = replace(reduced, angle_deg=None)
                self._by_id[place.id] = reduced

    def remove_places(self, places: Iterable[Place]) -> None:
        for place in places:
            del self._by_id[place.id]
            self._calibration.remove_key(str(place.id))
