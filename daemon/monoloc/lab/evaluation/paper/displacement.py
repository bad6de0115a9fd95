"""Fig. 11: a loudspeaker is enrolled in a simulated room, then rotated or shifted."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from monoloc.audio.stage import compute_speech_stats, process_clip
from monoloc.config.schema import Config
from monoloc.demo.renderer import PORTRAIT_M
from monoloc.demo.scene import load_timeline
from monoloc.events import Talker
from monoloc.fusion.stage import FusionStage
from monoloc.lab.evaluation.paper.published import ROTATIONS_DEG, SHIFTS_CM, WORD_COUNTS
from monoloc.lab.evaluation.paper.talkers import Word
from monoloc.lab.simulation.audio_mixing import compute_level_db
from monoloc.lab.simulation.rir import LOUDSPEAKER, Pose, SimulatedRoom
from monoloc.lab.simulation.staged_video import FaceClip, FacePosition, VideoRenderer
from monoloc.pipeline.stages import Pipeline
from monoloc.records import AudioObservation, Float32Array, Frame, SpeechStats, VideoObservation
from monoloc.room.memory import RoomMemory
from monoloc.terminal import track_progress

AUDIO_ONLY, WITH_CAMERA, CSP = "ATF", "ATF and camera", "two microphones (CSP)"
TEST_WORD_COUNT = 24

_ROOM = SimulatedRoom((6.3, 3.2, 2.8), reverberation_s=0.35)
_DEVICE_M = 2.9, 0.7, 1.2  # facing along y
_ANGLES_DEG = -45.0, 0.0, 45.0
_DISTANCE_M = 1.5
_SNR_DB = 41.5
_SPACING_M = 0.3  # between the baseline's microphones; the paper does not give it
_MAX_DELAY_SAMPLES = 16
_FRAME_SIZE, _FOV_DEG = (1280, 720), 125.0

_CONFIGS = {
    method_name: Config.model_validate(
        {"places": {"method": method, "learn": False}, "camera": {"fov_deg": _FOV_DEG}}
    )
    for method_name, method in ((AUDIO_ONLY, "paper"), ("fingerprint", "fingerprint"))
}

Accuracies = dict[str, dict[tuple[int, int], float]]  # by method, then (rotation_deg, shift_cm)


@dataclass(frozen=True)
class _Source:
    """A pose in metres from the device. Without rotation, the source faces the device."""

    ahead_m: float
    left_m: float
    facing_deg: float

    @classmethod
    def from_displacement(
        cls, angle_deg: float, rotation_deg: float = 0, shift_cm: float = 0, direction: int = 0
    ) -> "_Source":
        """`direction` selects one of four shift directions and one of two rotation directions."""
        angle = math.radians(angle_deg)
        heading = angle + direction * math.pi / 2
        return cls(
            _DISTANCE_M * math.cos(angle) + shift_cm / 100 * math.cos(heading),
            _DISTANCE_M * math.sin(angle) + shift_cm / 100 * math.sin(heading),
            angle_deg - 90 + rotation_deg * (-1) ** direction,
        )


def evaluate_displacements(talkers: Sequence[Sequence[Word]]) -> Accuracies:
    """Return the percentage of words for which each method selects the correct position."""
    rng = np.random.default_rng(0)
    displacements = sorted(
        {(rotation, 0) for rotation in ROTATIONS_DEG} | {(0, shift) for shift in SHIFTS_CM}
    )
    is_correct = defaultdict(list)
    enrolled_count = max(WORD_COUNTS)
    for words in track_progress(talkers, "Rotating and shifting the source"):
        locator = _Locator(words[:enrolled_count], rng)
        trials = product(
            displacements, _ANGLES_DEG, enumerate(words[enrolled_count:][:TEST_WORD_COUNT])
        )
        for displacement, angle_deg, (index, word) in trials:
            source = _Source.from_displacement(angle_deg, *displacement, direction=index % 4)
            for method, selected_deg in locator.locate_word(word, source).items():
                is_correct[method, displacement].append(selected_deg == angle_deg)
    accuracies: Accuracies = defaultdict(dict)
    for (method, displacement), outcomes in is_correct.items():
        accuracies[method][displacement] = 100 * float(np.mean(outcomes))
    return accuracies


class _Locator:
    """All methods, trained on the same words at the three positions."""

    def __init__(self, words: Sequence[Word], rng: np.random.Generator) -> None:
        self._rng = rng
        self._rooms = {
            method_name: RoomMemory(config.places) for method_name, config in _CONFIGS.items()
        }
        self._delays = {}
        for angle_deg in _ANGLES_DEG:
            recordings = [
                self._simulate_recording(word, _Source.from_displacement(angle_deg))
                for word in words
            ]
            examples = [compute_speech_stats(first, bypass_vad=True) for first, _ in recordings]
            for room in self._rooms.values():
                room.enroll_place(
                    str(angle_deg), examples, distance_m=_DISTANCE_M, angle_deg=angle_deg
                )
            self._delays[angle_deg] = float(
                np.median([estimate_delay_samples(*recording) for recording in recordings])
            )

    def locate_word(self, word: Word, source: _Source) -> dict[str, float | None]:
        """Return the enrolled angle that each method selects."""
        first, second = self._simulate_recording(word, source)
        observations = process_clip(first, bypass_vad=True)
        stats = sum((observation.speech_stats for observation in observations), SpeechStats())
        video_observation = _render_observation(source.ahead_m, source.left_m)
        selected_deg: dict[str, float | None] = {}
        for method_name, room in self._rooms.items():
            llrs = room.compute_place_llrs(stats)
            selected_deg[method_name] = float(max(llrs, key=llrs.__getitem__))
            selected_deg[f"{method_name} and camera"] = _fuse_observations(
                FusionStage(_CONFIGS[method_name], room), video_observation, observations
            )
        delay = estimate_delay_samples(first, second)
        selected_deg[CSP] = min(_ANGLES_DEG, key=lambda angle: abs(self._delays[angle] - delay))
        return selected_deg

    def _simulate_recording(self, word: Word, source: _Source) -> tuple[Float32Array, Float32Array]:
        length = len(word.samples)
        channels = np.array(
            [fftconvolve(word.samples, rir)[:length] for rir in _compute_rirs(source)]
        )
        noise_rms = 10 ** ((compute_level_db(channels[0]) - _SNR_DB) / 20)
        first, second = (channels + self._rng.normal(0, noise_rms, channels.shape)).astype(
            np.float32
        )
        return first, second


def estimate_delay_samples(first: Float32Array, second: Float32Array) -> int:
    """Return the delay of `second` relative to `first`, by GCC-PHAT."""
    cross = np.fft.rfft(second) * np.fft.rfft(first).conj()
    correlation = np.fft.irfft(cross / np.maximum(np.abs(cross), 1e-20), len(first))
    delays = np.arange(-_MAX_DELAY_SAMPLES, _MAX_DELAY_SAMPLES + 1)
    return int(delays[correlation[delays].argmax()])


def _fuse_observations(
    fusion: FusionStage,
    video_observation: VideoObservation,
    observations: Sequence[AudioObservation],
) -> float | None:
    """Return the enrolled angle nearest to that of the word's last event."""
    fusion.process_video(video_observation)
    payloads = (timed.payload for step in observations for timed in fusion.process_audio(step))
    talkers = [payload for payload in payloads if isinstance(payload, Talker)]
    if not talkers or (reported := talkers[-1].angle_deg) is None:
        return None
    return min(_ANGLES_DEG, key=lambda angle: abs(angle - reported))


