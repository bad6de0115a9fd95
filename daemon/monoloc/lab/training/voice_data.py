"""Training data of the voice model: people who speak from several positions in one room."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy.signal import lfilter

from monoloc.audio.stage import AudioStage
from monoloc.errors import InputError
from monoloc.lab.data.audio_corpus import list_clips
from monoloc.lab.data.speaker_labels import StepLabels, list_training_meetings, read_labels
from monoloc.lab.simulation.audio_mixing import add_noise, apply_rir, scale_to_level
from monoloc.lab.simulation.rir import MOUTH, Pose, SimulatedRoom, compute_bearing_deg
from monoloc.lab.simulation.utterances import group_speech_by_speaker
from monoloc.media.reader import read_audio
from monoloc.records import SAMPLE_RATE_HZ, AudioBlock, Float32Array, SpeechStats
from monoloc.terminal import track_progress

FOLD_COUNT = 4
CHUNK_STEPS = 8

_SPEAKER_S = 60.0
_POSITION_COUNT = 4
_SPEED_RANGE = 0.87, 1.15  # resampling shifts pitch and formants, which makes a new voice
_MIN_POSITION_CHUNKS = 6


class Scene(NamedTuple):
    """One room and microphone. Scenes in different folds share no speaker."""

    speakers: list[list[list[SpeechStats]]]  # by speaker and position: chunks of `CHUNK_STEPS`
    fold: int
    is_recorded: bool


def read_meeting_scenes(manifest: Path) -> Iterator[Scene]:
    """Yield a scene for each `train` meeting. Standing up or sitting down starts a position."""
    paths = list_training_meetings(manifest)
    for index, path in enumerate(track_progress(paths, "Reading meetings")):
        intervals, postures = read_labels(path)
        steps = _compute_step_stats(read_audio(path), bypass_vad=False)
        labels = StepLabels(intervals, postures, len(steps))
        is_usable = (labels.speaking.sum(axis=0) == 1) & [step.seconds > 0 for step in steps]
        speakers = []
        for speaking, seated in zip(labels.speaking, labels.seated, strict=True):
            # Each half of the meeting is a position too, so that seated people have two.
            position_ids = np.cumsum(np.diff(seated, prepend=seated[0]))
            position_ids[len(steps) // 2 :] += 1
            positions = defaultdict(list)
            for step_index in np.flatnonzero(speaking & is_usable):
                positions[position_ids[step_index]].append(steps[step_index])
            chunks = map(_sum_chunks, positions.values())
            speakers.append(
                [position for position in chunks if len(position) >= _MIN_POSITION_CHUNKS]
            )
        yield Scene(list(filter(None, speakers)), index % FOLD_COUNT, is_recorded=True)


def simulate_scenes(data_directory: Path, room_count: int) -> Iterator[Scene]:
    """Yield scenes of `train` speech convolved with the RIRs of `room_count` simulated rooms."""
    clips = [clip for clip in list_clips(data_directory) if clip.split == "train"]
    voices = list(group_speech_by_speaker(clips, _SPEAKER_S).values())
    if len(voices) < 2 * FOLD_COUNT:
        raise InputError(
            f"{data_directory} has {len(voices)} train speakers with {_SPEAKER_S:g} s of speech, "
            f"expected at least {2 * FOLD_COUNT}"
        )
    for index in track_progress(range(room_count), "Simulating rooms"):
        fold = index % FOLD_COUNT
        yield Scene(_simulate_speakers(voices[fold::FOLD_COUNT], index), fold, is_recorded=False)


def _simulate_speakers(voices: Sequence[Float32Array], seed: int) -> list[list[list[SpeechStats]]]:
    rng = np.random.default_rng(seed)
    length_m, width_m, height_m = rng.uniform((4, 3.5, 2.5), (8, 6, 3.3))
    table_height_m = 0.72 if rng.random() < 0.5 else None
    room = SimulatedRoom(
        (length_m, width_m, height_m), rng.uniform(0.25, 0.7), seed, table_height_m=table_height_m
    )
    microphone = Pose((length_m * rng.uniform(0.2, 0.8), width_m * rng.uniform(0.2, 0.8), 0.8))
    white_noise = rng.normal(size=10 * SAMPLE_RATE_HZ)
    noise = lfilter([1], [1, -rng.uniform(0.7, 0.98)], white_noise).astype(np.float32)
    snr_db = rng.uniform(12, 28)

    def render_position(dry: Float32Array) -> list[SpeechStats]:
        x, y, z = rng.uniform((0.3, 0.3, 1.1), (length_m - 0.3, width_m - 0.3, 1.7))
        facing_deg = compute_bearing_deg((x, y, z), microphone.position_m) + rng.normal(0, 50)
        rir = room.compute_rir(Pose((x, y, z), facing_deg, MOUTH), microphone)
        samples = scale_to_level(apply_rir(dry, rir), -26)
        noisy = add_noise(samples, noise, snr_db + rng.normal(0, 3), rng)
        return _sum_chunks(_compute_step_stats(noisy, bypass_vad=True))

    speakers = []
    for voice in voices:
        resampled = soxr.resample(voice, rng.uniform(*_SPEED_RANGE), 1)
        speakers.append(list(map(render_position, np.array_split(resampled, _POSITION_COUNT))))
    return speakers


def _compute_step_stats(samples: Float32Array, *, bypass_vad: bool) -> list[SpeechStats]:
    stage = AudioStage(bypass_vad=bypass_vad, with_range=False)
    observations = stage.process_block(AudioBlock(samples, 0.0))
    steps = (observation.speech_stats for observation in observations)
    return [SpeechStats(step.seconds, step.atf, voice=step.voice) for step in steps]


def _sum_chunks(steps: Sequence[SpeechStats]) -> list[SpeechStats]:
    ends = range(CHUNK_STEPS, len(steps) + 1, CHUNK_STEPS)
    return [sum(steps[end - CHUNK_STEPS : end], SpeechStats()) for end in ends]
