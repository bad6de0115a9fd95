"""Runs the checks of `monoloc doctor` on the daemon's config and devices."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from monoloc.capture.audio_devices import open_audio_devices
from monoloc.capture.device import DeviceError, redirect_native_stderr
from monoloc.capture.source import AudioSource, FrameSource
from monoloc.errors import InputError
from monoloc.events import DeviceHealth
from monoloc.pipeline.stages import Pipeline
from monoloc.pipeline.warmup import prepare_pipeline
from monoloc.records import AudioBlock, Frame, VideoObservation
from monoloc.room.memory import RoomMemory
from monoloc.room.store import load_room
from monoloc.service.live_runner import pass_lens_hints
from monoloc.service.publisher import open_publisher
from monoloc.tools import doctor_checks
from monoloc.tools.device_access import Devices, Installation, borrow_devices
from monoloc.tools.doctor_checks import CheckResult

DEVICE_NODES = {"audio": "snd/pcm*c", "video": "video*"}  # under /dev, by the group that owns them


@dataclass
class Measurements:
    """Levels and observations from a few seconds of capture."""

    pipeline: Pipeline
    levels_dbfs: list[float] = field(default_factory=list)
    speech_dbfs: list[float] = field(default_factory=list)
    last_video: tuple[Frame, VideoObservation] | None = None

    def process_input(self, sensor_input: AudioBlock | Frame) -> None:
        if isinstance(sensor_input, Frame):
            video = self.pipeline.video.process_frame(sensor_input)
            self.pipeline.fusion.process_video(video)
            self.last_video = sensor_input, video
            return
        level_dbfs = 10 * math.log10(sensor_input.samples.var() + 1e-12)
        self.levels_dbfs.append(level_dbfs)
        for observation in self.pipeline.audio.process_block(sensor_input):
            self.pipeline.fusion.process_audio(observation)
            if observation.speaking:
                self.speech_dbfs.append(level_dbfs)


def run_checks(
    installation: Installation, seconds: float, prompt: Callable[[str], None]
) -> Iterator[CheckResult]:
    """Yield each result as soon as it is available. Nothing is stored."""
    config = installation.config
    yield _check_endpoint(installation)
    yield _check_room(installation)
    yield from check_permissions(Path("/dev"))
    try:
        pipeline = Pipeline(config, RoomMemory(config.places))
        prepare_pipeline(pipeline, config, prompt)
    except InputError as error:
        yield CheckResult(
            "problem", "models", str(error), "correct that setting, or reinstall monoloc"
        )
        return
    yield CheckResult("ok", "models", "they load and run")

    with borrow_devices(installation) as devices:
        if devices.camera and (failure := _check_start("camera", devices.camera, devices)):
            yield failure
            devices = replace(devices, camera=None)
        if microphone := devices.microphone:
            yield from _check_portaudio()
            if failure := _check_start("microphone", microphone, devices):
                yield failure
                devices = replace(devices, microphone=None)
        if devices.sources:
            advice = (
                ": be quiet for two, then face the camera and talk" if devices.microphone else ""
            )
            prompt(f"Testing the devices for {seconds:g} seconds{advice}.")
            measurements = Measurements(pipeline)
            for sensor_input in devices.read_inputs(seconds):
                if devices.camera and isinstance(sensor_input, Frame):
                    pass_lens_hints(devices.camera, pipeline.video)
                measurements.process_input(sensor_input)
            yield from _check_measurements(measurements, devices, installation)


def check_permissions(dev: Path) -> Iterator[CheckResult]:
    denied_nodes = {
        group: node
        for group, pattern in DEVICE_NODES.items()
        for node in dev.glob(pattern)
        if not os.access(node, os.R_OK | os.W_OK)
    }
    for group, node in denied_nodes.items():
        fix = f"sudo usermod -aG {group} $USER, then log in again"
        yield CheckResult("warning", "permissions", f"this user may not open {node}", fix)
    if not denied_nodes:
        yield CheckResult("ok", "permissions", "this user may open all audio and video devices")


def _check_endpoint(installation: Installation) -> CheckResult:
    if daemon := installation.daemon:
        return CheckResult("ok", "endpoint", f"the daemon publishes on {daemon.endpoint}")
    try:
        with open_publisher(installation.config.publish):
            return CheckResult("ok", "endpoint", f"{installation.config.publish.endpoint} is free")
    except InputError as error:
        return CheckResult("problem", "endpoint", str(error), "change the [publish] settings")


def _check_room(installation: Installation) -> CheckResult:
    directory = installation.room.absolute()
    try:
        if installation.daemon:
            return CheckResult("ok", "room", "the daemon holds it")
        room = load_room(directory, installation.config.places)
    except InputError as error:
        return CheckResult(
            "problem", "room", str(error), "move that file to start with an empty room"
        )
    existing_parent = next(path for path in (directory, *directory.parents) if path.exists())
    if not (existing_parent.is_dir() and os.access(existing_parent, os.W_OK)):
        return CheckResult(
            "problem", "room", f"cannot write in {existing_parent}", "choose another with --room"
        )
    return CheckResult("ok", "room", f"{len(room.places)} places are known")


def _check_start(
    kind: str, source: AudioSource | FrameSource, devices: Devices
) -> CheckResult | None:
    """Start `source`. Return the failure, or None on success."""
    try:
        devices.start_source(source)
    except DeviceError as error:
        return doctor_checks.check_device(kind, DeviceHealth(state=error.state, detail=str(error)))
    return None


def _check_portaudio() -> list[CheckResult]:
    """Return PortAudio's version. A failure is reported by the microphone check."""
    redirect_native_stderr()
    with suppress(DeviceError), open_audio_devices() as listing:
        if listing.sounddevice:
            version = listing.sounddevice.get_portaudio_version()[1].split(",")[0]
            return [CheckResult("ok", "PortAudio", version)]
    return []


def _check_measurements(
    measurements: Measurements, devices: Devices, installation: Installation
) -> Iterator[CheckResult]:
    config, video = installation.config, measurements.pipeline.video
    if devices.microphone:
        microphone_health = devices.microphone.get_health()
        if (
            microphone_health.state == "muted"
            and max(measurements.levels_dbfs, default=-math.inf) > doctor_checks.GATED_DBFS
        ):
            microphone_health = microphone_health.model_copy(
                update={"state": "ok"}
            )  # a noise gate, in a final pause
        yield doctor_checks.check_device("microphone", microphone_health)
        if microphone_health.name and microphone_health.name.startswith("Monitor of "):
            yield doctor_checks.check_monitor_source(microphone_health.name)
        if microphone_health.state in ("ok", "clipping") and measurements.levels_dbfs:
            yield from doctor_checks.check_audio_levels(
                measurements.levels_dbfs, measurements.speech_dbfs
            )
    if devices.camera:
        camera_health = devices.camera.get_health()
        if (
            camera_health.state == "ok"
            and measurements.last_video
            and measurements.last_video[1].dark
        ):
            camera_health = camera_health.model_copy(
                update={"state": "dark", "detail": "its frames are blank"}
            )
        yield doctor_checks.check_device("camera", camera_health)
        if measurements.last_video and video.fov_deg:
            height, width = video.orient_and_mask(measurements.last_video[0].gray).shape
            yield doctor_checks.check_frame_rate(camera_health, config)
            yield from doctor_checks.check_lens(
                (width, height), video.fov_deg, video.fov_from, config
            )
    if devices.microphone and devices.camera:
        yield doctor_checks.check_lag(measurements.pipeline.fusion.camera_lag_s)
