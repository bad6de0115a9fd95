"""The live runner on paced input, in this process."""

import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import cv2
import numba
import numpy as np
import pytest
import zmq

from monoloc.audio.stage import process_clip
from monoloc.capture.playback import AudioPlayback, VideoPlayback
from monoloc.config.schema import Config
from monoloc.demo.scene import DemoScene
from monoloc.errors import InputError, MonolocError
from monoloc.pipeline.stages import Pipeline
from monoloc.pipeline.warmup import warm_up_from_cache, warm_up_pipeline
from monoloc.records import Frame, SpeechStats, VideoObservation
from monoloc.room.memory import RoomMemory
from monoloc.room.store import load_room
from monoloc.service.control_handler import ControlHandler, Request
from monoloc.service.control_state import ControlState
from monoloc.service.live_runner import LiveRunner, run_live
from monoloc.service.preview import PreviewServer
from monoloc.service.room_writer import RoomWriter
from monoloc.service.supervisor import Supervisor
from support.mock_daemon import TIMEOUT_S, wait_until


def run_scene(tmp_path, seconds, process_frame=None, on_event=None):
    config = Config(
        publish={"endpoint": f"ipc://{tmp_path}/e"}, camera={"fov_deg": DemoScene.fov_deg}
    )
    pipeline = Pipeline(config, RoomMemory(config.places))
    pipeline.warm_up()
    pipeline.warm_up = lambda: None
    pipeline.video.process_frame = process_frame or pipeline.video.process_frame
    scene = DemoScene(seconds, start_s=0.8)

    def open_sources(clock):
        return AudioPlayback(scene.generate_blocks(), clock), VideoPlayback(
            scene.generate_frames((320, 240)), clock
        )

    run_live(config, pipeline, open_sources, live=False, on_event=on_event)


def test_audio_is_processed_while_the_video_thread_is_blocked(tmp_path):
    events, speech_detected = [], threading.Event()

    def block_until_speech(frame):
        speech_detected.wait()
        return VideoObservation(frame.time_s, ())

    def record_event(event):
        events.append(event)
        if event.type == "location" and event.stream_time > 1:
            speech_detected.set()

    run_scene(tmp_path, 2.2, block_until_speech, record_event)
    assert [event.seq for event in events] == list(range(len(events)))
    assert events[0].type == "status"
    assert [event for event in events if event.type == "location"][-1].speaking is False
    event_types = [event.type for event in events]
    assert event_types.index("location") < event_types.index("tracks")


def test_stage_exception_ends_the_run_and_frees_the_endpoint(tmp_path):
    for _ in range(2):
        with pytest.raises(MonolocError, match="the video thread died: ZeroDivisionError"):
            run_scene(tmp_path, 60, lambda frame: 1 / 0)
        wait_until(lambda: "fusion" not in [thread.name for thread in threading.enumerate()])


@contextmanager
def start_runner(tmp_path, **tables):
    """Yield a running pipeline without a microphone, and a function that sends it a request."""
    config = Config(publish={"endpoint": f"ipc://{tmp_path}/e"}, **tables)
    pipeline, state = Pipeline(config, RoomMemory(config.places)), ControlState()
    pipeline.fusion = Mock(wraps=(fusion := pipeline.fusion), suppressed=False, camera_lag_s=None)
    pipeline.fusion.room = fusion.room
    pipeline.video.process_frame = lambda frame: VideoObservation(frame.time_s, ())
    pipeline.warm_up = lambda: None
    frames = (Frame(np.zeros((48, 64), np.uint8), index / 25) for index in count())

    def open_sources(clock):
        camera = VideoPlayback(frames, clock)
        camera.lens_info = "intrinsics"
        return None, camera

    def send_request(command, **fields):
        handler.handle_request(Request(command=command, **fields), "client")

    supervisor, handler = Supervisor(), ControlHandler(state, None, dict, dict, tmp_path)
    runner = LiveRunner(config, pipeline, open_sources, supervisor, live=True, control_state=state)
    with ThreadPoolExecutor() as executor:
        future = executor.submit(runner.run)
        try:
            wait_until(lambda: future.done() or pipeline.fusion.process_video.called)
            yield pipeline, send_request
        finally:
            supervisor.stopping.set()
            future.result()


def test_lens_info_and_control_headings_reach_the_stages(tmp_path):
    with start_runner(tmp_path) as (pipeline, send_request):
        send_request("heading", yaw_deg=10), send_request("heading", yaw_deg=-400)
        wait_until(lambda: pipeline.fusion.process_heading.call_count == 2)
        with pytest.raises(InputError, match="requires yaw_deg"):
            send_request("heading")
    first, second = (call.args for call in pipeline.fusion.process_heading.call_args_list)
    assert (first[0], second[0]) == (10, -400)
    assert 0 < first[1] <= second[1] < TIMEOUT_S
    assert pipeline.video.device_lens == "intrinsics"


