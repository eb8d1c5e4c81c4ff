"""The description of a picture that closed-form heads read: activations from several depths."""

from itertools import groupby

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from itn_tf.networks.heads import SignedRoot

_MOST_FLAT_FEATURES = 1024


def with_embedding(backbone: keras.Model) -> keras.Model:
    """A functional backbone's layers, as a model that gives `features` and `embeddings`."""
    outputs = {"features": backbone.output, "embeddings": embedding_of(backbone)}
    return keras.Model(backbone.input, outputs)


class Pooling(keras.Layer):
    """`[N, H, W, C]` to the means over the whole picture and, if it has one, over its middle."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        height, width, channels = inputs.shape[1:]
        top, left = (side // 4 if side != 3 else 1 for side in (height, width))
        masks = np.zeros((2 if top or left else 1, height, width), np.float32)
        masks[0] = masks[-1, top : height - top, left : width - left] = 1
        masks = masks.reshape(len(masks), -1)
        # One product reads the activations once, and copies none.
        sums = masks @ tf.reshape(inputs, [-1, height * width, channels])
        return tf.reshape(sums / masks.sum(1, keepdims=True), [-1, len(masks) * channels])


def embedding_of(backbone: keras.Model) -> keras.KerasTensor:
    """The `Pooling` of each tapped layer, square-rooted."""
    parts = [Pooling()(tap) for tap in _taps(backbone)]
    # A network that flattens its last layer knows where things are, which digits depend on.
    flattens = isinstance(backbone.layers[-1], layers.Flatten)
    if flattens and backbone.output_shape[1] <= _MOST_FLAT_FEATURES:
        parts.append(backbone.output)
    return SignedRoot()(layers.Concatenate()(parts))


def _taps(backbone: keras.Model) -> list[keras.KerasTensor]:
    """The last activation of each shape and, in a long stage, one from its middle."""
    active = [x for x in backbone.layers if isinstance(x, layers.ReLU | layers.Activation)]
    sums = {id(layer.output) for layer in backbone.layers if isinstance(layer, layers.Add)}
    blocks = [layer for layer in active if id(layer.input) in sums] or active
    stages = [list(g) for _, g in groupby((x.output for x in blocks), lambda tensor: tensor.shape)]
    return [tap for stage in stages for tap in (stage[-3::2] if len(stage) > 4 else stage[-1:])]
