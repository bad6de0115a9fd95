"""Guided alignment: fits the `[mount]` table to positions of a person that both cameras see."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from scipy.optimize import least_squares

from monoloc.client.subscription import Subscription
from monoloc.consumers.selector import DaemonSelector
from monoloc.consumers.steer.camera import CameraError, Pose, PtzCamera
from monoloc.consumers.steer.framing import compute_bearing
from monoloc.consumers.steer.settings import Mount
from monoloc.errors import InputError
from monoloc.events import Tracks
from monoloc.terminal import console

POSITION_PROMPTS = (
    "near the sensor, to its left",
    "far from the sensor, to its left",
    "far from the sensor, to its right",
    "near the sensor, to its right",
)
MEASUREMENT_S = 1.0
OFFSET_PENALTY_DEG_PER_M = 0.3  # regularizes offsets that the samples leave undetermined
MAX_RESIDUAL_DEG = 5.0
MIN_SPAN_DEG = 15.0


@dataclass(frozen=True)
class AlignmentSample:
    """One position as the sensor measures it, and the steered camera's pose for it."""

    angle_deg: float
    elevation_deg: float
    distance_m: float
    pose: Pose


def run_alignment(
    subscription: Subscription, selector: DaemonSelector, camera: PtzCamera, fixed_mount: Mount
) -> Mount:
    """Prompt for each position, and fit the keys that are not set in `fixed_mount`."""
    mount, residual_deg = fit_mount(
        list(_collect_samples(subscription, selector, camera)), fixed_mount
    )
    console.print(f"Aligned: the largest residual is {residual_deg:.1f}°.")
    return mount


def fit_mount(samples: Sequence[AlignmentSample], fixed_mount: Mount) -> tuple[Mount, float]:
    """Return the least-squares mount and its largest residual. Keys set in `fixed_mount` stay."""
    angles_deg = [sample.angle_deg for sample in samples]
    if (span_deg := max(angles_deg) - min(angles_deg)) < MIN_SPAN_DEG:
        raise InputError(
            f"the positions are only {span_deg:.0f}° apart, expected {MIN_SPAN_DEG:g}° or more: "
            "move farther to the sensor's left and right"
        )
    free_keys = [key for key in Mount.model_fields if key not in fixed_mount.model_fields_set]

    def build_mount(values: Sequence[float]) -> Mount:
        return fixed_mount.model_copy(update=dict(zip(free_keys, map(float, values), strict=True)))

    def compute_costs(values: Sequence[float]) -> list[float]:
        mount = build_mount(values)
        offsets_m = mount.forward_m, mount.left_m, mount.up_m
        return [
            *_compute_residuals_deg(mount, samples),
            *(OFFSET_PENALTY_DEG_PER_M * offset_m for offset_m in offsets_m),
        ]

    # One initial value for each wall, to avoid local minima.
    initial_mounts = [
        Mount(yaw_deg=yaw_deg, forward_m=forward_m, left_m=left_m)
        for yaw_deg, forward_m, left_m in [(0, 0, 0), (90, 2, -4), (180, 6, 0), (-90, 2, 4)]
    ]
    fits = [
        least_squares(compute_costs, [getattr(initial_mount, key) for key in free_keys])
        for initial_mount in initial_mounts
    ]
    mount = build_mount(min(fits, key=lambda fit: fit.cost).x)
    residual_deg = max(map(abs, _compute_residuals_deg(mount, samples)))
    if residual_deg > MAX_RESIDUAL_DEG:
        raise InputError(
            f"no mounting fits: the largest residual is {residual_deg:.0f}°. "
            "Check camera.profile here, and camera.fov_deg in the daemon"
        )
    return mount, residual_deg


def _compute_residuals_deg(mount: Mount, samples: Sequence[AlignmentSample]) -> Iterator[float]:
    for sample in samples:
        bearing = compute_bearing(mount, sample.angle_deg, sample.elevation_deg, sample.distance_m)
        yield math.remainder(bearing.pan_deg - sample.pose.pan_deg, 360)
        yield bearing.tilt_deg - sample.pose.tilt_deg


def _collect_samples(
    subscription: Subscription, selector: DaemonSelector, camera: PtzCamera
) -> Iterator[AlignmentSample]:
    _read_pose(camera)
    console.print("You need one person in the sensor's view, and the camera's remote.")
    for number, prompt in enumerate(POSITION_PROMPTS, 1):
        position = None
        while position is None:
            console.print(
                f"{number} of {len(POSITION_PROMPTS)}: have them sit or stand {prompt}. "
                "Centre the camera on their face, then press Enter."
            )
            try:
                input()
            except EOFError:
                raise InputError("--align needs interactive input on stdin") from None
            position = _measure_position(subscription, selector)
        yield AlignmentSample(*position, _read_pose(camera))


def _measure_position(
    subscription: Subscription, selector: DaemonSelector
) -> tuple[float, float, float] | None:
    """Return the median position of the only track. `subscription` must have `latest` set."""
    subscription.receive(0)  # discard the stale event
    positions = []
    deadline_s = time.monotonic() + MEASUREMENT_S
    while (remaining_s := deadline_s - time.monotonic()) > 0:
        message = subscription.receive(remaining_s)
        if message and selector.accept_message(message) and isinstance(message.event, Tracks):
            people = [person for person in message.event.tracks if not person.ignored]
            if len(people) == 1 and (person := people[0]).distance_m is not None:
                positions.append((person.angle_deg, person.elevation_deg, person.distance_m))
    if not positions:
        console.print("The daemon does not see exactly one person. Try again.")
        return None
    angle_deg, elevation_deg, distance_m = map(median, zip(*positions, strict=True))
    return angle_deg, elevation_deg, distance_m


def _read_pose(camera: PtzCamera) -> Pose:
    try:
        return camera.read_pose()
    except CameraError as error:
        raise InputError(f"the camera {error}") from None
