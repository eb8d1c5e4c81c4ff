"""What every network offers to the heads, to interpolation and to the exporters."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from itn_tf.backbones.normalization import leaves, norms_of
from itn_tf.data.shapes import Shape
from itn_tf.files import digest

_MOST_FLAT_FEATURES = 1024


@keras.saving.register_keras_serializable("itn_tf")
class Backbone(keras.Model):
    """A functional model from `[N, H, W, C]` images in [-1, 1] to `[N, D]` features.

    The γ and β of all its normalisation layers lie side by side in one array `[2, C]`, its affine.
    """

    @classmethod
    def of(cls, network: keras.Model) -> Self:
        """Any functional model as a backbone that shares its layers."""
        is_one = isinstance(network, cls)
        return network if is_one else cls(network.input, network.output, name=network.name)

    @property
    def image_shape(self) -> Shape:
        return tuple(self.input_shape[1:])

    @property
    def flattens(self) -> bool:
        """Whether its features say where things are, which digits depend on."""
        return isinstance(self.layers[-1], layers.Flatten)

    def readouts(self) -> dict[str, keras.KerasTensor]:
        """What heads read: `features`, and `embeddings` that are pooled from `map0`, `map1` etc.

        The maps are the last activation of each shape and, in a long stage, one from its middle.
        """
        active = [x for x in self.layers if isinstance(x, layers.ReLU | layers.Activation)]
        sums = {id(layer.output) for layer in self.layers if isinstance(layer, layers.Add)}
        blocks = [layer.output for layer in active if id(layer.input) in sums]
        stages = groupby(blocks or [x.output for x in active], lambda tensor: tensor.shape)
        taps = [list(stage) for _, stage in stages]
        maps = [tap for own in taps for tap in own[-3 if len(own) > 4 else -1 :: 2]]
        parts = [Pooling()(tap) for tap in maps]
        if self.flattens and self.output_shape[1] <= _MOST_FLAT_FEATURES:
            parts.append(self.output)
        found = {"features": self.output, "embeddings": SignedRoot()(layers.Concatenate()(parts))}
        return found | {f"map{number}": tap for number, tap in enumerate(maps)}

    def source_of(self, readout: str) -> "Backbone":
        """The network that gives it: this one, or one of its members."""
        return self

    def spans(self) -> dict[int, range]:
        """If it has members, the part of its embeddings that each one gives."""
        return {}

    def body(self, names: Sequence[str] = ("features", "embeddings")) -> keras.Model:
        """The same layers as a model that gives these `readouts`."""
        readouts = self.readouts()
        return keras.Model(self.input, {name: readouts[name] for name in names})

    def products(self) -> int:
        """About how many multiplications a picture takes."""
        convolutions = (layer for layer in leaves(self) if isinstance(layer, layers.Conv2D))
        return sum(math.prod([*x.kernel.shape, *x.output.shape[1:3]]) for x in convolutions)

    def affine(self) -> np.ndarray:
        return np.concatenate([[x.gamma.numpy(), x.beta.numpy()] for x in norms_of(self)], 1)

    def kernels(self) -> list[keras.Variable]:
        return [x.kernel for x in leaves(self) if isinstance(x, layers.Conv2D | layers.Dense)]

    def state(self, affine: Any = None, kernels: Sequence[Any] = ()) -> list[tuple[Any, Any]]:
        """Each variable that these values would replace, with its part of them."""
        pairs = list(zip(self.kernels(), kernels, strict=False))
        if affine is not None:
            norms = norms_of(self)
            parts = tf.split(affine, [norm.gamma.shape[0] for norm in norms], 1)
            for norm, part in zip(norms, parts, strict=True):
                pairs += zip((norm.gamma, norm.beta), tf.unstack(part), strict=True)
        return pairs

    def copy(self, affine: np.ndarray | None = None, kernels: Sequence[Any] = ()) -> Self:
        """With weights of its own, outside any strategy, and with no layer frozen."""
        copy = self.from_config(self.get_config())
        copy.set_weights(self.get_weights())
        copy.trainable = True
        for variable, value in copy.state(affine, kernels):
            variable.assign(value)
        return copy

    def digest(self, *others: np.ndarray) -> str:
        return digest(repr(self.input_shape), *self.get_weights(), *others)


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


class SignedRoot(keras.Layer):
    """sign(x)·√|x|, smoothed at 0. It makes pooled activations more nearly Gaussian."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return inputs * tf.math.rsqrt(tf.abs(inputs) + 1e-3)
