import errno
import math
import os
import threading
import time
from contextlib import closing
from http.client import parse_headers
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import StreamRequestHandler, TCPServer
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from monoloc.capture import v4l2
from monoloc.capture.camera import Camera
from monoloc.capture.camera_backends import read_webcam_frames
from monoloc.capture.network_stream import read_stream_frames
from monoloc.config.schema import CameraConfig
from monoloc.errors import InputError
from monoloc.lab.simulation.device_servers import (
    MjpegServer,
    RtspServer,
    find_free_port,
    wait_until,
)
from support.device_servers import TEST_PATTERN, needs_mjpeg, needs_rtsp, write_test_clip


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_test_clip(tmp_path_factory.mktemp("camera") / "clip.mp4")


def start_source(source, wait=False):
    camera = Camera(CameraConfig(source=str(source)), time.monotonic, wait)
    camera.start()
    return closing(camera)


def wait_for_state(camera, state):
    wait_until(lambda: camera.get_health().state == state, state)


def wait_for_test_pattern(camera):
    wait_for_state(camera, "ok")
    frame = camera.read(30)
    assert np.abs(frame.gray.astype(int) - TEST_PATTERN).mean() < 2
    gray = cv2.cvtColor(frame.decode_yuv420(), cv2.COLOR_YUV2BGR_I420)[..., 1]
    assert np.abs(gray.astype(int) - TEST_PATTERN).mean() < 2


@pytest.mark.parametrize(
    "server_class",
    [pytest.param(MjpegServer, marks=needs_mjpeg), pytest.param(RtspServer, marks=needs_rtsp)],
)
def test_stream_reconnects_after_server_stall_and_exit(server_class, clip, capfd):
    with server_class(clip) as server, start_source(server.url, wait=True) as camera:
        wait_for_test_pattern(camera)
        server.suspend()
        wait_for_state(camera, "stalled")
        server.kill()
        wait_for_state(camera, "missing")
        camera.read(0)
        server.start()
        wait_for_test_pattern(camera)
        assert camera.get_health().recoveries >= 1
        assert (camera.get_health().width, camera.get_health().height) == (160, 120)
    assert capfd.readouterr().err == ""


def test_slow_reader_gets_only_the_newest_frame(clip):
    with start_source(clip) as camera:
        assert camera.read(30)
        wait_until(lambda: camera.get_health().dropped >= 2, "frames to be dropped")
        since_s, dropped = time.monotonic(), camera.get_health().dropped
        wait_until(lambda: camera.get_health().dropped >= dropped + 2, "more to be dropped")
        assert camera.read(1).time_s > since_s
        camera.pause()
        wait_for_state(camera, "paused")
        assert camera.read(0) is None
        camera.resume()
        wait_for_test_pattern(camera)
    assert camera.ended


def test_skipped_frames_are_not_delivered_and_not_counted_as_dropped(clip):
    with start_source(clip) as camera:
        camera.skip_until_s = math.inf
        camera.read(0)  # from here on, frames would be queued
        assert camera.read(0.3) is None
        assert (camera.get_health().state, camera.get_health().dropped) == ("ok", 0)
        camera.skip_until_s = 0
        assert camera.read(30)


@pytest.mark.parametrize("pixel_format", ["jpeg", "bgr"])
def test_webcam_requests_mjpg_and_accepts_another_size(monkeypatch, pixel_format):
    bgr = cv2.cvtColor(TEST_PATTERN, cv2.COLOR_GRAY2BGR)
    image = bgr if pixel_format == "bgr" else cv2.imencode(".jpg", bgr)[1].reshape(1, -1)
    webcam = Mock(**{"read.side_effect": [(True, image), (False, None)], "get.return_value": 0})
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: webcam)
    raw_frames = read_webcam_frames(0, CameraConfig(), time.monotonic)
    assert np.abs(next(raw_frames).decode_gray().astype(int) - TEST_PATTERN).mean() < 2
    webcam.set.assert_any_call(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    webcam.set.assert_any_call(cv2.CAP_PROP_FRAME_WIDTH, 1280)
    with pytest.raises(InputError, match="no frames"):
        next(raw_frames)
    webcam.release.assert_called_once()


@pytest.mark.parametrize(
    ("timestamp_age_s", "expected_age_s"), [(0.07, 0.07), (-1.7e9, 0), (None, 0)]
)
def test_webcam_frame_has_its_v4l2_capture_time(monkeypatch, timestamp_age_s, expected_age_s):
    monkeypatch.setattr(v4l2, "time", Mock(monotonic=lambda: 500.0))
    timestamp_ms = 0 if timestamp_age_s is None else 1000 * (500 - timestamp_age_s)
    webcam = Mock(get=lambda key: {cv2.CAP_PROP_POS_MSEC: timestamp_ms}.get(key, 0))
    webcam.read.return_value = True, TEST_PATTERN
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: webcam)
    raw_frame = next(read_webcam_frames(0, CameraConfig(), lambda: 12.0))
    assert raw_frame.time_s == pytest.approx(12 - expected_age_s)


