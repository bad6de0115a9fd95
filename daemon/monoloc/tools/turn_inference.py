"""Infers turns for saved events that have `location` events, but no `turn` events."""

import math
from collections.abc import Iterable, Iterator

from monoloc.events import Envelope, Event, Location, SpeakingTurn, Turn
from monoloc.fusion.turn_builder import TurnBuilder

HOLD_S = 3.0  # by then, a run that has `turn` events has ended the same turn itself


class TurnInferrer:
    """Runs the daemon's `TurnBuilder` on the events of one run, until it has a `turn` event."""

    def __init__(self) -> None:
        self._last_event: Event | None = None
        self._builder: TurnBuilder | None = TurnBuilder()
        self._held_turns: list[SpeakingTurn] = []

    def process_event(self, event: Event) -> list[Turn]:
        if event.type == "turn":
            self._builder, self._held_turns = None, []
        if self._builder is None:
            return []
        self._last_event = event
        if isinstance(event, Location) and event.speaking:
            self._held_turns += self._builder.add_speech(event, False, event.time)
        else:
            self._held_turns += self._builder.advance_clock(event.time)
        return self._release_turns(event.time - HOLD_S)

    def flush(self) -> list[Turn]:
        self._held_turns += self._builder.flush() if self._builder else []
        return self._release_turns(math.inf)

    def _release_turns(self, before_time: float) -> list[Turn]:
        """Return the `end` events of the turns that ended before `before_time`."""
        turns, held_turns = [], self._held_turns
        while held_turns and held_turns[0].start_time + held_turns[0].duration_s < before_time:
            if (turn := held_turns.pop(0)).phase == "end" and self._last_event:
                envelope = self._last_event.model_dump(include={*Envelope.model_fields} - {"type"})
                turns.append(Turn(**envelope, **vars(turn)))
        return turns


def insert_inferred_turns(events: Iterable[Event]) -> Iterator[Event]:
    """Yield `events`, and the inferred `end` events of each run that has no `turn` events."""
    runs: dict[str, tuple[str, TurnInferrer]] = {}  # the current run of each device
    for event in events:
        run, inferrer = runs.get(event.device) or (None, TurnInferrer())
        if event.run != run:
            yield from inferrer.flush()
            _, inferrer = runs[event.device] = event.run, TurnInferrer()
        yield from inferrer.process_event(event)
        yield event
    for _, inferrer in runs.values():
        yield from inferrer.flush()
