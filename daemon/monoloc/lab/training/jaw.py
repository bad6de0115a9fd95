"""Trains the jaw model from audio alone: each aligned phoneme has a nominal mouth opening."""

import warnings
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from monoloc.audio.features import MEL_BAND_COUNT, compute_log_mel
from monoloc.errors import InputError
from monoloc.fusion.cues.jaw_model import (
    CONTEXT_FRAMES,
    LOOKAHEAD_FRAMES,
    JawModel,
    compute_jaw_features,
)
from monoloc.lab.data import audio_corpus
from monoloc.lab.data.alignments import PhoneSegment, read_alignments
from monoloc.lab.simulation import audio_mixing
from monoloc.records import Float32Array
from monoloc.terminal import track_progress

# From closed lips to open vowels, by place and height of articulation.
_PHONES_BY_OPENING = {
    0.0: "P B M",
    0.15: "F V W",
    0.3: "UW S Z OY R ER",
    0.55: "K G NG L IY",
    0.7: "IH AH AO HH",
    0.85: "EH EY AW",
    1.0: "AA AE AY",
}
_OPENING = {
    phone: opening for opening, phones in _PHONES_BY_OPENING.items() for phone in phones.split()
}
_DEFAULT_OPENING = 0.4
_INERTIA_FRAMES = 3.5  # sigma of the low-pass filter that models the jaw's inertia
_STRIDE_FRAMES = 4


def train_jaw(data_directory: Path, epochs: int = 12) -> JawModel:
    rng = np.random.default_rng(0)
    alignments = read_alignments(data_directory)
    clips = [
        clip
        for clip in audio_corpus.list_clips(data_directory)
        if clip.split == "train" and clip.path in alignments
    ]
    rirs = [
        entry.path for entry in audio_corpus.list_rirs(data_directory) if entry.use == "train_ok"
    ]
    noises = audio_corpus.load_noises(data_directory, "train")
    if not (clips and rirs):
        raise InputError(f"{data_directory} needs aligned training speech and `train_ok` RIRs")

    features, speeds = [], []
    for clip in track_progress(clips, "Augmenting speech"):
        audio = audio_corpus.load_samples(clip.path)
        if rng.random() < 0.8:
            rir = audio_corpus.load_samples(rirs[rng.integers(len(rirs))])
            audio = audio_mixing.apply_rir(audio, rir)
        noise = noises[rng.integers(len(noises))]
        log_mel = compute_log_mel(audio_mixing.add_noise(audio, noise, rng.uniform(10, 45), rng))
        log_mel += np.polynomial.chebyshev.chebval(
            np.linspace(-1, 1, MEL_BAND_COUNT), rng.normal(0, 0.5, 5)
        )
        speed = _compute_opening_speed(alignments[clip.path], len(log_mel))
        ends = np.arange(CONTEXT_FRAMES, len(log_mel), _STRIDE_FRAMES)
        if len(ends):
            features.append(
                compute_jaw_features(log_mel[ends[:, None] + np.arange(-CONTEXT_FRAMES, 0)])
            )
            speeds += speed[ends - 1 - LOOKAHEAD_FRAMES].tolist()

    network = MLPRegressor(
        hidden_layer_sizes=(96, 48),
        alpha=0.03,
        batch_size=min(512, len(speeds)),
        max_iter=epochs,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit(np.concatenate(features), np.array(speeds) / np.std(speeds))
    layers = zip(network.intercepts_, network.coefs_, strict=True)
    return JawModel(tuple(np.vstack(layer, dtype=np.float32) for layer in layers))


def _compute_opening_speed(segments: list[PhoneSegment], frame_count: int) -> Float32Array:
    opening = np.full(frame_count, _DEFAULT_OPENING, np.float32)
    for segment in segments:
        opening[segment.frames] = _OPENING.get(segment.phone, _DEFAULT_OPENING)
    return np.asarray(gaussian_filter1d(opening, _INERTIA_FRAMES, order=1))
