"""Builds a report from a recording: offline diarization, and positions from the fusion stage."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby

from monoloc.audio.stage import AudioStage
from monoloc.fusion.stage import TimedPayload
from monoloc.media.reader import MediaReader
from monoloc.pipeline.envelope import EnvelopeBuilder
from monoloc.pipeline.replay import fuse_observation, generate_observations
from monoloc.pipeline.stages import Pipeline
from monoloc.records import AudioObservation
from monoloc.terminal import track_progress
from monoloc.tools.report.diarizer import diarize_audio
from monoloc.tools.report.event_turns import TurnCollector
from monoloc.tools.report.model import (
    Report,
    ReportTurn,
    find_mode,
    group_by_speaker,
    summarize_turns,
)


def build_recording_report(
    recording: MediaReader, pipeline: Pipeline | None, with_video: bool
) -> Report:
    """Without `pipeline`, only the audio stage runs, and turns have no position."""
    collector, duration_s = TurnCollector(), 0.0
    observations = (
        _run_pipeline(recording, pipeline, with_video, collector)
        if pipeline
        else run_audio_stage(recording)
    )

    def track_observations() -> Iterator[AudioObservation]:
        nonlocal duration_s
        seconds = groupby(observations, lambda observation: int(observation.time_s))
        second_count = math.ceil(recording.duration_s or 0) or None
        for _, steps in track_progress(seconds, "Analyzing", total=second_count):
            for observation in steps:
                duration_s = observation.time_s
                yield observation

    turns = diarize_audio(track_observations())
    return Report(group_by_speaker(locate_turns(turns, collector.flush())), duration_s)


def run_audio_stage(recording: MediaReader) -> Iterator[AudioObservation]:
    stage = AudioStage(with_range=False)
    for block in recording.read_blocks():
        yield from stage.process_block(block)


def _run_pipeline(
    recording: MediaReader, pipeline: Pipeline, with_video: bool, collector: TurnCollector
) -> Iterator[AudioObservation]:
    """Yield the audio observations, and pass the events to `collector`."""
    builder = EnvelopeBuilder(None, False, lambda time_s: time_s)

    def collect_payloads(payloads: Iterable[TimedPayload]) -> None:
        for payload in payloads:
            collector.process_event(builder.build_event(*payload))

    inputs = recording.read_interleaved() if with_video else recording.read_blocks()
    for observation in generate_observations(pipeline, inputs):
        collect_payloads(fuse_observation(pipeline.fusion, observation))
        if isinstance(observation, AudioObservation):
            yield observation
    collect_payloads(pipeline.fusion.flush())


def locate_turns(
    turns: Sequence[ReportTurn], fusion_turns: Sequence[ReportTurn]
) -> list[ReportTurn]:
    """Give `turns` the position of the `fusion_turns`, in time order, that they intersect.

    A turn goes to an ignored source if most of it, or most of its speaker's speech, was ignored.
    """
    intersections = [_intersect_turns(turn, fusion_turns) for turn in turns]
    overlaps_by_identity: dict[Hashable, list[ReportTurn]] = defaultdict(list)
    for turn, overlaps in zip(turns, intersections, strict=True):
        overlaps_by_identity[turn.identity] += overlaps
    ignored_sources = {
        key: _find_ignored_source(overlaps) for key, overlaps in overlaps_by_identity.items()
    }
    located = []
    for turn, overlaps in zip(turns, intersections, strict=True):
        if source := ignored_sources[turn.identity] or _find_ignored_source(overlaps):
            source = source._replace(identity=source.place)
        elif unignored_overlaps := [overlap for overlap in overlaps if not overlap.ignored]:
            source = summarize_turns(unignored_overlaps)._replace(identity=turn.identity)
        located.append((source or turn)._replace(start_s=turn.start_s, end_s=turn.end_s))
    return located


def _intersect_turns(turn: ReportTurn, others: Sequence[ReportTurn]) -> list[ReportTurn]:
    start = bisect_right(others, turn.start_s, key=lambda other: other.end_s)
    stop = bisect_left(others, turn.end_s, key=lambda other: other.start_s)
    return [
        other._replace(start_s=max(other.start_s, turn.start_s), end_s=min(other.end_s, turn.end_s))
        for other in others[start:stop]
    ]


def _find_ignored_source(overlaps: Sequence[ReportTurn]) -> ReportTurn | None:
    """Return the summary of the ignored `overlaps`, if they last longer than the others."""
    if find_mode((overlap.ignored, overlap.duration_s) for overlap in overlaps):
        return summarize_turns([overlap for overlap in overlaps if overlap.ignored])
    return None
