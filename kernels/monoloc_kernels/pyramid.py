"""The image pyramid that the detector scans."""

from typing import NamedTuple

from monoloc_kernels.jit import kernel
from monoloc_kernels.resample import Image, halve_image, resize_image

SCAN_SIZE_PX = 24  # object size on the pyramid level that detects it

_MIN_LEVEL_SIDE_PX = 16  # below `SCAN_SIZE_PX`, to detect objects larger than the image
_MAX_BILINEAR_RATIO = 1.9  # a larger reduction aliases, so the source is halved first
_SCALE_TOLERANCE = 0.02


class PyramidLevel(NamedTuple):
    """A scaled image. The other fields are in full-resolution pixels."""

    image: Image
    pixel_width: float
    pixel_height: float
    object_size: float  # of the objects that are `SCAN_SIZE_PX` in `image`


@kernel
def build_pyramid(
    gray: Image, min_size: float, max_size: float, levels_per_octave: int
) -> list[PyramidLevel]:
    """Return levels that together cover object sizes from `min_size` to `max_size`."""
    if not min_size >= 2:  # `resize_image` could get a single row
        raise ValueError("min_size must be at least 2 px")
    levels = [PyramidLevel(gray, 1.0, 1.0, 0.0)]  # only the source of the first level
    half_step = 2 ** (0.5 / levels_per_octave)
    size = min_size * half_step
    while (
        size / half_step < 0.999 * max_size
        and min(gray.shape) * SCAN_SIZE_PX / size >= _MIN_LEVEL_SIDE_PX
    ):
        # After the first octave, a level is an exact halving of an earlier one.
        source_index = -levels_per_octave if len(levels) > levels_per_octave else -1
        image, pixel_width, pixel_height, _ = levels[source_index]
        ratio = size / SCAN_SIZE_PX / pixel_width
        while ratio > _MAX_BILINEAR_RATIO:
            height, width = image.shape
            image = halve_image(image, 0, 0, height // 2, width // 2)
            pixel_width, pixel_height, ratio = 2 * pixel_width, 2 * pixel_height, ratio / 2
        if abs(ratio - 1) >= _SCALE_TOLERANCE:
            height, width = image.shape
            new_height = round(height * pixel_height / (ratio * pixel_width))
            image = resize_image(image, new_height, round(width / ratio))
            pixel_width *= width / image.shape[1]
            pixel_height *= height / image.shape[0]
        levels.append(PyramidLevel(image, pixel_width, pixel_height, size))
        size *= half_step**2
    return levels[1:]
