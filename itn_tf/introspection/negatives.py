"""What a method asks of its source of made-up images, be it introspection or a GAN."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from itn_tf.data.shapes import is_large
from itn_tf.heads.classifier import Classifier
from itn_tf.introspection import losses
from itn_tf.introspection.settings import NegativeSettings


class Positives(NamedTuple):
    """One replica's warped images in [-1, 1], with its share of the batch."""

    images: tf.Tensor
    share: tf.Tensor


class CriticUpdate(NamedTuple):
    """What a step learns from made-up images."""

    gradients: list[tf.Tensor]  # for the classifier's weights, then the `critic_weights`
    logs: dict[str, tf.Tensor]
    happened: tf.Tensor


class Source(keras.Layer):
    """Makes images for a classifier to learn from. That is passed in, so it is stored once."""

    logs: Sequence[str] = ()

    def __init__(self, settings: NegativeSettings, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.settings = settings

    def build_for(self, classifier: Classifier) -> None:
        """Makes the weights."""
        self.settings = self.settings.sized(is_large(classifier.image_shape))
        self.built = True

    def update(
        self, classifier: Classifier, positives: Positives, step: tf.Tensor, seed: tf.Tensor
    ) -> CriticUpdate:
        """Takes the source's own step, if one is due."""
        raise NotImplementedError

    def positive_loss(self, features: tf.Tensor) -> tf.Tensor:
        """The part of its loss that each warp can raise, given the backbone's features."""
        return tf.zeros(tf.shape(features)[:1])

    def samples(self, count: int) -> tf.Tensor:
        """Up to `count` of its images, in [-1, 1]."""
        raise NotImplementedError

    def critic_weights(self) -> list[keras.Variable]:
        """Its weights that descend with the classifier's."""
        return []

    def some(self, images: tf.Tensor) -> tf.Tensor:
        """One image for each chain."""
        rows = tf.range(self.settings.chains) % tf.shape(images)[0]
        return tf.ensure_shape(tf.gather(images, rows), [self.settings.chains, *images.shape[1:]])

    def gradients(
        self, tape: tf.GradientTape, objective: tf.Tensor, classifier: Classifier
    ) -> list[tf.Tensor]:
        found = losses.gradients(
            tape, objective, classifier.trainable_weights + self.critic_weights()
        )
        most = self.settings.negative_clipping
        return list(tf.clip_by_global_norm(found, most)[0]) if most else found
