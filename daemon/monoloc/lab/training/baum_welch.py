"""Fit phoneme HMMs to their aligned segments, by Baum-Welch in hmmlearn."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from hmmlearn.hmm import GMMHMM
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from monoloc.audio.features import compute_log_mel, compute_mfcc
from monoloc.audio.phone_hmm import PhoneModel
from monoloc.errors import InputError
from monoloc.lab.data.alignments import SILENCE, PhoneSegment
from monoloc.lab.data.audio_corpus import SpeechClip
from monoloc.media.reader import read_audio
from monoloc.records import Float32Array
from monoloc.terminal import track_progress
from monoloc_kernels.hmm import STATES_PER_PHONE

MIXTURE_COUNT = 32
SEGMENTS_PER_PHONE = 2000
ITERATION_COUNT = 4

_MAX_SEGMENT_FRAMES = 50
_PRIOR_FRAMES = 4.0  # weight of the phoneme's variance prior, which regularises rare Gaussians


def collect_segments(
    clips: Sequence[SpeechClip], alignments: Mapping[Path, list[PhoneSegment]]
) -> dict[str, list[Float32Array]]:
    """Return each phoneme's segments as MFCCs, with every speaker shifted to the same mean.

    Otherwise the mixtures would model the speakers' microphones, and absorb the ATF.
    """
    by_speaker: dict[str, list[tuple[str, Float32Array]]] = defaultdict(list)
    for clip in track_progress(clips, "Reading speech"):
        cepstra = compute_mfcc(compute_log_mel(read_audio(clip.path)))
        for segment in alignments[clip.path]:
            frames = cepstra[segment.frames][:_MAX_SEGMENT_FRAMES]
            if len(frames) >= STATES_PER_PHONE:
                by_speaker[clip.speaker].append((segment.phone, frames))
    speech_frames = {
        speaker: [frames for phone, frames in segments if phone != SILENCE]
        for speaker, segments in by_speaker.items()
    }
    means = {
        speaker: np.vstack(arrays).mean(axis=0)
        for speaker, arrays in speech_frames.items()
        if arrays
    }
    if not means:
        raise InputError(f"no aligned phoneme has the minimum of {STATES_PER_PHONE} frames")
    common_mean = np.mean(list(means.values()), axis=0)
    examples = defaultdict(list)
    for speaker, mean in means.items():
        for phone, frames in by_speaker[speaker]:
            examples[phone].append(frames + (common_mean - mean))
    return dict(examples)


def fit_phones(
    examples: Mapping[str, Sequence[Float32Array]], mixtures: int = MIXTURE_COUNT
) -> PhoneModel:
    # hmmlearn warns of rare phonemes and of decreasing likelihood. The priors account for both.
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    rng = np.random.default_rng(0)
    phones = tuple(sorted(examples))
    models = []
    for phone in track_progress(phones, "Fitting phonemes"):
        indices = rng.permutation(len(examples[phone]))[:SEGMENTS_PER_PHONE]
        models.append(_fit_phone([examples[phone][index] for index in indices], mixtures))
    self_loops, weights, means, variances = (
        np.concatenate(arrays, dtype=np.float32) for arrays in zip(*models, strict=True)
    )
    return PhoneModel(phones, self_loops, weights, means, variances)


class _ForcedEndHmm(GMMHMM):  # type: ignore[misc]
    """Keeps its preset parameters as initial values, and ends every segment in the last state."""

    def _init(self, frames: Float32Array, lengths: Sequence[int]) -> None:
        self.n_features = frames.shape[1]
        self._fix_priors_shape()

    def _compute_log_likelihood(self, frames: Float32Array) -> NDArray[np.float64]:
        scores: NDArray[np.float64] = super()._compute_log_likelihood(frames)
        scores[-1, :-1] = -np.inf
        return scores


def _fit_phone(segments: list[Float32Array], mixtures: int) -> tuple[NDArray[Any], ...]:
    """Return the self-loop probabilities, weights, means and variances of one phoneme's states."""
    frames = np.vstack(segments, dtype=np.float64)
    variances = frames.var(axis=0) / 2 + 1e-3
    hmm = _ForcedEndHmm(
        STATES_PER_PHONE,
        mixtures,
        n_iter=ITERATION_COUNT,
        tol=0,
        params="tmcw",
        weights_prior=2.0,
        means_prior=frames.mean(axis=0),
        means_weight=0.1,
        covars_prior=(_PRIOR_FRAMES - 3) / 2,
        covars_weight=_PRIOR_FRAMES * variances / 2,
    )
    thirds = zip(*(np.array_split(segment, STATES_PER_PHONE) for segment in segments), strict=True)
    hmm.startprob_ = np.eye(STATES_PER_PHONE)[0]
    hmm.transmat_ = np.array([[0.7, 0.3, 0], [0, 0.7, 0.3], [0, 0, 1]])
    hmm.weights_ = np.full((STATES_PER_PHONE, mixtures), 1 / mixtures)
    hmm.means_ = np.stack([_compute_centroids(np.vstack(third), mixtures) for third in thirds])
    hmm.covars_ = np.tile(variances, (STATES_PER_PHONE, mixtures, 1))
    hmm.fit(frames, [len(segment) for segment in segments])

    # hmmlearn's last state is absorbing, so its duration is the remainder of the mean segment.
    dwell_frames = 1 / (1 - np.diag(hmm.transmat_)[:-1])
    dwell_frames = np.append(dwell_frames, len(frames) / len(segments) - dwell_frames.sum())
    return 1 - 1 / np.maximum(dwell_frames, 1.1), hmm.weights_, hmm.means_, hmm.covars_


def _compute_centroids(frames: Float32Array, count: int) -> NDArray[np.float64]:
    """Return `count` k-means centroids, repeated if there are too few distinct frames."""
    clusters = min(count, len(np.unique(frames, axis=0)))
    centres = KMeans(clusters, n_init=1, random_state=0).fit(frames).cluster_centers_
    return np.resize(centres, (count, frames.shape[1])).astype(np.float64)
