"""Runs hours of simulated meetings through the pipeline, unpaced, to detect resource leaks."""

import math
import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from monoloc.config.schema import CameraConfig, Config
from monoloc.demo.scene import NOISE_DBFS, DemoScene
from monoloc.pipeline.envelope import EnvelopeBuilder
from monoloc.pipeline.replay import replay_inputs
from monoloc.pipeline.stages import Pipeline
from monoloc.records import STEP_S, STEP_SAMPLES, AudioBlock, Frame, get_arrival_time_s
from monoloc.room.memory import RoomMemory
from monoloc.room.store import save_room
from monoloc.terminal import track_progress

MAX_GROWTH = 0.05
SAMPLE_COUNT = 20
MEETING_S = 120  # at the start of each hour
STEPS_PER_DARK_FRAME = 25  # limits the run time
OUTAGE_S = 5
AUDIO_OUTAGE_PERIOD_S, VIDEO_OUTAGE_PERIOD_S = 173, 211  # primes, to vary the phase


@dataclass(frozen=True)
class ResourceUsage:
    resident_mb: float
    threads: int
    descriptors: int

    @classmethod
    def from_pid(cls, pid: int) -> Self:
        process = Path(f"/proc/{pid}")
        pages = int((process / "statm").read_text().split()[1])
        threads, descriptors = (len(list((process / kind).iterdir())) for kind in ("task", "fd"))
        return cls(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, threads, descriptors)


@dataclass
class SoakReport:
    """The lines of a report, and whether any check failed."""

    lines: list[str] = field(default_factory=list)
    failed: bool = False

    def add_line(self, line: str, *, passed: bool = True) -> None:
        self.lines.append(line if passed else f"{line}  FAILED")
        self.failed |= not passed

    def add_resource_usage(self, usage_samples: list[ResourceUsage]) -> None:
        first_usage, last_usage = usage_samples[0], usage_samples[-1]
        peak_mb = max(usage.resident_mb for usage in usage_samples)
        growth = peak_mb / first_usage.resident_mb - 1
        self.add_line(
            f"memory: {first_usage.resident_mb:.1f} MB at first, "
            f"{last_usage.resident_mb:.1f} at last, {peak_mb:.1f} at most ({growth:+.1%})",
            passed=growth <= MAX_GROWTH,
        )
        for kind in "threads", "descriptors":
            before, after = getattr(first_usage, kind), getattr(last_usage, kind)
            self.add_line(f"{kind}: {before} at first, {after} at last", passed=after <= before)


def run_accelerated_soak(hours: float) -> SoakReport:
    """Sample the usage `SAMPLE_COUNT` times, each after saving the room memory."""
    config = Config(camera=CameraConfig(fov_deg=DemoScene.fov_deg))
    pipeline = Pipeline(config, RoomMemory(config.places))
    inputs = _insert_outages(_generate_hours(math.ceil(hours)))
    payloads = replay_inputs(pipeline, inputs)
    envelope_builder = EnvelopeBuilder(None, False, float)
    event_count, usage_samples = 0, []
    with tempfile.TemporaryDirectory() as directory:
        for sample in track_progress(range(1, SAMPLE_COUNT + 1), "accelerated soak"):
            for time_s, payload in payloads:
                envelope_builder.build_event(time_s, payload).model_dump_json()
                event_count += 1
                if time_s >= hours * 3600 * sample / SAMPLE_COUNT:
                    break
            save_room(Path(directory), pipeline.fusion.room.create_snapshot())
            usage_samples.append(ResourceUsage.from_pid(os.getpid()))
    report = SoakReport()
    place_count = len(pipeline.fusion.room.get_health().places)
    report.add_line(f"{hours:g} hours of media: {event_count} events, {place_count} places learned")
    report.add_resource_usage(usage_samples)
    return report


def _generate_hours(count: int) -> Iterator[AudioBlock | Frame]:
    """Yield `count` hours, each a meeting from a different offset and then a dark, empty room."""
    for hour in range(count):
        for sensor_input in DemoScene(MEETING_S, start_s=7 * hour).generate_interleaved():
            if isinstance(sensor_input, Frame):
                yield replace(sensor_input, time_s=3600 * hour + sensor_input.time_s)
            else:
                yield replace(sensor_input, start_s=3600 * hour + sensor_input.start_s)
        yield from _generate_empty_room(3600 * hour + MEETING_S, 3600 * (hour + 1))


def _generate_empty_room(start_s: float, end_s: float) -> Iterator[AudioBlock | Frame]:
    rng = np.random.default_rng(round(start_s))
    noise = rng.normal(0, 10 ** (NOISE_DBFS / 20), (251, STEP_SAMPLES)).astype(np.float32)
    dark_images = rng.integers(0, 4, (7, 480, 640), np.uint8)
    for step in range(round(start_s / STEP_S), round(end_s / STEP_S)):
        if step % STEPS_PER_DARK_FRAME == 0:
            yield Frame(dark_images[step % len(dark_images)], step * STEP_S)
        yield AudioBlock(noise[step % len(noise)], step * STEP_S)


def _insert_outages(inputs: Iterable[AudioBlock | Frame]) -> Iterator[AudioBlock | Frame]:
    is_after_gap = False
    for sensor_input in inputs:
        if isinstance(sensor_input, Frame):
            if -get_arrival_time_s(sensor_input) % VIDEO_OUTAGE_PERIOD_S > OUTAGE_S:
                yield sensor_input
        elif -get_arrival_time_s(sensor_input) % AUDIO_OUTAGE_PERIOD_S > OUTAGE_S:
            yield replace(sensor_input, after_gap=is_after_gap)
            is_after_gap = False
        else:
            is_after_gap = True
