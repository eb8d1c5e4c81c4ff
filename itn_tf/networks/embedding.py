"""The description of a picture that closed-form heads read: activations from several depths."""

from itertools import groupby

import keras
from keras import layers

from itn_tf.networks.heads import SignedRoot

_MOST_FLAT_FEATURES = 1024


def with_embedding(backbone: keras.Model) -> keras.Model:
    """A functional backbone's layers, as a model that gives `features` and `embeddings`."""
    outputs = {"features": backbone.output, "embeddings": embedding_of(backbone)}
    return keras.Model(backbone.input, outputs)


def embedding_of(backbone: keras.Model) -> keras.KerasTensor:
    """The mean of each tapped layer over the whole picture and over its middle, square-rooted."""
    parts = []
    for tap in _taps(backbone):
        margins = [(side // 4,) * 2 if side != 3 else (1, 1) for side in tap.shape[1:3]]
        views = [tap, layers.Cropping2D(margins)(tap)] if max(margins)[0] else [tap]
        parts += [layers.GlobalAveragePooling2D()(view) for view in views]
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
