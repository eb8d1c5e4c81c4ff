"""What to look at before a release: each class's recall, and the pictures that went wrong."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from itn_tf.data.labelled import Labelled
from itn_tf.heads.calibration import calibration_error
from itn_tf.runs.report import Section, small_grid_png

_MOST_PICTURES, _MOST_CLASSES = 60, 15
MOST_NAMES = 2000


def wilson_interval(count: int, total: int) -> list[float]:
    return [*stats.binomtest(count, total).proportion_ci(method="wilson")]


def recalls(data: Labelled, predicted: np.ndarray) -> dict[str, dict[str, Any]]:
    """For each class that has images: their number, the share found, and Wilson's 95% interval."""
    found = {}
    for label in np.unique(data.labels):
        right = predicted[data.labels == label] == label
        interval = wilson_interval(int(right.sum()), len(right))
        entry = {"images": len(right), "recall": right.mean(), "interval": interval}
        found[data.class_names[label]] = entry
    return found


def assess(data: Labelled, probabilities: np.ndarray) -> tuple[dict[str, Any], list[Section]]:
    """Metrics and report sections for test images."""
    predicted, names = probabilities.argmax(1), data.class_names
    sureness, right = probabilities.max(1), predicted == data.labels
    wrong = np.flatnonzero(~right)
    wrong = wrong[np.argsort(-sureness[wrong], kind="stable")]
    metrics: dict[str, Any] = {
        "test_error": float(np.mean(~right)),
        "calibration_error": calibration_error(sureness, right),
        "recall": recalls(data, predicted),
        "misclassified": [data.name(row) for row in wrong],
    }
    answers = [[names[predicted[row]], f"{sureness[row]:.0%}"] for row in wrong]
    return metrics, [
        recall_section(metrics),
        confusion(names, data.labels, predicted),
        listing("Misclassified", data, wrong, ["Answer", "Probability"], answers),
    ]


def recall_section(metrics: Mapping[str, Any]) -> Section:
    table: list[list[Any]] = [["Class", "Images", "Recall", "95% interval"]]
    for name, own in sorted(metrics["recall"].items(), key=lambda item: item[1]["recall"]):
        interval = "{:.0%} to {:.0%}".format(*own["interval"])
        table.append([name, own["images"], f"{own['recall']:.1%}", interval])
    text = "The share of each class that is found, worst first. Stated probabilities differ from "
    text += f"the accuracy by {100 * metrics['calibration_error']:.1f} points on average."
    return Section("Recall", text, table=table, shown=_MOST_CLASSES)


def listing(
    title: str, data: Labelled, rows: np.ndarray, header: list[str], cells: list[list[str]]
) -> Section:
    """Some images by name, each with its own `cells`. The first ones are shown."""
    if not len(rows):
        return Section(title, "None.")
    table: list[list[Any]] = [["Image", "", "Class", *header]]
    for place, (row, own) in enumerate(zip(rows[:MOST_NAMES], cells, strict=False)):
        picture = small_grid_png(data.images[row][None, None]) if place < _MOST_PICTURES else ""
        table.append([data.name(row), picture, data.class_names[data.labels[row]], *own])
    text = f"{len(rows):,} of {len(data):,}."
    text += " metrics.json names them all." * (len(rows) > MOST_NAMES)
    return Section(title, text, table=table)


def confusion(names: Sequence[str], labels: np.ndarray, predicted: np.ndarray) -> Section:
    """Above 30 classes, only its part for the 30 with the most mistakes."""
    counts = np.zeros((len(names),) * 2, int)
    np.add.at(counts, (labels, predicted), 1)
    shades = counts / np.maximum(1, counts.sum(1, keepdims=True))
    mistakes = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:30])
    table = [["", *(names[i] for i in shown)]]
    table += [[names[i], *(count or "" for count in counts[i, shown])] for i in shown]
    text = "Rows are true classes and columns are predictions."
    if len(shown) < len(names):
        text += f" These are the {len(shown)} of {len(names)} classes that are most confused."
    return Section("Confusion matrix", text, table=table, shades=shades[np.ix_(shown, shown)])
