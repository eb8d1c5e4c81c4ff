"""The adversary g, which moves each image's warps towards what the classifier finds hard."""

import math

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
            Resizing((16, 16)),
            layers.Conv2D(16, 3, 2, "same", activation="relu"),
            layers.Conv2D(32, 3, 2, "same", activation="relu"),
            layers.Flatten(),
            layers.Dense(2 * parameters, kernel_initializer="zeros"),
            layers.Reshape((2, parameters)),
        ],
        name="adversary",
    )


def warp_amounts(distribution: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """σ = g(x) + ζ, squashed into (−1, 1) so that g = 0 draws uniformly from a warp's ranges."""
    mean, log_std = distribution[:, 0], distribution[:, 1]
    noise = tf.random.stateless_normal(tf.shape(mean), seed)
    return tf.math.erf((mean + tf.exp(log_std) * noise) / math.sqrt(2))
