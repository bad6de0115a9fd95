"""Runs the pipeline in real time, on two threads.

The video thread converts the newest frame to an observation. The fusion thread processes each audio
block, fuses it with the video observations so far and publishes, so audio never waits in a queue.
"""

import gc
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from monoloc.capture.source import AudioSource, Clock, FrameSource
from monoloc.config.schema import Config
from monoloc.errors import InputError
from monoloc.events import CameraHealth, Event, MicrophoneHealth, Payload
from monoloc.fusion.stage import TimedPayload
from monoloc.pipeline import warmup
from monoloc.pipeline.envelope import EnvelopeBuilder
from monoloc.pipeline.health import HealthBuilder
from monoloc.pipeline.stages import Pipeline
from monoloc.records import AudioBlock, VideoObservation
from monoloc.ros.heading import HeadingSource
from monoloc.service.clock import StreamClock
from monoloc.service.control_state import ControlState
from monoloc.service.frame_server import FrameServer
from monoloc.service.load_meter import LoadMeter
from monoloc.service.preview import PreviewServer
from monoloc.service.publisher import open_publisher
from monoloc.service.room_writer import RoomWriter
from monoloc.service.supervisor import Supervisor
from monoloc.vision.stage import VideoStage

OpenSources = Callable[[Clock], tuple[AudioSource | None, FrameSource | None]]
ReadHeadings = Callable[[], list[tuple[float, float]]]  # yaw in degrees, and stream time

STATUS_INTERVAL_S = 1.0
AUDIO_READ_TIMEOUT_S = 0.06  # also bounds the delay of video observations and control requests
AUDIO_TIMEOUT_S = 0.3  # without audio for this long, the stream clock drives fusion
FRAME_READ_TIMEOUT_S = 0.2
MAX_QUEUED_OBSERVATIONS = 30
CPU_LOCK_TIMEOUT_S = 0.008

log = logging.getLogger(__name__)


def run_live(
    config: Config,
    pipeline: Pipeline,
    open_sources: OpenSources,
    *,
    live: bool,
    on_event: Callable[[Event], None] | None = None,
) -> None:
    """Publish until the sources end, SIGINT or SIGTERM. Must be called from the main thread."""
    supervisor = Supervisor()
    runner = LiveRunner(config, pipeline, open_sources, supervisor, live=live, on_event=on_event)
    supervisor.run("fusion", runner.run)


