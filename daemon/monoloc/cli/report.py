"""`monoloc report`."""

import codecs
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monoloc.cli import SENSING_PANEL
from monoloc.cli.options import ConfigFile, Force, Overrides, RoomDirectory
from monoloc.errors import InputError, require_extra

if TYPE_CHECKING:
    from monoloc.config.schema import Config
    from monoloc.media.reader import MediaReader
    from monoloc.output import OutputFile
    from monoloc.tools.report.model import Report

app = typer.Typer()


class ReportFormat(StrEnum):
    TABLE = "table"
    RTTM = "rttm"
    CSV = "csv"
    JSON = "json"


@app.command("report", rich_help_panel=SENSING_PANEL)
def print_report(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT", help="A video, an audio file, or saved events (- for stdin)."
        ),
    ],
    report_format: Annotated[
        ReportFormat, typer.Option("--format", case_sensitive=False, help="The format of stdout.")
    ] = ReportFormat.TABLE,
    timeline: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Also draw the turns: PNG, SVG or PDF.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Select one daemon's saved events.")
    ] = None,
    audio_track: Annotated[
        int | None, typer.Option(metavar="N", help="Of several audio tracks, counted from 1.")
    ] = None,
    start_time: Annotated[
        str | None,
        typer.Option(
            metavar="TIME|file",
            help="Date a recording from this ISO 8601 time, or from its creation time tag.",
        ),
    ] = None,
    force: Force = False,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room: RoomDirectory = None,
) -> None:
    """Print who spoke when, with each speaker's talk time, angle and distance."""
    from monoloc.output import reserve_stdout
    from monoloc.tools.report import formats

    if _contains_events(file):
        from monoloc.client.saved_events import read_events
        from monoloc.tools.report.event_turns import REPORTED_TYPES, build_event_report

        if room or config_file or overrides or audio_track is not None or start_time is not None:
            raise InputError(
                "--room, --config, --set, --audio-track and --start-time need a recording, "
                "not saved events"
            )
        output = _prepare_timeline(timeline, force, [file])
        report = build_event_report(read_events(file, REPORTED_TYPES), device)
    else:
        from monoloc.config.loader import list_config_inputs, load_config
        from monoloc.media.reader import MediaReader
        from monoloc.media.start_time import parse_start_time
        from monoloc.paths import find_default_config_file
        from monoloc.room.store import FILE_NAME

        config_file = config_file or find_default_config_file()
        config = load_config(config_file, overrides)
        inputs = [file, room and room / FILE_NAME, *list_config_inputs(config_file, config)]
        output = _prepare_timeline(timeline, force, inputs)
        recording = MediaReader(file, audio_track=audio_track)
        if device is not None:
            raise InputError("--device needs saved events, not a recording")
        origin_time = None if start_time is None else parse_start_time(start_time, file)
        report = replace(_analyze_recording(recording, config, room), start_time=origin_time)

    with reserve_stdout(output):
        match report_format:
            case ReportFormat.TABLE:
                formats.print_table(report)
            case ReportFormat.RTTM:
                formats.print_rttm(report, file.stem)
            case ReportFormat.CSV:
                formats.print_csv(report)
            case ReportFormat.JSON:
                formats.print_json(report)
    if output:
        from monoloc.tools.report.timeline import plot_timeline

        plot_timeline(report, output)


def _prepare_timeline(
    path: Path | None, force: bool, inputs: list[Path | None]
) -> "OutputFile | None":
    from monoloc.output import IMAGE_FORMATS, prepare_output

    if path is None:
        return None
    require_extra("plot", "matplotlib")
    output = prepare_output(path, force=force, inputs=inputs)
    output.select_format(IMAGE_FORMATS)
    return output


def _contains_events(path: Path) -> bool:
    """Events are JSON Lines, and the only input that can come through a pipe."""
    if str(path) == "-" or path.is_fifo() or path.suffix.lower() in (".jsonl", ".json"):
        return True
    try:
        with path.open("rb") as file:
            return file.read(256).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b'{"')
    except OSError:  # `MediaReader` names the cause
        return False


def _analyze_recording(recording: "MediaReader", config: "Config", room: Path | None) -> "Report":
    from monoloc.pipeline.factory import create_pipeline
    from monoloc.pipeline.warmup import report_compilation
    from monoloc.tools.report.recording import build_recording_report

    if not recording.has_audio:
        raise InputError(f"{recording.path} has no audio stream")
    with_video = recording.has_video and config.camera.source != "none"
    pipeline = create_pipeline(config, room) if with_video or room else None
    with report_compilation():
        return build_recording_report(recording, pipeline, with_video)
