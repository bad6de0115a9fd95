"""Selects the people to show from the daemon's events. It has no camera, socket or clock."""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median, mode
from typing import Any, Literal

from monoloc.client.liveness import LIVENESS_TIMEOUT_S
from monoloc.consumers.directing.settings import DirectingSettings
from monoloc.consumers.directing.subjects import PresenceRegistry, Subject
from monoloc.consumers.director_control import DirectorMode
from monoloc.events import Event, Location, Status, Tracks, Turn

MAX_EVENT_GAP_S = 0.3  # a longer gap between `location` events is a pause
MIN_TURN_S = 0.8  # shorter speech is a cough or a backchannel
EXCHANGE_TURN_COUNT, EXCHANGE_WINDOW_S = 3, 7.0  # an exchange: this many turn starts in the window
MONOLOGUE_S = 6.0  # a turn of this duration ends an exchange
REZOOM_DISTANCE_RATIO = 1.5
REGROUP_DELAY_S = 3.0

_AVERAGE_BY_FIELD: dict[str, Callable[[list[Any]], Any]] = {
    **dict.fromkeys(("angle_deg", "angle_sigma_deg", "elevation_deg"), median),
    **dict.fromkeys(("distance_m", "distance_sigma_m"), median),
    "place": mode,
}


@dataclass(frozen=True)
class Selection:
    """What to show: one or more talkers, the people present, or the whole room."""

    kind: Literal["talkers", "group", "room"]
    subjects: tuple[Subject, ...]
    reason: str


@dataclass(frozen=True, slots=True)
class _SpeechSample:
    time_s: float
    duration_s: float
    talker: Subject


