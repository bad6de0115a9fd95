"""Plays recorded or generated input in real time, as a source."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Generic, TypeVar

from monoloc.capture.meters import FrameRateMeter, LevelMeter
from monoloc.capture.source import Clock
from monoloc.events import CameraHealth, MicrophoneHealth
from monoloc.records import SAMPLE_RATE_HZ, STEP_S, AudioBlock, Frame, get_arrival_time_s

Item = TypeVar("Item", AudioBlock, Frame)


class _Playback(ABC, Generic[Item]):
    """Delays each item until `clock` reaches its timestamp."""

    max_delay_s: float  # an item that is later than this is dropped
    latency_s = 0.0

    def __init__(self, items: Iterable[Item], clock: Clock, name: str | None) -> None:
        self._items: Iterator[Item] = iter(items)
        self._next_item: Item | None = None
        self._clock = clock
        self._name = name
        self.ended = False
        self._is_paused = False
        self._has_skipped = False
        self._dropped_count = 0

    def start(self) -> None:
        self.resume()

    def read(self, timeout_s: float) -> Item | None:
        deadline_s = self._clock() + timeout_s
        while (item := self._peek_item()) is not None:
            due_s = get_arrival_time_s(item) + self.latency_s
            time.sleep(max(min(due_s, deadline_s) - self._clock(), 0))
            if due_s > max(deadline_s, self._clock()) or self.ended:
                break
            self._next_item = None
            if self._is_paused:
                self._has_skipped = True
            elif self._clock() - due_s > self.max_delay_s and self._may_drop():
                self._has_skipped = True
                self._dropped_count += 1
            else:
                return self._finalize_item(item)
        return None

    def pause(self) -> None:
        self._is_paused = True

    def resume(self) -> None:
        self._is_paused = False

    def close(self) -> None:
        self.ended = True

    def _peek_item(self) -> Item | None:
        if self._next_item is None and not self.ended:
            self._next_item = next(self._items, None)
            if self._next_item is None:
                self.ended = True
        return self._next_item

    @abstractmethod
    def _may_drop(self) -> bool:
        """Return whether the current, late item may be dropped."""

    @abstractmethod
    def _finalize_item(self, item: Item) -> Item: ...


class AudioPlayback(_Playback[AudioBlock]):
    """Audio blocks as an `AudioSource`."""

    max_delay_s = 1.0

    def __init__(self, blocks: Iterable[AudioBlock], clock: Clock, name: str | None = None) -> None:
        super().__init__(blocks, clock, name)
        self._meter = LevelMeter()

    def get_health(self) -> MicrophoneHealth:
        state, detail = ("paused", None) if self._is_paused else self._meter.get_state()
        return MicrophoneHealth(
            state=state,
            name=self._name,
            detail=detail,
            dropped=self._dropped_count,
            rate_hz=SAMPLE_RATE_HZ,
            level_dbfs=self._meter.level_dbfs,
        )

    def _may_drop(self) -> bool:
        return True

    def _finalize_item(self, item: AudioBlock) -> AudioBlock:
        self._meter.add_samples(item.samples, SAMPLE_RATE_HZ)
        has_skipped, self._has_skipped = self._has_skipped, False
        return replace(item, after_gap=True) if has_skipped else item


class VideoPlayback(_Playback[Frame]):
    """Frames as a `FrameSource`."""

    max_delay_s = 0.1
    latency_s = STEP_S / 2  # like a camera's; threads that wake together contend for the GIL

    def __init__(self, frames: Iterable[Frame], clock: Clock, name: str | None = None) -> None:
        super().__init__(frames, clock, name)
        self.skip_until_s = -math.inf
        self._meter = FrameRateMeter()
        self._shape: tuple[int | None, ...] = (None, None)
        self._delivered_s = 0.0

    def get_health(self) -> CameraHealth:
        return CameraHealth(
            state="paused" if self._is_paused else "ok",
            name=self._name,
            dropped=self._dropped_count,
            fps=self._meter.fps,
            width=self._shape[1],
            height=self._shape[0],
        )

    def _peek_item(self) -> Frame | None:
        while (frame := super()._peek_item()) and frame.time_s < self.skip_until_s:
            self._meter.add_frame(frame.time_s)
            self._next_item = None
        return frame

    def _may_drop(self) -> bool:
        # Input that is generated slower than real time would otherwise be dropped entirely.
        return self._clock() - self._delivered_s < 1

    def _finalize_item(self, item: Frame) -> Frame:
        self._meter.add_frame(item.time_s)
        self._shape, self._delivered_s = item.gray.shape, self._clock()
        return item
