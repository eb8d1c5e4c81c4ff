"""Introspective convolutional networks (Jin, Lazarow and Tu)."""

import tensorflow as tf

from itn_tf.heads.classifier import Classifier
from itn_tf.introspection import losses
from itn_tf.introspection.introspector import Introspector, Round


class ClassIntrospector(Introspector):
    """Each chain climbs the logit of one class, and that logit is then pushed down."""

    logs = ("negative_loss", "arrived")

    def round(self, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        classes = self.pool.slots() % len(classifier.class_names)

        def own_logits(images: tf.Tensor) -> tf.Tensor:
            return tf.gather(classifier.logits(images), classes, batch_dims=1)

        score = tf.reduce_mean(tf.reduce_max(classifier.logits(self.some(positives)), 1))
        fake, arrived = self.advance(own_logits, positives, score, seed)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(losses.rejection_loss(own_logits(fake)))
            objective = self.settings.negatives_every * self.settings.negative_weight * loss
        gradients = self.gradients(tape, objective, classifier)
        return Round(gradients, fake, score, {"negative_loss": loss, "arrived": arrived})
