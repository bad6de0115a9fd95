"""Acoustic transfer function (ATF) estimation: the MFCC offset from the clean-speech HMM."""

import numpy as np

from monoloc.audio.features import FRAMES_PER_STEP, MEL_BAND_COUNT, compute_mfcc
from monoloc.audio.phone_hmm import PhoneModel
from monoloc.audio.viterbi import ViterbiDecoder
from monoloc.records import EMPTY_SUM, Float32Array, WeightedSum
from monoloc_kernels.hmm import StateArray, estimate_atf, sum_power_weighted

LAG_FRAMES = FRAMES_PER_STEP
EM_ITERATIONS = 2

_POWER_EXPONENT = 0.2


def separate_atf(
    model: PhoneModel, mfcc: Float32Array, states: StateArray
) -> tuple[Float32Array, Float32Array]:
    """Return Eq. 16's numerator and denominator per frame, after EM from a zero ATF."""
    return estimate_atf(mfcc, states, model.gaussians, EM_ITERATIONS)


def pool_frames(
    numerator: Float32Array, denominator: Float32Array, log_mel: Float32Array
) -> WeightedSum:
    """Pool per-frame ATFs, weighted by power because low-power frames are mostly noise."""
    return WeightedSum(*sum_power_weighted(numerator, denominator, log_mel, _POWER_EXPONENT))


class AtfEstimator:
    """Streaming ATF estimator with a latency of one step.

    EM starts from zero in every frame, so no state carries over from one talker to the next.
    """

    def __init__(self, model: PhoneModel) -> None:
        self._model = model
        self._decoder = ViterbiDecoder(model, LAG_FRAMES)
        self.reset()

    def reset(self) -> None:
        self._last_log_mel: Float32Array = np.zeros((0, MEL_BAND_COUNT), np.float32)
        self._last_mfcc: Float32Array | None = None  # None while the decoder is idle

    def extract_features(
        self, samples: Float32Array, log_mel: Float32Array, speaking: bool
    ) -> WeightedSum:
        delayed_log_mel, delayed_mfcc = self._last_log_mel, self._last_mfcc
        self._last_log_mel, self._last_mfcc = log_mel, None
        if not speaking:
            return EMPTY_SUM
        if delayed_mfcc is None:  # the VAD lags the onset, so start one step earlier
            delayed_mfcc = compute_mfcc(delayed_log_mel)
            self._decoder.reset()
            self._decoder.decode_frames(delayed_mfcc)
        self._last_mfcc = compute_mfcc(log_mel)
        states = self._decoder.decode_frames(self._last_mfcc)
        return pool_frames(*separate_atf(self._model, delayed_mfcc, states), delayed_log_mel)
