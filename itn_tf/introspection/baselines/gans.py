"""The paper's baselines that take their made-up images from a generator."""

import math
from typing import Any

import keras
import tensorflow as tf
from keras import layers

from itn_tf.data.shapes import Shape
from itn_tf.heads.classifier import Classifier
from itn_tf.introspection import losses
from itn_tf.introspection.negatives import CriticUpdate, Positives, Source
from itn_tf.introspection.settings import NegativeSettings
from itn_tf.runs import replicas

_NOISE = 32
_CODE = 4.0  # The length of a class's code, beside noise of about 6.


def generator_network(inputs: int, shape: Shape) -> keras.Model:
    """From `[N, inputs]` codes to images in [-1, 1]."""
    height, width = (math.ceil(side / 4) for side in shape[:2])
    stack = [
        keras.Input((inputs,)),
        # With a bias, or a layer before it, the generator soon ignores its noise.
        layers.Dense(height * width * 32, use_bias=False),
        layers.Reshape((height, width, 32)),
        layers.BatchNormalization(momentum=0.9),
        layers.ReLU(),
        layers.Conv2DTranspose(16, 4, 2, "same"),
        layers.BatchNormalization(momentum=0.9),
        layers.ReLU(),
        layers.Conv2DTranspose(shape[2], 4, 2, "same", activation="tanh"),
        layers.Cropping2D(((0, 4 * height - shape[0]), (0, 4 * width - shape[1]))),
    ]
    return keras.Sequential(stack, name="generator")


def discriminator_network(shape: Shape, normalised: bool) -> keras.Model:
    """From images in [-1, 1] to `[N, 1]` scores."""
    stack = [keras.Input(shape)]
    for depth, width in enumerate((16, 32, 32)):
        norm = [layers.BatchNormalization()] if normalised and depth else []
        stack += [layers.Conv2D(width, 4, 2, "same"), *norm, layers.LeakyReLU(0.2)]
    return keras.Sequential(
        [*stack, layers.Flatten(), layers.Dense(1, dtype="float32")], name="discriminator"
    )


class GAN(Source):
    """DCGAN. It learns beside the classifier, which learns to reject its images as ICN does."""

    logs = ("discriminator_loss", "negative_loss")
    conditional = False
    normalised = True
    lead = 1  # The discriminator's rate, over the generator's.

    def __init__(self, settings: NegativeSettings, **kwargs: Any) -> None:
        super().__init__(settings, **kwargs)
        self.generator_optimizer = keras.optimizers.Adam(settings.generator_rate, 0.5, 0.9)
        self.discriminator_optimizer = keras.optimizers.Adam(
            self.lead * settings.generator_rate, 0.5, 0.9
        )

    def build_for(self, classifier: Classifier) -> None:
        self.classes = len(classifier.class_names)
        self.generator = generator_network(_NOISE + self.classes, classifier.image_shape)
        self.discriminator = discriminator_network(classifier.image_shape, self.normalised)
        super().build_for(classifier)
        self.generator_optimizer.build(self.generator.trainable_weights)
        self.discriminator_optimizer.build(self.discriminator.trainable_weights)

    def samples(self, count: int) -> tf.Tensor:
        return self._generate(tf.range(count) % self.classes, tf.constant([0, 0]), training=False)

    def _generate(self, labels: tf.Tensor, seed: tf.Tensor, training: bool) -> tf.Tensor:
        noise = tf.random.stateless_normal([labels.shape[0], _NOISE], seed)
        code = float(self.conditional) * _CODE * tf.one_hot(labels, self.classes)
        return tf.cast(self.generator(tf.concat([noise, code], 1), training=training), "float32")

    def _objectives(self, real: tf.Tensor, fake: tf.Tensor, seed: tf.Tensor) -> list[tf.Tensor]:
        """The generator's loss and the discriminator's, for each image."""
        real_scores, fake_scores = (self.discriminator(x, training=True) for x in (real, fake))
        softplus = tf.nn.softplus
        return [softplus(-fake_scores), softplus(-real_scores) + softplus(fake_scores)]

    def update(
        self, classifier: Classifier, positives: Positives, step: tf.Tensor, seed: tf.Tensor
    ) -> CriticUpdate:
        settings, share = self.settings, positives.share
        class_seed, noise_seed, mix_seed = tf.unstack(tf.random.split(seed, 3))
        labels = tf.random.stateless_uniform(
            [settings.chains], class_seed, 0, self.classes, tf.int32
        )
        with tf.GradientTape(persistent=True) as tape:
            fake = self._generate(labels, noise_seed, training=True)
            pair = self._objectives(self.some(positives.images), fake, mix_seed)
            generator_loss, discriminator_loss = map(tf.reduce_mean, pair)
            logits = classifier.logits(fake)
            if self.conditional:
                loss = tf.reduce_mean(
                    losses.classification_loss(logits, tf.one_hot(labels, self.classes))
                )
                generator_loss += loss
            else:
                loss = tf.reduce_mean(losses.rejection_loss(tf.reduce_max(logits, 1)))
            objective = settings.negative_weight * loss
        found = self.gradients(tape, objective, classifier)
        own = self.generator.trainable_weights, self.discriminator.trainable_weights
        gradients = [
            [share * gradient for gradient in losses.gradients(tape, *player)]
            for player in zip((generator_loss, discriminator_loss), own, strict=True)
        ]
        self.generator_optimizer.apply(gradients[0], own[0])
        self.discriminator_optimizer.apply(gradients[1], own[1])
        replicas.average_statistics(self.non_trainable_weights, share)
        logs = dict(zip(self.logs, (discriminator_loss, loss), strict=True))
        return CriticUpdate(found, logs, tf.constant(True))


class WassersteinGAN(GAN):
    """WGAN-GP, used in the same way."""

    normalised = False  # The gradient penalty needs each image scored by itself.
    lead = 4  # In the place of several critic steps; with less, the generator collapses.

    def _objectives(self, real: tf.Tensor, fake: tf.Tensor, seed: tf.Tensor) -> list[tf.Tensor]:
        def critic(images: tf.Tensor) -> tf.Tensor:
            return self.discriminator(images)[:, 0]

        mix = tf.random.stateless_uniform([self.settings.chains], seed)
        penalty, fake_scores = losses.gradient_penalty(critic, real, fake, mix), critic(fake)
        loss = losses.critic_loss(critic(real), fake_scores, self.settings)
        return [-fake_scores, loss + self.settings.gradient_penalty * penalty]


class ConditionalGAN(WassersteinGAN):
    """AC-GAN with the loss of WGAN-GP. The classifier judges its classes, and learns from them."""

    conditional = True
