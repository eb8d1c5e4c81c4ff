"""Progress on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(
    label: str, total: int, done: int = 0, unit: str = "step", items: Iterable[Any] | None = None
) -> tqdm:
    """A bar with the time left. In a log file it redraws twice a minute, not on every step.

    With no `unit`, the total is an estimate that may change, and is not shown.
    """
    counts = "{n_fmt}/{total_fmt} {unit}s, " if unit else ""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        items,
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        mininterval=interval,
        maxinterval=60,
        smoothing=0.02,
        dynamic_ncols=True,
        bar_format="{l_bar}{bar}| " + counts + "{remaining} left{postfix}",
    )
