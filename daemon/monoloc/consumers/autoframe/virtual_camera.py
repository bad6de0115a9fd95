"""Turns the selected people into crops that are still, move smoothly, or cut."""

import math
from dataclasses import replace

from monoloc.consumers.autoframe.layout import Pane, Rect, ShotLayout
from monoloc.consumers.autoframe.settings import AutoframeSettings
from monoloc.consumers.directing.shot_selector import Selection, ShotSelector
from monoloc.consumers.director_control import DirectorMode
from monoloc.events import Event

# Offsets are fractions of the crop's size.
START_OFFSET = 0.17  # the dead band of a still crop
FOLLOW_OFFSET = 0.04  # the dead band within `FOLLOW_TIMEOUT_S` of the last change
FOLLOW_TIMEOUT_S = 0.7
MAX_SIZE_RATIO = 1.3  # the dead band of the zoom
MIN_RATE_PER_S, RATE_PER_OFFSET_PER_S = 4.5, 14.0  # of each low-pass stage
STAGE_COUNT = 3
MAX_STEP_S = 0.2


class CropFilter:
    """A dead band, then cascaded first-order low-pass stages: eased motion without overshoot."""

    def __init__(self, crop: Rect) -> None:
        self._target = crop
        self._stages = [crop] * STAGE_COUNT
        self._since_change_s = math.inf

    def filter_crop(self, pane: Pane, step_s: float) -> Rect:
        self._since_change_s += step_s
        requested, target = pane.crop, self._target
        max_offset = FOLLOW_OFFSET if self._since_change_s < FOLLOW_TIMEOUT_S else START_OFFSET
        has_size = 1 / MAX_SIZE_RATIO < requested.width / target.width < MAX_SIZE_RATIO
        if not (has_size and target.contains(pane.faces)):
            self._target, self._since_change_s = requested, 0.0
        elif _compute_offset(requested, target) > max_offset:
            self._target = Rect(requested.x, requested.y, target.width, target.height)
            self._since_change_s = 0.0
        # The rate grows with the lag, which keeps a walking person inside the crop.
        offset = min(_compute_offset(self._target, self._stages[-1]), 0.5)
        weight = 1 - math.exp(-step_s * (MIN_RATE_PER_S + RATE_PER_OFFSET_PER_S * offset))
        crop = self._target
        for index, stage in enumerate(self._stages):
            crop = self._stages[index] = _interpolate_rect(stage, crop, weight)
        return crop


class VirtualCamera:
    """Takes events, and computes the panes of each frame. It has no pixels, socket or clock."""

    def __init__(self, settings: AutoframeSettings) -> None:
        self._settings = settings
        self._selector = ShotSelector(settings.directing, follows_motion=True)
        self._director_mode: DirectorMode = "auto"
        self._layout: ShotLayout | None = None
        self._filters: list[CropFilter] = []  # one per pane; empty after a cut
        self._panes: list[Pane] = []
        self._is_split = self._is_reversed = False
        self._last_frame_s = 0.0

    def process_event(
        self, event: Event | None, now_s: float, director_mode: DirectorMode = "auto"
    ) -> Selection | None:
        """Return the new selection if there is a cut."""
        self._director_mode, previous = director_mode, self._selector.selection
        selection = self._selector.process_event(event, now_s, director_mode)
        # From the whole room to the group, a zoom looks better than a jump cut.
        if selection and (previous.kind, selection.kind) != ("room", "group"):
            self._filters = []
        return selection

    def compute_panes(self, source_size: tuple[int, int], now_s: float) -> list[Pane]:
        step_s, self._last_frame_s = min(max(now_s - self._last_frame_s, 0), MAX_STEP_S), now_s
        if self._layout is None or self._layout.source_size != source_size:
            self._layout, self._filters = ShotLayout(self._settings, source_size), []
        if self._filters and self._director_mode == "hold":
            return self._panes
        layout, selection = self._layout, self._selector.selection
        boxes = [subject.box for subject in selection.subjects if subject.box]
        if not self._filters:  # the arrangement is fixed until the next cut
            self._is_split = selection.kind == "talkers" and layout.needs_split(boxes)
            self._is_reversed = self._is_split and boxes[0] > boxes[1]
        panes = layout.compute_panes(
            boxes[::-1] if self._is_reversed else boxes, is_split=self._is_split
        )
        self._filters = self._filters or [CropFilter(pane.crop) for pane in panes]
        self._panes = [
            replace(pane, crop=layout.clamp_crop(crop_filter.filter_crop(pane, step_s)))
            for crop_filter, pane in zip(self._filters, panes, strict=True)
        ]
        return self._panes


def _compute_offset(rect: Rect, reference: Rect) -> float:
    return max(
        abs(rect.x - reference.x) / reference.width, abs(rect.y - reference.y) / reference.height
    )


def _interpolate_rect(start: Rect, end: Rect, weight: float) -> Rect:
    edges = zip(start.edges, end.edges, strict=True)
    return (
        start
        if start == end
        else Rect.from_edges(
            *(start_edge + weight * (end_edge - start_edge) for start_edge, end_edge in edges)
        )
    )
