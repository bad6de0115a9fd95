"""Detection cascade of three networks on Fourier polar HOG features.

The prefilter scores every second cell of the feature pyramid. The proposal network scores the
remaining windows with a larger receptive field and regresses a pose. The verifier, a CNN, scores an
upright, higher-resolution crop of each proposal and regresses the pose again, so boxes do not
depend on the scan grid. Non-maximum suppression (NMS) follows the last two stages.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from monoloc.records import Float32Array, Image
from monoloc.vision.detection.conv_net import Layers, prepare_layers
from monoloc.vision.detection.polar_window import PolarWindow
from monoloc.vision.detection.pyramid import to_kernel_layout
from monoloc.vision.detection.verifier import build_verifier
from monoloc_kernels.poses import NMS_DISTANCE, Poses, assign_nms_clusters
from monoloc_kernels.simd import LANE_COUNT
from monoloc_kernels.verifier import verify_poses
from monoloc_kernels.window_scan import WindowMlp, scan_pyramid

# The keys of the stages in model files. They are part of the stored format.
PREFILTER_KEY, PROPOSAL_KEY, VERIFIER_KEY = "gate", "proposer", "judge"

RING_COUNTS = {PREFILTER_KEY: 3, PROPOSAL_KEY: 4}
MAX_ROLL_DEG = 50  # ± range of the scan networks; steered copies cover other rolls
STEERING_ROTATIONS = tuple(complex(rotation) for rotation in np.exp(2j * np.pi * np.arange(6) / 6))

NO_POSES: Poses = np.empty((0, 2), np.complex128)


class ScoredPoses(NamedTuple):
    """Poses with their logits and their yaws in radians."""

    poses: Poses
    logits: Float32Array
    yaws: Float32Array

    def apply_nms(self) -> "ScoredPoses":
        """Keep the highest-scoring pose of each NMS cluster, in descending order of score."""
        if len(self.poses) < 2:
            return self
        heads, _ = assign_nms_clusters(self.poses, self.logits, NMS_DISTANCE, inf)
        return ScoredPoses(self.poses[heads], self.logits[heads], self.yaws[heads])


NO_SCORED_POSES = ScoredPoses(NO_POSES, np.empty(0, np.float32), np.empty(0, np.float32))


def build_window_mlp(window: PolarWindow, layers: Layers, threshold_logit: float) -> WindowMlp:
    """Fold the ring filters and the rotation of `window` into the first of `layers`."""
    if (output_count := layers[-1].shape[1]) != LANE_COUNT:
        raise ValueError(f"the last layer has {output_count} outputs, expected {LANE_COUNT}")
    folded_layer = np.vstack([layers[0][:1], window.fold_weights(layers[0][1:])])
    widths = [len(folded_layer) - 1, *(layer.shape[1] for layer in layers)]
    prepared = prepare_layers([folded_layer, *layers[1:]], list(pairwise(widths)))
    return WindowMlp(window.taps, prepared, complex(window.rotation), threshold_logit)


class ProposalGenerator:
    """Scans with a (prefilter, proposal network) pair for each steered rotation."""

    def __init__(
        self, steered_networks: Sequence[tuple[WindowMlp, WindowMlp]], aspect: float
    ) -> None:
        self._steered_networks = tuple(steered_networks)
        self._margin = PolarWindow(RING_COUNTS[PROPOSAL_KEY], aspect).radius_cells

    def generate_proposals(self, gray: Image, min_size: float, max_size: float) -> Poses:
        """Return one merged pose per cluster of accepted windows, in descending order of score."""
        return scan_pyramid(
            to_kernel_layout(gray),
            float(min_size),
            float(max_size),
            self._steered_networks,
            self._margin,
        )


class Cascade:
    """Detects and refines poses. A size is the geometric mean of width and height, in pixels."""

    def __init__(
        self,
        networks: Mapping[str, Layers],
        stage_thresholds: Mapping[str, float],
        aspect: float,
        rotations: Sequence[complex] = (1,),
    ) -> None:
        def build_network(name: str, rotation: complex) -> WindowMlp:
            window = PolarWindow(RING_COUNTS[name], aspect, rotation=rotation)
            return build_window_mlp(window, networks[name], stage_thresholds[name])

        steered_networks = [
            (build_network(PREFILTER_KEY, rotation), build_network(PROPOSAL_KEY, rotation))
            for rotation in rotations
        ]
        self._proposal_generator = ProposalGenerator(steered_networks, aspect)
        self._verifier = build_verifier(networks[VERIFIER_KEY], aspect)

    def detect_poses(
        self, gray: Image, min_size: float, max_size: float, excluded: Poses
    ) -> ScoredPoses:
        gray = to_kernel_layout(gray)
        proposals = self._proposal_generator.generate_proposals(gray, min_size, max_size)
        if not len(proposals):
            return NO_SCORED_POSES
        return ScoredPoses(*verify_poses(self._verifier, gray, proposals, excluded)).apply_nms()

    def refine_pose(self, gray: Image, pose: Poses) -> ScoredPoses:
        """Verify the single row of `pose`."""
        return ScoredPoses(*verify_poses(self._verifier, to_kernel_layout(gray), pose, NO_POSES))
