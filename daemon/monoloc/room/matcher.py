"""Open-set place matching: each place gets an independent LLR, for any number of places."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from monoloc.config.schema import PlacesConfig
from monoloc.records import SpeechStats, WeightedSum
from monoloc.room.place import Place
from monoloc.room.place_model import ATF_AXIS_COUNT, PlaceFeatures, load_default_place_model
from monoloc.room.place_templates import PlaceTemplates
from monoloc_kernels.fingerprint import FINGERPRINT_SIZE

SHORTLIST_SIZE = 6  # number of places compared example by example

_CONFIDENT_LLR = 3.0  # rarely reached by speech from another position
_MAX_LLR = 12.0  # the training set is too small to calibrate larger LLRs

_template_cache: WeakKeyDictionary[Place, PlaceTemplates] = WeakKeyDictionary()
_feature_cache: WeakKeyDictionary[SpeechStats, PlaceFeatures | None] = WeakKeyDictionary()


def create_match_function(
    config: PlacesConfig, places: Sequence[Place]
) -> Callable[[SpeechStats], dict[str, float]]:
    """Return the function from speech to LLR per place name, for `config.method`."""
    has_atfs = all(e.atf.mean is not None for place in places for e in place.enrolled_examples)
    if config.method == "paper" and has_atfs:
        from monoloc.room.svm_matcher import SvmMatcher  # scikit-learn takes a second to import

        return SvmMatcher(places).compute_llrs
    return PlaceMatcher(places).compute_llrs


def warm_up() -> None:
    """Load the model and compile the kernels, so that the first match has normal latency."""
    speech_stats = SpeechStats(
        1.0,
        *(
            WeightedSum(np.ones(size, np.float32), 1.0)
            for size in (ATF_AXIS_COUNT, FINGERPRINT_SIZE)
        ),
    )
    if features := load_default_place_model().normalizer.compute_features(speech_stats):
        PlaceTemplates.from_examples([features]).compare_features(
            features, speech_stats.seconds, SHORTLIST_SIZE
        )


def compute_template_llrs(
    templates: PlaceTemplates, features: PlaceFeatures, seconds: float
) -> list[float]:
    """Return the LLR of each template. Those not shortlisted get the lowest LLR, at most 0."""
    rows, comparisons = templates.compare_features(features, seconds, SHORTLIST_SIZE)
    outputs = load_default_place_model().compute_llrs(comparisons).tolist()
    shortlisted = [_MAX_LLR * math.tanh(output / _MAX_LLR) for output in outputs]
    llrs = [min(0.0, *shortlisted)] * len(templates.example_counts)
    for row, llr in zip(rows.tolist(), shortlisted, strict=True):
        llrs[row] = llr
    return llrs


def _get_example_features(example: SpeechStats) -> PlaceFeatures | None:
    """Cached, because each new example replaces its place and all others stay."""
    if example not in _feature_cache:
        _feature_cache[example] = load_default_place_model().normalizer.compute_features(example)
    return _feature_cache[example]


class PlaceMatcher:
    def __init__(self, places: Sequence[Place]) -> None:
        self._places = {place.name: place for place in places}
        self._names = list(self._places)

    def compute_llrs(
        self, speech_stats: SpeechStats, features: PlaceFeatures | None = None
    ) -> dict[str, float]:
        """Return each place's log-likelihood ratio (LLR) against any other position in the room."""
        if not self._names:
            return {}
        features = features or load_default_place_model().normalizer.compute_features(speech_stats)
        if features is None:
            return {}
        llrs = compute_template_llrs(self._templates, features, speech_stats.seconds)
        return dict(zip(self._names, llrs, strict=True))

    def find_confident_matches(self, speech_stats: SpeechStats) -> list[Place]:
        """Return the places whose LLR exceeds `_CONFIDENT_LLR`, in descending order."""
        ranked = sorted(self.compute_llrs(speech_stats).items(), key=lambda scored: -scored[1])
        return [self._places[name] for name, llr in ranked if llr > _CONFIDENT_LLR]

    @cached_property
    def _templates(self) -> PlaceTemplates:
        for place in self._places.values():
            if place not in _template_cache:
                features = filter(None, map(_get_example_features, place.examples))
                _template_cache[place] = PlaceTemplates.from_examples(list(features))
        return PlaceTemplates.from_templates(
            [_template_cache[place] for place in self._places.values()]
        )
