import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc.audio.range_model import RangePrediction
from monoloc.fusion.distance import compute_log_sigma
from monoloc.lab.simulation.rir import SimulatedRoom
from monoloc.records import Distance, SpeechStats
from monoloc.room.range_calibration import MAX_KEYS, MAX_OBSERVATIONS, RangeCalibration
from support.talkers_at_range import compute_range_stats, estimate_range, render_speech_at

UNCALIBRATED = Distance(1.0, 0.4)


class StubRangeModel:
    """Takes a log relative distance instead of `SpeechStats`, and returns it as the prediction."""

    def predict_range(self, value):
        return RangePrediction(UNCALIBRATED, value, 0.3)


def to_log_relative_distance(metres):
    return 0.85 * math.log(metres) - 0.8


def create_calibration(distances, relative_sigma=0.02):
    calibration = RangeCalibration(StubRangeModel())
    for key, metres in enumerate(distances):
        for _ in range(5):
            calibration.add_observation(
                to_log_relative_distance(metres),
                Distance(metres, relative_sigma * metres),
                str(key),
            )
    return calibration


def test_one_known_distance_reduces_error_in_atypical_room():
    hall, calibration = SimulatedRoom((14, 11, 4), 0.5), RangeCalibration()
    at_3_m, at_2_m = (
        compute_range_stats(render_speech_at(3.0, hall)),
        compute_range_stats(render_speech_at(2.0, hall)),
    )
    assert calibration.estimate_distance(at_3_m) == estimate_range(at_3_m)
    for start_s in 2, 4, 6:
        calibration.add_observation(
            compute_range_stats(render_speech_at(3.0, hall, 2, start_s)),
            Distance(3.0, 0.05),
            "desk",
        )
    assert abs(calibration.estimate_distance(at_3_m).metres - 3) < 0.8 * abs(
        estimate_range(at_3_m).metres - 3
    )
    assert abs(calibration.estimate_distance(at_2_m).metres - 2) < abs(
        estimate_range(at_2_m).metres - 2
    )


def test_sigma_decreases_with_count_and_precision_of_known_distances():
    calibrations = (
        create_calibration([2], relative_sigma=0.4),
        create_calibration([2]),
        create_calibration([1, 1.5, 2, 3]),
    )
    imprecise, one, many = (
        calibration.estimate_distance(to_log_relative_distance(2)) for calibration in calibrations
    )
    assert compute_log_sigma(imprecise) > compute_log_sigma(one) > compute_log_sigma(many)
    assert many.metres == pytest.approx(2, rel=0.08)


def test_fit_is_robust_to_one_wrong_distance():
    calibration = create_calibration([1, 1.5, 2, 2.5, 3])
    before = calibration.estimate_distance(to_log_relative_distance(2))
    for _ in range(100):
        calibration.add_observation(to_log_relative_distance(3), Distance(0.3, 0.01), "outlier")
    assert calibration.estimate_distance(to_log_relative_distance(2)).metres == pytest.approx(
        before.metres, rel=0.1
    )


def test_many_keys_at_one_distance_do_not_flatten_the_fit():
    estimate = create_calibration([0.7] * 50).estimate_distance(to_log_relative_distance(3))
    assert abs(estimate.metres - 3) < 2 * estimate.sigma_m
    assert estimate.metres > 2


def test_distrusted_keys_are_retained_and_removed_keys_are_not():
    calibration = create_calibration([2])
    calibrated = calibration.estimate_distance(0.0)
    calibration.set_trusted_keys([])
    assert calibration.estimate_distance(0.0) == UNCALIBRATED
    calibration.set_trusted_keys(["0"])
    assert calibration.estimate_distance(0.0) == calibrated != UNCALIBRATED
    calibration.remove_key("0")
    assert calibration.estimate_distance(0.0) == UNCALIBRATED


def test_key_and_observation_counts_are_bounded():
    calibration = create_calibration([2] * (MAX_KEYS + 5))
    for _ in range(3 * MAX_OBSERVATIONS):
        calibration.add_observation(0.0, Distance(2, 0.1), "desk")
    metadata = calibration.to_metadata()
    assert (len(metadata), len(metadata["desk"])) == (MAX_KEYS, MAX_OBSERVATIONS)
    assert "0" not in metadata


def test_non_speech_adds_no_observation_and_has_no_estimate():
    calibration = RangeCalibration()
    calibration.add_observation(SpeechStats(), Distance(2, 0.1), "desk")
    assert calibration.to_metadata() == {}
    assert calibration.estimate_distance(SpeechStats()) is None


def test_metadata_round_trips_through_json():
    calibration, speech_stats = RangeCalibration(), compute_range_stats(render_speech_at(1.0))
    calibration.add_observation(
        compute_range_stats(render_speech_at(2.0)), Distance(2, 0.1), "desk"
    )
    restored = RangeCalibration.from_metadata(json.loads(json.dumps(calibration.to_metadata())))
    assert (
        restored.estimate_distance(speech_stats)
        == calibration.estimate_distance(speech_stats)
        != estimate_range(speech_stats)
    )


@pytest.mark.parametrize(
    "metadata", [None, [], {"a": []}, {"a": [[1, 2]]}, {"a": [[math.nan, 0, 0, 0]]}, {"a": "b"}]
)
def test_invalid_metadata_is_rejected(metadata):
    with pytest.raises(ValueError, match="validation error"):
        RangeCalibration.from_metadata(metadata)


@given(
    st.lists(st.tuples(st.floats(-6, 6), st.floats(0.01, 100), st.floats(0, 50)), max_size=8),
    st.floats(-6, 6),
)
def test_estimate_is_bounded_for_any_observations(observations, query):
    calibration = RangeCalibration(StubRangeModel())
    for key, (value, metres, sigma_m) in enumerate(observations):
        calibration.add_observation(value, Distance(metres, sigma_m), str(key))
    estimate = calibration.estimate_distance(query)
    assert 0.04 < estimate.metres < 21
    assert 0.05 < estimate.sigma_m / estimate.metres < 3
