"""Scores a detector against labelled images."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from monoloc.lab.data.labeled_images import Label, LabeledImage
from monoloc.vision.detection.base import Detection
from monoloc.vision.detection.fourier_hog import FourierHogDetector

# A true positive's maximum centre error, in object sizes, and its maximum size ratio.
MAX_CENTRE_ERROR = 0.35
MAX_SIZE_RATIO = 1.6

_MIN_SCORE = 0.001


@dataclass(frozen=True)
class DetectionMetrics:
    """All detections above `_MIN_SCORE`, divided into true and false positives."""

    true_positives: list[tuple[Detection, Label]]
    false_positive_scores: list[float]
    object_count: int
    image_count: int

    def compute_recall(self, threshold: float) -> float:
        return self._count_true_positives(threshold) / max(self.object_count, 1)

    def compute_precision(self, threshold: float) -> float:
        count = self._count_true_positives(threshold)
        return count / max(count + self._count_false_positives(threshold), 1)

    def compute_false_positives_per_image(self, threshold: float) -> float:
        return self._count_false_positives(threshold) / self.image_count

    def compute_average_precision(self) -> float:
        """Return the mean over all objects of the precision at its score; 0 if undetected."""
        return sum(
            self.compute_precision(detection.score) for detection, _ in self.true_positives
        ) / max(self.object_count, 1)

    def _count_true_positives(self, threshold: float) -> int:
        return sum(detection.score >= threshold for detection, _ in self.true_positives)

    def _count_false_positives(self, threshold: float) -> int:
        return sum(score >= threshold for score in self.false_positive_scores)


def score_detector(
    detector: FourierHogDetector, images: Iterable[LabeledImage]
) -> DetectionMetrics:
    """Objects narrower than `min_size_px` are treated like those marked `ignore`."""
    true_positives, false_positive_scores, object_count, image_count = [], [], 0, 0
    for image in images:
        unmatched = [
            other_label
            for other_label in image.labels
            if is_scored(other_label, detector.info.min_size_px)
        ]
        ignored = [other_label for other_label in image.labels if other_label not in unmatched]
        object_count, image_count = object_count + len(unmatched), image_count + 1
        for detection in detector.detect(
            image.gray, min_size_px=detector.info.min_size_px, threshold=_MIN_SCORE
        ):
            if label := next(
                (other_label for other_label in unmatched if _is_match(detection, other_label)),
                None,
            ):
                true_positives.append((detection, label))
                unmatched.remove(label)
            elif not any(_is_match(detection, other_label) for other_label in ignored):
                false_positive_scores.append(detection.score)
    return DetectionMetrics(true_positives, false_positive_scores, object_count, image_count)


def is_scored(label: Label, min_width_px: float) -> bool:
    return not label.ignore and round(abs(label.axis) / math.sqrt(label.aspect), 6) >= min_width_px


def _compute_errors(detection: Detection, label: Label) -> tuple[float, float]:
    """Return the centre error in object sizes, and the log of the size ratio."""
    size = abs(label.axis)
    detected_size = math.sqrt(detection.box.w * detection.box.h)
    return abs(complex(*detection.box.centre) - label.centre) / size, math.log(detected_size / size)


def _is_match(detection: Detection, label: Label) -> bool:
    distance, log_ratio = _compute_errors(detection, label)
    return distance < MAX_CENTRE_ERROR and abs(log_ratio) < math.log(MAX_SIZE_RATIO)
