"""The paper's classifier: a linear SVM on rotation-invariant features, evaluated at every cell.

It detects objects at any roll but does not estimate the roll, and is far slower than the cascade.
"""

import numpy as np

from monoloc.records import Float32Array, Image
from monoloc.vision.detection.cascade import NO_SCORED_POSES, ScoredPoses
from monoloc.vision.detection.polar_window import PolarWindow
from monoloc.vision.detection.pyramid import build_feature_pyramid, compute_patch_cells
from monoloc_kernels.poses import Poses, merge_poses
from monoloc_kernels.window_scan import compute_grid_indices, compute_window_poses

_LEVELS_PER_OCTAVE = 3
_BATCH_SIZE = 1024
_MIN_MARGIN = -1.0
_POSE_PERTURBATIONS = [
    (complex(x, y) / 8, 2 ** (level / _LEVELS_PER_OCTAVE))
    for x in (-1, 0, 1)
    for y in (-1, 0, 1)
    for level in (-1, 0, 1)
]


def create_invariant_window() -> PolarWindow:
    """Return a circular window: an elliptical one would not be rotation invariant."""
    return PolarWindow(rings=4, harmonic_orders=(1, 2, 3, 4, 5, 6))


def compute_invariant_features(gray: Image, poses: Poses, window: PolarWindow) -> Float32Array:
    """Return the rotation-invariant features of each pose, at the resolution of a scan."""
    cells = compute_patch_cells(gray, poses, window.radius_cells + 2, window.harmonic_orders)
    return window.compute_invariants(window.gather_cells(*cells))


class LinearSvm:
    """Has the interface of `Cascade`, with SVM margins as logits."""

    def __init__(self, weights: Float32Array) -> None:
        self._bias, self._weights = weights[0], weights[1:]
        self._window = create_invariant_window()

    def detect_poses(
        self, gray: Image, min_size: float, max_size: float, excluded: Poses
    ) -> ScoredPoses:
        """Ignores `excluded`: nearly all the time goes to the scan."""
        return self._merge_and_rescore(gray, *self.scan_pyramid(gray, min_size, max_size))

    def scan_pyramid(
        self, gray: Image, min_size: float, max_size: float
    ) -> tuple[Poses, Float32Array]:
        """Return the poses and margins of the windows whose margin exceeds `_MIN_MARGIN`."""
        poses, margins = [NO_SCORED_POSES.poses], [NO_SCORED_POSES.logits]
        for level in build_feature_pyramid(
            gray, min_size, max_size, _LEVELS_PER_OCTAVE, self._window
        ):
            grid = compute_grid_indices(level, 1)
            for centres in np.array_split(grid, len(grid) // _BATCH_SIZE + 1):
                features = self._window.compute_invariants(
                    self._window.gather_cells(level.cells, centres)
                )
                margin = features @ self._weights + self._bias
                poses.append(compute_window_poses(level, centres[margin > _MIN_MARGIN], 1 + 0j))
                margins.append(margin[margin > _MIN_MARGIN])
        return np.concatenate(poses), np.concatenate(margins)

    def refine_pose(self, gray: Image, pose: Poses) -> ScoredPoses:
        ((centre, axis),) = pose
        perturbed = np.array(
            [(centre + axis * shift, axis * scale) for shift, scale in _POSE_PERTURBATIONS]
        )
        return self._merge_and_rescore(gray, perturbed, self._compute_margins(gray, perturbed))

    def _merge_and_rescore(self, gray: Image, poses: Poses, margins: Float32Array) -> ScoredPoses:
        merged = merge_poses(poses, 3 * margins)
        yaws = np.zeros(len(merged), np.float32)
        return ScoredPoses(merged, self._compute_margins(gray, merged), yaws).apply_nms()

    def _compute_margins(self, gray: Image, poses: Poses) -> Float32Array:
        return np.asarray(
            compute_invariant_features(gray, poses, self._window) @ self._weights + self._bias
        )
