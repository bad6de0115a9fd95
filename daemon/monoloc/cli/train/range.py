"""`monoloc train range`."""

from pathlib import Path
from typing import Annotated

import typer

from monoloc.cli.options import Force
from monoloc.errors import require_extra

app = typer.Typer()


@app.command("range")
def train_range_model(
    data: Annotated[Path, typer.Option(help="A directory with speech/ and noise/.")],
    out: Annotated[Path, typer.Option(help="Where to write the model.")] = Path("range.npz"),
    scenes: Annotated[
        int, typer.Option(min=100, max=200_000, help="How many rooms to simulate; 48 kB each.")
    ] = 17_500,
    force: Force = False,
) -> None:
    """Train the network that estimates distance from reverberation, on simulated rooms."""
    require_extra("train-range", "torch", "soxr")
    from monoloc.lab.data.audio_corpus import list_data_inputs
    from monoloc.lab.training.range import train_range
    from monoloc.output import prepare_output
    from monoloc.terminal import console

    output = prepare_output(out, force=force, inputs=list_data_inputs(data))
    model = train_range(data, scenes)
    with output.stage() as path:
        model.save(path)
    console.print(f"Wrote {out}")
