import numpy as np
import pytest
from scipy.signal import butter, sosfilt
from scipy.special import expit

from monoloc.audio.range_features import RangeFeatureExtractor
from monoloc.audio.range_model import (
    RangeModel,
    ReverberationExtractor,
    load_default_range_model,
)
from monoloc.audio.stage import compute_speech_stats
from monoloc.lab.simulation.utterances import apply_webcam_processing
from monoloc.lab.training.range_scenes import SCENE_STEPS, generate_examples
from monoloc.records import SpeechStats, WeightedSum
from monoloc_kernels.range_network import DILATIONS
from support.talkers_at_range import (
    compute_range_stats,
    estimate_range,
    get_dry_speech,
    render_speech_at,
)


def is_within_two_sigma(distance, metres):
    return abs(distance.metres - metres) <= 2 * distance.sigma_m


def test_streaming_inference_matches_batch_reference():
    model, samples = load_default_range_model(), render_speech_at(1.0)
    state = np.maximum(
        model.input_weights @ RangeFeatureExtractor().compute_features(samples) + model.input_bias,
        0,
    )
    for layer, bias, delay in zip(
        model.residual_weights, model.residual_biases, DILATIONS, strict=True
    ):
        past = np.pad(state, ((delay, 0), (0, 0), (0, 0)))[:-delay]
        mean = np.broadcast_to(state.mean(2, keepdims=True), state.shape)
        state = state + np.maximum(layer @ np.concatenate([state, past, mean], 1) + bias, 0)
    values, gates = np.split(model.pooling_weights @ state + model.pooling_bias, 2, axis=1)
    gates = expit(2 * gates)

    sums = compute_range_stats(samples).reverberation
    for actual, expected in (sums.total, values * gates), (sums.weight, gates):
        assert actual == pytest.approx(expected.sum(0).reshape(-1, 4).sum(1), rel=0.01, abs=0.02)


def test_estimates_are_monotonic_and_within_two_sigma():
    true_distances_m = 0.4, 1.2, 3.5
    near, middle, far = actual = [
        estimate_range(compute_speech_stats(render_speech_at(m))) for m in true_distances_m
    ]
    assert 1.4 * near.metres < middle.metres < far.metres / 1.4
    assert all(map(is_within_two_sigma, actual, true_distances_m))


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: 0.01 * x,
        lambda x: -8 * x,
        lambda x: np.pad(x, (333, 307)),
        lambda x: sosfilt(butter(1, (400, 3000), "bandpass", fs=16_000, output="sos"), x),
    ],
    ids=["quiet", "loud", "delayed", "bandpass"],
)
def test_estimate_is_invariant_to_gain_delay_and_bandpass(transform):
    baseline = estimate_range(compute_range_stats(render_speech_at(1.5)))
    transformed = estimate_range(compute_range_stats(transform(render_speech_at(1.5))))
    assert transformed.metres == pytest.approx(baseline.metres, rel=0.15)


def test_anechoic_speech_gives_short_distance_and_large_sigma():
    actual = estimate_range(compute_range_stats(get_dry_speech()))
    assert actual.metres < 0.9
    assert actual.sigma_m > 0.4 * actual.metres


@pytest.mark.parametrize("metres", [0.6, 2.5])
def test_estimate_is_robust_to_noise_suppression_and_agc(metres):
    assert is_within_two_sigma(
        estimate_range(compute_range_stats(apply_webcam_processing(render_speech_at(metres)))),
        metres,
    )


def test_relative_sigma_is_larger_for_short_speech():
    brief, long = (
        estimate_range(compute_range_stats(render_speech_at(1.0)[:length]))
        for length in (1280, 32_000)
    )
    assert brief.sigma_m / brief.metres > 1.2 * long.sigma_m / long.metres


def test_sigma_stops_decreasing_at_max_speech_duration():
    speech_stats = compute_range_stats(render_speech_at(1.0))
    assert estimate_range(speech_stats * 1800).sigma_m == pytest.approx(
        estimate_range(speech_stats * 2).sigma_m
    )


def test_non_speech_has_no_distance():
    assert (
        ReverberationExtractor().extract_features(render_speech_at(1.0)[:640], None, False)
        == WeightedSum()
    )
    assert estimate_range(SpeechStats()) is None
    assert estimate_range(compute_range_stats(render_speech_at(1.0)) * 0) is None


def test_pre_roll_includes_onset_missed_by_vad():
    steps, extractor = render_speech_at(1.0).reshape(-1, 640), ReverberationExtractor()
    sums_by_step = [
        extractor.extract_features(step, None, index == 2) for index, step in enumerate(steps[:3])
    ]
    assert sums_by_step[2].total == pytest.approx(
        compute_range_stats(steps[:3]).reverberation.total, abs=0.01
    )


def test_range_model_round_trips_through_file(tmp_path):
    load_default_range_model().save(tmp_path / "range.npz")
    speech_stats = compute_range_stats(render_speech_at(1.0))
    assert RangeModel.load(tmp_path / "range.npz").predict_range(
        speech_stats
    ) == load_default_range_model().predict_range(speech_stats)


def test_two_sigma_covers_most_new_simulated_examples():
    generator = generate_examples([get_dry_speech(10)], [], np.random.default_rng(1))
    examples = [next(generator) for _ in range(60)]
    assert {example.samples.shape for example in examples} == {(SCENE_STEPS * 640,)}
    covered = [
        is_within_two_sigma(
            estimate_range(compute_range_stats(example.samples)), example.distance_m
        )
        for example in examples
    ]
    assert np.mean(covered) > 0.8
