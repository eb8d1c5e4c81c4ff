"""The cosine to each class's mean, in a space where a class varies equally in all directions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import randomized_svd

from itn_tf.heads.linear import Head

# Chosen on validation pictures: the logits' scale where few are held out, the share of the
# covariance that is made round, and how many of its axes are kept.
USUAL_SCALE, _SHRINKAGE, _RANK = 40.0, 0.5, 256
MOST_EXACT = 1500  # Rows up to which their products with each other are the fastest way.


@dataclass(frozen=True)
class WhitenedMeans(Head):
    usual_scale = USUAL_SCALE
    centre: np.ndarray  # [E]
    deviation: np.ndarray  # [E]
    axes: np.ndarray  # [E, R]
    gains: np.ndarray  # [R + 1]: Σ⁻¹ = Σⱼ gainⱼ·axisⱼ·axisⱼᵀ + the last gain·I
    directions: np.ndarray  # [E, K]: Σ⁻¹·m over the whitened length of m, for each mean m

    def logits(self, x: Any, ops: Any = np) -> Any:
        x = (x - self.centre) / self.deviation
        squares = ops.concatenate([(x @ self.axes) ** 2, ops.sum(x * x, 1, keepdims=True)], 1)
        return x @ self.directions / ops.sqrt(ops.maximum(squares @ self.gains[:, None], 1e-12))

    def whitened(self, x: np.ndarray) -> np.ndarray:
        """Σ^(−1/2)·x, for standardised `[N, E]` embeddings."""
        return np.asarray(x + x @ self.axes * (np.sqrt(1 + self.gains[:-1]) - 1) @ self.axes.T)


def principal_axes(x: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest singular values of `[M, E]`, and their `[count, E]` axes; a null one is zero."""
    if len(x) > min(MOST_EXACT, x.shape[1]):
        return randomized_svd(x, count, n_iter=1, random_state=0)[1:]
    squares, vectors = np.linalg.eigh(x @ x.T)
    roots = np.sqrt(squares[: -count - 1 : -1].clip(0))
    is_real = roots > 1e-3 * roots[0] + 1e-12
    return roots, (vectors[:, : -count - 1 : -1] * is_real / roots.clip(1e-12)).T @ x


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
    roots, axes = principal_axes(residuals / deviation, rank)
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
