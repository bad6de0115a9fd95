"""A small data directory, from the demo's synthesised speech and simulated rooms."""

from functools import cache

import numpy as np
from scipy.io import wavfile

from monoloc.demo.scene import ASSETS_ARCHIVE, ASSETS_PATH
from monoloc.lab.simulation.audio_mixing import scale_to_level
from monoloc.lab.simulation.rir import Pose, SimulatedRoom


@cache
def load_sentences():
    """Dry speech at -26 dBFS, with no silence at either end."""
    arrays, _ = ASSETS_ARCHIVE.load(ASSETS_PATH)
    clips = (arrays[name].astype(np.float32) for name in arrays if name.startswith("speech"))
    return [scale_to_level(clip, -26) for clip in clips]


def write_corpus(data_directory, *, dev_seconds=5):
    """Write speech with arbitrary 0.1 s phonemes, an arc of RIRs in room `lab`, and two noises."""
    for name in "speech", "rooms", "noise":
        (data_directory / name).mkdir()
    speech = np.concatenate(load_sentences())
    phones = ["path,start_s,end_s,phone"]
    for name, seconds in ("train", 3), ("dev", dev_seconds):
        wavfile.write(
            data_directory / f"speech/{name}.wav", 16_000, np.resize(speech, seconds * 16_000)
        )
        for index in range(10 * seconds):
            phones.append(
                f"{name}.wav,{index / 10},{(index + 1) / 10},{('AA', 'S', 'N')[index % 3]}"
            )
    (data_directory / "speech/phones.csv").write_text("\n".join(phones))
    (data_directory / "speech/manifest.csv").write_text(
        "path,speaker,split\ntrain.wav,a,\ndev.wav,b,dev"
    )

    room, rir_rows = (
        SimulatedRoom((6, 4, 2.7), 0.2),
        ["path,room,mic_id,source_id,distance_m,azimuth_deg"],
    )
    for azimuth in range(10, 171, 20):
        x, y = 2 * np.cos(np.radians(azimuth)), 2 * np.sin(np.radians(azimuth))
        rir = room.compute_rir(Pose((2.8 + x, 1 + y, 1.5)), Pose((2.8, 1, 1.2)))
        wavfile.write(data_directory / f"rooms/{azimuth}.wav", 16_000, rir)
        rir_rows.append(f"{azimuth}.wav,lab,one,{azimuth},2,{azimuth}")
    (data_directory / "rooms/manifest.csv").write_text("\n".join(rir_rows))

    white_noise = np.random.default_rng(0).normal(0, 0.1, 32_000)
    hum = 0.1 * np.sin(2 * np.pi * 100 * np.arange(32_000) / 16_000)
    for name, noise in ("hiss", white_noise), ("hum", hum):
        wavfile.write(data_directory / f"noise/{name}.wav", 16_000, noise.astype(np.float32))
    (data_directory / "noise/manifest.csv").write_text("path,kind\nhiss.wav,hiss\nhum.wav,hum")
    return data_directory
