"""Introspective convolutional networks (Jin, Lazarow and Tu)."""

from functools import partial

import tensorflow as tf

from itn_tf.heads.classifier import Classifier
from itn_tf.introspection import losses
from itn_tf.introspection.introspector import Introspector, Round


class ClassIntrospector(Introspector):
    """Each chain climbs the logit of one class, and that logit is then pushed down."""

    logs = ("negative_loss", "arrived")

    def loss(
        self, classifier: Classifier, real: tf.Tensor, fake: tf.Tensor, slots: tf.Tensor
    ) -> tf.Tensor:
        each = losses.rejection_loss(_own_logits(classifier, slots, fake))
        return self.settings.negative_weight * each

    def round(self, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        critic = partial(_own_logits, classifier, self.pool.slots())
        score = tf.reduce_mean(tf.reduce_max(classifier.logits(self.some(positives)), 1))
        fake, arrived = self.advance(critic, positives, score, seed)
        loss = tf.reduce_mean(losses.rejection_loss(critic(fake)))
        logs = {"negative_loss": loss, "arrived": arrived}
        return Round(self.no_gradients(classifier), fake, score, logs)


def _own_logits(classifier: Classifier, slots: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
    """The slots of the pool belong to the classes in turn."""
    return tf.gather(classifier.logits(images), slots % len(classifier.class_names), batch_dims=1)
