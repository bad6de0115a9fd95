"""Measures the CPU time of each stage on a file, unpaced and on one thread."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import cv2
import numpy as np
import zmq

from monoloc.config.schema import Config
from monoloc.lab.benchmark.inputs import FPS, FULL_HD, HD, BenchmarkInputs
from monoloc.lab.benchmark.result import CORE_PERCENT, BenchmarkResult, measure_cpu_s
from monoloc.lab.benchmark.yunet import YunetTimer
from monoloc.lab.evaluation.decoder_speed import time_decoders
from monoloc.media.reader import MediaReader
from monoloc.pipeline.envelope import EnvelopeBuilder
from monoloc.pipeline.localizer import Localizer
from monoloc.pipeline.replay import fuse_observation
from monoloc.pipeline.stages import Pipeline
from monoloc.pipeline.warmup import warm_up_pipeline
from monoloc.records import SAMPLE_RATE_HZ, Frame, Image, Observation
from monoloc.room.memory import RoomMemory
from monoloc.service.publisher import open_socket
from monoloc.vision.detection.fourier_hog import FourierHogDetector
from monoloc.vision.mouth_motion import MouthMotionEstimator

Result = TypeVar("Result")

CONFIG = Config()
MIN_FACE_PX = 24
_CHUNK_SAMPLES = 320
BUDGET_PERCENT = {
    "decoding": 1.0,
    "detector and tracks": 1.8,
    "mouths": 0.6,
    "audio with all cues": 1.2,
    "fusion and publishing": 0.4,
}


def measure_stage_percents(path: Path) -> dict[str, float]:
    """Return the percentage of one core for each stage of `BUDGET_PERCENT`."""
    cpu_s: dict[str, float] = defaultdict(float)

    def time_call(stage: str, function: Callable[..., Result], *arguments: object) -> Result:
        start_s = time.thread_time()
        result = function(*arguments)
        cpu_s[stage] += time.thread_time() - start_s
        return result

    def publish_events(observation: Observation) -> None:
        for timed_payload in fuse_observation(pipeline.fusion, observation):
            socket.send(envelope_builder.build_event(*timed_payload).model_dump_json().encode())

    reader, pipeline = MediaReader(path), Pipeline(CONFIG, RoomMemory(CONFIG.places))
    warm_up_pipeline(pipeline)
    items = reader.read_interleaved()
    envelope_builder, mouths = EnvelopeBuilder(None, False, float), MouthMotionEstimator()
    with open_socket(zmq.PUB, 1) as socket:
        while item := time_call("decoding", next, items, None):
            if isinstance(item, Frame):
                video = time_call("detector and tracks", pipeline.video.process_frame, item)
                time_call("fusion and publishing", publish_events, video)
                boxes = {track.id: track.box for track in video.tracks}
                time_call("mouths", mouths.measure_openings, item.gray, item.time_s, boxes)
            else:
                for audio in time_call("audio with all cues", pipeline.audio.process_block, item):
                    time_call("fusion and publishing", publish_events, audio)
    cpu_s["detector and tracks"] -= cpu_s["mouths"]  # the video stage includes the same work
    return {stage: 100 * cpu_s[stage] / (reader.duration_s or 1) for stage in BUDGET_PERCENT}


def benchmark_clip(
    workload: str,
    path: Path,
    yunet: YunetTimer | None,
    target: float | None = None,
    *,
    by_stage: bool = False,
) -> Iterator[BenchmarkResult]:
    """Yield the faster of two runs. The peer decodes the clip and runs YuNet on every frame."""
    percents = min(map(measure_stage_percents, (path, path)), key=lambda run: sum(run.values()))
    reader, peer_percent = MediaReader(path), None
    if yunet and reader.has_video:
        detection_s = yunet.measure_detection_s(next(reader.read_frames()).gray)
        peer_percent = percents["decoding"] + 100 * detection_s * (reader.fps or FPS)
    total = sum(percents.values())
    yield BenchmarkResult(workload, total, CORE_PERCENT, target, "decoding and YuNet", peer_percent)
    if by_stage:
        for stage, budget in BUDGET_PERCENT.items():
            name = f"of which {stage}"
            yield BenchmarkResult(name, percents[stage], CORE_PERCENT, target and budget)


def benchmark_pipeline(
    inputs: BenchmarkInputs, yunet: YunetTimer | None
) -> Iterator[BenchmarkResult]:
    meeting = inputs.write_meeting()
    yield from benchmark_clip("pipeline, 640x480, three people", meeting, yunet, 5, by_stage=True)
    yield from benchmark_clip("pipeline, 720p", inputs.write_meeting(HD), yunet, 11)
    yield from benchmark_clip("pipeline, 1080p", inputs.write_meeting(FULL_HD), yunet, 20)
    empty_room = inputs.write_empty_room()
    yield from benchmark_clip("pipeline, 640x480, empty and silent", empty_room, yunet, 2.5)
    yield benchmark_localizer(meeting)


def benchmark_localizer(path: Path) -> BenchmarkResult:
    """Push a decoded clip as a robot would: BGR frames, and int16 audio in chunks of 20 ms."""
    reader, cpu_s = MediaReader(path), 0.0
    with Localizer() as localizer:
        for item in reader.read_interleaved():
            if isinstance(item, Frame):
                image = cv2.cvtColor(item.gray, cv2.COLOR_GRAY2BGR)
                cpu_s += measure_cpu_s(partial(localizer.push_frame, image, item.time_s), 1)
                continue
            for first in range(0, len(item.samples), _CHUNK_SAMPLES):
                chunk = (item.samples[first : first + _CHUNK_SAMPLES] * 32767).astype(np.int16)
                time_s = item.start_s + first / SAMPLE_RATE_HZ
                cpu_s += measure_cpu_s(
                    partial(localizer.push_audio, chunk, SAMPLE_RATE_HZ, time_s), 1
                )
    percent = 100 * cpu_s / (reader.duration_s or 1)
    return BenchmarkResult("Localizer, 640x480, three people", percent, CORE_PERCENT)


def benchmark_kernels(
    inputs: BenchmarkInputs, yunet: YunetTimer | None
) -> Iterator[BenchmarkResult]:
    frame = next(MediaReader(inputs.write_meeting()).read_frames())
    yield benchmark_detection("full scan of a simulated 640x480 frame", [frame.gray], yunet)
    photos = inputs.load_photos()
    yield benchmark_detection(f"detect, mean of {len(photos)} photographs", photos, yunet)
    monoloc_ms, peer_ms = time_decoders(inputs.render_speech())
    yield BenchmarkResult(
        "ATF of a second of speech", monoloc_ms, "ms", peer_ms / 30, "hmmlearn", peer_ms
    )


def benchmark_detection(
    workload: str, images: Sequence[Image], yunet: YunetTimer | None
) -> BenchmarkResult:
    """Return the mean time per image to detect faces of `MIN_FACE_PX` and larger."""
    detect = partial(FourierHogDetector.load(CONFIG.detector).detect, min_size_px=MIN_FACE_PX)
    monoloc_ms = 1000 * fmean(measure_cpu_s(partial(detect, gray), repeats=7) for gray in images)
    peer_ms = 1000 * fmean(map(yunet.measure_detection_s, images)) if yunet else None
    name = f"{workload}, from {MIN_FACE_PX} px"
    return BenchmarkResult(name, monoloc_ms, "ms", peer_ms and peer_ms / 2, "YuNet", peer_ms)
