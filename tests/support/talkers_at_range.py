"""Synthesised speech at a chosen distance in a simulated room."""

from functools import cache

import numpy as np

from monoloc.audio.range_model import ReverberationExtractor, load_default_range_model
from monoloc.lab.simulation.audio_mixing import add_noise, apply_rir
from monoloc.lab.simulation.rir import MOUTH, Pose, SimulatedRoom
from monoloc.records import STEP_S, STEP_SAMPLES, SpeechStats, WeightedSum
from support.corpus import load_sentences

LIVING_ROOM = SimulatedRoom((6.0, 4.5, 2.6), 0.45)


def get_dry_speech(seconds=2, start_s=0):
    return np.concatenate(load_sentences())[start_s * 16_000 : (start_s + seconds) * 16_000]


@cache
def render_speech_at(metres, room=LIVING_ROOM, seconds=2, start_s=0):
    microphone = Pose((1.0, 1.7, 1.2))
    source = Pose((1.0 + 0.96 * metres, 1.7 + 0.28 * metres, 1.2), 196, 1.5 * MOUTH)
    reverberant = apply_rir(get_dry_speech(seconds, start_s), room.compute_rir(source, microphone))
    rng = np.random.default_rng(0)
    return add_noise(0.3 * reverberant, rng.standard_normal(16_000, np.float32), 40, rng)


def compute_range_stats(samples, model=None):
    """Return the range statistics, treating all of `samples` as speech."""
    extractor, steps = ReverberationExtractor(model), samples.reshape(-1, STEP_SAMPLES)
    sums = sum((extractor.extract_features(step, None, True) for step in steps), WeightedSum())
    return SpeechStats(len(steps) * STEP_S, reverberation=sums)


def estimate_range(speech_stats):
    """Return the distance without room calibration, or None if there is no speech."""
    prediction = load_default_range_model().predict_range(speech_stats)
    return prediction.distance if prediction else None
