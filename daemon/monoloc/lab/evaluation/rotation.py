"""The paper's Fig. 10: the change in an object's features under image rotation."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.figure import Figure
from skimage.feature import hog

from monoloc.lab.simulation.loudspeaker import draw_loudspeaker, render_cluttered_background
from monoloc.records import Float32Array, Image
from monoloc.vision.detection.linear_svm import compute_invariant_features, create_invariant_window
from monoloc.vision.detection.pyramid import extract_patches
from monoloc_kernels.fourier_hog import CELL_PX
from monoloc_kernels.poses import Poses
from monoloc_kernels.pyramid import SCAN_SIZE_PX

ROLLS_DEG = tuple(range(0, 181, 15))

_BACKGROUND_WINDOW_COUNT = 200


def _compute_fourier_hog(gray: Image, poses: Poses) -> Float32Array:
    return compute_invariant_features(gray, poses, create_invariant_window())


def _compute_standard_hog(gray: Image, poses: Poses) -> Float32Array:
    """Compute Dalal and Triggs's HOG, with the same cell and window sizes."""
    patches = extract_patches(
        gray, poses, SCAN_SIZE_PX, (2 * create_invariant_window().radius_cells + 1) * CELL_PX
    )
    return np.array([hog(patch, 9, (CELL_PX, CELL_PX), (2, 2)) for patch in patches])


FEATURES: dict[str, Callable[[Image, Poses], Float32Array]] = {
    "Fourier polar HOG": _compute_fourier_hog,
    "ordinary HOG": _compute_standard_hog,
}


def compute_rotation_distances() -> dict[str, Float32Array]:
    """Return each feature's distance from the upright loudspeaker, at each of `ROLLS_DEG`.

    The unit is the mean distance to background windows, which makes the features comparable.
    """
    rng = np.random.default_rng(0)
    background = render_cluttered_background(rng)
    gray = background.copy()
    box = draw_loudspeaker(gray, 240 + 180j, distance_m=1.5, yaw_deg=0)
    size = (box.w * box.h) ** 0.5
    rotated_poses = np.array([(complex(*box.centre), size * 1j ** (deg / 90)) for deg in ROLLS_DEG])
    centres = rng.uniform(60, 300, (_BACKGROUND_WINDOW_COUNT, 2)) @ [1, 1j]
    background_poses = np.column_stack([centres, np.full(_BACKGROUND_WINDOW_COUNT, size)])
    distances = {}
    for name, compute_features in FEATURES.items():
        features = compute_features(gray, rotated_poses)
        unit = np.linalg.norm(
            compute_features(background, background_poses) - features[0], axis=1
        ).mean()
        distances[name] = np.linalg.norm(features - features[0], axis=1) / unit
    return distances


def plot_distances(distances: Mapping[str, Float32Array]) -> Figure:
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, values in distances.items():
        axes.plot(ROLLS_DEG, values, "o-", label=name)
    axes.set(xlabel="roll in degrees", ylabel="distance from upright", xticks=ROLLS_DEG[::2])
    axes.legend()
    return figure
