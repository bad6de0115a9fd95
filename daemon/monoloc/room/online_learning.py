"""Online learning rules: assigning examples to places, merging and eviction."""

from collections.abc import Collection, Iterable, Sequence

from monoloc.room.place import Place

MAX_PLACES = 128
MAX_SETUPS = 8  # above this, the least used setup's learned places are evicted

_MAX_ANGLE_ERROR_DEG = 3.0
_DUPLICATE_SEPARATION = 0.6  # see `Place.compute_separation`


def assign_place(
    observed: Place, trusted: Iterable[Place], audio_matches: Sequence[Place]
) -> Place | None:
    """Return the existing place for speech at the position `observed`, or None.

    Assignment is by position. `audio_matches` applies only to ignored places and to places enrolled
    without an angle.
    """
    for place in audio_matches[:1]:
        if place.ignored or (
            place.angle_deg is None and place.compute_radial_separation(observed) < 1
        ):
            return place
    near = [place for place in trusted if place.compute_separation(observed) < 1]
    return min(
        near,
        key=lambda place: (
            not place.enrolled,
            not place.is_permanent,
            place.compute_separation(observed),
        ),
        default=None,
    )


def confirms_position(observed: Place, place: Place) -> bool:
    """Return whether `observed` agrees with `place`, which rules out a device rotation."""
    if observed.angle_deg is None or place.angle_deg is None:
        return False
    return (
        abs(observed.angle_deg - place.angle_deg) < _MAX_ANGLE_ERROR_DEG
        and place.compute_separation(observed) < 1
    )


def find_duplicates(
    place: Place, trusted: Iterable[Place], audio_matches: Sequence[Place] = ()
) -> list[Place]:
    """Return learned places at the position of `place`; by audio if it has no angle."""
    if place.angle_deg is None:
        return [other for other in audio_matches[:1] if other.compute_radial_separation(place) < 1]
    radius = 1 if place.enrolled else _DUPLICATE_SEPARATION
    return [
        other
        for other in trusted
        if other.id != place.id
        and not (other.enrolled if place.enrolled else other.is_permanent)
        and other.compute_separation(place) < radius
    ]


def select_evictions(places: Collection[Place], now_s: float, newest: Place) -> list[Place]:
    """Return the unnamed places that have expired, or exceed `MAX_PLACES` or `MAX_SETUPS`."""
    learned = [place for place in places if not place.is_permanent]
    learned.sort(key=lambda place: (place is newest, place.expires_at_s), reverse=True)
    capacity = MAX_PLACES - (len(places) - len(learned))
    setup_ids = list(dict.fromkeys(place.setup_id for place in learned))[:MAX_SETUPS]
    return [
        place
        for rank, place in enumerate(learned)
        if place.expires_at_s < now_s or rank >= capacity or place.setup_id not in setup_ids
    ]