def test_heading_source_replaces_the_control_socket(tmp_path, monkeypatch):
    source = SimpleNamespace(read_pending=lambda: [(30.0, 0.5)])
    monkeypatch.setattr("monoloc.service.live_runner.HeadingSource", lambda *_: nullcontext(source))
    with start_runner(tmp_path, heading={"source": "ros2://odom"}) as (pipeline, send_request):
        pipeline.fusion.process_heading.assert_called_with(30, 0.5)
        with pytest.raises(InputError, match=r"heading\.source"):
            send_request("heading", yaw_deg=10)


def test_pause_clears_speakers_but_borrowing_does_not(tmp_path):
    with start_runner(tmp_path) as (pipeline, send_request):
        send_request("borrow")
        step_count = pipeline.fusion.suppress_until.call_count
        wait_until(lambda: pipeline.fusion.suppress_until.call_count > step_count + 1)
        assert not pipeline.fusion.clear_speakers.called
        send_request("pause")
        wait_until(lambda: pipeline.fusion.clear_speakers.called)


def test_pause_outlasts_a_crash_until_resume(tmp_path):
    def restart_handler():
        state = ControlState()
        return state, ControlHandler(state, None, dict, dict, tmp_path)

    restart_handler()[1].handle_request(Request(command="pause"), "client")
    state, handler = restart_handler()
    assert state.paused
    handler.handle_request(Request(command="resume"), "client")
    assert not state.paused
    assert not restart_handler()[0].paused


def test_pause_and_resume_work_on_a_read_only_file_system(tmp_path, monkeypatch, caplog):
    error = OSError(errno.EROFS, os.strerror(errno.EROFS))
    state = ControlState()
    handler = ControlHandler(state, None, dict, dict, tmp_path)
    with monkeypatch.context() as patch:
        for name in "touch", "unlink":
            patch.setattr(f"pathlib.Path.{name}", Mock(side_effect=error))
        for command in "pause", "resume":
            handler.handle_request(Request(command=command), "client")
            assert state.paused == (command == "pause")
    assert caplog.messages == [f"cannot create {tmp_path / 'paused'}: {error.strerror}"]


def test_warm_up_from_cache_returns_false_without_compiling():
    uncached_kernel = numba.njit(lambda: 1)
    assert not warm_up_from_cache(SimpleNamespace(warm_up=uncached_kernel))
    assert not uncached_kernel.signatures
    warm_up_pipeline(SimpleNamespace(warm_up=uncached_kernel))
    assert warm_up_from_cache(SimpleNamespace(warm_up=uncached_kernel))


def test_preview_is_rendered_only_while_there_is_a_subscriber(tmp_path):
    render_calls = []
    preview = PreviewServer(lambda gray: render_calls.append(1) or gray)

    def offer_frame():
        preview.latest = Frame(np.full((720, 1280), 90, np.uint8), 0)
        wait_until(lambda: preview.latest is None)

    def is_rendering_skipped():
        before = len(render_calls)
        offer_frame(), offer_frame()
        return len(render_calls) == before

    with preview.serve_frames(f"ipc://{tmp_path}/p"), zmq.Context() as context:
        assert is_rendering_skipped()
        with context.socket(zmq.SUB) as viewer:
            viewer.subscribe(b"")
            viewer.connect(f"ipc://{tmp_path}/p")
            wait_until(lambda: offer_frame() or viewer.poll(0))
            image = cv2.imdecode(np.frombuffer(viewer.recv(), np.uint8), cv2.IMREAD_GRAYSCALE)
        assert image.shape == (360, 640)
        wait_until(is_rendering_skipped)


def test_full_disk_is_reported_and_the_save_is_retried(tmp_path, monkeypatch):
    def raise_enospc(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def load_place_names():
        return [place.name for place in load_room(tmp_path, room.config).places]

    speech = np.concatenate([block.samples for block in DemoScene(2, start_s=1).generate_blocks()])
    stats = sum((observation.speech_stats for observation in process_clip(speech)), SpeechStats())
    room = RoomMemory(Config().places)
    writer = RoomWriter(tmp_path, room)
    room.enroll_place("desk", [stats], distance_m=1)
    assert writer.save().result() is None

    room.rename_place("desk", "table")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_enospc)
        assert "No space left on device" in writer.save().result()
    assert str(tmp_path) in writer.last_error
    assert load_place_names() == ["desk"]

    assert writer.save().result() is None
    assert (writer.last_error, load_place_names()) == (None, ["table"])
