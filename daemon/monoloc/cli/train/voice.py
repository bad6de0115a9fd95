"""`monoloc train voice`."""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from monoloc.cli.options import Force
from monoloc.errors import require_extra

app = typer.Typer()


@app.command("voice")
def train_voice(
    data: Annotated[Path, typer.Option(help="A directory with speech/.")],
    meetings: Annotated[
        Path | None, typer.Option(help="A manifest of recorded meetings with RTTM labels.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Where to write the model.")] = Path("voice.npz"),
    rooms: Annotated[int, typer.Option(min=4, max=1000, help="Simulated room count.")] = 32,
    force: Force = False,
) -> None:
    """Train the model that tells people apart by voice. Prints errors on held-out speakers."""
    require_extra("train", "soxr")
    from monoloc.lab.data.audio_corpus import list_data_inputs
    from monoloc.lab.data.manifest import list_manifest_inputs
    from monoloc.lab.training.voice import (
        ERROR_HEADINGS,
        draw_trials,
        fit_voice_model,
        tabulate_errors,
    )
    from monoloc.lab.training.voice_data import read_meeting_scenes, simulate_scenes
    from monoloc.output import prepare_output
    from monoloc.terminal import console, print_table

    inputs = chain(list_data_inputs(data), list_manifest_inputs(meetings))
    output = prepare_output(out, force=force, inputs=inputs)
    recorded_scenes = read_meeting_scenes(meetings) if meetings else ()
    trials = draw_trials([*recorded_scenes, *simulate_scenes(data, rooms)])
    model, llrs = fit_voice_model(trials)
    with output.stage() as path:
        model.save(path)
    print_table(ERROR_HEADINGS, tabulate_errors(trials, llrs))
    console.print(f"Wrote {out}")
