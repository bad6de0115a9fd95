"""Packed place templates, and the comparison vector that is the place model's input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from monoloc.records import STEP_S, Float32Array
from monoloc.room.place_model import ATF_AXIS_COUNT, TIMBRE_AXIS_COUNT, PlaceFeatures
from monoloc_kernels.places import (
    BAND_COUNT,
    BAND_GROUP_COUNT,
    BAND_NORM,
    EchoArray,
    IndexArray,
    PlaceArrays,
    compare_features,
)

MAX_SPEECH_S = 5.0  # longer speech adds no information, because of head movement

_MAX_TRAINED_EXAMPLES = 26  # largest example count per place in training
# Envelope distances are pooled in four groups: leading and remaining axes of timbre and ATF.
_POOL_SIZES = [8, TIMBRE_AXIS_COUNT - 8, 6, ATF_AXIS_COUNT - 6]
_POOLING_WEIGHTS = np.repeat(np.eye(4) / _POOL_SIZES, _POOL_SIZES, axis=1).astype(np.float32)

# Comparison vector layout: cosine similarities, place statistics, query statistics, envelope
# distances.
_COSINE_COUNT = 3 * BAND_COUNT
_QUERY_COLUMNS = slice(-len(_POOLING_WEIGHTS) - BAND_GROUP_COUNT - 2, -len(_POOLING_WEIGHTS))


@dataclass(frozen=True)
class PlaceTemplates:
    """Templates of one or more places. Every array except `examples` has one row per place."""

    examples: EchoArray  # concatenated over places
    example_counts: IndexArray
    templates: EchoArray  # mean of the examples, rescaled to their norm
    gains: Float32Array  # scale dot products to cosine similarities
    envelopes: Float32Array  # mean of the examples
    base_comparisons: Float32Array  # only the place statistics are filled in
    has_atf: NDArray[np.bool_]

    @classmethod
    def from_examples(cls, examples: Sequence[PlaceFeatures]) -> Self:
        echoes, log_norms, envelopes, has_atf = map(np.array, zip(*examples, strict=True))
        envelopes = envelopes[has_atf] if has_atf.any() else envelopes
        variances = envelopes.var(axis=0)
        if not has_atf.any():
            variances[TIMBRE_AXIS_COUNT:] = 1  # the population variance on these axes
        count, template = len(examples), echoes.mean(axis=0, dtype=np.float32)
        energies = np.square(template / BAND_NORM).reshape(BAND_COUNT, -1).sum(axis=1) + 1e-9
        bands = np.arange(1, BAND_COUNT + 1)
        norms = np.concatenate((np.sqrt(energies.cumsum() * bands), bands, bands))
        mutual_cosines = (energies * count - 1) / max(count - 1, 1)
        base_comparison = (
            np.zeros(_COSINE_COUNT),
            [np.log(min(count, _MAX_TRAINED_EXAMPLES)), 1 / count],
            mutual_cosines.reshape(BAND_GROUP_COUNT, -1).mean(axis=1),
            log_norms.mean(axis=0),
            np.log1p(_POOLING_WEIGHTS @ variances),
            np.zeros(-_QUERY_COLUMNS.start),
        )
        return cls(
            echoes,
            np.array([count]),
            np.rint(template / np.sqrt(energies.mean())).clip(-127, 127).astype(np.int8)[None],
            (1 / (BAND_NORM**2 * norms)).astype(np.float32)[None],
            envelopes.mean(axis=0, keepdims=True),
            np.concatenate(base_comparison, dtype=np.float32)[None],
            np.array([has_atf.any()]),
        )

    @classmethod
    def from_templates(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def compare_features(
        self, query: PlaceFeatures, seconds: float, max_count: int
    ) -> tuple[IndexArray, Float32Array]:
        """Return the indices of the best `max_count` places, and their comparison vectors."""
        log_seconds = math.log(min(max(seconds, STEP_S), MAX_SPEECH_S))
        rows, comparisons = compare_features(
            (query.echoes, query.log_norms, query.envelope, log_seconds),
            self._kernel_arrays,
            _POOLING_WEIGHTS,
            max_count,
        )
        if not (query.has_atf and self._all_have_atf):
            without_atf = ~(self.has_atf[rows] & query.has_atf)
            comparisons[without_atf, _QUERY_COLUMNS.stop - 1] = 1
            comparisons[without_atf, -2:] = 0
        return rows, comparisons

    @cached_property
    def _all_have_atf(self) -> bool:
        return bool(self.has_atf.all())

    @cached_property
    def _kernel_arrays(self) -> PlaceArrays:
        starts = np.append(0, self.example_counts.cumsum())
        envelopes, base_comparisons = self.envelopes, self.base_comparisons
        return self.templates, self.examples, starts, self.gains, envelopes, base_comparisons
