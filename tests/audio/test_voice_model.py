import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from monoloc.audio.pitch import PITCHES_HZ, WINDOW_SAMPLES, estimate_pitch
from monoloc.audio.stage import compute_speech_stats
from monoloc.audio.voice_model import VoiceModel, load_default_voice_model
from monoloc.lab.simulation.audio_mixing import apply_rir, scale_to_level
from monoloc.lab.simulation.rir import Pose, SimulatedRoom
from monoloc.lab.training.voice import draw_trials, fit_voice_model, tabulate_errors
from monoloc.lab.training.voice_data import Scene
from monoloc.records import SpeechStats, WeightedSum
from support.corpus import load_sentences


def embed_samples(samples):
    speech_stats = compute_speech_stats(samples, bypass_vad=True)
    return load_default_voice_model().compute_embedding(speech_stats)


@settings(max_examples=30, deadline=None)
@given(st.floats(80, 380), st.floats(1e-3, 0.1))
def test_pitch_is_found_without_fundamental_at_any_level(pitch_hz, amplitude):
    phases = 2 * np.pi * pitch_hz * np.arange(WINDOW_SAMPLES) / 16_000
    samples = amplitude * sum(np.sin(k * phases + k * k) / k for k in range(2, 16))
    histogram = estimate_pitch(samples.astype(np.float32))
    assert PITCHES_HZ[histogram.argmax()] == pytest.approx(pitch_hz, rel=0.03)


def test_embedding_is_none_without_voiced_speech():
    assert load_default_voice_model().compute_embedding(SpeechStats()) is None
    assert embed_samples(np.zeros(16_000, np.float32)) is None


def test_embedding_is_level_invariant():
    speech = load_sentences()[0]
    np.testing.assert_allclose(embed_samples(speech / 8), embed_samples(speech), atol=0.05)


def test_llr_prefers_same_voice_at_another_position_to_another_voice_at_same_position():
    room, microphone = SimulatedRoom((6, 4, 2.7), 0.4), Pose((3, 2, 0.8))
    rirs = [room.compute_rir(Pose(xyz), microphone) for xyz in ((1.5, 1, 1.2), (5, 3, 1.7))]
    first, second = np.array_split(load_sentences()[0], 2)
    query, moved, other = (
        embed_samples(scale_to_level(apply_rir(dry, rirs[index]), -26))
        for dry, index in ((first, 0), (second, 1), (soxr.resample(second, 1.4, 1), 0))
    )
    model = load_default_voice_model()
    moved_llr, other_llr = model.compute_llrs(query, [moved, other])
    assert other_llr < min(moved_llr, 0) - 0.5
    assert model.compute_llrs(moved, [query])[0] == pytest.approx(moved_llr)
    assert model.compute_llrs(query, []).shape == (0,)


def test_training_ignores_position_offsets_and_model_survives_saving(tmp_path):
    rng = np.random.default_rng(0)
    voices = rng.uniform(size=(12, 128))  # common to all speakers

    def generate_position(identity):
        offset = np.repeat([0, 5], 8) * rng.normal(size=16)  # larger than the identity
        atfs = identity + offset + rng.normal(size=(12, 16))
        return [
            SpeechStats(0.32, WeightedSum(atf, 1.0), voice=WeightedSum(voice, 1.0))
            for atf, voice in zip(atfs, voices, strict=True)
        ]

    scenes = [
        Scene([[generate_position(each) for _ in range(3)] for each in identities], fold, False)
        for fold, identities in enumerate(2 * rng.normal(size=(4, 10, 16)))
    ]
    trials = draw_trials(scenes)
    model, llrs = fit_voice_model(trials)
    assert ((llrs > 0) == trials.is_same).mean() > 0.9
    assert all(float(row[-1]) < 0.5 for row in tabulate_errors(trials, llrs))
    model.save(tmp_path / "voice.npz")
    assert np.array_equal(VoiceModel.load(tmp_path / "voice.npz").projection, model.projection)
