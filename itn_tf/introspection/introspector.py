"""Pseudo-negatives that a classifier makes by climbing its own score."""

from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from itn_tf.heads.classifier import Classifier
from itn_tf.introspection import losses
from itn_tf.introspection.langevin import gaussian_starts, langevin, stop_scores
from itn_tf.introspection.negatives import CriticUpdate, Positives, Source
from itn_tf.introspection.pool import Pool
from itn_tf.introspection.settings import NegativeSettings


class Round(NamedTuple):
    """The outcome of one round of introspection."""

    gradients: list[tf.Tensor]
    negatives: tf.Tensor
    positive_score: tf.Tensor
    logs: dict[str, tf.Tensor]


class Introspector(Source):
    """Learns from a pool of chains in every step, and advances some of them in every n-th."""

    def __init__(self, settings: NegativeSettings, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        self.pool = Pool(settings, name="pool")

    def build_for(self, classifier: Classifier) -> None:
        super().build_for(classifier)
        self.pool.settings = self.settings
        self.pool.build((None, *classifier.image_shape))

    def samples(self, count: int) -> tf.Tensor:
        return self.pool.samples()[:count]

    def update(
        self, classifier: Classifier, positives: Positives, step: tf.Tensor, seed: tf.Tensor
    ) -> CriticUpdate:
        nothing = Round(
            self.no_gradients(classifier),
            tf.zeros([self.settings.chains, *classifier.image_shape]),
            tf.zeros([]),
            dict.fromkeys(self.logs, tf.zeros([])),
        )
        due = (step % self.settings.negatives_every == 0) | (self.pool.written == 0)
        round_seed, draw_seed = tf.unstack(tf.random.split(seed))
        result = tf.cond(
            due, lambda: self.round(classifier, positives.images, round_seed), lambda: nothing
        )
        self.pool.record(result.negatives, positives.share * result.positive_score, due)
        with tf.GradientTape() as tape:
            drawn = self.pool.draw(draw_seed)
            objective = tf.reduce_mean(self.loss(classifier, self.some(positives.images), *drawn))
        pairs = zip(self.gradients(tape, objective, classifier), result.gradients, strict=True)
        return CriticUpdate([a + b for a, b in pairs], result.logs, due)

    def loss(
        self, classifier: Classifier, real: tf.Tensor, fake: tf.Tensor, slots: tf.Tensor
    ) -> tf.Tensor:
        """For each pair of a positive and the pseudo-negative in one of these slots of the pool."""
        raise NotImplementedError

    def round(self, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        """Advances the pool's next chains, and differentiates any loss that is due with them.

        No variable changes here, because under a strategy none may inside a conditional.
        """
        raise NotImplementedError

    def no_gradients(self, classifier: Classifier) -> list[tf.Tensor]:
        return [tf.zeros(v.shape) for v in classifier.trainable_weights + self.critic_weights()]

    def advance(
        self, critic: losses.Critic, positives: tf.Tensor, score: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        settings, seeds = self.settings, tf.unstack(tf.random.split(seed, 4))
        noise = gaussian_starts(positives, settings.chains, seeds[0])
        starts, targets = self.pool.starts(noise, seeds[1]), self.pool.targets(score, seeds[2])
        stops = stop_scores(targets, tf.reduce_mean(critic(noise)), settings.update_threshold)
        images, arrived = langevin(critic, starts, stops, settings, seeds[3])
        return images, tf.reduce_mean(tf.cast(arrived, tf.float32))


class WassersteinIntrospector(Introspector):
    """WINN and ITN: chains climb a critic φ on the classifier's features, which learns by L_w."""

    logs = ("wasserstein", "gradient_penalty", "arrived")

    def __init__(self, settings: NegativeSettings, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        self.head = keras.layers.Dense(1, name="critic", dtype="float32")

    def build_for(self, classifier: Classifier) -> None:
        self.head.build((None, classifier.feature_size))
        super().build_for(classifier)

    def critic_weights(self) -> list[keras.Variable]:
        return list(self.head.trainable_weights)

    def scores(self, classifier: Classifier, images: tf.Tensor) -> tf.Tensor:
        """`[N]` scores f(x) of images in [-1, 1], under fixed BN statistics."""
        return self.head(classifier.backbone(images, training=False))[:, 0]

    def positive_loss(self, features: tf.Tensor) -> tf.Tensor:
        return -self.settings.critic_weight * self.head(features)[:, 0]

    def loss(
        self, classifier: Classifier, real: tf.Tensor, fake: tf.Tensor, slots: tf.Tensor
    ) -> tf.Tensor:
        """Both are scored under fixed BN statistics, or the critic would tell them by those."""
        f_real, f_fake = tf.split(self.scores(classifier, tf.concat([real, fake], 0)), 2)
        return self.settings.critic_weight * losses.critic_loss(f_real, f_fake, self.settings)

    def round(self, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        """The gradient penalty is the dear term of L_w, so it is paid here for all the steps."""
        settings, critic = self.settings, partial(self.scores, classifier)
        chain_seed, mix_seed = tf.unstack(tf.random.split(seed))
        score = tf.reduce_mean(critic(real := self.some(positives)))
        fake, arrived = self.advance(critic, positives, score, chain_seed)
        mix = tf.random.stateless_uniform([settings.chains], mix_seed)
        weight = settings.negatives_every * settings.critic_weight * settings.gradient_penalty
        with tf.GradientTape() as tape:
            penalty = tf.reduce_mean(losses.gradient_penalty(critic, real, fake, mix))
            objective = weight * penalty
        logs = score - tf.reduce_mean(critic(fake)), penalty, arrived
        gradients = self.gradients(tape, objective, classifier)
        return Round(gradients, fake, score, dict(zip(self.logs, logs, strict=True)))
