"""Reads the JSON Lines that `monoloc tail --json` and `monoloc replay` write."""

import logging
import sys
from collections.abc import Collection, Iterator
from os import PathLike, fspath
from typing import TextIO

from monoloc.client.connection import MAX_FRAME_BYTES
from monoloc.client.parsing import EVENT_TYPES, UnreadableEventError, parse_event
from monoloc.errors import InputError
from monoloc.events import Event

log = logging.getLogger(__name__)


def read_events(path: str | PathLike[str], types: Collection[str] = EVENT_TYPES) -> Iterator[Event]:
    """Yield the events of the file at `path`, or of stdin for `-`, in constant memory.

    Blank lines and events that are not of `types` are skipped. An invalid line is an `InputError`,
    except a truncated last line after valid ones, which a killed writer leaves.
    """
    return (event for event, _ in read_events_with_frames(path, types))


def read_events_with_frames(
    path: str | PathLike[str], types: Collection[str]
) -> Iterator[tuple[Event, bytes]]:
    """Like `read_events`, and yield each event's JSON too."""
    is_stdin = fspath(path) == "-"
    name = "stdin" if is_stdin else fspath(path)
    try:
        source = sys.stdin.fileno() if is_stdin else path
        with open(source, encoding="utf-8-sig", closefd=not is_stdin) as file:
            yield from _parse_lines(file, name, types)
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text: expected events as JSON Lines") from None


def _parse_lines(file: TextIO, name: str, types: Collection[str]) -> Iterator[tuple[Event, bytes]]:
    has_events = False
    for line_number, line in enumerate(iter(lambda: file.readline(MAX_FRAME_BYTES + 1), ""), 1):
        if len(line) > MAX_FRAME_BYTES:
            raise InputError(f"line {line_number} of {name} is longer than {MAX_FRAME_BYTES} bytes")
        if not (frame := line.strip().encode()):
            continue
        try:
            _, event = parse_event(frame, types)
        except UnreadableEventError as error:
            if has_events and not line.endswith(("\n", "}")):
                log.warning("skipping line %d of %s, which is truncated", line_number, name)
                return
            raise InputError(f"line {line_number} of {name} is unreadable: {error}") from None
        has_events = True
        if event:
            yield event, frame