class _AdvisoryLock:
    """Waits briefly for the other thread's step, to avoid contention for the GIL."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire(timeout=CPU_LOCK_TIMEOUT_S)

    def __exit__(self, *_: object) -> None:
        try:  # noqa: SIM105 (`suppress` is slower)
            self._lock.release()
        except RuntimeError:  # it timed out, and so is not the owner
            pass


class LiveRunner:
    """One run, from binding the socket to releasing the devices."""

    def __init__(
        self,
        config: Config,
        pipeline: Pipeline,
        open_sources: OpenSources,
        supervisor: Supervisor,
        *,
        live: bool,
        on_event: Callable[[Event], None] | None = None,
        should_stop: Callable[[], bool] = lambda: False,
        control_state: ControlState | None = None,
        room_writer: RoomWriter | None = None,
    ) -> None:
        self._config = config
        self._pipeline = pipeline
        self._open_sources = open_sources
        self._supervisor = supervisor
        self._live = live
        self._on_event = on_event
        self._should_stop = should_stop
        self._control_state = control_state or ControlState()
        self._room_writer = room_writer
        self._preview = PreviewServer(pipeline.video.orient_and_mask)
        self._frame_server: FrameServer | None = None
        self._health_builder = HealthBuilder(pipeline)
        self._load_meter = LoadMeter()
        self._video_queue: deque[VideoObservation] = deque(maxlen=MAX_QUEUED_OBSERVATIONS)
        self._closing = threading.Event()
        self._cpu_lock = _AdvisoryLock()

    def run(self) -> None:
        """Run the fusion loop on the calling thread."""
        config = self._config
        with ExitStack() as stack:
            # Bind first: it fails early, and subscribers connect during the warm-up.
            self._socket = stack.enter_context(open_publisher(config.publish))
            if config.preview.enabled:
                stack.enter_context(self._preview.serve_frames(config.preview.endpoint))
            if config.frames.enabled:
                self._frame_server = stack.enter_context(FrameServer(config))
            if not self._live:  # playback is paced from the clock's start, so warm up before it
                warmup.prepare_pipeline(self._pipeline, config, log.warning)

            self._clock = StreamClock()
            self._envelope_builder = EnvelopeBuilder(
                config.publish.device, self._live, self._clock.to_unix_time
            )
            self._microphone, self._camera = self._open_sources(self._clock)
            self._sources = [source for source in (self._microphone, self._camera) if source]
            self._control_state.set_sources(self._sources)
            stack.callback(self._control_state.set_sources, [])
            for source in self._sources:
                stack.callback(source.close)
            self._read_headings = self._open_heading_source(stack)
            self._start_and_warm_up()
            # A full collection would stop every thread to traverse the libraries' objects.
            gc.freeze()
            stack.callback(gc.unfreeze)
            if camera := self._camera:
                thread = self._supervisor.spawn_thread(
                    "video", lambda: self._run_video_loop(camera)
                )
                stack.callback(thread.join, 0.5)
                stack.callback(self._closing.set)
            self._run_fusion_loop()
            if self._room_writer:
                self._room_writer.save()

    def _open_heading_source(self, stack: ExitStack) -> ReadHeadings:
        """Select `heading.source` or else the control socket: their origins of yaw differ."""
        has_topic = self._live and self._config.heading.source is not None
        self._control_state.accepts_headings = not has_topic
        if not has_topic:
            return lambda: self._control_state.pop_headings(self._clock.origin_s)
        return stack.enter_context(HeadingSource(self._config, self._clock)).read_pending

    def _start_and_warm_up(self) -> None:
        """Open devices while the kernels load, and report an absent one before any compilation."""
        with _start_concurrently(self._sources):
            is_warm = not self._live or warmup.warm_up_from_cache(self._pipeline)
        if not is_warm:
            warmup.prepare_pipeline(self._pipeline, self._config, log.warning)

    def _is_running(self) -> bool:
        if self._closing.is_set() or self._supervisor.stopping.is_set() or self._should_stop():
            return False
        return not all(source.ended for source in self._sources)

    def _run_video_loop(self, camera: FrameSource) -> None:
        video = self._pipeline.video
        with self._supervisor.monitor_thread() as send_heartbeat:
            while self._is_running() and not camera.ended:
                send_heartbeat()
                if not (frame := camera.read(FRAME_READ_TIMEOUT_S)):
                    continue
                if self._frame_server:
                    self._frame_server.offer_frame(frame, self._clock.to_unix_time(frame.time_s))
                pass_lens_hints(camera, video)
                with self._cpu_lock:
                    start_s = self._clock()
                    observation = video.process_frame(frame)
                    video.record_step_duration(self._clock() - start_s)
                self._video_queue.append(observation)
                if not self._frame_server:
                    camera.skip_until_s = video.next_frame_s
                if self._config.preview.enabled:
                    self._preview.latest = frame

    def _run_fusion_loop(self) -> None:
        audio, fusion = self._pipeline.audio, self._pipeline.fusion
        last_audio_s = status_due_s = 0.0
        with self._supervisor.monitor_thread() as send_heartbeat:
            while self._is_running():
                send_heartbeat()
                block = _read_block(self._microphone)
                self._control_state.run_tasks()
                fusion.suppress_until(self._control_state.suppressed_until_s - self._clock.origin_s)

                with self._cpu_lock:
                    for yaw_deg, time_s in self._read_headings():
                        fusion.process_heading(yaw_deg, time_s)
                    while self._video_queue:
                        video = self._video_queue.popleft()
                        self._health_builder.record_video_observation(video)
                        self._publish_payloads(fusion.process_video(video))
                    for observation in audio.process_block(block) if block else ():
                        self._publish_payloads(fusion.process_audio(observation))
                        last_audio_s = self._clock()
                        self._load_meter.record_latency(last_audio_s - observation.time_s)
                if self._control_state.pop_speaker_reset():  # after the last block before a pause
                    fusion.clear_speakers()

                now_s = self._clock()
                if now_s - last_audio_s > AUDIO_TIMEOUT_S:
                    self._publish_payloads(fusion.advance_clock(now_s))
                if now_s >= status_due_s:
                    earliest_s = now_s - 2 * AUDIO_READ_TIMEOUT_S
                    status_due_s = max(status_due_s, earliest_s) + STATUS_INTERVAL_S
                    self._publish_status(now_s)
                    if self._room_writer:
                        self._room_writer.save_if_due()
        self._publish_payloads(fusion.flush())

    def _publish_status(self, now_s: float) -> None:
        microphone, camera = MicrophoneHealth(state="off"), CameraHealth(state="off")
        if self._microphone:
            microphone = self._microphone.get_health()
        if self._camera:
            camera = self._camera.get_health()
        self._pipeline.fusion.room.bind_devices(microphone.name, None)
        health = self._health_builder.build_payload(now_s, microphone, camera)
        fields = self._load_meter.collect_fields(now_s)
        if self._room_writer and (error := self._room_writer.last_error):
            fields["room"] = health.room.model_copy(update={"detail": error, "save_failed": True})
        if self._config.preview.enabled:
            fields["preview"] = self._config.preview.endpoint
        self._publish_payload(now_s, health.model_copy(update=fields))

    def _publish_payloads(self, payloads: Iterable[TimedPayload]) -> None:
        for time_s, payload in payloads:
            self._publish_payload(time_s, payload)

    def _publish_payload(self, time_s: float, payload: Payload) -> None:
        event = self._envelope_builder.build_event(time_s, payload)
        self._socket.send(event.model_dump_json().encode())
        if self._on_event:
            self._on_event(event)


def pass_lens_hints(camera: FrameSource, video: VideoStage) -> None:
    """Give `video` the camera's name and intrinsics, from which its first frame selects a lens."""
    if video.fov_from is None:
        video.device_name = camera.get_health().name
        video.device_lens = getattr(camera, "lens_info", None)


@contextmanager
def _start_concurrently(sources: Iterable[AudioSource | FrameSource]) -> Iterator[None]:
    """Start `sources` during the block. Raise one `InputError` for all that fail."""

    def start_source(source: AudioSource | FrameSource) -> str | None:
        try:
            source.start()
        except InputError as error:
            return str(error)
        return None

    with ThreadPoolExecutor() as executor:
        results = executor.map(start_source, sources)
        yield
        if errors := list(filter(None, results)):
            raise InputError("; and ".join(errors))


def _read_block(microphone: AudioSource | None) -> AudioBlock | None:
    if microphone and not microphone.ended:
        return microphone.read(AUDIO_READ_TIMEOUT_S)
    time.sleep(AUDIO_READ_TIMEOUT_S)
    return None
