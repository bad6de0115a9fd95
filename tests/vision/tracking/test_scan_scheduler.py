from types import SimpleNamespace

import numpy as np

from monoloc.records import Box
from monoloc.vision.image_pyramid import build_image_pyramid
from monoloc.vision.tracking.scan_scheduler import (
    FULL_SCAN_INTERVAL,
    RETRY_INTERVAL,
    SCAN_PERIOD_S,
    ScanScheduler,
)

SHAPE, AREA = (240, 320), 240 * 320


def measure_scanned_areas(get_patch_intensity, scan_count, get_boxes=lambda _: []):
    """Return the pixel count of each scan of the smallest sizes, for a scene with one patch."""
    areas = [0] * scan_count

    def record_scan(gray, min_size_px, **_):
        areas[index] += gray.size * (min_size_px == 24)
        return []

    detector = SimpleNamespace(info=SimpleNamespace(min_size_px=24), detect=record_scan)
    scheduler, gray = ScanScheduler(detector, SHAPE), np.full(SHAPE, 100, np.uint8)
    for index in range(scan_count):
        gray[80:112, 160:192] = get_patch_intensity(index)
        scheduler.scan_due_tiles(build_image_pyramid(gray), SCAN_PERIOD_S, get_boxes(index), 1)
    return np.array(areas)


def test_static_scene_gets_only_full_scans():
    areas = measure_scanned_areas(lambda _: 100, FULL_SCAN_INTERVAL + 2 * RETRY_INTERVAL)
    assert np.flatnonzero(areas).tolist() == [0, RETRY_INTERVAL, FULL_SCAN_INTERVAL]
    assert set(areas) == {0, AREA}


def test_change_is_scanned_at_once_and_at_the_next_retry():
    areas = measure_scanned_areas(lambda index: 100 if index < 10 else 160, 4 * RETRY_INTERVAL)
    assert np.flatnonzero(areas).tolist() == [0, RETRY_INTERVAL, 10, 2 * RETRY_INTERVAL]
    assert 32 * 32 < areas[10] == areas[2 * RETRY_INTERVAL] < AREA / 4


def test_slow_change_is_scanned_at_each_retry():
    areas = measure_scanned_areas(lambda index: 100 + index, 3 * RETRY_INTERVAL + 1)
    assert np.flatnonzero(areas).tolist() == [n * RETRY_INTERVAL for n in range(4)]


def test_tracked_face_is_not_scanned_until_its_track_is_lost():
    areas = measure_scanned_areas(
        lambda index: 100 + 60 * (min(index, 19) % 2),
        5 * RETRY_INTERVAL,
        lambda index: [Box(160, 80, 32, 32)] * (index < 20),
    )
    assert np.flatnonzero(areas).tolist() == [0, RETRY_INTERVAL, 3 * RETRY_INTERVAL]
