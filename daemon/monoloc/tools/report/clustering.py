"""Speaker clustering: too many clusters first, then agglomerative merging into people."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.linalg import eigh

from monoloc.records import Float64Array
from monoloc.tools.report.merging import ClusterSet, load_default_merge_weights
from monoloc.tools.report.resegmentation import resegment_clusters
from monoloc.tools.report.segments import (
    SegmentFeatures,
    Segments,
    compute_segment_features,
    normalize_rows,
)

_WINDOW_SEGMENTS = 7
_WINDOWS_PER_CLUSTER = 4
_MAX_CLUSTER_COUNT = 20
_MAX_NEIGHBOR_COUNT = 12
_TIMBRE_AFFINITY_WEIGHT = 0.15
_RESEGMENTATION_COUNT = 3

MIN_SEGMENT_COUNT = 2 * _WINDOWS_PER_CLUSTER * _WINDOW_SEGMENTS  # fewer are one speaker


def cluster_speakers(segments: Segments) -> Float64Array:
    """Return each segment's posterior over speakers, whose number is estimated."""
    if len(segments) < MIN_SEGMENT_COUNT:
        return np.ones((len(segments), 1))
    features = compute_segment_features(segments)
    posteriors = overcluster_segments(segments, features)
    clusters = ClusterSet(segments, features, posteriors)
    clusters.merge_speakers(load_default_merge_weights())
    return resegment_clusters(segments, features, posteriors @ clusters.membership, 1)


def overcluster_segments(segments: Segments, features: SegmentFeatures) -> Float64Array:
    """Return each segment's posterior over more clusters than there are people."""
    one_hot = _initialize_clusters(features)
    return resegment_clusters(segments, features, one_hot, _RESEGMENTATION_COUNT)


def _initialize_clusters(features: SegmentFeatures) -> Float64Array:
    """Return one-hot labels from spectral clustering of the nearest-neighbor graph of windows."""
    segment_count = len(features.fingerprints)
    starts = np.arange(0, segment_count, _WINDOW_SEGMENTS)
    cluster_count = min(len(starts) // _WINDOWS_PER_CLUSTER, _MAX_CLUSTER_COUNT)
    fingerprints, timbres = (normalize_rows(np.add.reduceat(rows, starts)) for rows in features)
    affinity = fingerprints @ fingerprints.T + _TIMBRE_AFFINITY_WEIGHT * timbres @ timbres.T
    np.fill_diagonal(affinity, -np.inf)
    neighbor_count = min(2 + len(starts) // 12, _MAX_NEIGHBOR_COUNT)
    is_neighbor = affinity >= np.sort(affinity)[:, -neighbor_count, None]
    graph = is_neighbor * affinity.clip(1e-3)
    graph = graph + graph.T
    scales = graph.sum(axis=1) ** -0.5
    leading_indices = len(starts) - cluster_count, len(starts) - 1
    coordinates = eigh(graph * scales * scales[:, None], subset_by_index=leading_indices)[1]
    labels = fcluster(linkage(normalize_rows(coordinates), "ward"), cluster_count, "maxclust")
    one_hot: Float64Array = np.eye(cluster_count)[labels - 1]
    return one_hot.repeat(_WINDOW_SEGMENTS, axis=0)[:segment_count]
