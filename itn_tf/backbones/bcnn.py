"""B-CNN, the small network of Zhao et al."""

from typing import Any

import keras
import tensorflow as tf
from keras import layers

from itn_tf.backbones.backbone import Backbone
from itn_tf.backbones.normalization import FusedBatchNorm
from itn_tf.data.shapes import Shape


def bcnn(image_shape: Shape) -> Backbone:
    """Four 5×5 convolutions of stride 2 and 64 channels, with batch normalisation and swish."""
    x = images = keras.Input(image_shape)
    for i in range(1, 5):
        x = layers.Conv2D(64, 5, 2, "same", use_bias=False, name=f"conv{i}")(x)
        x = Swish(name=f"swish{i}")(FusedBatchNorm(name=f"bn{i}")(x))
    return Backbone(images, layers.Flatten(name="features")(x), name="bcnn")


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
class Swish(layers.Activation):
    """x·sigmoid(x), with its gradient in one pass. TensorFlow's takes five, slowly in bfloat16."""

    def __init__(self, activation: str = "silu", **kwargs: Any) -> None:
        super().__init__(activation, **kwargs)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _swish(inputs)
