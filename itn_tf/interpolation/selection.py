"""Which components suit a new class (Data et al., section 3.3)."""

import numpy as np

from itn_tf.interpolation.methods import Method
from itn_tf.interpolation.pictures import Support
from itn_tf.interpolation.settings import LearnSettings

THRESHOLD = 0.75
_FEWEST, _MOST = 3, 10


def component_losses(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """`[J]` cross-entropies of `[N, J]` logits, with positives and negatives weighing the same."""
    positives, negatives = scores[is_positive], scores[~is_positive]
    return np.asarray(np.logaddexp(0, -positives).mean(0) + np.logaddexp(0, negatives).mean(0)) / 2


def component_accuracies(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """`[J]` balanced accuracies of `[N, J]` logits."""
    return np.asarray((scores[is_positive] > 0).mean(0) + (scores[~is_positive] <= 0).mean(0)) / 2


def select(
    method: Method, scores: np.ndarray, judged: Support, settings: LearnSettings
) -> list[np.ndarray]:
    """For each class but "the rest", its components, best first.

    Where none passes the threshold, the best one stays; but `:threshold` gives none.

    Args:
        scores: `[N, J]` logits for the `judged` pictures.
    """
    chosen = []
    for label in range(1 if judged.against_rest else judged.classes):
        losses = component_losses(scores, judged.labels == label)
        accuracies = component_accuracies(scores, judged.labels == label)
        ranked = (
            np.argsort(losses) if method.selection == "loss" else np.lexsort((losses, -accuracies))
        )
        usual = THRESHOLD if method.selection == "threshold" else -1
        threshold = usual if settings.selection_threshold is None else settings.selection_threshold
        passing = ranked[accuracies[ranked] > threshold]
        if method.selection == "threshold":
            chosen.append(passing[: _MOST * (len(passing) >= _FEWEST)])
        else:
            chosen.append(
                passing[: method.count or settings.components] if len(passing) else ranked[:1]
            )
    return chosen
