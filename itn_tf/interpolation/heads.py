"""The head that a few-shot method ends with, as arrays and as a Keras layer."""

from dataclasses import dataclass, replace
from typing import Self

import keras
import numpy as np

from itn_tf.interpolation.network import Outputs
from itn_tf.networks.heads import WithSquares


def dense(inputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`[N, D]` through `[D + 1, K]` weights: a kernel above a bias."""
    return np.asarray(inputs @ weights[:-1] + weights[-1])


@dataclass(frozen=True)
class Head:
    """Linear in the features or, with a `projection`, quadratic in the projected embeddings."""

    weights: np.ndarray
    projection: np.ndarray | None = None

    @property
    def reads(self) -> str:
        """Which of a network's `Outputs`."""
        return "features" if self.projection is None else "embeddings"

    def logits(self, outputs: Outputs) -> np.ndarray:
        if self.projection is None:
            return dense(outputs.features, self.weights)
        points = dense(outputs.embeddings, self.projection)
        return dense(np.concatenate([points, points**2], 1), self.weights)

    def scaled(self, factor: float) -> Self:
        return replace(self, weights=self.weights * np.float32(factor))

    def layer(self) -> keras.Layer:
        if self.projection is None:
            return _dense_layer(self.weights)
        parts = [_dense_layer(self.projection), WithSquares(), _dense_layer(self.weights)]
        return keras.Sequential(parts, name="plda")


def nearest_centroid(features: np.ndarray, labels: np.ndarray, classes: int) -> Head:
    """Logits of −‖x − mean of the class‖²/2, up to a term that all classes share."""
    means = np.stack([features[labels == label].mean(0) for label in range(classes)], 1)
    return Head(np.vstack([means, -(means**2).sum(0) / 2]))


def _dense_layer(weights: np.ndarray) -> keras.Layer:
    layer = keras.layers.Dense(weights.shape[1], kernel_initializer="zeros")
    layer.build((None, len(weights) - 1))
    layer.set_weights([weights[:-1], weights[-1]])
    return layer
