"""Live video. A slow reader gets the newest frame."""

import math
import os
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from monoloc.capture import camera_backends, network_stream, rpicam, tls
from monoloc.capture.device import STALL_TIMEOUT_S, DeviceError, LiveSource
from monoloc.capture.meters import FrameRateMeter
from monoloc.capture.source import Clock
from monoloc.capture.webcams import WebcamFinder, find_csi_index
from monoloc.config.schema import CameraConfig
from monoloc.events import CameraHealth
from monoloc.media.decoding import MAX_FRAME_PIXELS
from monoloc.records import Frame
from monoloc.redact import redact_source


class Camera(LiveSource[camera_backends.RawFrame]):
    """A webcam by index, path or name, a stream by URL, or a video file in a loop."""

    def __init__(self, config: CameraConfig, clock: Clock, wait_for_device: bool) -> None:
        super().__init__("camera", clock, wait_for_device, queue_length=1)
        if config.certificate is not None:
            tls.create_context(config.certificate)  # an invalid file is an error, not a retry
        self.lens_info: Mapping[str, Any] | None = None  # only a ROS camera reports its lens
        self.on_audio: network_stream.AudioCallback | None = None
        self.skip_until_s = -math.inf
        self._config = config
        self._source = str(config.source).strip()
        self._finder = WebcamFinder(self._source)
        self.name = redact_source(self._source)
        self._meter = FrameRateMeter()
        self._shape: tuple[int | None, ...] = (None, None)
        self._is_too_large = False
        self._latest_s = -math.inf

    def read(self, timeout_s: float) -> Frame | None:
        if (raw_frame := self._dequeue_item(timeout_s)) is None:
            return None
        if (gray := raw_frame.decode_gray()) is None:
            self._dropped_count += 1
            return None
        self._shape, self._is_too_large = gray.shape, gray.size > MAX_FRAME_PIXELS
        self._latest_s = max(raw_frame.time_s, self._latest_s + 1e-3)
        return None if self._is_too_large else Frame(gray, self._latest_s, raw_frame.decode_yuv420)

    def get_health(self) -> CameraHealth:
        fault_state = self._get_fault_state(
            max(STALL_TIMEOUT_S, 1.5 / (self._meter.fps or math.inf))
        )
        if fault_state is None and self._is_too_large:
            fault_state = "missing", "the camera's frames are over the limit of 4096x3072"
        state, detail = fault_state or ("ok", None)
        return CameraHealth(
            state=state,
            name=self.name,
            detail=detail,
            dropped=self._dropped_count,
            recoveries=self._recovery_count,
            fps=None if fault_state else self._meter.fps,
            width=self._shape[1],
            height=self._shape[0],
        )

    def _run_capture(self) -> None:
        self._meter = FrameRateMeter()
        with closing(self._open_stream()) as raw_frames:
            for raw_frame in raw_frames:
                if not self._is_active:
                    return
                if raw_frame is None:
                    self._dropped_count += 1
                else:
                    self._enqueue_frame(raw_frame)

    def _enqueue_frame(self, raw_frame: camera_backends.RawFrame) -> None:
        self._meter.add_frame(raw_frame.time_s)
        self._enqueue_item(raw_frame, is_skipped=raw_frame.time_s < self.skip_until_s)

    def _open_stream(self) -> camera_backends.FrameStream:
        source = self._source
        if "://" in source:
            return network_stream.read_stream_frames(
                source, self._clock, self._config.certificate, self.on_audio
            )
        if os.path.isfile(source):  # noqa: PTH113 (`Path` raises, quoting a long source)
            return camera_backends.read_file_frames(Path(source), self._clock)
        if sys.platform == "linux":
            webcam = self._finder.find_webcam()
            self.name = webcam.name
            if (csi_index := find_csi_index(webcam)) is not None:
                return rpicam.read_csi_frames(webcam.path, csi_index, self._config, self._clock)
            return camera_backends.read_webcam_frames(webcam.path, self._config, self._clock)
        if source.isdecimal():
            return camera_backends.read_webcam_frames(int(source), self._config, self._clock)
        raise DeviceError("missing", f"camera {self.name!r} is not an index, a file or a URL")
