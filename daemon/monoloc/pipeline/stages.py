"""The audio, video and fusion stages, built from the config."""

import numpy as np

from monoloc.audio.stage import AudioStage, process_clip
from monoloc.config.schema import Config
from monoloc.fusion import stage as fusion_stage
from monoloc.fusion.stage import FusionStage
from monoloc.records import SAMPLE_RATE_HZ, Box, Track, VideoObservation
from monoloc.room import matcher, range_calibration
from monoloc.room.memory import RoomMemory
from monoloc.vision.detection.fourier_hog import FourierHogDetector
from monoloc.vision.optics.mounting import describe_mounting
from monoloc.vision.stage import VideoStage


class Pipeline:
    def __init__(self, config: Config, room: RoomMemory) -> None:
        self.config = config
        self.audio = AudioStage()
        self.video = VideoStage(config.camera, FourierHogDetector.load(config.detector))
        self.fusion = FusionStage(config, room)
        room.bind_devices(None, describe_mounting(config.camera))

    def warm_up(self) -> None:
        """Load or compile every kernel, so that no input waits for JIT compilation."""
        noise = np.random.default_rng(0).normal(0, 0.01, SAMPLE_RATE_HZ // 2).astype(np.float32)
        process_clip(noise)
        matcher.warm_up()
        range_calibration.warm_up()
        fusion_stage.warm_up()
        scratch_fusion = FusionStage(self.config, RoomMemory(self.config.places))
        for observation in process_clip(noise, bypass_vad=True):
            time_s = observation.time_s
            face = Track(1, Box(0, 0, 1, 1), 0.0, 1.0, 0.0, None, time_s, 0.0)
            scratch_fusion.process_video(VideoObservation(time_s, (face,)))
            scratch_fusion.process_audio(observation)
        if self.config.camera.source != "none":
            self.video.warm_up()
