"""Filters events and formats them as lines, for `monoloc tail`."""

import time
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.text import Text

from monoloc.events import DeviceHealth, Event, Location, Person, Status, Talker, Tracks, Turn

MIN_ANGLE_CHANGE_DEG = 5.0


class SourcedEvent(NamedTuple):
    sender: Hashable
    event: Event
    frame: bytes  # empty in a summary of saved events


@dataclass(frozen=True)
class TalkerFilter:
    """Accepts the talkers of `classes` and `places`, and the event that ends their speech."""

    classes: Collection[str] = ()
    places: Collection[str] = ()
    _matching_senders: set[Hashable] = field(default_factory=set)

    def accept_event(self, sender: Hashable, event: Event) -> bool:
        if isinstance(event, Status) or not (self.classes or self.places):
            return True
        if isinstance(event, Tracks):
            return not self.places and any(
                matches_name(person.distance_class, self.classes) for person in event.tracks
            )
        is_match = matches_name(event.distance_class, self.classes)
        is_match &= matches_name(event.place, self.places)
        if isinstance(event, Turn):
            return is_match
        ends_match = not event.speaking and sender in self._matching_senders
        self._matching_senders.discard(sender)
        if is_match and event.speaking:
            self._matching_senders.add(sender)
        return is_match or ends_match


class ChangeDetector:
    """Detects the events that differ from the sender's last reported one of the same type."""

    def __init__(self) -> None:
        self._previous: dict[tuple[Hashable, str], tuple[Hashable, float]] = {}

    def has_changed(self, sender: Hashable, event: Event) -> bool:
        key = event.run, _get_change_key(event)
        angle_deg = (event.angle_deg or 0) if isinstance(event, Location) else 0
        previous_key, previous_deg = self._previous.get((sender, event.type), (None, 0))
        if key == previous_key and abs(angle_deg - previous_deg) < MIN_ANGLE_CHANGE_DEG:
            return False
        self._previous[sender, event.type] = key, angle_deg
        return True


def matches_name(name: str | None, names: Collection[str]) -> bool:
    """Compare case-insensitively. An empty `names` matches everything."""
    return not names or (name is not None and name.casefold() in map(str.casefold, names))


def format_event(event: Event) -> Text:
    """Return one coloured line. A turn is dated at its start."""
    unix_time = event.start_time if isinstance(event, Turn) else event.time
    line = Text.assemble(
        (time.strftime("%Y-%m-%d %H:%M:%S ", time.localtime(unix_time)), "dim"),
        (event.device, "blue"),
        ("" if event.live else " (not live)", "dim"),
        "  ",
    )
    match event:
        case Turn():
            line += _format_turn(event)
        case Location():
            line += _format_location(event)
        case Tracks():
            people = (f"#{person.track} {_format_position(person)}" for person in event.tracks)
            line += Text.assemble(("in view   ", "cyan"), "; ".join(people) or "nobody")
        case Status():
            line += _format_status(event)
    # Names come from the network, and must not inject terminal escape sequences.
    if not line.plain.isprintable():
        line.plain = "".join(char if char.isprintable() else "?" for char in line.plain)
    return line


def _get_change_key(event: Event) -> Hashable:
    match event:
        case Turn():
            return event.phase, event.start_time, event.speaker
        case Location():
            return event.speaking, event.track, event.place, event.distance_class, event.angle_from
        case Tracks():
            return frozenset(person.track for person in event.tracks)
        case Status():
            states = event.microphone.state, event.camera.state
            return states, event.room.moved, event.room.save_failed, event.suppressed


def _format_angle(angle_deg: float | None) -> str:
    if angle_deg is None:
        return "angle unknown"
    degrees = int(abs(angle_deg) + 0.5)  # rounds half up, as the live page does
    return f"{degrees}° {'left' if angle_deg > 0 else 'right'}" if degrees else "0° ahead"


def _format_position(source: Talker | Person | Turn) -> str:
    distance_m = None if isinstance(source, Turn) else source.distance_m
    metres = None if distance_m is None else f"{distance_m:.1f} m"
    parts = f"{_format_angle(source.angle_deg)},", source.distance_class, metres
    return " ".join(filter(None, parts)).rstrip(",")


def _format_talker(talker: Talker | Turn, note: str | None) -> Text:
    details = (
        talker.speaker is not None and f"speaker {talker.speaker}",
        talker.track is not None and f"#{talker.track}",
        note,
        talker.confidence is not None and f"confidence {talker.confidence:.0%}",
    )
    return Text.assemble(
        (_format_position(talker), "bold"),
        (f" at {talker.place}" if talker.place else "", "magenta"),
        ("".join(f"  {detail}" for detail in details if detail), "dim"),
    )


def _format_turn(turn: Turn) -> Text:
    duration = f"{turn.duration_s:5.1f} s" if turn.phase == "end" else "started"
    return Text.assemble(
        ("turn      ", "dim" if turn.ignored else "bold green"),
        f"{duration}  ",
        _format_talker(turn, "ignored" if turn.ignored else None),
    )


def _format_location(talker: Talker) -> Text:
    if not talker.speaking:
        return Text("quiet", "dim")
    note = talker.angle_from and f"by {talker.angle_from}"
    return Text.assemble(("speaking  ", "bold green"), _format_talker(talker, note))


def _format_device(name: str, health: DeviceHealth) -> tuple[str, str]:
    style = {"ok": "green", "off": "dim"}.get(health.state, "yellow")
    return f"{name} {health.state}" + (f" ({health.detail})" if health.detail else ""), style


def _format_status(status: Status) -> Text:
    return Text.assemble(
        ("status    ", "cyan"),
        _format_device("microphone", status.microphone),
        ", ",
        _format_device("camera", status.camera),
        (", the device has been moved" if status.room.moved else "", "yellow"),
        (", the room memory cannot be saved" if status.room.save_failed else "", "yellow"),
        (", suppressed" if status.suppressed else "", "yellow"),
    )
