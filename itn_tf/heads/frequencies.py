"""How common the classes are where a model is used."""

import re
from collections.abc import Sequence

import numpy as np

from itn_tf.errors import UserError


def class_frequencies(
    rule: Sequence[str], class_names: Sequence[str], counts: np.ndarray
) -> np.ndarray:
    """`[K]` weights of mean 1, by `--class_frequencies` and the counts of training pictures."""
    weights = counts * 1.0 if tuple(rule) == ("training",) else np.ones(len(counts))
    for text in set(rule) - {"equal", "training"}:
        name, _, weight = text.rpartition(":")
        if name not in class_names or not re.fullmatch(r"\d*\.?\d+", weight) or not float(weight):
            raise UserError(
                f"--class_frequencies={text}: give equal, training, or NAME:WEIGHT with a "
                f"positive weight and one of {', '.join(class_names[:20])}."
            )
        weights[class_names.index(name)] = float(weight)
    return np.asarray(weights / weights.mean())
