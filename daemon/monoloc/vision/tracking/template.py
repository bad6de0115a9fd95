"""Template tracking by normalised cross-correlation (NCC), cheaper and smoother than detection."""

from dataclasses import dataclass

import cv2

from monoloc.records import Box
from monoloc_kernels.image_plane import Plane
from monoloc_kernels.template_align import (
    TEMPLATE_SIDE,
    align_template,
    build_alignment_filters,
    sample_patch,
)

_SAMPLES_PER_WIDTH = 18  # above `TEMPLATE_SIDE`, to exclude most background
_SEARCH_RADIUS = 26  # samples, for large displacements


@dataclass(slots=True)
class TemplateMatch:
    """The best-matching box of a template, and the NCC there."""

    box: Box
    ncc: float


class Template:
    """The central part of a box, as 16 x 16 samples with zero mean and unit norm."""

    def __init__(self, plane: Plane, box: Box) -> None:
        self._samples = sample_patch(plane, *_get_sampling_grid(box), TEMPLATE_SIDE)
        self._filters = build_alignment_filters(self._samples)

    def refine_match(self, plane: Plane, box: Box) -> TemplateMatch:
        """Align by Lucas-Kanade, which converges within about 0.1 widths of `box`."""
        x, y, step_px = _get_sampling_grid(box)
        x, y, new_step_px, ncc = align_template(plane, x, y, step_px, self._filters)
        zoom = new_step_px / step_px
        return TemplateMatch(create_centred_box(x, y, box.w * zoom, box.h * zoom), ncc)

    def search_match(self, plane: Plane, box: Box) -> TemplateMatch:
        """Search for the NCC peak within about 1.5 widths of `box`, then refine it."""
        x, y, step_px = _get_sampling_grid(box)
        search_roi = sample_patch(plane, x, y, step_px, TEMPLATE_SIDE + 2 * _SEARCH_RADIUS)
        *_, peak = cv2.minMaxLoc(cv2.matchTemplate(search_roi, self._samples, cv2.TM_CCOEFF_NORMED))
        dx, dy = ((index - _SEARCH_RADIUS) * step_px for index in peak)
        return self.refine_match(plane, translate_box(box, dx, dy))


def create_centred_box(x: float, y: float, w: float, h: float) -> Box:
    return Box(x - w / 2, y - h / 2, w, h)


def translate_box(box: Box, dx: float, dy: float) -> Box:
    return Box(box.x + dx, box.y + dy, box.w, box.h)


def are_boxes_close(a: Box, b: Box, tolerance_px: float) -> bool:
    return max(abs(a.x - b.x), abs(a.y - b.y), abs(a.w - b.w)) < tolerance_px


def _get_sampling_grid(box: Box) -> tuple[float, float, float]:
    """Return x and y of the centre, and the distance between samples."""
    return box.x + box.w / 2, box.y + box.h / 2, (box.w + box.h) / 2 / _SAMPLES_PER_WIDTH