@cache
def _compute_rirs(source: _Source) -> list[Float32Array]:
    x, y, z = _DEVICE_M
    pose = Pose((x - source.left_m, y + source.ahead_m, z), source.facing_deg, LOUDSPEAKER)
    return [_ROOM.compute_rir(pose, Pose((x + offset_m, y, z))) for offset_m in (0, _SPACING_M)]


@cache
def _render_observation(ahead_m: float, left_m: float) -> VideoObservation:
    """Return the video stage's output for a portrait at the loudspeaker's position."""
    portrait = load_timeline().portraits[0]
    middle = len(portrait) / 2
    clip = FaceClip(
        Path(), "", 1, [portrait] * 2, (middle, middle), PORTRAIT_M / len(portrait), [0, 0]
    )
    position = FacePosition(math.degrees(math.atan2(left_m, ahead_m)), math.hypot(ahead_m, left_m))
    image = VideoRenderer(_FRAME_SIZE, _FOV_DEG).render_frame([(clip, 0, position)])
    config = _CONFIGS[AUDIO_ONLY]
    video = Pipeline(config, RoomMemory(config.places)).video
    observations = [
        video.process_frame(Frame(image, time_s)) for time_s in np.linspace(-1, 0, 26).tolist()
    ]
    # A loudspeaker has no mouth motion.
    return VideoObservation(
        0.0,
        tuple(
            replace(track, mouth_opening=None, has_mouth=False) for track in observations[-1].tracks
        ),
    )
