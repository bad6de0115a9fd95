"""Samples talker positions in the training rooms, and their RIRs."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from monoloc.lab.data.audio_corpus import RirEntry, list_rirs, load_samples
from monoloc.lab.simulation.rir import Point, Pose, SimulatedRoom
from monoloc.lab.simulation.utterances import generate_moving_head_rirs
from monoloc.records import Float32Array

POSITION_COUNT = 4  # in pairs, which may be mirror images
PRIMARY_UTTERANCE_COUNT = 22  # by each position's primary speaker

_MIN_SPACING_M = 0.6

RirSequence = Iterator[Float32Array]  # one RIR per utterance
MeasuredRoom = list[list[RirEntry]]  # for each setup, one RIR per position


def sample_simulated_positions(rng: np.random.Generator) -> list[RirSequence]:
    # In a symmetric room, a microphone on the axis has nearly equal RIRs from mirrored positions.
    mirrored = rng.random() < 0.35
    size = rng.uniform(3, 9), rng.uniform(3, 6), rng.uniform(2.4, 3.4)
    room = SimulatedRoom(
        size,
        reverberation_s=float(np.exp(rng.uniform(np.log(0.1), np.log(0.8)))),
        seed=int(rng.integers(2**31)),
        scattering=rng.uniform(0, 0.15) if mirrored else max(0, rng.uniform(-0.1, 0.5)),
        absorbing=tuple(rng.uniform(0.4, 1.6, 6)),
        table_height_m=0.75 if rng.random() < 0.3 else None,
    )

    def sample_point(margin_m: float, low_m: float, high_m: float) -> Point:
        x, y = (rng.uniform(margin_m, side - margin_m) for side in size[:2])
        return x, y, rng.uniform(low_m, high_m)

    x, y, z = sample_point(0.05, 0.78, 1.8)
    off_centre_m = rng.normal(0, rng.choice([0.005, 0.02, 0.05]))
    microphone = Pose((x, size[1] / 2 + off_centre_m if mirrored else y, z))
    while True:  # positions are clustered, as at a table
        positions = sample_point(1.0, 1.1, 1.5) + rng.normal(size=(POSITION_COUNT, 3)) * (
            0.7,
            0.7,
            0.05,
        )
        if mirrored:
            positions[1::2] = positions[::2] * (1, -1, 1) + (0, 2 * microphone.position_m[1], 0)
        pairs = itertools.combinations([*positions, np.array(microphone.position_m)], 2)
        inside = (positions > 0.3).all() and (positions < np.subtract(size, 0.3)).all()
        if inside and all(
            np.linalg.norm(position - other_position) > _MIN_SPACING_M
            for position, other_position in pairs
        ):
            is_still = rng.random() < (0.5 if mirrored else 0.25)
            return [
                _sample_talker_rirs(room, position, microphone, is_still, rng)
                for position in positions
            ]


def _sample_talker_rirs(
    room: SimulatedRoom,
    position: np.ndarray,
    microphone: Pose,
    is_still: bool,
    rng: np.random.Generator,
) -> RirSequence:
    """Return the RIRs of a talker with random head motion, whose mean position may shift once."""
    sigma_m = rng.choice([0, 0, 0.02] if is_still else [0.02, 0.05, 0.08, 0.1, 0.13])
    correlation = rng.choice([0, 0.7, 0.9, 0.97])
    shifted = position + rng.normal(size=3) * rng.choice([0, 0, 0.04, 0.08])
    first, second = (
        generate_moving_head_rirs(
            room, (x, y, z), microphone, sigma_m, correlation, int(rng.integers(2**31))
        )
        for x, y, z in (position, shifted)
    )
    return itertools.chain(
        itertools.islice(first, int(rng.integers(10, PRIMARY_UTTERANCE_COUNT))), second
    )


def sample_anechoic_positions(rng: np.random.Generator) -> list[RirSequence]:
    """Return impulses with at most a weak tail, so that only the voices differ."""
    decay = np.exp(-np.arange(1600) / rng.uniform(50, 400))
    tail = rng.choice([0, 0, 0.2, 0.5]) * decay / np.linalg.norm(decay)
    rirs = rng.normal(size=(POSITION_COUNT, len(tail))) * tail
    rirs[:, 0] = 1
    return [itertools.repeat(rir) for rir in rirs.astype(np.float32)]


def list_measured_rooms(data_directory: Path) -> list[MeasuredRoom]:
    """Return the `train_ok` rooms that have RIRs from at least `POSITION_COUNT` positions."""
    setups = defaultdict(list)
    for rir in list_rirs(data_directory):
        if rir.use == "train_ok":
            setups[rir.room, rir.condition, rir.mic_id].append(rir)
    rooms = defaultdict(list)
    for (room, *_), rirs in setups.items():
        if len(rirs) >= POSITION_COUNT:
            rooms[room].append(rirs[:: 1 + len(rirs) // 32 * 2])  # skips close neighbours
    return list(rooms.values())


def sample_measured_positions(
    rooms: Sequence[MeasuredRoom], rng: np.random.Generator
) -> list[RirSequence]:
    setups = rooms[int(rng.integers(len(rooms)))]
    rirs = setups[rng.integers(len(setups))]
    shuffled = [rirs[index] for index in rng.permutation(len(rirs))]
    mirrored = [other for entry in shuffled[:2] for other in shuffled if _is_mirrored(entry, other)]
    selected = list(dict.fromkeys(shuffled[:2] + mirrored + shuffled))[:POSITION_COUNT]
    return [itertools.repeat(load_samples(entry.path)) for entry in selected]


def _is_mirrored(first: RirEntry, second: RirEntry) -> bool:
    """Return whether the two positions are symmetric about the microphone's axis."""
    if first.azimuth_deg is None or second.azimuth_deg is None:
        return False
    opposite = (first.azimuth_deg + second.azimuth_deg) % 360 == 0
    return opposite and first.distance_m == second.distance_m
