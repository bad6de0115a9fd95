"""Plots the paper's figures from the measured results."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from monoloc.audio.features import BAND_CENTRES_HZ, DCT_MATRIX
from monoloc.lab.evaluation.paper import published
from monoloc.lab.evaluation.paper.displacement import Accuracies
from monoloc.lab.evaluation.paper.positions import TRUTH, Separation, Tables
from monoloc.lab.evaluation.paper.published import AZIMUTHS_DEG, METHODS, ROTATIONS_DEG, SHIFTS_CM

_DB_PER_LOG = 10 / np.log(10)


def plot_accuracies(cases: Mapping[str, Tables]) -> Figure:
    """Table 3."""
    figure = Figure((11, 3.6), layout="constrained")
    panels = {"paper": published.BY_POSITIONS} | {
        case_name: tables.by_positions for case_name, tables in cases.items()
    }
    for axes, (title, rows) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for method, percents in rows.items():
            axes.plot(list(AZIMUTHS_DEG), percents, "o-", label=method)
        axes.set(title=title, xlabel="positions", xticks=list(AZIMUTHS_DEG), ylim=(0, 100))
    figure.axes[0].set_ylabel("accuracy (%)")
    figure.axes[-1].legend()
    return figure


def plot_spectra(separation: Separation) -> Figure:
    """Fig. 7: the ATF from 90° as a mel spectrum, with its percentiles over words."""
    figure = Figure((12, 3.4), layout="constrained")
    for axes, method in zip(figure.subplots(1, len(METHODS), sharey=True), METHODS, strict=True):
        for plotted_method, colour in (TRUTH, "k"), (method, f"C{METHODS.index(method)}"):
            spectra_db = separation.get_atfs(plotted_method, [90])[0] @ DCT_MATRIX.T * _DB_PER_LOG
            low, middle, high = np.percentile(spectra_db, (10, 50, 90), axis=0)
            axes.plot(BAND_CENTRES_HZ, middle, color=colour, label=plotted_method)
            axes.fill_between(BAND_CENTRES_HZ, low, high, color=colour, alpha=0.2, linewidth=0)
        axes.set(xlabel="Hz", xscale="log")
        axes.legend(fontsize="small")
    figure.axes[0].set_ylabel("dB: median word, and 10% to 90%")
    return figure


def plot_scatter(separation: Separation) -> Figure:
    """Fig. 8: each word's true ATF, in the two coefficients of highest Fisher ratio."""
    figure = Figure((11, 4.5), layout="constrained")
    for axes, count in zip(figure.subplots(1, 2), (3, 7), strict=True):
        atfs = separation.get_atfs(TRUTH, AZIMUTHS_DEG[count])
        fisher = atfs.mean(axis=1).var(axis=0) / atfs.var(axis=1).mean(axis=0)
        y, x = np.argsort(fisher)[-2:]
        for azimuth, words in zip(AZIMUTHS_DEG[count], atfs, strict=True):
            axes.scatter(words[:, x], words[:, y], s=8, alpha=0.6, label=f"{azimuth}°")
        xlabel, ylabel = (
            f"coefficient {axis + 1} (Fisher ratio {fisher[axis]:.2f})" for axis in (x, y)
        )
        axes.set(title=f"{count} positions", xlabel=xlabel, ylabel=ylabel)
        axes.legend()
    return figure


def plot_displacements(accuracies: Accuracies) -> Figure:
    """Fig. 11."""
    figure = Figure((11, 4), layout="constrained")
    rotation_axes, shift_axes = figure.subplots(1, 2, sharey=True)
    for (method, percents), marker in zip(accuracies.items(), "os^vD", strict=True):
        rotation_axes.plot(
            ROTATIONS_DEG,
            [percents[rotation_deg, 0] for rotation_deg in ROTATIONS_DEG],
            marker=marker,
            label=method,
        )
        shift_axes.plot(SHIFTS_CM, [percents[0, shift_cm] for shift_cm in SHIFTS_CM], marker=marker)
    rotation_axes.plot(ROTATIONS_DEG, published.CSP_ROTATED, "k:", label="the paper's CSP")
    shift_axes.plot(SHIFTS_CM, published.CSP_SHIFTED, "k:")
    rotation_axes.set(
        xlabel="rotation (degrees)", xticks=ROTATIONS_DEG, ylabel="accuracy (%)", ylim=(0, 103)
    )
    shift_axes.set(xlabel="shift (cm)", xticks=SHIFTS_CM)
    rotation_axes.legend()
    return figure
