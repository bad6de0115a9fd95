"""Compact summaries of 0.2 s of speech, and their features relative to the whole block."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from monoloc.audio.features import MEL_BAND_COUNT
from monoloc.audio.pitch import PITCHES_HZ
from monoloc.audio.vad import VAD_THRESHOLD
from monoloc.records import STEP_S, AudioObservation, Float32Array, SpeechStats, WeightedSum
from monoloc.room.place_model import ATF_AXIS_COUNT, TIMBRE_AXIS_COUNT, load_default_place_model
from monoloc_kernels.hmm import MFCC_COUNT
from monoloc_kernels.places import BAND_COUNT, DELAY_COUNT

SEGMENT_STEPS = 5
SEGMENT_S = SEGMENT_STEPS * STEP_S

# A structured array of these rows, in time order.
Segments = NDArray[np.void]
SegmentRow = tuple[object, ...]
SEGMENT_DTYPE = np.dtype(
    [
        ("index", "i8"),  # on the grid of `SEGMENT_S`
        ("is_speech", "?", SEGMENT_STEPS),  # for each step, without the VAD's hangover
        ("seconds", "f4"),
        ("echoes", "i1", BAND_COUNT * DELAY_COUNT),
        ("band_weights", "f4", BAND_COUNT),
        ("envelope", "f4", TIMBRE_AXIS_COUNT + ATF_AXIS_COUNT),
        ("atf", "f4", MFCC_COUNT),
        ("atf_weight", "f4", MFCC_COUNT),
        ("voice", "f4", len(PITCHES_HZ) + MEL_BAND_COUNT),
        ("voicing", "f4"),
    ]
)

_CORRELATION_LAGS = range(3, 13)  # beyond one fingerprint window, and mostly within one turn
_FULL_VOICING = 0.5
_EPSILON = 1e-6


class SegmentFeatures(NamedTuple):
    """One row for each segment. Both have zero mean, which removes what the room adds to all."""

    fingerprints: Float32Array  # with a mean squared norm of 1
    timbres: Float32Array  # spectral envelope, ATF and pitch, each with unit variance


def generate_segments(observations: Iterable[AudioObservation]) -> Iterator[SegmentRow]:
    """Yield a row for each segment that contains speech."""
    for index, steps in groupby(observations, lambda step: _get_step_index(step) // SEGMENT_STEPS):
        is_speech, speech_stats = [False] * SEGMENT_STEPS, SpeechStats()
        for step in steps:
            if step.speaking:
                offset = _get_step_index(step) % SEGMENT_STEPS
                is_speech[offset] = step.speech_probability > VAD_THRESHOLD
                speech_stats += step.speech_stats
        if row := _summarize_segment(index, is_speech, speech_stats):
            yield row


def _get_step_index(observation: AudioObservation) -> int:
    return max(round(observation.time_s / STEP_S) - 1, 0)


def _summarize_segment(
    index: int, is_speech: Sequence[bool], speech_stats: SpeechStats
) -> SegmentRow | None:
    features = load_default_place_model().normalizer.compute_features(speech_stats)
    if features is None:
        return None
    bin_weights = np.asarray(speech_stats.fingerprint.weight)[: BAND_COUNT * DELAY_COUNT]
    band_weights = bin_weights.reshape(BAND_COUNT, -1).mean(axis=1)
    atf, voice = speech_stats.atf, speech_stats.voice
    return (
        *(index, is_speech, speech_stats.seconds, features.echoes, band_weights, features.envelope),
        *(atf.total, atf.weight, voice.total, voice.weight),
    )


def sum_voice_stats(segments: Segments) -> SpeechStats:
    """Return the statistics that the voice model uses."""
    return SpeechStats(
        float(segments["seconds"].sum()),
        WeightedSum(segments["atf"].sum(axis=0), segments["atf_weight"].sum(axis=0)),
        voice=WeightedSum(segments["voice"].sum(axis=0), float(segments["voicing"].sum())),
    )


def compute_segment_features(segments: Segments) -> SegmentFeatures:
    return SegmentFeatures(_compute_fingerprints(segments), _compute_timbres(segments))


def _compute_fingerprints(segments: Segments) -> Float32Array:
    """Weight each coefficient by its autocorrelation, which estimates its signal-to-noise ratio."""
    echoes = segments["echoes"].astype(np.float32)
    echoes -= echoes.mean(axis=0)
    band_weights = segments["band_weights"] / (segments["band_weights"].mean(axis=0) + 1e-20)
    echoes *= np.sqrt(band_weights).repeat(DELAY_COUNT, axis=1)
    variances = np.einsum("td,td->d", echoes, echoes) / len(echoes)
    echoes /= np.sqrt(variances + 0.05 * variances.mean() + _EPSILON)
    products = [np.einsum("td,td->d", echoes[lag:], echoes[:-lag]) for lag in _CORRELATION_LAGS]
    correlations = np.mean(products, axis=0).reshape(BAND_COUNT, 2, -1) / len(echoes)
    echoes *= np.sqrt(gaussian_filter(correlations, (0.7, 2, 1.5)).clip(1e-4)).ravel()
    echoes /= np.linalg.norm(echoes) / np.sqrt(len(echoes)) + _EPSILON
    return echoes


def _compute_timbres(segments: Segments) -> Float32Array:
    voicing = segments["voicing"][:, None]
    histograms, spectra = np.hsplit(segments["voice"] / (voicing + _EPSILON), [len(PITCHES_HZ)])
    pitches = np.sqrt(gaussian_filter1d(histograms, 2, axis=1)[:, 2::4])
    voiced = np.hstack((pitches, spectra - spectra.mean(axis=1, keepdims=True)))
    weights = np.sqrt(np.minimum(voicing / _FULL_VOICING, 1)) + _EPSILON
    voiced = weights * (voiced - (weights * voiced).sum(axis=0) / weights.sum())
    timbres = np.hstack((segments["envelope"], voiced))
    timbres -= timbres.mean(axis=0)
    return np.asarray(timbres / (timbres.std(axis=0) + _EPSILON), np.float32)


def normalize_rows(rows: Float32Array) -> Float32Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9))
