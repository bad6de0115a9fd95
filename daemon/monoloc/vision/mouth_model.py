"""The mouth model: a linear map from the change between two face patches to the mouth opening.

A Lucas-Kanade fit removes rigid head motion (which also absorbs box jitter) and a gain that varies
smoothly over rows (mains flicker under a rolling shutter). The residual is pooled on a grid.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.records import Box, Float32Array, Float64Array
from monoloc_kernels import mouth_flow
from monoloc_kernels.image_plane import Plane
from monoloc_kernels.mouth_flow import COLUMN_WINDOW_COUNT, GAIN_COUNT, PATCH_SIDE, ROW_WINDOW_COUNT
from monoloc_kernels.simd import LANE_COUNT, copy_aligned

# The face ROI, in face widths from the box centre: from the brows to below the chin.
_PIXELS_PER_WIDTH = 36
_LEFT, _TOP = -PATCH_SIDE / _PIXELS_PER_WIDTH / 2, -0.22
MOUTH_Y = 0.28

_ARCHIVE = ArchiveFormat("mouth model", 1)


def _build_windows(positions: Float64Array, centres: Float64Array, sigma: float) -> Float64Array:
    windows = np.exp(-0.5 * ((positions - centres[:, None]) / sigma) ** 2)
    return np.asarray(windows / windows.sum(axis=1, keepdims=True))


def _build_kernel_arguments() -> list[Float32Array]:
    """Return the constant arguments of `compute_mouth_features`."""
    y, x = (np.mgrid[:PATCH_SIDE, :PATCH_SIDE].reshape(2, -1) + 0.5) / _PIXELS_PER_WIDTH
    x, y = x + _LEFT, y + _TOP
    jaw = np.exp(-0.5 * (x / 0.3) ** 2) / (1 + np.exp((MOUTH_Y + 0.03 - y) / 0.03))
    between_lips = np.exp(-0.5 * ((x / 0.11) ** 2 + ((y - MOUTH_Y) / 0.06) ** 2))
    weights = np.exp(-(((x / 0.38) ** 2 + ((y - 0.2) / 0.48) ** 2) ** 3))
    # Polynomials over rows, which span about one period of a flicker band.
    gains = np.polynomial.legendre.legvander((y - y.mean()) / np.ptp(y) * 2, GAIN_COUNT - 1).T
    column_windows = _build_windows(
        x[:PATCH_SIDE], np.linspace(-0.3, 0.3, COLUMN_WINDOW_COUNT), 0.08
    )
    arguments = (
        [x, y, jaw, between_lips, weights, *gains],
        _build_windows(y[::PATCH_SIDE], np.linspace(0.08, 0.605, ROW_WINDOW_COUNT), 0.05),
        np.pad(column_windows.T, ((0, 0), (0, LANE_COUNT - COLUMN_WINDOW_COUNT))),
    )
    # Rounding zeroes the tails, whose products would be denormal and slow.
    return [copy_aligned(np.round(argument, 7).astype(np.float32)) for argument in arguments]


_KERNEL_ARGUMENTS = _build_kernel_arguments()


def compute_change_features(previous: Float32Array, current: Float32Array) -> Float32Array:
    """Return the features of the change between two face patches: (kind, row, column)."""
    return mouth_flow.compute_mouth_features(previous, current, *_KERNEL_ARGUMENTS)


def extract_face_patch(plane: Plane, box: Box, rotation: complex) -> Float32Array:
    """Extract the upright face ROI at a fixed size, oversampled twice against aliasing."""
    step = rotation * box.w / _PIXELS_PER_WIDTH / 2
    origin = (
        complex(*box.centre) + rotation * box.w * complex(_LEFT, _TOP) + (step - 0.5) * (1 + 1j)
    )
    return mouth_flow.sample_face_patch(plane, origin, step)


@dataclass(frozen=True)
class MouthModel:
    """Regression weights, in the shape of `compute_change_features`."""

    weights: Float32Array

    def predict_opening(self, features: Float32Array) -> float:
        """Return the opening, in approximate face widths."""
        return float(np.vdot(self.weights, features))

    def save(self, path: Path) -> None:
        _ARCHIVE.save(path, {"weights": self.weights}, {})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, _ = _ARCHIVE.load(path)
        return cls(arrays["weights"])


@cache
def load_default_mouth_model() -> MouthModel:
    return MouthModel.load(MODELS_DIRECTORY / "mouth.npz")
