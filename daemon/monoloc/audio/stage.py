"""Audio stage: converts audio blocks to one `AudioObservation` per 40 ms step."""

from typing import Protocol

import numpy as np

from monoloc.audio.atf import AtfEstimator
from monoloc.audio.features import LogMelExtractor
from monoloc.audio.fingerprint import FingerprintExtractor
from monoloc.audio.phone_hmm import load_default_phone_model
from monoloc.audio.range_model import ReverberationExtractor
from monoloc.audio.vad import VoiceActivityDetector
from monoloc.audio.voice_model import VoiceExtractor
from monoloc.records import (
    NO_SPEECH,
    SAMPLE_RATE_HZ,
    STEP_S,
    STEP_SAMPLES,
    AudioBlock,
    AudioObservation,
    Float32Array,
    SpeechStats,
    WeightedSum,
)


class SpeechFeatureExtractor(Protocol):
    """Computes one field of `SpeechStats`. Called on every step; must be cheap in non-speech."""

    def extract_features(
        self, samples: Float32Array, log_mel: Float32Array, speaking: bool
    ) -> WeightedSum: ...

    def reset(self) -> None: ...


class AudioStage:
    """Buffers audio into whole steps, so the output is independent of the block size.

    `bypass_vad` treats all audio as speech. `with_range=False` omits the reverberation features,
    which place matching does not use.
    """

    def __init__(self, *, bypass_vad: bool = False, with_range: bool = True) -> None:
        self._log_mel_extractor = LogMelExtractor()
        self._vad = None if bypass_vad else VoiceActivityDetector()
        self._extractors: dict[str, SpeechFeatureExtractor] = {
            "atf": AtfEstimator(load_default_phone_model()),
            "fingerprint": FingerprintExtractor(),
            "voice": VoiceExtractor(),
        }
        if with_range:
            self._extractors["reverberation"] = ReverberationExtractor()
        self._pending: Float32Array = np.zeros(0, np.float32)
        self._after_gap = False

    def process_block(self, block: AudioBlock) -> list[AudioObservation]:
        if block.after_gap:
            self._reset_after_gap()
        start_s = block.start_s - len(self._pending) / SAMPLE_RATE_HZ
        signal = np.concatenate((self._pending, block.samples), dtype=np.float32)
        ends = range(STEP_SAMPLES, len(signal) + 1, STEP_SAMPLES)
        self._pending = signal[len(ends) * STEP_SAMPLES :]
        return [
            self._process_step(signal[end - STEP_SAMPLES : end], start_s + end / SAMPLE_RATE_HZ)
            for end in ends
        ]

    def _process_step(self, samples: Float32Array, time_s: float) -> AudioObservation:
        log_mel = self._log_mel_extractor.process_step(samples)
        speaking, probability = self._vad.classify_step(samples) if self._vad else (True, 1.0)
        sums = {
            name: extractor.extract_features(samples, log_mel, speaking)
            for name, extractor in self._extractors.items()
        }
        speech_stats = SpeechStats(STEP_S, **sums) if speaking else NO_SPEECH
        after_gap, self._after_gap = self._after_gap, False
        return AudioObservation(time_s, speaking, probability, log_mel, speech_stats, after_gap)

    def _reset_after_gap(self) -> None:
        self._pending = self._pending[:0]
        self._after_gap = True
        for component in self._log_mel_extractor, self._vad, *self._extractors.values():
            if component is not None:
                component.reset()


def process_clip(samples: Float32Array, *, bypass_vad: bool = False) -> list[AudioObservation]:
    """Return the observation for each step of a whole clip."""
    return AudioStage(bypass_vad=bypass_vad).process_block(AudioBlock(samples, 0.0))


def compute_speech_stats(samples: Float32Array, *, bypass_vad: bool = False) -> SpeechStats:
    """Return the summed `SpeechStats` of a whole clip."""
    return sum(
        (observation.speech_stats for observation in process_clip(samples, bypass_vad=bypass_vad)),
        SpeechStats(),
    )
