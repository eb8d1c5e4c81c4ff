"""Pseudo-negatives that a classifier makes by climbing its own score."""

from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from itn_tf.heads.classifier import Classifier
from itn_tf.introspection import losses
from itn_tf.introspection.langevin import langevin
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
    """Keeps a pool of chains, and advances some of them on every n-th step."""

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
            [tf.zeros(v.shape) for v in classifier.trainable_weights + self.critic_weights()],
            tf.zeros([self.settings.chains, *classifier.image_shape]),
            tf.zeros([]),
            dict.fromkeys(self.logs, tf.zeros([])),
        )
        due = step % self.settings.negatives_every == 0
        result = tf.cond(
            due, lambda: self.round(classifier, positives.images, seed), lambda: nothing
        )
        self.pool.record(result.negatives, positives.share * result.positive_score, due)
        return CriticUpdate(result.gradients, result.logs, due)

    def round(self, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        """Advances the pool's next chains, and differentiates the loss on them.

        No variable changes here, because under a strategy none may inside a conditional.
        """
        raise NotImplementedError

    def advance(
        self, critic: losses.Critic, positives: tf.Tensor, score: tf.Tensor, seed: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        start_seed, target_seed, noise_seed = tf.unstack(tf.random.split(seed, 3))
        starts = self.pool.starts(positives, start_seed)
        targets = self.pool.targets(score, target_seed)
        images, arrived = langevin(critic, starts, targets, self.settings, noise_seed)
        return images, tf.reduce_mean(tf.cast(arrived, tf.float32))


class WassersteinIntrospector(Introspector):
    """WINN and ITN: chains climb a critic φ on the classifier's features, which learns by L_w."""

    logs = ("wasserstein", "gradient_penalty", "arrived")

    def __init__(self, settings: NegativeSettings, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        self.head = keras.layers.Dense(1, name="critic")

    def build_for(self, classifier: Classifier) -> None:
        self.head.build((None, classifier.feature_size))
        super().build_for(classifier)

    def critic_weights(self) -> list[keras.Variable]:
        return list(self.head.trainable_weights)

    def scores(self, classifier: Classifier, images: tf.Tensor) -> tf.Tensor:
        """`[N]` scores f(x) of images in [-1, 1], under fixed BN statistics."""
        return self.head(classifier.backbone(images, training=False))[:, 0]

    def round(self, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        settings, critic = self.settings, partial(self.scores, classifier)
        chain_seed, mix_seed = tf.unstack(tf.random.split(seed))
        real = self.some(positives)
        mix = tf.random.stateless_uniform([settings.chains], mix_seed)
        with tf.GradientTape() as tape:
            real_scores = critic(real)
            with tape.stop_recording():
                score = tf.reduce_mean(real_scores)
                fake, arrived = self.advance(critic, positives, score, chain_seed)
            penalty = losses.gradient_penalty(critic, real, fake, mix)
            scores = real_scores, critic(fake)
            each = settings.critic_weight * losses.critic_loss(*scores, penalty, settings)
            objective = settings.negatives_every * tf.reduce_mean(each)
        logs = tf.reduce_mean(scores[0] - scores[1]), tf.reduce_mean(penalty), arrived
        gradients = self.gradients(tape, objective, classifier)
        return Round(gradients, fake, score, dict(zip(self.logs, logs, strict=True)))
