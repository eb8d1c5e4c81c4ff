"""Probabilistic linear discriminant analysis: what known classes say about a new one.

In the projected space, each class is N(m, I) and class means are m ~ N(0, diag(b)). After n
pictures with mean z̄, a class's next picture is N(n·v·z̄, diag(1 + v)), with v = b / (1 + n·b).
With no pictures that is N(0, diag(1 + b)): anything at all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from itn_tf.interpolation.heads import dense

# Chosen on validation classes. Means estimated from a few classes overstate their own spread.
_LEAST_SHRINKAGE = 0.1
_PRIOR_CLASSES = 5
_SPREAD = 0.7


class PLDA(NamedTuple):
    projection: np.ndarray  # [D + 1, D]
    between: np.ndarray  # b, [D]

    def project(self, embeddings: np.ndarray) -> np.ndarray:
        return dense(embeddings, self.projection)

    def log_densities(self, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """`[2·D + 1, K]` weights that give each class's log density from z and z², less a constant.

        Args:
            means: `[K, D]`, of each class's projected pictures.
            counts: `[K]`, how many there were; 0 for the class of anything else.
        """
        doubt = self.between / (1 + counts[:, None] * self.between)
        centres, variances = counts[:, None] * doubt * means, 1 + doubt
        bias = -(centres**2 / variances + np.log(variances)).sum(1) / 2
        # The z²/2 that all classes share is left out, so that float32 keeps their differences.
        squares = (1 - 1 / variances) / 2
        return np.vstack([(centres / variances).T, squares.T, bias]).astype(np.float32)

    def score(self, points: np.ndarray, means: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """`[N, K]` log densities of projected pictures."""
        return dense(np.concatenate([points, points**2], 1), self.log_densities(means, counts))


def fit_plda(classes: Sequence[np.ndarray]) -> PLDA:
    """From the embeddings `[n, D]` of each of two or more classes."""
    everything = np.concatenate(classes, dtype=np.float64)
    count, size = everything.shape
    means = np.stack([embeddings.mean(0, np.float64) for embeddings in classes])
    centre, scale = means.mean(0), everything.std(0)
    scale += 0.1 * scale.mean() + 1e-6  # A channel that hardly ever fires must not be magnified.
    residuals = (everything - np.repeat(means, [len(c) for c in classes], 0)) / scale
    offsets = (means - centre) / scale
    freedom = max(1, count - len(classes))
    within = residuals.T @ residuals / freedom + 1e-4 * np.eye(size)
    between = offsets.T @ offsets / len(classes)

    # Few pictures trust the within-class covariance less; few classes, the between-class one.
    unseen = _PRIOR_CLASSES / (_PRIOR_CLASSES + len(classes))
    between += unseen * (within * np.trace(between) / np.trace(within) - between)
    shrinkage = max(_LEAST_SHRINKAGE, size / (size + freedom))
    within += shrinkage * (np.eye(size) * np.trace(within) / size - within)

    spread, axes = scipy.linalg.eigh(between, within)
    kernel = axes / scale[:, None]
    projection = np.vstack([kernel, -centre @ kernel])
    return PLDA(projection.astype(np.float32), _SPREAD * np.maximum(spread, 0).astype(np.float32))
