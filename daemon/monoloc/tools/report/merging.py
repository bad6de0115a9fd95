"""Agglomerative merging of clusters into people, by a linear model of each pair of clusters."""

from copy import copy
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.audio.voice_model import load_default_voice_model
from monoloc.records import Float64Array
from monoloc.tools.report.segments import SegmentFeatures, Segments, normalize_rows, sum_voice_stats

_ARCHIVE = ArchiveFormat("merge model", version=1)
_TIMBRE_AXES = slice(8, 24)  # the envelope's minor axes, which add most to the voice model
_MAX_ADJACENT_INDEX_STEP = 3
# A small cluster may hold only some phones, which the voice model takes for another voice.
_VOICE_LLR_LIMIT_PER_SEGMENT = 0.1


class ClusterSet:
    """The statistics of the clusters that are the MAP choice of a segment in `posteriors`."""

    def __init__(
        self, segments: Segments, features: SegmentFeatures, posteriors: Float64Array
    ) -> None:
        used_clusters, labels = np.unique(posteriors.argmax(axis=1), return_inverse=True)
        one_hot = np.eye(len(used_clusters), dtype=np.float32)[labels]
        self.membership = np.eye(posteriors.shape[1])[:, used_clusters]
        """One-hot, shape (columns of `posteriors`, clusters)."""
        self._counts = one_hot.sum(axis=0)
        self._timbre_sums = one_hot.T @ features.timbres[:, _TIMBRE_AXES]
        templates = normalize_rows(one_hot.T @ features.fingerprints)
        self.cosines = templates @ templates.T
        """The similarity of the fingerprints of each pair."""
        # A talker who leans or turns changes cluster in mid-turn more often than chance.
        is_adjacent = np.diff(segments["index"]) <= _MAX_ADJACENT_INDEX_STEP
        transitions = one_hot[:-1][is_adjacent].T @ one_hot[1:][is_adjacent]
        self._transitions = transitions + transitions.T
        self._voices = [sum_voice_stats(segments[labels == label]) for label in range(len(self))]
        self._embeddings = list(map(load_default_voice_model().compute_embedding, self._voices))
        self._voice_llrs = np.zeros_like(self.cosines)
        for index in range(len(self)):
            self._update_voice_llrs(index)

    def __len__(self) -> int:
        return len(self._counts)

    def copy(self) -> Self:
        """Return a set that can be merged without changing this one."""
        duplicate = copy(self)
        duplicate.cosines = self.cosines.copy()
        duplicate._voices, duplicate._embeddings = self._voices.copy(), self._embeddings.copy()
        return duplicate

    def compute_pair_terms(self) -> Float64Array:
        """Return the inputs of the merge model, shape (clusters, clusters, terms)."""
        counts, transitions = self._counts, self._transitions * (1 - np.eye(len(self)))
        timbres, exits = self._timbre_sums / counts[:, None], transitions.sum(axis=1)
        smaller_counts = np.minimum.outer(counts, counts)
        terms = (
            np.maximum(self._voice_llrs, -_VOICE_LLR_LIMIT_PER_SEGMENT * smaller_counts),
            self.cosines,
            np.log(np.square(timbres[:, None] - timbres).sum(axis=2) + 0.05),
            np.log(1 / counts + 1 / counts[:, None]),
            np.log((transitions + 0.5) / (smaller_counts + 25)),
            np.log((transitions + 0.5) / (np.outer(exits, exits) / (exits.sum() + 1) + 0.5)),
            np.ones_like(transitions),
        )
        return np.stack(terms, axis=2, dtype=np.float64)

    def find_best_pair(self, weights: Float64Array) -> tuple[int, int, float]:
        """Return the indices, in ascending order, and the score of the best of all pairs."""
        scores = self.compute_pair_terms() @ weights
        scores[np.tri(len(self), dtype=bool)] = -np.inf
        first, second = divmod(int(scores.argmax()), len(self))
        return first, second, float(scores[first, second])

    def merge_pair(self, kept: int, merged: int) -> None:
        """Add the cluster `merged` to `kept`, which must have the lower index."""
        is_remaining = np.arange(len(self)) != merged
        merge_matrix = np.eye(len(self), dtype=np.float32)[is_remaining]
        merge_matrix[kept, merged] = 1
        self.membership = self.membership @ merge_matrix.T
        self._counts = merge_matrix @ self._counts
        self._timbre_sums = merge_matrix @ self._timbre_sums
        self._transitions = merge_matrix @ self._transitions @ merge_matrix.T
        # Single linkage, because one shared position suffices.
        cosines = self.cosines
        cosines[kept] = cosines[:, kept] = np.maximum(cosines[kept], cosines[merged])
        self.cosines = cosines[is_remaining][:, is_remaining]
        self._voices[kept] += self._voices[merged]
        self._embeddings[kept] = load_default_voice_model().compute_embedding(self._voices[kept])
        del self._voices[merged], self._embeddings[merged]
        self._voice_llrs = self._voice_llrs[is_remaining][:, is_remaining]
        self._update_voice_llrs(kept)

    def merge_speakers(self, weights: Float64Array) -> None:
        """Merge the best pair for as long as its score is positive."""
        while (best_pair := self.find_best_pair(weights))[2] > 0:
            self.merge_pair(*best_pair[:2])

    def _update_voice_llrs(self, index: int) -> None:
        """The LLR of a pair is 0 if either cluster has no voiced speech."""
        if (query := self._embeddings[index]) is not None:
            is_voiced = [embedding is not None for embedding in self._embeddings]
            references = [embedding for embedding in self._embeddings if embedding is not None]
            llrs = load_default_voice_model().compute_llrs(query, references)
            self._voice_llrs[index, is_voiced] = self._voice_llrs[is_voiced, index] = llrs


def save_merge_weights(path: Path, weights: Float64Array) -> None:
    _ARCHIVE.save(path, {"weights": weights}, {})


def load_merge_weights(path: Path) -> Float64Array:
    return _ARCHIVE.load(path)[0]["weights"]


@cache
def load_default_merge_weights() -> Float64Array:
    return load_merge_weights(MODELS_DIRECTORY / "merge.npz")
