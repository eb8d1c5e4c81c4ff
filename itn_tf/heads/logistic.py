"""Multinomial logistic regression on embeddings."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from sklearn.linear_model import LogisticRegression

from itn_tf.heads.linear import Linear
from itn_tf.heads.statistics import ClassStatistics
from itn_tf.heads.whitened_means import MOST_EXACT
from itn_tf.threads import one_blas_thread

# For embeddings of unit length. On validation pictures, 10 to 100 did alike.
_INVERSE_PENALTY = 100.0


@dataclass(frozen=True)
class Logistic(Linear):
    reads, usual_scale = "embeddings", 1.5


def fit_logistic(statistics: ClassStatistics) -> Logistic:
    """Each class counts the same, however many pictures it has."""
    statistics = statistics.own()
    x, rows = statistics.points, statistics.rows
    counts, means = statistics.moments()
    x -= (centre := means.mean(0))
    x /= (length := np.sqrt(np.einsum("ne,ne", x, x) / len(x)) + 1e-6)
    weights = rows["weight"] * (counts.mean() / counts)[rows["label"]]
    # Enough iterations that the solver, which would warn, stops at its tolerance.
    model = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-3, max_iter=1000)
    # The solution lies in the span of the points, which for few pictures is far smaller.
    root = _gram_root(x) if len(x) < min(MOST_EXACT, x.shape[1]) else None
    with one_blas_thread():  # NumPy's threads and SciPy's would spin against each other.
        kernel = model.fit(x if root is None else root.astype("f"), rows["label"], weights).coef_.T
        if root is not None:
            kernel = x.T @ solve_triangular(root.T, kernel)
    kernel = kernel / length
    found = np.vstack([kernel, model.intercept_ - centre @ kernel]).astype(np.float32)
    return Logistic(found if len(counts) > 2 else found * np.array([-0.5, 0.5], np.float32))


def _gram_root(x: np.ndarray) -> np.ndarray:
    """`[N, N]` coordinates of points of about unit length, with the same inner products."""
    x = x.astype(np.float64)
    return np.linalg.cholesky(x @ x.T + 1e-6 * np.eye(len(x)))
