"""Trains the cascade's verifier on the proposals, then on mined hard negatives."""

from functools import partial

import numpy as np

from monoloc.lab.data.labeled_images import LabeledImage
from monoloc.lab.training.descent import Batch, fit_layers, initialize_layers
from monoloc.lab.training.detector_samples import (
    DetectorDataset,
    append_negative_targets,
    find_false_poses,
    sample_near_miss_offsets,
    sample_verifier_offsets,
)
from monoloc.records import Image
from monoloc.vision.detection.cascade import ProposalGenerator
from monoloc.vision.detection.conv_net import Layers
from monoloc.vision.detection.pyramid import extract_patches
from monoloc.vision.detection.verifier import (
    build_verifier,
    build_verifier_indices,
    get_verifier_shapes,
)
from monoloc_kernels.fourier_hog import HARMONIC_ORDERS, compute_harmonic_cells
from monoloc_kernels.poses import LOGIT, Poses, regress_pose
from monoloc_kernels.pyramid import SCAN_SIZE_PX
from monoloc_kernels.verifier import OBJECT_PX, PATCH_SIDE_PX, Verifier, run_verifier

_POSITIVE_COUNT, _NEAR_MISS_COUNT, _NEGATIVE_COUNT = 52, 8, 68  # per batch
_TIGHT_CROP_PROBABILITY = 0.15
_RANDOM_POSE_COUNT = 5  # per mined image
_HARD_NEGATIVE_LOGIT = -3.5


def train_verifier(dataset: DetectorDataset, generator: ProposalGenerator) -> Layers:
    layers = initialize_layers(get_verifier_shapes(), dataset.rng)
    gather_indices = build_verifier_indices(_POSITIVE_COUNT + _NEAR_MISS_COUNT + _NEGATIVE_COUNT)
    extract = partial(_extract_verifier_patches, aspect=dataset.aspect)
    near_misses, _ = dataset.sample_windows(
        _NEGATIVE_COUNT, 1, sample_near_miss_offsets, extract
    )  # mining may find nothing
    negatives = np.vstack(
        [
            near_misses,
            dataset.mine_negatives(200, partial(_extract_false_proposals, dataset, generator)),
        ]
    )
    fit_layers(
        layers,
        gather_indices,
        partial(_sample_batch, dataset, negatives),
        dataset.scale_count(1500),
    )
    for megapixels, steps in (600, 4500), (950, 15_000):
        verifier = build_verifier(layers, dataset.aspect)
        mined = dataset.mine_negatives(
            megapixels, partial(_extract_hard_negatives, dataset, generator, verifier)
        )
        negatives = np.vstack([negatives, mined])
        fit_layers(
            layers,
            gather_indices,
            partial(_sample_batch, dataset, negatives),
            dataset.scale_count(steps),
        )
    return layers


def _sample_batch(dataset: DetectorDataset, negatives: Image) -> Batch:
    """Sample a batch. Positives are extracted anew each time, with different jitter."""
    extract = partial(_extract_verifier_patches, aspect=dataset.aspect)
    positives, targets = dataset.sample_windows(
        _POSITIVE_COUNT, 1, sample_verifier_offsets, partial(_extract_positive_patches, dataset)
    )
    near_misses, _ = dataset.sample_windows(_NEAR_MISS_COUNT, 1, sample_near_miss_offsets, extract)
    sampled_negatives = negatives[dataset.rng.integers(len(negatives), size=_NEGATIVE_COUNT)]
    sampled_negatives[::2] = sampled_negatives[::2, :, ::-1]
    cells = compute_harmonic_cells(
        np.vstack([positives, near_misses, sampled_negatives]), HARMONIC_ORDERS, 0
    )
    return cells, append_negative_targets(targets, _NEAR_MISS_COUNT + _NEGATIVE_COUNT)


def _extract_positive_patches(dataset: DetectorDataset, gray: Image, poses: Poses) -> Image:
    """Extract patches, sometimes from a tight crop, as for an object at the image border."""
    if dataset.rng.random() < _TIGHT_CROP_PROBABILITY:
        height, width = gray.shape
        margins = dataset.rng.uniform(-0.1, 0.3, 4).clip(0)
        left, top, right, bottom = (margins * [width, height, width, height]).astype(int).tolist()
        gray = gray[top : height - bottom, left : width - right]
        poses = poses - [complex(left, top), 0]
    return _extract_verifier_patches(gray, poses, dataset.aspect)


def _extract_false_proposals(
    dataset: DetectorDataset, generator: ProposalGenerator, image: LabeledImage
) -> Image:
    """Return the patches of all false proposals."""
    poses = generator.generate_proposals(image.gray, SCAN_SIZE_PX, np.inf)
    return _extract_verifier_patches(
        image.gray, poses[find_false_poses(poses, image)], dataset.aspect
    )


def _extract_hard_negatives(
    dataset: DetectorDataset, generator: ProposalGenerator, verifier: Verifier, image: LabeledImage
) -> Image:
    """Return the false patches that score over `_HARD_NEGATIVE_LOGIT` during pose refinement."""
    proposals = generator.generate_proposals(image.gray, SCAN_SIZE_PX, np.inf)
    poses, hard_negatives = np.vstack([proposals, _sample_random_poses(dataset, image)]), []
    for _ in range(3):
        poses = poses[find_false_poses(poses, image)]
        patches = _extract_verifier_patches(image.gray, poses, dataset.aspect)
        is_hard = np.zeros(len(poses), bool)
        for index, patch in enumerate(patches):
            output = run_verifier(verifier, patch)
            is_hard[index] = output[LOGIT] > _HARD_NEGATIVE_LOGIT
            poses[index] = regress_pose(poses[index, 0], poses[index, 1], output)
        hard_negatives.append(patches[is_hard])
        poses = poses[is_hard]
    return np.concatenate(hard_negatives)


def _extract_verifier_patches(gray: Image, poses: Poses, aspect: float) -> Image:
    return extract_patches(gray, poses, OBJECT_PX, PATCH_SIDE_PX, aspect)


def _sample_random_poses(dataset: DetectorDataset, image: LabeledImage) -> Poses:
    """Sample arbitrary poses: the tracker also verifies boxes that an object has left."""
    y, x, size = dataset.rng.uniform(
        (0, 0, SCAN_SIZE_PX), (*image.gray.shape, 2 * SCAN_SIZE_PX), (_RANDOM_POSE_COUNT, 3)
    ).T
    return np.column_stack([x + 1j * y, size])
