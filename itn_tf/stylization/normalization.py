"""Conditional instance normalisation."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from itn_tf.networks.normalization import instance_statistics, normalised


def conditional_norm(inputs: tf.Tensor, table: tf.Tensor, mixtures: tf.Tensor) -> tf.Tensor:
    """Normalises `[N, H, W, C]`, with each image's γ and β a mixture of the styles'.

    Args:
        table: `[J, 2, C]`, γ above β.
        mixtures: `[N, J]`.
    """
    gamma, beta = tf.unstack(tf.tensordot(mixtures, table, 1)[:, :, None, None], 2, axis=1)
    return normalised(inputs, *instance_statistics(inputs), gamma, beta)


def neutral(channels: int) -> np.ndarray:
    """The γ and β that only normalise."""
    return np.stack([np.ones(channels), np.zeros(channels)]).astype(np.float32)


class ConditionalNorm(keras.Layer):
    """`conditional_norm`, with a table to learn."""

    def __init__(self, styles: int, channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        start = np.tile(neutral(channels), (styles, 1, 1))
        self.table = self.add_weight(start.shape, lambda *_, **__: start, name="table")
        self.built = True

    def call(self, inputs: tf.Tensor, mixtures: tf.Tensor) -> tf.Tensor:
        return conditional_norm(inputs, self.table.value, mixtures)
