"""Images with bounding boxes from a CSV file, for training and scoring detectors."""

import cmath
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, Field, model_validator

from monoloc.errors import InputError
from monoloc.lab.data.manifest import read_manifest
from monoloc.media.reader import read_image
from monoloc.records import Box, Image
from monoloc.terminal import track_progress
from monoloc_kernels.poses import Poses

_IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_MAX_SIDE_PX = 640
_MIN_OBJECT_PX = 48
_MAX_HOLDOUT_GROUPS = 300


class _BoxRow(BaseModel, allow_inf_nan=False):
    path: Path
    x: float | None = None
    y: float | None = None
    w: float | None = Field(None, ge=4)
    h: float | None = Field(None, ge=4)
    ignore: bool = False
    group: str = ""
    source: str = ""
    yaw_deg: float | None = Field(None, ge=-180, le=180)  # positive to the left, as in Pointing'04
    eye1_x: float = 0
    eye1_y: float = 0
    eye2_x: float = 0
    eye2_y: float = 0

    @model_validator(mode="after")
    def _validate_box(self) -> "_BoxRow":
        if len({coordinate is None for coordinate in (self.x, self.y, self.w, self.h)}) > 1:
            raise ValueError("a box needs all of x, y, w and h")
        return self


@dataclass(frozen=True)
class Label:
    """One object in an image."""

    centre: complex
    axis: complex  # with `centre`, its pose: see `vision.detection.pyramid`
    aspect: float = 1.0
    yaw_deg: float | None = None  # positive towards the right of the image
    ignore: bool = False  # neither a true nor a false positive

    @classmethod
    def from_box(
        cls, box: Box, rotation: complex = 1, yaw_deg: float | None = None, ignore: bool = False
    ) -> "Label":
        axis = math.sqrt(box.w * box.h) * rotation
        return cls(complex(*box.centre), axis, box.h / box.w, yaw_deg, ignore)

    def transform_pose(self, factor: complex, shift: complex = 0) -> "Label":
        """Return the label after its image is scaled and rotated by `factor`, then shifted."""
        centre, axis = self.centre * factor + shift, self.axis * factor
        return Label(centre, axis, self.aspect, self.yaw_deg, self.ignore)


@dataclass(frozen=True)
class LabeledImage:
    """An image and the labels of all its objects."""

    gray: Image
    labels: tuple[Label, ...] = ()
    group: str = ""  # a group is never divided between training and testing
    source: str = ""

    @property
    def poses(self) -> Poses:
        pairs = [(label.centre, label.axis) for label in self.labels]
        return np.array(pairs, np.complex128).reshape(-1, 2)


def read_labeled_images(manifest: Path, *, crops: bool = False) -> list[LabeledImage]:
    """A row without a box has no object or, with `crops`, one in the central half of the image."""
    rows_by_path = defaultdict(list)
    for row in read_manifest(manifest, _BoxRow):
        rows_by_path[row.path].append(row)
    images = []
    for path, rows in track_progress(rows_by_path.items(), "Reading images"):
        gray = read_image(path)
        labels = tuple(label for row in rows if (label := _create_label(row, gray, crops)))
        images.append(
            _downscale_image(LabeledImage(gray, labels, rows[0].group or path.name, rows[0].source))
        )
    return images


def list_image_files(directory: Path) -> list[Path]:
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in _IMAGE_SUFFIXES and not path.name.startswith(".")
    )


def read_backgrounds(directory: Path) -> list[LabeledImage]:
    """Return every image under `directory`, without labels."""
    paths = list_image_files(directory)
    if not paths:
        raise InputError(f"{directory} is not a directory that contains images")
    return [
        _downscale_image(LabeledImage(read_image(path), group=path.name, source="backgrounds"))
        for path in track_progress(paths, "Reading backgrounds")
    ]


def split_holdout(images: Sequence[LabeledImage]) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return the training set and a holdout of a fifth of each source's groups, by name hash."""
    holdout_groups = set()
    for source in {image.source for image in images}:
        groups = sorted({image.group for image in images if image.source == source}, key=_hash_name)
        holdout_groups.update(groups[: min(len(groups) // 5, _MAX_HOLDOUT_GROUPS)])
    return [image for image in images if image.group not in holdout_groups], [
        image for image in images if image.group in holdout_groups
    ]


def split_halves(images: Sequence[LabeledImage]) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return the tuning half and the test half of the groups, by name hash."""
    groups = sorted({image.group for image in images}, key=_hash_name)
    tuning = set(groups[: len(groups) // 2])
    return [image for image in images if image.group in tuning], [
        image for image in images if image.group not in tuning
    ]


def _hash_name(name: str) -> int:
    """Return a hash that, unlike `hash`, is the same in every process."""
    return zlib.crc32(name.encode())


def _create_label(row: _BoxRow, gray: Image, crops: bool) -> Label | None:
    height, width = gray.shape
    if row.x is not None and row.y is not None and row.w and row.h:
        box = Box(row.x, row.y, row.w, row.h)
    elif crops:
        box = Box(width / 4, height / 4, width / 2, height / 2)
    else:
        return None
    if not row.ignore and (
        box.x >= width or box.y >= height or min(box.x + box.w, box.y + box.h) <= 0
    ):
        raise InputError(f"{row.path} is {width}x{height}: its box at {box.x}, {box.y} is outside")
    eye_line = complex(row.eye2_x - row.eye1_x, row.eye2_y - row.eye1_y)
    yaw_deg = None if row.yaw_deg is None else -row.yaw_deg
    return Label.from_box(box, cmath.rect(1, cmath.phase(eye_line)), yaw_deg, row.ignore)


def _downscale_image(image: LabeledImage) -> LabeledImage:
    """Downscale to `_MAX_SIDE_PX`, unless an object would fall below `_MIN_OBJECT_PX`."""
    min_size_px = min((abs(label.axis) for label in image.labels), default=math.inf)
    scale = max(_MAX_SIDE_PX / max(image.gray.shape), _MIN_OBJECT_PX / min_size_px)
    if scale >= 1:
        return image
    gray = cv2.resize(image.gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    labels = tuple(label.transform_pose(scale) for label in image.labels)
    return LabeledImage(np.asarray(gray, np.uint8), labels, image.group, image.source)
