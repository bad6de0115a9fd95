"""Converts between a zoom ratio and VISCA's zoom position, by the makers' tables."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from monoloc.consumers.steer.camera import clamp
from monoloc.consumers.steer.profiles import CameraProfile

# The zoom position at each optical zoom ratio, by profile.
# fmt: off
ZOOM_TABLES: dict[str, dict[int, int]] = {
    "sony-evi-d70": {
        1: 0x0000, 2: 0x1606, 3: 0x2151, 4: 0x2860, 5: 0x2CB5, 6: 0x3060, 8: 0x3545, 10: 0x38A9,
        12: 0x3B4B, 15: 0x3E4E, 18: 0x4000,
    },
    "sony-srg-300": {
        1: 0x0000, 2: 0x16A1, 3: 0x2063, 4: 0x2628, 5: 0x2A1D, 10: 0x3486, 15: 0x3A0A, 20: 0x3D60,
        25: 0x3F1E, 30: 0x4000,
    },
    "sony-brc-x400": {
        1: 0x0000, 2: 0x0DC1, 3: 0x186C, 4: 0x2015, 5: 0x2594, 6: 0x29B7, 8: 0x2FB0, 10: 0x342D,
        12: 0x37AA, 15: 0x3B90, 20: 0x4000,
    },
    "sony-brc-x1000": {
        1: 0x0000, 2: 0x1800, 3: 0x2340, 4: 0x2A40, 5: 0x2F00, 6: 0x3300, 8: 0x3880, 10: 0x3CC0,
        12: 0x4000,
    },
}
# fmt: on
# Without a table the position is logarithmic in the ratio, which is too wide on most lenses.
_LOGARITHMIC_TABLE = {1: 0x0000, 20: 0x4000}


class ZoomCurve:
    """Piecewise linear in the log of the ratio, scaled to end at `max_zoom` and `zoom_steps`."""

    def __init__(self, profile: CameraProfile) -> None:
        table = ZOOM_TABLES.get(profile.profile.lower(), _LOGARITHMIC_TABLE)
        tele_ratio, tele_position = max(table.items())
        log_scale = math.log(profile.max_zoom, tele_ratio)
        self._log_ratios = [log_scale * math.log(ratio) for ratio in table]
        self._positions = [
            position * profile.zoom_steps / tele_position for position in table.values()
        ]

    def to_position(self, ratio: float) -> int:
        return round(_interpolate_curve(math.log(ratio), self._log_ratios, self._positions))

    def to_ratio(self, position: int) -> float:
        return math.exp(_interpolate_curve(position, self._positions, self._log_ratios))


def _interpolate_curve(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """Like `numpy.interp`, which subscribers do not import."""
    x = clamp(x, (xs[0], xs[-1]))
    index = min(bisect_right(xs, x), len(xs) - 1)
    fraction = (x - xs[index - 1]) / (xs[index] - xs[index - 1])
    return ys[index - 1] + fraction * (ys[index] - ys[index - 1])
