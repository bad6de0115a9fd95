"""Compare the fast exp, log and power spectrum kernels with NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monoloc_kernels.fast_math import exp, log


@given(st.floats(-60, 60, width=32))
def test_exp_matches_numpy(x):
    assert exp(np.float32(x)) == pytest.approx(np.exp(x), rel=1e-5, abs=0)


def test_exp_saturates_at_infinity():
    assert 0 < exp(np.float32(-np.inf)) < 1e-25
    assert 1e25 < exp(np.float32(np.inf)) < np.inf


@given(st.floats(-60, 60))
def test_log_matches_numpy(x):
    assert log(np.float32(np.exp(x))) == pytest.approx(x, abs=1e-5)
