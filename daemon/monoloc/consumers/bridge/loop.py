"""Forwards the events of one daemon to a transport."""

import time
from collections.abc import Callable
from typing import Protocol

from monoloc.client.subscription import Subscription
from monoloc.consumers.bridge.commands import CommandExecutor
from monoloc.consumers.bridge.state import State, StateBuilder
from monoloc.consumers.selector import DaemonSelector
from monoloc.events import Turn

STATE_INTERVAL_S = 0.2
COMMAND_POLL_INTERVAL_S = 0.05

CommandHandler = Callable[[str, str], None]  # name, argument


class Transport(Protocol):
    """No method blocks for long or raises on a network fault."""

    def poll(self) -> None:
        """Handle pending input. Raise `InputError` for a fault that a retry cannot fix."""

    def send_state(self, device: str, state: State, *, is_online: bool) -> None:
        """Send the values of `state` that have changed."""

    def send_turn(self, turn: Turn) -> None: ...

    def close(self) -> None:
        """Announce that the state is no longer valid, and release the sockets."""


def run_bridge(
    subscription: Subscription,
    selector: DaemonSelector,
    transport: Transport,
    executor: CommandExecutor | None,
) -> None:
    """Run until the process is terminated. Turns are sent at once, and state at a fixed rate."""
    builder: StateBuilder | None = None
    next_state_s = 0.0
    while True:
        message = subscription.receive(COMMAND_POLL_INTERVAL_S if executor else STATE_INTERVAL_S)
        now_s = time.monotonic()
        turn = None
        if message and selector.accept_message(message):
            if builder is None or builder.room.daemon is not message.daemon:
                builder, next_state_s = StateBuilder(message.daemon), now_s
            if executor:
                executor.daemon = message.daemon
            builder.record_event(message.event, now_s)
            turn = message.event if isinstance(message.event, Turn) else None
        transport.poll()
        # State goes first, so that a rule triggered by a turn reads the current talker.
        if builder and (turn or now_s >= next_state_s):
            daemon, next_state_s = builder.room.daemon, now_s + STATE_INTERVAL_S
            is_online = daemon.alive and daemon.run == builder.room.run
            transport.send_state(daemon.device, builder.build_state(now_s), is_online=is_online)
        if turn:
            transport.send_turn(turn)
