"""Images for calibration, from files or the live camera."""

import math
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import cv2

from monoloc.errors import InputError
from monoloc.media.reader import MediaReader, read_image
from monoloc.records import Frame, Image
from monoloc.tools.device_access import Installation, borrow_devices

_SAMPLE_INTERVAL_S = 0.3


def read_file_images(paths: Iterable[Path]) -> Generator[Image, None, None]:
    """Yield each image file, each image in a directory, and subsampled frames of each video."""
    for path in paths:
        if path.is_dir():
            yield from map(read_image, filter(_is_image_file, sorted(path.iterdir())))
        elif _is_image_file(path):
            yield read_image(path)
        elif (recording := MediaReader(path)).has_video:
            yield from _subsample_frames(recording.read_frames())
        else:
            raise InputError(f"{path} has no video stream")


def capture_camera_images(
    installation: Installation, seconds: float
) -> Generator[Image, None, None]:
    """Yield subsampled frames of the live camera for `seconds`."""
    with borrow_devices(installation) as devices:
        if devices.camera is None:
            raise InputError('camera.source is "none": set it, or give files')
        devices.start_source(devices.camera)
        yield from _subsample_frames(
            sensor_input
            for sensor_input in devices.read_inputs(seconds)
            if isinstance(sensor_input, Frame)
        )


def _is_image_file(path: Path) -> bool:
    return path.is_file() and cv2.haveImageReader(str(path))


def _subsample_frames(frames: Iterable[Frame]) -> Iterator[Image]:
    due_s = -math.inf
    for frame in frames:
        if frame.time_s >= due_s:
            due_s = frame.time_s + _SAMPLE_INTERVAL_S
            yield frame.gray
