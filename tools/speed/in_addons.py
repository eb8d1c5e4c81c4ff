"""The peer that runs in the environment of `make addons`."""

import numpy as np
import tensorflow as tf
import tensorflow_addons as tfa
from samples import pictures
from stopwatch import Work


def affine(side: int, batch: int) -> Work:
    """`tfa.image.transform` has no gradient for its matrices, so this samples a grid."""
    images = tf.constant(pictures(side, batch) / 127.5 - 1, tf.float32)
    changes = np.random.default_rng(0).uniform(-0.15, 0.15, (batch, 3, 2))
    matrices = tf.constant(np.eye(3, 2) + changes, tf.float32)
    points = np.insert(np.mgrid[:side, :side].reshape(2, -1).T, 2, side, 1).astype("f")

    @tf.function
    def gradient(images: tf.Tensor, matrices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(matrices)
            warped = tfa.image.interpolate_bilinear(images, points @ matrices)
        return warped, tape.gradient(warped, matrices, tf.reshape(images, warped.shape))

    return Work(lambda: gradient(images, matrices))
