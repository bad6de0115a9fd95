"""Train the speaker-independent phoneme model."""

from pathlib import Path

from monoloc.audio.phone_hmm import PhoneModel
from monoloc.errors import InputError
from monoloc.lab.data.alignments import read_alignments
from monoloc.lab.data.audio_corpus import list_clips
from monoloc.lab.training.baum_welch import collect_segments, fit_phones


def train_speech(data_directory: Path) -> PhoneModel:
    """Train a speaker-independent model on the aligned clips of the `train` split."""
    alignments = read_alignments(data_directory)
    clips = [
        clip
        for clip in list_clips(data_directory)
        if clip.split == "train" and clip.path in alignments
    ]
    if not clips:
        raise InputError(
            f"no clip of the train split in {data_directory / 'speech'} has aligned phonemes"
        )
    return fit_phones(collect_segments(clips, alignments))
