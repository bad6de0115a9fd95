"""Moves the camera to the requested shot, with retries, and yields to manual control."""

import logging
import math
from dataclasses import astuple, dataclass, replace

from monoloc.consumers.steer.camera import (
    CameraError,
    CameraTimeoutError,
    Pose,
    PtzCamera,
    Shot,
    clamp,
)

POLL_INTERVAL_S = 0.5
RETRY_INTERVAL_S = 3.0
MOVE_START_TIMEOUT_S = 1.5
MOVE_TIMEOUT_S = 15.0
TOLERANCE_DEG, TOLERANCE_ZOOM_RATIO = 1.0, 1.1
MAX_TIMEOUT_COUNT = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _PendingMove:
    shot: Shot
    start_pose: Pose | None
    start_s: float


class PtzController:
    """Relies on reported poses only, since cameras misreport their move status."""

    def __init__(self, camera: PtzCamera, hold_off_s: float) -> None:
        self.last_move_s = -math.inf
        self._camera = camera
        self._hold_off_s = hold_off_s
        self._sent_shot: Shot | None = None
        self._pending_move: _PendingMove | None = None
        self._idle_pose: Pose | None = None
        self._last_pose: Pose | None = None
        self._timeout_count = 0
        self._errors: dict[str, str] = {}  # by operation
        self._next_poll_s = self._next_send_s = -math.inf

    def update_camera(self, shot: Shot | None, now_s: float) -> None:
        """Call several times a second. Blocks until the camera responds or times out."""
        # Polling just before a move detects manual control that has only just started.
        if now_s >= self._next_poll_s or (self._is_send_due(shot, now_s) and self._last_pose):
            self._poll_pose(now_s)
        if shot and self._is_send_due(shot, now_s):
            self._send_move(shot, now_s)

    def _is_send_due(self, shot: Shot | None, now_s: float) -> bool:
        return shot not in (None, self._sent_shot) and now_s >= self._next_send_s

    def _send_move(self, shot: Shot, now_s: float) -> None:
        self._pending_move, self.last_move_s = _PendingMove(shot, self._last_pose, now_s), now_s
        try:
            self._camera.move_to(shot)
        except CameraTimeoutError as error:
            self._sent_shot, self._timeout_count = shot, self._timeout_count + 1
            self._record_error("move", f"{error}: moves are unacknowledged")
        except CameraError as error:
            self._sent_shot, self._next_send_s = None, now_s + RETRY_INTERVAL_S
            self._record_error("move", str(error))
        else:
            self._sent_shot, self._timeout_count = shot, 0
            self._clear_error("move")

    def _poll_pose(self, now_s: float) -> None:
        try:
            pose = self._camera.read_pose()
        except CameraError as error:
            self._last_pose, self._next_poll_s = None, now_s + RETRY_INTERVAL_S
            self._record_error("pose", str(error))
            return
        if "pose" in self._errors:  # a changed pose may be due to a reboot, not to manual control
            self._clear_error("pose")
            self._pending_move, self._idle_pose = None, None
            if not ((target := self._get_target(self._sent_shot)) and _is_close(pose, target)):
                self._sent_shot = None
        if self._pending_move:
            self._check_move(self._pending_move, pose, now_s)
        elif self._idle_pose is None:
            self._idle_pose = pose
        elif not _is_close(pose, self._idle_pose):
            self._start_hold_off(pose, now_s)
        self._last_pose, self._next_poll_s = pose, now_s + POLL_INTERVAL_S

    def _check_move(self, move: _PendingMove, pose: Pose, now_s: float) -> None:
        """If `move` has ended, compare `pose` with its target."""
        target = self._get_target(move.shot)
        elapsed_s = now_s - move.start_s
        has_arrived = target is not None and _is_close(pose, target)
        is_stationary = self._last_pose is not None and _is_close(pose, self._last_pose)
        timeout_s = MOVE_START_TIMEOUT_S if is_stationary else MOVE_TIMEOUT_S
        if not has_arrived and elapsed_s <= timeout_s:
            return
        self._pending_move, self._idle_pose = None, pose
        if has_arrived:
            self._timeout_count = 0
        if has_arrived or move.start_pose is None or self._sent_shot is None:
            return
        if _is_close(pose, move.start_pose) and 0 < self._timeout_count < MAX_TIMEOUT_COUNT:
            self._sent_shot = None  # neither acknowledged nor executed: resend it
        elif target and _is_close(pose, _clamp_pose(pose, move.start_pose, target)):
            log.warning("the camera stopped at %s, expected %s: check [camera]", pose, target)
        elif target:
            self._start_hold_off(pose, now_s)

    def _get_target(self, shot: Shot | None) -> Pose | None:
        """Return the pose that the camera will report at `shot`, if that is known."""
        if not isinstance(shot, Pose):
            return None
        return shot if self._camera.has_zoom else replace(shot, zoom=1.0)

    def _start_hold_off(self, pose: Pose, now_s: float) -> None:
        if now_s >= self._next_send_s:
            log.warning("manual control detected: sending no moves for %g s", self._hold_off_s)
        self._sent_shot, self._idle_pose, self._next_send_s = None, pose, now_s + self._hold_off_s

    def _record_error(self, operation: str, message: str) -> None:
        if message not in self._errors.values():
            log.warning("the camera %s", message)
        self._errors[operation] = message

    def _clear_error(self, operation: str) -> None:
        if self._errors.pop(operation, None) and not self._errors:
            log.info("the camera responds again")


def _is_close(pose: Pose, other_pose: Pose) -> bool:
    return (
        max(abs(pose.pan_deg - other_pose.pan_deg), abs(pose.tilt_deg - other_pose.tilt_deg))
        < TOLERANCE_DEG
        and 1 / TOLERANCE_ZOOM_RATIO < pose.zoom / other_pose.zoom < TOLERANCE_ZOOM_RATIO
    )


def _clamp_pose(pose: Pose, start: Pose, end: Pose) -> Pose:
    axes = zip(astuple(pose), astuple(start), astuple(end), strict=True)
    return Pose(*(clamp(value, (first, last)) for value, first, last in axes))
