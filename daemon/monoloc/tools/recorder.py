"""Records the pipeline's audio and video inputs with common timestamps."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from monoloc.config.schema import CameraConfig
from monoloc.errors import InputError
from monoloc.media.writer import MediaWriter
from monoloc.output import OutputFile
from monoloc.records import Frame, Image, get_arrival_time_s
from monoloc.tools.device_access import Devices
from monoloc.vision.optics.geometry import orient_and_mask

FIRST_FRAME_TIMEOUT_S = 5.0


def record_devices(
    devices: Devices,
    camera: CameraConfig,
    output: OutputFile,
    seconds: float,
    on_progress: Callable[[float], None],
) -> float:
    """Record for `seconds` or until SIGINT, and return the duration."""
    if not devices.sources:
        raise InputError('microphone.device and camera.source are both "none"')
    for source in devices.sources:
        devices.start_source(source)
    size = None
    if devices.camera:
        frames = (
            sensor_input
            for sensor_input in devices.read_inputs(FIRST_FRAME_TIMEOUT_S)
            if isinstance(sensor_input, Frame)
        )
        if (first_frame := next(frames, None)) is None:
            raise InputError(devices.camera.get_health().detail or "the camera delivers no frames")
        size = first_frame.gray.shape[1], first_frame.gray.shape[0]

    has_audio, duration_s = devices.microphone is not None, 0.0
    with (
        MediaWriter(output, size, with_audio=has_audio, in_place=True) as writer,
        suppress(KeyboardInterrupt),
    ):
        origin_s = devices.clock()
        for sensor_input in devices.read_inputs(seconds):
            if get_arrival_time_s(sensor_input) <= origin_s:
                continue
            if isinstance(sensor_input, Frame):
                writer.write(
                    Frame(apply_masks(sensor_input.gray, camera), sensor_input.time_s - origin_s)
                )
            else:
                writer.write(replace(sensor_input, start_s=sensor_input.start_s - origin_s))
            duration_s = max(duration_s, get_arrival_time_s(sensor_input) - origin_s)
            on_progress(duration_s)
    return duration_s


def apply_masks(gray: Image, camera: CameraConfig) -> Image:
    """Apply `camera.masks`, but not the rotation or mirroring, which replay applies."""
    upright = orient_and_mask(gray, camera)
    unmirrored = np.fliplr(upright) if camera.mirrored else upright
    return np.ascontiguousarray(np.rot90(unmirrored, camera.rotation_deg // 90))
