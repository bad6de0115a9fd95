"""The object detector interface, on which the tracker, scan scheduler and video stage depend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from monoloc.records import Box, Image


@dataclass(frozen=True, slots=True)
class Detection:
    """One detected object. `box` has the object's own width and height, regardless of roll."""

    box: Box
    score: float  # a probability
    roll_deg: float  # anticlockwise in the image; 0 unless `DetectorInfo.estimates_roll`
    yaw_deg: float | None  # positive when the object faces the image's right


@dataclass(frozen=True, slots=True)
class DetectorInfo:
    """The constant properties of a detector."""

    min_size_px: int  # the smallest box width to scan for
    threshold: float  # the default minimum `Detection.score`
    width_m: float | None  # the physical width of a box; None disables distance estimates
    is_face: bool  # enables mouth motion estimates
    estimates_roll: bool


class ObjectDetector(Protocol):
    """A detector of one object class in grayscale images.

    Callers make two assumptions. A face box is a square of 2.6 eye distances, from which the mouth
    ROI and the distance follow. `Detection.score` is a probability, whose logit the tracker
    integrates over time.
    """

    @property
    def info(self) -> DetectorInfo: ...

    def detect(
        self,
        gray: Image,
        *,
        min_size_px: float,
        max_size_px: float | None = None,
        threshold: float | None = None,
        excluded_boxes: Sequence[Box] = (),
    ) -> list[Detection]:
        """Return the objects of about these widths after NMS, in descending order of score.

        `gray` may be a non-contiguous ROI of any size. `threshold` defaults to `info.threshold`.
        An object with about the position and size of one of `excluded_boxes`, which are in the
        pixels of `gray`, may be omitted to save time.
        """

    def redetect(self, gray: Image, box: Box, roll_deg: float = 0.0) -> Detection | None:
        """Return the object within about a quarter of a width of `box`, or None.

        Its score may be below `info.threshold`.
        """

    def warm_up(self) -> None:
        """Do all one-time initialisation, so that no later call waits for it."""
