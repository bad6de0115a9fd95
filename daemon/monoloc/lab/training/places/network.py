"""Trains the network that maps a comparison vector to a log-likelihood ratio (LLR)."""

from collections.abc import Sequence

import numpy as np
from sklearn.neural_network import MLPClassifier

from monoloc.lab.training.places.normalizer import fit_normalizer
from monoloc.lab.training.places.pairs import generate_comparisons
from monoloc.lab.training.places.positions import POSITION_COUNT
from monoloc.lab.training.places.sessions import VISITOR_COUNT, Session
from monoloc.room.place import is_valid_example
from monoloc.room.place_model import PlaceModel
from monoloc.terminal import track_progress

_HIDDEN_WIDTHS = 64, 64  # the kernel works in blocks of 64
_EPOCH_COUNT = 12
_TALKER_COUNT = POSITION_COUNT * (
    1 + VISITOR_COUNT
)  # (position, speaker) pairs in a complete session


def fit_place_model(sessions: Sequence[Session]) -> PlaceModel:
    sessions = [
        [utterance for utterance in session if is_valid_example(utterance.stats)]
        for session in sessions
    ]
    sessions = [
        session
        for session in sessions
        if len({(utterance.position, utterance.speaker) for utterance in session}) == _TALKER_COUNT
    ]
    normalizer = fit_normalizer(sessions)
    inputs, is_match = generate_comparisons(sessions, normalizer, np.random.default_rng(0))
    mean, std = inputs.mean(axis=0), inputs.std(axis=0) + 1e-6
    network = MLPClassifier(_HIDDEN_WIDTHS, alpha=0.6, batch_size=512, random_state=0)
    standardized = (inputs - mean) / std
    checkpoints = []
    for _ in track_progress(range(_EPOCH_COUNT), "Training"):
        network.partial_fit(standardized, is_match, classes=[False, True])
        checkpoints.append([array.copy() for array in (*network.coefs_, *network.intercepts_)])
    # Average the last epochs' weights, since minibatch noise would bias all LLRs.
    averaged = [
        np.mean(arrays, axis=0) for arrays in zip(*checkpoints[-_EPOCH_COUNT // 3 :], strict=True)
    ]
    weights, biases = averaged[: len(averaged) // 2], averaged[len(averaged) // 2 :]
    weights[0] = weights[0] / std[:, None]
    biases[0] = biases[0] - mean @ weights[0]
    biases[-1] -= np.log(is_match.sum() / (~is_match).sum())  # posterior odds to likelihood ratio
    return PlaceModel(normalizer, tuple(zip(weights, biases, strict=True)))
