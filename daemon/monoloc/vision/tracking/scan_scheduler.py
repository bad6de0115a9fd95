"""Scan scheduling: spreads detection over frames by tile, and restricts it to changed ROIs."""

import math
from dataclasses import replace

import cv2
import numpy as np

from monoloc.records import Box, Image
from monoloc.vision.detection.base import Detection, ObjectDetector
from monoloc.vision.image_pyramid import ImagePyramid
from monoloc.vision.tracking.template import translate_box
from monoloc_kernels.image_plane import (
    MAX_BLOCK_PX,
    MAX_ROW_COUNT,
    downsample_blocks,
    mark_changes,
    to_plane,
)

SCAN_PERIOD_S = 0.28  # leaves time to confirm a new track within 0.4 s
# In scans of a tile. A retry covers what has changed, even slowly, or has been tracked since the
# previous retry. A full scan covers the static rest too.
RETRY_INTERVAL, FULL_SCAN_INTERVAL = 8, 128

_MAX_TILE_PIXELS = 500_000  # in the first octave; bounds the processing time per frame
_MIN_FACE_CELLS = 3  # across the smallest face of a tile
_CHANGE_THRESHOLDS = 0.12, 2.0  # as a fraction of the intensity sigma; in grey levels
_MIN_CHANGED_FRACTION = 0.35  # of the cells that the smallest face covers
_MAX_ROI_COUNT = 4

# Left, top, right and bottom, in face widths from the face centre.
_HEAD_EXTENT, _CHEST_EXTENT = (-0.6, -0.8, 0.6, 0.7), (-1.2, 0.7, 1.2, 2.5)

Roi = tuple[int, int, int, int]  # left, top, right and bottom, in frame pixels


