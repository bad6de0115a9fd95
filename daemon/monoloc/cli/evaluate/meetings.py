"""`monoloc evaluate meetings`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monoloc.cli.evaluate.formatting import format_number
from monoloc.cli.options import ConfigFile, Overrides
from monoloc.errors import InputError

if TYPE_CHECKING:
    from monoloc.config.schema import Config
    from monoloc.lab.evaluation.meetings.results import MeetingResults

app = typer.Typer()

_PEOPLE_PER_COUNT = 4


@app.command("meetings")
def evaluate_meetings(
    files: Annotated[
        list[Path] | None,
        typer.Argument(help="Recordings, each beside NAME.rttm and optionally NAME.postures.csv."),
    ] = None,
    start_s: Annotated[
        float, typer.Option(min=0, help="Score FILES from this time, also with black frames.")
    ] = 0,
    data: Annotated[
        Path | None,
        typer.Option(help="Stage meetings from a directory with vision/talkers/, speech/, rooms/."),
    ] = None,
    face_clips: Annotated[
        Path | None,
        typer.Option(help="Stage faces with unrelated voices, from a directory of clips."),
    ] = None,
    recordings: Annotated[
        Path | None, typer.Option(help="A directory of videos, with faces.csv and speech.csv.")
    ] = None,
    count: Annotated[
        int, typer.Option(min=1, help="Meetings per staged case; 4 times as many face clips.")
    ] = 6,
    tuning: Annotated[
        bool, typer.Option("--tuning", help="Stage the training split, not the test split.")
    ] = False,
    skip_ablations: Annotated[
        bool, typer.Option("--skip-ablations", help="Run only with every cue enabled.")
    ] = False,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
) -> None:
    """Measure how often the correct talker is selected, with each cue disabled in turn."""
    from monoloc.config.loader import load_config
    from monoloc.lab.evaluation.meetings import attribution, cases, recorded
    from monoloc.lab.evaluation.meetings.ablation import ABLATIONS, NO_ABLATION
    from monoloc.lab.evaluation.meetings.sampler import MeetingSampler
    from monoloc.lab.evaluation.meetings.scoring import evaluate_cases

    if sum(map(bool, (files, recordings, data or face_clips))) != 1:
        raise InputError("expected one of: FILES, --recordings, or --data and/or --face-clips")
    if not math.isfinite(start_s) or (start_s and not files):
        raise InputError(f"--start-s {start_s:g} must be finite, and requires FILES")
    ablations = (NO_ABLATION,) if skip_ablations else ABLATIONS
    if recordings:
        _print_face_selection(recordings, load_config(config_file, overrides))
    elif files:
        config = load_config(config_file, overrides)
        _print_results(recorded.evaluate_recordings(files, config, start_s, ablations), ablations)
    elif config_file or overrides:
        raise InputError("staged meetings use the default settings: remove --config and --set")
    if data:
        staged = cases.create_cases(MeetingSampler(data, tuning=tuning), count)
        _print_results(evaluate_cases(staged, ablations), ablations)
    if face_clips:
        split = "train" if tuning else "test"
        staged = attribution.create_attribution_cases(face_clips, split, _PEOPLE_PER_COUNT * count)
        _print_results(evaluate_cases(staged, ablations), ablations)


def _print_results(results: "MeetingResults", ablations: Sequence[str]) -> None:
    from monoloc.terminal import print_table

    def format_value(value: float | None, unit: str) -> str:
        if unit == "fraction" or value is None:
            return format_number(value)
        return format_number(1000 * value, ".0f", "ms") if math.isfinite(value) else "never"

    print_table(
        ["Metric", "All cues", *(f"No {ablation}" for ablation in ablations[1:])],
        (
            [row.name, *(format_value(row.values[ablation], row.unit) for ablation in ablations)]
            for row in results.rows
        ),
    )
    print()
    print_table(
        ["Data", "Confidence", "Events", "Mean confidence", "Correct"],
        (
            [name, f"{low} to {high}", str(count), format_number(mean, ".2f"), format_number(rate)]
            for name, bins in results.calibration.items()
            for low, high, count, mean, rate in bins
        ),
    )
    print()


def _print_face_selection(directory: Path, config: "Config") -> None:
    from monoloc.lab.evaluation.meetings.face_labels import evaluate_face_labels
    from monoloc.terminal import print_table

    print_table(
        ["Recording", "Events scored", "A speaking face", "A silent face", "No face"],
        (
            [path.name, str(event_count), *map(format_number, rates)]
            for path, event_count, *rates in evaluate_face_labels(directory, config)
        ),
    )
