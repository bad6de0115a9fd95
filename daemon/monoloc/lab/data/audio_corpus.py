"""Speech, room impulse responses (RIRs) and noise from a data directory.

A data directory has `speech/`, `rooms/` and `noise/`, each with a `manifest.csv`.
"""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from monoloc.errors import InputError
from monoloc.lab.data.manifest import list_manifest_inputs, read_manifest
from monoloc.media.reader import read_audio
from monoloc.records import Float32Array


class SpeechClip(BaseModel, frozen=True):
    """A row of `speech/manifest.csv`: one utterance, spoken close to the microphone."""

    path: Path
    speaker: str
    corpus: str = ""
    split: str = "train"


class RirEntry(BaseModel, frozen=True, allow_inf_nan=False):
    """A row of `rooms/manifest.csv`: one impulse response."""

    path: Path
    room: str
    source_id: str
    dataset: str = ""
    condition: str = ""
    mic_id: str = ""
    distance_m: float | None = None
    azimuth_deg: float | None = None
    use: Literal["train_ok", "eval_only"] = "train_ok"


class NoiseClip(BaseModel, frozen=True):
    """A row of `noise/manifest.csv`: a recording with no speech in it."""

    path: Path
    kind: str = "noise"


def list_clips(data_directory: Path) -> list[SpeechClip]:
    return read_manifest(data_directory / "speech" / "manifest.csv", SpeechClip)


def list_rirs(data_directory: Path) -> list[RirEntry]:
    return read_manifest(data_directory / "rooms" / "manifest.csv", RirEntry)


def list_noises(data_directory: Path) -> list[NoiseClip]:
    return read_manifest(data_directory / "noise" / "manifest.csv", NoiseClip)


def list_data_inputs(data_directory: Path) -> Iterator[Path]:
    """Yield the manifests of a data directory, and the files that they list."""
    yield from (data_directory / "speech" / name for name in ("phones.csv", "phones.csv.gz"))
    yield from list_manifest_inputs(
        *(data_directory / name / "manifest.csv" for name in ("speech", "rooms", "noise"))
    )


@lru_cache(maxsize=512)
def load_samples(path: Path) -> Float32Array:
    """Return the samples of an audio file. They are cached, and therefore read-only."""
    samples = read_audio(path)
    samples.flags.writeable = False
    return samples


def split_noises(noises: list[NoiseClip]) -> tuple[list[NoiseClip], list[NoiseClip]]:
    """Return the training and test noises: every sixth is a test, or the second of under four."""
    test_noises = noises[3::6] or noises[1:2]
    return [noise for noise in noises if noise not in test_noises], test_noises


def load_noises(data_directory: Path, split: Literal["train", "test"]) -> list[Float32Array]:
    training_noises, test_noises = split_noises(list_noises(data_directory))
    noises = training_noises if split == "train" else test_noises
    if not noises:
        raise InputError(f"{data_directory / 'noise'} needs at least 2 different noises")
    return [load_samples(noise.path) for noise in noises]
