"""The cosine to each class's mean, in a space where a class varies equally in all directions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from itn_tf.heads.linear import Head

# Chosen on validation pictures: the logits' scale where few are held out, the share of the
# covariance that is made round, and how many of its axes are kept.
USUAL_SCALE, _SHRINKAGE, _RANK = 40.0, 0.5, 256


@dataclass(frozen=True)
class WhitenedMeans(Head):
    centre: np.ndarray  # [E]
    deviation: np.ndarray  # [E]
    axes: np.ndarray  # [E, R]
    gains: np.ndarray  # [R + 1]: Σ⁻¹ = Σⱼ gainⱼ·axisⱼ·axisⱼᵀ + the last gain·I
    directions: np.ndarray  # [E, K]: Σ⁻¹·m over the whitened length of m, for each mean m

    def logits(self, x: Any, ops: Any = np) -> Any:
        x = (x - self.centre) / self.deviation
        squares = ops.concatenate([(x @ self.axes) ** 2, ops.sum(x * x, 1, keepdims=True)], 1)
        return x @ self.directions / ops.sqrt(ops.maximum(squares @ self.gains[:, None], 1e-12))


def fit_whitened_means(
    means: np.ndarray, known: np.ndarray, residuals: np.ndarray, most_axes: int = _RANK
) -> WhitenedMeans:
    """Standardises, then whitens by the within-class covariance `residualsᵀ·residuals`, shrunk.

    Args:
        means: `[K, E]`, of the classes to tell.
        known: the means of all classes that the residuals are of; they place the centre.
    """
    within = np.einsum("me,me->e", residuals, residuals)
    deviation = np.sqrt(within + known.var(0))
    deviation += 0.1 * deviation.mean() + 1e-6  # A channel that hardly ever fires is not magnified.
    rank, size = min(most_axes, *residuals.shape), len(deviation)
    _, roots, axes = randomized_svd(residuals / deviation, rank, n_iter=1, random_state=0)
    total = np.sum(within / deviation**2)
    round_part = _SHRINKAGE * total / size + 1e-4
    # The variance beyond the kept axes is spread evenly, as in probabilistic PCA.
    floor = round_part + (1 - _SHRINKAGE) * max(0, total - roots @ roots) / max(1, size - rank)
    gains = floor / np.maximum(floor, round_part + (1 - _SHRINKAGE) * roots**2) - 1
    offsets = (means - known.mean(0)) / deviation
    directions = offsets + (offsets @ axes.T * gains) @ axes
    directions /= np.sqrt(np.sum(directions * offsets, 1, keepdims=True).clip(1e-12))
    arrays = known.mean(0), deviation, axes.T, np.append(gains, 1), directions.T
    return WhitenedMeans(*(array.astype(np.float32) for array in arrays))
