"""Conversion of image boxes to directions and distances from the device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from monoloc.config.schema import CameraConfig
from monoloc.records import Box, Distance, Float64Array, Image, Position, Projection
from monoloc.vision.optics.lens import ASSUMED_FOV_DEG, Lens, Points
from monoloc.vision.optics.mounting import describe_lens

_ROTATIONS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
_BOX_KEYPOINTS = (0.5, 0.5), (0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5)  # centre, top, bottom, sides
BOX_GROWTH_EXPONENT = 0.3  # box size grows by this power of a wide lens's edge stretch


def orient_and_mask(image: Image, camera: CameraConfig) -> Image:
    """Rotate, unmirror and mask a grayscale or colour `image` as `camera` specifies."""
    if camera.rotation_deg:
        image = np.asarray(cv2.rotate(image, _ROTATIONS[camera.rotation_deg]))
    if camera.mirrored:
        image = np.asarray(cv2.flip(image, 1))
    if camera.masks:
        image = image.copy()
        height, width = image.shape[:2]
        for left, top, right, bottom in camera.masks:
            rows = slice(round(top * height), round(bottom * height))
            image[rows, round(left * width) : round(right * width)] = 0
    return image


@dataclass(slots=True)
class Bearing:
    """The direction and relative distance of a box from the device."""

    angle_deg: float
    elevation_deg: float
    distance_widths: float  # Euclidean distance, in units of the object's physical width
    lens_sigma_deg: float  # angle sigma due to the focal length uncertainty

    @property
    def width_deg(self) -> float:
        return math.degrees(1 / self.distance_widths)


class Geometry(Projection, Protocol):
    """Maps upright frame coordinates to directions from the device."""

    @property
    def focal_sigma(self) -> float:
        """The sigma of the log focal length."""

    def compute_bearings(self, boxes: Sequence[Box]) -> list[Bearing]: ...

    def compute_angles_deg(self, points: Points) -> Float64Array:
        """Return the horizontal angle of each of `points` (n, 2), positive to the left."""


class CameraGeometry:
    """Lens intrinsics combined with the mount. Only points are undistorted, never frames."""

    def __init__(self, lens: Lens, camera: CameraConfig) -> None:
        self.lens, self._camera = lens, camera
        self.description, self.focal_sigma = describe_lens(lens, camera), lens.focal_sigma
        self._offset_deg = camera.offset_deg
        rotation, tilt = math.radians(camera.rotation_deg), math.radians(camera.tilt_deg)
        cos, sin = round(math.cos(rotation)), round(math.sin(rotation))
        # Maps row vectors from the raw frame's centre to those from the upright frame's centre.
        self._to_upright = np.array([[cos, sin], [-sin, cos]], float)
        self._to_upright[:, 0] *= -1 if camera.mirrored else 1
        self._tilt_cos_sin = math.cos(tilt), math.sin(tilt)
        size = np.array(lens.size)
        self._upright_size = np.abs(size @ self._to_upright)
        self._origin = (size - 1) / 2 - self._upright_size / 2 @ self._to_upright.T
        self._upright_centre_px = ((lens.centre_px - self._origin) @ self._to_upright).tolist()
        self._upright_focal_px = np.abs(lens.focal_px @ self._to_upright).tolist()
        self._is_ideal_pinhole = not (lens.fisheye or any(lens.distortion))

    @property
    def fov_deg(self) -> float:
        """The horizontal field of view of the upright frame."""
        width, height = self._upright_size
        return math.degrees(
            _compute_ray_angle(*self._unproject_points([(0, height / 2), (width, height / 2)]))
        )

    def compute_bearings(self, boxes: Sequence[Box]) -> list[Bearing]:
        """Return the bearing of each box, given in upright frame coordinates."""
        if not boxes:
            return []
        rays = self._unproject_points(
            [(b.x + b.w * x, b.y + b.h * y) for b in boxes for x, y in _BOX_KEYPOINTS]
        )
        return [self._compute_bearing(box, rays[5 * i : 5 * i + 5]) for i, box in enumerate(boxes)]

    def compute_angles_deg(self, points: Points) -> Float64Array:
        right, down = np.transpose(self._unproject_points(points.tolist()))
        cos, sin = self._tilt_cos_sin
        return np.asarray(self._offset_deg - np.degrees(np.arctan2(right, cos + down * sin)))

    def reproject(self, position: Position, fov_deg: float, fisheye: bool) -> Position:
        """Correct a `position` that was computed from the same pixels with another lens."""
        was_assumed = fov_deg == ASSUMED_FOV_DEG and not fisheye
        old_lens = Lens.from_fov(self.lens.size, None if was_assumed else fov_deg, fisheye)
        old_geometry = CameraGeometry(old_lens, self._camera)
        x, y = old_geometry._project_ideal(position.angle_deg, position.elevation_deg or 0.0)
        box = Box(x - 10, y - 10, 20, 20)
        (before,), (after,) = old_geometry.compute_bearings([box]), self.compute_bearings([box])

        def replace_component(
            sigma: float, old_component: float, new_component: float, min_sigma: float
        ) -> float:
            return math.sqrt(max(sigma**2 - old_component**2, min_sigma**2) + new_component**2)

        if distance := position.distance:
            metres = distance.metres * after.distance_widths / before.distance_widths
            sigmas = distance.sigma_m / distance.metres, old_lens.focal_sigma, self.lens.focal_sigma
            distance = Distance(metres, metres * replace_component(*sigmas, 0.1))
        sigmas = position.angle_sigma_deg, before.lens_sigma_deg, after.lens_sigma_deg
        elevation_deg = None if position.elevation_deg is None else after.elevation_deg
        return Position(after.angle_deg, replace_component(*sigmas, 1.0), elevation_deg, distance)

    def _project_ideal(self, angle_deg: float, elevation_deg: float) -> tuple[float, float]:
        """Project a direction to upright frame coordinates, for a lens from `from_fov`."""
        angle, elevation = math.radians(self._offset_deg - angle_deg), math.radians(elevation_deg)
        horizontal, up = math.cos(elevation) * math.cos(angle), math.sin(elevation)
        cos, sin = self._tilt_cos_sin
        depth = max(horizontal * cos + up * sin, 1e-3)
        ray = np.array([math.cos(elevation) * math.sin(angle), horizontal * sin - up * cos]) / depth
        raw_point = self.lens.project_ideal(*ray @ self._to_upright.T)
        x, y = ((raw_point - self._origin) @ self._to_upright).tolist()
        return x, y

    def _unproject_points(self, points: Sequence[tuple[float, float]]) -> list[list[float]]:
        """Convert upright frame points to normalised image coordinates (right, down)."""
        if self._is_ideal_pinhole:  # for a few points, this is several times faster than numpy
            (cx, cy), (fx, fy) = self._upright_centre_px, self._upright_focal_px
            return [[(x - cx) / fx, (y - cy) / fy] for x, y in points]
        raw_points = np.array(points) @ self._to_upright.T + self._origin
        rays: list[list[float]] = (
            self.lens.undistort_points(raw_points) @ self._to_upright
        ).tolist()
        return rays

    def _compute_bearing(self, box: Box, keypoint_rays: list[list[float]]) -> Bearing:
        (right, down), top, bottom, *sides = keypoint_rays
        # Distance uses the angular height, which is invariant to head yaw.
        angular_height = max(_compute_ray_angle(top, bottom), 1e-4)
        widening = max(angular_height / box.h * box.w / max(_compute_ray_angle(*sides), 1e-4), 1)
        angular_height /= widening**BOX_GROWTH_EXPONENT
        cos, sin = self._tilt_cos_sin
        forward, up = cos + down * sin, sin - down * cos
        return Bearing(
            angle_deg=math.remainder(
                self._offset_deg - math.degrees(math.atan2(right, forward)), 360
            ),
            elevation_deg=math.degrees(math.atan2(up, math.hypot(right, forward))),
            distance_widths=box.h / box.w / (2 * math.tan(angular_height / 2)),
            lens_sigma_deg=self.lens.compute_angle_sigma_deg(right),
        )


def _compute_ray_angle(a: list[float], b: list[float]) -> float:
    """Return the angle in radians between two rays in normalised image coordinates."""
    cross = math.hypot(a[1] - b[1], b[0] - a[0], a[0] * b[1] - a[1] * b[0])
    return math.atan2(cross, a[0] * b[0] + a[1] * b[1] + 1)