class _ScanTile:
    """A range of object sizes in a vertical strip of the frame, compared by square cells."""

    def __init__(
        self, min_size_px: int, max_size_px: int | None, left: int, right: int, height: int
    ) -> None:
        self.min_size_px, self.max_size_px = min_size_px, max_size_px
        max_cell_px = min(min_size_px // _MIN_FACE_CELLS, right - left, height, MAX_BLOCK_PX)
        self._cell_px = 1 << (max(max_cell_px, 1).bit_length() - 1)
        self._face_cells = min_size_px // self._cell_px
        self._first_column, self._strip = left // self._cell_px, (left, 0, right, height)
        self._shape = height // self._cell_px, right // self._cell_px - self._first_column
        self._reference = self._retry_reference = np.zeros(self._shape, np.uint8)
        self._retry_mask = np.full(self._shape, 255, np.uint8)
        self._scan_count = 0

    def select_rois(self, pyramid: ImagePyramid, tracked_boxes: list[Box]) -> list[Roi]:
        """Return the ROIs to scan now, and make `pyramid` the reference of the next call."""
        plane, block_px = pyramid.plane, self._cell_px
        if block_px >= pyramid.thumbnail_scale:
            plane, block_px = to_plane(pyramid.thumbnail), block_px // pyramid.thumbnail_scale
        cells = downsample_blocks(
            plane, block_px, MAX_ROW_COUNT, 0, self._first_column, *self._shape
        )
        changes, change_count = mark_changes(self._reference, cells, *_CHANGE_THRESHOLDS)
        scan_index, self._scan_count = self._scan_count, self._scan_count + 1
        self._reference = cells
        if scan_index % FULL_SCAN_INTERVAL == 0:
            self._retry_reference = cells
            return [self._strip]
        if change_count:
            self._retry_mask |= changes
        if is_retry := scan_index % RETRY_INTERVAL == 0:
            changes, _ = mark_changes(self._retry_reference, cells, *_CHANGE_THRESHOLDS)
            changes |= self._retry_mask
            self._retry_reference, self._retry_mask = cells, np.zeros_like(cells)
        for box in tracked_boxes:
            head = self._select_cells(box, _HEAD_EXTENT)
            changes[head], self._retry_mask[head] = 0, 255
            # Smaller faces are farther away, so this chest would occlude them.
            if not is_retry and self.max_size_px is not None and self.max_size_px <= box.w:
                changes[self._select_cells(box, _CHEST_EXTENT)] = 0
        if is_retry or (change_count and tracked_boxes):
            change_count = int(np.count_nonzero(changes))
        if change_count <= _MIN_CHANGED_FRACTION * self._face_cells**2:
            return []
        return self._enclose_changes(changes)

    def _select_cells(self, box: Box, extent: tuple[float, ...]) -> tuple[slice, slice]:
        (x, y), (left, top, right, bottom) = box.centre, extent
        x, y = x / self._cell_px - self._first_column, y / self._cell_px
        width = box.w / self._cell_px
        return (
            slice(max(round(y + top * width), 0), max(round(y + bottom * width), 0)),
            slice(max(round(x + left * width), 0), max(round(x + right * width), 0)),
        )

    def _enclose_changes(self, changes: Image) -> list[Roi]:
        """Return ROIs around the face-sized changes, padded by one face size."""
        is_changed = cv2.blur(changes, (self._face_cells,) * 2) > _MIN_CHANGED_FRACTION * 255
        if not is_changed.any():
            return []
        if self.max_size_px is None:
            return [self._strip]
        padding = np.ones((2 * self._face_cells + 1,) * 2, np.uint8)
        dilated = cv2.dilate(is_changed.view(np.uint8), padding)
        contours, _ = cv2.findContours(
            dilated, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(self._first_column, 0)
        )
        if len(contours) > _MAX_ROI_COUNT:  # each `detect` call has a fixed overhead
            contours = [np.vstack(contours)]
        cell_px = self._cell_px
        return [
            (x * cell_px, y * cell_px, (x + w) * cell_px, (y + h) * cell_px)
            for x, y, w, h in map(cv2.boundingRect, contours)
        ]


class ScanScheduler:
    """Scans its tiles round-robin, each once per `SCAN_PERIOD_S`."""

    def __init__(self, detector: ObjectDetector, shape: tuple[int, ...]) -> None:
        self._detector = detector
        self._tiles = _build_tiles(detector.info.min_size_px, *shape)
        self._tile_index = 0
        self._due_tile_count = float(len(self._tiles))

    def scan_due_tiles(
        self, pyramid: ImagePyramid, elapsed_s: float, tracked_boxes: list[Box], slowdown: float
    ) -> list[Detection]:
        """Scan the tiles that are due, ignoring changes inside `tracked_boxes`."""
        tile_count = len(self._tiles)
        self._due_tile_count = min(
            self._due_tile_count + tile_count * elapsed_s / (SCAN_PERIOD_S * slowdown), tile_count
        )
        detections = []
        while self._due_tile_count >= 1 - 1e-6:
            tile = self._tiles[self._tile_index]
            for roi in tile.select_rois(pyramid, tracked_boxes):
                detections += self._scan_roi(pyramid.gray, roi, tile, tracked_boxes)
            self._due_tile_count -= 1
            self._tile_index = (self._tile_index + 1) % tile_count
        return detections

    def _scan_roi(
        self, gray: Image, roi: Roi, tile: _ScanTile, tracked_boxes: list[Box]
    ) -> list[Detection]:
        left, top, right, bottom = roi
        detections = self._detector.detect(
            gray[top:bottom, left:right],
            min_size_px=tile.min_size_px,
            max_size_px=tile.max_size_px,
            excluded_boxes=[translate_box(box, -left, -top) for box in tracked_boxes],
        )
        return [replace(item, box=translate_box(item.box, left, top)) for item in detections]


def _build_tiles(min_size_px: int, height: int, width: int) -> list[_ScanTile]:
    """Split sizes into the first octave, the second and the rest, in strips of similar cost."""
    tiles = []
    for octave in range(3):
        min_px = min_size_px << octave
        max_px = 2 * min_px if octave < 2 else None
        strip_count = math.ceil(height * width / _MAX_TILE_PIXELS / 4**octave) if max_px else 1
        overlap = round(1.2 * min_px)  # per side, so that every face is entirely within one strip
        for strip in range(strip_count):
            left = max(strip * width // strip_count - overlap, 0)
            right = min((strip + 1) * width // strip_count + overlap, width)
            tiles.append(_ScanTile(min_px, max_px, left, right, height))
    return tiles
