"""The five questions that a run's report answers first."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from itn_tf.data.reading import some
from itn_tf.evaluation.held_out import Answers
from itn_tf.evaluation.recall import wilson_interval
from itn_tf.heads.linear import log_odds
from itn_tf.runs.report import Card

Metrics = Mapping[str, Any]
_SURE, _IMBALANCE, _REJECTED = 0.8, 5, 0.2
_HARMLESS = ("files that are not pictures", "columns of no known use", "links to")


def cards(
    metrics: Metrics, answers: Answers, tested: Answers | None, sizes: np.ndarray
) -> list[Card]:
    """`tested` are the answers for any test pictures, and `sizes` the classes' training ones."""
    return [
        Card("How good is it?", *_quality(metrics)),
        Card("How sure is that figure?", *_certainty(metrics, answers)),
        Card("Which class is worst?", *_worst(tested or answers, "test" if tested else "held-out")),
        Card("What is wrong with my data?", *_flaws(metrics, answers, sizes)),
        Card("What should I do next?", *_advice(metrics, tested or answers)),
    ]


def rejection_curve(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """Shares of the pictures, the least sure, and the error on the others."""
    wrong = answers.wrong[np.argsort(-log_odds(answers.logits), kind="stable")]
    kept = np.unique(np.ceil(np.linspace(0.2, 1, 17) * len(wrong)).astype(int))[::-1]
    return 1 - kept / len(wrong), np.cumsum(wrong)[kept - 1] / kept


def _quality(metrics: Metrics) -> tuple[str, list[str]]:
    expected, lines = metrics.get("expected_error"), []
    if "test_error" in metrics:
        lines.append(f"That is on {metrics['test_images']:,} test pictures.")
    if expected is not None:
        lines.append(f"Training pictures that were held out gave {expected:.1%}.")
    if (error := metrics.get("test_error", expected)) is None:
        return "Not known", ["No picture could be held out to measure on."]
    return f"{error:.1%} error", lines


def _certainty(metrics: Metrics, answers: Answers) -> tuple[str, list[str]]:
    low, high = metrics.get("expected_error_interval", (0, 1))
    count = len(np.unique(answers.held.groups))
    lines = [f"This is the 95% interval from {count:,} independent held-out pictures."]
    if "test_error" not in metrics:
        lines.append("It cannot foresee another camera or place.")
    elif low <= metrics["test_error"] <= high:
        lines.append("The test error lies within it.")
    else:
        kind = "harder" if metrics["test_error"] > high else "easier"
        total = metrics["test_images"]
        ends = wilson_interval(round(metrics["test_error"] * total), total)
        lines.append(
            f"The test pictures are {kind} than that. If yours will be like them, expect "
            "{:.1%} to {:.1%}.".format(*ends)
        )
    return f"{low:.1%} to {high:.1%}", lines + metrics.get("warnings", [])


def _worst(answers: Answers, where: str) -> tuple[str, list[str]]:
    if not answers.wrong.any():
        return "None", [f"No {where} picture was wrong."] * bool(len(answers.labels))
    names, counts = answers.pictures.class_names, np.bincount(answers.labels)
    missed = np.bincount(answers.labels, answers.wrong)
    worst, *others = np.argsort(-missed / counts.clip(1), kind="stable")
    rival = np.bincount(
        answers.logits[answers.wrong & (answers.labels == worst)].argmax(1)
    ).argmax()
    lines = [
        f"{missed[worst]:.0f} of its {counts[worst]} {where} pictures were missed, "
        f"most often as {names[rival]}."
    ]
    then = [f"{names[c]} ({missed[c] / counts[c]:.0%} missed)" for c in others[:2] if missed[c]]
    return names[worst], lines + [f"Next: {', '.join(then)}."] * bool(then)


def _doubtful_labels(metrics: Metrics) -> int:
    return sum(probability >= _SURE for _, probability in metrics.get("likelier_classes", ()))


def _flaws(metrics: Metrics, answers: Answers, sizes: np.ndarray) -> tuple[str, list[str]]:
    data, lines = metrics["data"], []
    if count := _doubtful_labels(metrics):
        lines.append(f"Labels that are probably wrong, by {_SURE:.0%} or more: {count:,}.")
    for kind, entries in (("Left out", data["skipped"]), ("Used", data["notes"])):
        serious = (own for own in entries if not own["reason"].startswith(_HARMLESS))
        lines += [f"{kind}: {own['reason']} ({own['count']:,})." for own in serious]
    names = answers.pictures.class_names
    if rare := [names[c] for c in np.argsort(sizes) if sizes[c] * _IMBALANCE < sizes.max()]:
        lines.append(f"Far fewer pictures than the largest class: {some(rare)}.")
    if (groups := len(np.unique(answers.held.groups))) < 0.7 * len(answers.labels):
        lines.append(f"{len(answers.labels):,} pictures show only {groups:,} different scenes.")
    if not lines:
        return "Nothing found", ["No label looks wrong, and no picture had to be left out."]
    return f"{len(lines)} {'things' if lines[1:] else 'thing'} to look at", lines


def _advice(metrics: Metrics, answers: Answers) -> tuple[str, list[str]]:
    steps, curve = {}, metrics.get("learning_curve", [])
    low, high = metrics.get("expected_error_interval", (0, 1))
    if metrics.get("test_error", 0) > high:
        steps["Add pictures like the test's"] = (
            "The training pictures lack something that the test pictures have, such as "
            "another day or place."
        )
    if _doubtful_labels(metrics):
        steps["Check some labels"] = (
            "Look at the suspect labels below, and give corrected ones to adapt."
        )
    if len(curve) > 1 and curve[-2]["error"] - curve[-1]["error"] > curve[-1]["standard_error"] / 2:
        half, whole = (f"{own['error']:.1%}" for own in curve[-2:])
        steps["Add pictures"] = (
            f"The last doubling took the head's error from {half} to {whole}. "
            "predict --queue chooses which to label."
        )
    elif high - low > 0.1 or answers.wrong.any():
        steps["Add pictures"] = (
            "Add pictures of new scenes and of the worst class. "
            "predict --queue chooses which to label."
        )
    if "test_error" not in metrics:
        steps["Test it"] = "Run evaluate on pictures from another day."
    if answers.wrong.any():
        left = np.interp(_REJECTED, *rejection_curve(answers))
        if left < 0.8 * answers.wrong.mean():
            steps["Let a person help"] = (
                f"If a person takes the least sure {_REJECTED:.0%} (predict --reject), "
                f"the error on the rest is {left:.1%}."
            )
    steps = steps or {"Serve it": "export writes a SavedModel, a LiteRT file or an ONNX file."}
    return next(iter(steps)), [*steps.values()]
