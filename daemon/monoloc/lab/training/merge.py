"""Fits the weights with which `monoloc report` merges clusters into people.

A logistic regression on pairs of clusters gives the initial weights. Merging is greedy, and one
wrong merge can cost minutes of speech, so the cross-entropy method then minimizes the confusion
that remains after all merges.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.linear_model import LogisticRegression

from monoloc.errors import InputError
from monoloc.lab.data.speaker_labels import BoolArray, StepLabels, read_labels
from monoloc.media.reader import MediaReader
from monoloc.records import Float64Array
from monoloc.terminal import track_progress
from monoloc.tools.report.clustering import MIN_SEGMENT_COUNT, overcluster_segments
from monoloc.tools.report.diarizer import BLOCK_SEGMENTS
from monoloc.tools.report.merging import ClusterSet
from monoloc.tools.report.recording import run_audio_stage
from monoloc.tools.report.segments import (
    SEGMENT_DTYPE,
    SEGMENT_STEPS,
    Segments,
    compute_segment_features,
    generate_segments,
)

_PART_COUNTS = 1, 2, 16  # each meeting is used whole, in halves, and as short recordings
_SAMPLE_COUNT, _ELITE_COUNT = 24, 5  # of weight vectors, in each iteration
_FIRST_SIGMA, _LAST_SIGMA = 1.0, 0.25  # of the score of a pair near the decision boundary


class Excerpt(NamedTuple):
    """Part of a meeting, in more clusters than there are people."""

    clusters: ClusterSet
    overlaps: Float64Array  # the speech steps of each person in each cluster


def read_excerpts(path: Path) -> Iterator[Excerpt]:
    """Yield the excerpts of the first block of the recording at `path`."""
    intervals, _ = read_labels(path)
    rows = generate_segments(run_audio_stage(MediaReader(path)))
    segments = np.fromiter(islice(rows, BLOCK_SEGMENTS), SEGMENT_DTYPE)
    if len(segments) < MIN_SEGMENT_COUNT:
        raise InputError(f"{path} has too little speech to cluster")
    step_count = (segments["index"][-1] + 1) * SEGMENT_STEPS
    speaking = StepLabels(intervals, (), step_count).speaking
    for part_count in _PART_COUNTS:
        for part in np.array_split(segments, part_count):
            if len(part) >= MIN_SEGMENT_COUNT:
                yield _create_excerpt(part, speaking)


def _create_excerpt(segments: Segments, speaking: BoolArray) -> Excerpt:
    features = compute_segment_features(segments)
    posteriors = overcluster_segments(segments, features)
    step_counts = speaking.reshape(len(speaking), -1, SEGMENT_STEPS).sum(axis=2)
    one_hot = np.eye(posteriors.shape[1])[posteriors.argmax(axis=1)]
    overlaps = step_counts[:, segments["index"]] @ one_hot
    return Excerpt(ClusterSet(segments, features, posteriors), overlaps)


def fit_merge_weights(excerpts: Sequence[Excerpt], iteration_count: int) -> Float64Array:
    pairs = [pair for excerpt in excerpts for pair in _label_pairs(excerpt)]
    if len({is_same for _, is_same in pairs}) < 2:
        raise InputError("the meetings need two speakers, and one who is split into two clusters")
    terms, is_same = map(np.array, zip(*pairs, strict=True))
    regression = LogisticRegression(C=1e4, fit_intercept=False, solver="newton-cholesky")
    weights: Float64Array = regression.fit(terms, is_same).coef_[0]
    variances = regression.predict_proba(terms).prod(axis=1)
    covariance = np.linalg.pinv((terms.T * variances) @ terms / variances.sum()) / len(weights)
    return _minimize_confusion(excerpts, weights, covariance, iteration_count)


def _minimize_confusion(
    excerpts: Sequence[Excerpt], mean: Float64Array, covariance: Float64Array, iteration_count: int
) -> Float64Array:
    """Return the best of all samples. Each iteration samples around the mean of the elite."""
    rng = np.random.default_rng(0)
    elite = [(compute_confusion(excerpts, mean), mean)]
    sigmas = np.geomspace(_FIRST_SIGMA, _LAST_SIGMA, iteration_count)
    for sigma in track_progress(sigmas, "Minimizing confusion"):
        samples = rng.multivariate_normal(mean, sigma**2 * covariance, _SAMPLE_COUNT)
        elite += [(compute_confusion(excerpts, sample), sample) for sample in samples]
        elite = sorted(elite, key=itemgetter(0))[:_ELITE_COUNT]
        mean = np.mean([weights for _, weights in elite], axis=0)
    return elite[0][1]


def compute_confusion(excerpts: Sequence[Excerpt], weights: Float64Array) -> float:
    """Return the fraction of speech that merging with `weights` loses against ideal merging."""
    lost_steps = 0.0
    for initial_clusters, overlaps in excerpts:
        clusters = initial_clusters.copy()
        clusters.merge_speakers(weights)
        merged_overlaps = overlaps @ clusters.membership
        matches = linear_sum_assignment(merged_overlaps, maximize=True)
        lost_steps += overlaps.max(axis=0).sum() - merged_overlaps[matches].sum()
    return lost_steps / sum(float(excerpt.overlaps.sum()) for excerpt in excerpts)


def _label_pairs(excerpt: Excerpt) -> Iterator[tuple[Float64Array, bool]]:
    """Yield the terms of every pair and whether it is one person, before each correct merge."""
    clusters = excerpt.clusters.copy()
    while len(clusters) > 1:
        people = (excerpt.overlaps @ clusters.membership).argmax(axis=0)
        firsts, seconds = np.triu_indices(len(clusters), 1)
        is_same = people[firsts] == people[seconds]
        yield from zip(clusters.compute_pair_terms()[firsts, seconds], is_same, strict=True)
        if not is_same.any():
            return
        best = np.where(is_same, clusters.cosines[firsts, seconds], -np.inf).argmax()
        clusters.merge_pair(firsts[best], seconds[best])
