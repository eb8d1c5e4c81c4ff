"""The generative half of ITN: a critic on the classifier's features, and its pseudo-negatives."""

from functools import partial
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from itn_tf.introspection import losses
from itn_tf.introspection.langevin import langevin
from itn_tf.introspection.pool import Pool
from itn_tf.introspection.settings import NegativeSettings
from itn_tf.networks.classifier import Classifier

LOGS = ("wasserstein", "gradient_penalty", "arrived")
# Under fixed BN statistics, nothing else bounds what one round of L_w can do to the weights.
_MAX_GRADIENT = 5.0


class Round(NamedTuple):
    """The outcome of one round of introspection."""

    gradients: list[tf.Tensor]
    negatives: tf.Tensor
    positive_score: tf.Tensor
    logs: dict[str, tf.Tensor]


class Introspector(keras.Layer):
    """Holds the critic's head φ and the pool. The classifier is passed in, so it is stored once."""

    def __init__(self, settings: NegativeSettings, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.settings = settings
        self.head = keras.layers.Dense(1, name="critic")
        self.pool = Pool(settings, name="pool")

    def build(self, images_shape: tuple[Any, ...], features_shape: tuple[Any, ...]) -> None:
        self.head.build(features_shape)
        self.pool.build(images_shape)

    def scores(self, classifier: Classifier, images: tf.Tensor) -> tf.Tensor:
        """`[N]` scores f(x) of images in [-1, 1], under fixed BN statistics."""
        return self.head(classifier.backbone(images, training=False))[:, 0]

    def round_if(
        self, due: tf.Tensor, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor
    ) -> Round:
        """`round` where it is `due`, and zeros where it is not."""
        nothing = Round(
            [tf.zeros(v.shape) for v in classifier.trainable_weights + self.trainable_weights],
            tf.zeros([self.settings.chains, *positives.shape[1:]]),
            tf.zeros([]),
            dict.fromkeys(LOGS, tf.zeros([])),
        )
        result: Round = tf.cond(
            due, lambda: self.round(classifier, positives, seed), lambda: nothing
        )
        return result

    def round(self, classifier: Classifier, positives: tf.Tensor, seed: tf.Tensor) -> Round:
        """Advances the pool's next chains, and differentiates L_w between them and `positives`.

        The gradients are for the classifier's weights, then the head's. No variable changes here,
        because under a strategy none may inside a conditional.
        """
        settings, critic = self.settings, partial(self.scores, classifier)
        start_seed, target_seed, noise_seed, mix_seed = tf.unstack(tf.random.split(seed, 4))
        real = tf.gather(positives, tf.range(settings.chains) % tf.shape(positives)[0])
        mix = tf.random.stateless_uniform([settings.chains], mix_seed)
        with tf.GradientTape() as tape:
            real_scores = critic(real)
            with tape.stop_recording():
                positive_score = tf.reduce_mean(real_scores)
                starts = self.pool.starts(positives, start_seed)
                targets = self.pool.targets(positive_score, target_seed)
                fake, arrived = langevin(critic, starts, targets, settings, noise_seed)
            features = classifier.backbone(fake, training=False)
            fake_scores = self.head(features)[:, 0]
            gap = losses.wasserstein_loss(real_scores, fake_scores)
            penalty = losses.gradient_penalty(critic, real, fake, mix)
            critic_loss = gap + settings.gradient_penalty * penalty
            critic_loss += settings.score_penalty * (real_scores**2 + fake_scores**2)
            each = settings.critic_weight * critic_loss
            each += settings.rejection_weight * losses.rejection_loss(classifier.head(features))
            objective = settings.negatives_every * tf.reduce_mean(each)
        variables = classifier.trainable_weights + self.trainable_weights
        gradients, _ = tf.clip_by_global_norm(
            losses.gradients(tape, objective, variables), _MAX_GRADIENT
        )
        means = [tf.reduce_mean(tf.cast(value, tf.float32)) for value in (-gap, penalty, arrived)]
        return Round(gradients, fake, positive_score, dict(zip(LOGS, means, strict=True)))
