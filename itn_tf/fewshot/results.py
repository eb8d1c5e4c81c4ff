"""Means and intervals of a comparison."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from itn_tf.fewshot.methods import FROZEN, parse_method

BASELINES = ("full", "plda", "frozen")  # The last is a method's own control.


class Result(NamedTuple):
    """One method's episodes at one number of shots."""

    method: str
    shots: int
    accuracies: list[float | None]  # None where too few components pass the threshold.
    components: list[list[float]]  # Under that threshold, their accuracies by themselves.
    calibration_error: float | None
    validation: dict[str, float]  # The accuracy of each candidate learning rate.
    seconds: float


def mean_and_interval(values: np.ndarray) -> tuple[float, float] | None:
    """The mean and half the width of its 95% interval, without NaN; `None` for under two."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return None
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def summarise(results: Sequence[Result]) -> list[dict[str, Any]]:
    """A row for each result. Gains are paired: over the episodes that both methods ran."""
    accuracies = {(r.method, r.shots): np.array(r.accuracies, float) for r in results}
    rows = []
    for result in results:
        own = accuracies[result.method, result.shots]
        mean, interval = mean_and_interval(own) or (None, None)
        row = {
            "method": result.method,
            "oracle": parse_method(result.method).is_oracle,
            "shots": result.shots,
            "episodes": int((~np.isnan(own)).sum()),
            "accuracy": mean,
            "interval": interval,
            "calibration_error": result.calibration_error,
            "validation": result.validation,
        }
        for baseline in BASELINES:
            other = accuracies.get(
                (result.method + FROZEN if baseline == "frozen" else baseline, result.shots)
            )
            if other is not None and baseline != result.method:
                row[f"over_{baseline}"] = mean_and_interval(own[: len(other)] - other[: len(own)])
        rows.append(row)
    return rows


def results_table(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    """The rows as text, in points, under a header."""

    def points(pair: Sequence[float | None] | None, sign: str = "") -> str:
        if not pair or pair[0] is None or pair[1] is None:
            return ""
        return f"{100 * pair[0]:{sign}.1f} ± {100 * pair[1]:.1f}"

    baselines = [name for name in BASELINES if any(f"over_{name}" in row for row in rows)]
    gains = [f"Over {name}" for name in baselines]
    table = [["Method", "Shots", "Episodes", "Accuracy", *gains, "Calibration error"]]
    for row in rows:
        cells = [row["method"] + " (oracle)" * row["oracle"], row["shots"], row["episodes"]]
        cells.append(points((row["accuracy"], row["interval"])))
        cells += [points(row.get(f"over_{name}"), "+") for name in baselines]
        error = row["calibration_error"]
        table.append([*map(str, cells), "" if error is None else f"{100 * error:.1f}"])
    return table
