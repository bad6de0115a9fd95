"""The cascade's verifier: a small CNN that scores a pose and regresses it until it converges."""

import math
from typing import NamedTuple

import numpy as np

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.fourier_hog import (
    CELL_PX,
    FIRST_CELL_PX,
    HARMONIC_ORDERS,
    compute_harmonic_cells,
)
from monoloc_kernels.gather_gemm import Indices, gather_matmul
from monoloc_kernels.jit import inline, kernel
from monoloc_kernels.poses import (
    LOG_SCALE,
    LOGIT,
    NMS_DISTANCE,
    SHIFT_X,
    SHIFT_Y,
    YAW,
    Poses,
    regress_pose,
)
from monoloc_kernels.resample import Image, warp_patch

OBJECT_PX = 36  # the object's size in a patch
RADIUS_CELLS = 7  # on each side of the centre cell
PATCH_SIDE_PX = 2 * (FIRST_CELL_PX + CELL_PX * RADIUS_CELLS)

_MAX_PASSES = 3  # per pose
_REJECT_LOGIT, _ACCEPT_LOGIT = -4.0, 6.0
_CONVERGED_OFFSET = 0.04  # in object sizes
_LOGIT_DROP_PER_OFFSET = 10.0  # logit lost per object size of misalignment
_EXCLUDED_DISTANCE, _EXCLUDED_SIZE_RATIO = 0.4, 1.8  # to the size of an excluded pose


class Verifier(NamedTuple):
    """The layers, each with the gather indices of one patch, and the object's height over width."""

    layers: tuple[Float32Array, ...]
    starts: tuple[Indices, ...]
    offsets: tuple[Indices, ...]
    aspect: float


@kernel
def verify_poses(
    verifier: Verifier, gray: Image, proposals: Poses, excluded: Poses
) -> tuple[Poses, Float32Array, Float32Array]:
    """Return the refined poses that are not rejected, their logits, and their yaws in radians.

    A proposal is skipped if it matches one of `excluded`, or if NMS would remove it in favour of a
    confident result. `proposals` should therefore be in descending order of score.
    """
    poses, count = np.empty_like(proposals), 0
    logits, yaws = np.empty(len(poses), np.float32), np.empty(len(poses), np.float32)
    for i in range(len(proposals)):
        centre, axis = proposals[i, 0], proposals[i, 1]
        for remaining_passes in range(_MAX_PASSES - 1, -1, -1):
            if _is_redundant(centre, abs(axis), excluded, poses[:count], logits):
                break
            patch = warp_patch(gray, centre, axis * (1 / OBJECT_PX), PATCH_SIDE_PX, verifier.aspect)
            output = run_verifier(verifier, patch)
            centre, axis = regress_pose(centre, axis, output)
            logit = output[LOGIT]
            offset = math.hypot(output[SHIFT_X], output[SHIFT_Y]) + abs(output[LOG_SCALE])
            if not logit + _LOGIT_DROP_PER_OFFSET * offset > _REJECT_LOGIT:
                break
            if (logit > _ACCEPT_LOGIT and offset < _CONVERGED_OFFSET) or not remaining_passes:
                poses[count, 0], poses[count, 1] = centre, axis
                logits[count], yaws[count], count = logit, output[YAW], count + 1
                break
    return poses[:count], logits[:count], yaws[:count]


@inline
def run_verifier(verifier: Verifier, patch: Image) -> Float32Array:
    """Return the network outputs for one patch."""
    images = patch.reshape(1, PATCH_SIDE_PX, PATCH_SIDE_PX)
    margin = int(np.int64(0))  # numba would compile the kernel again for a literal
    cells = compute_harmonic_cells(images, HARMONIC_ORDERS, margin)
    values = cells.reshape(cells.size)
    for depth, layer in enumerate(verifier.layers):
        lower_bound = 0.0 if depth + 1 < len(verifier.layers) else -np.inf
        starts, offsets = verifier.starts[depth], verifier.offsets[depth]
        sums = gather_matmul(values, starts, offsets, layer[1:], layer[0], lower_bound)
        values = sums.reshape(sums.size)
    return values


@kernel
def _is_redundant(
    centre: complex, size: float, excluded: Poses, results: Poses, logits: Float32Array
) -> bool:
    for i in range(len(excluded)):
        other_size = abs(excluded[i, 1])
        is_near = abs(centre - excluded[i, 0]) < _EXCLUDED_DISTANCE * other_size
        if is_near and max(size, other_size) < _EXCLUDED_SIZE_RATIO * min(size, other_size):
            return True
    for i in range(len(results)):
        if logits[i] > _ACCEPT_LOGIT and abs(centre - results[i, 0]) < NMS_DISTANCE * max(
            size, abs(results[i, 1])
        ):
            return True
    return False
