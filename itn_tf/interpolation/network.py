"""A template as a function of its BN parameters, so that one graph serves every component."""

from collections.abc import Sequence
from functools import cached_property

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from itn_tf.networks.classifier import centred, in_batches
from itn_tf.networks.normalization import batch_norms, parameters

_TAPS = 6


class Network:
    """Runs a functional backbone under its own BN statistics, with any γ and β.

    The parameters of all BN layers lie side by side in one array `[2, C]`, called an `affine`.
    """

    def __init__(self, backbone: keras.Model) -> None:
        self.backbone = backbone
        self.image_shape = tuple(backbone.input_shape[1:])
        self.feature_size = backbone.output_shape[1]
        self.norms = batch_norms(backbone)
        self.convolutions = [layer for layer in backbone.layers if isinstance(layer, layers.Conv2D)]
        self.affine = np.concatenate([parameters(norm) for norm in self.norms], 1)
        self.widths = [norm.moving_mean.shape[0] for norm in self.norms]
        self._mean = np.concatenate([norm.moving_mean for norm in self.norms])
        variances = [norm.moving_variance.numpy() + norm.epsilon for norm in self.norms]
        self._deviation = np.sqrt(np.concatenate(variances))
        self.taps = _taps(backbone)

    def by_layer(self, affine: np.ndarray) -> list[np.ndarray]:
        """`[..., C]` cut into one part for each BN layer."""
        return np.split(affine, np.cumsum(self.widths)[:-1], -1)

    def __call__(
        self, images: tf.Tensor, affines: tf.Tensor, kernels: Sequence[tf.Tensor] = ()
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """The features `[E·n, D]` and the tapped activations of E groups of n images.

        Args:
            images: `[E·n, H, W, C]` pixels, one group after another.
            affines: `[E, 2, C]`, one for each group.
            kernels: to use in place of the convolutions' own.
        """
        scale = affines[:, :1] / self._deviation
        shift = affines[:, 1:] - scale * self._mean
        parts = zip(tf.split(scale, self.widths, 2), tf.split(shift, self.widths, 2), strict=True)
        modulations = dict(zip(self.norms, parts, strict=True))
        replaced = dict(zip(self.convolutions, kernels, strict=False))
        values = {id(self.backbone.inputs[0]): centred(images)}
        for operation in self.backbone.operations[1:]:
            x = keras.tree.map_structure(lambda tensor: values[id(tensor)], operation.input)
            if operation in modulations:
                scale, shift = modulations[operation]
                grouped = tf.reshape(x, [tf.shape(affines)[0], -1, x.shape[-1]])
                y = tf.reshape(grouped * scale + shift, [-1, *x.shape[1:]])
            elif operation in replaced:
                y = operation.convolution_op(x, replaced[operation])
            else:
                y = operation(x)
            values[id(operation.output)] = y
        return values[id(self.backbone.outputs[0])], [values[id(tap.output)] for tap in self.taps]


def _taps(backbone: keras.Model) -> list[keras.Layer]:
    """Activations spread evenly over the depth: residual blocks' outputs, where there are any."""
    active = [x for x in backbone.layers if isinstance(x, layers.ReLU | layers.Activation)]
    sums = {id(layer.output) for layer in backbone.layers if isinstance(layer, layers.Add)}
    return [layer for layer in active if id(layer.input) in sums] or active
