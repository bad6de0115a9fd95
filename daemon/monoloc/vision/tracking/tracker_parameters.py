"""The tuning parameters of the tracker."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackerParameters:
    """Parameters of `Tracker` and `TrackState`. A width is that of the track's box."""

    # Track lifetime.
    max_track_count: int = 64
    min_tentative_s: float = 0.07
    max_tentative_s: float = 0.6  # longer only while the score is positive
    max_occlusion_s: float = 2.0  # an occluded track stays active this long
    id_retention_s: float = 10.0  # a lost track can be reassociated this long

    # Track score, in logit seconds.
    confirmation_score: float = 0.4
    max_score: float = 40.0
    miss_logit_margin: float = -2.5  # applies while there is no detection
    tentative_logit_penalty: float = 2.0  # clutter can exceed the threshold on any of many frames

    # Template matching, by normalised cross-correlation (NCC).
    min_ncc: float = 0.55  # below this, a match is discarded
    reliable_ncc: float = 0.8  # below this, the wide search and the detector run
    min_rigid_ncc: float = 0.93  # below this, a scale change is head rotation and is ignored
    min_search_ncc_gain: float = 0.1  # of the wide search over the local alignment
    max_drift_widths: float = 0.6  # from the last detection, when redetection fails

    # The redetection interval is `redetection_scale_s / (1 - NCC)`, clamped to these limits.
    redetection_scale_s: float = 0.025
    min_redetection_interval_s: float = 0.11
    max_redetection_interval_s: float = 2.4
    # Below the maximum, the interval is also limited to this fraction of the track's age.
    max_redetection_age_fraction: float = 0.4
    new_track_redetection_interval_s: float = 0.8  # the age never limits it to less

    # Constant-velocity prediction.
    velocity_time_constant_s: float = 0.2
    max_coast_s: float = 1.2
    min_coast_widths_per_s: float = 1.5  # slower motion is sway, and is not extrapolated

    # Kalman filter. Sigmas are of the centre in widths, and of the log width.
    detection_centre_sigma: float = 0.04
    detection_size_sigma: float = 0.04
    process_sigma: float = 0.004  # between two detections of a static face
    process_sigma_per_ncc_loss: float = 0.12
    weak_logit_margin: float = 3.0  # below this, partial occlusion doubles the detection sigmas
    size_variance_doubling_yaw_deg: float = 35.0
