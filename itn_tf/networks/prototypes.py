"""Compares a picture's embedding with each class's."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("itn_tf")
class Prototypes(keras.Layer):
    """From `[N, size]` embeddings to `[N, classes]` logits and `[N]` familiarities.

    Both come from cosines with the classes' means, in a space where pictures of one class vary
    equally in all directions. Familiarity is the share of `reference` below the best cosine.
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
        below = self.reference.value < tf.reduce_max(cosines, 1, keepdims=True)
        return cosines * self.scale, tf.reduce_mean(tf.cast(below, tf.float32), 1)

    def get_config(self) -> dict[str, Any]:
        size, classes = self.directions.shape
        own = {"size": size, "classes": classes, "references": self.reference.shape[0]}
        return super().get_config() | own
