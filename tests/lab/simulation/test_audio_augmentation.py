import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monoloc.lab.data.audio_corpus import NoiseClip, split_noises
from monoloc.lab.simulation.audio_augmentation import apply_gain_control, suppress_noise
from monoloc.lab.simulation.audio_mixing import compute_level_db


def generate_noise(length):
    return np.random.default_rng(0).standard_normal(length, np.float32)


@settings(max_examples=20)
@given(st.integers(1, 2000), st.sampled_from([128, 160, 256]))
def test_noise_suppression_with_unit_min_gain_reconstructs_input(length, hop):
    samples = generate_noise(length)
    np.testing.assert_allclose(suppress_noise(samples, hop, min_gain=1), samples, atol=1e-4)


def test_noise_suppression_attenuates_noise_and_keeps_tone():
    samples = 0.01 * generate_noise(32_000)
    samples[24_000:] += 0.3 * np.sin(0.2 * np.arange(8000))
    processed = suppress_noise(samples)
    assert compute_level_db(processed[:20_000]) < compute_level_db(samples[:20_000]) - 6
    assert processed[25_000:].std() == pytest.approx(samples[25_000:].std(), rel=0.02)


def test_gain_control_reduces_level_step_of_10_db():
    processed = apply_gain_control(generate_noise(64_000) * np.repeat([0.1, 0.316], 32_000))
    quiet_db, loud_db = map(compute_level_db, (processed[24_000:32_000], processed[56_000:]))
    assert loud_db - quiet_db == pytest.approx(0, abs=1.5)


@given(st.integers(2, 40))
def test_noise_splits_are_disjoint_complete_and_not_empty(count):
    noises = [NoiseClip(path=f"{index}.wav") for index in range(count)]
    training_noises, test_noises = split_noises(noises)
    assert 1 <= len(test_noises) <= len(training_noises)
    assert sorted(training_noises + test_noises, key=noises.index) == noises
