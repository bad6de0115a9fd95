"""Pose regression and non-maximum suppression (NMS).

A pose is two complex numbers, x + iy in pixels from the image's top left corner: the object's
centre, and its x axis, whose length is its size (the geometric mean of width and height).
"""

import cmath
import math

import numpy as np
from numpy.typing import NDArray

from monoloc_kernels.arrays import Float32Array
from monoloc_kernels.gather_gemm import Indices
from monoloc_kernels.jit import kernel

Poses = NDArray[np.complex128]  # (n, 2)

# Network outputs. Shifts are in object sizes; log scale + i rotation is the log of the axis ratio.
LOGIT, SHIFT_X, SHIFT_Y, LOG_SCALE, ROTATION, YAW = range(6)

NMS_DISTANCE = 0.5  # between the centres of two detections, in the larger of their sizes

_MERGE_DISTANCE, _MERGE_SIZE_RATIO = 0.3, 1.6


@kernel
def regress_pose(centre: complex, axis: complex, output: Float32Array) -> tuple[complex, complex]:
    """Return the pose after the shift, log scale and rotation in one row of network `output`."""
    shift = complex(_clip_unit(output[SHIFT_X]), _clip_unit(output[SHIFT_Y]))
    log_ratio = complex(_clip_unit(output[LOG_SCALE]), _clip_unit(output[ROTATION]))
    return centre + axis * shift, axis * cmath.exp(log_ratio)


@kernel
def _clip_unit(value: float) -> float:
    return min(max(value, -1.0), 1.0)


@kernel
def assign_nms_clusters(
    poses: Poses, logits: Float32Array, max_distance: float, max_size_ratio: float
) -> tuple[Indices, Indices]:
    """Greedy NMS: return the index of each cluster's head, best first, and each pose's cluster.

    The best remaining pose heads a cluster of those within `max_distance` times the larger size
    whose size ratio is under `max_size_ratio`.
    """
    count = len(poses)
    heads, clusters, remaining = (
        np.empty(count, np.int64),
        np.empty(count, np.int64),
        np.empty(count, np.int64),
    )
    sizes, head = np.empty(count), 0
    for pose in range(count):
        remaining[pose], sizes[pose] = pose, abs(poses[pose, 1])
        if logits[pose] > logits[head]:
            head = pose
    cluster_count = 0
    while count:
        kept_count, next_head = 0, -1
        for i in range(count):
            pose = remaining[i]
            small, large = min(sizes[pose], sizes[head]), max(sizes[pose], sizes[head])
            offset = poses[pose, 0] - poses[head, 0]
            is_near = offset.real**2 + offset.imag**2 < (max_distance * large) ** 2
            if pose == head or (is_near and large < max_size_ratio * small):
                clusters[pose] = cluster_count
            else:
                remaining[kept_count], kept_count = pose, kept_count + 1
                if next_head < 0 or logits[pose] > logits[next_head]:
                    next_head = pose
        heads[cluster_count], cluster_count = head, cluster_count + 1
        count, head = kept_count, next_head
    return heads[:cluster_count], clusters


@kernel
def merge_poses(poses: Poses, logits: Float32Array) -> Poses:
    """Weighted NMS: return the softmax-weighted mean pose of each cluster, best first."""
    heads, clusters = assign_nms_clusters(poses, logits, _MERGE_DISTANCE, _MERGE_SIZE_RATIO)
    merged, weights = np.zeros((len(heads), 2), np.complex128), np.zeros(len(heads))
    for pose in range(len(poses)):
        cluster = clusters[pose]
        head = heads[cluster]
        # Exclude poses whose roll differs from the head's: opposite axes would cancel.
        if (poses[pose, 1] * poses[head, 1].conjugate()).real > 0.5 * abs(poses[head, 1]) ** 2:
            weight = math.exp(logits[pose] - logits[head])
            merged[cluster, 0] += weight * poses[pose, 0]
            merged[cluster, 1] += weight * poses[pose, 1]
            weights[cluster] += weight
    for cluster in range(len(heads)):
        merged[cluster, 0] *= 1 / weights[cluster]
        merged[cluster, 1] *= 1 / weights[cluster]
    return merged
