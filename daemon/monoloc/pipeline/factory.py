"""Creates the pipeline that processes a recording."""

from pathlib import Path

from monoloc.config.schema import Config
from monoloc.errors import InputError
from monoloc.pipeline.stages import Pipeline
from monoloc.room.memory import RoomMemory
from monoloc.room.store import load_room
from monoloc.terminal import console


def create_pipeline(config: Config, room_directory: Path | None) -> Pipeline:
    """Start from the room memory in `room_directory`, which is never written, or an empty one."""
    if room_directory and not room_directory.exists():
        raise InputError(f"there is no room memory at {room_directory}")
    room = load_room(room_directory, config.places) if room_directory else RoomMemory(config.places)
    pipeline = Pipeline(config, room)
    if detail := room.get_health().detail:
        console.print(f"Some places are out of use: {detail}.")
    return pipeline
