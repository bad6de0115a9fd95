"""Fits the voice model: LDA, PLDA variances, and a calibration on held-out speakers."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, eigh
from scipy.optimize import nnls
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_curve

from monoloc.audio.voice_model import FEATURE_GROUP_SIZES, VoiceModel, compute_voice_features
from monoloc.lab.training.voice_data import FOLD_COUNT, Scene
from monoloc.records import Float32Array, Float64Array, SpeechStats
from monoloc_kernels.voice import compare_embeddings

ERROR_HEADINGS = "Speech", "Shorter segment (s)", "Trials", "EER (%)", "Cllr (bits)"

_DURATION_EDGES_S = 0, 1, 3, 10, np.inf
_AXIS_COUNT = 32
_RIDGE = 0.1  # added to the within-speaker covariance, relative to the variance of a feature group
_SEGMENTS_PER_POSITION = 12
_TRIALS_PER_SCENE = 2000
_MAX_SEGMENT_CHUNKS = 400


class Trials(NamedTuple):
    """Pairs of segments from different positions in one scene."""

    features: Float32Array  # (trials, 2, features + 1)
    is_same: NDArray[np.bool_]
    folds: NDArray[np.int_]
    is_recorded: NDArray[np.bool_]
    durations_s: Float64Array  # of the shorter segment

    def select_rows(self, mask: NDArray[np.bool_]) -> "Trials":
        features, is_same, folds, is_recorded, durations_s = self
        return Trials(
            features[mask], is_same[mask], folds[mask], is_recorded[mask], durations_s[mask]
        )


def draw_trials(scenes: Sequence[Scene]) -> Trials:
    """Return equally many same-speaker and different-speaker trials for each scene."""
    rng = np.random.default_rng(0)
    rows = []
    for scene in scenes:
        segments = [
            (speaker_index, position_index, features, duration_s)
            for speaker_index, positions in enumerate(scene.speakers)
            for position_index, chunks in enumerate(positions)
            for features, duration_s in _draw_segments(chunks, rng)
        ]
        speakers, positions = np.array([segment[:2] for segment in segments]).reshape(-1, 2).T
        is_same = speakers[:, None] == speakers
        targets = np.argwhere(is_same & (positions[:, None] != positions))
        impostors = np.argwhere(~is_same)
        if len(targets) and len(impostors):
            for pairs in targets, impostors:
                for i, j in rng.choice(pairs, _TRIALS_PER_SCENE // 2):
                    pair = segments[i][2], segments[j][2]
                    duration_s = min(segments[i][3], segments[j][3])
                    rows.append((pair, is_same[i, j], scene.fold, scene.is_recorded, duration_s))
    return Trials(*map(np.array, zip(*rows, strict=True)))


def _draw_segments(
    chunks: Sequence[SpeechStats], rng: np.random.Generator
) -> Iterator[tuple[Float32Array, float]]:
    """Yield the features and the duration of segments with log-uniform durations."""
    for log_count in rng.uniform(0, np.log(_MAX_SEGMENT_CHUNKS), _SEGMENTS_PER_POSITION):
        count = min(int(np.exp(log_count)), len(chunks))
        start = int(rng.integers(len(chunks) - count + 1))
        speech_stats = sum(chunks[start : start + count], SpeechStats())
        if (features := compute_voice_features(speech_stats)) is not None:
            yield features, speech_stats.seconds


def fit_voice_model(trials: Trials) -> tuple[VoiceModel, Float32Array]:
    """Return the model, and each trial's LLR under a projection fitted without its fold."""
    folds = []
    for fold in range(FOLD_COUNT):
        projection, variances = _fit_plda(trials.select_rows(trials.folds != fold))
        embeddings = trials.features[trials.folds == fold] @ projection
        folds += [compare_embeddings(pair[0], pair[1:], variances) for pair in embeddings]
    terms = np.vstack(folds)[np.argsort(np.argsort(trials.folds, kind="stable"))]

    # Recorded and simulated trials have equal total weight.
    weights = 1 / np.bincount(trials.is_recorded)[trials.is_recorded.astype(int)]
    regression = LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky")
    regression.fit(terms.astype(float), trials.is_same, weights * len(weights))
    calibration = regression.coef_[0].astype(np.float32)
    return VoiceModel(*_fit_plda(trials), calibration), terms @ calibration


def _fit_plda(trials: Trials) -> tuple[Float32Array, Float32Array]:
    """Return the `projection` and `variances` of a `VoiceModel`."""
    differences = (trials.features[:, 0, :-1] - trials.features[:, 1, :-1]).astype(float)
    noise_scales = trials.features[:, :, -1].sum(axis=1)
    weights = 1 / (1 + noise_scales) ** 2
    same, different = (
        (differences[mask].T * weights[mask]) @ differences[mask] / weights[mask].sum()
        for mask in (trials.is_same, ~trials.is_same)
    )
    groups = np.split(np.diag(different), np.cumsum(FEATURE_GROUP_SIZES)[:-1])
    ridge = _RIDGE * np.repeat([group.mean() for group in groups], FEATURE_GROUP_SIZES)
    axes = eigh(different - same, same + np.diag(ridge))[1][:, -_AXIS_COUNT:]

    # The variance for two people is that for one person plus a non-negative term.
    design = np.column_stack((np.ones(len(weights)), ~trials.is_same, noise_scales))
    scales = np.sqrt(weights)
    squares = np.square(differences @ axes).T
    within, between, noise = np.transpose(
        [nnls(design * scales[:, None], square * scales)[0] for square in squares]
    )
    within += ridge @ np.square(axes)
    variances = np.array((within, within + between, noise), np.float32)
    return block_diag(axes, 1).astype(np.float32), variances


def tabulate_errors(trials: Trials, llrs: Float32Array) -> Iterator[list[str]]:
    """Yield the equal error rate (EER) and the LLR cost (Cllr; 1 for no information)."""
    for name, is_selected in ("recorded", trials.is_recorded), ("convolved", ~trials.is_recorded):
        for low_s, high_s in pairwise(_DURATION_EDGES_S):
            mask = is_selected & (low_s <= trials.durations_s) & (trials.durations_s < high_s)
            is_same, scores = trials.is_same[mask], llrs[mask]
            if 0 < is_same.sum() < len(is_same):
                false_accepts, true_accepts, _ = roc_curve(is_same, scores)
                eer = np.maximum(false_accepts, 1 - true_accepts).min()
                costs = np.logaddexp(0, np.where(is_same, -scores, scores)) / np.log(2)
                cllr = (costs[is_same].mean() + costs[~is_same].mean()) / 2
                duration = f"{low_s:g} to {high_s:g}"
                yield [name, duration, str(len(scores)), f"{100 * eer:.1f}", f"{cllr:.2f}"]
