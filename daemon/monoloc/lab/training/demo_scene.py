"""Builds the demo's assets: synthesised sentences, simulated RIRs and averaged faces."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel
from sklearn.cluster import KMeans

from monoloc.demo.renderer import EYE_DISTANCE_M, EYE_OFFSET_M, PORTRAIT_M
from monoloc.demo.scene import ASSETS_ARCHIVE
from monoloc.demo.script import DARK_TURNS, LEFT, LIT_TURNS, MIDDLE, RIGHT, TalkerPosition
from monoloc.errors import InputError
from monoloc.lab.data.manifest import read_manifest
from monoloc.lab.simulation.audio_mixing import scale_to_level
from monoloc.lab.simulation.rir import MOUTH, Pose, SimulatedRoom, compute_bearing_deg
from monoloc.media.reader import read_audio, read_image
from monoloc.output import OutputFile
from monoloc.records import SAMPLE_RATE_HZ, Float32Array, Image
from monoloc.terminal import track_progress

VOICES = {LEFT: "en_US-ljspeech-medium", MIDDLE: "en_GB-cori-high", RIGHT: "en_US-john-medium"}
LENGTH_SCALES = {LEFT: 0.88, MIDDLE: 1.18, RIGHT: 0.95}  # equalises the speaking rates
SPEECH_DBFS = -30  # at 1 m
SPEECH_UNIT = 2**-12  # quantisation step; its noise is below the room's
LEADING_SILENCE_S, PAUSE_S, DARKNESS_PAUSE_S, TRAILING_SILENCE_S = 1.0, 0.5, 1.0, 0.8

ROOM = SimulatedRoom((5.2, 4.1, 2.7), reverberation_s=0.4, seed=0)
DEVICE_M = 0.7, 1.9, 1.1  # looking along the x axis

PORTRAIT_PX = 192
MIN_EYE_DISTANCE_PX = 17.5  # in a 96 px crop; less indicates yaw
CLUSTER_COUNT = 8
SELECTED_CLUSTERS = 0, 1, 5  # in order of brightness
MIN_FACES_AVERAGED = 50


class FaceCrop(BaseModel, allow_inf_nan=False):
    path: Path
    source_face_px: float
    padded_fraction: float = 0
    eye1_x: float | None = None
    eye1_y: float | None = None
    eye2_x: float | None = None
    eye2_y: float | None = None


def build_demo_assets(faces: Path, voices: Path, piper: str, output: OutputFile) -> None:
    arrays: dict[str, Any] = {"portraits": _compute_portraits(faces)}
    starts_s, time_s, dark_from_s = [], LEADING_SILENCE_S, 0.0
    for index, (position, text) in enumerate(
        track_progress(LIT_TURNS + DARK_TURNS, "Synthesising")
    ):
        if index == len(LIT_TURNS):
            dark_from_s, time_s = time_s, time_s + DARKNESS_PAUSE_S
        speech = _synthesize_speech(
            text, voices / f"{VOICES[position]}.onnx", LENGTH_SCALES[position], piper
        )
        seconds = len(speech) / SAMPLE_RATE_HZ
        arrays[f"speech{index}"] = np.rint(speech / SPEECH_UNIT).astype(np.int16)
        arrays[f"response{index}"] = _compute_rir(position, time_s + seconds / 2).astype(np.float16)
        starts_s.append(time_s)
        time_s += seconds + PAUSE_S
    metadata = {
        "starts_s": starts_s,
        "dark_from_s": dark_from_s,
        "duration_s": time_s - PAUSE_S + TRAILING_SILENCE_S,
        "speech_unit": SPEECH_UNIT,
    }
    with output.stage() as path:
        ASSETS_ARCHIVE.save(path, arrays, metadata)


def _synthesize_speech(text: str, voice: Path, length_scale: float, piper: str) -> Float32Array:
    """Return the spoken `text`, trimmed of leading and trailing silence."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "sentence.wav"
        command = [piper, "--model", str(voice), "--output-file", str(path)]
        command += ["--length-scale", str(length_scale)]
        if subprocess.run(command, input=text.encode(), capture_output=True).returncode:
            raise InputError(f"{piper} failed to synthesise speech with {voice}")
        samples = read_audio(path)
    active_indices = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
    return scale_to_level(samples[active_indices[0] : active_indices[-1]], SPEECH_DBFS)


def _compute_rir(position: TalkerPosition, time_s: float) -> Float32Array:
    x, y, z = np.add(DEVICE_M, position.get_head_position_m(time_s))
    return ROOM.compute_rir(
        Pose((x, y, z), compute_bearing_deg((x, y, z), DEVICE_M), MOUTH), Pose(DEVICE_M)
    )


def _compute_portraits(manifest: Path) -> Image:
    """Return the means of three k-means clusters of frontal faces."""
    crops = read_manifest(manifest, FaceCrop)
    faces = np.array([face for crop in crops if (face := _align_face(crop)) is not None])
    if len(faces) < 2 * CLUSTER_COUNT * MIN_FACES_AVERAGED:
        raise InputError(f"{manifest} has only {len(faces)} large faces with both eyes marked")
    symmetric = (faces + faces[:, :, ::-1]) / 2
    asymmetry = _crop_inner_face(faces - symmetric).std(axis=(1, 2))
    frontal = symmetric[asymmetry < np.median(asymmetry)]

    heads = [
        cv2.resize(face[30:160, 46:146], (25, 32), interpolation=cv2.INTER_AREA) for face in frontal
    ]
    cluster_ids = KMeans(CLUSTER_COUNT, n_init=3, random_state=0).fit_predict(
        np.reshape(heads, (len(heads), -1)).clip(-3, 2)
    )
    groups = sorted(
        (frontal[cluster_ids == cluster_id] for cluster_id in range(CLUSTER_COUNT)),
        key=lambda group: group.mean(),
    )
    selected = [groups[index] for index in SELECTED_CLUSTERS]
    if min(map(len, selected)) < MIN_FACES_AVERAGED:
        raise InputError(f"{manifest} gives a mean of under {MIN_FACES_AVERAGED} faces: add more")
    means = np.array([group.mean(axis=0) for group in selected])
    return np.asarray((145 + 40 * means).clip(0, 255), np.uint8)


def _align_face(crop: FaceCrop) -> Float32Array | None:
    """Align the eyes and normalise the contrast. Return None for a small, cut or rotated face."""
    eyes = np.array([[crop.eye1_x, crop.eye1_y], [crop.eye2_x, crop.eye2_y]], np.float32)
    is_usable = crop.source_face_px >= 56 and crop.padded_fraction < 0.15
    if not (is_usable and np.linalg.norm(eyes[1] - eyes[0]) >= MIN_EYE_DISTANCE_PX):
        return None
    target_m = np.array([[-EYE_DISTANCE_M / 2, -EYE_OFFSET_M], [EYE_DISTANCE_M / 2, -EYE_OFFSET_M]])
    target_px = (PORTRAIT_PX - 1) / 2 + target_m / PORTRAIT_M * PORTRAIT_PX
    face = cv2.warpAffine(
        read_image(crop.path),
        cv2.estimateAffinePartial2D(eyes, target_px.astype(np.float32))[0],
        (PORTRAIT_PX, PORTRAIT_PX),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    ).astype(np.float32)
    return np.asarray(
        (face - _crop_inner_face(face).mean()) / _crop_inner_face(face).std(), np.float32
    )


def _crop_inner_face(faces: Float32Array) -> Float32Array:
    """Crop from the eyebrows to the lips."""
    return faces[..., 70:135, 66:126]
