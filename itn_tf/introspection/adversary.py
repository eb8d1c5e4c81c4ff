"""The adversary g, which leans each image's warp towards what the classifier finds hard."""

import math

import keras
import numpy as np
import tensorflow as tf
from keras import layers

_SIDE = 16


def _shares(side: int) -> np.ndarray:
    """`[16, side]`: how much of each pixel an antialiased resize takes."""
    resized = tf.image.resize(np.eye(side)[..., None], (_SIDE, side), antialias=True)
    return np.asarray(resized[..., 0])


class Shrinking(keras.Layer):
    """Resizes to 16×16 by two products. TensorFlow's antialiasing is slow on several threads."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        _, height, width, channels = input_shape
        with tf.init_scope():
            self._rows, columns = _shares(height), _shares(width)
        self._columns = np.kron(columns.T, np.eye(channels, dtype=np.float32))

    def call(self, images: tf.Tensor) -> tf.Tensor:
        _, height, width, channels = images.shape
        rows = self._rows @ tf.reshape(images, [-1, height, width * channels])
        small = tf.reshape(rows, [-1, width * channels]) @ self._columns
        return tf.reshape(small, [-1, _SIDE, _SIDE, channels])


def adversary_network(parameters: int) -> keras.Model:
    """From images of any size to g(x): `[N, 2, parameters]`, a mean above a log deviation.

    A mean alone could favour only one end of a range. Both start at 0.
    """
    return keras.Sequential(
        [
            Shrinking(),
            layers.Conv2D(16, 3, 2, "same", activation="relu"),
            layers.Conv2D(32, 3, 2, "same", activation="relu"),
            layers.Flatten(),
            layers.Dense(2 * parameters, kernel_initializer="zeros"),
            layers.Reshape((2, parameters)),
        ],
        name="adversary",
    )


def warp_amounts(leaning: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """σ = g(x) + ζ, squashed into (−1, 1) so that g = 0 draws uniformly from a warp's ranges."""
    mean, log_deviation = leaning[:, 0], leaning[:, 1]
    noise = tf.random.stateless_normal(tf.shape(mean), seed)
    return tf.math.erf((mean + tf.exp(log_deviation) * noise) / math.sqrt(2))
