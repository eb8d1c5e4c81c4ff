"""What got better and what got worse between two models, on the same images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from itn_tf.data.labelled import Labelled
from itn_tf.errors import UserError
from itn_tf.evaluation.recall import listing
from itn_tf.runs.report import Section


def compare(
    data: Labelled, probabilities: np.ndarray, baseline: np.ndarray, known: Sequence[str]
) -> tuple[dict[str, Any], list[Section]]:
    """Metrics and report sections, on the images of the classes that are `known` to a baseline."""
    names, before = np.array(data.class_names), np.array(known)[baseline.argmax(1)]
    truth, now = names[data.labels], names[probabilities.argmax(1)]
    shared, was_right, is_right = np.isin(truth, known), before == truth, now == truth
    if not shared.any():
        raise UserError("--baseline knows none of these classes. Give an older version of --model.")
    better = np.flatnonzero(shared & is_right & ~was_right)
    worse = np.flatnonzero(shared & was_right & ~is_right)
    changed = len(better) + len(worse)
    metrics = {
        "images": int(shared.sum()),
        "error_before": float(1 - was_right[shared].mean()),
        "error_after": float(1 - is_right[shared].mean()),
        # McNemar's exact test.
        "p_value": float(stats.binomtest(len(better), changed).pvalue) if changed else 1.0,
        "better": [data.name(row) for row in better],
        "worse": [data.name(row) for row in worse],
    }
    text = (
        f"On {metrics['images']:,} images of the baseline's classes, the error went from "
        f"{metrics['error_before']:.2%} to {metrics['error_after']:.2%}: {len(better)} got better "
        f"and {len(worse)} got worse. Chance alone gives so uneven a split with probability "
        f"{metrics['p_value']:.2g}."
    )
    changes = []
    for name in np.unique(truth):
        old, new = (right[truth == name].mean() for right in (was_right, is_right))
        if name not in known:
            changes.append((np.inf, [name, "new class", f"{new:.1%}", ""]))
        elif old != new:
            changes.append(
                (new - old, [name, f"{old:.1%}", f"{new:.1%}", f"{100 * (new - old):+.1f}"])
            )
    table = [["Class", "Recall before", "Now", "Points"], *(row for _, row in sorted(changes))]
    sections = [Section("Against the baseline", text, table=table if changes else ())]
    for title, rows in (("Got worse", worse), ("Got better", better)):
        answers = [[before[row], now[row]] for row in rows]
        sections.append(listing(title, data, rows, ["Before", "Now"], answers))
    return metrics, sections
