"""The reports of `adapt` and `episodes`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from itn_tf.data.labelled import Labelled
from itn_tf.evaluation.held_out import Fitted
from itn_tf.evaluation.summary import edit_lines
from itn_tf.fewshot.bank import Bank
from itn_tf.fewshot.methods import parse_method
from itn_tf.fewshot.results import Result, results_table
from itn_tf.fewshot.settings import AdaptSettings, EpisodeSettings
from itn_tf.runs.report import Panel, Report, Section, plots_png, small_grid_png

_SHOWN = 8
_MOST_ROWS = 60


def adaptation_report(
    settings: AdaptSettings, bank: Bank | None, support: Labelled, fitted: Fitted
) -> Report:
    (_, statistics, _, metrics), names = fitted, support.class_names
    labels = np.unique(support.labels)
    summary = " ".join(edit_lines(metrics)) or f"Learned from {len(support)} pictures."
    likeness = statistics.means.logits(statistics.moments()[1][: len(names)])
    nearest = np.array(names)[np.argmax(likeness - 2 * np.eye(len(names)), 1)]
    table: list[list[Any]] = [["Class", "Pictures", "", "Most like"]]
    for label in labels[:_MOST_ROWS]:
        own = support[support.labels == label]
        strip = small_grid_png(own.images[:_SHOWN][None])
        table.append([names[label], len(own), strip, nearest[label] if names[1:] else ""])
    alone = 'Anything else is labelled "other".' * (len(names) == 1)
    sections = [Section("Pictures that were given", alone, table=table)] * bool(len(labels))
    if bank and not settings.model:
        sections += [_components(settings, bank, metrics["components"]), _calibration(metrics)]
    title = (
        f"Edited from {Path(settings.model).name}"
        if settings.model
        else f"Adapted by the method {settings.method}"
    )
    return Report(title, summary, sections)


def _components(settings: AdaptSettings, bank: Bank, weights: Mapping[str, float]) -> Section:
    if not weights:
        is_vetoed = settings.method == "default" and bank.step == 0
        return Section(
            "Components",
            "The bank's validation found no gain from them."
            if is_vetoed
            else "This method uses none.",
        )
    names = sorted(weights, key=lambda name: -abs(weights[name]))
    text = "Each layer has its own weights; these are the one set that comes closest to them all."
    if settings.method == "default":
        base = min(weights.get(name, 0) for name in bank.names)
        names = [name for name in names if weights[name] > base + 1e-6]
        text = f"These are the most like the new classes. Each other component weighs {base:.3f}."
        if not names:
            return Section("Components", f"Each of the {len(weights)} weighs {base:.3f}.")
    table: list[list[Any]] = [["Component", "Weight", ""]]
    for name in names[:_MOST_ROWS]:
        strip = small_grid_png(bank.component(name).exemplars[None])
        table.append([name, f"{weights[name]:.3f}", strip])
    return Section("Components", text, table=table)


def _calibration(metrics: Mapping[str, Any]) -> Section:
    text = "The calibration error is the mean gap between stated probability and accuracy."
    if error := metrics.get("bank_calibration_error"):
        text += f" Among the bank's own classes, at as many shots, it is {error:.1%}."
    if not metrics["test_images"]:
        text += " Give --test_data to measure it on yours."
    return Section("Calibration", text)


def comparison_report(
    settings: EpisodeSettings,
    classes: Mapping[str, Sequence[str]],
    results: Sequence[Result],
    rows: Sequence[dict[str, Any]],
) -> Report:
    task = "One class against the rest" if settings.ways == 1 else f"{settings.ways}-way"
    summary = (
        f"{task}, with " + ", ".join(f"{len(v)} {k}" for k, v in classes.items()) + " classes."
    )
    text = "Percentages, with 95% intervals. Oracles use labels that a few-shot user does not have."
    sections = [Section("Accuracy", text, table=results_table(rows))]
    if picture := selection_figure(rows):
        sections.append(Section("Selection by more pictures", "The paper's Figure 2.", picture))
    if picture := threshold_figure(results):
        sections.append(Section("Components above 75%", "The paper's Figure 3.", picture))
    tuned = {
        (parse_method(r.method).family, r.shots): r.validation for r in results if r.validation
    }
    if tuned:
        table = [["Method", "Shots", "Learning rate: accuracy"]]
        for (family, shots), tried in tuned.items():
            pairs = sorted((float(value), accuracy) for value, accuracy in tried.items())
            table.append([family, str(shots), ",  ".join(f"{v:.2g}: {a:.1%}" for v, a in pairs)])
        sections.append(Section("Choices on the validation classes", table=table))
    sections += [
        Section(f"{k.capitalize()} classes", ", ".join(v)) for k, v in classes.items() if v
    ]
    return Report("Few-shot episodes", summary, sections)


def selection_figure(rows: Sequence[dict[str, Any]]) -> bytes:
    """Accuracy against the pictures that selection sees, for methods named `…:loss@N:M`."""
    curves: dict[str, list[tuple[int, float, float]]] = {}
    for row in rows:
        method = parse_method(row["method"])
        if method.selection_shots:
            name = f"{method.family}, {method.count} components, {row['shots']}-shot"
            point = method.selection_shots, 100 * row["accuracy"], 100 * row["interval"]
            curves.setdefault(name, []).append(point)
    lines = {name: np.array(sorted(points)).T for name, points in curves.items()}
    labels = {
        "xscale": "log",
        "xlabel": "positive pictures used to select",
        "ylabel": "accuracy (%)",
    }
    return plots_png([Panel(lines, labels)]) if lines else b""


def threshold_figure(results: Sequence[Result]) -> bytes:
    """Each episode's components above the threshold, and the networks made of them, sorted."""
    shown, panels = [result for result in results if any(result.components)], []
    for shots in sorted({result.shots for result in shown}):
        own = [result for result in shown if result.shots == shots]
        spreads = sorted((np.mean(c), min(c), max(c)) for c in own[0].components if c)
        mean, low, high = 100 * np.array(spreads).T
        lines = {"components: mean, and range": (range(len(mean)), mean)}
        for result in own:
            accuracies = 100 * np.sort([a for a in result.accuracies if a is not None])
            lines[parse_method(result.method).family] = range(len(accuracies)), accuracies
        labels = {"title": f"{shots}-shot", "xlabel": "episodes, sorted", "ylabel": "accuracy (%)"}
        panels.append(Panel(lines, labels, (range(len(mean)), low, high)))
    return plots_png(panels) if panels else b""
