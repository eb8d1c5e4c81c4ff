"""Probabilistic linear discriminant analysis: what known classes say about a new one.

In the projected space, each class is N(m, I) and class means are m ~ N(0, diag(b)). After n
pictures with mean z̄, a class's next picture is N(n·v·z̄, diag(1 + v)), with v = b / (1 + n·b).
With no pictures that is N(0, diag(1 + b)): anything at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import scipy.linalg

from itn_tf.heads.calibration import calibrate
from itn_tf.heads.linear import Head, dense
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import principal_axes

# Chosen on validation classes. Means estimated from a few classes overstate their own spread.
_LEAST_SHRINKAGE = 0.1
_PRIOR_CLASSES, _PRIOR_CLASSES_IF_LARGE = 5, 50
_SPREAD = 0.7
# Larger embeddings are reduced to their principal components, since the work grows as E³.
_MOST_SIZE, _REDUCED_SIZE = 2048, 1024


@dataclass(frozen=True)
class PLDA(Head):
    """A prior over classes and, once it is `given` some, a head that is linear in z and z²."""

    projection: np.ndarray  # [E + 1, R]
    between: np.ndarray  # b, [R]
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [2·R + 1, K]

    def project(self, embeddings: Any) -> Any:
        return dense(embeddings, self.projection)

    def logits(self, x: Any, ops: Any = np) -> Any:
        return self.log_densities(self.project(x), ops)

    def log_densities(self, points: Any, ops: Any = np) -> Any:
        """`[N, K]` for projected pictures, less a term that all classes share."""
        return dense(ops.concatenate([points, points**2], 1), self.weights)

    def given(self, means: np.ndarray, counts: np.ndarray) -> Self:
        """With classes whose projected pictures have these `[K, R]` means and `[K]` numbers."""
        doubt = self.between / (1 + counts[:, None] * self.between)
        centres, variances = counts[:, None] * doubt * means, 1 + doubt
        bias = -(centres**2 / variances + np.log(variances)).sum(1) / 2
        # The z²/2 that all classes share is left out, so that float32 keeps their differences.
        weights = np.vstack([(centres / variances).T, (1 - 1 / variances).T / 2, bias])
        return replace(self, weights=weights.astype(np.float32))

    def of(self, statistics: ClassStatistics) -> Self:
        """`given` the statistics' classes."""
        counts, means = (part[: len(statistics.class_names)] for part in statistics.moments())
        return self.given(self.project(means), counts)

    def calibrated(self, statistics: ClassStatistics, expected: float) -> tuple[Self, float]:
        """With the scale that their held-out pictures ask for."""
        logits = statistics.held_out(lambda known, asked: self.of(known).logits(asked.points))
        return self.of(statistics), calibrate(logits, statistics.queries.rows["label"], expected)


def fit_plda(classes: Sequence[np.ndarray]) -> PLDA:
    """From the embeddings `[n, E]` of each of two or more classes."""
    everything = np.concatenate(classes, dtype=np.float64)
    count, size = everything.shape
    means = np.stack([embeddings.mean(0, np.float64) for embeddings in classes])
    centre, scale = means.mean(0), everything.std(0)
    scale += 0.1 * scale.mean() + 1e-6  # A channel that hardly ever fires must not be magnified.
    residuals = (everything - np.repeat(means, [len(c) for c in classes], 0)) / scale
    offsets, basis = (means - centre) / scale, np.eye(size) if size <= _MOST_SIZE else None
    if basis is None:
        standard = ((everything - centre) / scale).astype(np.float32)
        basis = principal_axes(standard, size := min(count, _REDUCED_SIZE))[1].T
        residuals, offsets = residuals @ basis, offsets @ basis
    freedom = max(1, count - len(classes))
    within = residuals.T @ residuals / freedom + 1e-4 * np.eye(size)
    between = offsets.T @ offsets / len(classes)

    # Few pictures trust the within-class covariance less; few classes, the between-class one.
    prior = _PRIOR_CLASSES if everything.shape[1] <= _MOST_SIZE else _PRIOR_CLASSES_IF_LARGE
    unseen = prior / (prior + len(classes))
    between += unseen * (within * np.trace(between) / np.trace(within) - between)
    shrinkage = max(_LEAST_SHRINKAGE, size / (size + freedom))
    within += shrinkage * (np.eye(size) * np.trace(within) / size - within)

    spread, axes = scipy.linalg.eigh(between, within)
    kernel = basis @ axes / scale[:, None]
    projection = np.vstack([kernel, -centre @ kernel])
    return PLDA(projection.astype(np.float32), _SPREAD * np.maximum(spread, 0).astype(np.float32))
