"""Renders clips of people at known angles and distances in front of a simulated camera.

Each clip is a billboard that faces the camera, scaled so that its face has the detector's
`width_m`. The ground-truth face position is the detector's output on the full-size clip.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from monoloc.errors import InputError
from monoloc.lab.data.manifest import read_manifest
from monoloc.media.reader import MediaReader
from monoloc.records import Frame, Image
from monoloc.terminal import track_progress
from monoloc.vision.detection.fourier_hog import FourierHogDetector
from monoloc.vision.optics.lens import Lens

_CROP_MARGINS = 1.0, 1.0, 1.4  # crop margins in face widths: sides, above, below


class _ClipRow(BaseModel):
    path: Path
    person: str


@dataclass(frozen=True)
class FaceClip:
    """One person's head and shoulders."""

    path: Path
    person: str
    fps: float
    images: list[Image]
    face_px: tuple[float, float]  # the median centre of the face in `images`
    metres_per_px: float
    sway_m: list[float]  # the face's offset to the left of `face_px`, per image

    @classmethod
    def from_frames(
        cls, path: Path, person: str, frames: list[Frame], detector: FourierHogDetector
    ) -> FaceClip:
        """Crop `frames` around their median face box."""
        faces = [
            (index, *detections[0].box.centre, detections[0].box.w)
            for index, frame in enumerate(frames)
            if (detections := detector.detect(frame.gray, min_size_px=min(frame.gray.shape) // 6))
        ]
        if len(faces) < 2 or detector.info.width_m is None:
            raise InputError(f"{path} shows no face of a sixth of its height or more")
        _, x, y, width = np.median(faces, axis=0).tolist()
        trajectory_x = np.interp(range(len(frames)), *np.array(faces).T[:2])
        side, above, below = (extent * width for extent in _CROP_MARGINS)
        left, top = max(0, round(x - side)), max(0, round(y - above))
        return cls(
            path,
            person,
            fps=(len(frames) - 1) / (frames[-1].time_s - frames[0].time_s),
            images=[
                frame.gray[top : round(y + below), left : round(x + side)].copy()
                for frame in frames
            ],
            face_px=(x - left, y - top),
            metres_per_px=detector.info.width_m / width,
            sway_m=((x - trajectory_x) * detector.info.width_m / width).tolist(),
        )

    @property
    def duration_s(self) -> float:
        return len(self.images) / self.fps

    def get_image(self, time_s: float) -> Image:
        """Return the image at `time_s`. The clip loops by reversing at each end."""
        return self.images[self._get_frame_index(time_s)]

    def get_angle_deg(self, time_s: float, position: FacePosition) -> float:
        """Return the true angle of the face: that of `position` plus the head's sway."""
        return position.angle_deg + math.degrees(
            self.sway_m[self._get_frame_index(time_s)] / position.distance_m
        )

    def _get_frame_index(self, time_s: float) -> int:
        last_index = len(self.images) - 1
        return abs((round(time_s * self.fps) + last_index) % (2 * last_index) - last_index)


@dataclass(frozen=True)
class FacePosition:
    """Degrees to the left and up, and the straight-line distance."""

    angle_deg: float
    distance_m: float
    elevation_deg: float = 0.0


def load_clips(directory: Path, detector: FourierHogDetector) -> list[FaceClip]:
    """Load the clips of `directory`/manifest.csv, whose columns are `path` and `person`."""
    rows = read_manifest(directory / "manifest.csv", _ClipRow)
    return [
        FaceClip.from_frames(
            row.path, row.person, list(MediaReader(row.path).read_frames()), detector
        )
        for row in track_progress(rows, "Reading clips")
    ]


def render_backdrop(seed: int = 0, size: tuple[int, int] = (1280, 960)) -> Image:
    """Render overlapping panels, with edges at all scales and no face."""
    rng = np.random.default_rng(seed)
    background = np.full(size[::-1], 128, np.uint8)
    for extent in np.geomspace(size[0] / 3, size[0] / 40, 120):
        panel = rng.uniform(0, size), extent * rng.uniform(0.3, 1, 2), rng.normal(0, 8)
        corners = cv2.boxPoints((tuple(panel[0]), tuple(panel[1]), panel[2])).astype(np.int32)
        cv2.fillConvexPoly(background, corners, rng.uniform(60, 200), cv2.LINE_AA)
    return background


class VideoRenderer:
    """A level pinhole camera inside a cylinder that is tiled with `backdrop`."""

    def __init__(
        self,
        size: tuple[int, int] = (640, 480),
        fov_deg: float = 70.0,
        backdrop: Image | None = None,
    ) -> None:
        self.lens = Lens.from_fov(size, fov_deg, fisheye=False)
        self._backdrop = render_backdrop() if backdrop is None else backdrop
        self._backdrop_px_per_rad = len(self._backdrop) / size[1] * self.lens.focal_px[0]
        x, y = np.meshgrid(
            *(
                (np.arange(length_px, dtype=np.float32) - (length_px - 1) / 2)
                / self.lens.focal_px[0]
                for length_px in size
            )
        )
        self._map_x = np.arctan(x) * self._backdrop_px_per_rad + self._backdrop.shape[1] / 2
        self._map_y = y / np.hypot(x, 1) * self._backdrop_px_per_rad + len(self._backdrop) / 2
        self._pan_deg, self._background = 0.0, self._render_background(0.0)

    def render_frame(
        self, faces: Iterable[tuple[FaceClip, float, FacePosition]], pan_deg: float = 0.0
    ) -> Image:
        """Render each (clip, time, position), with the camera rotated left by `pan_deg`."""
        if pan_deg != self._pan_deg:
            self._pan_deg, self._background = pan_deg, self._render_background(pan_deg)
        frame = self._background.copy()
        for clip, time_s, position in sorted(faces, key=lambda face: -face[2].distance_m):
            if abs(position.angle_deg - pan_deg) < 75:
                self._draw_billboard(
                    frame, clip.get_image(time_s), self._compute_homography(clip, position, pan_deg)
                )
        return frame

    def _render_background(self, pan_deg: float) -> Image:
        x = self._map_x - math.radians(pan_deg) * self._backdrop_px_per_rad
        return np.asarray(
            cv2.remap(self._backdrop, x, self._map_y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        )

    def _compute_homography(
        self, clip: FaceClip, position: FacePosition, pan_deg: float
    ) -> NDArray[np.float64]:
        yaw, pitch = (
            math.radians(pan_deg - position.angle_deg),
            math.radians(position.elevation_deg),
        )
        rotation = (
            cv2.Rodrigues(np.array([0, yaw, 0]))[0] @ cv2.Rodrigues(np.array([pitch, 0, 0]))[0]
        )
        x, y = clip.face_px
        billboard = [
            [1, 0, 0.5 - x],
            [0, 1, 0.5 - y],
            [0, 0, position.distance_m / clip.metres_per_px],
        ]
        return np.asarray(self.lens.matrix @ rotation @ billboard)

    @staticmethod
    def _draw_billboard(frame: Image, billboard: Image, homography: NDArray[np.float64]) -> None:
        height, width = billboard.shape
        corners = np.array([[[0, 0], [width, 0], [0, height], [width, height]]], np.float32)
        x, y, w, h = cv2.boundingRect(cv2.perspectiveTransform(corners, homography))
        left, top = max(x, 0), max(y, 0)
        target = frame[top : max(y + h, 0), left : max(x + w, 0)]
        if not target.size:
            return
        # Downscale with area averaging first: a warp alone would alias.
        scale = min(1.0, 1.3 * h / height)
        downscaled = cv2.resize(billboard, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        half = (1 - scale) / 2
        upscaling = np.array([[1, 0, half], [0, 1, half], [0, 0, scale]])
        to_target = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ homography @ upscaling
        cv2.warpPerspective(
            downscaled, to_target, target.shape[::-1], target, borderMode=cv2.BORDER_TRANSPARENT
        )
