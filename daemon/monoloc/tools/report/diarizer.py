"""Offline diarization in bounded memory: who spoke when, from audio observations alone.

Speech is clustered in blocks. A bounded sample of each earlier speaker's segments, the anchors,
is clustered again with every block, which carries identities from one block to the next.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from monoloc.records import STEP_S, AudioObservation, Float64Array
from monoloc.tools.report.clustering import cluster_speakers
from monoloc.tools.report.model import ReportTurn
from monoloc.tools.report.segments import (
    SEGMENT_DTYPE,
    SEGMENT_STEPS,
    Segments,
    generate_segments,
)

BLOCK_SEGMENTS = 4500  # 15 minutes of speech
MAX_PAUSE_S = 1.0
MIN_TURN_S = 0.2

_MAX_ANCHORED_SPEAKERS = 16
_ANCHOR_RUN_SEGMENTS, _ANCHOR_RUN_COUNT = 20, 12
_MAX_ANCHOR_COUNT = _ANCHOR_RUN_SEGMENTS * _ANCHOR_RUN_COUNT
_MIN_MATCH_FRACTION, _MIN_MERGE_FRACTION = 0.25, 0.75  # of a speaker's anchors
_FEATURE_LAG_STEPS = 2  # the fingerprint's window trails the step
_ONSET_LAG_STEPS = 1  # of the VAD


def diarize_audio(
    observations: Iterable[AudioObservation], block_segments: int = BLOCK_SEGMENTS
) -> list[ReportTurn]:
    """Return all turns. Those of two speakers can overlap."""
    diarizer, rows = _BlockDiarizer(), generate_segments(observations)
    while len(segments := np.fromiter(islice(rows, block_segments), SEGMENT_DTYPE)):
        diarizer.process_block(segments)
    return diarizer.list_turns()


class _BlockDiarizer:
    def __init__(self) -> None:
        self._anchors: dict[int, Segments] = {}  # by speaker id, the most recently active last
        self._speaker_ids = count()
        self._intervals: dict[int, list[list[int]]] = defaultdict(list)  # start and stop steps

    def list_turns(self) -> list[ReportTurn]:
        return [
            ReportTurn(max(start - _ONSET_LAG_STEPS, 0) * STEP_S, stop * STEP_S, speaker_id)
            for speaker_id, intervals in self._intervals.items()
            for start, stop in intervals
            if stop - start >= round(MIN_TURN_S / STEP_S)
        ]

    def process_block(self, segments: Segments) -> None:
        all_posteriors = cluster_speakers(np.concatenate((*self._anchors.values(), segments)))
        anchor_posteriors, posteriors = np.split(all_posteriors, [-len(segments)])
        speaker_ids = self._match_speakers(anchor_posteriors)
        labels = posteriors.argmax(axis=1)
        # A pause is bridged even if another speaker speaks in it, which makes their turns overlap.
        for step, cluster in _label_steps(segments, labels):
            self._add_interval(speaker_ids[cluster], step, step + 1)
        for cluster in np.unique(labels):
            self._update_anchors(speaker_ids[cluster], segments[labels == cluster])

    def _add_interval(self, speaker_id: int, start: int, stop: int) -> None:
        intervals = self._intervals[speaker_id]
        if intervals and start - intervals[-1][1] <= round(MAX_PAUSE_S / STEP_S):
            intervals[-1][1] = max(intervals[-1][1], stop)
        else:
            intervals.append([start, stop])

    def _match_speakers(self, anchor_posteriors: Float64Array) -> list[int]:
        """Return each cluster's speaker id: that of its anchors, or else a new one.

        A speaker with little speech is merged into the cluster that has most of their anchors.
        """
        speaker_ids = [next(self._speaker_ids) for _ in range(anchor_posteriors.shape[1])]
        if not self._anchors:
            return speaker_ids
        anchored_ids, counts = list(self._anchors), list(map(len, self._anchors.values()))
        votes = np.add.reduceat(anchor_posteriors, np.cumsum([0, *counts[:-1]]))
        for row, cluster in zip(*linear_sum_assignment(votes, maximize=True), strict=True):
            if votes[row, cluster] > _MIN_MATCH_FRACTION * counts[row]:
                speaker_ids[cluster] = anchored_ids[row]
        for speaker_id, anchor_count, row_votes in zip(anchored_ids, counts, votes, strict=True):
            is_absorbed = row_votes.max() > _MIN_MERGE_FRACTION * anchor_count
            if speaker_id not in speaker_ids and anchor_count < _MAX_ANCHOR_COUNT and is_absorbed:
                self._merge_speaker(speaker_ids[row_votes.argmax()], speaker_id)
        return speaker_ids

    def _merge_speaker(self, kept_id: int, merged_id: int) -> None:
        self._update_anchors(kept_id, self._anchors.pop(merged_id))
        intervals = self._intervals.pop(kept_id, []) + self._intervals.pop(merged_id, [])
        for start, stop in sorted(intervals):
            self._add_interval(kept_id, start, stop)

    def _update_anchors(self, speaker_id: int, segments: Segments) -> None:
        """Keep evenly spaced runs of the speaker's anchors and new `segments`."""
        segments = np.concatenate((self._anchors.pop(speaker_id, segments[:0]), segments))
        runs = np.array_split(segments, _ANCHOR_RUN_COUNT)
        self._anchors[speaker_id] = np.concatenate([run[:_ANCHOR_RUN_SEGMENTS] for run in runs])
        if len(self._anchors) > _MAX_ANCHORED_SPEAKERS:
            del self._anchors[next(iter(self._anchors))]


def _label_steps(segments: Segments, labels: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
    """Yield the index and the cluster of each speech step, in time order."""
    rows, offsets = np.nonzero(segments["is_speech"])
    steps = segments["index"][rows] * SEGMENT_STEPS + offsets
    lagged_rows = np.minimum(
        rows + (offsets + _FEATURE_LAG_STEPS) // SEGMENT_STEPS, len(segments) - 1
    )
    rows = np.where(
        segments["index"][lagged_rows] - segments["index"][rows] == 1, lagged_rows, rows
    )
    return zip(steps.tolist(), labels[rows].tolist(), strict=True)
