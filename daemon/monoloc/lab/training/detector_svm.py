"""Trains the paper's classifier: a linear SVM on rotation-invariant features."""

import math
from functools import partial

import numpy as np
from sklearn.svm import LinearSVC

from monoloc.lab.data.labeled_images import LabeledImage
from monoloc.lab.simulation.image_augmentation import Generator
from monoloc.lab.training.detector_samples import DetectorDataset, Offsets, find_false_poses
from monoloc.records import Float32Array
from monoloc.vision.detection.linear_svm import (
    LinearSvm,
    compute_invariant_features,
    create_invariant_window,
)
from monoloc_kernels.pyramid import SCAN_SIZE_PX

_NEGATIVES_PER_IMAGE = 250


def train_svm(dataset: DetectorDataset) -> Float32Array:
    """Return the bias and the weights, after three rounds of hard-negative mining."""
    compute_features = partial(compute_invariant_features, window=create_invariant_window())
    positives, _ = dataset.sample_windows(
        dataset.scale_count(15_000), 1, _sample_offsets, compute_features
    )
    weights = np.zeros(1 + positives.shape[1], np.float32)  # accepts every window

    def find_negatives(image: LabeledImage) -> Float32Array:
        poses, margins = LinearSvm(weights).scan_pyramid(image.gray, 2 * SCAN_SIZE_PX, np.inf)
        ranked = poses[np.lexsort(np.stack([dataset.rng.random(len(poses)), -margins]))]
        return compute_features(
            image.gray, ranked[find_false_poses(ranked, image)][:_NEGATIVES_PER_IMAGE]
        )

    negatives = positives[:0]
    for _ in range(4):
        negatives = np.vstack([negatives, dataset.mine_negatives(60, find_negatives)])
        weights = _fit_svm(positives, negatives)
    return weights


def _sample_offsets(rng: Generator, count: int) -> Offsets:
    """Sample offsets of up to half a scan step in position and scale, at any roll."""
    limits = [1 / 12, 1 / 12, math.log(2) / 6, math.pi]
    return np.asarray(rng.uniform(-1, 1, (count, 4)) * limits).view(np.complex128)


def _fit_svm(positives: Float32Array, negatives: Float32Array) -> Float32Array:
    features = np.vstack([positives, negatives], dtype=np.float32)
    mean, std = features.mean(axis=0), features.std(axis=0) + 1e-3
    labels = np.arange(len(features)) < len(positives)
    svm = LinearSVC(C=0.01, tol=1e-2, dual=False).fit((features - mean) / std, labels)
    weights = svm.coef_[0] / std
    return np.hstack([svm.intercept_ - weights @ mean, weights], dtype=np.float32)
