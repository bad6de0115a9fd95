"""GMM-HMM of clean speech: three left-to-right states per phoneme."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.records import Float32Array
from monoloc_kernels.hmm import Gaussians, StateArray, pack_polynomials, score_states, update_atf

_ARCHIVE = ArchiveFormat("phoneme model", version=1)
_ARRAY_KEYS = "stay", "weights", "means", "variances"  # stored names, in the order of `_parameters`


@dataclass(frozen=True, eq=False)
class PhoneModel:
    """State `s` belongs to `phones[s // 3]`. Transitions between phonemes are uniform."""

    phones: tuple[str, ...]
    self_loop_probabilities: Float32Array  # (states,)
    weights: Float32Array  # (states, mixtures)
    means: Float32Array  # (states, mixtures, cepstra)
    variances: Float32Array  # (states, mixtures, cepstra)

    @classmethod
    def load(cls, path: Path) -> PhoneModel:
        arrays, metadata = _ARCHIVE.load(path)
        return cls(tuple(metadata["phones"]), *(arrays[name] for name in _ARRAY_KEYS))

    def save(self, path: Path) -> None:
        arrays = dict(zip(_ARRAY_KEYS, self._parameters, strict=True))
        _ARCHIVE.save(path, arrays, {"phones": self.phones})

    @cached_property
    def checksum(self) -> int:
        """CRC-32 of the parameters. ATFs are comparable only if their checksums are equal."""
        return zlib.crc32(b"".join(array.astype("<f4").tobytes() for array in self._parameters))

    def compute_log_likelihoods(self, mfcc: Float32Array) -> Float32Array:
        """Return the emission log-likelihoods, shape (frames, states)."""
        return score_states(
            np.ascontiguousarray(mfcc, np.float32),
            self._polynomials,
            len(self.self_loop_probabilities),
        )

    def update_atf(
        self, mfcc: Float32Array, states: StateArray, atf: Float32Array
    ) -> tuple[Float32Array, Float32Array, float]:
        """Return Eq. 16's numerator and denominator per frame, and the log-likelihood of `atf`."""
        mfcc = np.ascontiguousarray(mfcc, np.float32)
        return update_atf(mfcc, states, atf, self.gaussians)

    @cached_property
    def gaussians(self) -> Gaussians:
        return self.means, self._precisions, self._log_normalizers

    @property
    def _parameters(self) -> tuple[Float32Array, ...]:
        return self.self_loop_probabilities, self.weights, self.means, self.variances

    @cached_property
    def _precisions(self) -> Float32Array:
        return np.reciprocal(self.variances)

    @cached_property
    def _log_normalizers(self) -> Float32Array:
        log_normalizers: Float32Array = (
            np.log(self.weights) - np.log(2 * np.pi * self.variances).sum(axis=2) / 2
        )
        return log_normalizers

    @cached_property
    def _polynomials(self) -> Float32Array:
        linear_terms = self.means * self._precisions
        constants = self._log_normalizers - (self.means * linear_terms).sum(axis=2) / 2
        return pack_polynomials(np.dstack((-self._precisions / 2, linear_terms, constants)))


@cache
def load_default_phone_model() -> PhoneModel:
    return PhoneModel.load(MODELS_DIRECTORY / "phones.npz")
