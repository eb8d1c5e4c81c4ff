"""Adversaries, which move each image's warps towards what the classifier finds hard."""

import math
from collections.abc import Callable

import keras
import tensorflow as tf
from keras import layers

from itn_tf.backbones.resizing import Resizing


def adversary_network(parameters: int) -> keras.Model:
    """From images of any size to g(x): `[N, 2, parameters]`, a mean above a log deviation.

    A mean alone could favour only one end of a range. Both start at 0.
    """
    return keras.Sequential(
        [
            Resizing((16, 16), dtype="float32"),
            layers.Conv2D(16, 3, 2, "same", activation="relu", dtype="float32"),
            layers.Conv2D(32, 3, 2, "same", activation="relu", dtype="float32"),
            layers.Flatten(dtype="float32"),
            layers.Dense(2 * parameters, kernel_initializer="zeros", dtype="float32"),
            layers.Reshape((2, parameters), dtype="float32"),
        ],
        name="adversary",
    )


def warp_amounts(distribution: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """σ = g(x) + ζ, squashed into (−1, 1) so that g = 0 draws uniformly from a warp's ranges."""
    mean, log_std = distribution[:, 0], distribution[:, 1]
    noise = tf.random.stateless_normal(tf.shape(mean), seed)
    return tf.math.erf((mean + tf.exp(log_std) * noise) / math.sqrt(2))


def ascended(loss: Callable[[tf.Tensor], tf.Tensor], amounts: tf.Tensor) -> tf.Tensor:
    """The amounts after one step up the sign of the loss's gradient, by half of each range.

    This is the fast gradient sign method of Goodfellow et al., on the warp and not on the pixels.
    """
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(amounts)
        values = loss(amounts)
    gradient = tape.gradient(values, amounts, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return tf.clip_by_value(amounts + tf.sign(gradient), -1, 1)
