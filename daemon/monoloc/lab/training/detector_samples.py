"""Training samples for the detector: jittered windows on augmented objects, and hard negatives."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from monoloc.lab.data.labeled_images import LabeledImage
from monoloc.lab.simulation.image_augmentation import Generator, ObjectCrop, augment_image
from monoloc.records import Float32Array, Image
from monoloc.terminal import track_progress
from monoloc.vision.detection.cascade import MAX_ROLL_DEG
from monoloc_kernels.fourier_hog import CELL_PX
from monoloc_kernels.poses import LOGIT, Poses
from monoloc_kernels.pyramid import SCAN_SIZE_PX
from monoloc_kernels.window_scan import GRID_STRIDE, LEVELS_PER_OCTAVE

Element = TypeVar("Element", np.float16, np.float32, np.uint8)  # features, or the pixels of patches
FeatureFunction = Callable[[Image, Poses], NDArray[Element]]
# An object's pose in a window, (n, 2): its shift in window sizes, and the log ratio of their axes.
Offsets = NDArray[np.complex128]
OffsetSampler = Callable[[Generator, int], Offsets]

_VARIANT_COUNT = 160_000
_LARGE_YAW_DEG = 40


class DetectorDataset:
    """The training images. `effort` scales every sample count."""

    def __init__(
        self,
        images: Sequence[LabeledImage],
        backgrounds: Sequence[LabeledImage],
        aspect: float,
        effort: float,
    ) -> None:
        self.images, self.backgrounds = images, backgrounds
        self.aspect, self.effort = aspect, effort
        self.rng = rng = np.random.default_rng(0)
        crops = [
            ObjectCrop(s.gray, label) for s in images for label in s.labels if not label.ignore
        ]
        # Oversample large yaw angles, which are rare in every data set.
        weights = np.array([1 + 2 * (abs(e.label.yaw_deg or 0) > _LARGE_YAW_DEG) for e in crops])
        indices = rng.choice(
            len(weights), self.scale_count(_VARIANT_COUNT), p=weights / weights.sum()
        )
        self.variants = [
            crops[n].generate_variant(backgrounds, rng)
            for n in track_progress(indices, "Augmenting")
        ]

    def scale_count(self, count: int) -> int:
        return math.ceil(count * self.effort)

    def sample_windows(
        self,
        count: int,
        repeats: int,
        sample_offsets: OffsetSampler,
        compute_features: FeatureFunction[Element],
    ) -> tuple[NDArray[Element], Float32Array]:
        """Return the features and targets of `repeats` windows on each of `count` variants."""
        images = [self.variants[n] for n in self.rng.integers(len(self.variants), size=count)]
        labels = [image.labels[0] for image in images]
        offsets = sample_offsets(self.rng, count * repeats)
        truth = np.repeat([(label.centre, label.axis) for label in labels], repeats, axis=0)
        axes = truth[:, 1] / np.exp(offsets[:, 1])
        windows = np.column_stack([truth[:, 0] - axes * offsets[:, 0], axes]).reshape(count, -1, 2)
        features = [
            compute_features(image.gray, poses)
            for image, poses in zip(images, windows, strict=True)
        ]
        yaws = np.radians(np.array([label.yaw_deg for label in labels], float)).repeat(repeats)
        targets = np.column_stack([np.ones(len(yaws)), offsets.view(float), yaws])
        return np.concatenate(features), targets.astype(np.float32)

    def mine_negatives(
        self, megapixels: float, find_negatives: Callable[[LabeledImage], NDArray[Element]]
    ) -> NDArray[Element]:
        """Run `find_negatives` on augmented backgrounds, and on images with objects."""
        negatives = []
        for images, fraction in (self.backgrounds, 0.9), (self.images, 0.1):
            mean_px = np.mean([image.gray.size for image in images])
            count = math.ceil(self.effort * megapixels * 1e6 * fraction / mean_px)
            for index in track_progress(self.rng.integers(len(images), size=count), "Mining"):
                negatives.append(find_negatives(augment_image(images[index], self.rng)))
        return np.concatenate(negatives)


def append_negative_targets(targets: Float32Array, negative_count: int) -> Float32Array:
    """Return `targets`, followed by those of `negative_count` negative windows."""
    negative_targets = np.full((negative_count, targets.shape[1]), np.nan, np.float32)
    negative_targets[:, LOGIT] = 0
    return np.vstack([targets, negative_targets])


def sample_scan_offsets(rng: Generator, count: int) -> Offsets:
    """Sample the offsets of an object from the nearest window of a scan."""
    shift = 0.55 * GRID_STRIDE * CELL_PX / SCAN_SIZE_PX
    log_scale = 0.6 * math.log(2) / LEVELS_PER_OCTAVE
    offsets = rng.uniform(-1, 1, (count, 4)) * [shift, shift, log_scale, math.radians(MAX_ROLL_DEG)]
    offsets[:, 3] *= rng.choice([0.4, 1.0, 1.0], count)  # most objects are nearly upright
    return offsets.view(np.complex128)


def sample_verifier_offsets(rng: Generator, count: int) -> Offsets:
    """Sample offsets from nearly centred up to an object's motion between frames."""
    sigmas = rng.uniform(0.15, 1.3, (count, 1)) * [0.11, 0.11, 0, 0.28]
    offsets = rng.normal(size=(count, 4)).clip(-2.2, 2.2) * sigmas
    # Labelled sizes are noisy: with a peaked distribution, the verifier would learn no correction.
    offsets[:, 2] = rng.uniform(-0.28, 0.28, count)
    return np.asarray(offsets).view(np.complex128)


def sample_near_miss_offsets(rng: Generator, count: int) -> Offsets:
    """Sample negative windows: far off centre, much too small or much too large."""
    kind = rng.choice(3, count, p=[0.4, 0.35, 0.25])
    distances = rng.uniform(np.array([0.5, 0, 0])[kind], np.array([0.8, 1.2, 0.4])[kind])
    log_scale = rng.uniform(np.array([-0.3, 0.7, -1.1])[kind], np.array([0.5, 1.4, -0.65])[kind])
    shifts = distances * np.exp(1j * rng.uniform(0, math.tau, count))
    return np.column_stack([shifts, log_scale + 1j * rng.normal(0, 0.5, count)])


def find_false_poses(poses: Poses, image: LabeledImage) -> NDArray[np.bool_]:
    """Return which `poses` clearly match no object of `image`."""
    truth = image.poses
    sizes, true_sizes = np.abs(poses[:, 1:]), np.abs(truth[:, 1])
    is_near = np.abs(poses[:, :1] - truth[:, 0]) < 0.5 * np.maximum(sizes, true_sizes)
    has_similar_size = np.abs(np.log(sizes / true_sizes)) < 0.7
    return np.asarray(~(is_near & has_similar_size).any(axis=1))
