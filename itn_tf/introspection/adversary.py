"""The adversary g, which leans each image's warp towards what the classifier finds hard."""

import math

import keras
import tensorflow as tf
from keras import layers


def adversary_network(parameters: int) -> keras.Model:
    """From images of any size to `[N, parameters]` offsets g(x), which start at 0."""
    return keras.Sequential(
        [
            layers.Resizing(16, 16, antialias=True),
            layers.Conv2D(16, 3, 2, "same", activation="relu"),
            layers.Conv2D(32, 3, 2, "same", activation="relu"),
            layers.Flatten(),
            layers.Dense(parameters, kernel_initializer="zeros"),
        ],
        name="adversary",
    )


def warp_amounts(offsets: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """σ = g(x) + ζ, squashed into (−1, 1) so that g = 0 draws uniformly from a warp's ranges."""
    noise = tf.random.stateless_normal(tf.shape(offsets), seed)
    return tf.math.erf((offsets + noise) / math.sqrt(2))
