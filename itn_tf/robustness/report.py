"""The report of `evaluate`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from itn_tf.data.labelled import Labelled
from itn_tf.robustness.settings import EvaluateSettings
from itn_tf.runs.report import Section, confusion_section, figure_png, grid_png, render
from itn_tf.warps.settings import WarpSettings


class Failures(NamedTuple):
    originals: Labelled
    warped: np.ndarray
    probabilities: np.ndarray


def evaluation_report(
    settings: EvaluateSettings,
    metrics: Mapping[str, Any],
    data: Labelled,
    predicted: np.ndarray,
    failures: Failures,
) -> str:
    summary = (
        f"Clean error {metrics['clean_error']:.2%} on {len(data):,} images. Under {settings.draws} "
        f"random warps of {metrics['warped_images']:,} of them, the average error is "
        f"{metrics['average_warp_error']:.2%}, "
        f"and {metrics['worst_warp_error']:.2%} fail at least once."
    )
    names = data.class_names
    table: list[list[Any]] = [["Class", "Image, and its warp", "Answer", "Probability"]]
    for i, probabilities in enumerate(failures.probabilities):
        pair = grid_png(np.stack([failures.originals.images[i], failures.warped[i]])[None])
        answer = names[probabilities.argmax()], f"{probabilities.max():.0%}"
        table.append([names[failures.originals.labels[i]], pair, *answer])
    sweeps = _sweeps_png(metrics, settings.warps, data.shape[:2])
    sections = [
        Section(
            "Error against each parameter",
            "The shaded band is the range of the random warps.",
            sweeps,
        ),
        Section("Worst failures", table=table) if table[1:] else Section("Worst failures", "None."),
        confusion_section("Confusion matrix (clean)", data.labels, predicted, names),
    ]
    return render("Evaluation under warps", summary, sections, settings.flagfile())


def _sweeps_png(metrics: Mapping[str, Any], ranges: WarpSettings, size: tuple[int, int]) -> bytes:
    units = {
        "rotation": (ranges.max_rotation, "degrees"),
        "shear": (ranges.max_shear, "factor"),
        "zoom x": (np.log2(ranges.max_zoom), "doublings"),
        "zoom y": (np.log2(ranges.max_zoom), "doublings"),
        "shift x": (ranges.max_shift * size[1], "pixels"),
        "shift y": (ranges.max_shift * size[0], "pixels"),
    }
    sweeps = metrics["sweep_errors"]
    rows = -(-len(sweeps) // 3)
    figure = Figure(figsize=(9.6, 2.2 * rows), layout="constrained")
    top = max(1, 105 * np.max(list(sweeps.values())))
    for place, (name, errors) in enumerate(sweeps.items(), 1):
        limit, unit = units.get(name, (1, "share of the range"))
        axes = figure.add_subplot(
            rows, 3, place, title=name, xlabel=unit, ylabel="error (%)", ylim=(0, top)
        )
        axes.axvspan(-limit, limit, color="0.92")
        axes.plot(limit * np.array(metrics["sweep_amounts"]), 100 * np.array(errors), ".-")
    return figure_png(figure)
