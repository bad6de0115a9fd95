"""Resampling for the detector: feature pyramid levels, and upright patches around poses."""

from collections.abc import Iterator

import numpy as np

from monoloc.records import Float32Array, Image
from monoloc.vision.detection.polar_window import PolarWindow
from monoloc_kernels.fourier_hog import CELL_PX, FIRST_CELL_PX, compute_harmonic_cells
from monoloc_kernels.gather_gemm import Indices
from monoloc_kernels.poses import Poses
from monoloc_kernels.pyramid import SCAN_SIZE_PX, build_pyramid
from monoloc_kernels.resample import warp_patch
from monoloc_kernels.window_scan import FeatureLevel


def to_kernel_layout(gray: Image) -> Image:
    """Return `gray` C-contiguous and writable: numba would compile anew for any other layout."""
    return gray if gray.flags.carray else gray.copy()


def build_feature_pyramid(
    gray: Image, min_size: float, max_size: float, levels_per_octave: int, window: PolarWindow
) -> Iterator[FeatureLevel]:
    """Yield levels that together cover object sizes from `min_size` to `max_size`."""
    margin = window.radius_cells
    for level in build_pyramid(
        to_kernel_layout(gray), float(min_size), float(max_size), levels_per_octave
    ):
        cells = compute_harmonic_cells(level.image[None], window.harmonic_orders, margin)
        yield FeatureLevel(cells[0], margin, level)


def extract_patch(
    gray: Image, centre: complex, pixel_step: complex, side_px: int, aspect: float = 1.0
) -> Image:
    """Call `warp_patch` with the argument types that it is compiled for."""
    return warp_patch(
        to_kernel_layout(gray), complex(centre), complex(pixel_step), side_px, float(aspect)
    )


def extract_patches(
    gray: Image, poses: Poses, size_px: float, side_px: int, aspect: float = 1.0
) -> Image:
    """Extract one square patch per pose, with the object upright, centred and `size_px` large."""
    gray, patches = to_kernel_layout(gray), np.empty((len(poses), side_px, side_px), np.uint8)
    for index, (centre, axis) in enumerate(poses.tolist()):
        patches[index] = extract_patch(gray, centre, axis / size_px, side_px, aspect)
    return patches


def compute_patch_side_px(radius_cells: int) -> int:
    """Return the side of a patch with `radius_cells` cells on each side of the centre cell."""
    return 2 * (FIRST_CELL_PX + CELL_PX * radius_cells)


def compute_patch_cells(
    gray: Image, poses: Poses, radius_cells: int, orders: tuple[int, ...]
) -> tuple[Float32Array, Indices]:
    """Return the cells around each pose at scan resolution, and the flat index of each centre."""
    cells = compute_harmonic_cells(
        extract_patches(gray, poses, SCAN_SIZE_PX, compute_patch_side_px(radius_cells)),
        orders,
        0,
    )
    row_stride = (2 * len(orders) + 1) * (2 * radius_cells + 1)
    return cells, np.arange(
        radius_cells * row_stride + radius_cells, cells.size, row_stride * (2 * radius_cells + 1)
    )
