"""Trains a detector from labelled images, and selects its threshold."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from monoloc.config.schema import DetectorConfig
from monoloc.errors import InputError
from monoloc.lab.data.labeled_images import LabeledImage
from monoloc.lab.metrics import score_detector
from monoloc.lab.training.detector_proposals import train_proposal_stages
from monoloc.lab.training.detector_samples import DetectorDataset
from monoloc.lab.training.detector_svm import train_svm
from monoloc.lab.training.detector_verifier import train_verifier
from monoloc.vision.detection.cascade import (
    PREFILTER_KEY,
    PROPOSAL_KEY,
    VERIFIER_KEY,
    ProposalGenerator,
)
from monoloc.vision.detection.fourier_hog import (
    MAX_ASPECT,
    DetectorMetadata,
    DetectorModel,
    FourierHogDetector,
)

MIN_OBJECT_COUNT = 10
MAX_FALSE_POSITIVES_PER_IMAGE = 0.04

_OBJECTS_AT_FULL_EFFORT = 5000
_MIN_EFFORT = 0.1
_PROPOSAL_LOGIT_MARGIN = 0.4  # inference passes more proposals to the verifier than mining does


def train_detector(
    images: Sequence[LabeledImage],
    backgrounds: Sequence[LabeledImage],
    classifier: Literal["cascade", "paper"],
    effort: float | None = None,
) -> DetectorModel:
    """`effort` scales all sample and step counts. By default it grows with the object count."""
    labels = [label for image in images for label in image.labels if not label.ignore]
    if len(labels) < MIN_OBJECT_COUNT:
        raise InputError(f"only {len(labels)} boxes in the training split; use about 150")
    aspect = float(np.median([label.aspect for label in labels]))
    if not 1 / MAX_ASPECT <= aspect <= MAX_ASPECT:
        raise InputError(
            f"the boxes are {aspect:.2f} times as high as wide: the limit is {MAX_ASPECT:g} to 1"
        )
    backgrounds = [*backgrounds, *(image for image in images if not image.labels)]
    dataset = DetectorDataset(
        [image for image in images if image.labels],
        backgrounds or [_erase_objects(image) for image in images],
        aspect,
        effort or min(max(len(labels) / _OBJECTS_AT_FULL_EFFORT, _MIN_EFFORT), 1),
    )
    if classifier == "paper":
        return DetectorModel(
            {"svm": train_svm(dataset)}, DetectorMetadata(classifier="paper", aspect=aspect)
        )

    prefilter, proposal_stage = train_proposal_stages(dataset)
    generator = ProposalGenerator([(prefilter.network, proposal_stage.network)], aspect)
    networks = {
        PREFILTER_KEY: prefilter.layers,
        PROPOSAL_KEY: proposal_stage.layers,
        VERIFIER_KEY: train_verifier(dataset, generator),
    }
    return DetectorModel(
        {
            f"{name}.{n}": layer
            for name, layers in networks.items()
            for n, layer in enumerate(layers)
        },
        DetectorMetadata(
            classifier="cascade",
            aspect=aspect,
            estimates_yaw=any(label.yaw_deg for label in labels),
            stage_thresholds={
                PREFILTER_KEY: prefilter.network.threshold_logit,
                PROPOSAL_KEY: proposal_stage.network.threshold_logit - _PROPOSAL_LOGIT_MARGIN,
            },
        ),
    )


def tune_threshold(model: DetectorModel, images: Sequence[LabeledImage]) -> DetectorModel:
    """Set the threshold that gives at most `MAX_FALSE_POSITIVES_PER_IMAGE` on `images`."""
    scores = sorted(
        score_detector(FourierHogDetector(model, DetectorConfig()), images).false_positive_scores
    )
    allowed_count = int(MAX_FALSE_POSITIVES_PER_IMAGE * len(images))
    threshold = min(max([0.5, *scores[: max(len(scores) - allowed_count, 0)]]), 1 - 1e-9)
    return model.replace_metadata(threshold_logit=math.log(threshold / (1 - threshold)) + 0.01)


def _erase_objects(image: LabeledImage) -> LabeledImage:
    """Return `image` with its objects filled with its mean grey level."""
    gray = image.gray.copy()
    for label in image.labels:
        half = 0.6 * abs(label.axis) * complex(label.aspect**-0.5, label.aspect**0.5)
        corners = [
            (round(c.real), round(c.imag)) for c in (label.centre - half, label.centre + half)
        ]
        cv2.rectangle(gray, corners[0], corners[1], (float(image.gray.mean()),), cv2.FILLED)
    return replace(image, gray=gray, labels=())
