"""Trains the mouth model: ridge regression from face patch changes to the jaw model's speed."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel
from scipy.signal import lfilter

from monoloc.audio.features import FRAMES_PER_STEP, compute_log_mel
from monoloc.audio.vad import detect_speech
from monoloc.config.schema import CameraConfig, DetectorConfig
from monoloc.errors import InputError
from monoloc.fusion.cues.jaw_model import CONTEXT_FRAMES, DELAY_S, load_default_jaw_model
from monoloc.lab.data.manifest import read_manifest
from monoloc.lab.data.speaker_labels import StepLabels, read_labels
from monoloc.media.reader import MediaReader, read_audio
from monoloc.records import SAMPLE_RATE_HZ, STEP_S, STEP_SAMPLES, Float32Array, Float64Array, Track
from monoloc.vision.detection.fourier_hog import FourierHogDetector
from monoloc.vision.mouth_model import MouthModel
from monoloc.vision.stage import VideoStage

# The median talker's mean absolute opening per second. The activity cue is calibrated to it.
MEDIAN_TALKER_SPEED = 0.227
MIN_EXAMPLE_COUNT = 50  # per talker

_RIDGE_PENALTY = 0.1
_SPEED_TIME_CONSTANT_S, _POWER_TIME_CONSTANT_S = 0.2, 0.5


class _ClipRow(BaseModel, allow_inf_nan=False):
    path: Path
    split: str = "train"
    kind: str = "talking"
    video_lag_ms: float = 0.0


@dataclass(frozen=True, slots=True)
class TalkerExamples:
    """The consecutive measurements of one talker during their speech."""

    features: Float32Array  # (example, kind, row, column), scaled to an interval of `STEP_S`
    jaw_speeds: Float64Array


@dataclass(frozen=True, slots=True)
class _Measurement:
    track: Track
    time_s: float  # the middle of the interval between the two frames
    x_fraction: float
    features: Float32Array


def read_clip_examples(manifest: Path) -> Iterator[TalkerExamples]:
    """Yield the largest face of each `train` clip of one talker."""
    for row in read_manifest(manifest, _ClipRow):
        if (row.split, row.kind) == ("train", "talking"):
            measurements = [
                max(group, key=lambda measurement: measurement.track.box.w)
                for group in _measure_mouths(row.path, math.inf)
            ]
            speeds = _predict_jaw_speeds(read_audio(row.path))
            yield from _pair_examples(measurements, speeds, row.video_lag_ms / 1000)


def read_meeting_examples(path: Path, end_s: float, video_lag_s: float) -> Iterator[TalkerExamples]:
    """Yield each seated speaker of a labelled recording, up to `end_s`."""
    intervals, postures = read_labels(path)
    if not postures:
        raise InputError(f"{path} needs {path.stem}.postures.csv, which maps speakers to faces")
    samples = read_audio(path)
    speeds = _predict_jaw_speeds(samples[: round(min(end_s * SAMPLE_RATE_HZ, len(samples)))])
    labels = StepLabels(intervals, postures, len(speeds))
    by_speaker = defaultdict(list)
    for group in _measure_mouths(path, len(speeds) * STEP_S):
        step = int(group[0].time_s / STEP_S)
        for index in np.flatnonzero(labels.speaking[:, step] & labels.seated[:, step]):
            x_min, x_max = labels.x_ranges[index, step]
            if inside := [
                measurement for measurement in group if x_min <= measurement.x_fraction <= x_max
            ]:
                by_speaker[index].append(
                    max(inside, key=lambda measurement: measurement.track.box.w)
                )
    for measurements in by_speaker.values():
        yield from _pair_examples(measurements, speeds, video_lag_s)


def fit_mouth_model(
    clips: Sequence[TalkerExamples], meetings: Sequence[TalkerExamples] = ()
) -> MouthModel:
    """Fit mirror-symmetric weights, scaled to `MEDIAN_TALKER_SPEED` on `clips`."""
    if not clips:
        raise InputError(f"no train clip has {MIN_EXAMPLE_COUNT} frames of a talking face")
    talkers = [*clips, *meetings]
    powers = np.concatenate([(talker.features**2).mean(axis=(2, 3)) for talker in talkers])
    scales = np.sqrt(np.median(powers, axis=0))[:, None, None]
    inputs = np.concatenate([_normalise_power(talker.features / scales) for talker in talkers])
    inputs = np.concatenate([inputs, inputs[..., ::-1]]).reshape(2 * len(inputs), -1)
    targets = np.tile(np.concatenate([talker.jaw_speeds for talker in talkers]), 2)
    covariance = inputs.T @ inputs / len(inputs) + _RIDGE_PENALTY * np.eye(inputs.shape[1])
    solution = np.linalg.solve(covariance, inputs.T @ targets / len(inputs))
    weights = solution.reshape(clips[0].features.shape[1:]) / scales
    speeds = [np.abs(np.tensordot(clip.features, weights, 3)) / STEP_S for clip in clips]
    median = np.median(
        np.concatenate([_smooth_exponentially(row, _SPEED_TIME_CONSTANT_S) for row in speeds])
    )
    return MouthModel((weights * MEDIAN_TALKER_SPEED / median).astype(np.float32))


def _measure_mouths(path: Path, end_s: float) -> Iterator[list[_Measurement]]:
    """Yield the measurements of each frame that has any."""
    stage = VideoStage(CameraConfig(), FourierHogDetector.load(DetectorConfig()))
    frames = itertools.takewhile(
        lambda frame: frame.time_s < end_s, MediaReader(path).read_frames()
    )
    measured_s: dict[int, float] = {}
    for frame in frames:
        tracks, group = stage.process_frame(frame).tracks, []
        for track in tracks:
            if (features := stage.mouth_features.get(track.id)) is not None:
                interval_s = frame.time_s - measured_s.get(track.id, -math.inf)
                measured_s[track.id] = frame.time_s
                if interval_s < 2.5 * STEP_S:
                    time_s = frame.time_s - interval_s / 2
                    x_fraction = track.box.centre[0] / frame.gray.shape[1]
                    step_features = features * (STEP_S / interval_s)
                    group.append(_Measurement(track, time_s, x_fraction, step_features))
        if group:
            yield group


def _predict_jaw_speeds(samples: Float32Array) -> Float64Array:
    """Return the speed `DELAY_S` before the end of each step, or NaN in non-speech."""
    samples = samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES]
    log_mel = np.pad(compute_log_mel(samples), ((CONTEXT_FRAMES, 0), (0, 0)), "edge")
    windows = sliding_window_view(log_mel, CONTEXT_FRAMES, axis=0)
    contexts = windows[FRAMES_PER_STEP::FRAMES_PER_STEP].transpose(0, 2, 1)
    speeds = load_default_jaw_model().predict_opening_speeds(contexts)
    return np.where(detect_speech(samples), speeds.astype(float), np.nan)


def _pair_examples(
    measurements: Sequence[_Measurement], speeds: Float64Array, video_lag_s: float
) -> Iterator[TalkerExamples]:
    """Yield the measurements during speech with their targets, if there are enough."""
    times_s = [measurement.time_s - video_lag_s for measurement in measurements]
    targets = np.interp(times_s, np.arange(1, len(speeds) + 1) * STEP_S - DELAY_S, speeds)
    is_speech = np.isfinite(targets)
    if is_speech.sum() >= MIN_EXAMPLE_COUNT:
        features = np.array([measurement.features for measurement in measurements])
        yield TalkerExamples(features[is_speech], targets[is_speech])


def _normalise_power(features: Float32Array) -> Float64Array:
    """Divide by the recent and current RMS, so that large head movements do not dominate."""
    power = (features**2).mean(axis=(1, 2, 3))
    power = (power + _smooth_exponentially(power, _POWER_TIME_CONSTANT_S)) / 2
    return np.asarray(features / np.sqrt(power + 1e-3)[:, None, None, None])


def _smooth_exponentially(values: Float64Array, time_constant_s: float) -> Float64Array:
    gain = STEP_S / time_constant_s
    return np.asarray(lfilter([gain], [1, gain - 1], values))
