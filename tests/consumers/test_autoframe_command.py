"""The frame server, and `monoloc autoframe` as a process with each kind of output."""

import io
import socket
from contextlib import contextmanager
from unittest.mock import Mock

import av
import numpy as np
import pytest

from monoloc.client.frames import FrameSubscription, split_planes
from monoloc.config.schema import Config
from monoloc.consumers.autoframe import outputs
from monoloc.errors import InputError
from monoloc.records import Frame
from monoloc.service.control_server import serve_control_requests
from monoloc.service.frame_server import FrameServer
from support.mock_daemon import TIMEOUT_S, MockPublisher, build_status, start_monoloc, wait_until

WIDTH, HEIGHT = 320, 180
GRAY = np.full((HEIGHT, WIDTH), 255, np.uint8)


def build_yuv420():
    """Return a frame whose left half is bright and coloured."""
    yuv420 = np.full((HEIGHT * 3 // 2, WIDTH), 128, np.uint8)
    for plane in split_planes(yuv420):
        plane[:, : plane.shape[1] // 2] = 180
    return yuv420


@contextmanager
def serve_frames(directory, **camera):
    endpoint = f"ipc://{directory}/frames"
    config = Config(camera=camera, frames={"enabled": True, "endpoint": endpoint})
    with FrameServer(config) as server:
        yield server, endpoint


def transfer_frame(server, endpoint, frame):
    with FrameSubscription(endpoint) as frames:
        return wait_until(lambda: server.offer_frame(frame, 12.5) or frames.receive_latest(0.01))


def test_frames_are_decoded_only_for_a_subscriber(tmp_path):
    decoded = []
    with serve_frames(tmp_path) as (server, endpoint):
        server.offer_frame(Frame(GRAY, 0, lambda: decoded.append(True)), 0)
        frame = transfer_frame(server, endpoint, Frame(GRAY, 0, build_yuv420))
    assert (decoded, frame.time_s) == ([], 12.5)
    assert np.array_equal(frame.yuv420, build_yuv420())


def test_rotation_and_masks_apply_to_every_plane(tmp_path):
    with serve_frames(tmp_path, rotation_deg=90, masks=[(0, 0, 1, 0.25)]) as (server, endpoint):
        frame = transfer_frame(server, endpoint, Frame(GRAY, 0, build_yuv420))
    assert frame.size == (HEIGHT, WIDTH)
    for plane, black in zip(split_planes(frame.yuv420), (0, 128, 128), strict=True):
        quarters = [np.unique(rows).tolist() for rows in np.split(plane, 4)]
        assert quarters == [[black], [180], [128], [128]]


def test_gray_frame_of_odd_size_is_sent_in_limited_range(tmp_path):
    with serve_frames(tmp_path) as (server, endpoint):
        frame = transfer_frame(server, endpoint, Frame(GRAY[1:, 1:], 0))
    assert frame.size == (WIDTH - 2, HEIGHT - 2)
    assert [np.unique(p).tolist() for p in split_planes(frame.yuv420)] == [[235], [128], [128]]


def start_autoframe(destination, daemon, frame_endpoint):
    endpoints = f"--endpoint={daemon.endpoint}", f"--frame-endpoint={frame_endpoint}"
    return start_monoloc("autoframe", destination, *endpoints, "--set=video.resolution=360")


def decode_lumas(source):
    """Return the luma of one pixel in the left half of each frame."""
    with av.open(source) as container:
        return [int(frame.to_ndarray()[180, 100]) for frame in container.decode(video=0)]


def test_file_output_repeats_the_last_frame_in_a_stall_and_then_turns_black(tmp_path):
    decoded = []
    frame = Frame(GRAY, 0, lambda: decoded.append(True) or build_yuv420())
    with (
        MockPublisher() as daemon,
        serve_frames(tmp_path) as (server, endpoint),
        start_autoframe(tmp_path / "out.mp4", daemon, endpoint) as process,
    ):
        wait_until(lambda: server.offer_frame(frame, 0) or len(decoded) >= 3)
        process.err.read_until("no frames from")
        size = (tmp_path / "out.mp4").stat().st_size
        wait_until(lambda: (tmp_path / "out.mp4").stat().st_size > size)
    assert process.returncode == 0
    lumas = decode_lumas(str(tmp_path / "out.mp4"))
    assert sum(abs(luma - 180) < 4 for luma in lumas) > len(decoded) + 5
    assert lumas[-1] < 20


def test_frames_are_found_if_the_daemon_starts_after_autoframe(tmp_path):
    decoded = []
    frame = Frame(GRAY, 0, lambda: decoded.append(True) or build_yuv420())
    with (
        MockPublisher() as daemon,
        serve_frames(tmp_path) as (server, endpoint),
        start_monoloc("autoframe", tmp_path / "out.mkv", "--endpoint", daemon.endpoint),
    ):
        wait_until((tmp_path / "out.mkv").exists)
        description = {"pid": 1, "room": str(tmp_path), "config_file": None, "settings": []}
        responses = {
            "describe": description | {"endpoint": "", "microphone": "", "paused": False},
            "status": {"run": build_status().run},
            "config": {"tables": {"frames": {"endpoint": endpoint}}, "overrides": []},
        }
        handler = Mock(handle_request=lambda request, _: responses[request.command])
        with serve_control_requests(tmp_path, handler):
            daemon.wait_for_subscribers()
            daemon.send(build_status())
            wait_until(lambda: server.offer_frame(frame, 0) or decoded)


def test_udp_output_is_a_decodable_transport_stream():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(TIMEOUT_S)
        url = f"udp://127.0.0.1:{receiver.getsockname()[1]}"
        with outputs.open_sink(url, (640, 360), force=False) as sink:
            for index in range(5):
                sink.write_frame(np.full((540, 640), 180, np.uint8), index / 30)
        receiver.sendto(b"", receiver.getsockname())  # marks the end
        stream = b"".join(iter(lambda: receiver.recv(2048), b""))
    assert decode_lumas(io.BytesIO(stream)) == pytest.approx([180] * 5, abs=2)


def test_device_output_is_raw_i420_and_requires_a_v4l2_device(tmp_path, monkeypatch):
    device = tmp_path / "video"
    device.touch()
    monkeypatch.setattr(outputs, "_V4L2_PATH_PREFIXES", (str(device),))
    with (
        pytest.raises(InputError, match="modprobe v4l2loopback"),
        outputs.open_sink(str(device), (WIDTH, HEIGHT), force=False),
    ):
        pass
    monkeypatch.setattr(outputs, "_V4L2_MUXER", "rawvideo")  # the same writes, without ioctls
    with outputs.open_sink(str(device), (WIDTH, HEIGHT), force=False) as sink:
        for index in range(3):
            sink.write_frame(build_yuv420(), index / 30)
    assert device.read_bytes() == 3 * build_yuv420().tobytes()


@pytest.mark.parametrize(
    "url", ["udp://0.0.0.0:1", "udp://127.0.0.1", "udp://127.0.0.1:1?ttl=9", "tcp://127.0.0.1:1"]
)
def test_stream_url_must_be_udp_on_loopback(url):
    with pytest.raises(InputError, match="expected a stream on loopback"):
        outputs.open_sink(url, (640, 360), force=False)
