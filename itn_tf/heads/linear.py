"""What a head is, and the simplest one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np


@dataclass(frozen=True)
class Head:
    """Its fields are arrays, and `logits` is its one formula, for NumPy and for a served graph."""

    reads: ClassVar[str] = "embeddings"  # Which of `Backbone.readouts`.
    usual_scale: ClassVar[float] = 1.0  # The factor that calibrates it, where few are held out.

    def logits(self, x: Any, ops: Any = np) -> Any:
        """`[N, K]`. In a graph, the fields are tensors and `ops` is `keras.ops`."""
        raise NotImplementedError


def dense(x: Any, weights: Any) -> Any:
    """`[N, D]` through `[D + 1, K]` weights: a kernel above a bias."""
    return x @ weights[:-1] + weights[-1]


def log_sum_exp(x: Any, ops: Any = np, axis: int = -1) -> Any:
    """In operations that every runtime has."""
    top = ops.max(x, axis, keepdims=True)
    return ops.log(ops.sum(ops.exp(x - top), axis)) + ops.squeeze(top, axis)


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Of each row's top class. They rank as its probability does, also where that rounds to 1."""
    ranked = np.sort(np.pad(logits, [(0, 0), (0, 1)], constant_values=-1e30), 1)
    return np.asarray(ranked[:, -1] - log_sum_exp(ranked[:, :-1]))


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
