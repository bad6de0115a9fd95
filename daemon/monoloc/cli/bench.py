"""`monoloc bench`."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from monoloc.cli import EVALUATION_PANEL
from monoloc.cli.options import Force
from monoloc.errors import InputError, require_extra

app = typer.Typer()


class Part(StrEnum):
    PIPELINE = "pipeline"
    KERNELS = "kernels"
    LIVE = "live"
    STARTS = "starts"
    COMMANDS = "commands"
    SCALING = "scaling"


@app.command("bench", rich_help_panel=EVALUATION_PANEL)
def run_benchmark(
    clips: Annotated[
        list[Path] | None, typer.Argument(help="Time the pipeline on your own videos instead.")
    ] = None,
    only: Annotated[
        list[Part] | None, typer.Option(help="Only this part. Can be repeated.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=4, max=120, help="The length of each clip.")] = 20,
    chart: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Draw the rows that have a peer.")
    ] = None,
    yunet: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A YuNet ONNX model, to time as the peer detector."),
    ] = None,
    photos: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Time detection on these photographs, at up to 640 px."),
    ] = None,
    force: Force = False,
) -> None:
    """Measure speed and memory beside peers, on a simulated meeting. Use an idle machine."""
    require_extra("bench", "hmmlearn", "matplotlib", "psutil", "skimage")
    from tempfile import TemporaryDirectory

    from monoloc.lab.benchmark import commands, scaling, stages
    from monoloc.lab.benchmark.chart import draw_chart
    from monoloc.lab.benchmark.inputs import BenchmarkInputs
    from monoloc.lab.benchmark.result import HEADINGS, BenchmarkResult
    from monoloc.lab.benchmark.yunet import YunetTimer
    from monoloc.lab.data.labeled_images import list_image_files
    from monoloc.output import IMAGE_FORMATS, prepare_output, reserve_stdout
    from monoloc.terminal import print_table

    photo_paths = list_image_files(photos) if photos else []
    if photos and not photo_paths:
        raise InputError(f"--photos {photos} is not a directory that contains images")
    input_paths = [*(clips or ()), yunet, *photo_paths]
    output = prepare_output(chart, force=force, inputs=input_paths) if chart else None
    if output:
        output.select_format(IMAGE_FORMATS)
    peer = YunetTimer(yunet) if yunet else None
    results: list[BenchmarkResult] = []

    def generate_rows(inputs: BenchmarkInputs) -> Iterator[list[str]]:
        parts = {  # generators, so only the selected ones run
            Part.PIPELINE: stages.benchmark_pipeline(inputs, peer),
            Part.KERNELS: stages.benchmark_kernels(inputs, peer),
            Part.LIVE: commands.benchmark_live(inputs),
            Part.STARTS: commands.benchmark_startup(inputs),
            Part.COMMANDS: commands.benchmark_file_commands(inputs),
            Part.SCALING: scaling.benchmark_scaling(inputs),
        }
        groups = [stages.benchmark_clip(c.name, c, peer, by_stage=True) for c in clips or ()]
        groups += [parts[part] for part in only or (() if clips else Part)]
        for result in chain.from_iterable(groups):
            results.append(result)
            yield result.to_cells()

    with TemporaryDirectory() as directory, reserve_stdout(output):
        print_table(HEADINGS, generate_rows(BenchmarkInputs(Path(directory), seconds, photos)))
    if output:
        draw_chart(results, output)
