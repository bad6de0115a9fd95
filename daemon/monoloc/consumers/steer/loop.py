"""Runs the shot policy on live or recorded events."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from monoloc.client.subscription import Subscription
from monoloc.consumers.directing.shot_selector import ShotSelector
from monoloc.consumers.director_control import DirectorMode
from monoloc.consumers.place_names import PlaceNameChecker
from monoloc.consumers.selector import DaemonSelector
from monoloc.consumers.steer.camera import PtzCamera, Shot
from monoloc.consumers.steer.controller import PtzController
from monoloc.consumers.steer.feedback import FeedbackGuard
from monoloc.consumers.steer.framing import compute_shot
from monoloc.consumers.steer.settings import Settings
from monoloc.errors import InputError
from monoloc.events import Event, Status

POLL_INTERVAL_S = 0.1

TimedEvent = tuple[float, Event | None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Move:
    time_s: float
    shot: Shot
    reason: str

    def __str__(self) -> str:
        return f"{self.time_s:7.1f} s  {self.shot}  ({self.reason})"


class MovePlanner:
    """Converts events to camera moves. `get_mode` returns the current director mode."""

    def __init__(self, settings: Settings, get_mode: Callable[[], DirectorMode]) -> None:
        self.shot: Shot | None = None
        self._settings, self._get_mode = settings, get_mode
        self._selector = ShotSelector(settings.directing, preset_places=settings.presets.places)
        self._checker = PlaceNameChecker("presets.shots", settings.presets.places, strict=True)
        self._director_mode: DirectorMode = "auto"

    @property
    def requested_shot(self) -> Shot | None:
        """None in hold mode, so that the camera is not moved back after manual control."""
        return None if self._director_mode == "hold" else self.shot

    def process_event(self, event: Event | None, now_s: float) -> Move | None:
        if isinstance(event, Status):
            self._checker.check_status(event)
        self._director_mode = self._get_mode()
        selection = self._selector.process_event(event, now_s, self._director_mode)
        if selection is None or (shot := compute_shot(selection, self._settings)) == self.shot:
            return None
        self.shot = shot
        return Move(now_s, shot, selection.reason)


def receive_timed_events(
    subscription: Subscription, selector: DaemonSelector
) -> Iterator[TimedEvent]:
    """Yield each accepted event, or None after a timeout, with the time since the start."""
    start_s = time.monotonic()
    while True:
        message = subscription.receive(POLL_INTERVAL_S)
        event = message.event if message and selector.accept_message(message) else None
        yield time.monotonic() - start_s, event


def add_stream_times(events: Iterable[Event], device: str | None = None) -> Iterator[TimedEvent]:
    """Yield the saved `events` of `device`, with stream times kept monotonic across runs."""
    first_device, run, offset_s, now_s = None, None, 0.0, -math.inf
    for event in events:
        if device not in (None, event.device):
            continue
        if (first_device := first_device or event.device) != event.device:
            raise InputError(
                f"the events are of {first_device!r} and {event.device!r}: choose with --device"
            )
        if event.run != run:
            run, offset_s = event.run, max(0, now_s - event.stream_time)
        now_s = max(now_s, event.stream_time + offset_s)
        yield now_s, event
    if device and not first_device:
        raise InputError(f"none of the events is of {device!r}")


def plan_moves(
    timed_events: Iterable[TimedEvent],
    settings: Settings,
    get_mode: Callable[[], DirectorMode] = lambda: "auto",
) -> Iterator[Move]:
    """Yield the moves that `steer_camera` would execute."""
    planner = MovePlanner(settings, get_mode)
    return filter(None, (planner.process_event(event, now_s) for now_s, event in timed_events))


def steer_camera(
    timed_events: Iterable[TimedEvent],
    settings: Settings,
    camera: PtzCamera,
    get_mode: Callable[[], DirectorMode],
) -> None:
    """Execute the moves. The controller has its own thread, so a slow camera delays no event."""
    planner, guard = MovePlanner(settings, get_mode), FeedbackGuard()
    controller = PtzController(camera, settings.directing.hold_off_s)
    with ThreadPoolExecutor(1, "ptz") as executor:
        future: Future[None] = executor.submit(lambda: None)
        next_update_s = 0.0
        for now_s, event in timed_events:
            if isinstance(event, Status):
                guard.check_status(event, controller.last_move_s, now_s)
            if move := planner.process_event(event, now_s):
                log.info("%s: %s", move.reason, move.shot)
                next_update_s = now_s
            if now_s >= next_update_s and future.done():
                future.result()
                next_update_s = now_s + POLL_INTERVAL_S
                future = executor.submit(controller.update_camera, planner.requested_shot, now_s)
