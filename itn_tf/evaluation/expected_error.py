"""The error to expect on new pictures, with a 95% interval."""

from typing import Any

import numpy as np

from itn_tf.heads.stacking import HeldOut

FEWEST_INDEPENDENT, _FEWEST_IN_CLASS = 30, 3
_Z = 1.96
# A larger shift shows that a class has several kinds of thing, such as bottles and jars, and that
# a whole kind was held out. New pictures seldom differ so much.
_MOST_SHIFT = 0.1


def expected_error(
    wrong: np.ndarray,
    held: HeldOut,
    frequencies: np.ndarray,
    trained_share: float = 1.0,
    shift: float = 0.0,
) -> dict[str, Any]:
    """From which held-out pictures were wrong. The interval is Wilson's, for as many independent
    pictures as would give this variance: pictures of one group err together.

    Args:
        frequencies: of the classes among new pictures.
        trained_share: of the pictures that the held-out models learned from. The served model
            learned from all, so the lower end falls in proportion.
        shift: how much the error rises on pictures that are unlike all training ones. The upper
            end reaches at least that far, up to ten points.
    """
    if not len(wrong):
        return {"expected_error": None, "expected_error_interval": [0.0, 1.0]}
    weights = frequencies[held.labels] / np.bincount(held.labels)[held.labels]
    weights, places = weights / weights.sum(), np.unique(held.groups, return_inverse=True)[1]
    error = float(weights @ wrong)
    count = float(1 / np.sum(np.bincount(places, weights) ** 2))
    totals = np.bincount(places, weights * (wrong - error))
    if len(np.unique(places[wrong])) > 2 and totals.any():  # Fewer say nothing of the variance.
        variance = totals @ totals * len(totals) / (len(totals) - 1)
        count = float(np.clip(error * (1 - error) / variance, count, 1 / (weights @ weights)))
    pull = _Z**2 / count
    half = np.sqrt(pull * error * (1 - error) + pull**2 / 4)
    low, high = (error + pull / 2 + np.array([-half, half])) / (1 + pull)
    ends = np.clip([trained_share * low, max(high, error + min(shift, _MOST_SHIFT))], 0, 1)
    return {"expected_error": error, "expected_error_interval": ends.tolist()}


def too_few(held: HeldOut, class_names: tuple[str, ...]) -> list[str]:
    """Warnings, if the held-out pictures cannot say how good a classifier is."""
    each = [len(np.unique(held.groups[held.labels == c])) for c in range(len(class_names))]
    if (total := len(np.unique(held.groups))) < FEWEST_INDEPENDENT:
        return [
            f"Only {total} independent pictures could be held out, too few to know the error. "
            "Copies and shots of one scene count once. Add pictures of other scenes."
        ]
    scarce = [name for name, n in zip(class_names, each, strict=True) if n < _FEWEST_IN_CLASS]
    text = f"{len(scarce)} of the classes, such as {', '.join(scarce[:3])}, have too few"
    return [f"{text} independent pictures to know how often they are found."] if scarce else []
