"""Voice activity detection (VAD): Silero's network with input AGC and a hangover."""

import math

import numpy as np
from numpy.typing import NDArray

from monoloc.audio.silero import SileroNetwork
from monoloc.records import STEP_S, STEP_SAMPLES, Float32Array
from monoloc_kernels.silero import compute_mean_square

VAD_THRESHOLD = 0.38
MAX_HANGOVER_STEPS = 3  # the network itself bridges most pauses between words

# The network detects low-level speech late, so AGC amplifies its input within these limits.
_MIN_GAIN_DB, _MAX_GAIN_DB = 12.0, 22.0
_PEAK_TARGET_DBFS = -30.0
_PEAK_DECAY_DB_PER_S = 5.0

# The LSTM state adapts to the input, which rejects music but lowers recall after long non-speech
# and for a far talker after a near one. The state therefore decays by these factors per non-speech
# step, faster in silence.
_STATE_DECAY, _SILENCE_STATE_DECAY = 0.995, 0.9
_SILENCE_BELOW_PEAK_DB = 26.0


class VoiceActivityDetector:
    """Makes one speech or non-speech decision per step."""

    def __init__(self) -> None:
        self._network = SileroNetwork()
        self.reset()

    def reset(self) -> None:
        self._network.reset()
        self._peak_dbfs = -math.inf
        self._hangover_steps = 0
        self._state_decay = 1.0

    def classify_step(self, samples: Float32Array) -> tuple[bool, float]:
        """Return the decision with hangover, and the network's speech probability for this step."""
        level_dbfs = 10 * math.log10(compute_mean_square(samples) + 1e-12)
        self._peak_dbfs = max(level_dbfs, self._peak_dbfs - _PEAK_DECAY_DB_PER_S * STEP_S)
        gain_db = min(max(_PEAK_TARGET_DBFS - self._peak_dbfs, _MIN_GAIN_DB), _MAX_GAIN_DB)
        gain, decay, self._state_decay = math.pow(10, gain_db / 20), self._state_decay, 1.0
        probability = self._network.predict_speech_probability(samples, gain, decay)

        # The hangover grows by one per speech step, so a short false alarm is barely extended.
        if probability > VAD_THRESHOLD:
            self._hangover_steps = min(self._hangover_steps + 1, MAX_HANGOVER_STEPS)
        elif self._hangover_steps:
            self._hangover_steps -= 1
        else:
            is_silent = level_dbfs < self._peak_dbfs - _SILENCE_BELOW_PEAK_DB
            self._state_decay = _SILENCE_STATE_DECAY if is_silent else _STATE_DECAY
        return self._hangover_steps > 0, probability


def detect_speech(samples: Float32Array) -> NDArray[np.bool_]:
    """Return the VAD decision for each step of a whole clip."""
    vad = VoiceActivityDetector()
    steps = samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES].reshape(-1, STEP_SAMPLES)
    return np.array([vad.classify_step(step)[0] for step in steps], bool)
