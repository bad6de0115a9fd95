"""Trains the cascade's prefilter and proposal network, which scan the image pyramid."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from monoloc.lab.data.labeled_images import LabeledImage
from monoloc.lab.training.descent import Batch, fit_layers, initialize_layers
from monoloc.lab.training.detector_samples import (
    DetectorDataset,
    append_negative_targets,
    find_false_poses,
    sample_near_miss_offsets,
    sample_scan_offsets,
)
from monoloc.records import Float32Array, Image
from monoloc.vision.detection.cascade import (
    PREFILTER_KEY,
    PROPOSAL_KEY,
    RING_COUNTS,
    build_window_mlp,
)
from monoloc.vision.detection.conv_net import Layers, build_dense_indices
from monoloc.vision.detection.polar_window import PolarWindow
from monoloc.vision.detection.pyramid import (
    build_feature_pyramid,
    compute_patch_cells,
)
from monoloc_kernels.gather_gemm import Indices
from monoloc_kernels.poses import LOGIT, ROTATION, Poses
from monoloc_kernels.pyramid import SCAN_SIZE_PX
from monoloc_kernels.simd import LANE_COUNT
from monoloc_kernels.window_scan import (
    GRID_STRIDE,
    LEVELS_PER_OCTAVE,
    FeatureLevel,
    WindowMlp,
    compute_grid_indices,
    compute_window_poses,
    filter_windows,
    run_mlp,
)

Features = NDArray[np.float16]

# The fraction of background windows that each stage accepts, which sets the speed of a scan.
PREFILTER_PASS_RATE = 0.06
PROPOSAL_PASS_RATE = 0.004

_PREFILTER_UNITS = [16]
_PROPOSAL_UNITS = [48, 32]
_HALF_BATCH = 256


@dataclass(frozen=True)
class CascadeStage:
    """A trained network of the scan, as stored and as run."""

    layers: Layers
    network: WindowMlp
    previous: "CascadeStage | None"


def train_proposal_stages(dataset: DetectorDataset) -> tuple[CascadeStage, CascadeStage]:
    """Train the prefilter, then the proposal network on the windows that the prefilter accepts."""
    inner, outer = (
        PolarWindow(RING_COUNTS[name], dataset.aspect) for name in (PREFILTER_KEY, PROPOSAL_KEY)
    )
    compute_features = partial(_compute_features, (inner, outer), dataset.rng)
    positives, targets = dataset.sample_windows(
        dataset.scale_count(90_000), 4, sample_scan_offsets, compute_features
    )
    near_misses, _ = dataset.sample_windows(
        dataset.scale_count(8000), 2, sample_near_miss_offsets, compute_features
    )
    split = inner.feature_count

    layers = _initialize_mlp([split, *_PREFILTER_UNITS], dataset)
    fit_stage = partial(_fit_mlp, dataset, layers, positives[:, :split], targets[:, : LOGIT + 1])
    fit_stage(negatives := _mine_features(dataset, inner, None, 40, sample_rate=0.2), 1000)
    initial_stage = calibrate_stage(0.2, dataset, inner, layers, None)
    fit_stage(
        np.vstack([negatives, _mine_features(dataset, inner, initial_stage, 120, sample_rate=0.4)]),
        7000,
    )
    prefilter = calibrate_stage(PREFILTER_PASS_RATE, dataset, inner, layers, None)

    layers = _initialize_mlp([outer.feature_count, *_PROPOSAL_UNITS], dataset)
    fit_stage = partial(_fit_mlp, dataset, layers, positives[:, split:], targets[:, : ROTATION + 1])
    fit_stage(
        negatives := np.vstack(
            [near_misses[:, split:], _mine_features(dataset, outer, prefilter, 100, sample_rate=1)]
        ),
        2000,
    )
    initial_stage = calibrate_stage(0.01, dataset, outer, layers, prefilter)
    fit_stage(
        np.vstack([negatives, _mine_features(dataset, outer, initial_stage, 500, sample_rate=1)]),
        10_000,
    )
    return prefilter, calibrate_stage(PROPOSAL_PASS_RATE, dataset, outer, layers, prefilter)


def calibrate_stage(
    pass_rate: float,
    dataset: DetectorDataset,
    window: PolarWindow,
    layers: Layers,
    previous: CascadeStage | None,
) -> CascadeStage:
    """Return `layers` with the threshold that accepts `pass_rate` of all background windows."""
    network = build_window_mlp(window, layers, 0.0)
    logits, windows = [], 0
    for image in dataset.backgrounds[:: len(dataset.backgrounds) // 150 + 1]:
        for level in _build_pyramid(image, dataset):
            logits.append(run_mlp(network, level.cells, _select_windows(previous, level))[:, LOGIT])
            windows += len(compute_grid_indices(level, GRID_STRIDE))
    descending = np.sort(np.concatenate(logits))[::-1]
    threshold_logit = float(descending[: int(pass_rate * windows) + 1][-1])
    return CascadeStage(layers, network._replace(threshold_logit=threshold_logit), previous)


def _initialize_mlp(widths: list[int], dataset: DetectorDataset) -> list[Float32Array]:
    return initialize_layers(pairwise([*widths, LANE_COUNT]), dataset.rng)


def _fit_mlp(
    dataset: DetectorDataset,
    layers: list[Float32Array],
    positives: Features,
    targets: Float32Array,
    negatives: Features,
    steps: int,
) -> None:
    def sample_batch() -> Batch:
        positive_indices, negative_indices = (
            dataset.rng.integers(len(x), size=_HALF_BATCH) for x in (positives, negatives)
        )
        inputs = np.vstack(
            [positives[positive_indices], negatives[negative_indices]], dtype=np.float32
        )
        return inputs, append_negative_targets(targets[positive_indices], _HALF_BATCH)

    gather_indices = [build_dense_indices(2 * _HALF_BATCH, len(layer) - 1) for layer in layers]
    fit_layers(layers, gather_indices, sample_batch, dataset.scale_count(steps))


def _select_windows(stage: CascadeStage | None, level: FeatureLevel) -> Indices:
    """Return the windows that `stage` and the stages before it accept."""
    if stage is None:
        return compute_grid_indices(level, GRID_STRIDE)
    return filter_windows(stage.network, level.cells, _select_windows(stage.previous, level))


def _build_pyramid(image: LabeledImage, dataset: DetectorDataset) -> list[FeatureLevel]:
    widest = PolarWindow(RING_COUNTS[PROPOSAL_KEY], dataset.aspect)
    return list(build_feature_pyramid(image.gray, SCAN_SIZE_PX, np.inf, LEVELS_PER_OCTAVE, widest))


def _mine_features(
    dataset: DetectorDataset,
    window: PolarWindow,
    stage: CascadeStage | None,
    megapixels: float,
    sample_rate: float,
) -> Features:
    """Return the `window` features of `sample_rate` of the false windows that `stage` accepts."""

    def find_negatives(image: LabeledImage) -> Features:
        windows = [np.empty((0, window.plane_count, len(window.taps)), np.float32)]
        for level in _build_pyramid(image, dataset):
            centres = _select_windows(stage, level)
            centres = centres[dataset.rng.random(len(centres)) < sample_rate]
            centres = centres[find_false_poses(compute_window_poses(level, centres, 1 + 0j), image)]
            windows.append(window.gather_cells(level.cells, centres))
        return window.compute_features(np.concatenate(windows)).astype(np.float16)

    return dataset.mine_negatives(megapixels, find_negatives)


def _compute_features(
    windows: tuple[PolarWindow, PolarWindow], rng: np.random.Generator, gray: Image, poses: Poses
) -> Features:
    radius = windows[1].radius_cells + 2
    cells, centres = compute_patch_cells(gray, poses, radius, windows[1].harmonic_orders)
    for patch in cells[:1]:  # in a scan, cells outside the image are zero
        for _ in range(rng.integers(3)):
            side = np.rot90(patch, int(rng.integers(4)), axes=(0, 2))
            side[: radius - rng.integers(1, radius - 1)] = 0
    features = [window.compute_features(window.gather_cells(cells, centres)) for window in windows]
    return np.hstack(features, dtype=np.float16)
