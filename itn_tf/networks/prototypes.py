"""Compares a picture's embedding with each class's."""

from typing import Any

import keras
import tensorflow as tf

# Chosen on validation photographs.
_SHARPNESS = 40.0
_NEARNESS = 1 / 3


def familiarity_scores(cosines: tf.Tensor) -> tf.Tensor:
    """From `[N, K]` cosines: the nearest class's lead over its rivals, and a part of its nearness.

    The lead tells a stranger between two classes, and the nearness one that is far from all.
    """
    ranked = tf.sort(tf.cast(cosines, tf.float32), 1, "DESCENDING")
    rivals = tf.pad(ranked[:, 1:], [[0, 0], [0, 1]])  # The last is "anything else".
    return (1 + _NEARNESS) * ranked[:, 0] - tf.reduce_logsumexp(_SHARPNESS * rivals, 1) / _SHARPNESS


@keras.saving.register_keras_serializable("itn_tf")
class Prototypes(keras.Layer):
    """From `[N, size]` embeddings to `[N, classes]` logits and `[N]` familiarities.

    Both come from cosines with the classes' means, in a space where pictures of one class vary
    equally in all directions. Familiarity is the share of `reference` below a picture's score.
    """

    def __init__(self, size: int, classes: int, references: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def weight(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.centre = weight("centre", size)
        self.whitening = weight("whitening", size, size)
        self.directions = weight("directions", size, classes)
        self.scale = weight("scale")
        self.reference = weight("reference", references)
        self.built = True

    def call(self, embeddings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        points = tf.nn.l2_normalize((embeddings - self.centre) @ self.whitening.value, 1)
        cosines = points @ self.directions.value
        # A soft comparison keeps in order the pictures that score below all of the reference.
        reference = self.reference.value
        softness = 0.3 * tf.math.reduce_std(reference) * reference.shape[0] ** -0.2 + 1e-3
        below = tf.sigmoid((familiarity_scores(cosines)[:, None] - reference) / softness)
        return cosines * self.scale, tf.reduce_mean(below, 1)

    def get_config(self) -> dict[str, Any]:
        size, classes = self.directions.shape
        own = {"size": size, "classes": classes, "references": self.reference.shape[0]}
        return super().get_config() | own
