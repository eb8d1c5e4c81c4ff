"""Multinomial logistic regression on embeddings."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from itn_tf.heads.linear import Linear
from itn_tf.heads.statistics import ClassStatistics

# For embeddings of unit length. On validation pictures, 10 to 100 did alike.
_INVERSE_PENALTY = 100.0


@dataclass(frozen=True)
class Logistic(Linear):
    reads = "embeddings"


def fit_logistic(statistics: ClassStatistics) -> Logistic:
    """Each class counts the same, however many pictures it has."""
    x, rows = statistics.embeddings.astype(np.float32), statistics.rows
    counts, means = statistics.moments()
    x -= (centre := means.mean(0))
    x /= (length := np.sqrt(np.einsum("ne,ne", x, x) / len(x)) + 1e-6)
    weights = rows["weight"] * (counts.mean() / counts)[rows["label"]]
    # Enough iterations that the solver, which would warn, stops at its tolerance.
    model = LogisticRegression(C=_INVERSE_PENALTY, tol=1e-3, max_iter=1000)
    model.fit(x, rows["label"], weights)
    kernel = model.coef_.T / length
    found = np.vstack([kernel, model.intercept_ - centre @ kernel]).astype(np.float32)
    return Logistic(found if len(counts) > 2 else found * np.array([-0.5, 0.5], np.float32))