class ShotSelector:
    """The shot policy.

    A mechanical camera holds each shot still, so a talker is identified by position and a change
    of position needs a cut. With `follows_motion`, a talker is a person with a box in the frame,
    and `selection.subjects` holds the current positions.
    """

    def __init__(
        self,
        settings: DirectingSettings,
        *,
        preset_places: Collection[str] = (),
        follows_motion: bool = False,
    ) -> None:
        self.selection = Selection("room", (), "start")
        self._settings = settings
        self._preset_places = preset_places
        self._follows_motion = follows_motion
        self._presence = PresenceRegistry(settings.dead_band_m)
        self._samples: deque[_SpeechSample] = deque()
        self._unattributed_samples: deque[_SpeechSample] = deque()
        self._turns: deque[_SpeechSample] = deque(maxlen=2 * EXCHANGE_TURN_COUNT)
        self._last_cut_s = self._last_event_s = self._last_speech_s = -math.inf
        self._last_shown_speech_s = self._last_group_match_s = math.inf
        self._far_end_start_s = self._suppression_start_s = math.inf

    def process_event(
        self, event: Event | None, now_s: float, director_mode: DirectorMode = "auto"
    ) -> Selection | None:
        """Return the new selection if there is a cut. Call with None while no event arrives."""
        self._presence.remove_expired(now_s)
        if event:
            self._update_state(event, now_s)
        candidate = None
        if isinstance(event, Location) and event.speaking:
            candidate = self._process_speech(event, now_s)
        candidate = candidate or self._select_without_talker(now_s)
        if director_mode == "wide":
            wide = Selection("room", (), "wide mode")
            candidate = None if self.selection == wide else wide
        elif director_mode == "hold" or now_s - self._last_cut_s < self._settings.min_hold_s:
            candidate = None
        if candidate:
            self.selection, self._last_cut_s, self._last_group_match_s = candidate, now_s, now_s
        return candidate

    @property
    def _shown_talkers(self) -> tuple[Subject, ...]:
        return self.selection.subjects if self.selection.kind == "talkers" else ()

    def _update_state(self, event: Event, now_s: float) -> None:
        self._last_event_s = now_s
        self._last_shown_speech_s = min(self._last_shown_speech_s, now_s)  # the first event
        if isinstance(event, Tracks):
            self._presence.update_people(event.tracks, now_s)
            if self._follows_motion:
                self._update_selected_positions()
        elif isinstance(event, Turn) and event.ignored:
            is_start = event.phase == "start"
            self._far_end_start_s = now_s - event.duration_s if is_start else math.inf
        elif isinstance(event, Turn) and event.phase == "start":
            self._far_end_start_s = math.inf  # in case the end event was lost
        elif isinstance(event, Status):
            start_s = min(self._suppression_start_s, now_s)
            self._suppression_start_s = start_s if event.suppressed else math.inf

    def _update_selected_positions(self) -> None:
        subjects = tuple(
            self._presence.find_person(talker) or talker for talker in self._shown_talkers
        )
        if self.selection.kind == "group":
            subjects = self._presence.people
        self.selection = replace(self.selection, subjects=subjects)

    def _process_speech(self, event: Location, now_s: float) -> Selection | None:
        gap_s, self._last_speech_s = now_s - self._last_speech_s, now_s
        duration_s = gap_s if gap_s < MAX_EVENT_GAP_S else 0.0
        talker = self._find_talker(event, now_s)
        is_shown = talker is not None and self._contains_subject(self._shown_talkers, talker)
        if is_shown:
            self._last_shown_speech_s = now_s
        if talker is None or (event.confidence or 0) < self._settings.min_confidence:
            if not is_shown:
                self._unattributed_samples.append(_SpeechSample(now_s, duration_s, Subject()))
            return None
        self._samples.append(_SpeechSample(now_s, duration_s, talker))
        _remove_older(self._samples, now_s - 2 * self._settings.cut_after_s)
        samples = [
            sample for sample in self._samples if self._is_same_person(talker, sample.talker)
        ]
        if not self._update_turns(samples, now_s):
            return self._select_for_moving_talker()
        self._last_shown_speech_s = now_s
        return self._select_talkers(samples, now_s)

    def _find_talker(self, event: Location, now_s: float) -> Subject | None:
        """Return None if the talker cannot be framed."""
        talker = Subject.from_event(event)
        if self._follows_motion:
            person = self._presence.find_person(talker)
            is_framable = person and person.box and self._presence.is_visible(person, now_s)
            return person if is_framable else None
        if talker.place in self._preset_places:
            return talker
        return None if talker.angle_deg is None else talker._replace(place=None)

    def _update_turns(self, samples: Sequence[_SpeechSample], now_s: float) -> bool:
        """Start a turn if `samples` suffice. Return whether their talker has the turn."""
        turn = self._turns[-1] if self._turns else None
        if turn and self._is_same_person(turn.talker, samples[-1].talker):
            return True
        duration_s = _sum_durations(
            sample for sample in samples if not turn or sample.time_s > turn.time_s
        )
        if duration_s < min(MIN_TURN_S, self._settings.cut_after_s):
            return False
        self._turns.append(_SpeechSample(now_s, duration_s, self._estimate_position(samples)))
        return True

    def _select_talkers(self, samples: Sequence[_SpeechSample], now_s: float) -> Selection | None:
        talker, shown = self._estimate_position(samples), self._shown_talkers
        recent_talkers = [
            turn.talker for turn in self._turns if now_s - turn.time_s < EXCHANGE_WINDOW_S
        ]
        if self._follows_motion:  # with their current boxes
            people = {person.person_id: person for person in self._presence.people}
            visible = (
                person for person in recent_talkers if self._presence.is_visible(person, now_s)
            )
            recent_talkers = [people.get(person.person_id, person) for person in visible]
        if len(recent_talkers) >= EXCHANGE_TURN_COUNT:
            return self._select_exchange(recent_talkers)
        if _sum_durations(samples) < self._settings.cut_after_s:
            return None
        if not self._contains_subject(shown, talker):
            return Selection("talkers", (talker,), "new talker")
        if len(shown) > 1:
            is_monologue = now_s - self._turns[-1].time_s > MONOLOGUE_S
            return Selection("talkers", (talker,), "solo") if is_monologue else None
        if not self._follows_motion and _needs_reframing(shown[0], talker):
            return Selection("talkers", (talker,), "reframe")
        return None

    def _select_exchange(self, recent_talkers: Iterable[Subject]) -> Selection | None:
        shown = self._shown_talkers
        # A mechanical camera keeps earlier participants in the shot, which saves moves.
        subjects = shown if len(shown) > 1 and not self._follows_motion else ()
        for talker in recent_talkers:
            subjects += () if self._contains_subject(subjects, talker) else (talker,)
        if len(subjects) == len(shown) and all(
            self._contains_subject(shown, subject) for subject in subjects
        ):
            return None
        return Selection("talkers", subjects, "quick exchange")

    def _select_for_moving_talker(self) -> Selection | None:
        """A walking talker never accumulates a turn at one position."""
        if self._follows_motion:
            return None
        if self.selection.kind == "room":
            self._last_shown_speech_s = self._samples[-1].time_s
            return None
        is_unshown = self._last_shown_speech_s < self._samples[0].time_s
        if is_unshown and _sum_durations(self._samples) > self._settings.cut_after_s:
            return Selection("room", (), "talker on the move")
        return None

    def _select_without_talker(self, now_s: float) -> Selection | None:
        settings, people = self._settings, self._presence.people
        _remove_older(self._unattributed_samples, now_s - 2 * settings.group_after_s)
        if now_s - self._last_event_s > LIVENESS_TIMEOUT_S:
            self._far_end_start_s = self._suppression_start_s = math.inf
            return None if self.selection.kind == "room" else Selection("room", (), "daemon quiet")
        is_attributed = bool(self._samples) and now_s - self._samples[-1].time_s < MAX_EVENT_GAP_S
        if self.selection.kind == "group":
            regrouping = self._select_regrouping(people, now_s)
            return None if is_attributed else regrouping
        if self._follows_motion and not all(
            self._presence.is_visible(talker, now_s) for talker in self._shown_talkers
        ):
            return Selection("group", people, "talker out of view")
        if is_attributed or (self.selection.kind == "room" and not people):
            return None
        if now_s - min(self._far_end_start_s, self._suppression_start_s) >= settings.group_after_s:
            return Selection("group", people, "far end")
        if _sum_durations(self._unattributed_samples) >= settings.group_after_s:
            return Selection("group", people, "off-screen speech")
        if now_s - self._last_shown_speech_s > settings.wide_after_s:
            return Selection("group", people, "nobody to show")
        return None

    def _select_regrouping(self, people: tuple[Subject, ...], now_s: float) -> Selection | None:
        """Refit the group shot once a person has entered, left or moved."""
        framed, band_m = self.selection.subjects, 2 * self._settings.dead_band_m
        if all(
            any(subject.is_near(other, band_m) for other in others)
            for subjects, others in ((people, framed), (framed, people))
            for subject in subjects
        ):
            self._last_group_match_s = now_s
        if self._follows_motion or now_s - self._last_group_match_s < REGROUP_DELAY_S:
            return None
        return Selection("group", people, "group changed")

    def _contains_subject(self, subjects: Iterable[Subject], talker: Subject) -> bool:
        return any(self._is_same_person(subject, talker) for subject in subjects)

    def _is_same_person(self, subject: Subject, other: Subject) -> bool:
        if self._follows_motion:
            return subject.person_id == other.person_id
        return subject.is_near(other, self._settings.dead_band_m)

    def _estimate_position(self, samples: Sequence[_SpeechSample]) -> Subject:
        """Return the median of each known measurement, and the most frequent place."""
        if self._follows_motion:
            return samples[-1].talker
        fields: dict[str, Any] = {}
        columns = zip(*(sample.talker for sample in samples), strict=True)
        for name, column in zip(Subject._fields, columns, strict=True):
            if average := _AVERAGE_BY_FIELD.get(name):
                values = [value for value in column if value is not None]
                fields[name] = average(values) if values else None
        return samples[-1].talker._replace(**fields)


def _needs_reframing(shown: Subject, talker: Subject) -> bool:
    """Return whether a new place or distance changes the shot. An unknown value never does."""
    if talker.place not in (None, shown.place):
        return True
    if talker.distance_m is None or shown.distance_m is None:
        return talker.distance_m is not None
    near_m, far_m = sorted((shown.distance_m, talker.distance_m))
    return far_m > max(REZOOM_DISTANCE_RATIO * near_m, near_m + 2 * (talker.distance_sigma_m or 0))


def _sum_durations(samples: Iterable[_SpeechSample]) -> float:
    return sum(sample.duration_s for sample in samples)


def _remove_older(samples: deque[_SpeechSample], start_s: float) -> None:
    while samples and samples[0].time_s < start_s:
        samples.popleft()
