"""Skips the frames of an empty scene while a sparse sample of their rows does not change."""

import math

from monoloc.records import Image
from monoloc.vision.tracking.scan_scheduler import SCAN_PERIOD_S
from monoloc_kernels.image_plane import downsample_blocks, mark_changes, to_plane

MAX_SKIP_S = 0.5  # bounds the delay of a change that the sample does not show
SAMPLE_INTERVAL_S = 0.1  # that of `tracks` events; a change then starts a full scan at once
SAMPLE_AFTER_S = 3.0  # without change; until then, people may return and keep their track ids

_BLOCK_PX, _ROWS_PER_BLOCK = 16, 2
_CHANGE_THRESHOLDS = 0.08, 3.0  # as a fraction of the intensity sigma; in grey levels


class IdleGate:
    """Compares frames of one size with a reference frame."""

    def __init__(self) -> None:
        self._reference: Image | None = None
        self._reference_s = self._changed_s = -math.inf
        self.next_sample_s = -math.inf  # earlier frames are skipped unread

    def set_reference(self, gray: Image, time_s: float) -> None:
        if min(gray.shape) >= _BLOCK_PX:
            self._reference, self._reference_s = _sample_blocks(gray), time_s

    def can_skip(self, gray: Image, time_s: float) -> bool:
        """Return whether `gray` matches a recent reference. If not, the reference is discarded."""
        if 0 < self.next_sample_s - time_s <= SAMPLE_INTERVAL_S:
            return True
        previous_sample_s, self.next_sample_s = self.next_sample_s, -math.inf
        if self._reference is None or _has_changed(self._reference, gray):
            self._reference, self._changed_s = None, time_s
            return False
        is_scanned = self._reference_s - self._changed_s >= SCAN_PERIOD_S  # by every tile
        if is_scanned and 0 <= time_s - self._reference_s < MAX_SKIP_S:
            if time_s - self._changed_s > SAMPLE_AFTER_S:
                is_on_schedule = 0 <= time_s - previous_sample_s < SAMPLE_INTERVAL_S
                start_s = previous_sample_s if is_on_schedule else time_s
                self.next_sample_s = start_s + SAMPLE_INTERVAL_S
            return True
        self._reference = None
        return False


def _has_changed(reference: Image, gray: Image) -> bool:
    _, change_count = mark_changes(reference, _sample_blocks(gray), *_CHANGE_THRESHOLDS)
    return change_count > 0


def _sample_blocks(gray: Image) -> Image:
    rows, columns = gray.shape[0] // _BLOCK_PX, gray.shape[1] // _BLOCK_PX
    return downsample_blocks(to_plane(gray), _BLOCK_PX, _ROWS_PER_BLOCK, 0, 0, rows, columns)
