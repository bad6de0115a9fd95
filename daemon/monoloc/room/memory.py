"""Room memory: the places of one installation, and which of them are trusted."""

from collections.abc import Callable, Sequence

from monoloc.config.schema import PlacesConfig
from monoloc.errors import InputError
from monoloc.events import KnownPlace, RoomHealth
from monoloc.records import Distance, Float32Array, Projection, SpeechStats
from monoloc.room import online_learning
from monoloc.room.matcher import PlaceMatcher, create_match_function
from monoloc.room.place import (
    STATED_ANGLE_SIGMA_DEG,
    Place,
    is_valid_example,
    normalize_name,
    subsample_evenly,
    to_example,
)
from monoloc.room.place_model import PlaceFeatures
from monoloc.room.place_registry import PlaceRegistry
from monoloc.room.range_calibration import RangeCalibration
from monoloc.room.sensor_setup import SensorSetupMonitor
from monoloc.room.snapshot import RoomSnapshot

_ENROLLED_SIGMA_M = 0.15  # head movement plus measurement error
_RELEARNED_AFTER_S = 60.0  # of speech learned at trusted places


class RoomMemory:
    """Not thread-safe. `places` are the trusted places; `revision` increases on each change."""

    def __init__(self, config: PlacesConfig, stored: RoomSnapshot | None = None) -> None:
        stored = stored or RoomSnapshot()
        self.config = config
        self.revision = 0
        self.range_calibration = RangeCalibration.from_metadata(stored.range_calibration)
        self._registry = PlaceRegistry(stored.places, self.range_calibration)
        self._monitor = SensorSetupMonitor(stored.setups)
        self._update_trusted_places()

    def compute_place_llrs(
        self, speech_stats: SpeechStats, features: PlaceFeatures | None = None
    ) -> dict[str, float]:
        """Return each trusted place's log-likelihood ratio (LLR) against any other position."""
        if self._svm_match:
            return self._svm_match(speech_stats)
        return self._trusted_matcher.compute_llrs(speech_stats, features)

    def create_snapshot(self) -> RoomSnapshot:
        setups = tuple(self._monitor.setups.values())
        return RoomSnapshot(tuple(self._registry), setups, self.range_calibration.to_metadata())

    def get_health(self) -> RoomHealth:
        reasons = {
            setup.id: reason for setup, reason in self._monitor.get_distrust_reasons().items()
        }
        # Distrusted learned places are reported until the room is relearned; named ones always.
        is_relearned = sum(place.learned_s for place in self.places) >= _RELEARNED_AFTER_S
        reported_ids = [
            place.setup_id for place in self._registry if place.is_permanent or not is_relearned
        ]
        return RoomHealth(
            moved=any(self._monitor.setups[setup_id].moved for setup_id in reported_ids),
            detail="; ".join(dict.fromkeys(filter(None, map(reasons.get, reported_ids)))) or None,
            places=tuple(
                KnownPlace(
                    name=place.name,
                    angle_deg=None if place.angle_deg is None else round(place.angle_deg, 1),
                    distance_m=round(place.distance.metres, 2) if place.distance else None,
                    enrolled=place.enrolled,
                    ignored=place.ignored,
                    trusted=reasons[place.setup_id] is None,
                )
                for place in self._registry
            ),
        )

    def bind_devices(self, microphone: str | None, lens: str | None) -> None:
        """Set the devices in use (None if unknown). Places from other devices are distrusted."""
        self._apply_setup_update(lambda: self._monitor.bind_devices(microphone, lens))

    def set_projection(self, projection: Projection) -> None:
        """Convert places that were learned with another field of view to `projection`."""
        self.bind_devices(None, projection.description)
        for setup in self._monitor.replace_fov():
            for place in list(self._registry):
                if place.setup_id == setup.id and setup.fov:
                    self._registry.reproject_place(place, projection, setup.fov)
            self._mark_changed()

    def update_view(self, view: Float32Array | None, turning: bool) -> None:
        """Distrust places when the device moves, and restore them when `view` matches again."""
        if turning:
            self._apply_setup_update(self._monitor.mark_all_moved)
        elif view is not None:
            self._apply_setup_update(lambda: self._monitor.update_view(view))

    def update_trust_from_speech(self, speech_stats: SpeechStats) -> None:
        """Match about 1 s of any talker's speech against distrusted places, to restore them."""
        matched_ids = {
            place.setup_id
            for place in self._restorable_matcher.find_confident_matches(speech_stats)
        }
        self._apply_setup_update(
            lambda: self._monitor.update_audio_matches(speech_stats.seconds, matched_ids)
        )

    def learn_example(
        self,
        speech_stats: SpeechStats,
        angle_deg: float,
        angle_sigma_deg: float,
        elevation_deg: float | None,
        distance: Distance | None,
    ) -> SpeechStats | None:
        """Store about 1 s of speech at the position of its track, and return the stored example."""
        if not self._can_learn(speech_stats):
            return None
        observed = Place(
            id=self._registry.get_unused_id(),
            name=self._registry.get_unused_name(),
            setup_id=self._monitor.get_or_create_current_id(),
            angle_deg=angle_deg,
            angle_sigma_deg=angle_sigma_deg,
            elevation_deg=elevation_deg,
            distance=distance,
            learned_examples=(to_example(speech_stats),),
            learned_s=speech_stats.seconds,
            last_learned_s=self._registry.speech_clock_s + speech_stats.seconds,
        )
        for distrusted in self._restorable_matcher.find_confident_matches(speech_stats)[:1]:
            if online_learning.confirms_position(observed, distrusted):
                self._monitor.confirm_setup(distrusted.setup_id)
                self._update_trusted_places()
        assigned = online_learning.assign_place(
            observed, self.places, self._trusted_matcher.find_confident_matches(speech_stats)
        )
        if not (assigned and assigned.ignored):
            place = assigned.merge_place(observed) if assigned else observed
            place = self._registry.store_place(
                place, online_learning.find_duplicates(place, self.places)
            )
            if distance and place in self._registry:
                self.range_calibration.add_observation(speech_stats, distance, str(place.id))
        self._mark_changed()
        return observed.learned_examples[0]

    def remove_examples(self, examples: Sequence[SpeechStats]) -> None:
        """Retract `examples` from `learn_example`. A place that has no other is removed."""
        if examples:
            self._registry.remove_examples(examples)
            self._mark_changed()

    def enroll_place(
        self,
        name: str,
        examples: Sequence[SpeechStats],
        *,
        distance_m: float | None,
        angle_deg: float | None = None,
        ignored: bool = False,
    ) -> Place:
        """Create an enrolled place from `examples`, replacing any place with the same name."""
        name = normalize_name(name)
        if not examples or not all(map(is_valid_example, examples)):
            raise InputError(f"cannot enroll {name!r}: the audio contains no speech")
        self._registry.reserve_name(name)
        self._mark_changed()
        distance = None if distance_m is None else Distance(distance_m, _ENROLLED_SIGMA_M)
        place = Place(
            id=self._registry.get_unused_id(),
            name=name,
            setup_id=self._monitor.get_or_create_current_id(),
            angle_deg=angle_deg,
            angle_sigma_deg=STATED_ANGLE_SIGMA_DEG,
            elevation_deg=None,
            distance=distance,
            ignored=ignored,
            enrolled_examples=tuple(map(to_example, subsample_evenly(examples))),
        )
        learned = [other for other in self.places if not other.enrolled]
        audio_matches = PlaceMatcher(learned).find_confident_matches(sum(examples, SpeechStats()))
        place = self._registry.store_place(
            place, online_learning.find_duplicates(place, self.places, audio_matches)
        )
        if distance and not ignored:  # a loudspeaker's directivity differs from a mouth's
            for example in subsample_evenly(examples):
                self.range_calibration.add_observation(example, distance, str(place.id))
        self._mark_changed()
        return place

    def rename_place(self, name: str, new_name: str) -> None:
        self._registry.rename_place(name, new_name)
        self._mark_changed()

    def remove_places(self, *names: str) -> None:
        self._registry.remove_places({self._registry.get_by_name(name) for name in names})
        self._mark_changed()

    def _can_learn(self, speech_stats: SpeechStats) -> bool:
        return (
            self.config.learn and self.config.method != "paper" and is_valid_example(speech_stats)
        )

    def _apply_setup_update(self, update: Callable[[], None]) -> None:
        before = self._monitor.get_distrust_reasons()
        update()
        if self._monitor.get_distrust_reasons() != before:
            self._mark_changed()

    def _mark_changed(self) -> None:
        self.revision += 1
        self._monitor.retain_setups({place.setup_id for place in self._registry})
        self._update_trusted_places()

    def _update_trusted_places(self) -> None:
        trusted_ids = {
            setup.id for setup, reason in self._monitor.get_distrust_reasons().items() if not reason
        }
        restorable_ids = set(filter(self._monitor.is_restorable, self._monitor.setups))
        self.places = tuple(place for place in self._registry if place.setup_id in trusted_ids)
        self._trusted_matcher = PlaceMatcher(self.places)
        self._restorable_matcher = PlaceMatcher(
            [p for p in self._registry if p.setup_id in restorable_ids]
        )
        uses_svm = self.config.method == "paper"
        self._svm_match = create_match_function(self.config, self.places) if uses_svm else None
        self.range_calibration.set_trusted_keys({str(place.id) for place in self.places})
