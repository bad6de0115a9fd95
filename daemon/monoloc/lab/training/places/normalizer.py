"""Fits the feature normaliser, from the variance between speakers and between positions."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.ndimage import uniform_filter1d

from monoloc.lab.training.places.positions import POSITION_COUNT
from monoloc.lab.training.places.sessions import Session
from monoloc.records import Float32Array
from monoloc.room.place_model import (
    ATF_AXIS_COUNT,
    TIMBRE_AXIS_COUNT,
    FeatureNormalizer,
    compute_echo_features,
    compute_envelope_features,
)


def fit_normalizer(sessions: Sequence[Session]) -> FeatureNormalizer:
    utterances = [utterance for session in sessions for utterance in session]
    fingerprints = np.array([utterance.stats.fingerprint.mean for utterance in utterances])
    atfs = np.array([utterance.stats.atf.mean for utterance in utterances])
    rooms = np.repeat(range(len(sessions)), [len(session) for session in sessions])
    labels = np.column_stack(
        (rooms, [(utterance.position, utterance.speaker) for utterance in utterances])
    )
    talkers = np.unique(labels, axis=0, return_inverse=True)[1]
    echoes = np.array(list(map(compute_echo_features, fingerprints)))
    timbres = np.array(list(map(compute_envelope_features, fingerprints, atfs)))[
        :, :-ATF_AXIS_COUNT
    ]
    std = np.sqrt(uniform_filter1d(echoes.var(axis=0), 3))
    fractions = _compute_position_variance(echoes / std, labels)
    return FeatureNormalizer(
        echo_mean=echoes.mean(axis=0),
        echo_scale=fractions / fractions.mean(axis=1, keepdims=True) / std,
        envelope_axes=block_diag(
            _compute_lda_axes(timbres, rooms, talkers)[:, :TIMBRE_AXIS_COUNT],
            _compute_lda_axes(atfs, rooms, talkers),
        ),
    )


def _compute_position_variance(echoes: Float32Array, labels: np.ndarray) -> Float32Array:
    """Return the fraction of each coefficient's variance that is explained by position."""
    room, position, speaker = labels.T
    covariances = []
    for in_room in room == np.unique(room)[:, None]:
        primary, visitors = (
            np.array(
                [
                    echoes[in_room & (position == position_index) & mask].mean(axis=0)
                    for position_index in range(POSITION_COUNT)
                ]
            )
            for mask in (speaker == position, speaker != position)
        )
        covariances.append(
            ((primary - primary.mean(axis=0)) * visitors).sum(axis=0) / (POSITION_COUNT - 1)
        )
    return np.asarray(uniform_filter1d(np.mean(covariances, axis=0), 3, axis=0).clip(0.005))


def _compute_lda_axes(values: Float32Array, rooms: np.ndarray, talkers: np.ndarray) -> Float32Array:
    """Return LDA axes with unit within-talker variance, by descending within-room variance."""

    def compute_within_covariance(groups: np.ndarray) -> np.ndarray:
        means = np.array([values[groups == group].mean(axis=0) for group in np.unique(groups)])
        return np.cov((values - means[groups]).T)

    within = compute_within_covariance(talkers)
    within += 1e-3 * within.diagonal().mean() * np.eye(len(within))
    return np.ascontiguousarray(
        eigh(compute_within_covariance(rooms), within)[1][:, ::-1], np.float32
    )
