"""B-CNN's activation."""

from typing import Any

import keras
import tensorflow as tf


@tf.function(jit_compile=True, autograph=False, reduce_retracing=True)
def _backwards(inputs: tf.Tensor, upstream: tf.Tensor) -> tf.Tensor:
    gate = tf.sigmoid(inputs)
    return upstream * gate * (1 + inputs * (1 - gate))


def swish(inputs: tf.Tensor) -> tf.Tensor:
    return inputs * tf.sigmoid(inputs)


@tf.custom_gradient
def _swish(inputs: tf.Tensor) -> tuple[tf.Tensor, Any]:
    return swish(inputs), lambda upstream: _backwards(inputs, upstream)


@keras.saving.register_keras_serializable("itn_tf")
class Swish(keras.layers.Activation):
    """x·sigmoid(x), with its gradient in one pass. TensorFlow's takes five, slowly in bfloat16."""

    def __init__(self, activation: str = "silu", **kwargs: Any) -> None:
        super().__init__(activation, **kwargs)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _swish(inputs)
