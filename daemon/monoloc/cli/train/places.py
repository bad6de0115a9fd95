"""`monoloc train places`."""

from pathlib import Path
from typing import Annotated

import typer

from monoloc.cli.options import Force
from monoloc.errors import require_extra

app = typer.Typer()


@app.command("places")
def train_place_model(
    data: Annotated[Path, typer.Option(help="A directory with speech/, rooms/ and noise/.")],
    out: Annotated[Path, typer.Option(help="Where to write the model.")] = Path("places.npz"),
    rooms: Annotated[int, typer.Option(min=10, help="Number of training rooms.")] = 300,
    force: Force = False,
) -> None:
    """Train the model that matches speech with places, mostly on simulated rooms."""
    require_extra("train", "soxr")
    from monoloc.lab.data.audio_corpus import list_data_inputs
    from monoloc.lab.training.places.network import fit_place_model
    from monoloc.lab.training.places.sessions import simulate_sessions
    from monoloc.output import prepare_output
    from monoloc.terminal import console

    output = prepare_output(out, force=force, inputs=list_data_inputs(data))
    model = fit_place_model(simulate_sessions(data, rooms))
    with output.stage() as path:
        model.save(path)
    console.print(f"Wrote {out}")
