import json
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from monoloc.archive import MODELS_DIRECTORY, ArchiveFormat
from monoloc.cli import build_app
from monoloc.config.schema import DetectorConfig
from monoloc.errors import InputError
from monoloc.lab.data.labeled_images import Label, LabeledImage
from monoloc.lab.metrics import DetectionMetrics
from monoloc.lab.simulation.image_augmentation import rotate_image
from monoloc.lab.simulation.staged_video import render_backdrop
from monoloc.records import Box
from monoloc.vision.detection.base import Detection
from monoloc.vision.detection.fourier_hog import DetectorMetadata, FourierHogDetector
from monoloc_kernels.poses import assign_nms_clusters
from monoloc_kernels.verifier import verify_poses
from monoloc_kernels.window_scan import scan_pyramid
from support.face_clips import load_face_detector, load_portraits


def run_cli(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


@cache
def get_background():
    return render_backdrop(size=(320, 320))


def render_face(width, portrait_index=0, x=160, y=160):
    gray, left, top = get_background().copy(), x - width, y - width
    portrait = cv2.resize(
        load_portraits()[portrait_index], (2 * width,) * 2, interpolation=cv2.INTER_AREA
    )
    gray[top : top + 2 * width, left : left + 2 * width] = portrait
    return LabeledImage(gray, (Label(complex(x, y), width),))


@given(st.integers(24, 140), st.integers(0, 2), st.integers(140, 180), st.integers(140, 180))
def test_detect_returns_one_box_per_face_at_any_size(width, portrait_index, x, y):
    (detection,) = load_face_detector().detect(
        render_face(width, portrait_index, x, y).gray, min_size_px=24
    )
    assert detection.box.centre == pytest.approx((x, y), abs=0.08 * width)
    assert detection.box.w == pytest.approx(width, rel=0.2)


@pytest.mark.parametrize(
    ("roll_deg", "any_roll"), [(30, False), (-40, False), (90, True), (-135, True), (170, True)]
)
def test_detect_estimates_roll(roll_deg, any_roll):
    gray = rotate_image(render_face(50), roll_deg, cv2.BORDER_REFLECT, grow=False).gray
    (detection,) = FourierHogDetector.load(DetectorConfig(any_roll=any_roll)).detect(
        gray, min_size_px=24
    )
    assert detection.roll_deg == pytest.approx(roll_deg, abs=6)


def test_detect_skips_sizes_outside_the_range():
    assert not load_face_detector().detect(render_face(30).gray, min_size_px=80)
    assert not load_face_detector().detect(render_face(130).gray, min_size_px=24, max_size_px=48)


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([0, 255]))
def test_detect_returns_nothing_for_uniform_image_of_any_shape(height, width, intensity):
    assert not load_face_detector().detect(
        np.full((height, width), intensity, np.uint8), min_size_px=12
    )


def test_detect_omits_only_the_face_on_an_excluded_box():
    gray = np.hstack([render_face(50).gray, render_face(60, 1).gray])
    excluded_boxes = [Box(139, 131, 54, 54), Box(400, 80, 160, 160)]  # the second is far larger
    (detection,) = load_face_detector().detect(gray, min_size_px=24, excluded_boxes=excluded_boxes)
    assert detection.box.centre == pytest.approx((480, 160), abs=5)


def test_no_image_layout_or_size_type_compiles_a_kernel_after_warm_up():
    detector, gray = load_face_detector(), np.hstack([render_face(50).gray] * 2)
    detector.warm_up()
    read_only = np.frombuffer(gray.tobytes(), np.uint8).reshape(gray.shape)
    kernels = scan_pyramid, verify_poses, assign_nms_clusters
    signature_counts = [len(kernel.signatures) for kernel in kernels]
    for image in gray[1:, 1:], np.asfortranarray(gray), read_only:
        assert len(detector.detect(image, min_size_px=24.0, max_size_px=99)) == 2
        assert detector.redetect(image, Box(135, 135, 50, 50))
    assert [len(kernel.signatures) for kernel in kernels] == signature_counts


def test_redetect_finds_displaced_face_and_rejects_background():
    previous_box = Box(142, 128, 50, 50)
    detection = load_face_detector().redetect(render_face(50).gray, previous_box)
    assert detection.box.centre == pytest.approx((160, 160), abs=3)
    assert load_face_detector().redetect(get_background(), previous_box) is None


def test_load_rejects_model_with_wrong_layer_shape(tmp_path):
    archive = ArchiveFormat("detector model", 1)
    arrays, metadata = archive.load(MODELS_DIRECTORY / "face.npz")
    for name in "proposer.1", "judge.2":
        archive.save(tmp_path / "bad.npz", {**arrays, name: arrays[name][:-1]}, metadata)
        with pytest.raises(InputError, match=r"bad\.npz is corrupt"):
            FourierHogDetector.load(DetectorConfig(model=tmp_path / "bad.npz"))


def test_metadata_round_trips_through_the_released_keys():
    stored = {
        "classifier": "cascade",
        "aspect": 1.5,
        "width_m": 0.2,
        "is_face": True,
        "knows_yaw": True,
        "pass_logits": {"gate": -1.0, "proposer": -2.0},
        "threshold_logit": 0.5,
    }
    assert DetectorMetadata.model_validate(stored).model_dump(by_alias=True) == stored


def test_detect_command_prints_and_draws_after_unreadable_file(tmp_path):
    cv2.imwrite(tmp_path / "face.png", render_face(60).gray)
    result = run_cli("detect", tmp_path / "no.png", tmp_path / "face.png", "--draw", tmp_path)
    assert result.exit_code == 2
    line = json.loads(result.stdout)
    assert [line[key] for key in "xywh"] == pytest.approx([130, 130, 60, 60], abs=7)
    drawn = cv2.imread(tmp_path / "face.boxes.jpg").astype(int)
    assert (drawn[160, 120:140, 1] - drawn[160, 120:140, 2]).max() > 40


def test_average_precision_matches_known_ranking():
    true_positives = [
        (Detection(Box(0, 0, 1, 1), score, 0, None), Label(0, 1)) for score in (0.9, 0.7)
    ]
    metrics = DetectionMetrics(
        true_positives, false_positive_scores=[0.8, 0.1], object_count=3, image_count=4
    )
    assert metrics.compute_average_precision() == pytest.approx((1 + 2 / 3 + 0) / 3)
    assert metrics.compute_recall(0.75) == pytest.approx(1 / 3)
    assert metrics.compute_false_positives_per_image(0.5) == 0.25


def test_evaluate_detector_scores_the_test_split(tmp_path):
    rows = ["path,x,y,w,h"]
    for index in range(4):
        cv2.imwrite(tmp_path / f"{index}.png", render_face(60).gray)
        rows += [f"{index}.png,130,130,60,60", f"{index}.png,10,10,40,40"]  # second box is empty
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    table = run_cli("evaluate", "detector", tmp_path / "boxes.csv").stdout
    for case in "upright", "rolled 30°", "`any_roll`":
        assert f"{case} | 4 | 0.500 | 100.0% | 50.0% | 0.000 |" in table


def test_evaluate_rotation_reports_lower_variation_for_fourier_hog(tmp_path):
    table = run_cli("evaluate", "rotation", "--plot", tmp_path / "figure.svg").stdout
    fourier, ordinary = (np.array(row.split("|")[3:-1], float) for row in table.splitlines()[2:])
    assert fourier.max() < ordinary.min() / 2
    assert "<svg" in (tmp_path / "figure.svg").read_text()