@pytest.mark.parametrize(
    ("error_number", "state"), [(None, "stalled"), (errno.EBUSY, "busy"), (errno.ENODEV, "missing")]
)
def test_webcam_without_frames_is_diagnosed_without_blocking(
    tmp_path, monkeypatch, error_number, state
):
    device = tmp_path / "video0"
    os.mkfifo(device)  # like a frozen webcam, it blocks whoever reads it
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: Mock(get=Mock(), read=lambda: (0, None)))
    error = error_number and OSError(error_number, os.strerror(error_number))
    monkeypatch.setattr(v4l2, "fcntl", Mock(ioctl=Mock(side_effect=error)))
    with pytest.raises(InputError) as fault:
        next(read_webcam_frames(device, CameraConfig(), time.monotonic))
    assert fault.value.state == state
    assert os.environ == {"OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT": "4"}


def test_rtsp_session_name_may_be_latin_1():
    description = "v=0\r\ns=Caméra\r\nm=video 0 RTP/AVP 26\r\na=control:track1\r\n".encode(
        "latin-1"
    )
    methods = []

    class Handler(StreamRequestHandler):
        def handle(self):
            while "PLAY" not in methods and (request_line := self.rfile.readline()):
                methods.append(request_line.split()[0].decode())
                body = description if methods[-1] == "DESCRIBE" else b""
                self.wfile.write(
                    b"RTSP/1.0 200 OK\r\nCSeq: %s\r\nSession: 1\r\nContent-Length: %d\r\n"
                    b"Transport: RTP/AVP/TCP;interleaved=0-1\r\n\r\n%s"
                    % (parse_headers(self.rfile)["CSeq"].encode(), len(body), body)
                )

    with TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(InputError, match="has ended its stream"):
            list(
                read_stream_frames(f"rtsp://127.0.0.1:{server.server_address[1]}/", time.monotonic)
            )


def test_rejected_login_is_reported_and_retried_after_a_minute():
    class UnauthorizedHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), UnauthorizedHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(InputError, match="rejected the login") as error_info:
            next(
                read_stream_frames(
                    f"http://me:wrong@127.0.0.1:{server.server_port}/", time.monotonic
                )
            )
        server.shutdown()
    assert error_info.value.retry_s >= 60


@pytest.mark.parametrize("scheme", ["http", "rtsp", "rtps"])
def test_connection_error_names_the_host_and_redacts_the_password(scheme, capfd):
    with pytest.raises(InputError, match=rf"{scheme}://127\.0\.0\.1:\d+/\*\*\*") as error_info:
        start_source(f"{scheme}://admin:hunter2@127.0.0.1:{find_free_port()}/cam")
    assert "hunter2" not in str(error_info.value) + capfd.readouterr().err


@pytest.mark.parametrize(
    "template",
    [
        "http://{}/v.cgi?loginuse=a&loginpas=SECRET",
        "rtsp://admin:my SECRET@{}/cam",
        "admin:SECRET@{}/cam",
        "{}/SECRET",
        "admin:" + "SECRET" * 50 + "@{}",
    ],
)
def test_camera_health_holds_no_credentials(template, capfd):
    with start_source(template.format(f"127.0.0.1:{find_free_port()}"), wait=True) as camera:
        wait_for_state(camera, "missing")
        assert "SECRET" not in camera.get_health().model_dump_json() + capfd.readouterr().err
