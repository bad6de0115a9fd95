"""Prints a report to stdout as a table, RTTM, CSV or JSON."""

import csv
import json
import re
import sys
from datetime import UTC, datetime, timedelta
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from monoloc.tools.report.model import Report, ReportTurn

_CSV_COLUMNS = (
    *("speaker", "start_s", "end_s", "duration_s", "start_time"),
    *("angle_deg", "distance_m", "place", "ignored"),
)
_FORMULA_START = re.compile(r"\s*[=+\-@]")


def print_table(report: Report) -> None:
    """Print one row for each speaker."""
    table = Table("speaker", box=None)
    for heading in "talk time", "share", "turns", "angle", "distance":
        table.add_column(heading, justify="right")
    table.add_column("place", overflow="fold")
    total_s = sum(speaker.talk_time_s for speaker in report.speakers)
    for speaker in report.speakers:
        summary = speaker.summary
        table.add_row(
            speaker.name,
            format_duration(speaker.talk_time_s),
            f"{speaker.talk_time_s / total_s:.0%}",
            str(len(speaker.turns)),
            "" if summary.angle_deg is None else f"{summary.angle_deg:+.1f}°",
            "" if summary.distance_m is None else f"{summary.distance_m:.2f} m",
            Text("".join(filter(str.isprintable, summary.place or ""))),
        )
    Console().print(table)


def print_rttm(report: Report, recording_name: str) -> None:
    """Print one SPEAKER line for each turn."""
    file_id = re.sub(r"\s", "_", recording_name)
    for name, turn in report.list_turns():
        times = f"{turn.start_s:.2f} {turn.duration_s:.2f}"
        print(f"SPEAKER {file_id} 1 {times} <NA> <NA> {name} <NA> <NA>")


def print_csv(report: Report) -> None:
    """Print one row for each turn."""
    writer = csv.DictWriter(sys.stdout, _CSV_COLUMNS)
    writer.writeheader()
    for name, turn in report.list_turns():
        row = _describe_turn(name, turn, report.start_time)
        if turn.place and _FORMULA_START.match(turn.place):  # a spreadsheet would evaluate it
            row["place"] = f"'{turn.place}"
        writer.writerow(row | {"ignored": json.dumps(turn.ignored)})


def print_json(report: Report) -> None:
    speakers = [
        {
            "speaker": speaker.name,
            "talk_time_s": round(speaker.talk_time_s, 2),
            "turn_count": len(speaker.turns),
            **_describe_position(speaker.summary),
        }
        for speaker in report.speakers
    ]
    document = {
        "start_time": _format_time(report.start_time, 0.0),
        "duration_s": round(report.duration_s, 2),
        "speakers": speakers,
        "turns": [
            _describe_turn(name, turn, report.start_time) for name, turn in report.list_turns()
        ],
    }
    print(json.dumps(document, indent=2))


def format_duration(duration_s: float) -> str:
    return str(timedelta(seconds=round(duration_s)))


def _describe_turn(name: str, turn: ReportTurn, origin_time: float | None) -> dict[str, Any]:
    return {
        "speaker": name,
        "start_s": round(turn.start_s, 2),
        "end_s": round(turn.end_s, 2),
        "duration_s": round(turn.duration_s, 2),
        "start_time": _format_time(origin_time, turn.start_s),
        **_describe_position(turn),
    }


def _describe_position(turn: ReportTurn) -> dict[str, Any]:
    return {
        "angle_deg": None if turn.angle_deg is None else round(turn.angle_deg, 1),
        "distance_m": None if turn.distance_m is None else round(turn.distance_m, 2),
        "place": turn.place,
        "ignored": turn.ignored,
    }


def _format_time(origin_time: float | None, offset_s: float) -> str | None:
    if origin_time is None:
        return None
    return datetime.fromtimestamp(origin_time + offset_s, UTC).isoformat(timespec="milliseconds")
