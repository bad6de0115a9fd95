"""Fourier polar HOG descriptor: annular cells with a Fourier series over each ring.

A coefficient is the inner product of the gradient field of order m with P_r(|x|) exp(-i k φ), where
P_r is the profile of ring r. Rotating the image by β multiplies it by exp(i (m - k) β) (Liu et al.,
IJCV 2014). Its modulus is therefore rotation invariant, and a classifier trained on upright objects
can be steered to any roll.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, sqrt

import numpy as np
from numpy.typing import NDArray

from monoloc.records import Float32Array
from monoloc_kernels.fourier_hog import HARMONIC_ORDERS
from monoloc_kernels.gather_gemm import Indices
from monoloc_kernels.window_scan import compute_tap_offsets

Complex64Array = NDArray[np.complex64]

MAX_INVARIANT_ORDER = 6  # of |m - k|: higher orders are too sensitive to noise


@dataclass(frozen=True)
class PolarWindow:
    """Rings of radius 0 to `rings` cells, scaled to the object's aspect ratio."""

    rings: int
    aspect: float = 1.0  # height over width
    harmonic_orders: tuple[int, ...] = HARMONIC_ORDERS  # of the gradient
    rotation: complex = 1  # the object's x axis, as the unit vector x + iy in the image

    @property
    def plane_count(self) -> int:
        return 2 * len(self.harmonic_orders) + 1

    @property
    def feature_count(self) -> int:
        return self.plane_count * len(self.angular_orders)

    @cached_property
    def radius_cells(self) -> int:
        """The maximum extent from the centre in cells, over all rotations."""
        return ceil((self.rings + 0.5) * sqrt(max(self.aspect, 1 / self.aspect))) - 1

    @cached_property
    def taps(self) -> NDArray[np.complex128]:
        """The cells inside the window, as x + iy from the centre."""
        offsets = np.arange(-self.radius_cells, self.radius_cells + 1)
        square = (offsets + 1j * offsets[:, None]).ravel()
        return square[np.abs(self._to_object_frame(square)) < self.rings + 0.5]

    @cached_property
    def angular_orders(self) -> Indices:
        """The angular order k of each filter."""
        return np.concatenate([_get_ring_orders(ring) for ring in range(self.rings + 1)])

    @cached_property
    def filters(self) -> Complex64Array:
        """P_r(|x|) exp(-i k φ) with unit norm, as (taps, filters)."""
        points = self._to_object_frame(self.taps)[:, None]
        radii = np.concatenate(
            [np.full(len(_get_ring_orders(r)), r) for r in range(self.rings + 1)]
        )
        rings = np.maximum(0, 1 - np.abs(np.abs(points) - radii))
        filters = rings * np.exp(-1j * self.angular_orders * np.angle(points))
        return np.asarray(filters / np.linalg.norm(filters, axis=0), np.complex64)

    def gather_cells(self, cells: Float32Array, centres: Indices) -> Float32Array:
        """Return the cells (windows, planes, taps) around each flat index in `centres`."""
        offsets = compute_tap_offsets(self.taps, self.plane_count, cells.shape[-1])
        return cells.take(centres[:, None] + offsets).reshape(-1, self.plane_count, len(self.taps))

    def compute_coefficients(self, windows: Float32Array) -> Complex64Array:
        """Return the Fourier coefficients (windows, m, filters) of the output of `gather_cells`."""
        fields = windows[:, 0::2].astype(np.complex64)
        fields[:, 1:] = windows[:, 1::2] + 1j * windows[:, 2::2]
        flat = fields.reshape(-1, len(self.taps)) @ self.filters
        return flat.reshape(len(windows), len(self.harmonic_orders) + 1, len(self.angular_orders))

    def compute_invariants(self, windows: Float32Array) -> Float32Array:
        """Return the paper's features: complex coefficients where m = k, and moduli elsewhere."""
        coefficients = self.compute_coefficients(windows)
        m = np.arange(len(self.harmonic_orders) + 1)[:, None]
        order = np.abs(m - self.angular_orders)
        non_redundant = (m > 0) | (self.angular_orders >= 0)  # plane 0 is real
        invariant = coefficients[:, order == 0]
        moduli = np.abs(
            coefficients[:, non_redundant & (order > 0) & (order <= MAX_INVARIANT_ORDER)]
        )
        return np.hstack([invariant.real, invariant.imag, moduli], dtype=np.float32)

    def compute_features(self, windows: Float32Array) -> Float32Array:
        """Return the coefficients in real form: each plane projected on cosine and sine filters."""
        flat = windows.reshape(-1, len(self.taps)) @ self._real_filters
        return flat.reshape(len(windows), self.feature_count)

    def fold_weights(self, weights: Float32Array) -> Float32Array:
        """Fold the filters and `rotation` into `weights` on the output of `compute_features`.

        The result, (planes * taps, units), applies directly to the gathered cells.
        """
        folded = self._real_filters @ weights.reshape(
            self.plane_count, len(self.angular_orders), -1
        )
        phases = self.rotation ** np.array(self.harmonic_orders)[:, None, None]
        rotated = (folded[1::2] + 1j * folded[2::2]) * phases
        folded[1::2], folded[2::2] = np.real(rotated), np.imag(rotated)
        return folded.reshape(-1, weights.shape[1])

    @cached_property
    def _real_filters(self) -> Float32Array:
        return np.where(self.angular_orders < 0, self.filters.imag, self.filters.real)

    def _to_object_frame(self, points: NDArray[np.complex128]) -> NDArray[np.complex128]:
        upright = points / self.rotation
        return np.asarray(upright.real * sqrt(self.aspect) + 1j * upright.imag / sqrt(self.aspect))


def _get_ring_orders(ring: int) -> Indices:
    max_order = 2 * ring + 1 if ring else 0  # a larger ring resolves higher orders
    return np.arange(-max_order, max_order + 1)
