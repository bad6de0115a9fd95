"""Tables 1 to 3: ATF separation in a measured room, and position classification by the ATF."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monoloc.audio.atf import LAG_FRAMES, pool_frames, separate_atf
from monoloc.audio.features import compute_log_mel, compute_mfcc
from monoloc.audio.viterbi import ViterbiDecoder, align_transcript
from monoloc.errors import InputError
from monoloc.lab.data.audio_corpus import list_rirs, load_samples
from monoloc.lab.evaluation.paper.published import (
    AZIMUTHS_DEG,
    GMM,
    METHODS,
    OBSERVED,
    ONE_BEST,
    TRANSCRIBED,
    WORD_COUNTS,
)
from monoloc.lab.evaluation.paper.talkers import Talker, Word
from monoloc.lab.simulation.audio_mixing import apply_rir
from monoloc.records import Float32Array
from monoloc.room.svm_matcher import fit_svm
from monoloc.terminal import track_progress

TRUTH = "ground truth"

_ALL_AZIMUTHS_DEG = AZIMUTHS_DEG[9]


@dataclass(frozen=True)
class Separation:
    """One talker's words from every position, by each method and by `TRUTH` (Eq. 9)."""

    atfs: dict[str, Float32Array]  # (positions, words, cepstra)
    square_errors: dict[str, float]  # Eq. 17

    def get_atfs(self, method: str, azimuths_deg: Sequence[int]) -> Float32Array:
        return self.atfs[method][[_ALL_AZIMUTHS_DEG.index(azimuth) for azimuth in azimuths_deg]]


@dataclass(frozen=True)
class Tables:
    """By method, as in `published`."""

    square_errors: dict[str, float]
    by_words: dict[str, list[float]]
    by_positions: dict[str, list[float]]


def load_arc_rirs(data_directory: Path, room: str, microphone: str) -> list[Float32Array]:
    """Load the RIRs from the paper's nine directions."""
    rows = [
        row for row in list_rirs(data_directory) if (row.room, row.mic_id) == (room, microphone)
    ]
    paths = {row.azimuth_deg: row.path for row in rows}
    for azimuth in _ALL_AZIMUTHS_DEG:
        if azimuth not in paths:
            raise InputError(
                f"{data_directory / 'rooms'} has no RIR at {azimuth}° "
                f"in room {room!r} with microphone {microphone!r}"
            )
    return [load_samples(paths[azimuth]) for azimuth in _ALL_AZIMUTHS_DEG]


def separate_word(
    talker: Talker, word: Word, log_mel: Float32Array
) -> dict[str, tuple[Float32Array, Float32Array]]:
    """Return each frame's ATF as a numerator and a denominator, for each method."""
    mfcc = compute_mfcc(log_mel)
    decoder = ViterbiDecoder(talker.hmm, LAG_FRAMES)
    recognised = np.concatenate((decoder.decode_frames(mfcc), decoder.flush()))
    return {
        TRUTH: (mfcc - compute_mfcc(compute_log_mel(word.samples)), np.ones_like(mfcc)),
        OBSERVED: (mfcc, np.ones_like(mfcc)),
        GMM: separate_atf(talker.gmm, mfcc, np.zeros_like(recognised)),
        ONE_BEST: separate_atf(talker.hmm, mfcc, recognised),
        TRANSCRIBED: separate_atf(
            talker.hmm, mfcc, align_transcript(talker.hmm, mfcc, word.phones)
        ),
    }


def separate_atfs(talker: Talker, rirs: Sequence[Float32Array]) -> Separation:
    atfs: dict[str, list[Float32Array | None]] = {method: [] for method in (TRUTH, *METHODS)}
    errors: dict[str, list[Float32Array]] = {method: [] for method in atfs}
    for rir in track_progress(rirs, "Separating ATFs"):
        for word in talker.words:
            log_mel = compute_log_mel(apply_rir(word.samples, rir))
            methods = separate_word(talker, word, log_mel)
            truth, _ = methods[TRUTH]
            for method, (numerator, denominator) in methods.items():
                atfs[method].append(pool_frames(numerator, denominator, log_mel).mean)
                errors[method].append(np.square(numerator / denominator - truth).sum(axis=1))
    shape = len(rirs), len(talker.words), -1
    return Separation(
        {method: np.array(values).reshape(shape) for method, values in atfs.items()},
        {method: float(np.concatenate(errors[method]).mean()) for method in METHODS},
    )


def compute_accuracy_percent(atfs: Float32Array, training_words: int) -> float:
    """Return the accuracy, training on each block of 50 words in turn and testing on the rest."""
    positions, words, _ = atfs.shape
    block = max(WORD_COUNTS)

    def label_atfs(subset: Float32Array) -> tuple[Float32Array, list[int]]:
        return np.concatenate(subset), np.repeat(range(positions), subset.shape[1]).tolist()

    scores = []
    for start_index in range(0, words - block + 1, block):
        svm = fit_svm(*label_atfs(atfs[:, start_index : start_index + training_words]))
        scores.append(
            svm.score(*label_atfs(np.delete(atfs, slice(start_index, start_index + block), axis=1)))
        )
    return 100 * float(np.mean(scores))


def compute_tables(separations: Sequence[Separation]) -> Tables:
    """Return the tables, averaged over the talkers."""

    def compute_mean_accuracy(method: str, positions: int, words: int) -> float:
        atfs = (separation.get_atfs(method, AZIMUTHS_DEG[positions]) for separation in separations)
        return float(np.mean([compute_accuracy_percent(talker, words) for talker in atfs]))

    return Tables(
        {
            method: float(np.mean([separation.square_errors[method] for separation in separations]))
            for method in METHODS
        },
        {
            method: [compute_mean_accuracy(method, 3, words) for words in WORD_COUNTS]
            for method in METHODS
        },
        {
            method: [
                compute_mean_accuracy(method, count, max(WORD_COUNTS)) for count in AZIMUTHS_DEG
            ]
            for method in METHODS
        },
    )
