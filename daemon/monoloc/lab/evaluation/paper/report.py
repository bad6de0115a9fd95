"""Runs the experiments, and reports their results beside the paper's."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monoloc.lab.evaluation.paper import plots, published
from monoloc.lab.evaluation.paper.displacement import (
    AUDIO_ONLY,
    WITH_CAMERA,
    Accuracies,
    evaluate_displacements,
)
from monoloc.lab.evaluation.paper.positions import (
    Separation,
    Tables,
    compute_tables,
    load_arc_rirs,
    separate_atfs,
)
from monoloc.lab.evaluation.paper.published import GMM, METHODS, OBSERVED, ONE_BEST, TRANSCRIBED
from monoloc.lab.evaluation.paper.talkers import load_talkers
from monoloc.output import OutputFile

FILE_NAMES = "report.md", "table3.png", "fig7.png", "fig8.png", "fig11.png"
PAPER = Tables(published.SQUARE_ERRORS, published.BY_WORDS, published.BY_POSITIONS)


def _compute_mean_difference(rows: Mapping[str, list[float]], method: str, baseline: str) -> float:
    return float(np.mean(np.subtract(rows[method], rows[baseline])))


def _compute_error_reduction(tables: Tables, method: str, baseline: str) -> float:
    return 100 * (1 - tables.square_errors[method] / tables.square_errors[baseline])


# Each claim's metric, and the fraction of the paper's value at which it counts as reproduced.
_CLAIMS: dict[str, tuple[Callable[[Tables], float], float]] = {
    "1-best accuracy, mean of Table 3 (%)": (
        lambda tables: float(np.mean(tables.by_positions[ONE_BEST])),
        0.9,
    ),
    "its lead over observed speech (points)": (
        lambda tables: _compute_mean_difference(tables.by_positions, ONE_BEST, OBSERVED),
        0.5,
    ),
    "its lead over the GMM (points)": (
        lambda tables: _compute_mean_difference(tables.by_positions, ONE_BEST, GMM),
        0.5,
    ),
    "gain from the correct transcription (points)": (
        lambda tables: _compute_mean_difference(tables.by_positions, TRANSCRIBED, ONE_BEST),
        0.5,
    ),
    "accuracy from only 10 words (%)": (lambda tables: tables.by_words[ONE_BEST][-1], 0.9),
    "ATF error below observed speech's (%)": (
        lambda tables: _compute_error_reduction(tables, ONE_BEST, OBSERVED),
        0.5,
    ),
    "ATF error below the GMM's (%)": (
        lambda tables: _compute_error_reduction(tables, ONE_BEST, GMM),
        0.5,
    ),
}


class PaperResults(NamedTuple):
    """`separations` and `tables` are keyed by the kind of phoneme model."""

    room: str
    microphone: str
    separations: dict[str, list[Separation]]
    tables: dict[str, Tables]
    displacements: Accuracies


def run_experiments(data_directory: Path, room: str, microphone: str) -> PaperResults:
    rirs = load_arc_rirs(data_directory, room, microphone)
    talkers = load_talkers(data_directory)
    separations = {
        case: [separate_atfs(talker, rirs) for talker in group] for case, group in talkers.items()
    }
    return PaperResults(
        room,
        microphone,
        separations,
        {case: compute_tables(group) for case, group in separations.items()},
        evaluate_displacements([talker.words for group in talkers.values() for talker in group]),
    )


def write_report(results: PaperResults, outputs: Sequence[OutputFile]) -> str:
    """Write `outputs`, which correspond to `FILE_NAMES`, and return the text of the report."""
    report, table3, fig7, fig8, fig11 = outputs
    room, microphone, separations, cases, displacements = results
    shown_case, (shown, *_) = next(iter(separations.items()))
    table3.write_figure(plots.plot_accuracies(cases))
    fig7.write_figure(plots.plot_spectra(shown))
    fig8.write_figure(plots.plot_scatter(shown))
    fig11.write_figure(plots.plot_displacements(displacements))

    sources = {"paper": PAPER, **cases}
    voices = "; ".join(f"{case}: {len(group)}" for case, group in separations.items())
    sections = (
        "# The paper, reproduced",
        f"Speech convolved with the measured RIRs of room {room}, microphone {microphone}. "
        f"Voices ({voices}). Own models are speaker-dependent, as the paper's were.",
        "## What reproduces",
        "An accuracy reproduces at nine tenths of the paper's, and a gain at half.",
        _format_claims(cases),
        "## Table 1: mean square error of the ATF",
        "The paper's cepstra have another scale, so compare the ratios to observed speech.",
        _format_square_errors(sources),
        "## Table 2: accuracy (%) at 3 positions, by training words",
        _format_percents(
            published.WORD_COUNTS, {name: tables.by_words for name, tables in sources.items()}
        ),
        "## Table 3: accuracy (%) after 50 words, by positions",
        _format_percents(
            published.AZIMUTHS_DEG, {name: tables.by_positions for name, tables in sources.items()}
        ),
        "![Table 3](table3.png)",
        f"## Figs. 7 and 8: the ATFs of one voice ({shown_case})",
        "![Fig. 7](fig7.png)",
        "![Fig. 8](fig8.png)",
        "## Fig. 11: accuracy (%) after the source is rotated or shifted (simulated)",
        _format_displacements(displacements),
        "![Fig. 11](fig11.png)",
    )
    text = "\n\n".join(sections) + "\n"
    report.write_text(text)
    return text


def _format_claims(cases: Mapping[str, Tables]) -> str:
    rows = []
    for claim, (metric, min_ratio) in _CLAIMS.items():
        expected = metric(PAPER)
        cells = [
            f"{value:.1f}: {'reproduces' if value >= min_ratio * expected else '**does not**'}"
            for value in map(metric, cases.values())
        ]
        rows.append([claim, f"{expected:.1f}", *cells])
    return _format_table(["Claim", "paper", *cases], rows)


def _format_square_errors(sources: Mapping[str, Tables]) -> str:
    errors = [tables.square_errors for tables in sources.values()]
    rows = [
        [
            method,
            *(
                f"{by_method[method]:.1f} ({by_method[method] / by_method[OBSERVED]:.1%})"
                for by_method in errors
            ),
        ]
        for method in METHODS
    ]
    return _format_table(["Method", *sources], rows)


def _format_percents(
    counts: Iterable[int], sources: Mapping[str, Mapping[str, list[float]]]
) -> str:
    rows = [
        [method, name, *(f"{percent:.1f}" for percent in percents[method])]
        for method in METHODS
        for name, percents in sources.items()
    ]
    return _format_table(["Method", "From", *map(str, counts)], rows)


def _format_displacements(accuracies: Accuracies) -> str:
    rotations, shifts = published.ROTATIONS_DEG[1:], published.SHIFTS_CM[1:]
    conditions = [
        (0, 0),
        *((rotation, 0) for rotation in rotations),
        *((0, shift) for shift in shifts),
    ]
    by_method = {
        method: [percents[condition] for condition in conditions]
        for method, percents in accuracies.items()
    }
    by_method["the paper's CSP"] = [*published.CSP_ROTATED, *published.CSP_SHIFTED[1:]]
    heading = [
        "Method",
        "as enrolled",
        *(f"{rotation_deg}°" for rotation_deg in rotations),
        *(f"{shift_cm} cm" for shift_cm in shifts),
    ]
    rows = [
        [method, *(f"{percent:.1f}" for percent in percents)]
        for method, percents in by_method.items()
    ]
    gain = _compute_mean_difference(by_method, WITH_CAMERA, AUDIO_ONLY)
    return (
        f"{_format_table(heading, rows)}\n\n"
        f"The camera adds {gain:.1f} points; the paper reports {published.CAMERA_GAIN_POINTS}."
    )


def _format_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *rows))
