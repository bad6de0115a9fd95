"""The Fourier polar HOG detector and its model file."""

from __future__ import annotations

import cmath
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.config.schema import DetectorConfig
from monoloc.errors import InputError
from monoloc.records import Box, Float32Array, Image
from monoloc.vision.detection.base import Detection, DetectorInfo
from monoloc.vision.detection.cascade import (
    NO_POSES,
    RING_COUNTS,
    STEERING_ROTATIONS,
    VERIFIER_KEY,
    Cascade,
    ScoredPoses,
)
from monoloc.vision.detection.linear_svm import LinearSvm
from monoloc_kernels.poses import Poses

MAX_ASPECT = 4.0

_ARCHIVE = ArchiveFormat("detector model", 1)
_REDETECTION_LOGIT_MARGIN = 2.5  # the threshold is this much lower at a tracked box


class DetectorMetadata(BaseModel, frozen=True, populate_by_name=True):
    """The `facts` object of a model file. Each alias is a stored key and must not change."""

    classifier: Literal["cascade", "paper"] = Field(alias="classifier")
    aspect: float = Field(alias="aspect", ge=1 / MAX_ASPECT, le=MAX_ASPECT)  # height over width
    width_m: float | None = Field(None, alias="width_m", gt=0)
    is_face: bool = Field(False, alias="is_face")
    estimates_yaw: bool = Field(False, alias="knows_yaw")
    stage_thresholds: dict[str, float] = Field({}, alias="pass_logits")  # logits, by stage key
    threshold_logit: float = Field(0.0, alias="threshold_logit")


@dataclass(frozen=True)
class DetectorModel:
    """A trained detector. Array keys are "STAGE_KEY.LAYER_INDEX" for a cascade, or "svm"."""

    arrays: Mapping[str, Float32Array]
    metadata: DetectorMetadata

    def save(self, path: Path) -> None:
        _ARCHIVE.save(path, self.arrays, self.metadata.model_dump(by_alias=True))

    def replace_metadata(self, **changes: float | bool | None) -> DetectorModel:
        """Return a copy with the given metadata fields replaced."""
        return DetectorModel(self.arrays, self.metadata.model_copy(update=changes))

    def build_classifier(self, *, any_roll: bool = False) -> Cascade | LinearSvm:
        if self.metadata.classifier == "paper":
            return LinearSvm(self.arrays["svm"])
        networks = {
            name: [self.arrays[key] for key in sorted(self.arrays) if key.startswith(name)]
            for name in (*RING_COUNTS, VERIFIER_KEY)
        }
        rotations = STEERING_ROTATIONS if any_roll else STEERING_ROTATIONS[:1]
        return Cascade(networks, self.metadata.stage_thresholds, self.metadata.aspect, rotations)


class FourierHogDetector:
    """An `ObjectDetector`. It is stateless between calls, so threads may share one."""

    def __init__(self, model: DetectorModel, config: DetectorConfig) -> None:
        self._metadata = model.metadata
        self._classifier = model.build_classifier(any_roll=config.any_roll)
        self._size_per_width = math.sqrt(model.metadata.aspect)
        self.info = DetectorInfo(
            min_size_px=config.min_size_px,
            threshold=_sigmoid(model.metadata.threshold_logit),
            width_m=model.metadata.width_m,
            is_face=model.metadata.is_face,
            estimates_roll=model.metadata.classifier == "cascade",
        )

    @classmethod
    def load(cls, config: DetectorConfig) -> FourierHogDetector:
        path = config.model or MODELS_DIRECTORY / "face.npz"
        arrays, metadata = _ARCHIVE.load(path)
        try:
            return cls(DetectorModel(arrays, DetectorMetadata.model_validate(metadata)), config)
        except (LookupError, ValueError) as error:
            raise InputError(f"{path} is corrupt: invalid detector arrays or metadata") from error

    def detect(
        self,
        gray: Image,
        *,
        min_size_px: float,
        max_size_px: float | None = None,
        threshold: float | None = None,
        excluded_boxes: Sequence[Box] = (),
    ) -> list[Detection]:
        """Scan `gray`. The cost is proportional to its area divided by `min_size_px` squared."""
        scale = self._size_per_width
        scored = self._classifier.detect_poses(
            gray, min_size_px * scale, (max_size_px or math.inf) * scale, _to_poses(excluded_boxes)
        )
        return self._to_detections(scored, self.info.threshold if threshold is None else threshold)

    def redetect(self, gray: Image, box: Box, roll_deg: float = 0.0) -> Detection | None:
        """Refine and score the single pose given by `box` and `roll_deg`."""
        scored = self._classifier.refine_pose(gray, _to_poses([box], roll_deg))
        threshold = _sigmoid(self._metadata.threshold_logit - _REDETECTION_LOGIT_MARGIN)
        return next(iter(self._to_detections(scored, threshold)), None)

    def warm_up(self) -> None:
        """Compile the kernels, or load them from the cache."""
        blank = np.zeros((48, 48), np.uint8)
        self.detect(blank, min_size_px=24)
        self.redetect(blank, Box(12, 12, 24, 24))
        ScoredPoses(np.ones((2, 2), np.complex128), *np.ones((2, 2), np.float32)).apply_nms()

    def _to_detections(self, scored: ScoredPoses, threshold: float) -> list[Detection]:
        detections = []
        for (centre, axis), logit, yaw in zip(*(column.tolist() for column in scored), strict=True):
            if (score := _sigmoid(logit)) >= threshold:
                w, h = abs(axis) / self._size_per_width, abs(axis) * self._size_per_width
                box = Box(centre.real - w / 2, centre.imag - h / 2, w, h)
                yaw_deg = math.degrees(yaw) if self._metadata.estimates_yaw else None
                detections.append(Detection(box, score, -math.degrees(cmath.phase(axis)), yaw_deg))
        return detections


def _to_poses(boxes: Sequence[Box], roll_deg: float = 0.0) -> Poses:
    rotation = cmath.rect(1, -math.radians(roll_deg))
    poses = [(complex(*box.centre), math.sqrt(box.w * box.h) * rotation) for box in boxes]
    return np.array(poses) if poses else NO_POSES


def _sigmoid(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
