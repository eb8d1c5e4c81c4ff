"""What a head is, and the simplest one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class Head:
    """Its fields are arrays, and `logits` is its one formula, for NumPy and for a served graph."""

    reads: ClassVar[str] = "embeddings"  # Which of `Backbone.readouts`.

    def logits(self, x: Any, ops: Any = np) -> Any:
        """`[N, K]`. In a graph, the fields are tensors and `ops` is `keras.ops`."""
        raise NotImplementedError


def dense(x: Any, weights: Any) -> Any:
    """`[N, D]` through `[D + 1, K]` weights: a kernel above a bias."""
    return x @ weights[:-1] + weights[-1]


@dataclass(frozen=True)
class Linear(Head):
    reads = "features"
    weights: np.ndarray

    def logits(self, x: Any, ops: Any = np) -> Any:
        return dense(x, self.weights)


def nearest_centroid(features: np.ndarray, labels: np.ndarray) -> Linear:
    """Logits of −‖x − mean of the class‖²/2, up to a term that all classes share."""
    means = np.stack([features[labels == label].mean(0) for label in np.unique(labels)], 1)
    return Linear(np.vstack([means, -(means**2).sum(0) / 2]))
