"""The forward filter of an HMM whose state is a pair of speaker and candidate.

At a talker change the state is drawn anew from the prior. The filter stores each state's ratio of
posterior to prior, so the prior can be revised within a turn, and states can come and go.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from monoloc.records import Float64Array
from monoloc_kernels.talker_hmm import advance_filter


class TurnFilter:
    """Rows are speakers, and columns candidates. Index 0 of each is the unknown one."""

    def __init__(self) -> None:
        self._ratios: Float64Array = np.ones((1, 1))
        self._rows: Sequence[Hashable] = [None]
        self._columns: Sequence[Hashable] = [None]

    def set_states(self, rows: Sequence[Hashable], columns: Sequence[Hashable]) -> None:
        """Set the states by key. A new one inherits the evidence of the unknown one."""
        if rows != self._rows or columns != self._columns:
            indices = _find_indices(rows, self._rows), _find_indices(columns, self._columns)
            self._ratios = np.ascontiguousarray(self._ratios[np.ix_(*indices)])
            self._rows, self._columns = rows, columns

    def update(
        self, priors: Float64Array, likelihoods: Float64Array, change_probability: float
    ) -> Float64Array:
        """Apply one transition and the emission `likelihoods`, and return the joint posterior."""
        return advance_filter(self._ratios, priors, likelihoods, change_probability)


def _find_indices(keys: Sequence[Hashable], previous_keys: Sequence[Hashable]) -> list[int]:
    indices = {key: index for index, key in enumerate(previous_keys)}
    return [indices.get(key, 0) for key in keys]
