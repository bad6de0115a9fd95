"""`monoloc replay`."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monoloc.cli import SENSING_PANEL
from monoloc.cli.autoframe import Aspect, read_autoframe_settings
from monoloc.cli.options import ConfigFile, Force, Overrides, RoomDirectory
from monoloc.errors import InputError

if TYPE_CHECKING:
    from monoloc.config.schema import Config
    from monoloc.consumers.autoframe.recording import RecordingAutoframer
    from monoloc.events import Event
    from monoloc.media.reader import MediaReader
    from monoloc.output import OutputFile
    from monoloc.pipeline.stages import Pipeline
    from monoloc.records import AudioBlock, Frame

app = typer.Typer()


@app.command(rich_help_panel=SENSING_PANEL)
def replay(
    file: Annotated[Path, typer.Argument(metavar="INPUT", help="A video or audio file.")],
    audio: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the audio from this file instead.")
    ] = None,
    audio_track: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Of several audio tracks, counted from 1.",
            show_default="the file's default",
        ),
    ] = None,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Play in real time, and also publish the events.")
    ] = False,
    render: Annotated[
        Path | None, typer.Option(metavar="OUT.mp4", help="Draw the result on a copy of the video.")
    ] = None,
    autoframe: Annotated[
        Path | None, typer.Option(metavar="OUT.mp4", help="Write a copy cropped to the talker.")
    ] = None,
    aspect: Aspect = None,
    autoframe_config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Settings of autoframe: see config/autoframe.toml."),
    ] = None,
    start_time: Annotated[
        str | None,
        typer.Option(
            metavar="TIME|file",
            help="Date the events from this ISO 8601 time, or from the file's creation time tag.",
            show_default="now",
        ),
    ] = None,
    force: Force = False,
    config_file: ConfigFile = None,
    overrides: Overrides = None,
    room: RoomDirectory = None,
) -> None:
    """Run a file through the daemon's pipeline and print its events as JSON Lines.

    The room memory starts empty unless --room names one, and is never written.
    """
    from monoloc.config.loader import list_config_inputs, load_config
    from monoloc.consumers.autoframe.recording import open_recording_autoframer, read_audio_frames
    from monoloc.media.reader import MediaReader
    from monoloc.media.start_time import parse_start_time
    from monoloc.media.writer import prepare_recording
    from monoloc.output import reserve_stdout
    from monoloc.paths import find_default_config_file
    from monoloc.pipeline.factory import create_pipeline
    from monoloc.room.store import FILE_NAME
    from monoloc.terminal import console

    config_file = config_file or find_default_config_file()
    config = load_config(config_file, overrides)
    recording = MediaReader(file, audio, audio_track=audio_track)
    if render and autoframe:
        raise InputError("--render and --autoframe are mutually exclusive")
    if (aspect or autoframe_config) and not autoframe:
        raise InputError("--aspect and --autoframe-config need --autoframe")
    if start_time is not None and realtime:
        raise InputError("--start-time and --realtime are mutually exclusive")
    output_path, option = render or autoframe, "--render" if render else "--autoframe"
    if output_path and (realtime or config.camera.source == "none"):
        raise InputError(f'{option} cannot be combined with --realtime or camera.source = "none"')
    if output_path and not recording.has_video:
        raise InputError(f"{file} has no video stream, which {option} needs")
    start_unix_s = time.time() if start_time is None else parse_start_time(start_time, file)
    settings = read_autoframe_settings(autoframe_config, None, aspect)
    inputs = [file, audio, autoframe_config, room and room / FILE_NAME]
    inputs += list_config_inputs(config_file, config)
    output = prepare_recording(output_path, force=force, inputs=inputs) if output_path else None
    sources = f"config {config_file or 'defaults'}", recording.audio_track_description
    pipeline = create_pipeline(config, room)
    if not recording.has_video:  # only now, so that places are trusted as `room list` shows
        no_camera = config.camera.model_copy(update={"source": "none"})
        config = config.model_copy(update={"camera": no_camera})
    console.print(f"Using {', '.join(filter(None, sources))}.")
    if realtime:
        _replay_in_real_time(config, pipeline, recording)
        return
    with ExitStack() as stack:
        if output:  # SIGTERM then unwinds the stack, which removes the temporary file
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        stack.enter_context(reserve_stdout(output))
        autoframer = None
        if output and autoframe:
            frames = read_audio_frames(audio or file, audio_track) if recording.has_audio else None
            autoframer = stack.enter_context(
                open_recording_autoframer(settings, output, recording.fps, frames)
            )
        overlay_output = output if render else None
        _replay_unpaced(config, pipeline, recording, start_unix_s, overlay_output, autoframer)


def _print_event(event: "Event") -> None:
    sys.stdout.buffer.write(event.model_dump_json().encode() + b"\n")


def _replay_in_real_time(config: "Config", pipeline: "Pipeline", recording: "MediaReader") -> None:
    from monoloc.capture.playback import AudioPlayback, VideoPlayback
    from monoloc.service.live_runner import run_live

    def print_and_flush(event: "Event") -> None:
        _print_event(event)
        sys.stdout.buffer.flush()

    has_video = config.camera.source != "none"
    run_live(
        config,
        pipeline,
        lambda clock: (
            AudioPlayback(recording.read_blocks(), clock) if recording.has_audio else None,
            VideoPlayback(recording.read_frames(), clock) if has_video else None,
        ),
        live=False,
        on_event=print_and_flush,
    )


def _replay_unpaced(
    config: "Config",
    pipeline: "Pipeline",
    recording: "MediaReader",
    start_unix_s: float,
    overlay_output: "OutputFile | None",
    autoframer: "RecordingAutoframer | None",
) -> None:
    from monoloc.client.frames import ColorFrame
    from monoloc.pipeline.color_frames import decode_upright_yuv420
    from monoloc.pipeline.envelope import EnvelopeBuilder
    from monoloc.pipeline.render import replay_with_overlay
    from monoloc.pipeline.replay import replay_inputs
    from monoloc.pipeline.warmup import report_compilation
    from monoloc.records import Frame
    from monoloc.terminal import show_progress_bar

    def read_inputs() -> "Iterator[AudioBlock | Frame]":
        has_video = config.camera.source != "none"
        for sensor_input in recording.read_interleaved() if has_video else recording.read_blocks():
            yield sensor_input
            if autoframer and isinstance(
                sensor_input, Frame
            ):  # its events have been processed by now
                yuv420 = decode_upright_yuv420(sensor_input, config.camera)
                autoframer.process_frame(ColorFrame(yuv420, sensor_input.time_s))

    builder = EnvelopeBuilder(config.publish.device, False, lambda time_s: start_unix_s + time_s)
    with ExitStack() as stack:
        payloads = (
            stack.enter_context(closing(replay_with_overlay(pipeline, recording, overlay_output)))
            if overlay_output
            else replay_inputs(pipeline, read_inputs())
        )
        stack.enter_context(report_compilation())
        report_progress = stack.enter_context(show_progress_bar(recording.duration_s, "Replaying"))
        for time_s, payload in payloads:
            event = builder.build_event(time_s, payload)
            _print_event(event)
            if autoframer:
                autoframer.process_event(event)
            report_progress(time_s)
