"""The reports of `adapt` and `episodes`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from itn_tf.data.labelled import Labelled
from itn_tf.interpolation.methods import parse_method
from itn_tf.interpolation.results import Result, results_table
from itn_tf.interpolation.settings import AdaptSettings, EpisodeSettings
from itn_tf.interpolation.store import Bank, read_component
from itn_tf.knowledge.statistics import Knowledge
from itn_tf.runs.report import Section, figure_png, render, small_grid_png

_SHOWN = 8
_MOST_ROWS = 60


def adaptation_report(
    settings: AdaptSettings,
    bank: Bank,
    support: Labelled,
    metrics: Mapping[str, Any],
    judged: Sequence[Section],
) -> str:
    summary = f"Learned from {len(support)} pictures with a bank of {len(bank.names)} classes. "
    alone = 'Anything else is labelled "other".' if len(support.class_names) == 1 else ""
    sections = [
        Section("Classes", alone, table=_classes(support)),
        _components(settings, bank, metrics["components"]),
        Section("Calibration", _calibration_text(metrics)),
    ]
    title = f"Adapted by the method {settings.method}"
    return render(title, summary + _tested(metrics), [*sections, *judged], settings.flagfile())


def extension_report(
    settings: AdaptSettings,
    support: Labelled,
    knowledge: Knowledge,
    metrics: Mapping[str, Any],
    judged: Sequence[Section],
) -> str:
    names, added = support.class_names, len(metrics["new_classes"])
    summary = f"Kept {len(names) - added} classes, and added {added} from {len(support)} pictures. "
    table = _classes(support)
    means = knowledge.directions(knowledge.sums / knowledge.counts[:, None])
    likeness = means @ means.T - 2 * np.eye(len(names))
    table[0].append("Most like")
    for row in table[1:]:
        row.append(names[likeness[names.index(row[0])].argmax()])
    sections = [Section("New classes", table=table), *judged]
    return render("Classes added", summary + _tested(metrics), sections, settings.flagfile())


def _tested(metrics: Mapping[str, Any]) -> str:
    if "test_error" not in metrics:
        return ""
    return f"Test error {metrics['test_error']:.1%} on {metrics['test_images']:,} pictures."


def _classes(support: Labelled) -> list[list[Any]]:
    table: list[list[Any]] = [["Class", "Pictures", ""]]
    for label in np.unique(support.labels)[:_MOST_ROWS]:
        own = support[support.labels == label]
        table.append([support.class_names[label], len(own), _strip(own.images[:_SHOWN])])
    return table


def _strip(images: np.ndarray) -> bytes:
    return small_grid_png(images[None])


def _components(settings: AdaptSettings, bank: Bank, weights: Mapping[str, float]) -> Section:
    if not weights:
        return Section("Components", "This method uses none.")
    names = sorted(weights, key=lambda name: -abs(weights[name]))
    text = "Each layer has its own weights; these are the one set that comes closest to them all."
    if settings.method == "default":
        base = settings.learning.shared / len(bank.names)
        names = [name for name in names if weights[name] > base + 1e-6]
        text = f"These are the most like the new classes. Each other component weighs {base:.3f}."
    table: list[list[Any]] = [["Component", "Weight", ""]]
    for name in names[:_MOST_ROWS]:
        table.append(
            [name, f"{weights[name]:.3f}", _strip(read_component(bank.folder, name).exemplars)]
        )
    return Section("Components", text, table=table)


def _calibration_text(metrics: Mapping[str, Any]) -> str:
    text = "The calibration error is the mean gap between stated probability and accuracy."
    if "calibration_error" in metrics:
        text += f" On the test pictures it is {metrics['calibration_error']:.1%}."
    if "bank_calibration_error" in metrics:
        error = metrics["bank_calibration_error"]
        text += f" Among the bank's own classes, at as many shots, it is {error:.1%}."
    return (
        text
        if "calibration_error" in metrics
        else f"{text} Give --test_data to measure it on yours."
    )


def comparison_report(
    settings: EpisodeSettings,
    classes: Mapping[str, Sequence[str]],
    results: Sequence[Result],
    rows: Sequence[dict[str, Any]],
) -> str:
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
    return render("Few-shot episodes", summary, sections, settings.flagfile())


def selection_figure(rows: Sequence[dict[str, Any]]) -> bytes:
    """Accuracy against the pictures that selection sees, for methods named `…:loss@N:M`."""
    curves: dict[str, list[tuple[int, float, float]]] = {}
    for row in rows:
        method = parse_method(row["method"])
        if method.selection_shots:
            name = f"{method.family}, {method.count} components, {row['shots']}-shot"
            point = method.selection_shots, 100 * row["accuracy"], 100 * row["interval"]
            curves.setdefault(name, []).append(point)
    if not curves:
        return b""
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.add_subplot(
        xscale="log", xlabel="positive pictures used to select", ylabel="accuracy (%)"
    )
    for name, points in curves.items():
        counts, means, intervals = zip(*sorted(points), strict=True)
        axes.errorbar(counts, means, intervals, marker="o", capsize=3, label=name)
        axes.set_xticks(counts, map(str, counts))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure_png(figure)


def threshold_figure(results: Sequence[Result]) -> bytes:
    """Each episode's components above the threshold, and the networks made of them, sorted."""
    shown = [result for result in results if any(result.components)]
    all_shots = sorted({result.shots for result in shown})
    if not shown:
        return b""
    figure = Figure(figsize=(4.6 * len(all_shots), 3.2), layout="constrained")
    panels = figure.subplots(1, len(all_shots), sharey=True, squeeze=False)[0]
    for axes, shots in zip(panels, all_shots, strict=True):
        own = [result for result in shown if result.shots == shots]
        spreads = sorted((np.mean(c), min(c), max(c)) for c in own[0].components if c)
        mean, low, high = 100 * np.array(spreads).T
        axes.fill_between(
            range(len(mean)), low, high, color="0.85", label="components, worst to best"
        )
        axes.plot(mean, color="0.4", label="components, mean")
        for result in own:
            accuracies = sorted(100 * a for a in result.accuracies if a is not None)
            axes.plot(accuracies, label=parse_method(result.method).family)
        axes.set(title=f"{shots}-shot", xlabel="episodes, sorted", ylabel="accuracy (%)")
    panels[0].legend(fontsize="small")
    return figure_png(figure)
