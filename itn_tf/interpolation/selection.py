"""Which components suit a new class (Data et al., section 3.3)."""

import numpy as np


def component_losses(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """`[J]` cross-entropies of `[N, J]` logits, with positives and negatives weighing the same."""
    positives, negatives = scores[is_positive], scores[~is_positive]
    return np.asarray(np.logaddexp(0, -positives).mean(0) + np.logaddexp(0, negatives).mean(0)) / 2


def component_accuracies(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """`[J]` balanced accuracies of `[N, J]` logits."""
    return np.asarray((scores[is_positive] > 0).mean(0) + (scores[~is_positive] <= 0).mean(0)) / 2


def rank_components(
    scores: np.ndarray, is_positive: np.ndarray, by_loss: bool, threshold: float = -1
) -> np.ndarray:
    """Those that are more accurate than `threshold`, best first, by loss or by accuracy."""
    losses, accuracies = (f(scores, is_positive) for f in (component_losses, component_accuracies))
    ranked = np.argsort(losses) if by_loss else np.lexsort((losses, -accuracies))
    return ranked[accuracies[ranked] > threshold]
