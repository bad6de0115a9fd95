"""Trains the range network on simulated rooms."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from monoloc.audio.range_features import FEATURES_PER_STEP, RangeFeatureExtractor
from monoloc.audio.range_model import MAX_SPEECH_S, RangeModel, ReverberationExtractor
from monoloc.errors import InputError, MonolocError
from monoloc.lab.data.audio_corpus import list_clips, load_noises
from monoloc.lab.simulation.audio_mixing import scale_to_level
from monoloc.lab.training.range_scenes import SCENE_STEPS, generate_examples
from monoloc.media.reader import read_audio
from monoloc.records import SAMPLE_RATE_HZ, Float32Array, SpeechStats, WeightedSum
from monoloc.terminal import track_progress
from monoloc_kernels.range_features import BAND_COUNT

_EPOCH_COUNT = 8
_DAMPED_FRACTION, _DAMPED_RT60_SCALE = 0.2, 0.4  # absorbing walls raise the DRR
_MAX_SAMPLES_PER_SPEAKER = 400 * SAMPLE_RATE_HZ
_QUANTIZATION_STEP = 1 / 20  # features are stored as int8, in standard deviations
_DISTANCE_SCALE = 1.15  # ratio of measured to simulated distance at equal DRR


def train_range(data_directory: Path, count: int) -> RangeModel:
    """Train on `count` simulated examples from the speech and noise in `data_directory`."""
    from monoloc.lab.training.range_network import BATCH_SIZE, RangeNetwork  # requires torch

    noises = load_noises(data_directory, "train")
    speakers = load_speakers(data_directory)
    typical = generate_examples(speakers, noises, np.random.default_rng(0))
    damped = generate_examples(speakers, noises, np.random.default_rng(1), _DAMPED_RT60_SCALE)
    calibration_audio = [example.samples for example in islice(typical, 100)]
    calibration_features = np.stack([_compute_features(samples) for samples in calibration_audio])
    mean, scale = (
        calibration_features.mean(axis=(0, 1, 2)),
        calibration_features.std(axis=(0, 1, 2)),
    )

    features = np.empty((count, SCENE_STEPS, BAND_COUNT, FEATURES_PER_STEP), np.int8)
    targets = np.empty((count, 3), np.float32)
    examples = chain(islice(typical, round(count * (1 - _DAMPED_FRACTION))), damped)
    for index, example in zip(track_progress(range(count), "Simulating"), examples, strict=False):
        features[index] = np.rint(
            (_compute_features(example.samples) - mean) / (scale * _QUANTIZATION_STEP)
        ).clip(-127, 127)
        ratio = example.distance_m / example.critical_distance_m
        targets[index] = np.log([example.distance_m, ratio, example.reverberation_s])

    network = RangeNetwork()
    network.fit(
        features, _QUANTIZATION_STEP, targets, batch_count=_EPOCH_COUNT * count // BATCH_SIZE
    )
    model = network.export_model(mean, scale)
    for samples, expected in zip(
        calibration_audio[:10],
        network.predict_outputs((calibration_features - mean) / scale),
        strict=False,
    ):
        check_export(model, samples, expected)
    return scale_distances(model, _DISTANCE_SCALE)


def scale_distances(model: RangeModel, factor: float) -> RangeModel:
    """Return `model` with every distance multiplied by `factor`."""
    return replace(model, output_bias=model.output_bias + np.log([factor, 1, 1, 1], dtype="f"))


def load_speakers(data_directory: Path) -> list[Float32Array]:
    """Return the concatenated speech of each training speaker."""
    clips_by_speaker: dict[tuple[str, str], list[Float32Array]] = defaultdict(list)
    for clip in track_progress(
        [clip for clip in list_clips(data_directory) if clip.split == "train"], "Reading"
    ):
        signals = clips_by_speaker[clip.corpus, clip.speaker]
        if sum(map(len, signals)) < _MAX_SAMPLES_PER_SPEAKER:
            signals.append(scale_to_level(read_audio(clip.path), -26))
    if not clips_by_speaker:
        raise InputError(f"{data_directory / 'speech'} lists no clip whose split is 'train'")
    return [np.concatenate(signals) for signals in clips_by_speaker.values()]


def _compute_features(samples: Float32Array) -> Float32Array:
    return RangeFeatureExtractor().compute_features(samples).transpose(0, 2, 1)


def check_export(model: RangeModel, samples: Float32Array, expected: Float32Array) -> None:
    """Check that streaming inference without torch reproduces the `expected` torch output."""
    extractor, no_mel = ReverberationExtractor(model), np.zeros(0, np.float32)
    sums = sum(
        (extractor.extract_features(step, no_mel, True) for step in np.split(samples, SCENE_STEPS)),
        WeightedSum(),
    )
    prediction = model.predict_range(SpeechStats(MAX_SPEECH_S, reverberation=sums))
    assert prediction is not None
    distance_m, sigma_m = prediction.distance.metres, prediction.distance.sigma_m
    streamed = (
        distance_m,
        np.exp(prediction.log_relative_distance),
        sigma_m / distance_m,
        prediction.log_relative_distance_sigma,
    )
    if not np.allclose(streamed, np.exp(expected[[0, 1, 3, 4]]), rtol=0.01):
        raise MonolocError("the exported range model differs from the trained network by over 1%")
