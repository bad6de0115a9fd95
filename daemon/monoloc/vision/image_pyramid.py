"""A frame with the two reduced levels that every frame needs. Faces are downsampled by crop."""

from dataclasses import dataclass

from monoloc.records import Image
from monoloc_kernels.image_plane import MAX_BLOCK_PX, Plane, downsample_blocks, to_plane

THUMBNAIL_PX = 128

_MIN_SIDE_PX = 8  # of a reduced level
_ROWS_PER_BLOCK = 4  # the other rows of a large frame are not read


@dataclass(slots=True)
class ImagePyramid:
    """`gray` and `plane` share the frame's memory, which the caller may reuse later."""

    gray: Image
    plane: Plane
    flow_level: Image  # twice the thumbnail's size, unless the frame itself is a thumbnail
    thumbnail: Image
    thumbnail_scale: int  # frame pixels per thumbnail pixel


def build_image_pyramid(gray: Image) -> ImagePyramid:
    plane, (height, width), scale = to_plane(gray), gray.shape, 1
    max_scale = min(min(height, width) // _MIN_SIDE_PX, 2 * MAX_BLOCK_PX)
    while max(height, width) // scale > THUMBNAIL_PX and 2 * scale <= max_scale:
        scale *= 2
    flow_level = _downsample_plane(plane, max(scale // 2, 1))
    thumbnail = _downsample_plane(to_plane(flow_level), min(scale, 2))
    return ImagePyramid(gray, plane, flow_level, thumbnail, scale)


def _downsample_plane(plane: Plane, block_px: int) -> Image:
    _, height, width, _ = plane
    rows, columns = height // block_px, width // block_px
    return downsample_blocks(plane, block_px, _ROWS_PER_BLOCK, 0, 0, rows, columns)
