"""Autoframing of a running daemon's frames."""

import logging
import time
from contextlib import suppress

from monoloc.client.discovery import find_local_daemon, list_local_daemons, to_connect_endpoint
from monoloc.client.frames import FrameSubscription, get_frame_endpoint
from monoloc.client.liveness import LIVENESS_TIMEOUT_S
from monoloc.client.subscription import Subscription
from monoloc.config.loader import load_config, restore_config
from monoloc.consumers.autoframe.compositor import compose_frame, create_black_frame
from monoloc.consumers.autoframe.outputs import NOMINAL_FPS, VideoSink
from monoloc.consumers.autoframe.settings import AutoframeSettings
from monoloc.consumers.autoframe.virtual_camera import VirtualCamera
from monoloc.consumers.director_control import DirectorModeReceiver
from monoloc.consumers.selector import DaemonSelector
from monoloc.errors import InputError, MonolocError
from monoloc.events import Status
from monoloc.paths import get_socket_directory

REPEAT_AFTER_S = 0.15  # without a new frame for this long, the last output frame is repeated
MAX_EVENTS_PER_FRAME = 500

log = logging.getLogger(__name__)


def find_frame_endpoint(event_endpoint: str) -> str:
    """Return `frames.endpoint` of the daemon at `event_endpoint`, or else the configured one."""
    daemon = tables = None
    with suppress(MonolocError, OSError):  # the daemon has hung, or has just stopped
        if daemon := list_local_daemons().get(event_endpoint):
            tables, _ = daemon.fetch_config()
    config = restore_config(tables) if tables else load_config(None)
    if tables and not config.frames.enabled:
        raise InputError(f"{daemon} sends no frames: set frames.enabled = true in its config")
    directory = daemon.socket.parent if daemon else get_socket_directory()
    return to_connect_endpoint(get_frame_endpoint(config, directory))


def _follow_daemon(frames: FrameSubscription, run: str) -> None:
    """Connect to the frames of the daemon of `run`, which may have started after this process."""
    with suppress(MonolocError, OSError):  # it has no control socket, as the demo, or has stopped
        daemon = find_local_daemon(run)
        config = restore_config(daemon.fetch_config()[0])
        frames.change_endpoint(
            to_connect_endpoint(get_frame_endpoint(config, daemon.socket.parent))
        )


def run_autoframe(
    settings: AutoframeSettings,
    events: Subscription,
    selector: DaemonSelector,
    frames: FrameSubscription,
    sink: VideoSink,
    *,
    is_endpoint_fixed: bool,
) -> None:
    """Write each frame as it arrives. In a stall, repeat the last one, and then write black."""
    camera, size = VirtualCamera(settings), settings.video.size
    output = black = create_black_frame(size)
    start_s = time.monotonic()
    last_frame_s = next_write_s = 0.0
    is_stalled, followed_run = False, None
    with DirectorModeReceiver() as receiver:
        while True:
            frame = frames.receive_latest(start_s + next_write_s - time.monotonic())
            now_s, director_mode = time.monotonic() - start_s, receiver.poll_mode()
            for _ in range(MAX_EVENTS_PER_FRAME):
                message = events.receive(0)
                event = message.event if message and selector.accept_message(message) else None
                needs_lookup = isinstance(event, Status) and (
                    is_stalled or event.run != followed_run
                )
                if event and needs_lookup and not is_endpoint_fixed:
                    followed_run = event.run
                    _follow_daemon(frames, followed_run)
                if selection := camera.process_event(event, now_s, director_mode):
                    log.info("%s: showing %s", selection.reason, selection.kind)
                if message is None:
                    break
            if frame:
                output = compose_frame(frame, camera.compute_panes(frame.size, now_s), size)
                last_frame_s, next_write_s, is_stalled = now_s, now_s + REPEAT_AFTER_S, False
            else:
                next_write_s = max(next_write_s + 1 / NOMINAL_FPS, now_s)
                if not is_stalled and now_s - last_frame_s > LIVENESS_TIMEOUT_S:
                    # A paused daemon must not leave a frozen image of the room in the call.
                    output, is_stalled = black, True
                    log.warning("no frames from %s: is frames.enabled set?", frames.endpoint)
            sink.write_frame(output, now_s)
