"""Layers of the heads that few-shot methods make."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("itn_tf")
class SignedRoot(keras.Layer):
    """sign(x)·√|x|, smoothed at 0. It makes pooled activations more nearly Gaussian."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs * tf.math.rsqrt(tf.abs(inputs) + 1e-3)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape


@keras.saving.register_keras_serializable("itn_tf")
class WithSquares(keras.Layer):
    """`[N, D]` inputs z as `[N, 2·D]`: z, then z². A Gaussian classifier is linear in these."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return tf.concat([inputs, inputs**2], 1)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape[0], 2 * input_shape[1]
