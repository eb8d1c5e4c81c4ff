"""The report of `evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.evaluation.settings import EvaluateSettings
from itn_tf.runs.report import Panel, Report, Section, plots_png, small_grid_png
from itn_tf.warps.settings import WarpSettings


class Failures(NamedTuple):
    originals: Labelled
    warped: np.ndarray
    probabilities: np.ndarray


def evaluation_report(
    settings: EvaluateSettings,
    metrics: Mapping[str, Any],
    data: Labelled,
    failures: Failures,
    assessed: Sequence[Section],
) -> Report:
    summary = (
        f"{clean_summary(metrics)} Under {settings.draws} "
        f"random warps of {metrics['warped_images']:,} images, the average error is "
        f"{metrics['average_warp_error']:.2%}, "
        f"and {metrics['worst_warp_error']:.2%} fail under one of those or at a corner of the "
        f"ranges. Relit, the error is {metrics['lighting_error']:.2%}, and blurred, "
        f"{metrics['blur_error']:.2%}."
    )
    names = data.class_names
    table: list[list[Any]] = [["Class", "Image, and its warp", "Answer", "Probability"]]
    for i, probabilities in enumerate(failures.probabilities):
        pair = small_grid_png(np.stack([failures.originals.images[i], failures.warped[i]])[None])
        answer = names[probabilities.argmax()], f"{probabilities.max():.0%}"
        table.append([names[failures.originals.labels[i]], pair, *answer])
    plots = _sweeps_png(metrics, settings.warps, data.shape[:2])
    sections = [
        Section("Error against each parameter", "The band is the random warps' range.", plots),
        Section("Worst failures", table=table) if table[1:] else Section("Worst failures", "None."),
        *assessed,
    ]
    return Report("Evaluation under warps", summary, sections)


def clean_summary(metrics: Mapping[str, Any]) -> str:
    text = f"Clean error {metrics['clean_error']:.2%} on {metrics['images']:,} images."
    return f"{text} {training_note(metrics)}".strip()


def training_note(metrics: Mapping[str, Any]) -> str:
    count = metrics["training_images"]
    return f"{count:,} images that were trained on, or copy one, are left out." * bool(count)


def _sweeps_png(metrics: Mapping[str, Any], ranges: WarpSettings, size: tuple[int, int]) -> bytes:
    units = {
        "rotation": (ranges.range("max_rotation"), "degrees"),
        "shear": (ranges.range("max_shear"), "factor"),
        "zoom x": (np.log2(ranges.range("max_zoom")), "doublings"),
        "zoom y": (np.log2(ranges.range("max_zoom")), "doublings"),
        "shift x": (ranges.range("max_shift") * size[1], "pixels"),
        "shift y": (ranges.range("max_shift") * size[0], "pixels"),
        "brightness": (255 * ranges.range("max_brightness"), "levels"),
        "contrast": (np.log2(ranges.range("max_contrast")), "doublings"),
        "blur": (0, "pixels"),
    }
    errors, panels = metrics["sweep_errors"] | {"blur": metrics["blur_errors"]}, []
    top = max(1, 105 * max(map(max, errors.values())))
    for name, own in errors.items():
        limit, unit = units.get(name, (1, "share of the range"))
        x = metrics["blur_pixels"] if name == "blur" else limit * np.array(metrics["sweep_amounts"])
        labels = {"title": name, "xlabel": unit, "ylabel": "error (%)", "ylim": (0, top)}
        panels.append(Panel({"": (x, 100 * np.array(own))}, labels, ([-limit, limit], 0, top)))
    return plots_png(panels)
