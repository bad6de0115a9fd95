"""The demo's synthesised speech, convolved with the RIRs of three positions."""

from functools import cache

import numpy as np

from monoloc.audio.stage import process_clip
from monoloc.config.schema import PlacesConfig
from monoloc.demo.scene import ASSETS_ARCHIVE, ASSETS_PATH
from monoloc.lab.simulation.audio_mixing import apply_rir, scale_to_level
from monoloc.room.memory import RoomMemory
from monoloc.tools.enrollment import split_examples

POSITIONS = {"desk": (1.2, 30.0), "sofa": (2.8, -20.0), "door": (4.0, 20.0)}  # metres, degrees
PLACE_NAMES = list(POSITIONS)


def generate_rir(place_name):
    """Return a direct path and 0.35 s of random reflections. The stored room depends on it."""
    rir = np.random.RandomState(PLACE_NAMES.index(place_name)).normal(0, 0.04, 5600)
    rir *= np.geomspace(1, 0.001, len(rir))
    rir[0] = 1 / POSITIONS[place_name][0]
    return rir.astype(np.float32)


@cache
def render_speech(place_name, *, later=False):
    """Return the same voices at any position. `later` selects other sentences."""
    arrays, _ = ASSETS_ARCHIVE.load(ASSETS_PATH)
    dry = np.concatenate([arrays[f"speech{n}"] for n in ((6, 7) if later else (0, 1, 2))])
    reverberant = apply_rir(dry.astype(np.float32), generate_rir(place_name))
    noise = np.random.default_rng(0).normal(0, 0.001, len(reverberant)).astype(np.float32)
    return scale_to_level(reverberant, -26) + noise


@cache
def compute_examples(place_name, *, later=False):
    return split_examples(process_clip(render_speech(place_name, later=later)))


def create_enrolled_room(*place_names, ignored=(), **settings):
    room = RoomMemory(PlacesConfig(**settings))
    for place_name in place_names:
        distance_m, angle_deg = POSITIONS[place_name]
        room.enroll_place(
            place_name,
            compute_examples(place_name),
            distance_m=distance_m,
            angle_deg=angle_deg,
            ignored=place_name in ignored,
        )
    return room


def find_best_place(room, speech_stats):
    """Return the place with the highest LLR, or None if no LLR is positive."""
    llrs = {None: 0.0} | room.compute_place_llrs(speech_stats)
    return max(llrs, key=llrs.get)


def generate_descriptor(seed):
    """Return a random background descriptor. Each seed is a different view."""
    cells = np.random.RandomState(seed).normal(size=(108, 4)).astype(np.float32)
    return (cells / np.linalg.norm(cells, axis=1, keepdims=True)).ravel()
