"""The talkers of the experiments: test words, and clean-speech models trained without them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture

from monoloc.audio.phone_hmm import PhoneModel, load_default_phone_model
from monoloc.errors import InputError
from monoloc.lab.data.alignments import SILENCE, PhoneSegment, read_alignments
from monoloc.lab.data.audio_corpus import SpeechClip, list_clips, load_samples
from monoloc.lab.simulation.audio_mixing import scale_to_level
from monoloc.lab.training.baum_welch import collect_segments, fit_phones
from monoloc.records import SAMPLE_RATE_HZ, Float32Array

SHIPPED, OWN = "shipped model", "own model"
WORD_S = 0.65  # minimum; extended to a phoneme boundary, the mean is 0.7 s
MIN_WORD_COUNT, MAX_WORD_COUNT = 60, 250
MIN_OWN_MODEL_S = 600

_GMM_MIXTURES = 64
_GMM_CLIPS, _GMM_FRAMES = 200, 50_000
_MAX_PHONE_COUNT = 20  # so that every state of a word can have a frame

Alignments = Mapping[Path, list[PhoneSegment]]


@dataclass(frozen=True)
class Word:
    """Whole phonemes cut from read speech, in place of the paper's isolated words."""

    samples: Float32Array
    phones: tuple[str, ...]


@dataclass(frozen=True)
class Talker:
    words: list[Word]
    hmm: PhoneModel
    gmm: PhoneModel  # of one state


def load_talkers(data_directory: Path) -> dict[str, list[Talker]]:
    """Return the `dev` speakers with the shipped model, and speakers with enough for their own."""
    alignments = read_alignments(data_directory)
    clips = [clip for clip in list_clips(data_directory) if clip.path in alignments]
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[clip.speaker].append(clip)
    training = [clip for clip in clips if clip.split == "train"]
    dev_speakers = [
        utterances
        for utterances in by_speaker.values()
        if all(clip.split == "dev" for clip in utterances)
    ]
    if not training or not dev_speakers:
        raise InputError(
            f"{data_directory / 'speech'} needs aligned speakers in both splits, train and dev"
        )

    hmm = load_default_phone_model()
    gmm = _fit_gmm(collect_segments(training[:: len(training) // _GMM_CLIPS + 1], alignments))
    cases = {
        OWN: [
            _train_talker(utterances, alignments)
            for utterances in by_speaker.values()
            if sum(alignments[clip.path][-1].stop for clip in utterances)
            > MIN_OWN_MODEL_S * SAMPLE_RATE_HZ
        ],
        SHIPPED: [
            Talker(_select_words(utterances, alignments, hmm), hmm, gmm)
            for utterances in dev_speakers
        ],
    }
    return {case: talkers for case, talkers in cases.items() if talkers}


def _train_talker(clips: Sequence[SpeechClip], alignments: Alignments) -> Talker:
    """The paper's speaker-dependent case: train on 3/5 of `clips`, and test on the rest."""
    split = len(clips) * 3 // 5
    examples = collect_segments(clips[:split], alignments)
    hmm = fit_phones(examples)
    return Talker(_select_words(clips[split:], alignments, hmm), hmm, _fit_gmm(examples))


def _fit_gmm(examples: Mapping[str, Sequence[Float32Array]]) -> PhoneModel:
    frames = np.vstack([segment for segments in examples.values() for segment in segments])
    subset = np.random.default_rng(0).permutation(frames)[:_GMM_FRAMES].astype(float)
    gmm = GaussianMixture(
        _GMM_MIXTURES, covariance_type="diag", tol=0.01, reg_covar=0.01, random_state=0
    ).fit(subset)
    arrays = 1.0, gmm.weights_, gmm.means_, gmm.covariances_
    return PhoneModel((), *(np.array([array], np.float32) for array in arrays))


def _select_words(
    clips: Sequence[SpeechClip], alignments: Alignments, model: PhoneModel
) -> list[Word]:
    utterances = (
        word
        for clip in clips
        for word in extract_words(load_samples(clip.path), alignments[clip.path])
    )
    words = list(
        islice((w for w in utterances if set(w.phones) <= set(model.phones)), MAX_WORD_COUNT)
    )
    if len(words) < MIN_WORD_COUNT:
        raise InputError(
            f"speaker {clips[0].speaker!r} has {len(words)} words; the minimum is {MIN_WORD_COUNT}"
        )
    return [words[index] for index in np.random.default_rng(0).permutation(len(words))]


def extract_words(samples: Float32Array, segments: Sequence[PhoneSegment]) -> Iterator[Word]:
    """Yield runs of phonemes without pauses, each at the same level."""
    run: list[PhoneSegment] = []
    for segment in segments:
        run = [] if segment.phone == SILENCE else [*run[1 - _MAX_PHONE_COUNT :], segment]
        if run and len(word := samples[run[0].start : run[-1].stop]) >= WORD_S * SAMPLE_RATE_HZ:
            yield Word(scale_to_level(word, -26), tuple(segment.phone for segment in run))
            run = []
