"""`monoloc train merge`."""

from pathlib import Path
from typing import Annotated

import typer

from monoloc.cli.options import Force

app = typer.Typer()


@app.command("merge")
def train_merge_model(
    meetings: Annotated[
        Path, typer.Option(help="A manifest of recorded meetings with RTTM labels.")
    ],
    out: Annotated[Path, typer.Option(help="Where to write the model.")] = Path("merge.npz"),
    iterations: Annotated[
        int, typer.Option(min=0, max=1000, help="Iterations of the search for the least confusion.")
    ] = 12,
    force: Force = False,
) -> None:
    """Train the model with which `report` merges clusters of speech into people."""
    from monoloc.lab.data.manifest import list_manifest_inputs
    from monoloc.lab.data.speaker_labels import list_training_meetings
    from monoloc.lab.training.merge import compute_confusion, fit_merge_weights, read_excerpts
    from monoloc.output import prepare_output
    from monoloc.terminal import console, track_progress
    from monoloc.tools.report.merging import save_merge_weights

    output = prepare_output(out, force=force, inputs=list_manifest_inputs(meetings))
    paths = track_progress(list_training_meetings(meetings), "Reading meetings")
    excerpts = [excerpt for path in paths for excerpt in read_excerpts(path)]
    weights = fit_merge_weights(excerpts, iterations)
    with output.stage() as path:
        save_merge_weights(path, weights)
    confusion = compute_confusion(excerpts, weights)
    console.print(f"Wrote {out}. Merging confuses {confusion:.1%} of the training speech.")
