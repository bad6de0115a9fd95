"""Tests of the parts of range training that need no torch."""

import math
from dataclasses import replace

import numpy as np
import pytest

from monoloc.audio.range_model import MAX_SPEECH_S, load_default_range_model
from monoloc.errors import InputError, MonolocError
from monoloc.lab.simulation.audio_mixing import compute_level_db
from monoloc.lab.training.range import check_export, load_speakers, scale_distances
from monoloc.lab.training.range_scenes import SCENE_STEPS
from support.corpus import write_corpus
from support.talkers_at_range import compute_range_stats, render_speech_at


@pytest.fixture(scope="module")
def samples():
    return render_speech_at(1.5, seconds=math.ceil(MAX_SPEECH_S))[: SCENE_STEPS * 640]


def predict_range(model, samples):
    return model.predict_range(replace(compute_range_stats(samples, model), seconds=MAX_SPEECH_S))


def test_load_speakers_reads_only_training_split_at_equal_level(tmp_path):
    (speech,) = load_speakers(write_corpus(tmp_path))
    assert (len(speech), compute_level_db(speech)) == (48_000, pytest.approx(-26, abs=0.01))
    (tmp_path / "speech/manifest.csv").write_text("path,speaker,split\ndev.wav,b,dev")
    with pytest.raises(InputError, match="no clip whose split is 'train'"):
        load_speakers(tmp_path)


def test_scale_distances_multiplies_only_the_distance(samples):
    model = load_default_range_model()
    original, scaled = (predict_range(m, samples) for m in (model, scale_distances(model, 1.5)))
    assert scaled.distance.metres == pytest.approx(1.5 * original.distance.metres, rel=1e-3)
    assert scaled.log_relative_distance == pytest.approx(original.log_relative_distance)


def test_check_export_rejects_model_that_differs_by_5_percent(samples):
    model = load_default_range_model()
    prediction = predict_range(model, samples)
    distance = prediction.distance
    means = np.log(distance.metres), prediction.log_relative_distance, 0
    sigmas = distance.sigma_m / distance.metres, prediction.log_relative_distance_sigma, 1
    expected = np.append(means, np.log(sigmas))
    check_export(model, samples, expected)
    with pytest.raises(MonolocError, match="differs from the trained network"):
        check_export(scale_distances(model, 1.05), samples, expected)
