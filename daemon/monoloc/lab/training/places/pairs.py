"""Generates training pairs of a place and speech from the same or another position."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from monoloc.lab.training.places.positions import POSITION_COUNT
from monoloc.lab.training.places.sessions import Session, Utterance
from monoloc.records import Float32Array, SpeechStats, WeightedSum
from monoloc.room.place_model import FeatureNormalizer, PlaceFeatures
from monoloc.room.place_templates import PlaceTemplates
from monoloc.terminal import track_progress
from monoloc_kernels.fingerprint import FINE_STRUCTURE_BINS

# The priors that the LLRs assume: how often the speaker is the one who enrolled the place, in
# matching and in non-matching pairs.
_SAME_SPEAKER_MATCH_PRIOR, _SAME_SPEAKER_MISMATCH_PRIOR = 0.65, 0.15
# Training rooms are symmetric more often than real ones. With every mirrored position as a
# negative, a match would need a similarity that noisy speech never reaches.
_MIRRORED_KEEP_PROBABILITY = 1 / 3
_INTERFERENCE_PROBABILITY = 0.3  # of a query having an interferer mixed in
_ROUNDS_PER_SESSION = 8


def generate_comparisons(
    sessions: Sequence[Session], normalizer: FeatureNormalizer, rng: np.random.Generator
) -> tuple[Float32Array, np.ndarray]:
    """Return comparison vectors, and whether each pair has the same position."""
    inputs, labels = [], []
    for index, session in enumerate(track_progress(sessions, "Comparing")):
        features = {
            utterance: _compute_features(normalizer, utterance.stats) for utterance in session
        }
        other_session = sessions[index - 1]
        for _ in range(_ROUNDS_PER_SESSION):
            enrollments = [
                _sample_enrollment(session, position, rng) for position in range(POSITION_COUNT)
            ]
            templates = PlaceTemplates.from_templates(
                [
                    PlaceTemplates.from_examples([features[utterance] for utterance in enrollment])
                    for enrollment in enrollments
                ]
            )
            enrolled_speakers = [
                {utterance.speaker for utterance in utterances} for utterances in enrollments
            ]
            used = set(itertools.chain(*enrollments))
            for utterance, stats in _sample_queries(
                [utterance for utterance in session if utterance not in used], rng
            ):
                if rng.random() < _INTERFERENCE_PROBABILITY:
                    stats = _add_interference(
                        stats, other_session[rng.integers(len(other_session))].stats, rng
                    )
                positions, rows = templates.compare_features(
                    _compute_features(normalizer, stats), stats.seconds, POSITION_COUNT
                )
                inputs.append(rows)
                labels += [
                    (
                        position == utterance.position,
                        position // 2 == utterance.position // 2,
                        utterance.speaker in enrolled_speakers[position],
                    )
                    for position in positions.tolist()
                ]
    is_match, is_mirrored, is_same_speaker = np.array(labels).T
    is_negative = ~is_match & (
        ~is_mirrored | (rng.random(len(is_match)) < _MIRRORED_KEEP_PROBABILITY)
    )
    kept = np.concatenate(
        [
            _subsample_rows(
                np.flatnonzero(is_match), is_same_speaker, _SAME_SPEAKER_MATCH_PRIOR, rng
            ),
            _subsample_rows(
                np.flatnonzero(is_negative), is_same_speaker, _SAME_SPEAKER_MISMATCH_PRIOR, rng
            ),
        ]
    )
    return np.concatenate(inputs)[kept], is_match[kept]


def _compute_features(normalizer: FeatureNormalizer, stats: SpeechStats) -> PlaceFeatures:
    features = normalizer.compute_features(stats)
    assert features, "every utterance contains speech"
    return features


def _sample_enrollment(
    session: Session, position: int, rng: np.random.Generator
) -> list[Utterance]:
    """Return a run of the position's utterances. The later ones are by visitors."""
    utterances = [utterance for utterance in session if utterance.position == position]
    count = rng.choice([1, 2, 3, 5, 8, 12, 16, 19, 26])
    start = rng.integers(max(1, min(len(utterances), 24) - count))
    return utterances[start : start + count]


def _sample_queries(
    utterances: Sequence[Utterance], rng: np.random.Generator
) -> Iterator[tuple[Utterance, SpeechStats]]:
    """Yield queries from one step to several seconds long, a tenth of them without the ATF."""
    for index, utterance in enumerate(utterances):
        run = utterances[index : index + int(rng.integers(2, 7))]
        longer = [
            following.stats
            for following in run
            if (following.position, following.speaker) == (utterance.position, utterance.speaker)
        ]
        stats = [*utterance.segments, utterance.stats, sum(longer, SpeechStats())][rng.integers(5)]
        yield utterance, replace(stats, atf=WeightedSum()) if rng.random() < 0.1 else stats


def _add_interference(
    stats: SpeechStats, other: SpeechStats, rng: np.random.Generator
) -> SpeechStats:
    """Mix the spectral fine structure of `other` into `stats`, with a weight for each band."""
    levels = (rng.uniform(0.2, 0.7) + rng.normal(0, 0.2, 5)).clip(0, 0.95)
    weights = np.interp(np.linspace(0, 4, FINE_STRUCTURE_BINS), range(5), levels)
    mixed, noise = np.array(stats.fingerprint.mean), np.array(other.fingerprint.mean)
    mixed[:FINE_STRUCTURE_BINS] += weights * (noise - mixed)[:FINE_STRUCTURE_BINS]
    return replace(stats, fingerprint=WeightedSum(mixed, 1.0))


def _subsample_rows(
    rows: np.ndarray, marked: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the largest random subset of `rows` in which `fraction` are `marked`."""
    marked_rows, unmarked_rows = (
        rng.permutation(rows[marked[rows]]),
        rng.permutation(rows[~marked[rows]]),
    )
    total = min(len(marked_rows) / fraction, len(unmarked_rows) / (1 - fraction))
    return np.concatenate(
        (marked_rows[: int(total * fraction)], unmarked_rows[: int(total * (1 - fraction))])
    )
